"""`CodeTools`: the given tools and the two meta-tools, and the ways to run scripts against them.

What is slow to import (the event loop's side, the index, each SDK) is imported by the method that first needs it.
"""

import threading
from collections.abc import Callable, Coroutine, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from codetools.api import meta_tools
from codetools.api.exports import Exports
from codetools.api.scope import Scope
from codetools.execution.context import NO_DATA
from codetools.observability.events import OnEvent
from codetools.results.call import Answer
from codetools.results.result import Result
from codetools.runs.stores import Store
from codetools.tools.catalog import META_TOOLS
from codetools.tools.tool import Tool
from codetools_sandbox.limits import Limits

if TYPE_CHECKING:
    from codetools.api.replies import Reply
    from codetools.api.runs import Runs
    from codetools.discovery import Match

T = TypeVar("T")


class CodeTools(Exports, Mapping[str, Tool]):
    """A read-only mapping of names to tools, which also runs scripts. `create_code_tools` makes one."""

    def __init__(self, scope: Scope, keep: bool | frozenset[str]) -> None:
        self._scope, self._keep = scope, keep
        self._routed: dict[str, tuple[Tool, Tool]] = {}
        self._meta_tools: dict[str, Tool] = {}

    @property
    def limits(self) -> Limits:
        """The bounds on each script."""
        return self._scope.shared.settings.limits

    @property
    def store(self) -> Store:
        """Where the runs are kept. A scope's is read-only, and has only its owner's runs."""
        store, owner = self._scope.shared.settings.store, self._scope.owner
        if owner is None:
            return store
        from codetools.runs.owned import OwnedStore

        return OwnedStore(store, owner)

    @property
    def runs(self) -> "Runs":
        """The stored runs that this scope can see, to read, cancel, list and delete."""
        from codetools.api.runs import Runs

        shared = self._scope.shared
        return Runs(shared.settings.store, self._scope.owner, self.limits.max_output_chars, shared.forget)

    @property
    def catalog(self) -> Mapping[str, Tool]:
        """Every tool that scripts can reach, kept or not. Calls to these pass the gate too."""
        return {name: self._gated(name) for name in self._scope.catalog().tools}

    async def execute(
        self,
        code: str,
        *,
        retry_of: str | None = None,
        again: Iterable[str] = (),
        dry_run: bool = False,
        idempotency_key: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> Result:
        """Run a script.

        Args:
            code: Python source, in which top-level `await` and `return` work.
            retry_of: The id of a run that this script corrects. No write that its chain has made is made again.
            again: The names of tools to call afresh, whatever the chain has recorded of them.
            dry_run: Pauses before the first write, with every write that can be foreseen pending.
            idempotency_key: The same script with the same key is one run for as long as the store keeps it. Sending it
                again gives that run's result or its pause, or resumes it if its host has died.
            inputs: Values that the script has as variables. The run keeps them, and a retry with none gets the same.
            files: Bytes by their names, for the script to `open`. The run keeps them as it does `inputs`.

        Returns:
            The script's value, its error or its pause. A script's failure is never an exception.

        Raises:
            StoreError: There is an `idempotency_key`, and the store cannot say whether it has been used.
            TypeError, ValueError: An input or a file cannot be given to a script. Nothing ran.
        """
        return await self._scope.execute(
            code, retry_of, idempotency_key, again=again, dry_run=dry_run, inputs=inputs, files=files
        )

    def execute_sync(
        self,
        code: str,
        *,
        retry_of: str | None = None,
        again: Iterable[str] = (),
        dry_run: bool = False,
        idempotency_key: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> Result:
        """Do as `execute` does, from synchronous code."""
        self._scope.shared.runner(for_a_script=True)
        return _run_sync(
            self._scope.execute,
            code,
            retry_of,
            idempotency_key,
            again=again,
            dry_run=dry_run,
            inputs=inputs,
            files=files,
        )

    async def resume(self, run_id: str, decisions: Mapping[str, Answer] | None = None) -> Result:
        """Go on with a paused run, or with one whose host has died. It goes on as its owner, whoever resumes it.

        Args:
            run_id: The run.
            decisions: A bool, `Approve` or `Deny` for pending calls, by their ids. The first decision on a call stands,
                and a call that is left undecided pauses the run again.

        Returns:
            The run's next result. A finished run gives its result again.

        Raises:
            LookupError: There is no such run in this scope, or it never asked about one of the calls.
            ValueError: The arguments of an `Approve` are not valid. Nothing was decided.
            StoreError: The run cannot be read.
        """
        return await self._scope.resume(run_id, {} if decisions is None else decisions)

    def resume_sync(self, run_id: str, decisions: Mapping[str, Answer] | None = None) -> Result:
        """Do as `resume` does, from synchronous code."""
        return _run_sync(self.resume, run_id, decisions)

    def discover(self, query: str, limit: int = 5) -> "list[Match]":
        """Search the tools.

        Args:
            query: Keywords, a sentence, a name or a pattern. Typos are fine.
            limit: The most matches to give.

        Returns:
            The matches, best first, each with its signature.
        """
        if not isinstance(query, str):
            raise TypeError(f"The query is {type(query).__name__}; give a string.")
        self._scope.shared.warm_up()
        with self._scope.searching(query):
            return self._scope.catalog().index.search(query, limit, self._scope.observed)

    async def invoke(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        approved: bool = False,
        idempotency_key: str | None = None,
    ) -> Any:
        """Call one tool through the gate.

        Args:
            name: Any tool of `catalog`, or a meta-tool.
            arguments: The call's arguments, by name.
            approved: Says that a person has approved this very call by other means.
            idempotency_key: The same call with the same key is made once. A repeat gets the result as plain data.

        Returns:
            The tool's own result, or a meta-tool's text.

        Raises:
            ApprovalRequired: The call awaits a person. The error has its paused run.
            ToolError: The call was refused, or it failed.
        """
        arguments = {} if arguments is None else arguments
        if name not in META_TOOLS:
            return (await self._scope.call(name, arguments, "granted" if approved else "here", idempotency_key)).value
        given = meta_tools.read_arguments(name, arguments)
        if name == "discover_tools":
            return await meta_tools.search(self._scope, **given)
        return (await self.execute(**given, idempotency_key=idempotency_key)).text

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Answer a model's tool call.

        Args:
            name: The name that the model used, which may be an exported form of the tool's.
            arguments: A dict, or the SDK's JSON string.

        Returns:
            The text to send back. A failure or a pause is text too.
        """
        return (await self.respond(name, arguments)).text_alone

    async def respond(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> "Reply":
        """Do as `call` does, and give the `text` together with a script's `images` and its `result`."""
        if name == "execute_tools":
            self._scope.shared.runner(for_a_script=True)
        from codetools.api.names import original_name
        from codetools.api.replies import answer

        return await answer(self._scope, original_name(self, name), arguments)

    def call_sync(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Do as `call` does, from synchronous code."""
        return _run_sync(self.call, name, arguments)

    def respond_sync(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> "Reply":
        """Do as `respond` does, from synchronous code."""
        return _run_sync(self.respond, name, arguments)

    def render(self, value: object) -> str:
        """Write a tool's result as text for a model, within `max_output_chars`."""
        from codetools.api.replies import render

        return render(value, self.limits.max_output_chars)

    def scoped(
        self,
        owner: str,
        *,
        data: Any = NO_DATA,
        only: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        on_event: OnEvent | None = None,
    ) -> "CodeTools":
        """Give one owner's view of these tools. It is cheap enough to make for each request.

        Args:
            owner: Whose runs, retries, idempotency keys and counts these are. To any other scope they do not exist.
            data: What tools and middleware get as `CallContext.data`. `load_data(owner)` if left out.
            only: Names of tools or toolkits, or patterns such as "crm.get_*". Every other tool is hidden.
            exclude: The same, for tools to hide.
            on_event: Is told what this view's runs do, as the wrapper's own is.

        Returns:
            A `CodeTools` that shares this one's store, workers and index.

        Raises:
            DefinitionError: A name matches no tool, or this is already another owner's scope.
        """
        return CodeTools(self._scope.narrowed(owner, data, only, exclude).listening(on_event), self._keep)

    def session(
        self,
        *,
        id: str | None = None,
        idle_seconds: float = 600,
        inputs: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes] | None = None,
        on_event: OnEvent | None = None,
    ) -> "Session":
        """Give the same tools, for scripts whose variables last.

        Args:
            id: Names the session among this owner's. Any process with the same store goes on with its variables.
            idle_seconds: The session's worker is dropped after so long without a script. The next one catches up.
            inputs: Variables that the session begins with. The model is told their names and shapes.
            files: Bytes by their names, for scripts to `open`. The model is told their names and sizes.
            on_event: Is told what this caller's scripts do, as the wrapper's own is.

        Returns:
            A `CodeTools` that runs one script at a time.
        """
        if not isinstance(idle_seconds, int | float) or not 0 < idle_seconds < threading.TIMEOUT_MAX:
            raise ValueError(f"idle_seconds is {idle_seconds!r}; make it a positive number.")
        return Session(self._scope.with_session(idle_seconds, inputs, id, files).listening(on_event), self._keep)

    def agent_run(self, key: Hashable | None = None) -> AbstractContextManager[None]:
        """Give a block in which `max_runs` counts across scripts and direct calls.

        Args:
            key: An owner's blocks with the same key share their counts.
        """
        return self._scope.agent_run(key)

    def isolation(self) -> set[str]:
        """Try the protections in a real worker, and give those that held. Raises `RuntimeError` if none can start."""
        self._scope.shared.only_here("isolation()", "Run `codetools doctor` on the workers' machines.")
        return _run_sync(self._scope.shared.engine(for_a_script=True).workers.isolation)

    def close(self) -> None:
        """Let the processes and the store's connections go. It still works afterwards. A scope owns neither."""
        if self._scope.owner is None:
            self._scope.shared.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Tool:
        if name not in self:
            raise KeyError(name)
        if name not in META_TOOLS:
            return self._gated(name)
        if name not in self._meta_tools:
            self._meta_tools[name] = meta_tools.define(name, self._scope, self.call)
        return self._meta_tools[name]

    def __contains__(self, name: object) -> bool:
        return name in META_TOOLS or (
            isinstance(name, str) and name in self._scope.catalog().tools and self._is_kept(name)
        )

    def __iter__(self) -> Iterator[str]:
        yield from filter(self._is_kept, self._scope.catalog().tools)
        yield from META_TOOLS

    def __len__(self) -> int:
        return sum(1 for _ in self)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self._scope.catalog().tools)} tools, {len(self) - 2} of them kept>"

    def _is_kept(self, name: str) -> bool:
        if isinstance(self._keep, bool):
            return self._keep and not self._scope.catalog().tools[name].is_for_scripts
        return name in self._keep or self._scope.catalog().toolkit_of(name) in self._keep

    def _gated(self, name: str) -> Tool:
        tool = self._scope.catalog().tools[name]
        if self._routed.get(name, (None,))[0] is not tool:
            self._routed[name] = tool, tool.routed(partial(self.invoke, name), name)
        return self._routed[name][1]


class Session(CodeTools):
    """A `CodeTools` whose scripts run one at a time and keep their variables, and whose `max_runs` counts last."""

    @property
    def id(self) -> str:
        """The id with which `session` opens this session again."""
        assert self._scope.session
        return self._scope.session.id

    def add_file(self, name: str, data: bytes) -> None:
        """Store an upload, which the session's next script can `open` in any process. It replaces one by that name.

        Raises:
            TypeError, ValueError: The name is no plain file name, the data is not bytes, or the files are too large.
            StoreError: The store could not be written.
        """
        self._scope.add_file(name, data)

    def __getitem__(self, name: str) -> Tool:
        if name == "execute_tools":  # its description names the uploads, to which any process may have added
            self._meta_tools.pop(name, None)
        return super().__getitem__(name)

    @property
    def exposed(self) -> bool:
        """Whether untrusted text may have reached a script or the model. Writes then need approval, for good."""
        from codetools.execution.exposure import why_exposed

        return why_exposed(self._scope.shared.settings.store, self._scope.context()) is not None

    def expose(self, source: str) -> None:
        """Say that the model reads untrusted text by other means, such as "an upload". Approvers are told `source`."""
        from codetools.execution.exposure import expose

        assert self._scope.session
        why = f"Untrusted text has been read from {source:.200}"
        expose(self._scope.shared.settings.store, self._scope.session.key, self._scope.owner, why)

    def unseal(self, value: T) -> T:
        """Return text or plain data with the real values in the place of this session's handles, to show a person.

        Keep the sealed form in the model's history. This does not expose the session.
        """
        from codetools.execution.sealing import Vault

        assert self._scope.session
        vault = Vault(self._scope.shared.settings.store, self._scope.session.key, self._scope.owner)
        unsealed: T = vault.unseal(value, strict=False)
        return str(unsealed) if isinstance(value, str) else unsealed  # type: ignore[return-value]

    def close(self) -> None:
        """End the session's worker. A script that is running ends first, and the store keeps the session."""
        assert self._scope.session
        self._scope.shared.close_session(self._scope.session.key)


def scope_of(tools: CodeTools) -> Scope:
    """Give the scope behind a wrapper. This is for the library's own integrations."""
    return tools._scope


def _run_sync(function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any, **keywords: Any) -> T:
    from codetools.api.sync import run_sync

    return run_sync(function, *arguments, **keywords)
