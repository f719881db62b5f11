"""Reads a run from its workflow's history, which is the only place where it is kept.

The journal is in the drivers' signals, and each call's outcome is its activity's result. A result is not copied into
the journal, so it is stored once.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.converter import ActivitySerializationContext, WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from codetools.runs import entries, older_formats
from codetools.runs.entries import Entry, Settled
from codetools.runs.journal import record_of
from codetools.runs.machine import abandoned
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import StoreError
from codetools.temporal.workflows import ADVANCE, CANCEL, FORMAT, NOTE, NOTES, ORDER, RUN
from codetools_sandbox import wire

IN_THE_HISTORY = b""  # in the place of a `Settled` entry's payload

_OUTAGE_SECONDS = 120  # how long a reader waits for a server that has gone
_PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED, RPCStatusCode.UNKNOWN)
_ACTIVITY_ENDS = tuple(
    f"activity_task_{end}_event_attributes" for end in ("completed", "failed", "timed_out", "canceled")
)
_WORKFLOW_ENDS = {
    f"workflow_execution_{end}_event_attributes": end.replace("_", " ")
    for end in ("completed", "failed", "timed_out", "canceled", "terminated")
}


def pack(value: Any) -> bytes:
    """Encode what goes into a history, with its format's version."""
    return wire.encode((FORMAT, value))


def unpack(data: bytes) -> Any:
    version, value = wire.decode(data)
    if version > FORMAT:
        raise StoreError(f"Temporal holds data in format {version}, from a newer codetools. Upgrade this one.")
    return value


def activity_id(number: int) -> str:
    """Name the activity of the call with this number."""
    return f"call-{number + 1}"


@dataclass
class Activity:
    """The events that scheduled an activity and ended it."""

    scheduled: Any
    ending: Any = None


class History:
    """What has been read so far of one run's history.

    Attributes:
        epoch: That of the newest driver to have been heard from.
        ending: How the workflow closed, or None while it is open.
        size: Roughly how many bytes the history has.
        notes: The first note of each name, and for a run that has been cancelled, `CANCEL`.
    """

    def __init__(self, client: Client, run_id: str) -> None:
        self.run_id = run_id
        self.activities: dict[str, Activity] = {}
        self.notes: dict[str, bytes] = {}
        self.epoch: list[int] = []
        self.ending: str | None = None
        self.events = self.size = 0
        self._client = client
        self._converter = client.data_converter.with_context(WorkflowSerializationContext(client.namespace, run_id))
        self._by_event: dict[int, Activity] = {}
        self._parts: list[Any] = []  # of a batch of entries that is not yet whole
        self._batches: list[list[Any]] = []

    async def read(self, until: Callable[[], object] | None = None) -> None:
        """Read all that there is, or else wait for events until the condition holds or the workflow closes."""
        async for _ in self.follow(wait=until is not None):
            if until and until():
                return

    async def follow(self, *, wait: bool = True) -> AsyncIterator[None]:
        """Yield after each new event. Raises `LookupError` if there is no such run, or `StoreError`."""
        handle, failing_since = self._client.get_workflow_handle(self.run_id), None
        while True:
            try:
                async for event in handle.fetch_history_events(wait_new_event=wait):
                    failing_since = None
                    # After a failed task the server shows the next one early, under ids that other events may get.
                    is_a_task = (event.WhichOneof("attributes") or "").startswith("workflow_task_")
                    if event.event_id > self.events and not is_a_task:
                        await self.take(event)
                        yield
                return
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    raise LookupError(self.run_id) from None
                failing_since = failing_since or monotonic()
                if not wait or error.status not in _PASSING or monotonic() - failing_since > _OUTAGE_SECONDS:
                    raise unreachable(error) from error
                await asyncio.sleep(0.5)

    async def take(self, event: HistoryEvent) -> None:
        """Add the next event."""
        self.events, self.size = event.event_id, self.size + event.ByteSize()
        facts = getattr(event, kind := event.WhichOneof("attributes") or "")
        if kind == "workflow_execution_started_event_attributes" and facts.workflow_type.name not in (RUN, NOTES):
            raise LookupError(self.run_id)
        if kind == "workflow_execution_signaled_event_attributes" and facts.signal_name == ADVANCE:
            [step] = await self._converter.decode(facts.input.payloads[:1])
            if step["epoch"] >= self.epoch:  # as the workflow has it
                parts = [*(self._parts if step["epoch"] == self.epoch else ()), facts.input.payloads[1]]
                self.epoch, self._parts = step["epoch"], parts if step["more"] else []
                self._batches += [] if step["more"] else [parts]
        elif kind == "workflow_execution_signaled_event_attributes" and facts.signal_name in (ORDER, NOTE):
            name, value = await self._converter.decode(facts.input.payloads)
            if facts.signal_name == NOTE or name == CANCEL:
                self.notes.setdefault(name, value)
        elif kind == "activity_task_scheduled_event_attributes":
            self.activities[facts.activity_id] = self._by_event[event.event_id] = Activity(facts)
        elif kind in _ACTIVITY_ENDS:
            self._by_event[facts.scheduled_event_id].ending = facts
        elif kind in _WORKFLOW_ENDS:
            self.ending = f"{_WORKFLOW_ENDS[kind]}: {getattr(facts, 'reason', '')}".removesuffix(": ")

    def has_ended(self, name: str) -> bool:
        """Say whether the activity with this id has an outcome."""
        return name in self.activities and self.activities[name].ending is not None

    async def result(self, name: str) -> Any:
        """Give what the activity returned, or None if it has not."""
        if not (activity := self.activities.get(name)) or not hasattr(activity.ending, "result"):
            return None
        context = ActivitySerializationContext(
            namespace=self._client.namespace,
            activity_id=name,
            activity_type=activity.scheduled.activity_type.name,
            activity_task_queue=activity.scheduled.task_queue.name,
            workflow_id=self.run_id,
            workflow_type=RUN,
            is_local=False,
        )
        [data] = await self._client.data_converter.with_context(context).decode(activity.ending.result.payloads)
        return unpack(data)

    async def outcome(self, number: int, *, read_only: bool) -> tuple[Settled, list[str]]:
        """Give the outcome of a call whose activity has ended, and the remarks that its tool made."""
        name = activity_id(number)
        if returned := await self.result(name):
            fields, notes, *is_current = returned
            return (Settled if is_current else older_formats.settled)(*fields), notes
        activity = self.activities[name]
        failure = getattr(activity.ending, "failure", None)
        timeout = failure.timeout_failure_info if failure and failure.HasField("timeout_failure_info") else None
        if timeout and timeout.timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START:
            why = (
                f"No worker of the task queue {activity.scheduled.task_queue.name!r} took the call, so it was not made."
            )
        elif timeout and not timeout.last_heartbeat_details.payloads:  # `calls.py` records these before the tool
            why = "The worker that took the call was lost before it began, so it was not made."
        else:
            why = f"The call's worker was lost ({failure.message if failure else 'it was cancelled'})"
            if not read_only:
                error = f"{why}; it may have had its effect."
                return Settled(number, "unknown", "unknown", error=(error, "unknown")), []
        return Settled(number, "error", "unmade", error=(why, "tool")), []

    async def journal(self, *, results: bool) -> list[bytes]:
        """Return the journal's entries as a store would. Without `results`, the calls' payloads are left empty."""
        found = []
        for parts in self._batches:
            for stored in unpack(b"".join(await self._converter.decode(parts))):
                found.append(await self._with_result(stored) if results else stored)
        if self.ending and found and (record := record_of(self.run_id, found)).state is not RunState.FINISHED:
            found += [wire.encode(entries.as_tuple(entry)) for entry in await self._cut_short(record)]
        return found

    async def _with_result(self, stored: bytes) -> bytes:
        tag, *fields = wire.decode(stored)
        if tag.lower() != "settled" or IN_THE_HISTORY not in fields:
            return stored
        outcome, _ = await self.outcome(fields[0], read_only=False)
        fields[fields.index(IN_THE_HISTORY)] = outcome.payload
        return wire.encode((tag, *fields))

    async def _cut_short(self, record: Record) -> list[Entry]:
        """Give the entries that end a run whose workflow was closed from outside."""
        settled = [
            (await self.outcome(call.number, read_only=not call.is_write))[0]
            if self.has_ended(activity_id(call.number))
            else abandoned(call)
            for call in record.unsettled()
        ]
        if record.opened.seals:
            settled = [_withheld(each) if self.has_ended(activity_id(each.call)) else each for each in settled]
        why = f"The run's workflow was ended in Temporal ({self.ending})"
        return [*settled, entries.crashed(why, record.finished.stdout)]


def _withheld(outcome: Settled) -> Settled:
    """Return an outcome without its result or its error's message, which no driver has sealed."""
    what = "It ran" if outcome.status == "ok" else "It failed"
    message = f"{what}, and its run was ended before what it gave could be sealed."
    status = "error" if outcome.status == "ok" else outcome.status
    return outcome._replace(status=status, payload=None, metadata=None, error=(message, "tool"))


def unreachable(error: Exception) -> StoreError:
    return StoreError(f"Temporal cannot be used ({error}). Check the server, its address and the namespace.")
