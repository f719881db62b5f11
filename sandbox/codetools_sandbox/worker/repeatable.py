"""What would differ between a run and its replay: the clock, randomness, and hashes that come from addresses."""

import builtins
import hashlib
import random
import time
import uuid
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any

from codetools_sandbox.frames import Job
from codetools_sandbox.worker import channel

_MILLISECOND = 1_000_000


class Clock:
    """The script's clock. When recording, it logs each reading as (monotonic ms, wall ms, times read in a row)."""

    def __init__(self, recorded: bool = False, ticks: tuple[int, ...] = ()) -> None:
        self.recorded = recorded
        self._replay = deque(list(ticks[at : at + 3]) for at in range(0, len(ticks), 3))
        self._log: list[int] = []
        self._tick = (0, 0)
        self._repeats = (0, 0)
        self._behind = 0  # time spent paused, which the monotonic clock leaves out

    def monotonic_ns(self) -> int:
        return self._read()[0] if self.recorded else time.monotonic_ns() - self._behind

    def time_ns(self) -> int:
        return self._read()[1] if self.recorded else time.time_ns()

    def sleep(self, seconds: float) -> None:
        if not self._replay:
            channel.sleep(seconds + 0.001 * self.recorded)
        self.monotonic_ns()  # a reading on the log is what tells a replay that this sleep is over

    def skip(self, seconds: float) -> None:
        self._behind += int(seconds * 1e9)

    def take_log(self) -> list[int]:
        log, self._log = self._log, []
        return log

    def _read(self) -> tuple[int, int]:
        if self._replay:
            entry = self._replay[0]
            tick = entry[0], entry[1]
            entry[2] -= 1
            if entry[2] <= 0:
                self._replay.popleft()
                self._behind = time.monotonic_ns() - tick[0] * _MILLISECOND
        else:
            tick = (time.monotonic_ns() - self._behind) // _MILLISECOND, time.time_ns() // _MILLISECOND
            if self._log and tick == self._tick:
                self._log[-1] += 1
            else:
                self._log += (*tick, 1)
        # Readings within a millisecond still advance, so that nobody divides by an elapsed time of zero.
        steady = min(self._repeats[0] + 1, 999) if tick[0] == self._tick[0] else 0
        wall = min(self._repeats[1] + 1, 999) if tick[1] == self._tick[1] else 0
        self._tick, self._repeats = tick, (steady, wall)
        return tick[0] * _MILLISECOND + steady * 1000, tick[1] * _MILLISECOND + wall * 1000


clock = Clock()
_seed, _seeded = 0, False
_draws = count()
_serials: dict[int, tuple[int, object]] = {}
on_begin: list[Callable[[], object]] = []  # what packages need at the start of a run, such as a seed


def begin(job: Job) -> None:
    global clock, _seed, _seeded, _draws
    clock, _seed, _seeded, _draws = Clock(job.recorded, job.ticks), job.seed, False, count()
    _serials.clear()
    for prepare in on_begin:
        prepare()


def seed_once() -> None:
    """Seed `random` from the job, on its first import. Most scripts never import it, and are spared the time."""
    global _seeded
    if not _seeded:
        _seeded = True
        random.seed(_seed)


def _entropy() -> bytes:
    """Draw 16 bytes from the job's seed. `random` is not used, so that `random.seed(1)` repeats no UUID."""
    return hashlib.blake2b(b"%d %d" % (_seed, next(_draws)), digest_size=16).digest()


def random_bytes(size: int, /) -> bytes:
    """Stand in for `os.urandom`, from which packages seed their generators."""
    return hashlib.shake_128(_entropy()).digest(size)


def uuid4() -> uuid.UUID:
    return uuid.UUID(bytes=_entropy(), version=4)


class Random(random.Random):
    def seed(self, a: Any = None, version: int = 2) -> None:
        super().seed(_entropy() if a is None else a, version)


def seed(a: Any = None, version: int = 2) -> None:
    random.seed(_entropy() if a is None else a, version)


def identity(value: object, /) -> int:
    if not clock.recorded:
        return builtins.id(value)
    return _serials.setdefault(builtins.id(value), (len(_serials) + 1, value))[0]


def with_stable_hash(kind: Any) -> Any:
    if clock.recorded and kind.__hash__ is object.__hash__:
        type.__setattr__(kind, "__hash__", identity)
    return kind
