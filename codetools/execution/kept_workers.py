"""The workers that wait, under `reuse_workers`, for another script of the owner whose last one they ran."""

import threading

from codetools_sandbox.host.pool import Worker

MOST_SCRIPTS = 1000  # for one worker, which bounds whatever builds up in it


class KeptWorkers:
    """Past `most` workers, the one that has waited longest is closed. A worker never passes to another owner."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._waiting: list[tuple[str | None, Worker]] = []

    def take(self, owner: str | None) -> Worker | None:
        """Give the owner's latest worker."""
        with self._lock:
            return None if (at := self._find(owner)) is None else self._waiting.pop(at)[1]

    def wake_next(self, owner: str | None) -> bool:
        """Wake the worker that `take` will give, and say whether there is one."""
        with self._lock:
            if (at := self._find(owner)) is not None:
                self._waiting[at][1].wake()
            return at is not None

    def _find(self, owner: str | None) -> int | None:
        for at in reversed(range(len(self._waiting))):
            if self._waiting[at][0] == owner and not self._waiting[at][1].closed:  # as it is after a fork
                return at
        return None

    def put(self, owner: str | None, worker: Worker) -> None:
        if worker.scripts >= MOST_SCRIPTS:
            return worker.close()
        with self._lock:
            self._waiting.append((owner, worker))
            surplus = self._waiting.pop(0) if len(self._waiting) > self._most else None
        if surplus:
            surplus[1].close()

    def close(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        for _, worker in waiting:
            worker.close()
