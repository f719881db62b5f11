"""Validates calls to tools that this worker does not have."""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from temporalio.client import Client

from codetools.errors import ToolError
from codetools.execution.validation import Validator, sent_for
from codetools.runs.record import CallRecord
from codetools.runs.states import CallState
from codetools.temporal.calls import HISTORY_IS_FULL, NEEDS_STORAGE, largest_payload
from codetools.temporal.descriptions import RemoteTool, ask
from codetools.temporal.history import pack
from codetools.temporal.workflows import VALIDATE
from codetools.tools.arguments import Frozen, Pinned
from codetools.tools.catalog import Catalog, bind
from codetools.tools.contract import Arguments
from codetools.tools.rendering import dumped
from codetools.tools.tool import Tool
from codetools_sandbox import wire
from codetools_sandbox.host.conversation import Stopped
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import Threads
from codetools_sandbox.outcome import Failure

_NOTHING = Tool(lambda: None).contract.prepare({})


class RemoteValidator(Validator):
    """Has a `RemoteTool`'s calls validated and judged by its own workers, which alone have its types and functions."""

    def __init__(
        self, threads: Threads, client: Client, task_queue: str, seconds: float, room: Callable[[], float]
    ) -> None:
        """`room` says how many more bytes the run's history can take."""
        super().__init__(threads)
        self._room = room
        self._client, self._task_queue, self._seconds = client, task_queue, seconds
        self._foreseen: defaultdict[bytes, deque[Any]] = defaultdict(deque)

    async def foresee(self, catalog: Catalog, requests: Sequence[Request]) -> None:
        bulky = sum(len(request.body) for request in requests if len(request.body) > 1000)
        if 2 * bulky > max(self._room(), 0):  # the journal has each as it was sent and as it was validated
            raise Stopped(Failure.of("limit", f"The script was stopped, since {HISTORY_IS_FULL}".removesuffix(".")))
        if len(requests) < 2:
            return
        questions = defaultdict(list)
        for request in requests:
            with suppress(ToolError):  # the gate will come to it
                tool = catalog.tools[name := catalog.resolve(request.path)]
                if isinstance(tool, RemoteTool) and tool.is_judged:
                    sent = bind(tool, request.positional, request.keywords)
                    questions[tool.queue].append((name, tool.version, sent, None, True, None))
        for queue, asked in questions.items():
            for question, verdict in zip(asked, await self._ask(queue, asked), strict=True):
                self._foreseen[wire.encode(question)].append(verdict)

    async def freeze(self, name: str, tool: Tool, sent: Arguments, size: int = 0) -> Frozen:
        if not isinstance(tool, RemoteTool):
            return await super().freeze(name, tool, sent, size)
        if not tool.is_judged and not tool.guard:
            return Frozen(tool, sent, _NOTHING)
        return await self._judged(name, tool, sent, sent.shown if isinstance(sent, Pinned) else None, judge=True)

    async def restore(self, call: CallRecord, tool: Tool, *, legacy: bool) -> Frozen:
        if not isinstance(tool, RemoteTool):
            return await super().restore(call, tool, legacy=legacy)
        sent, judge = sent_for(call, tool), call.state is CallState.REQUESTED
        is_judged = tool.is_judged or tool.guard
        if not is_judged or not judge:
            return Frozen(tool, sent, _NOTHING, call.shown if is_judged else None)
        return await self._judged(call.tool, tool, sent, call.shown, judge=judge)

    async def _judged(
        self, name: str, tool: RemoteTool, sent: Arguments, pinned: bytes | None, *, judge: bool
    ) -> Frozen:
        known = self._foreseen[wire.encode(question := (name, tool.version, dumped(sent), pinned, judge, tool.guard))]
        verdict = known.popleft() if known else (await self._ask(tool.queue, [question]))[0]
        if len(verdict) == 2:
            raise ToolError(verdict[0], kind=verdict[1])
        shown, identities, fault, is_needed, key = verdict
        judged = copy.copy(tool)
        judged.needs_approval, judged.run_key = is_needed, None if key is None else lambda _: key
        return Frozen(judged, sent, _NOTHING, shown, identities, fault)

    async def _ask(self, queue: str, questions: list[Any]) -> list[Any]:
        if len(pack(questions)) > largest_payload(self._client) / 2:
            if half := len(questions) // 2:
                return await self._ask(queue, questions[:half]) + await self._ask(queue, questions[half:])
            return [(f"The call was not made, since its arguments are too large. {NEEDS_STORAGE}", "limit")]
        try:
            verdicts: list[Any] = (
                await ask(self._client, self._task_queue, VALIDATE, queue, questions, self._seconds)
            )[1]
        except TimeoutError as error:
            return [(f"{error}, so the call was not made.", "tool")] * len(questions)
        return verdicts
