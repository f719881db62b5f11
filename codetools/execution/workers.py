"""Gives each script a confined worker from the pool."""

import weakref
from contextlib import nullcontext

from codetools.execution.kept_workers import KeptWorkers
from codetools.execution.run import Ending, callers
from codetools.execution.script import ScriptRun
from codetools.execution.settings import Settings
from codetools.execution.suspended import SuspendedRuns
from codetools.observability.events import logger
from codetools.results.failure import describe
from codetools_sandbox.host import pool
from codetools_sandbox.host.conversation import Conversation, Stopped, WorkerStartError
from codetools_sandbox.host.tasks import Slots, soon
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.outcome import PROTECTIONS, Failure

_ATTEMPTS = 3

_warned = False


class Workers:
    """One wrapper's use of the pool."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._pool = settings, settings.pool
        self._slots, self._kept = Slots(settings.max_workers), KeptWorkers(settings.max_workers)
        self.suspended = SuspendedRuns()
        weakref.finalize(self, self._kept.close)

    def wake_next(self, owner: str | None) -> None:
        """Wake the worker that the owner's next script will get, unless other scripts keep the cores awake."""
        if not pool.busy and not self._kept.wake_next(owner):
            self._pool.wake_next()

    async def run_alone(self, run: ScriptRun, suspended: Conversation | None = None) -> None:
        """Run the script on a worker of its own, or go on where it is `suspended`, within `max_workers`."""
        has_paused = bool(run.record.first_pause)
        # A script that is called from a tool takes no slot: its caller holds one, and waits for it.
        async with nullcontext() if callers.get() else self._slots:
            if suspended:
                with _InUse(suspended.worker):
                    await run.converse(suspended)
            conversation = suspended or await self.start(run)
            if run.ending is Ending.PAUSED and has_paused and not run.services.invoker.reattaches:
                self.suspended.keep(run, conversation)
            elif run.reuses_workers and run.ran_to_its_end and not suspended:
                self._kept.put(run.context.owner, conversation.worker)
            else:
                soon(conversation.worker.close)

    async def start(self, run: ScriptRun | None) -> Conversation:
        """Take a worker and run the script on it, if there is one. The worker is closed if anything goes wrong."""
        attempts = _ATTEMPTS
        while True:
            kept = self._kept.take(run.context.owner) if run and run.reuses_workers else None
            worker = kept or self._take()
            try:
                with _InUse(worker):
                    conversation = Conversation(worker, self._settings.limits, run.transcript if run else Transcript())
                    if not run:
                        await conversation.protections()
                        return conversation
                    if self._settings.require_isolation:
                        self._require(await conversation.protections())
                    await conversation.begin(run.job())
                    await run.converse(conversation)
                    return conversation
            except WorkerStartError:
                if kept:  # it has ended itself, for being idle or for what its last script left
                    continue
                attempts -= 1
                if not attempts:
                    raise
                self._pool.discard_spares()
            finally:
                if not kept:
                    _warn_once(worker)
                    soon(self._pool.refill)

    def _take(self) -> pool.Worker:
        try:
            return self._pool.take(self)
        except OSError as error:
            raise Stopped(Failure.of("crash", f"The sandbox could not start: {error}")) from None

    def _require(self, held: frozenset[str]) -> None:
        if lacking := self._settings.require_isolation - held:
            message = f"This machine lacks the required protection: {', '.join(sorted(lacking))}"
            message += ". Scripts cannot have packages without seccomp" * bool(self._settings.packages)
            raise Stopped(Failure.of("crash", message, "`codetools doctor` on the host says more."))

    async def isolation(self) -> set[str]:
        """Give the protections that held in a real worker. Raises `RuntimeError` if none can be started."""
        try:
            worker = (await self.start(None)).worker
        except Stopped as stopped:
            raise RuntimeError(describe(stopped.failure, "").detail) from None
        worker.close()
        return set(worker.protections)

    def close(self) -> None:
        self._kept.close()
        self.suspended.close()
        self._pool.leave(self)


class _InUse:
    """Counts a worker as busy, and closes it if anything goes wrong."""

    def __init__(self, worker: pool.Worker) -> None:
        self._worker = worker

    def __enter__(self) -> None:
        pool.busy.add(self._worker)

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        pool.busy.discard(self._worker)
        if raised:
            self._worker.close()


def _warn_once(worker: pool.Worker) -> None:
    global _warned
    if not _warned and worker.protections and (lacking := PROTECTIONS - worker.protections):
        _warned = True
        logger.warning(
            "Scripts run here without %s. To refuse them instead, pass require_isolation=True.",
            ", ".join(sorted(lacking)),
        )
