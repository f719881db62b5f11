"""What every store promises. All methods block, are safe between threads, and go on working after `os.fork()`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

STATUSES = ("running", "paused", "finished")


class StoreError(Exception):
    """A store cannot be opened, read or written. The message names the remedy, and never a password."""


@dataclass(frozen=True)
class RunInfo:
    """A stored run. `status` is one of `STATUSES`, and times are seconds since the epoch."""

    run_id: str
    status: str
    created: float
    updated: float


class Claim(Protocol):
    """The exclusive right to append to one run. It ends with its process, and does not pass to a forked child."""

    def append(self, entries: Sequence[bytes], status: str) -> None:
        """Adds all of the entries or none, durably, and sets the status. The first append creates the run."""

    def release(self) -> None:
        """Gives the run up. Any thread may call it, and more than once."""


@runtime_checkable
class Store(Protocol):
    def claim(self, run_id: str) -> Claim | None:
        """A claim on a run, stored yet or not. None at once if any thread, process or host holds one."""

    def read(self, run_id: str) -> list[bytes] | None:
        """Every entry in order, or None for an unknown run. A damaged or missing entry raises `StoreError`."""

    def runs(self, status: str | None = None, limit: int = 100) -> list[RunInfo]:
        """The stored runs, last created first."""

    def prune(self, older_than_seconds: float, *, paused: bool = False) -> int:
        """Deletes and counts finished runs that have not changed for so long; with `paused`, unfinished ones too.

        A claimed run is never deleted.
        """

    def close(self) -> None:
        """Releases this store's claims and connections. Using it again reopens it."""
