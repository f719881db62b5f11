"""Checks that a resumed script does what its journal says that it did, before it may do anything new."""

from collections import deque

from codetools.runs.record import CallRecord, Record
from codetools.runs.states import CallState, RunState
from codetools.schemas.canonical import canonical
from codetools_sandbox import wire
from codetools_sandbox.host.conversation import Stopped
from codetools_sandbox.host.messages import Request, Turn
from codetools_sandbox.outcome import Failure

DIVERGED = Failure.of(
    "crash",
    "The resumed script did not repeat what it did before its pause, so it was stopped before any new call",
    "It may depend on something that differs between processes, such as an object's address in its repr.",
)


class Replay:
    """Each method raises `Stopped` where the script departs from the record."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._wakes = deque(record.wakes)
        self._requested = 0

    @property
    def has_turns(self) -> bool:
        """Whether the record has the answer to the script's next turn."""
        return bool(self._wakes)

    def has(self, request: Request) -> bool:
        """Say whether the script's next request is one that the record has."""
        number, self._requested = self._requested, self._requested + 1
        if (is_known := number < len(self._record.calls)) and not self._is_same(request.body, number):
            raise Stopped(DIVERGED)
        return is_known

    def _is_same(self, body: bytes, number: int) -> bool:
        recorded = self._record.calls[number].request
        if body == recorded or self._record.opened.version > 1:
            return body == recorded
        return canonical(wire.decode(body)) == canonical(wire.decode(recorded))  # format 1 wrote long lists otherwise

    def answer(self, turn: Turn) -> list[CallRecord]:
        """Give the calls whose outcomes this turn was answered with."""
        wake = self._wakes.popleft()
        if wake.requested != self._requested or turn.ticks:
            raise Stopped(DIVERGED)
        return [self._record.calls[number] for number in wake.delivered]

    def finish(self, *, has_ended: bool) -> list[CallRecord]:
        """Check that the script stands where the record ends, and give the outcomes that it has yet to be told."""
        record = self._record
        overshot = record.state is RunState.PAUSED and (has_ended or self._requested > len(record.calls))
        if self._wakes or self._requested < len(record.calls) or overshot:
            raise Stopped(DIVERGED)
        delivered = {number for wake in record.wakes for number in wake.delivered}
        return [call for call in record.calls if call.state is CallState.SETTLED and call.number not in delivered]
