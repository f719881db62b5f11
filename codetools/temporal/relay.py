"""A driver's link with its workflow: the journal and calls go out as signals, and outcomes come from the history."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Any

from temporalio.client import Client

from codetools.errors import ToolError
from codetools.execution.fingerprints import fingerprint
from codetools.execution.invocation import Invocation
from codetools.execution.invoker import Relayed, Supervisor
from codetools.execution.validation import sent_for
from codetools.runs import entries
from codetools.temporal.calls import NEEDS_STORAGE, CallInput, largest_payload
from codetools.temporal.descriptions import RemoteTool
from codetools.temporal.history import IN_THE_HISTORY, History, activity_id, pack
from codetools.temporal.workflows import ADVANCE
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools_sandbox import wire

_PART_BYTES = 900_000
_MOST_EVENTS, _MOST_BYTES = 48_000, 40 * 2**20  # Temporal ends a workflow at 51,200 events or 50 MB
_READ_ATTEMPTS = 3  # of a read whose worker is lost


class Superseded(Exception):
    """Another driver has the run, or its workflow has closed."""


class Relay:
    """The invoker of one driver. Entries wait here until a call or the driver's end takes them along."""

    reattaches = True

    def __init__(
        self, client: Client, history: History, epoch: list[int], queue: str, heartbeat_seconds: float
    ) -> None:
        """`queue` is where the tools are that this worker has too."""
        self._client, self._history, self._epoch = client, history, epoch
        self._queue, self._heartbeat_seconds = queue, heartbeat_seconds
        self._entries: deque[tuple[bytes, str]] = deque()  # each with the run's status; any thread may add one
        self._starts: deque[tuple[dict[str, Any], bytes]] = deque()
        self._cancels: list[str] = []
        self._relayed: set[int] = set()  # the calls whose results the history has
        self._has_work, self._sending = asyncio.Event(), asyncio.Lock()
        self._waiting: dict[str, asyncio.Event] = {}

    def append(self, added: Sequence[bytes], status: str) -> None:
        """Take a journal's entries. They are stored no later than the next call is scheduled."""
        self._entries.extend((self._without_result(each), status) for each in added)

    def _without_result(self, stored: bytes) -> bytes:
        entry = entries.from_tuple(wire.decode(stored))
        if type(entry) is entries.Settled and entry.payload and entry.call in self._relayed:
            return wire.encode(entries.as_tuple(entry._replace(payload=IN_THE_HISTORY)))
        return stored

    async def __call__(self, call: Invocation, context: CallContext, supervisor: Supervisor) -> Relayed:
        record, name = call.record, activity_id(call.record.number)
        start = None if name in self._history.activities else self._start(call, context)
        await supervisor.record_intent(call, even_for_a_read=True)
        call.enter()
        if start:
            self._starts.append(start)
            self._has_work.set()
        try:
            if not self._history.has_ended(name):
                await self._waiting.setdefault(name, asyncio.Event()).wait()
        except asyncio.CancelledError:
            self._cancels.append(name)
            self._has_work.set()
            raise
        settled, notes = await self._history.outcome(record.number, read_only=record.read_only)
        self._relayed.add(record.number)
        for note in notes:
            context.note(note)
        return Relayed(settled)

    def _start(self, call: Invocation, context: CallContext) -> tuple[dict[str, Any], bytes]:
        record, tool, limits = call.record, call.arguments.tool, context.limits
        facts = record.number, record.tool, _version(tool), sent_for(record, tool), call.arguments.shown
        given = pack(CallInput(context.run_id, context.owner, *facts, record.decided, record.edited))
        if len(given) > largest_payload(self._client):
            raise ToolError(f"The call was not made, since its arguments are too large. {NEEDS_STORAGE}", kind="limit")
        if self._history.events > _MOST_EVENTS or self._history.size > _MOST_BYTES:
            remedy = "Send the rest as another script, or have the host give its clients external storage."
            raise ToolError(
                f"The call was not made, since the run's history in Temporal is full. {remedy}", kind="limit"
            )
        return {
            "id": activity_id(record.number),
            "tool": record.tool,
            "queue": tool.queue if isinstance(tool, RemoteTool) else self._queue,
            "wait": tool.timeout or limits.tool_seconds,
            "run": limits.wall_seconds + self._heartbeat_seconds,
            "heartbeat": self._heartbeat_seconds,
            "attempts": _READ_ATTEMPTS if record.read_only else 1,
        }, given

    async def listen(self, events: AsyncIterator[None]) -> None:
        """Wake each call as its activity ends, for as long as this is the run's driver. Raises `Superseded`."""
        async for _ in events:
            if self._history.epoch > self._epoch:
                break
            for name in [name for name in self._waiting if self._history.has_ended(name)]:
                self._waiting.pop(name).set()
        raise Superseded

    async def keep_sending(self) -> None:
        """Send calls as they come. Those of one turn go together."""
        while await self._has_work.wait():
            self._has_work.clear()
            await self.send()

    async def send(self) -> None:
        """Send all that waits, in parts that Temporal accepts. Even an empty signal shuts earlier drivers out."""
        async with self._sending:
            starts: list[dict[str, Any]] = []
            inputs, size = [], 0
            while self._starts and (not starts or size + len(self._starts[0][1]) < _PART_BYTES):
                start, given = self._starts.popleft()
                starts.append(start)
                inputs.append(given)
                size += len(given)
            if self._starts:
                self._has_work.set()
            taken = [self._entries.popleft() for _ in range(len(self._entries))]
            cancels, self._cancels = (self._cancels, []) if not self._starts else ([], self._cancels)
            journal = pack([entry for entry, _ in taken])
            empty = {"epoch": self._epoch, "status": None, "more": True, "start": [], "cancel": []}
            handle = self._client.get_workflow_handle(self._history.run_id)
            while journal and len(journal) + size > _PART_BYTES:
                await handle.signal(ADVANCE, args=[empty, journal[:_PART_BYTES]])
                journal = journal[_PART_BYTES:]
            step = empty | {
                "status": taken[-1][1] if taken else None,
                "more": False,
                "start": starts,
                "cancel": cancels,
            }
            await handle.signal(ADVANCE, args=[step, journal, *inputs])


def _version(tool: Tool) -> str:
    return tool.version if isinstance(tool, RemoteTool) else fingerprint(tool)
