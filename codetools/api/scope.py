"""A caller's view of a wrapper. `CodeTools` is its public face, and the integrations use it for what that lacks."""

import importlib
import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from codetools.errors import DefinitionError, ToolError
from codetools.execution.context import NO_DATA, RunContext
from codetools.execution.quota import Quota
from codetools.execution.settings import Settings
from codetools.results.call import Answer
from codetools.results.observed import ObservedShapes
from codetools.results.result import Result
from codetools.tools.catalog import Catalog, Filter

if TYPE_CHECKING:
    from codetools.execution.direct import Approval, Called
    from codetools.execution.engine import Engine
    from codetools.execution.session import SessionRunner
    from codetools.runs.record import Record
    from codetools_sandbox.host.messages import Request

_AGENT_RUNS_KEPT = 1000
_LONGEST_OWNER = 200

# The counts of the `agent_run` blocks that this code is in, by wrapper and owner. A scope reads it once for each run.
_agent_runs: ContextVar[Mapping[tuple["Shared", str | None], Quota] | None] = ContextVar("agent_runs", default=None)


class Runner(Protocol):
    """Whatever runs a wrapper's scripts and calls: the `Engine` in this process, or workers elsewhere."""

    async def execute(self, context: RunContext, code: object, retry_of: object, run_id: str | None) -> Result: ...
    async def call(
        self, context: RunContext, request: "Request", approval: "Approval", run_id: str | None
    ) -> "Called": ...
    async def resume(self, context: RunContext, run_id: str, answers: Mapping[str, Answer]) -> Result: ...
    async def read(self, context: RunContext, run_id: str) -> "Record": ...


class Shared:
    """What all the scopes and sessions of one wrapper have in common."""

    def __init__(self, catalog: Catalog, settings: Settings, *, owns_store: bool, remote: Runner | None = None) -> None:
        self.settings, self.remote = settings, remote
        self._catalog, self._owns_store = catalog, owns_store
        self._quotas: OrderedDict[Hashable, Quota] = OrderedDict()
        self.shapes = ObservedShapes()
        self._lock = threading.Lock()
        self._engine: Engine | None = None

    def catalog(self) -> Catalog:
        if self._catalog.kits:
            self._catalog = self._catalog.refreshed()
        return self._catalog

    def runner(self, *, for_a_script: bool = False) -> Runner:
        return self.remote or self.engine(for_a_script=for_a_script)

    def warm_up(self) -> None:
        """Start the sandbox, which loads in its own process while a model is thinking of its first script."""
        if not self.remote:
            self.settings.pool.prepare(self)
            self.engine()
            for module in "api.replies", "api.sync", "results.shape":  # the first script would import these
                importlib.import_module(f"codetools.{module}")

    def only_here(self, what: str, remedy: str) -> None:
        """Raise `DefinitionError` if scripts run elsewhere, where `what` is not supported."""
        if self.remote:
            raise DefinitionError(f"{what} cannot be used when runs are on Temporal. {remedy}")

    def engine(self, *, for_a_script: bool = False) -> "Engine":
        """Give the engine, which is slow to import and so is made on first use."""
        if self._engine is None:
            with self._lock:
                if for_a_script:
                    self.settings.pool.prepare(self)  # the fork server loads while this process imports the rest
                from codetools.execution.engine import Engine
                from codetools.execution.services import Services
                from codetools.execution.workers import Workers

                self._engine = self._engine or Engine(Services.of(self.settings), Workers(self.settings))
        return self._engine

    def quota(self, owner: str | None, key: Hashable, outer: Quota | None) -> Quota:
        """Give the counts of an owner's agent run with this key. Inside another block, they are that block's."""
        with self._lock:
            kept = self._quotas.pop((owner, key), None)
            quota = self._quotas[owner, key] = outer or kept or Quota("agent run")
            if len(self._quotas) > _AGENT_RUNS_KEPT:
                self._quotas.popitem(last=False)
            return quota

    def close(self) -> None:
        self.settings.pool.leave(self)
        if self._engine:
            self._engine.workers.close()
        if self._owns_store and self._engine:
            # Closing it now would take a running script's claim away.
            self._engine.activity.when_idle(self.settings.store.close)
        elif self._owns_store:
            self.settings.store.close()


@dataclass(frozen=True)
class Scope:
    """The operator's view has no owner and no filters."""

    shared: Shared
    owner: str | None = None
    data: Any = NO_DATA
    filters: tuple[Filter, ...] = ()
    session: "SessionRunner | None" = None
    key_space: str = ""  # keeps the idempotency keys of sessions, and of task queues, apart
    described_inputs: str = ""

    def narrowed(self, owner: str, data: Any, only: Iterable[str] | None, exclude: Iterable[str] | None) -> "Scope":
        """Give an owner's view, which never has more tools than this one. Raises `DefinitionError`."""
        if not isinstance(owner, str) or not 0 < len(owner) <= _LONGEST_OWNER or not owner.isprintable():
            raise DefinitionError(f"The owner is {owner!r:.80}; make it 1 to {_LONGEST_OWNER} printable characters.")
        if self.owner not in (None, owner):
            raise DefinitionError("A scope cannot change its owner; make the other's from the unscoped wrapper.")
        if self.session:
            raise DefinitionError("A session cannot be scoped; make the scope first, and then its session.")
        if data is not NO_DATA:
            self.shared.only_here("A scope's data", "Give the workers load_data.")
        added = None if only is None else self._patterns("only", only), self._patterns("exclude", exclude or ())
        filters = self.filters if added == (None, ()) else (*self.filters, added)
        return replace(self, owner=str.__str__(owner), data=self.data if data is NO_DATA else data, filters=filters)

    def _patterns(self, option: str, given: Iterable[str]) -> tuple[str, ...]:
        """A plain name must exist, since a misspelt `exclude` would leave the tool in reach."""
        patterns = (given,) if isinstance(given, str) else tuple(given)
        if not all(type(each) is str for each in patterns):
            raise DefinitionError(f"{option} is {given!r:.80}; make it a list of names or patterns.")
        self.shared.catalog().check_names(option, [each for each in patterns if not set(each) & set("*?[")])
        return tuple(sorted(patterns))

    def with_session(self, idle_seconds: float, inputs: Mapping[str, Any] | None = None) -> "Scope":
        from codetools.execution.inputs import Inputs, describe
        from codetools.execution.session import SessionRunner

        self.shared.only_here("A session", "Its variables would live in one machine; send whole scripts.")
        payload = None if inputs is None else Inputs.of(inputs, self.shared.settings).payload
        session = SessionRunner(self.shared.engine(), idle_seconds, payload)
        described = describe(payload) if payload else ""
        return replace(self, session=session, key_space=os.urandom(8).hex(), described_inputs=described)

    def catalog(self) -> Catalog:
        """Give the visible tools, as they are now."""
        return self.shared.catalog().narrowed(self.filters)

    def may_pause(self) -> bool:
        """Say whether a call may need an approval that no `approve` function will give."""
        return self.shared.settings.approve is None and self.catalog().may_ask

    def context(self, *, outlasts_cancel: bool = False) -> RunContext:
        whole = self.shared.catalog()
        quota = self.session.quota if self.session else (_agent_runs.get() or {}).get((self.shared, self.owner))
        visible, shapes = whole.narrowed(self.filters), self.shared.shapes
        data = None if self.data is NO_DATA and self.shared.settings.load_data is None else self.data
        return RunContext(visible, whole, self.owner, self.filters, data, quota, outlasts_cancel, shapes)

    def observed(self, tool: str) -> str:
        """Write the shape of what a tool has given this owner, if it declares no result and has answered."""
        return self.shared.shapes.written(self.owner, tool)

    def run_id(self, key: str, code: object, retry_of: object = None) -> str:
        """Give the id of this scope's one run of a script under an idempotency key."""
        from codetools.runs.journal import keyed_id

        return keyed_id(key, code, retry_of, self.key_space + ("" if self.owner is None else ascii(self.owner)))

    async def execute(
        self,
        code: str,
        retry_of: str | None,
        key: str | None,
        *,
        outlasts_cancel: bool = False,
        inputs: Mapping[str, Any] | None = None,
    ) -> Result:
        runner, context = self.shared.runner(for_a_script=True), self.context(outlasts_cancel=outlasts_cancel)
        what: object = code
        if inputs is not None:
            from codetools.execution.inputs import Inputs
            from codetools_sandbox.host.tasks import in_thread

            self.shared.only_here("inputs", "Give the workers a tool that fetches the data.")
            packed = await in_thread(Inputs.of, inputs, self.shared.settings)
            context, what = replace(context, inputs=packed.payload), key and (code, await in_thread(packed.digest))
        run_id = None if key is None else self.run_id(key, what, retry_of)
        while run_id and retry_of and await self._was_refused(run_id):  # its sender was told to wait and send it again
            run_id = self.run_id(run_id, code, retry_of)
        if self.session:
            return await self.shared.engine().execute(context, code, retry_of, run_id, self.session)
        return await runner.execute(context, code, retry_of, run_id)

    async def _was_refused(self, run_id: str) -> bool:
        try:
            return (await self.read(run_id)).was_refused
        except LookupError:
            return False

    async def call(self, name: str, arguments: Any, approval: "Approval" = "here", key: str | None = None) -> "Called":
        """Make a direct call. Raises `ToolError`, `ApprovalRequired`, or `Deferred` if approval is "elsewhere"."""
        from codetools.execution.direct import request_for
        from codetools.schemas.canonical import canonical
        from codetools.tools.arguments import Pinned
        from codetools_sandbox import wire

        if not isinstance(arguments, Mapping) or not all(isinstance(each, str) for each in arguments):
            raise ToolError("Invalid arguments: they must be an object, with names as keys", kind="arguments")
        request, context = request_for(name, arguments), self.context()
        if isinstance(arguments, Pinned) and (outer := arguments.context) and self.owner is None and outer.owner:
            context = replace(context, owner=outer.owner, data=outer.data)  # another wrapper calls for its owner
        run_id = None
        if key is not None and context.catalog.find(request.path):  # a hidden tool has no result to give again
            run_id = self.run_id(key, (name, canonical(wire.decode(request.body)), approval))
        return await self.shared.runner().call(context, request, approval, run_id)

    async def resume(self, run_id: str, decisions: Mapping[str, Answer], *, outlasts_cancel: bool = False) -> Result:
        return await self.shared.runner().resume(self.context(outlasts_cancel=outlasts_cancel), run_id, decisions)

    async def read(self, run_id: str) -> "Record":
        """Read one of this scope's runs. Raises `LookupError` or `StoreError`."""
        return await self.shared.runner().read(self.context(), run_id)

    @contextmanager
    def agent_run(self, key: Hashable | None) -> Iterator[None]:
        blocks, mine = _agent_runs.get() or {}, (self.shared, self.owner)
        quota = Quota("agent run") if key is None else self.shared.quota(self.owner, key, blocks.get(mine))
        token = _agent_runs.set({**blocks, mine: quota})
        try:
            yield
        finally:
            _agent_runs.reset(token)
