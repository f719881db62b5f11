"""What every store promises. All methods block, are safe between threads, and go on working after `os.fork()`.

Ids that begin with the same 16 characters are a family: a run with its retries, or a session with its runs.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

STATUSES = ("running", "paused", "finished")
NOTE = "note"  # the status of what is stored like a run and is none, such as a session's turn
LASTING_NOTE = "lasting"  # a note that is never deleted
FAMILY_CHARS = 16
MAX_ID_CHARS = 200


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
    """The exclusive right to append to one run. It ends with its process, and does not pass to a forked child."""

    def set_owner(self, owner: str) -> None:
        """Say whose the run is. This is called before the appends to a run that has an owner."""

    def append(self, entries: Sequence[bytes], status: str) -> None:
        """Add all of the entries or none, durably, and set the status. The first append creates the run."""

    def release(self) -> None:
        """Give the run up. Any thread may call it, and more than once."""


@runtime_checkable
class Store(Protocol):
    def claim(self, run_id: str) -> Claim | None:
        """Claim a run, stored yet or not. Returns None at once if any thread, process or host holds the claim."""

    def read(self, run_id: str) -> list[bytes] | None:
        """Return every entry in order, or None for an unknown run. A damaged or missing entry raises `StoreError`."""

    def runs(self, status: str | None = None, limit: int = 100, *, owner: str | None = None) -> list[RunInfo]:
        """List the stored runs, or one owner's, last created first. Notes are left out."""

    def prune(self, older_than_seconds: float, *, paused: bool = False, owner: str | None = None) -> int:
        """Delete the families, or one owner's, that have not changed for so long, and count their runs.

        A family with an unfinished run stays, unless `paused` is set. One with a claimed run always stays.
        """

    def close(self) -> None:
        """Release this store's claims and connections. Using it again reopens it."""


def family_of(run_id: str) -> str:
    return run_id[:FAMILY_CHARS]


def is_storable(run_id: str) -> bool:
    """Say whether every store can hold this id. Databases differ over NUL, lone surrogates and long keys."""
    return 0 < len(run_id) <= MAX_ID_CHARS and run_id.isprintable()


def check_status(status: str, allowed: Sequence[str] = STATUSES) -> None:
    if status not in allowed:
        raise ValueError(f"{status!r} is not a run's status. Use one of {', '.join(STATUSES)}.")


def cutoff(older_than_seconds: float) -> float:
    """Return the time before which a family must have last changed to be pruned. Raises `ValueError`."""
    if not older_than_seconds >= 0:  # NaN too
        raise ValueError(f"older_than_seconds is {older_than_seconds}. Make it 0 or more.")
    return time.time() - older_than_seconds
