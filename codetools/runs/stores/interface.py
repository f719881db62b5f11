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
    owner: str | None = None


class Claim(Protocol):
    """The exclusive right to append to one run. It ends with its process, and does not pass to a forked child.

    A claim may also have `set_owner(owner)`, which is called before an owned run's appends. The built-in stores keep
    the owner for `runs(owner=...)`. The journal has it too, so another store can do without.
    """

    def append(self, entries: Sequence[bytes], status: str) -> None:
        """Add all of the entries or none, durably, and set the status. The first append creates the run."""

    def release(self) -> None:
        """Give the run up. Any thread may call it, and more than once."""


@runtime_checkable
class Store(Protocol):
    def claim(self, run_id: str) -> Claim | None:
        """Claim a run, stored yet or not. Gives None at once if any thread, process or host holds one."""

    def read(self, run_id: str) -> list[bytes] | None:
        """Give every entry in order, or None for an unknown run. A damaged or missing entry raises `StoreError`."""

    def runs(self, status: str | None = None, limit: int = 100) -> list[RunInfo]:
        """List the stored runs, last created first."""

    def prune(self, older_than_seconds: float, *, paused: bool = False) -> int:
        """Delete and count finished runs that have not changed for so long; with `paused`, unfinished ones too.

        A claimed run is never deleted.
        """

    def close(self) -> None:
        """Release this store's claims and connections. Using it again reopens it."""
