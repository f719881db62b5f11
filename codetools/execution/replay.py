"""Answers a script from its journal, and checks that it does what the journal says that it did."""

import hashlib
import math
from collections import deque

from codetools.execution.payloads import Delivery
from codetools.execution.uploads import Files
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.schemas.canonical import canonical
from codetools_sandbox import spinning, wire
from codetools_sandbox.frames import Job
from codetools_sandbox.host.conversation import Conversation, Stopped
from codetools_sandbox.host.messages import Cancelled, Log, Message, Question, Request, Sites, Turn, Value
from codetools_sandbox.limits import Limits
from codetools_sandbox.outcome import Failure

DIVERGED = Failure.of(
    "crash",
    "The resumed script did not repeat what it did before its pause, so it was stopped before any new call",
    "It may depend on something that differs between processes, such as an object's address in its repr.",
)


def job_for(
    record: Record, limits: Limits, *, recorded: bool, reusable: bool = False, uploads: Files | None = None
) -> Job:
    """Return what a worker needs to run the record's script. `uploads` are those of its session that it brought in."""
    opened = record.opened
    entered = record.entered
    return Job(
        opened.code,
        opened.seed,
        float(limits.cpu_seconds),
        float(limits.memory_mb),
        int(limits.max_calls),
        limits.transfer_bytes,
        session=opened.session is not None,
        recorded=recorded,
        ticks=tuple(record.ticks),
        resting_until=spinning.resting_until,
        reusable=reusable,
        inputs=tuple(filter(None, (entered and entered.inputs, opened.inputs))),
        wall_seconds=float(limits.wall_seconds),
        has_stand_ins=opened.seals or opened.looks_ahead,
        reseeds=bool(entered and entered.reseeds),
        files=opened.files if uploads is None else uploads | (opened.files or {}),
    )


def trace_of(ending: Value | Failure, output: str) -> bytes:
    """Return a digest of how a script ended and what it printed, by which a replay is compared with its record."""
    digest = hashlib.sha256(ending.body if isinstance(ending, Value) else ending.kind.encode())
    digest.update(output.encode(errors="replace"))
    return digest.digest()[:16]


class Replay:
    """One pass over a record. Each method raises `Stopped` where the script departs from it."""

    def __init__(self, record: Record, delivery: Delivery) -> None:
        self._record = record
        self._delivery = delivery
        self._wakes = deque(record.wakes)
        self._answers = deque(record.answers)
        self._requested = 0

    async def takes(self, message: Message, conversation: Conversation) -> bool:
        """Answer a message from the record, and say whether the record had it."""
        if type(message) is Request:
            return self._has(message)
        if type(message) is Turn and self._wakes:
            await conversation.reply((self._outcomes(), 0.0))
        elif type(message) is Log and message.ticks and self._wakes:
            raise Stopped(DIVERGED)
        elif type(message) is Question and self._answers:
            await conversation.reply(self._answers.popleft())
        elif type(message) is Sites and self._record.opened.session:
            await conversation.reply(self._record.checked is None or self._record.checked.passed)
        else:
            return type(message) is Sites
        return True

    def _has(self, request: Request) -> bool:
        number = self._requested
        self._requested += 1
        if number >= len(self._record.calls):
            return False
        recorded = self._record.calls[number].requested.request
        # The same value can be written in other bytes, as it was by earlier releases.
        if request.body != recorded and _exactly(request.body) != _exactly(recorded):
            raise Stopped(DIVERGED)
        return True

    def _outcomes(self) -> list[tuple[int, object]]:
        wake = self._wakes.popleft()
        if wake.requested != self._requested:
            raise Stopped(DIVERGED)
        return [self._delivery.outcome(self._record.calls[number]) for number in wake.delivered]

    def finish(self, *, has_ended: bool) -> None:
        """Check that the script stands where the record ends."""
        record = self._record
        may_go_on = record.state is RunState.RUNNING
        is_early = self._wakes or self._requested < len(record.calls)
        is_late = self._requested > len(record.calls) or (has_ended and record.state is RunState.PAUSED)
        if is_early or (is_late and not may_go_on):
            raise Stopped(DIVERGED)

    async def to_the_end(self, conversation: Conversation) -> Value | Failure:
        """Replay a finished run whole, and return how its script ended."""
        while True:
            message = await conversation.next_message(lambda: math.inf)
            if isinstance(message, Value | Failure):
                self.finish(has_ended=True)
                return message
            is_idle = message is None or type(message) is Cancelled or (type(message) is Log and not message.ticks)
            if not is_idle and not (message and await self.takes(message, conversation)):
                raise Stopped(DIVERGED)


def _exactly(body: bytes) -> str:
    return canonical(wire.decode(body), exact=True)
