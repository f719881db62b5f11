"""One run of one script: carries its calls between the worker and the gate, and replays it to resume."""

import math
from collections import deque
from contextvars import ContextVar, copy_context
from dataclasses import replace
from time import monotonic
from typing import Any

import anyio

from codetools.execution.gate import Gate
from codetools.execution.preflight import check
from codetools.execution.quota import Tally
from codetools.execution.settings import Settings
from codetools.observability.events import Event, logger
from codetools.results.clip import clip_text
from codetools.results.failure import describe
from codetools.results.result import Error, Result
from codetools.runs.journal import Journal
from codetools.runs.record import Record, Step
from codetools.runs.stores import StoreError
from codetools.tools.catalog import Catalog
from codetools_sandbox import spinning
from codetools_sandbox.frames import Job
from codetools_sandbox.host.conversation import Conversation, Stopped
from codetools_sandbox.host.messages import Question, Request, Sites, Turn, Value
from codetools_sandbox.host.tasks import checkpoint, in_thread
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.outcome import Failure, Problem
from codetools_sandbox.payloads import SLICED

# The runs that are waiting for this code, which is one of their tools or callbacks.
callers: ContextVar[tuple[str, ...]] = ContextVar("callers", default=())

# A script that ends while its writes are under way waits this long for them, so that their outcome is known.
_GRACE_SECONDS = 5.0
# A script that only naps and polls while its calls await approval is paused after this much of it.
_PATIENCE_SECONDS, _PATIENCE_TURNS = 5.0, 200
_KEPT_TRANSFERS = 4  # the results held in memory for a retry or a resume, as a multiple of max_transfer_mb
_LARGE = 100_000

_DIVERGED = Failure.of(
    "crash",
    "The resumed script did not repeat what it did before its pause, so it was stopped before any new call",
    "It may depend on something that differs between processes, such as an object's address in its repr.",
)


class Run:
    def __init__(
        self, catalog: Catalog, settings: Settings, record: Record, journal: Journal, tally: Tally | None
    ) -> None:
        self.record, self.journal, self.tally = record, journal, tally
        self.gate = Gate(catalog, settings, record, journal, tally)
        self.transcript = Transcript()
        self.failure: Failure | None = None
        self._catalog, self._settings = catalog, settings
        may_resume = journal.durable or bool(record.steps) or (catalog.may_ask and not settings.approver)
        self._recorded = may_resume and not record.in_session
        self.gate.fingerprints = self._recorded
        self._wakes = deque(record.wakes)
        self._replaying = bool(record.steps)
        self._to_replay = len(record.steps)
        self._requested = 0
        self._requests: list[Request] = []
        self._value: Value | None = None
        self._problems: list[Problem] = []
        self._involved: list[str] = []
        self._latest: dict[str, bytes] = {}
        self._sent_ahead: dict[int, int] = {}  # bytes of each call's result
        self._room = _KEPT_TRANSFERS * settings.limits.transfer_bytes
        self._batch, self._idle_since, self._idle_turns = -1, 0.0, 0
        self._asked_for = 0.0
        self._paused_at: float | None = None
        self._unstored: StoreError | None = None

    @property
    def is_suspended(self) -> bool:
        """Whether the script was left waiting for an answer."""
        return self._paused_at is not None

    def job(self) -> Job:
        record, limits = self.record, self._settings.limits
        bounds = float(limits.cpu_seconds), float(limits.memory_mb), int(limits.max_calls), limits.transfer_bytes
        ticks = tuple(record.ticks)
        return Job(record.code, record.seed, *bounds, record.in_session, self._recorded, ticks, spinning.resting_until)

    def announce(self) -> None:
        self.gate.context = context = copy_context()
        context.run(callers.set, (*callers.get(), self.record.run_id))
        self.gate.observer = observer = self._settings.watchers.observer()
        if observer:
            observer.emit(Event("script_started", self.record.run_id, text=self.record.code))

    async def converse(self, conversation: Conversation) -> None:
        """Until the script ends or pauses. Raises `Stopped` where the worker has to go."""
        gate, self._conversation = self.gate, conversation
        conversation.on_output = self._output if gate.observer else None
        if self._paused_at is not None:  # a session's worker has waited where it was
            paused_for, self._paused_at = monotonic() - self._paused_at, None
            conversation.restart_clocks()
            self._batch = -1
            gate.reconsider()
            if not await self._answer(Turn(0.0, True, [], []), paused_for):
                return
        while True:
            message = await conversation.hear(self._next_look())
            if type(message) is Request:
                self._accept(message)
            elif type(message) is Turn:
                if not await (self._replay(message) if self._wakes else self._answer(message)):
                    return
            elif message is None:
                gate.expire(monotonic())
            elif type(message) is Sites:
                await self._check(message)
            elif type(message) is Question:
                await conversation.reply(self._catalog.has(message.path))
            else:
                return await self._end(message)

    def _next_look(self) -> float:
        """When the gate next needs attention. Time spent on the `approve` function is added to the deadline."""
        if not self.gate.active and not self.gate.has_asked:
            return math.inf
        now = monotonic()
        asked_for = self.gate.seconds_asking(now)
        self._conversation.deadline += asked_for - self._asked_for
        self._asked_for = asked_for
        return self.gate.next_deadline(now)

    def _output(self, text: str) -> None:
        if self.gate.observer and not self._replaying:
            self.gate.observer.emit(Event("output", self.record.run_id, text=text))

    async def _check(self, sites: Sites) -> None:
        if not self._replaying:
            arguments = self._catalog, sites.calls
            self._problems, self._involved = (
                check(*arguments) if len(sites.calls) < 100 else await in_thread(check, *arguments)
            )
        if self.record.in_session:
            await self._conversation.reply(not self._problems)
        elif self._problems and sites.runs:
            raise Stopped(Failure("validation", ()))

    def _accept(self, request: Request) -> None:
        number, self._requested = self._requested, self._requested + 1
        if self._problems:
            raise Stopped(Failure("validation", ()))
        if number >= self._settings.limits.max_calls:
            self._conversation.exceed("max_calls")
        if number >= self._to_replay:
            self._requests.append(request)
            if not self._recorded:  # where the clock is logged, a call waits for the readings that led to it
                self._dispatch()
        elif request.body != self.record.steps[number].request:
            raise Stopped(_DIVERGED)

    async def _replay(self, turn: Turn) -> bool:
        count, delivered = self._wakes.popleft()
        if count != self._requested or turn.ticks:
            raise Stopped(_DIVERGED)
        await self._conversation.reply(([self._outcome(self.record.steps[number]) for number in delivered], 0.0))
        return True

    def _dispatch(self) -> None:
        """Hand the new calls to the gate. After a replay, that is the first thing that can have an effect."""
        if self._replaying:
            overshot = self.record.status == "paused" and (self._requests or self._value or self.failure)
            if self._wakes or self._requested < self._to_replay or overshot:
                raise Stopped(_DIVERGED)
            self._replaying = False
            delivered = {number for _, numbers in self.record.wakes for number in numbers}
            self.gate.settled += [s for s in self.record.steps if s.status != "pending" and s.number not in delivered]
            for step in sorted(self.record.steps, key=lambda step: step.status == "pending"):
                self.gate.revive(step)
        requests, self._requests = self._requests, []
        for request in requests:
            self.gate.request(request)

    async def _answer(self, turn: Turn, paused_for: float = 0.0) -> bool:
        """Wait until the script can move, and tell it so. False if it has to pause instead."""
        gate, conversation = self.gate, self._conversation
        if turn.ticks:
            self.journal.add(("ticks", turn.ticks))
        self._dispatch()
        if turn.cancelled:
            gate.cancel(turn.cancelled)
        wake_at = math.inf if turn.timeout is None else monotonic() + turn.timeout
        if not gate.settled and turn.timeout is not None:
            await checkpoint()
        while not gate.settled and not gate.broken:
            now = monotonic()
            if gate.parked and not gate.active and not paused_for and self._is_stuck(turn, now, wake_at):
                if self._room < 0:
                    conversation.exceed("max_transfer_mb")
                self._paused_at = now
                return False
            self._next_look()
            conversation.check_time(now)
            if now >= wake_at:
                break
            if gate.offered:
                await self._send_ahead(*gate.offered.popleft())
            else:
                await gate.wait(min(wake_at, max(conversation.deadline, now + 0.05)))
        if gate.broken:
            raise Stopped(Failure.of("crash", f"The run's store could not be written: {gate.broken}"))
        settled, gate.settled = gate.settled, []
        if self._recorded:
            self.journal.add(("wake", self._requested, [step.number for step in settled]))
        await conversation.reply(([self._outcome(step) for step in settled], paused_for))
        if self._room < 0 or self.journal.durable:
            self._forget_results(settled)
        return True

    async def _send_ahead(self, step: Step, piece: bytes) -> None:
        if step.status == "pending":
            self._sent_ahead[step.number] = self._sent_ahead.get(step.number, 0) + len(piece)
            await self._conversation.reply((step.number, piece))

    def _is_stuck(self, turn: Turn, now: float, wake_at: float) -> bool:
        if (batch := max(self.gate.parked)) != self._batch:  # patience is renewed by a call that joins the batch
            self._batch, self._idle_since, self._idle_turns = batch, now, 0
        self._idle_turns += 1
        return (
            not turn.will_move or self._idle_turns > _PATIENCE_TURNS or wake_at > self._idle_since + _PATIENCE_SECONDS
        )

    def _outcome(self, step: Step) -> tuple[int, Any]:
        if step.error:
            return step.number, (*step.error, str.__str__(step.tool))
        assert step.payload is not None
        self._latest.pop(step.tool, None)
        self._latest[step.tool] = step.payload
        if len(self._latest) > 4:
            del self._latest[next(iter(self._latest))]
        if not self.journal.durable:
            self._room -= len(step.payload)
        if (sent := self._sent_ahead.pop(step.number, 0)) and step.payload[:1] == SLICED:
            return step.number, SLICED + step.payload[1 + sent :]
        return step.number, step.payload

    def _forget_results(self, steps: list[Step]) -> None:
        """A durable store has them. In memory there is no room, and a retry is told that they were not kept."""
        numbers = {step.number for step in steps if step.payload and len(step.payload) > 1000}
        for number in numbers:
            self.record.steps[number].payload = None
        if numbers and not self.journal.durable:
            for at, entry in enumerate(entries := self.journal.entries):
                if entry[0] == "settled" and entry[1] in numbers:
                    entries[at] = (*entry[:3], None, *entry[4:])

    async def _end(self, message: Any) -> None:
        if isinstance(message, Value):
            self._value = message
        else:
            self.failure = message
        if not self._problems:
            self._dispatch()
            if self._conversation.dropped:
                self.gate.withdraw(self._conversation.dropped)
            until = min(monotonic() + _GRACE_SECONDS, self._conversation.deadline)
            while self.gate.active and self.gate.is_writing() and monotonic() < until:
                await self.gate.wait(until)

    async def conclude(self) -> Result:
        """Stop what is left, store the outcome, and give it. It is safe to call while being cancelled."""
        record, gate, failure = self.record, self.gate, self.failure
        # A run that came as far as its pause once meets a limit on the way only where the limits are lower.
        spared = ("crash", "limit") if record.status == "paused" else ("crash",)
        if self._replaying and failure and failure.kind in spared and failure is not _DIVERGED:
            # The fault is this host's and nothing new was done, so the run stays as it is for another try.
            record.error = describe(failure, record.code, ["No new call was made. The run can be resumed again."])
        elif self._paused_at is not None:
            record.status, record.stdout = "paused", self.transcript.text()
            self.journal.add(("paused", record.stdout))
        else:
            record.stdout = "" if self._problems else self.transcript.text()
            gate.close()
            self._finish()
        try:
            if self.journal.durable or gate.tasks:
                with anyio.CancelScope(shield=True):
                    if self.journal.durable:
                        await in_thread(self._store)
                    if gate.tasks:  # give cancelled tools a moment to clean up
                        await gate.wait(monotonic() + 0.05)
        finally:  # no shield stops asyncio's own Task.cancel()
            self._store()
            result = self._result()
        return result

    def _result(self) -> Result:
        record, gate = self.record, self.gate
        if error := self._unstored:
            self._unstored = None
            logger.error("Run %s could not be stored: %s", record.run_id, error)
            record.notes.append(f"This run could not be stored whole. A retry or a resume needs the store: {error}")
            if self._paused_at is not None:
                gate.close()
                record.status, record.error = "finished", Error("crash", f"The run could not be paused: {error}")
        if record.status == "paused":  # a session goes on with these very steps
            record = replace(record, steps=[replace(step) for step in record.steps], notes=record.notes[:])
        value = self._value.value if self._value and not record.error else None
        result = record.result(self._settings.limits.max_output_chars, value)
        if gate.observer:
            gate.observer.emit(Event("script_ended", record.run_id, result=result))
        return result

    def _finish(self) -> None:
        record, failure = self.record, self.failure
        for step in record.steps:
            if step.status == "pending":  # a replay that stopped before it came to the call
                self.gate.abandon(step)
        if self._problems:
            own = (
                [each for each in failure.problems if each.message] if failure and failure.kind == "validation" else []
            )
            refused = [problem for problem in own if problem.message.startswith("Forbidden")]
            others = [problem for problem in (*own, *self._problems) if problem not in refused]
            failure = Failure("validation", (*refused, *sorted(others, key=lambda problem: problem.span or ())))
        if failure:
            from codetools.execution.explain import explain

            record.error = explain(failure, record.code, self._catalog, record.steps, self._involved, self._latest)
        elif self._value:
            record.value = self._value.body
            if not self.journal.durable:
                self._forget_results([step for step in record.steps if step.payload and len(step.payload) > _LARGE])
        record.status, error = "finished", record.error
        facts = error and (error.kind, error.message, error.line, error.detail)
        # The result has a flood of output whole. Floods that stayed in memory as well would add up.
        is_flood = error and error.kind == "limit" and not self.journal.durable
        stdout = clip_text(record.stdout, _LARGE) if is_flood else record.stdout
        self.journal.add(("finished", stdout, record.value, facts, record.notes))

    def _store(self) -> None:
        try:
            self.journal.close(self.record.status)
        except StoreError as error:
            self._unstored = error
