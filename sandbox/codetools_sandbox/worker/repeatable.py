"""What would differ between a run and its replay: the clock, randomness, and hashes that come from addresses."""

import builtins
import hashlib
import random
import time
import uuid
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any, Literal

from codetools_sandbox.frames import Job
from codetools_sandbox.worker import abort, channel, stand_ins

_MILLISECOND = 1_000_000


class Clock:
    """The script's clock. When recording, it logs each reading as (monotonic ms, wall ms, times read in a row).

    Attributes:
        is_ahead: The script is a copy that looks ahead of its run. It does not sleep, and cannot know the time.
    """

    def __init__(self) -> None:
        self.recorded = False
        self.is_ahead = False
        self._longest_sleep = 0.0
        self._replay: deque[list[int]] = deque()
        self._log: list[int] = []
        self._tick = (0, 0)
        self._repeats = (0, 0)
        self._behind = 0  # time spent paused, which the monotonic clock leaves out

    def begin(self, job: Job) -> None:
        """Go on for another script. The last reading may be another machine's, so the wall clock bridges the gap."""
        self.recorded = job.recorded
        self._longest_sleep = job.wall_seconds
        self._replay = deque(list(job.ticks[at : at + 3]) for at in range(0, len(job.ticks), 3))
        steady, wall = self._tick
        if wall:
            elapsed = max(time.time_ns() - wall * _MILLISECOND, 0)
            self._behind = time.monotonic_ns() - steady * _MILLISECOND - elapsed

    def monotonic_ns(self) -> int:
        return self._read()[0] if self.recorded else time.monotonic_ns() - self._behind

    def time_ns(self) -> int:
        self.note_reading()
        return self._read()[1] if self.recorded else time.time_ns()

    def note_reading(self) -> None:
        """Note that the script itself reads the clock."""
        if self.is_ahead:
            stand_ins.end_look_ahead("the script reads the clock")
        draws.note()

    def sleep(self, seconds: float, *, has_calls: bool = False) -> None:
        """Sleep, unless that must pass the time limit. If the script `has_calls`, their approval may move that."""
        if self.is_ahead:
            self.skip(-seconds - 0.001)
        elif not self._replay:
            if seconds > self._longest_sleep and not has_calls:
                abort.exceed("wall_seconds")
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


class Draws:
    """Notices whether a script has drawn a value that a retry would draw otherwise: a random one, or the time.

    Attributes:
        generators: For each global generator that is in use, a function that returns its state.
    """

    def __init__(self) -> None:
        self.generators: list[Callable[[], object]] = []
        self._states: list[object] = []
        self._has_drawn = self._is_reported = False

    def begin(self) -> None:
        self._states = [state() for state in self.generators]
        self._has_drawn = self._is_reported = False

    def watch(self, state: Callable[[], object]) -> None:
        self.generators.append(state)
        self._states.append(state())

    def note(self) -> None:
        self._has_drawn = True

    def is_news(self) -> bool:
        """Say whether the script has drawn, unless that has been said already."""
        if self._is_reported or not (self._has_drawn or self.generators):
            return False
        self._is_reported = self._has_drawn or self._states != [state() for state in self.generators]
        return self._is_reported


clock = Clock()
draws = Draws()
_seed = 0
_seeded_by: Literal["nobody", "job", "script"] = "nobody"
_entropy_drawn = count()
_serials: dict[int, tuple[int, object]] = {}
on_begin: list[Callable[[], object]] = []  # what packages need where a run seeds the generators


def begin(job: Job, *, is_first: bool) -> None:
    """Take up a job's seed and clock. The global generators run on through a session, as they do in a notebook."""
    global clock, _seed, _seeded_by, _entropy_drawn
    if is_first:
        clock = Clock()
        _serials.clear()
        if _seeded_by != "nobody":
            draws.generators.remove(random.getstate)
        _seeded_by = "nobody"
    clock.begin(job)
    _seed = job.seed
    _entropy_drawn = count()
    if job.reseeds and _seeded_by == "job":
        random.seed(_seed)
    if is_first or job.reseeds:
        for prepare in on_begin:
            prepare()
    draws.begin()


def take_news() -> tuple[list[int], bool] | None:
    """Return the clock's new readings and whether the script has newly drawn, or None if there is neither."""
    ticks = clock.take_log()
    has_drawn = draws.is_news()
    return (ticks, has_drawn) if ticks or has_drawn else None


def seed_once() -> None:
    """Seed `random` from the job, on its first import. Most scripts never import it, and are spared the time."""
    global _seeded_by
    if _seeded_by == "nobody":
        _seeded_by = "job"
        random.seed(_seed)
        draws.watch(random.getstate)


def _entropy() -> bytes:
    """Draw 16 bytes from the job's seed. `random` is not used, so that `random.seed(1)` repeats no UUID."""
    draws.note()
    return hashlib.blake2b(b"%d %d" % (_seed, next(_entropy_drawn)), digest_size=16).digest()


def random_bytes(size: int, /) -> bytes:
    """Stand in for `os.urandom`, from which packages seed their generators."""
    return hashlib.shake_128(_entropy()).digest(size)


def uuid4() -> uuid.UUID:
    return uuid.UUID(bytes=_entropy(), version=4)


class Random(random.Random):
    def seed(self, a: Any = None, version: int = 2) -> None:
        super().seed(_entropy() if a is None else a, version)


def seed(a: Any = None, version: int = 2) -> None:
    global _seeded_by
    random.seed(_entropy() if a is None else a, version)
    _seeded_by = "job" if a is None else "script"


def identity(value: object, /) -> int:
    if not clock.recorded:
        return builtins.id(value)
    return _serials.setdefault(builtins.id(value), (len(_serials) + 1, value))[0]


def with_stable_hash(kind: Any) -> Any:
    if clock.recorded and kind.__hash__ is object.__hash__:
        type.__setattr__(kind, "__hash__", identity)
    return kind
