"""One run of one script: carries its calls from the worker to the gate, and their outcomes back."""

import math
from time import monotonic
from typing import Any

import anyio

from codetools.execution.context import RunContext
from codetools.execution.delivery import LARGE, Delivery
from codetools.execution.preflight import check
from codetools.execution.replay import DIVERGED, Replay
from codetools.execution.run import Ending, Run, facts
from codetools.execution.services import Services
from codetools.execution.validation import LARGE_REQUEST
from codetools.results.clip import clip_text
from codetools.results.failure import describe
from codetools.results.result import Error, Result
from codetools.runs.entries import Finished, Ticked, Woken
from codetools.runs.journal import Journal
from codetools.runs.states import CallState, RunState
from codetools_sandbox import spinning
from codetools_sandbox.frames import Job
from codetools_sandbox.host.conversation import Conversation, Stopped
from codetools_sandbox.host.messages import Cancelled, Question, Request, Sites, Turn, Value
from codetools_sandbox.host.tasks import checkpoint, in_thread
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.outcome import Failure, Problem

# A script that ends while its writes are under way waits this long for them, so that their outcome is known.
_GRACE_SECONDS = 5.0
# A script that only naps and polls while its calls await approval is paused after this much of it.
_PATIENCE_SECONDS, _PATIENCE_TURNS = 5.0, 200
_SLICE_SECONDS = 0.005  # the longest that validating a batch goes on without letting other tasks run


class ScriptRun(Run):
    """A script, new or resumed from its journal."""

    def __init__(self, services: Services, context: RunContext, journal: Journal) -> None:
        record, limits = journal.record, services.settings.limits
        may_pause = context.catalog.may_ask and not services.approver
        may_resume = journal.durable or journal.is_stored or may_pause or context.outlasts_cancel
        self._is_replayable = may_resume and not record.opened.in_session
        self.reuses_workers = services.settings.reuse_workers and not record.opened.in_session
        self._delivery = Delivery(journal, limits)
        self.session_inputs: bytes | None = None  # for the first script on a session's worker
        super().__init__(services, context, journal, self._delivery.pack, resumable=self._is_replayable, stored=True)
        self.transcript = Transcript()
        self._replay = Replay(record) if record.calls else None
        self._requested = 0
        self._requests: list[Request] = []
        self._value: Value | None = None
        self._problems: list[Problem] = []  # found by the check, in the tools that `_involved` names
        self._involved: list[str] = []
        self._patience = _Patience()
        self._paused_at, self._had_a_timer = 0.0, False

    def job(self) -> Job:
        """Give what a worker needs to run the script."""
        opened, limits = self.record.opened, self.services.settings.limits
        bounds = float(limits.cpu_seconds), float(limits.memory_mb), int(limits.max_calls), limits.transfer_bytes
        replay = self._is_replayable, tuple(self.record.ticks)
        inputs = tuple(filter(None, (self.session_inputs, opened.inputs)))
        resting, reusable = spinning.resting_until, self.reuses_workers
        return Job(opened.code, opened.seed, *bounds, opened.in_session, *replay, resting, reusable, inputs)

    async def converse(self, conversation: Conversation) -> None:
        """Talk with the worker until the script ends or pauses. Raises `Stopped` where the worker has to go."""
        self._conversation = conversation
        conversation.on_output = self._printed if self.observer else None
        if self._paused_at:  # the worker has waited where it was
            paused_for, self._paused_at, self._patience = monotonic() - self._paused_at, 0.0, _Patience()
            conversation.restart_clocks()
            await self.gate.reconsider()
            await self._answer(Turn(0.0 if self._had_a_timer else None, True, [], []), paused_for)
        while self.ending is not Ending.PAUSED:
            message = await conversation.next_message(self._next_look)
            if type(message) is Request:
                await self._accept(message)
            elif type(message) is Turn and self._replay and self._replay.has_turns:
                await conversation.reply((list(map(self._delivery.outcome, self._replay.answer(message))), 0.0))
            elif type(message) is Turn:
                await self._answer(message)
            elif message is None:
                self.gate.expire()
            elif type(message) is Sites:
                await self._check(message)
            elif type(message) is Cancelled:
                self.gate.withdraw(message.number)
            elif type(message) is Question:
                await conversation.reply(self.context.catalog.refreshed().has(message.path))
            else:
                return await self._end(message)

    @property
    def ran_to_its_end(self) -> bool:
        """Whether the script gave its value or raised, and was neither refused, stopped nor paused."""
        return not self._problems and (
            self._value is not None or (self.failure is not None and self.failure.kind == "runtime")
        )

    def _next_look(self) -> float:
        """Say when the gate next needs attention, and move the deadline on by the time spent on `approve`."""
        if self.services.approver:
            self._conversation.deadline += self.gate.asking.take()
        return self.gate.scheduler.next_deadline(monotonic()) if self.gate.active else math.inf

    def _printed(self, text: str) -> None:
        if not self._replay:
            self._announce("output", text=text)

    async def _check(self, sites: Sites) -> None:
        if not self._replay:
            arguments = self.context.catalog, sites.calls
            self._problems, self._involved = (
                check(*arguments) if len(sites.calls) < 100 else await in_thread(check, *arguments)
            )
        if self.record.opened.in_session:
            await self._conversation.reply(not self._problems)
        elif self._problems and sites.runs:
            raise Stopped(Failure("validation", ()))

    async def _accept(self, request: Request) -> None:
        self._requested += 1
        if self._problems:
            raise Stopped(Failure("validation", ()))
        if self._requested > self.services.settings.limits.max_calls:
            await checkpoint()  # the calls before it start, as they do at once where tasks are eager
            self._conversation.exceed("max_calls")
        if not (self._replay and self._replay.has(request)):
            self._requests.append(request)
            if not self._is_replayable:  # where the clock is logged, a call waits for the readings that led to it
                await self._dispatch()

    async def _dispatch(self) -> None:
        """Hand the new calls to the gate. After a replay, that is the first thing that can have an effect."""
        if self._replay:
            self.gate.settled += self._replay.finish(has_ended=bool(self._value or self.failure))
            self._replay = None
            for call in sorted(self.record.calls, key=lambda call: call.state is not CallState.SETTLED):
                await self.gate.revive(call)
        requests, self._requests, rest_at = self._requests, [], monotonic() + _SLICE_SECONDS
        if len(requests) > 1:
            await self.services.validator.foresee(self.context.catalog, requests)
        for request in requests:
            if len(request.body) < LARGE_REQUEST:
                await self.gate.request(request)
            else:
                with anyio.move_on_after(self._conversation.deadline - monotonic()) as scope:
                    await self.gate.request(request)
                if scope.cancelled_caught:
                    self._conversation.exceed("wall_seconds")
            if monotonic() > rest_at:
                await checkpoint()
                rest_at = monotonic() + _SLICE_SECONDS

    async def _answer(self, turn: Turn, paused_for: float = 0.0) -> None:
        """Wait until the script can move, and tell it so; or else pause the run."""
        gate, conversation, delivery = self.gate, self._conversation, self._delivery
        if turn.ticks:
            self.journal.add(Ticked(turn.ticks))
        if self._requests or self._replay:
            await self._dispatch()
        if turn.cancelled:
            gate.cancel(turn.cancelled)
        gate.settle_withdrawn()
        wake_at = math.inf if turn.timeout is None else monotonic() + turn.timeout
        if not gate.settled and gate.active:  # a tool that never waits is done after this
            await conversation.let_others_run()
        while not gate.settled and not gate.store_error:
            now = monotonic()
            is_idle = gate.parked and not gate.active and not paused_for
            if is_idle and self._patience.is_exhausted(max(gate.parked), turn, now, wake_at):
                if delivery.is_full:
                    conversation.exceed("max_transfer_mb")
                self.ending, self._paused_at, self._had_a_timer = Ending.PAUSED, now, turn.timeout is not None
                return
            self._next_look()
            conversation.check_time(now)
            if now >= wake_at:
                break
            if not delivery.slices:
                await gate.wait(min(wake_at, max(conversation.deadline, now + 0.05)))
            elif piece := delivery.next_slice():
                await conversation.reply(piece)
        if gate.store_error:
            raise Stopped(Failure.of("crash", f"The run's store could not be written: {gate.store_error}"))
        settled, gate.settled = gate.settled, []
        if self._is_replayable:
            self.journal.add(Woken(self._requested, [call.number for call in settled]))
        await conversation.reply((list(map(delivery.outcome, settled)), paused_for))
        delivery.delivered(settled)

    async def _end(self, message: Any) -> None:
        """Take the script's value or failure, and let the writes that it has left finish."""
        gate, conversation = self.gate, self._conversation
        if isinstance(message, Value):
            self._value = message
        else:
            self.failure = message
        if self._problems:
            return
        await self._dispatch()
        gate.settle_withdrawn()  # a cancelled call that has been made may finish, so that its outcome is known
        grace = monotonic() + _GRACE_SECONDS
        while gate.active and monotonic() < (until := min(self._wait_until(grace), conversation.deadline)):
            await gate.wait(until)

    def _wait_until(self, grace: float) -> float:
        """Say how long the calls that are left are worth waiting for. One that a person approved is never cut off."""
        calls = [
            each.record for each in self.gate.active.values() if each.record.number not in self.gate.asking.waiting
        ]
        if any(call.decided and not call.read_only for call in calls):
            return math.inf
        return 0.0 if all(call.read_only for call in calls) else grace

    async def _conclude(self) -> Result:
        # A run that came as far as its pause once meets a limit on the way only where the limits are lower.
        spared = ("crash", "limit") if self.record.state is RunState.PAUSED else ("crash",)
        if self._replay and self.failure and self.failure.kind in spared and self.failure is not DIVERGED:
            self.ending = Ending.LET_GO  # the fault is this host's, and nothing new was done
        return await super()._conclude()

    def _output(self) -> str:
        return "" if self._problems else self.transcript.text()

    def _finished(self) -> Finished:
        error, stdout, in_memory = self._error(), self._output(), not self.journal.durable
        if in_memory and not error:
            self._delivery.drop(self.record.calls, LARGE)
        if in_memory and error and error.kind == "limit":  # the result has a flood whole, but stored ones would add up
            stdout = clip_text(stdout, LARGE)
        return Finished(stdout, self._value.body if self._value and not error else None, facts(error), self.notes)

    def _error(self) -> Error | None:
        failure = self.failure
        if self._problems:
            is_refusal = failure is not None and failure.kind == "validation"
            own = [each for each in failure.problems if each.message] if failure and is_refusal else []
            refused = [problem for problem in own if problem.message.startswith("Forbidden")]
            others = [problem for problem in (*own, *self._problems) if problem not in refused]
            failure = Failure("validation", (*refused, *sorted(others, key=lambda problem: problem.span or ())))
        if not failure:
            return None
        from codetools.execution.explain import explain

        known = self.context.catalog, self.record.calls, self._involved, self._delivery.latest
        return explain(failure, self.record.opened.code, *known)

    def _known(self) -> dict[str, Any]:
        if self.ending is Ending.LET_GO and self.failure:
            advice = "No new call was made. The run can be resumed again."
            return {"error": describe(self.failure, self.record.opened.code, [advice])}
        if self._value and not self.record.error:
            return {"value": self._value.value}
        return {"stdout": self._output()} if self.record.error else {}


class _Patience:
    """Decides when a script whose calls await a person has stopped getting anywhere."""

    def __init__(self) -> None:
        self._batch, self._since, self._turns = -1, 0.0, 0

    def is_exhausted(self, last_parked: int, turn: Turn, now: float, wake_at: float) -> bool:
        if last_parked != self._batch:  # a call that joins the batch renews it
            self._batch, self._since, self._turns = last_parked, now, 0
        self._turns += 1
        return not turn.will_move or self._turns > _PATIENCE_TURNS or wake_at > self._since + _PATIENCE_SECONDS
