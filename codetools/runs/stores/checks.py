"""The checks on arguments that make every store refuse the same things."""

import time

from codetools.runs.stores.interface import STATUSES

MAX_ID_CHARS = 200


def is_storable(run_id: str) -> bool:
    """An id may come from a model, and databases differ over NUL, lone surrogates and long keys."""
    return 0 < len(run_id) <= MAX_ID_CHARS and run_id.isprintable()


def check_status(status: str) -> None:
    if status not in STATUSES:
        raise ValueError(f"{status!r} is not a run's status. Use one of {', '.join(STATUSES)}.")


def cutoff(older_than_seconds: float) -> float:
    if not older_than_seconds >= 0:  # NaN too
        raise ValueError(f"older_than_seconds is {older_than_seconds}. Make it 0 or more.")
    return time.time() - older_than_seconds
