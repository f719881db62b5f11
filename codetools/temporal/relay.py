"""A driver's link with its workflow: the journal and calls go out as signals, and outcomes come from the history."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Any

from temporalio.client import Client

from codetools.errors import ToolError
from codetools.execution.invocation import Invocation
from codetools.execution.invoker import Relayed, Supervisor
from codetools.execution.validation import fingerprint, sent_for
from codetools.runs import entries
from codetools.temporal.calls import HISTORY_IS_FULL, NEEDS_STORAGE, CallInput, largest_payload
from codetools.temporal.descriptions import RemoteTool
from codetools.temporal.history import IN_THE_HISTORY, History, activity_id, pack
from codetools.temporal.workflows import ADVANCE
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools_sandbox import wire

_PART_BYTES = 900_000
_MOST_EVENTS, _MOST_BYTES = 48_000, 45 * 2**20  # Temporal ends a workflow at 51,200 events or 50 MB
_LEAST_SHARE = 1_200_000  # bytes for a result, so that 32 calls can run at once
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
        self._relayed: dict[str, int] = {}  # the hash of each result that the history has, by its activity
        self._has_work, self._sending = asyncio.Event(), asyncio.Lock()
        self._reserved: dict[str, float] = {}  # bytes of the history, for each call that is under way
        self._wanting = 0  # calls that have yet to reserve
        self._has_room = asyncio.Event()
        self._size_at_least = 0  # of the history, once the entries so far are in it
        self._unscheduled: dict[str, int] = {}  # bytes of the calls that the workflow has been sent, and not started
        self._waiting: dict[str, asyncio.Event] = {}

    def append(self, added: Sequence[bytes], status: str) -> None:
        """Take a journal's entries. They are stored no later than the next call is scheduled."""
        taken = [(self._without_result(each), status) for each in added]
        self._size_at_least = max(self._size_at_least, self._history.size) + sum(len(each) for each, _ in taken)
        self._entries.extend(taken)

    def _without_result(self, stored: bytes) -> bytes:
        tag, *fields = wire.decode(stored)
        if tag == "Settled":
            entry = entries.Settled(*fields)
            if entry.payload and self._relayed.get(activity_id(entry.call)) == hash(entry.payload):  # or it is sealed
                return wire.encode(entries.as_tuple(entry._replace(payload=IN_THE_HISTORY)))
        return stored

    def room(self) -> float:
        """Return how many more bytes the history can take, beside all that is on its way there."""
        if largest_payload(self._client) == math.inf:  # the history has only references to what is large
            return math.inf if self._history.size < _MOST_BYTES else 0
        return _MOST_BYTES - max(self._history.size, self._size_at_least) - sum(self._reserved.values())

    async def __call__(self, call: Invocation, context: CallContext, supervisor: Supervisor) -> Relayed:
        name = activity_id(call.record.number)
        if name in self._history.activities:
            return await self._relay(call, context, supervisor, None)
        given = self._input(call, context)
        try:
            given = given._replace(most_bytes=await self._reserve(name, len(pack(given))))
            return await self._relay(call, context, supervisor, (self._start(call, context), pack(given)))
        finally:
            if self._reserved.pop(name, None):
                self._has_room.set()

    async def _reserve(self, name: str, size: int) -> float:
        """Take room in the history for a call's arguments and result, and return how large that result may be.

        The calls of a `gather` share the room, and wait for each other where their shares would be too small.
        Raises `ToolError`.
        """
        largest = largest_payload(self._client)
        if size > largest:
            raise ToolError(f"The call was not made, since its arguments are too large. {NEEDS_STORAGE}", kind="limit")
        least = 2 * size + min(largest, _LEAST_SHARE)
        self._wanting += 1
        try:
            await asyncio.sleep(0)  # the other calls of a `gather` come meanwhile
            while self.room() < least and self._reserved:
                self._has_room.clear()
                await self._has_room.wait()
            if self.room() < least or self._history.events > _MOST_EVENTS:
                raise ToolError(f"The call was not made, since {HISTORY_IS_FULL}", kind="limit")
            share = min(max(self.room() / self._wanting, least) - 2 * size, largest)
        finally:
            self._wanting -= 1
        self._reserved[name] = 2 * size + share
        return share

    async def _relay(
        self, call: Invocation, context: CallContext, supervisor: Supervisor, start: tuple[dict[str, Any], bytes] | None
    ) -> Relayed:
        record = call.record
        name = activity_id(record.number)
        await supervisor.begin(call)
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
        settled, notes = await self._history.outcome(record.number, read_only=not record.is_write)
        self._relayed[name] = hash(settled.payload)
        for note in notes:
            context.note(note)
        return Relayed(settled)

    @staticmethod
    def _input(call: Invocation, context: CallContext) -> CallInput:
        record = call.record
        tool = call.arguments.tool
        facts = record.number, record.tool, _version(tool), sent_for(record, tool), call.arguments.shown
        approval = record.decided and record.decided[:5], record.edited
        return CallInput(context.run_id, context.owner, *facts, *approval, context.key, record.requested.guard)

    def _start(self, call: Invocation, context: CallContext) -> dict[str, Any]:
        record, tool, limits = call.record, call.arguments.tool, context.limits
        return {
            "id": activity_id(record.number),
            "tool": record.tool,
            "queue": tool.queue if isinstance(tool, RemoteTool) else self._queue,
            "wait": tool.timeout or limits.tool_seconds,
            "run": limits.wall_seconds + self._heartbeat_seconds,
            "heartbeat": self._heartbeat_seconds,
            "attempts": _READ_ATTEMPTS if record.requested.kind == "read" else 1,
        }

    async def listen(self, events: AsyncIterator[None]) -> None:
        """Wake each call as its activity ends, for as long as this is the run's driver. Raises `Superseded`."""
        async for _ in events:
            if self._history.epoch > self._epoch:
                break
            for name in [name for name in self._waiting if self._history.has_ended(name)]:
                self._waiting.pop(name).set()
            for name in self._unscheduled.keys() & self._history.activities.keys():
                del self._unscheduled[name]
                if self._starts:
                    self._has_work.set()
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
            # The workflow starts all that it has been sent in one message, which must not outgrow Temporal's limit.
            while self._starts and (
                not self._unscheduled or sum(self._unscheduled.values()) + len(self._starts[0][1]) < _PART_BYTES
            ):
                start, given = self._starts.popleft()
                starts.append(start)
                inputs.append(given)
                size += len(given)
                self._unscheduled[start["id"]] = len(given)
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
    return tool.version if isinstance(tool, RemoteTool) else fingerprint(tool.unguarded or tool)
