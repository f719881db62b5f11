"""A caller's view of a wrapper. `CodeTools` is its public face, and the integrations use it for what that lacks."""

import hashlib
import importlib
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from codetools.errors import DefinitionError, ToolError
from codetools.execution.context import NO_DATA, KeyFrom, RunContext, Script, SessionHandle, Settings
from codetools.observability.events import OnEvent, check_on_event
from codetools.results.call import Answer
from codetools.results.observed import ObservedShapes
from codetools.results.result import Result
from codetools.runs.stores import MemoryStore, StoreError
from codetools.runs.stores.interface import family_of
from codetools.tools.catalog import Catalog, Filter

if TYPE_CHECKING:
    from codetools.execution.engine import Engine
    from codetools.execution.run import Approval, Called
    from codetools.runs.effects import Ledger
    from codetools.runs.record import Record
    from codetools_sandbox.host.messages import Request

_AGENT_RUNS_KEPT = 1000
_LONGEST_NAME = 200

# The ledgers of the `agent_run` blocks that this code is in, by wrapper and owner. A scope reads it once for each run.
_agent_runs: ContextVar[Mapping[tuple["Shared", str | None], "Ledger"] | None] = ContextVar("agent_runs", default=None)


class Runner(Protocol):
    """Whatever runs a wrapper's scripts and calls: the `Engine` in this process, or workers elsewhere."""

    async def execute(self, context: RunContext, script: Script, run_id: str | None) -> Result: ...
    async def call(
        self, context: RunContext, request: "Request", decided_by: "Approval", run_id: str | None
    ) -> "Called": ...
    async def resume(self, context: RunContext, run_id: str, answers: Mapping[str, Answer]) -> Result: ...
    async def read(self, context: RunContext, run_id: str) -> "Record": ...


class Shared:
    """What all the scopes and sessions of one wrapper have in common."""

    def __init__(self, catalog: Catalog, settings: Settings, *, owns_store: bool, remote: Runner | None = None) -> None:
        self.settings, self.remote = settings, remote
        self._catalog, self._owns_store = catalog, owns_store
        self._ledgers: OrderedDict[tuple[str | None, Hashable], Ledger] = OrderedDict()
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
                from codetools.execution.driver import Services
                from codetools.execution.engine import Engine
                from codetools.execution.workers import Workers

                self._engine = self._engine or Engine(Services.of(self.settings), Workers(self.settings))
        return self._engine

    def ledger(self, owner: str | None, key: Hashable | None, outer: "Ledger | None") -> "Ledger":
        """Return the ledger of an owner's agent run with this key. Inside another block, it is that block's."""
        from codetools.runs.effects import Ledger, Quota

        if key is None:
            return Ledger(Quota("agent run"))
        with self._lock:
            kept = self._ledgers.pop((owner, key), None)
            ledger = self._ledgers[owner, key] = outer or kept or Ledger(Quota("agent run"))
            if len(self._ledgers) > _AGENT_RUNS_KEPT:
                self._ledgers.popitem(last=False)
            return ledger

    def close_session(self, key: str) -> None:
        if self._engine:
            self._engine.close_session(key)

    def forget(self, owner: str) -> None:
        """Drop what this process holds of an owner whose runs have been deleted."""
        with self._lock:
            self._ledgers = OrderedDict(each for each in self._ledgers.items() if each[0][0] != owner)
        self.shapes.forget(owner)
        if self._engine:
            self._engine.forget(owner)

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
    session: SessionHandle | None = None
    key_space: str = ""  # keeps the idempotency keys and the sessions of task queues apart
    listeners: tuple[OnEvent, ...] = ()
    described_inputs: str = ""

    def narrowed(self, owner: str, data: Any, only: Iterable[str] | None, exclude: Iterable[str] | None) -> "Scope":
        """Give an owner's view, which never has more tools than this one. Raises `DefinitionError`."""
        _check_name("The owner", owner)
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

    def listening(self, on_event: OnEvent | None) -> "Scope":
        """Return this view with one more `on_event`, if there is one. Raises `DefinitionError`."""
        if on_event is None:
            return self
        check_on_event(on_event)
        self.shared.only_here("A caller's on_event", "Give the workers on_event.")
        return replace(self, listeners=(*self.listeners, on_event))

    def with_session(
        self,
        idle_seconds: float,
        inputs: Mapping[str, Any] | None = None,
        session_id: str | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> "Scope":
        """Return this view in the session with this id, or else in a new one."""
        from codetools.execution import uploads
        from codetools.execution.payloads import Inputs, describe

        name = os.urandom(16).hex() if session_id is None else session_id
        _check_name("The session's id", name)
        key = hashlib.sha256(ascii((self.key_space, self.owner, str.__str__(name))).encode()).hexdigest()[:32]
        packed = None if inputs is None else Inputs.of(inputs, self.shared.settings)
        copied = None if files is None else uploads.checked(files, self.shared.settings.limits)
        handle = SessionHandle(key, idle_seconds, packed, name, session_id is not None, copied)
        if session_id is None:  # nobody else is likely to know its id
            weakref.finalize(handle, self.shared.close_session, key)
        return replace(self, session=handle, described_inputs=describe(packed.payload) if packed else "")

    def add_file(self, name: str, data: bytes) -> None:
        """Store an upload for this session's next script. Raises `TypeError`, `ValueError` or `StoreError`."""
        from codetools.execution.uploads import Uploads, checked

        assert self.session
        settings = self.shared.settings
        files = checked({name: data}, settings.limits)
        uploads = Uploads(settings.store, self.session.key, self.owner)
        if isinstance(settings.store, MemoryStore):
            settings.store.open_sessions.add(family_of(self.session.key))
        if self.session.files is not None:
            uploads.open_with(self.session.files)
        uploads.add(files, settings.limits)

    def uploads(self) -> dict[str, int] | None:
        """Return the size of each of this session's uploads, or None if it has been given no files."""
        if not self.session:
            return None
        from codetools.execution.uploads import Uploads, sizes_of

        sizes = sizes_of(self.session.files or {})
        with suppress(StoreError):  # the next script will report it
            sizes |= Uploads(self.shared.settings.store, self.session.key, self.owner).sizes()
        return sizes if sizes or self.session.files is not None else None

    def catalog(self) -> Catalog:
        """Give the visible tools, as they are now."""
        return self.shared.catalog().narrowed(self.filters)

    def may_pause(self) -> bool:
        """Say whether a call may need an approval that no `approve` function will give."""
        return self.shared.settings.approve is None and self.catalog().may_ask

    def context(self, *, outlasts_cancel: bool = False, key_from: KeyFrom = "caller") -> RunContext:
        whole = self.shared.catalog()
        ledger = None if self.session else (_agent_runs.get() or {}).get((self.shared, self.owner))
        data = None if self.data is NO_DATA and self.shared.settings.load_data is None else self.data
        who = self.owner, self.filters, data, ledger, outlasts_cancel
        visible = whole.narrowed(self.filters)
        return RunContext(visible, whole, *who, self.shared.shapes, self.session, self.listeners, key_from)

    def searching(self, query: str) -> AbstractContextManager[None]:
        """Return a block that tells whoever is watching of a search."""
        observer = self.shared.settings.watchers.observer(self.owner, self.listeners)
        return observer.searching(query) if observer else nullcontext()

    def observed(self, tool: str) -> str:
        """Write the shape of what a tool has given this owner, if it declares no result and has answered."""
        return self.shared.shapes.written(self.owner, tool)

    def run_id(self, key: str, code: object, retry_of: object = None, again: object = None) -> str:
        """Return the id of this scope's one run of a script under an idempotency key."""
        from codetools.runs.journal import keyed_id, relative_of

        session = self.session.key if self.session else None
        space = (session or self.key_space) + ("" if self.owner is None else ascii(self.owner))
        what = (code, _names(again)) if again else code
        return keyed_id(key, what, retry_of, space, relative_of(session, retry_of))

    async def execute(
        self,
        code: str,
        retry_of: str | None,
        key: str | None,
        *,
        again: Iterable[str] | None = None,
        dry_run: bool = False,
        outlasts_cancel: bool = False,
        key_from: KeyFrom = "caller",
        inputs: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> Result:
        runner = self.shared.runner(for_a_script=True)
        script = Script(code, retry_of, _names(again), dry_run=bool(dry_run))
        what: object = code
        if inputs is not None:
            from codetools.execution.payloads import Inputs
            from codetools_sandbox.host.tasks import in_thread

            packed = await in_thread(Inputs.of, inputs, self.shared.settings)
            script = script._replace(inputs=packed.payload)
            what = key and (code, await in_thread(lambda: packed.digest))
        if files is not None:
            from codetools.execution import uploads
            from codetools_sandbox.host.tasks import in_thread

            script = script._replace(files=uploads.checked(files, self.shared.settings.limits))
            what = key and (what, "files", await in_thread(uploads.digest_of, script.files))
        what = (what, "dry run") if dry_run else what
        run_id = None if key is None else self.run_id(key, what, retry_of, script.again)
        return await runner.execute(self.context(outlasts_cancel=outlasts_cancel, key_from=key_from), script, run_id)

    async def call(
        self,
        name: str,
        arguments: Any,
        approval: "Approval" = "here",
        key: str | None = None,
        key_from: KeyFrom = "caller",
    ) -> "Called":
        """Make a direct call. Raises `ToolError`, `ApprovalRequired`, or `Deferred` if approval is "elsewhere"."""
        from codetools.execution.run import request_for
        from codetools.schemas.canonical import canonical
        from codetools.tools.arguments import Pinned
        from codetools_sandbox import wire

        if not isinstance(arguments, Mapping) or not all(isinstance(each, str) for each in arguments):
            raise ToolError("Invalid arguments: they must be an object, with names as keys", kind="arguments")
        request, context = request_for(name, arguments), self.context(key_from=key_from)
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
        blocks = _agent_runs.get() or {}
        mine = self.shared, self.owner
        token = _agent_runs.set({**blocks, mine: self.shared.ledger(self.owner, key, blocks.get(mine))})
        try:
            yield
        finally:
            _agent_runs.reset(token)


def _names(given: object) -> list[str]:
    """Read a list of names, or one name."""
    if not given:
        return []
    return sorted(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else [str(given)]


def _check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise DefinitionError(f"{what} is {name!r:.80}; make it 1 to {_LONGEST_NAME} printable characters.")
