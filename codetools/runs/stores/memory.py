"""A bounded store in this process's memory."""

import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from codetools.runs.stores.checks import check_status, cutoff
from codetools.runs.stores.claims import HeldClaim
from codetools.runs.stores.forks import ForkSafe
from codetools.runs.stores.interface import Claim, RunInfo


@dataclass(slots=True)
class _Run:
    status: str
    created: float
    updated: float
    owner: str | None
    size: int = 0
    entries: list[bytes] = field(default_factory=list)


class MemoryStore(ForkSafe):
    """Past either bound it forgets finished runs, oldest first, and then unfinished ones. Claimed runs always stay."""

    knows_owners = True

    def __init__(self, max_runs: int = 1000, max_bytes: int = 256 * 2**20) -> None:
        if max_runs < 1 or max_bytes < 1:
            raise ValueError(f"max_runs is {max_runs} and max_bytes is {max_bytes}. Make both 1 or more.")
        self._max_runs = max_runs
        self._max_bytes = max_bytes
        self._runs: dict[str, _Run] = {}
        self._finished: OrderedDict[str, None] = OrderedDict()
        self._size = 0
        self._claimed: set[str] = set()
        self._claims: set[HeldClaim] = set()
        super().__init__()

    def claim(self, run_id: str) -> Claim | None:
        with self.mutex:
            if run_id in self._claimed:
                return None
            self._claimed.add(run_id)
            return HeldClaim(run_id, partial(self._append, run_id), partial(self._unlock, run_id), self._claims)

    def read(self, run_id: str) -> list[bytes] | None:
        with self.mutex:
            return list(self._runs[run_id].entries) if run_id in self._runs else None

    def runs(self, status: str | None = None, limit: int = 100, *, owner: str | None = None) -> list[RunInfo]:
        if status is not None:
            check_status(status)
        with self.mutex:
            listed = (
                RunInfo(key, run.status, run.created, run.updated, run.owner)
                for key, run in reversed(self._runs.items())
            )
            chosen = (run for run in listed if status in (None, run.status) and owner in (None, run.owner))
            return list(islice(chosen, max(limit, 0)))

    def prune(self, older_than_seconds: float, *, paused: bool = False) -> int:
        before = cutoff(older_than_seconds)
        with self.mutex:
            unclaimed = (self._runs if paused else self._finished).keys() - self._claimed
            old = [run_id for run_id in unclaimed if self._runs[run_id].updated <= before]
            for run_id in old:
                self._forget(run_id)
            return len(old)

    def close(self) -> None:
        for claim in list(self._claims):
            claim.release()

    def in_child(self) -> None:
        self._claimed.clear()

    def _append(self, run_id: str, entries: Sequence[bytes], status: str, owner: str | None) -> None:
        size = sum(map(len, entries))
        with self.mutex:
            now = time.time()
            run = self._runs.setdefault(run_id, _Run(status, now, now, owner))
            run.status, run.updated = status, now
            run.entries += entries
            run.size += size
            self._size += size
            if status == "finished":
                self._finished[run_id] = None
            else:
                self._finished.pop(run_id, None)
            self._evict()

    def _unlock(self, run_id: str) -> None:
        with self.mutex:
            self._claimed.remove(run_id)
            if run_id in self._runs and self._runs[run_id].size > self._max_bytes:
                self._forget(run_id)
            self._evict()

    def _evict(self) -> None:
        while self._is_over() and (run_id := next((key for key in self._finished if key not in self._claimed), None)):
            self._forget(run_id)
        if self._is_over():
            # A busy script must not push out runs that await a person, so claimed runs do not count against them.
            busy = [self._runs[key].size for key in self._claimed if key in self._runs]
            while self._is_over(len(busy), sum(busy)):
                self._forget(next(key for key in self._runs if key not in self._claimed))

    def _is_over(self, spare_runs: int = 0, spare_bytes: int = 0) -> bool:
        return len(self._runs) > self._max_runs + spare_runs or self._size > self._max_bytes + spare_bytes

    def _forget(self, run_id: str) -> None:
        self._size -= self._runs.pop(run_id).size
        self._finished.pop(run_id, None)
