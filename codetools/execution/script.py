"""One run of one script: finds it a worker, carries its calls from there to the driver, and their outcomes back."""

import math
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import closing
from time import monotonic
from typing import Any

import anyio

from codetools.execution.context import RunContext, SessionHandle
from codetools.execution.driver import Validated
from codetools.execution.payloads import LARGE, Delivery
from codetools.execution.preflight import check
from codetools.execution.replay import DIVERGED, Replay, job_for, trace_of
from codetools.execution.run import Ending, Ground, Run, callers, facts
from codetools.execution.session import Lost, Position, Session
from codetools.execution.validation import LARGE_REQUEST
from codetools.execution.workers import Kept, Workers
from codetools.results.clip import clip_text
from codetools.results.failure import describe
from codetools.results.reply import listing
from codetools.results.result import Error, Result
from codetools.runs import entries, machine
from codetools.runs.chains import Chains, Unfinished
from codetools.runs.journal import with_store
from codetools.runs.record import CallRecord
from codetools.runs.states import RunState
from codetools.runs.stores import StoreError
from codetools_sandbox.host.conversation import Conversation, Stopped
from codetools_sandbox.host.messages import Cancelled, Log, Question, Request, Sites, Turn, Value
from codetools_sandbox.host.pool import Worker
from codetools_sandbox.host.tasks import checkpoint, in_thread, soon
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.outcome import Failure, Problem

PAUSE_KEPT_SECONDS = 5.0  # for the worker of a run that pauses again, or each resume would replay all before it
MOST_SCRIPTS = 1000  # for one reused worker, which bounds whatever builds up in it

_PAUSE_KEPT_CPU_SECONDS = 1.0  # the kernel's limit on a worker's CPU time is not renewed by a resume
_REUSE_KEPT_SECONDS = 60.0
_GRACE_SECONDS = 5.0  # a script that ends while its writes are under way waits this long for their outcome
# A script that only naps and polls while its calls await approval is paused after this much of it.
_PATIENCE_SECONDS = 5.0
_PATIENCE_TURNS = 200
_SLICE_SECONDS = 0.005  # the longest that validating a batch goes on without letting other tasks run
_UNDONE = "The session's variables are as they were before this script."


def worker_key(context: RunContext) -> Hashable:
    """Return the key under which the cache may have a worker for this caller's next script."""
    return ("session", context.session.key) if context.session else ("owner", context.owner)


class ScriptRun(Run):
    """A script, new or resumed from its journal.

    Attributes:
        look_ahead: What to do with the worker at a pause, if the run is to look ahead.
    """

    look_ahead: "Callable[[ScriptRun, Conversation], Awaitable[None]] | None" = None

    def __init__(self, ground: Ground, workers: Workers, chains: Chains, session: Session | None = None) -> None:
        services, context, journal = ground[:3]
        may_pause = journal.record.opened.dry_run or (context.catalog.may_ask and not services.approver)
        self._is_recorded = bool(
            journal.durable or journal.is_stored or may_pause or context.outlasts_cancel or session
        )
        self._delivery = Delivery(journal, services.settings.limits)
        super().__init__(ground, self._delivery.pack, resumable=self._is_recorded)
        self.session = session
        self.workers = workers
        self.chains = chains
        self._limits = services.settings.limits
        self._reuses_workers = services.settings.reuse_workers and not session
        self._place = _Place(workers, context.owner)
        self._transcript = Transcript()
        self._replay = Replay(self.record, self._delivery) if self.record.calls else None
        self._requested = 0
        self._requested_at_first = len(self.record.calls)
        self._steps: list[Request | Validated | entries.Cancelled] = []  # what the script has done since its last turn
        self._delivered: list[CallRecord] = []  # in the last turn
        self._ending: Value | Failure | None = None  # what the worker said last
        self._problems: list[Problem] = []  # found by the check, in the tools that `_involved` names
        self._involved: list[str] = []
        self._patience = _Patience()
        self._rests_at = monotonic() + _SLICE_SECONDS
        self._paused_at = 0.0
        self._had_a_timer = False

    async def start(self) -> Result:
        """Run the script, or replay it as far as its journal goes and then run it."""
        return await self.perform(self._on_a_worker)

    async def go_on(self, context: RunContext, kept: Kept, decided: Sequence[CallRecord]) -> Result:
        """Go on for this caller in the worker that has waited where the script paused."""
        self.driver.context = context
        self._requested_at_first = self._requested
        self.driver.step(machine.Resumed([call.number for call in decided if call.number >= 0]))
        try:
            return await self.perform(lambda: self._on_a_worker(kept))
        finally:
            if self.ending is not Ending.PAUSED and self.failure:
                kept.worker.close()

    async def take_over(self, paused: "ScriptRun", conversation: Conversation) -> None:
        """Go on as a copy of a paused run, in its worker. Raises `Stopped`."""
        self._conversation = conversation
        self._replay = None
        self._requested = paused._requested
        conversation.on_output = None
        self.driver.step(machine.Resumed(list(self.record.awaiting)))
        await self._answer(Turn(0.0 if paused._had_a_timer else None, True))
        await self._converse()

    # The worker

    async def _on_a_worker(self, kept: Kept | None = None) -> None:
        await self._place.take()
        try:
            worker = await (self.workers.use(kept, self._wake) if kept else self._start_on_a_worker())
            if self.ending is Ending.PAUSED and self.look_ahead and not self._was_foreseen():
                with closing(worker):
                    return await self.look_ahead(self, self._conversation)
        except StoreError as error:
            raise Stopped(Failure.of("crash", f"The session could not be read: {error}")) from None
        finally:
            self._place.leave()
        self._put_away(worker)

    def _was_foreseen(self) -> bool:
        """Say whether the run has paused where it was expected to, so that what is foreseen still stands."""
        latest = self.record.calls[next(reversed(self.record.awaiting))]
        if self._requested == self._requested_at_first and self.record.looked_ahead:
            return True
        return self.record.foreseen_as(latest) is not None and bool(self.record.expected)

    async def _start_on_a_worker(self) -> Worker:
        session = self.session
        kept = self.workers.cache.take(worker_key(self.context)) if session or self._reuses_workers else None
        was_afresh = self.record.entered and self.record.entered.afresh
        if kept and session and (was_afresh or not session.can_use(kept.state)):
            kept.worker.close()
            kept = None
        try:
            return await self.workers.use(kept, self._begin)
        except Lost as lost:
            assert session
            if self._replay:
                message = f"The run cannot go on without its session's variables, and {lost}"
                raise Stopped(DIVERGED._replace(problems=(Problem(message),))) from None
            session.lost = str(lost)
            return await self.workers.use(None, self._begin)

    async def _begin(self, worker: Worker, position: Position | None) -> None:
        if self.session:
            await self._enter_session(self.session, worker, position)
        uploads = await self.session.uploads_for(self.record) if self.session else None
        self._conversation = Conversation(worker, self._limits, self._transcript)
        job = job_for(
            self.record, self._limits, recorded=self._is_recorded, reusable=self._reuses_workers, uploads=uploads
        )
        await self._conversation.begin(job)
        await self._converse()

    async def _enter_session(self, session: Session, worker: Worker, position: Position | None) -> None:
        handle = self.context.session or SessionHandle(session.key)
        entered = self.record.entered if self._replay else None
        entered = entered or await with_store(self.services.settings.store, session.entry, handle)
        if not entered.afresh:
            await session.catch_up(worker, position)
        if self._replay:
            return
        self.journal.add(entered)
        if session.lost:
            left = "only its inputs" if entered.inputs else "no variables"
            self.notes.append(
                f"The session started afresh, because {session.lost}. The variables of all its earlier scripts are "
                f"gone, and this one began with {left}. The calls that they made still stand."
            )

    async def _wake(self, _worker: Worker, _state: object) -> None:
        paused_for = monotonic() - self._paused_at
        self._patience = _Patience()
        self._conversation.restart_clocks()
        await self._answer(Turn(0.0 if self._had_a_timer else None, True), paused_for)
        await self._converse()

    def _put_away(self, worker: Worker) -> None:
        """Keep the worker for whoever can use it next, or else close it."""
        cache = self.workers.cache
        if self.ending is Ending.PAUSED:
            is_cheap = self.session or (worker.cpu_seconds() or 0.0) < _PAUSE_KEPT_CPU_SECONDS
            if self.record.first_pause and is_cheap and not self.services.invoker.reattaches:
                return cache.put(("run", self.record.run_id), worker, self, PAUSE_KEPT_SECONDS)
        elif self.session and self.session.is_open and self._left_its_variables():
            before = 0 if self.record.entered and self.record.entered.afresh else len(self.session.kept)
            seconds = (self.context.session or SessionHandle).idle_seconds
            return cache.put(worker_key(self.context), worker, Position(before + 1, self.record.run_id), seconds)
        elif self._reuses_workers and self._ran_to_its_end() and worker.scripts < MOST_SCRIPTS:
            return cache.put(worker_key(self.context), worker, None, _REUSE_KEPT_SECONDS)
        soon(worker.close)

    def _ran_to_its_end(self) -> bool:
        """Say whether the script gave its value or raised, and was neither refused nor stopped."""
        return not self._problems and self._ending_kind() in ("value", "runtime")

    def _ending_kind(self) -> str | None:
        if isinstance(self._ending, Value):
            return "value"
        return self._ending.kind if self._ending else None

    def _left_its_variables(self) -> bool:
        """Say whether the script's variables are its session's now, which they are unless something stopped it."""
        was_stopped = self._ending_kind() in (None, "limit")
        return not was_stopped and not self.driver.halt and (self.failure is None or self.failure is self._ending)

    # The conversation

    async def _converse(self) -> None:
        """Talk with the worker until the script ends or pauses. Raises `Stopped` where the worker has to go."""
        conversation = self._conversation
        conversation.on_output = self._printed if self.driver.observer else None
        while self.ending is not Ending.PAUSED:
            message = await conversation.next_message(self._next_look)
            if type(message) is Request:
                self._count_request()
            if message and self._replay and await self._replay.takes(message, conversation):
                continue
            if type(message) is Request:
                is_deferred = self._replay or self.services.invoker.reattaches  # a remote validator wants them all
                self._steps.append(message if is_deferred else await self._validate(message))
            elif type(message) is Turn:
                await self._answer(message)
            elif type(message) is Sites:
                await self._check(message)
            elif type(message) is Cancelled:
                self._steps.append(entries.Cancelled(message.number))
            elif type(message) is Log:
                self._log(message)
            elif type(message) is Question:
                self.journal.add(answered := entries.Answered(self.context.catalog.refreshed().has(message.path)))
                await conversation.reply(answered.answer)
            elif isinstance(message, Value | Failure):
                return await self._end(message)
            else:
                await self.driver.attend()
                self._raise_if_halted()

    def _next_look(self) -> float:
        """Say when the driver next needs attention, and move the deadline on by the time spent on `approve`."""
        if self.services.approver:
            self._conversation.deadline += self.driver.asking.take()
        return self.driver.next_look()

    def _raise_if_halted(self) -> None:
        if self.driver.halt:
            raise Stopped(self.driver.halt)

    def _printed(self, text: str) -> None:
        if not self._replay:
            self._announce("output", text=text)

    def _log(self, log: Log) -> None:
        if log.ticks:
            self.journal.add(entries.Ticked(log.ticks))
        if log.has_drawn and not self.record.has_drawn:
            self.journal.add(entries.Drew())

    async def _check(self, sites: Sites) -> None:
        catalog = self.context.catalog
        is_short = len(sites.calls) < 100
        found = check(catalog, sites.calls) if is_short else await in_thread(check, catalog, sites.calls)
        self._problems, self._involved = found
        named = filter(None, map(catalog.find, dict.fromkeys(site.path for site in sites.calls)))
        self.journal.add(entries.Checked(tuple(named), not self._problems))
        if self.session:
            await self._conversation.reply(not self._problems)
        elif self._problems and sites.runs:
            raise Stopped(Failure("validation", ()))

    def _count_request(self) -> None:
        self._requested += 1
        if self._problems:
            raise Stopped(Failure("validation", ()))
        if self._requested > self._limits.max_calls:
            self._conversation.exceed("max_calls")

    async def _take_turn(self) -> None:
        """Hand the script's new steps to the driver. After a replay, that is the first thing to have an effect."""
        if self._replay:
            self._replay.finish(has_ended=self._ending is not None)
            self._replay = None
        steps = self._steps
        self._steps = []
        if requests := [each for each in steps if isinstance(each, Request)]:
            await self.services.validator.foresee(self.context.catalog, requests)
        self.driver.take_turn([await self._validate(each) if isinstance(each, Request) else each for each in steps])
        self._delivery.delivered(self._delivered)
        self._delivered = []

    async def _validate(self, request: Request) -> Validated:
        if monotonic() > self._rests_at:
            await checkpoint()
            self._rests_at = monotonic() + _SLICE_SECONDS
        if len(request.body) < LARGE_REQUEST:
            return await self.driver.validate(request)
        with anyio.move_on_after(self._conversation.deadline - monotonic()):
            return await self.driver.validate(request)
        self._conversation.exceed("wall_seconds")

    async def _answer(self, turn: Turn, paused_for: float = 0.0) -> None:
        """Wait until the script can move, and tell it so; or else pause the run."""
        driver = self.driver
        conversation = self._conversation
        await self._take_turn()
        wake_at = math.inf if turn.timeout is None else monotonic() + turn.timeout
        if not driver.machine.undelivered and driver.active:  # a tool that never waits is done after this
            await conversation.let_others_run()
        while not driver.machine.undelivered and not driver.halt:
            now = monotonic()
            is_idle = self.record.awaiting and not driver.active and not paused_for
            if is_idle and self._patience.is_exhausted(next(reversed(self.record.awaiting)), turn, now, wake_at):
                return self._pause(turn, now)
            self._next_look()
            conversation.check_time(now)
            if now >= wake_at or not (self.record.moving or self.record.awaiting):
                break
            if not self._delivery.slices:
                await self._wait(min(wake_at, max(conversation.deadline, now + 0.05)))
            elif piece := self._delivery.next_slice():
                await conversation.reply(piece)
        if self.record.exposed:
            await driver.store_exposure()
        self._raise_if_halted()
        if self._place.is_left:
            left_at = monotonic()
            await self._place.take()
            conversation.deadline += monotonic() - left_at
        self._delivered = driver.step(machine.Wake())
        await conversation.reply((list(map(self._delivery.outcome, self._delivered)), paused_for))

    async def _wait(self, until: float) -> None:
        """Wait for the driver. A script that waits only for `approve` takes no worker's place meanwhile."""
        if self.driver.asking.waiting and len(self.driver.asking.waiting) == len(self.driver.active):
            self._place.leave()
        await self.driver.wait(until)

    def _pause(self, turn: Turn, now: float) -> None:
        if self._delivery.is_full:
            self._conversation.exceed("max_transfer_mb")
        self.ending = Ending.PAUSED
        self._paused_at = now
        self._had_a_timer = turn.timeout is not None

    async def _end(self, ending: Value | Failure) -> None:
        """Take the script's value or failure, and let the writes that it has left finish."""
        self._ending = ending
        if isinstance(ending, Failure):
            self.failure = ending
        if self._problems:
            return
        await self._take_turn()
        if self.session and self._delivery.is_full:  # it could not be replayed
            self._conversation.exceed("max_transfer_mb")
        grace = monotonic() + _GRACE_SECONDS
        while self.driver.active and not self.driver.halt:
            until = min(self._wait_until(grace), self._conversation.deadline)
            if monotonic() >= until:
                return
            await self.driver.wait(until)

    def _wait_until(self, grace: float) -> float:
        """Say how long the calls that are left are worth waiting for. One that a person approved is never cut off."""
        active = (each.record for each in self.driver.active.values())
        writes = [call for call in active if call.is_write and call.number not in self.driver.asking.waiting]
        if any(call.decided for call in writes):
            return math.inf
        return grace if writes else 0.0

    # The end

    async def _drive(self, drive: Callable[[], Awaitable[None]]) -> None:
        await super()._drive(drive)
        failed = self.driver.machine.repeated
        if failed and self.driver.machine.can_join:
            try:
                newest = await self.chains.join(failed, self.context.owner, self.journal)
            except (LookupError, StoreError, Unfinished):
                return  # its retry is stopped in turn, and tries again
            self.journal.add(entries.Continues(newest.run_id, newest.lines))

    async def _conclude(self) -> Result:
        # A run that came as far as its pause once meets a limit on the way only where the limits are lower.
        spared = ("crash", "limit") if self.record.state is RunState.PAUSED else ("crash",)
        is_own_fault = self.failure is DIVERGED or self.driver.halt
        if self._replay and self.failure and self.failure.kind in spared and not is_own_fault:
            self.ending = Ending.LEFT  # the fault is this host's, and nothing new was done
        try:
            return await super()._conclude()
        finally:
            is_stored = self.ending is Ending.FINISHED and not self.services.invoker.reattaches
            if self.session and is_stored:
                self.session.take_in(self.record)

    def _output(self) -> str:
        return "" if self._problems else self._transcript.text()

    def _finished(self) -> entries.Finished:
        error = self._error()
        stdout = self._output()
        trace = None
        if self.session and self._ending and self._left_its_variables():
            trace = trace_of(self._ending, self._transcript.text())
        elif self.record.entered:
            self.notes.append(_UNDONE)
        if not self.journal.durable and not error and not self.session:
            self._delivery.drop(self.record.calls, LARGE)
        if not self.journal.durable and error and error.kind == "limit":  # floods that are stored whole would add up
            stdout = clip_text(stdout, LARGE)
        value = self._ending.body if isinstance(self._ending, Value) and not error else None
        notes = (*self.notes, *self.driver.machine.notes * (not error))
        if never_came := [call.public() for call in self.record.never_came()]:
            notes += (listing("These foreseen calls never came, and were not made:", never_came),)
        files = () if error and (self._problems or error.kind in ("limit", "crash")) else tuple(self._transcript.files)
        unmatched = self.driver.machine.unmatched()
        stopped_for = self.driver.machine.stopped_for()
        return entries.Finished(stdout, value, facts(error), notes, unmatched, trace, files, stopped_for)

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
        if self.ending is Ending.LEFT and self.failure:
            advice = "No new call was made. The run can be resumed again."
            return {"error": describe(self.failure, self.record.opened.code, [advice])}
        if isinstance(self._ending, Value) and not self.record.finished.error:
            return {"value": self._ending.value}
        return {"stdout": self._output()} if self.record.finished.error else {}


class _Place:
    """A script's place among the `max_workers`. One that a tool runs takes none: its caller holds one, and waits."""

    def __init__(self, workers: Workers, owner: str | None) -> None:
        self._slots = workers.slots
        self._owner = owner
        self._is_held = False
        self.is_left = False

    async def take(self) -> None:
        self.is_left = False
        if not callers.get():
            await self._slots.acquire(self._owner)
            self._is_held = True

    def leave(self) -> None:
        if self._is_held:
            self._slots.release(self._owner)
        self._is_held = False
        self.is_left = True


class _Patience:
    """Decides when a script whose calls await a person has stopped getting anywhere."""

    def __init__(self) -> None:
        self._last_asked = -1
        self._since = 0.0
        self._turns = 0

    def is_exhausted(self, last_asked: int, turn: Turn, now: float, wake_at: float) -> bool:
        if last_asked != self._last_asked:  # a call that joins the batch renews it
            self._last_asked = last_asked
            self._since = now
            self._turns = 0
        self._turns += 1
        return not turn.will_move or self._turns > _PATIENCE_TURNS or wake_at > self._since + _PATIENCE_SECONDS
