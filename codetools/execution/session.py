"""Scripts that share their variables, by sharing one worker."""

import contextlib
import threading
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from codetools.execution.context import RunContext
from codetools.execution.engine import Engine
from codetools.execution.quota import Quota
from codetools.execution.run import Ending, callers
from codetools.execution.script import ScriptRun
from codetools.results.result import Error, Result
from codetools.runs.journal import Journal, presence, with_store
from codetools.runs.states import RunState
from codetools.runs.stores import StoreError
from codetools_sandbox.host.conversation import Conversation, WorkerStartError
from codetools_sandbox.host.tasks import Slots
from codetools_sandbox.outcome import Failure

if TYPE_CHECKING:
    from codetools_sandbox.host.pool import Worker

_CLOSED = "The run's session was closed while it was paused. Its pending calls were not made."
_LOST = "The session was lost with this script: its variables are gone, and the next script starts afresh."


class SessionRunner:
    """Runs one script at a time. A worker that is lost is replaced, and the next result says what went with it."""

    def __init__(self, engine: Engine, idle_seconds: float, inputs: bytes | None = None) -> None:
        self._inputs = inputs
        self.quota = Quota("session")
        self.worker: Worker | None = None
        self._engine, self._settings, self._idle_seconds = engine, engine.services.settings, idle_seconds
        self._turn = Slots(1)
        self._lock = threading.RLock()
        self._conversation: Conversation
        self._close_worker: Callable[[], object]  # now, or when the session is collected
        self._idle_timer: threading.Timer | None = None
        self._paused: ScriptRun | None = None
        self._presence: tuple[str, Journal] | None = None
        self._why_lost = ""
        self._running: str | None = None
        self._closing = False

    async def execute(self, run: ScriptRun) -> Result:
        """Run a new script, after those that came before it."""
        if self._running in callers.get():
            run.failure = Failure.of("validation", "A tool cannot run a script in the session that is calling it")
            return await run.perform(partial(self._converse, run))
        async with self._turn:
            if self._paused and not await self._still_waits(self._paused):
                self.lose("its paused run was ended or pruned")
            if (paused := self._paused) and not run.failure:
                message = f"The session's run {paused.record.run_id} awaits a person's approval"
                run.failure = Failure.of("validation", message, "The session takes no script until they have decided.")
            return await self._perform(run)

    async def resume(self, context: RunContext, stored: Journal) -> Result:
        """Go on with the paused script, under the claim of `stored` and with its decisions."""
        async with self._turn:
            if not (run := self._paused) or run.record.run_id != stored.run_id:  # it was closed meanwhile
                return stored.record.result(self._settings.limits.max_output_chars, error=Error("crash", _CLOSED))
            run.journal.take_over(stored)
            data = run.context.data if context.data is None else context.data
            run.context = replace(context, quota=self.quota, data=data)
            return await self._perform(run)

    async def _still_waits(self, run: ScriptRun) -> bool:
        try:
            return (await self._engine.read(run.context, run.record.run_id)).state is not RunState.FINISHED
        except LookupError:
            return False
        except StoreError:
            return True

    async def _perform(self, run: ScriptRun) -> Result:
        with self._lock:
            self._stop_idle_timer()
            self._running = run.record.run_id
        try:
            return await run.perform(partial(self._converse, run))
        finally:
            if run.record.state is RunState.PAUSED:
                self._paused = run
            elif run.ending is Ending.PAUSED:
                self.lose("its script's pause could not be stored")
            with self._lock:
                self._running, closing, self._closing = None, self._closing, False
                if closing:
                    self.close()
                elif self.worker and not self._paused:
                    self._idle_timer = threading.Timer(self._idle_seconds, _expire, [weakref.ref(self)])
                    self._idle_timer.daemon = True
                    self._idle_timer.start()

    async def _converse(self, run: ScriptRun) -> None:
        try:
            await self._on_the_worker(run)
        except BaseException as error:
            self.lose("its script was stopped" if isinstance(error, Exception) else "its script was cancelled")
            run.notes.append(_LOST)
            raise
        if run.ending is Ending.PAUSED:
            await self._hold(run.record.run_id)

    async def _hold(self, run_id: str) -> None:
        """Show that the run waits here, before its pause is stored or announced and anyone can resume or retry it."""
        sign = presence(self._settings.store, run_id)
        self._presence, self._engine.held[run_id] = (run_id, sign), self
        with contextlib.suppress(StoreError):  # storing the pause will report it
            await with_store(self._settings.store, sign.claim)

    def _stop_holding(self) -> None:
        held, self._presence = self._presence, None
        if held:
            self._engine.held.pop(held[0], None)
            held[1].release()

    async def _on_the_worker(self, run: ScriptRun) -> None:
        if run is self._paused:
            self._paused = None
            self._stop_holding()
            return await run.converse(self._conversation)
        if self.worker:
            try:
                self._conversation = Conversation(self.worker, self._settings.limits, run.transcript)
                await self._conversation.begin(run.job())
                return await run.converse(self._conversation)
            except WorkerStartError:
                self.lose("its process died")
        lost, self._why_lost = self._why_lost, ""
        if lost:
            left = "only its inputs" if self._inputs else "no variables"
            run.notes.append(f"The session was lost, because {lost}. This script began with {left}.")
        run.session_inputs = self._inputs
        self._conversation = await self._engine.workers.start(run)
        self.worker = self._conversation.worker
        self._close_worker = weakref.finalize(self, self.worker.close)
        if lost and run.failure and any(problem.undefined for problem in run.failure.problems):
            first, *others = run.failure.problems
            first = first._replace(message=f"The session was lost, and its variables with it. {first.message}")
            run.failure = Failure("crash", (first, *others))

    def close(self) -> None:
        """End the worker. A script that is running ends first; one that is paused is finished, to be retried."""
        with self._lock:
            if self._running:
                self._closing = True
                return
            paused = self._paused
            if self.worker:
                self.lose("it was closed")
        if paused:  # if the store fails, a retry finishes the run all the same
            with contextlib.suppress(StoreError), Journal(self._settings.store, paused.record.run_id) as journal:
                if journal.claim() and journal.load() and journal.record.state is RunState.PAUSED:
                    journal.cut_short(_CLOSED)
                    journal.write()

    def lose(self, why: str) -> None:
        """Let the worker go, and remember why for the next script."""
        with self._lock:
            worker, self.worker, self._why_lost = self.worker, None, why
        self._stop_idle_timer()
        self._stop_holding()
        paused, self._paused = self._paused, None
        for call in paused.record.unsettled() if paused else ():
            self.quota.refund(call)
        if worker:
            self._close_worker()

    def _stop_idle_timer(self) -> None:
        with self._lock:
            timer, self._idle_timer = self._idle_timer, None
        if timer:
            timer.cancel()

    def expire(self) -> None:
        """Let the worker go for being idle, unless a new script has just overtaken the timer that calls this."""
        with self._lock:
            if self._idle_timer is threading.current_thread():
                self.lose(f"it was idle for {self._idle_seconds:g} s")

    def __del__(self) -> None:
        self._stop_idle_timer()


def _expire(reference: "weakref.ref[SessionRunner]") -> None:
    if runner := reference():
        runner.expire()
