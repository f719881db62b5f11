"""Gives each script a confined worker from the pool."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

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
        if callers.get():  # the script that called the tool holds a slot, and waits for this one
            return await self._run(run, suspended)
        async with self._slots:
            await self._run(run, suspended)

    async def _run(self, run: ScriptRun, suspended: Conversation | None) -> None:
        has_paused = bool(run.record.first_pause)
        if suspended:
            with _in_use(suspended.worker):
                await run.converse(conversation := suspended)
        else:
            conversation, scripts = await self._on_a_kept_worker(run) or (await self.start(run), 0)
        if run.ending is Ending.PAUSED and has_paused and not run.services.invoker.reattaches:
            self.suspended.keep(run, conversation)
        elif self._settings.reuse_workers and run.ran_to_its_end and not suspended:
            self._kept.put(run.context.owner, conversation.worker, scripts + 1)
        else:
            soon(conversation.worker.close)

    async def _on_a_kept_worker(self, run: ScriptRun) -> tuple[Conversation, int] | None:
        while kept := self._kept.take(run.context.owner):
            with suppress(WorkerStartError):  # it ended itself, for being idle or for what its last script left
                return await self._converse(kept[0], run), kept[1]
        return None

    async def start(self, run: ScriptRun | None) -> Conversation:
        """Take a worker and run the script on it, if there is one. The worker is closed if anything goes wrong."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return await self._start_once(run)
            except WorkerStartError:
                self._pool.discard_spares()
        return await self._start_once(run)

    async def _start_once(self, run: ScriptRun | None) -> Conversation:
        try:
            worker = self._pool.take(self)
        except OSError as error:
            raise Stopped(Failure.of("crash", f"The sandbox could not start: {error}")) from None
        try:
            return await self._converse(worker, run)
        finally:
            _warn_once(worker)
            soon(self._pool.refill)

    async def _converse(self, worker: pool.Worker, run: ScriptRun | None) -> Conversation:
        with _in_use(worker):
            conversation = Conversation(worker, self._settings.limits, run.transcript if run else Transcript())
            if not run or self._settings.require_isolation:
                held = await conversation.protections()
                if run and (lacking := self._settings.require_isolation - held):
                    message = f"This machine lacks the required protection: {', '.join(sorted(lacking))}"
                    message += ". Scripts cannot have packages without seccomp" * bool(self._settings.packages)
                    raise Stopped(Failure.of("crash", message, "`codetools doctor` on the host says more."))
            if run:
                await conversation.begin(run.job())
                await run.converse(conversation)
            return conversation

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


@contextmanager
def _in_use(worker: pool.Worker) -> Iterator[None]:
    """Count the worker as busy, and close it if anything goes wrong."""
    pool.busy.add(worker)
    try:
        yield
    except BaseException:
        worker.close()
        raise
    finally:
        pool.busy.discard(worker)


def _warn_once(worker: pool.Worker) -> None:
    global _warned
    if not _warned and worker.protections and (lacking := PROTECTIONS - worker.protections):
        _warned = True
        logger.warning(
            "Scripts run here without %s. To refuse them instead, pass require_isolation=True.",
            ", ".join(sorted(lacking)),
        )
