"""Scripts that share their variables, by sharing one worker."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from codetools.execution.engine import Engine
from codetools.execution.quota import Tally
from codetools.execution.run import Run, callers
from codetools.results.result import Error, Result
from codetools.runs import journal
from codetools.runs.journal import Journal
from codetools.runs.record import Record
from codetools.runs.stores import StoreError
from codetools.tools.catalog import Catalog
from codetools_sandbox.host.conversation import Conversation, WorkerStartError
from codetools_sandbox.host.tasks import Slots
from codetools_sandbox.outcome import Failure

if TYPE_CHECKING:
    from codetools_sandbox.host.pool import Worker


class SessionRunner:
    """Runs one script at a time. A worker that is lost is replaced, and the next result says what went with it."""

    def __init__(self, engine: Engine, idle_seconds: float) -> None:
        self.tally = Tally("session")
        self._engine, self._idle_seconds = engine, idle_seconds
        self._turn = Slots(1)
        self._lock = threading.RLock()
        self._worker: Worker | None = None
        self._conversation: Conversation
        self._release: Callable[[], object]  # closes the worker, now or when the session is collected
        self._reaper: threading.Timer | None = None
        self._paused: Run | None = None
        self._held: tuple[str, Journal] | None = None
        self._lost = ""
        self._running: str | None = None
        self._closing = False

    async def execute(self, catalog: Catalog, code: object, retry_of: object, entries: Journal | None = None) -> Result:
        run = await self._engine.open(catalog, code, retry_of, self.tally, entries, in_session=True)
        if self._running in callers.get():
            run.failure = Failure.of("validation", "A tool cannot run a script in the session that is calling it")
            return await self._engine.perform(run, self._converse)
        async with self._turn:
            if self._paused and not await self._still_waits(self._paused):
                self.lose("its paused run was ended or pruned")
            if (paused := self._paused) and not run.failure:
                message = f"The session's run {paused.record.run_id} awaits a person's approval"
                run.failure = Failure.of("validation", message, "The session takes no script until they have decided.")
            return await self._perform(run)

    async def _still_waits(self, run: Run) -> bool:
        try:
            return (await self._engine.read(run.record.run_id)).status != "finished"
        except LookupError:
            return False
        except StoreError:
            return True

    async def _perform(self, run: Run) -> Result:
        with self._lock:
            self._stop_reaper()
            self._running = run.record.run_id
        try:
            return await self._engine.perform(run, self._converse)
        finally:
            if run.record.status == "paused":
                self._paused = run
            elif run.is_suspended:
                self.lose("its script's pause could not be stored")
            with self._lock:
                self._running, closing, self._closing = None, self._closing, False
                if closing:
                    self.close()
                elif self._worker and not self._paused:
                    self._reaper = threading.Timer(self._idle_seconds, _reap, [weakref.ref(self)])
                    self._reaper.daemon = True
                    self._reaper.start()

    async def _converse(self, run: Run) -> None:
        try:
            await self._on_the_worker(run)
        except BaseException as error:
            self.lose("its script was stopped" if isinstance(error, Exception) else "its script was cancelled")
            run.record.notes.append(_LOST)
            raise
        if run.is_suspended:
            await self._hold(run.record.run_id)

    async def _hold(self, run_id: str) -> None:
        """Before the pause is stored or announced, since anyone may then try to resume or retry the run."""
        presence = journal.presence(self._engine.settings.store, run_id)
        self._held, self._engine.held[run_id] = (run_id, presence), self
        with contextlib.suppress(StoreError):  # storing the pause will report it
            await self._engine.with_store(presence.claim)

    def _let_go(self) -> None:
        held, self._held = self._held, None
        if held:
            self._engine.held.pop(held[0], None)
            held[1].release()

    async def _on_the_worker(self, run: Run) -> None:
        if run is self._paused:
            self._paused = None
            self._let_go()
            return await run.converse(self._conversation)
        if self._worker:
            try:
                self._conversation = Conversation(self._worker, self._engine.settings.limits, run.transcript)
                await self._conversation.begin(run.job())
                return await run.converse(self._conversation)
            except WorkerStartError:
                self.lose("its process died")
        lost, self._lost = self._lost, ""
        if lost:
            run.record.notes.append(f"The session was lost, because {lost}. This script began with no variables.")
        self._conversation = await self._engine.start(run)
        self._worker = self._conversation.worker
        self._release = weakref.finalize(self, self._worker.close)
        if lost and run.failure and any(problem.undefined for problem in run.failure.problems):
            first, *others = run.failure.problems
            first = first._replace(message=f"The session was lost, and its variables with it. {first.message}")
            run.failure = Failure("crash", (first, *others))

    async def carry_on(self, entries: Journal, stored: Record, decisions: Mapping[str, bool]) -> Result:
        async with self._turn:
            if not (run := self._paused) or run.record.run_id != stored.run_id:  # it was closed meanwhile
                stored.error = Error("crash", _CLOSED)
                return stored.result(self._engine.settings.limits.max_output_chars)
            run.journal = run.gate.journal = entries
            for step, known in zip(run.record.steps, stored.steps, strict=True):
                step.approved = known.approved  # another process may have decided some
            journal.add_decisions(run.record, entries, decisions)
            return await self._perform(run)

    def close(self) -> None:
        """A script that is running ends first. One that is paused is finished, so that it can be retried."""
        with self._lock:
            if self._running:
                self._closing = True
                return
            paused = self._paused
            if self._worker:
                self.lose("it was closed")
        if paused:
            store, run_id = self._engine.settings.store, paused.record.run_id
            entries = Journal(store, run_id)
            with contextlib.suppress(LookupError, StoreError):  # a retry finishes it all the same
                try:
                    if entries.claim() and (stored := journal.read(store, run_id)).status == "paused":
                        journal.cut_short(stored, entries, _CLOSED)
                finally:
                    entries.release()

    def lose(self, why: str) -> None:
        with self._lock:
            worker, self._worker, self._lost = self._worker, None, why
        self._stop_reaper()
        self._let_go()
        if self._paused:
            for step in self._paused.record.steps:
                if step.status == "pending":
                    self.tally.forget(step)
            self._paused = None
        if worker:
            self._release()

    def _stop_reaper(self) -> None:
        with self._lock:
            reaper, self._reaper = self._reaper, None
        if reaper:
            reaper.cancel()

    def reap(self) -> None:
        with self._lock:
            if self._reaper is threading.current_thread():  # and not one that a new script has just outrun
                self.lose(f"it was idle for {self._idle_seconds:g} s")

    def __del__(self) -> None:
        self._stop_reaper()


_CLOSED = "The run's session was closed while it was paused. Its pending calls were not made."
_LOST = "The session was lost with this script: its variables are gone, and the next script starts afresh."


def _reap(reference: "weakref.ref[SessionRunner]") -> None:
    if runner := reference():
        runner.reap()
