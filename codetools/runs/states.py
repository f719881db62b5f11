"""The states of a run and of a call, and the journal entries that lead from one to the next.

An entry that a table does not list for the present state is refused, whether it comes from a live run or from a store.
So nothing can start a call that has settled, and nothing can decide a call twice.
"""

from enum import Enum

from codetools.runs import entries
from codetools.runs.entries import Asked, Cancelled, Decided, Entry, Settled, Started


class RunState(Enum):
    """A run's state. The values are the statuses that a store lists."""

    NEW = "new"
    RUNNING = "running"  # or its host has died, if nobody holds its claim
    PAUSED = "paused"
    FINISHED = "finished"

    __hash__ = object.__hash__  # an Enum's own is written in Python, and every entry looks one up


class CallState(Enum):
    """A call's state."""

    REQUESTED = "requested"
    ASKED = "asked"
    DECIDED = "decided"
    STARTED = "started"
    SETTLED = "settled"

    __hash__ = object.__hash__


_BOOKKEEPING = [kind for kind in entries.CLASSES.values() if kind not in (entries.Opened, entries.Retried)]
_ONWARD = {
    Started: RunState.RUNNING,
    entries.Woken: RunState.RUNNING,
    entries.Paused: RunState.PAUSED,
    entries.Finished: RunState.FINISHED,
}

# A paused run stays paused until it starts a call or wakes its script, so a resume that does neither loses nothing.
RUN: dict[RunState, dict[type, RunState]] = {
    RunState.NEW: {entries.Opened: RunState.RUNNING},
    RunState.RUNNING: dict.fromkeys(_BOOKKEEPING, RunState.RUNNING) | _ONWARD,
    RunState.PAUSED: dict.fromkeys(_BOOKKEEPING, RunState.PAUSED) | _ONWARD,
    RunState.FINISHED: {entries.Retried: RunState.FINISHED},
}

# A call can settle in any state: it may be invalid, reused, denied, or cancelled by its script.
CALL: dict[CallState, dict[type, CallState]] = {
    CallState.REQUESTED: {
        Asked: CallState.ASKED,
        Decided: CallState.DECIDED,  # by the `approve` function, in an SDK, or ahead of the request
        Started: CallState.STARTED,
        Settled: CallState.SETTLED,
    },
    CallState.ASKED: {Decided: CallState.DECIDED, Settled: CallState.SETTLED},
    CallState.DECIDED: {Started: CallState.STARTED, Settled: CallState.SETTLED},
    CallState.STARTED: {
        Started: CallState.STARTED,  # it is taken up again after its host has died
        Cancelled: CallState.STARTED,  # a write goes on
        Settled: CallState.SETTLED,
    },
    CallState.SETTLED: {Cancelled: CallState.SETTLED},
}


class IllegalTransition(ValueError):
    """An entry cannot follow those before it."""

    def __init__(self, state: RunState | CallState, entry: Entry) -> None:
        super().__init__(f"{type(entry).__name__} cannot follow the state {state.value}")
