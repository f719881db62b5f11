"""Gives each script a confined worker: a new one from the pool, or one that an earlier script has left in the cache."""

import math
import threading
import weakref
from collections.abc import Awaitable, Callable, Hashable
from time import monotonic
from typing import Any, NamedTuple

from codetools.execution.context import Settings
from codetools.observability.events import logger
from codetools.results.failure import describe
from codetools_sandbox.host import pool
from codetools_sandbox.host.conversation import Conversation, Stopped, WorkerStartError
from codetools_sandbox.host.pool import Worker
from codetools_sandbox.host.tasks import FairSlots, soon
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.outcome import PROTECTIONS, Failure

_ATTEMPTS = 3

_warned = False


class Kept(NamedTuple):
    """A worker that waits. `state` says where it stands, to whoever knows its key."""

    key: Hashable
    worker: Worker
    state: Any
    expires: float


class WorkerCache:
    """Keeps the workers of sessions, of runs that pause again and again, and of owners under `reuse_workers`.

    The store has all that a worker holds, so dropping one costs only a replay. Past `most`, the oldest is dropped.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._lock = threading.RLock()  # a session that is collected drops its worker, at any point
        self._kept: list[Kept] = []
        self._timer: threading.Timer | None = None
        self._timer_due = math.inf

    def put(self, key: Hashable, worker: Worker, state: Any, seconds: float) -> None:
        """Keep a worker for so long."""
        with self._lock:
            self._kept.append(Kept(key, worker, state, monotonic() + seconds))
            surplus = self._kept[: -self._most]
            self._arm()
        self.drop(lambda kept: any(kept is each for each in surplus))

    def peek(self, key: Hashable) -> Kept | None:
        """Return the latest worker with this key. One that is closed was left behind by a fork."""
        return next((each for each in self._kept[::-1] if each.key == key and not each.worker.closed), None)

    def take(self, key: Hashable) -> Kept | None:
        """Take the latest worker with this key out of the cache. Whoever does must close it or put it back."""
        with self._lock:
            kept = self.peek(key)
            self._kept = [each for each in self._kept if each is not kept]
        return kept

    def drop(self, is_unwanted: Callable[[Kept], bool]) -> None:
        """Close the workers that are not wanted."""
        with self._lock:
            dropped = list(filter(is_unwanted, self._kept))
            self._kept = [kept for kept in self._kept if not any(kept is each for each in dropped)]
            if not self._kept and self._timer:
                self._timer.cancel()
                self._timer = None
        for kept in dropped:
            kept.worker.close()

    def close(self) -> None:
        self.drop(lambda _: True)

    def _arm(self) -> None:
        due = min((each.expires for each in self._kept), default=math.inf)
        if self._timer and self._timer.is_alive():
            if self._timer_due <= due:
                return
            self._timer.cancel()
        if due < math.inf:
            self._timer_due = due
            self._timer = threading.Timer(due - monotonic(), self._expire)
            self._timer.daemon = True
            self._timer.start()

    def _expire(self) -> None:
        self.drop(lambda kept: kept.expires <= monotonic())
        with self._lock:
            if self._timer is threading.current_thread():
                self._timer = None
                self._arm()


class Workers:
    """One wrapper's use of the pool.

    Attributes:
        slots: The places of the `max_workers` scripts that run at once.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool = settings.pool
        self.slots = FairSlots(settings.max_workers)
        self.cache = WorkerCache(settings.max_workers)
        weakref.finalize(self, self.cache.close)

    def wake_next(self, key: Hashable) -> None:
        """Wake the worker that the next script with this key will get, unless other scripts keep the cores awake."""
        if pool.busy:
            return
        if kept := self.cache.peek(key):
            kept.worker.wake()
        else:
            self._pool.wake_next()

    async def use(
        self, kept: Kept | None, work: Callable[[Worker, Any], Awaitable[None]], *, checked: bool = True
    ) -> Worker:
        """Do work with a kept worker and its state, or else with a new one and None, and return the worker.

        The worker is closed if anything goes wrong. If it had died before it read its job, another is tried.
        """
        attempts = _ATTEMPTS
        while True:
            worker = kept.worker if kept else self._take()
            is_new = kept is None
            pool.busy.add(worker)
            try:
                if is_new and checked and self._settings.require_isolation:
                    self._require(await self._protections(worker))
                await work(worker, kept and kept.state)
                return worker
            except BaseException as error:
                worker.close()
                attempts -= is_new
                if not isinstance(error, WorkerStartError) or not attempts:
                    raise
                if is_new:
                    self._pool.discard_spares()
                kept = None
            finally:
                pool.busy.discard(worker)
                if is_new:
                    _warn_once(worker)
                    soon(self._pool.refill)

    def _take(self) -> Worker:
        try:
            return self._pool.take(self)
        except OSError as error:
            raise WorkerStartError(Failure.of("crash", f"The sandbox could not start: {error}")) from None

    def _protections(self, worker: Worker) -> Awaitable[frozenset[str]]:
        return Conversation(worker, self._settings.limits, Transcript()).protections()

    def _require(self, held: frozenset[str]) -> None:
        if lacking := self._settings.require_isolation - held:
            message = f"This machine lacks the required protection: {', '.join(sorted(lacking))}"
            message += ". Scripts cannot have packages without seccomp" * bool(self._settings.packages)
            raise Stopped(Failure.of("crash", message, "`codetools doctor` on the host says more."))

    async def isolation(self) -> set[str]:
        """Return the protections that held in a real worker. Raises `RuntimeError` if none can be started."""
        held: set[str] = set()

        async def ask(worker: Worker, _state: None) -> None:
            held.update(await self._protections(worker))

        try:
            (await self.use(None, ask, checked=False)).close()
        except Stopped as stopped:
            raise RuntimeError(describe(stopped.failure, "").detail) from None
        return held

    def close(self) -> None:
        self.cache.close()
        self._pool.leave(self)


def _warn_once(worker: Worker) -> None:
    global _warned
    lacking = PROTECTIONS - worker.protections
    if not _warned and worker.protections and lacking:
        _warned = True
        logger.warning(
            "Scripts run here without %s. To refuse them instead, pass require_isolation=True.",
            ", ".join(sorted(lacking)),
        )
