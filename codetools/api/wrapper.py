"""`CodeTools`: the given tools and the two meta-tools, and the ways to run scripts against them.

What is slow to import (the event loop's side, the index, each SDK) is imported by the method that first needs it.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from codetools.api import descriptions
from codetools.api.exports import Exports
from codetools.errors import ApprovalRequired, DefinitionError, ToolError
from codetools.results.result import Result
from codetools.tools.catalog import META_TOOLS, Catalog
from codetools.tools.tool import Tool
from codetools_sandbox.host import pool
from codetools_sandbox.limits import Limits

if TYPE_CHECKING:
    from codetools.discovery import Match
    from codetools.execution.engine import Engine
    from codetools.execution.quota import Tally
    from codetools.runs.journal import Journal
    from codetools.runs.stores import Store

_AGENT_RUNS_KEPT = 1000


class Shared:
    """What a wrapper and its sessions have in common."""

    def __init__(self, catalog: Catalog, limits: Limits, store: "Store", build_engine: Callable[[], "Engine"]) -> None:
        self.limits, self.store = limits, store
        self.owns_store = True
        self.tallies: OrderedDict[Hashable, Tally] = OrderedDict()
        self.lock = threading.Lock()
        self.started: Engine | None = None
        self._catalog, self._build_engine = catalog, build_engine

    def catalog(self) -> Catalog:
        if self._catalog.kits:
            self._catalog = self._catalog.refreshed()
        return self._catalog

    def engine(self, *, for_a_script: bool = True) -> "Engine":
        if self.started is None:
            with self.lock:
                if for_a_script:
                    pool.shared.prepare()  # the fork server loads while this process imports the rest
                self.started = self.started or self._build_engine()
        return self.started


class CodeTools(Exports, Mapping[str, Tool]):
    """A read-only mapping of names to tools. `create_code_tools` makes one."""

    _key_scope = ""

    def __init__(self, shared: Shared, keep: bool | frozenset[str]) -> None:
        self._shared, self._keep = shared, keep
        self._routed: dict[str, tuple[Tool, Tool]] = {}

    @property
    def limits(self) -> Limits:
        return self._shared.limits

    @property
    def store(self) -> "Store":
        return self._shared.store

    @property
    def catalog(self) -> Mapping[str, Tool]:
        """Every tool that scripts can reach, kept or not. Calls to these pass the gate too."""
        return {name: self._gated(name) for name in self._shared.catalog().tools}

    async def execute(self, code: str, *, retry_of: str | None = None, idempotency_key: str | None = None) -> Result:
        """Run a script. Its failure is a result, and never an exception.

        The same script with the same `idempotency_key` is one run for as long as the store keeps it: sending it again
        gives that run's result or its pause, or carries it on if its host died.
        """
        if idempotency_key is None:
            return await self._start(code, retry_of, None)
        run_id, start = self._keyed_id(idempotency_key, code, retry_of), partial(self._start, code, retry_of)
        return await self._shared.engine().once(self._shared.catalog(), run_id, self._tally(), start)

    def execute_sync(self, code: str, *, retry_of: str | None = None, idempotency_key: str | None = None) -> Result:
        self._shared.engine()
        result: Result = _run_sync(self.execute, code, retry_of=retry_of, idempotency_key=idempotency_key)
        return result

    async def resume(self, run_id: str, decisions: Mapping[str, bool] | None = None) -> Result:
        """Carry on a paused run, or one whose host died. A call that is left undecided pauses it again."""
        engine = self._shared.engine(for_a_script=False)
        return await engine.resume(
            self._shared.catalog(), run_id, {} if decisions is None else decisions, self._tally()
        )

    def resume_sync(self, run_id: str, decisions: Mapping[str, bool] | None = None) -> Result:
        return _run_sync(self.resume, run_id, decisions)  # type: ignore[no-any-return]

    def discover(self, query: str, limit: int = 5) -> "list[Match]":
        """The tools that best match, best first."""
        if not isinstance(query, str):
            raise TypeError(f"The query is {type(query).__name__}; give a string.")
        return self._shared.catalog().index.search(query, limit)

    async def invoke(self, name: str, arguments: Mapping[str, Any] | None = None, *, approved: bool = False) -> Any:
        """Call any tool through the gate, and give its result. Raises `ToolError`, or its `ApprovalRequired`.

        `approved=True` says that a person has approved this very call by other means.
        """
        from codetools.execution.direct import MustPause, call_directly

        arguments = {} if arguments is None else arguments
        if name in META_TOOLS:
            return await self._meta(name, arguments)
        engine, catalog = self._shared.engine(for_a_script=False), self._shared.catalog()
        try:
            return await call_directly(catalog, engine.settings, self._tally(), name, arguments, approved=approved)
        except MustPause as pause:
            result = await engine.execute(catalog, pause.script, None, self._tally())
        if result.error:
            raise ToolError(result.error.message, kind=result.error.kind if result.error.kind == "limit" else "tool")
        if not result.ok:
            raise ApprovalRequired(result)
        return result.value

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """The text to send back for a model's tool call. `arguments` is a dict, or the SDK's JSON string."""
        from codetools.api.names import original_name
        from codetools.integrations.outbound.calls import without_null_options
        from codetools.results.clip import clip

        try:
            name = original_name(self, name)
            value = await self.invoke(name, without_null_options(self, name, _parsed(arguments)))
        except ApprovalRequired as pause:
            return str(pause)
        except ToolError as error:
            return clip(f"Error: {error}", self.limits.max_output_chars)
        return self.render(value)

    def call_sync(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return _run_sync(self.call, name, arguments)  # type: ignore[no-any-return]

    def render(self, value: Any) -> str:
        """A tool's result as text for a model, within `max_output_chars`."""
        from codetools.results.clip import clip
        from codetools.tools.arguments import snapshot
        from codetools_sandbox.wire import decode

        try:
            plain = value if type(value) is str else decode(snapshot(value))
        except ToolError:  # it is cyclic
            plain = repr(value)
        return clip(plain, self.limits.max_output_chars)

    def session(self, *, idle_seconds: float = 600) -> "Session":
        """The same tools, for scripts whose variables last. Its worker is let go after `idle_seconds` without one."""
        if not isinstance(idle_seconds, int | float) or not 0 < idle_seconds < threading.TIMEOUT_MAX:
            raise ValueError(f"idle_seconds is {idle_seconds!r}; make it a positive number.")
        return Session(self._shared, self._keep, idle_seconds)

    @contextmanager
    def agent_run(self, key: Hashable | None = None) -> Iterator[None]:
        """Inside this block, `max_runs` counts across scripts and direct calls. Blocks with one `key` share a count."""
        from codetools.execution.quota import Tally, agent_runs

        shared, current = self._shared, agent_runs.get() or {}
        with shared.lock:
            tally = shared.tallies.pop(key, None) or Tally("agent run")
            if key is not None:
                shared.tallies[key] = tally = current.get(id(shared), tally)
            if len(shared.tallies) > _AGENT_RUNS_KEPT:
                shared.tallies.popitem(last=False)
        token = agent_runs.set(current | {id(shared): tally})
        try:
            yield
        finally:
            agent_runs.reset(token)

    def isolation(self) -> set[str]:
        """The protections in force here. Each was tried in a real worker, and held."""
        return _run_sync(self._shared.engine().isolation)  # type: ignore[no-any-return]

    def close(self) -> None:
        """Let the processes and the store's connections go. It is optional, and the wrapper still works afterwards."""
        if self._shared.started:
            self._shared.started.close()
        if self._shared.owns_store:
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Tool:
        if name in META_TOOLS:
            return self._meta_tools[name]
        if name not in self:
            raise KeyError(name)
        return self._gated(name)

    def __contains__(self, name: object) -> bool:
        return name in META_TOOLS or (
            isinstance(name, str) and name in self._shared.catalog().tools and self._is_kept(name)
        )

    def __iter__(self) -> Iterator[str]:
        yield from filter(self._is_kept, self._shared.catalog().tools)
        yield from META_TOOLS

    def __len__(self) -> int:
        return sum(1 for _ in self)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self._shared.catalog().tools)} tools, {len(self) - 2} of them kept>"

    def _start(self, code: str, retry_of: str | None, entries: "Journal | None") -> Awaitable[Result]:
        (engine := self._shared.engine()).pool.rouse()
        return engine.execute(self._shared.catalog(), code, retry_of, self._tally(), entries)

    def _keyed_id(self, key: str, code: object, retry_of: object) -> str:
        from codetools.runs.journal import keyed_id

        return keyed_id(key, code, retry_of, self._key_scope)

    def _may_pause(self) -> bool:
        return self._shared.catalog().may_ask and self._shared.engine(for_a_script=False).settings.approver is None

    def _is_kept(self, name: str) -> bool:
        if isinstance(self._keep, bool):
            return self._keep
        return name in self._keep or self._shared.catalog().toolkit_of(name) in self._keep

    def _gated(self, name: str) -> Tool:
        tool = self._shared.catalog().tools[name]
        if self._routed.get(name, (None,))[0] is not tool:
            routed = tool.routed(partial(self.invoke, name))
            routed.name = name
            self._routed[name] = tool, routed
        return self._routed[name][1]

    def _tally(self) -> "Tally | None":
        from codetools.execution.quota import agent_runs

        return (agent_runs.get() or {}).get(id(self._shared))

    @cached_property
    def _meta_tools(self) -> dict[str, Tool]:
        execute = descriptions.execute_description(self._shared.catalog().index, session=isinstance(self, Session))
        forms = (descriptions.DISCOVER, descriptions.DISCOVER_SCHEMA), (execute, descriptions.EXECUTE_SCHEMA)
        tools = {}
        for name, (description, schema) in zip(META_TOOLS, forms, strict=True):
            route = partial(self.call, name)
            tools[name] = Tool(lambda arguments: None, name=name, description=description, input_schema=schema).routed(
                route
            )
        return tools

    async def _meta(self, name: str, arguments: Any) -> str:
        if not isinstance(arguments, Mapping):
            raise ToolError("Invalid arguments: they must be an object, with names as keys", kind="arguments")
        schema = descriptions.EXECUTE_SCHEMA if name == "execute_tools" else descriptions.DISCOVER_SCHEMA
        given = _meta_arguments(name, schema, arguments)
        if name == "execute_tools":
            return (await self.execute(given["code"], retry_of=given.get("retry_of"))).text
        from codetools_sandbox.host.tasks import in_thread

        catalog, budget = self._shared.catalog(), min(self.limits.max_output_chars, 8000)
        reply = await in_thread(lambda: catalog.index.reply(given["query"], given.get("limit", 5), budget))
        down = [
            f"# The toolkit {kit} is not available: {each.problem}"
            for kit, each in catalog.kits.items()
            if each.problem
        ]
        return "\n".join([reply, *down])


class Session(CodeTools):
    """A `CodeTools` whose scripts run one at a time and keep their variables, and whose `max_runs` counts last."""

    def __init__(self, shared: Shared, keep: bool | frozenset[str], idle_seconds: float) -> None:
        from codetools.execution.session import SessionRunner

        super().__init__(shared, keep)
        self._key_scope = os.urandom(8).hex()
        self._runner: SessionRunner = SessionRunner(shared.engine(for_a_script=False), idle_seconds)

    def close(self) -> None:
        """End the session's worker, and its variables with it. A script that is running ends first."""
        self._runner.close()

    def _start(self, code: str, retry_of: str | None, entries: "Journal | None") -> Awaitable[Result]:
        return self._runner.execute(self._shared.catalog(), code, retry_of, entries)

    def _tally(self) -> "Tally":
        return self._runner.tally


def _run_sync(*arguments: Any, **keywords: Any) -> Any:
    from codetools.api.sync import run_sync

    return run_sync(*arguments, **keywords)


def _parsed(arguments: Any) -> Any:
    if not isinstance(arguments, str | bytes):
        return arguments
    import json

    try:
        return json.loads(arguments, strict=False) if arguments.strip() else {}
    except (ValueError, RecursionError) as error:
        raise ToolError(
            f"The arguments are not valid JSON ({error}). Send one JSON object.", kind="arguments"
        ) from None


def _meta_arguments(name: str, schema: dict[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Strict modes send null for what they leave out, and Gemini sends every number as a float."""
    given = {key: value for key, value in arguments.items() if value is not None}
    if type(limit := given.get("limit")) in (float, str) and str(limit).removesuffix(".0").isdecimal():
        given["limit"] = int(float(str(limit)[:9]))
    types = {key: str if each["type"] == "string" else int for key, each in schema["properties"].items()}
    faults = [f"{key} is missing" for key in schema["required"] if key not in given]
    faults += [f"{key!r:.40} is not one of {', '.join(types)}" for key in given if key not in types]
    faults += [
        f"{key} must be {'a string' if types[key] is str else 'an integer'}, not {type(value).__name__}"
        for key, value in given.items()
        if key in types and type(value) is not types[key]
    ]
    if faults:
        raise ToolError(f"Invalid arguments for {name}: {'; '.join(faults[:5])}.", kind="arguments")
    return given


def read_keep(keep: Any, catalog: Catalog) -> bool | frozenset[str]:
    if isinstance(keep, bool):
        return keep
    if isinstance(keep, str) or not hasattr(keep, "__iter__"):
        raise DefinitionError(f"keep is {keep!r}; make it True, False or a list of names.")
    names = frozenset(keep)
    for name in names.difference(catalog.tools, catalog.kits, META_TOOLS):
        if not any(kit.problem and str(name).startswith(f"{key}.") for key, kit in catalog.kits.items()):
            close = catalog.nearest((str(name),))
            advice = f"did you mean {close[0]!r}?" if close else "name a tool or a toolkit."
            raise DefinitionError(f"keep names {name!r}, which is not among the tools; {advice}")
    return names
