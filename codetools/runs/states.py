"""The states of a run and of a call, and the journal entries that lead from one to the next.

An entry that a table does not list for the present state is refused, whether it comes from a live run or from a store.
So nothing can start a call that has settled, and nothing can decide a call twice.
"""

from enum import Enum

from codetools.runs.entries import (
    Asked,
    Decided,
    Entry,
    Finished,
    Opened,
    Paused,
    Requested,
    Retried,
    Settled,
    Started,
    Ticked,
    Woken,
)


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


_BOOKKEEPING = (Requested, Asked, Decided, Settled, Ticked, Retried)
_ONWARD = {Started: RunState.RUNNING, Woken: RunState.RUNNING, Paused: RunState.PAUSED, Finished: RunState.FINISHED}

# A paused run stays paused until it starts a call or wakes its script, so a resume that does neither loses nothing.
RUN: dict[RunState, dict[type, RunState]] = {
    RunState.NEW: {Opened: RunState.RUNNING},
    RunState.RUNNING: dict.fromkeys(_BOOKKEEPING, RunState.RUNNING) | _ONWARD,
    RunState.PAUSED: dict.fromkeys(_BOOKKEEPING, RunState.PAUSED) | _ONWARD,
    RunState.FINISHED: {Retried: RunState.FINISHED},
}

# A call can settle in any state: it may be invalid, reused, denied, or given up by its script.
CALL: dict[CallState, dict[type, CallState]] = {
    CallState.REQUESTED: {
        Asked: CallState.ASKED,
        Decided: CallState.DECIDED,  # by the `approve` function, or in an SDK
        Started: CallState.STARTED,
        Settled: CallState.SETTLED,
    },
    CallState.ASKED: {Decided: CallState.DECIDED, Settled: CallState.SETTLED},
    CallState.DECIDED: {Started: CallState.STARTED, Settled: CallState.SETTLED},
    CallState.STARTED: {
        Started: CallState.STARTED,  # a read is made again after its host has died
        Asked: CallState.ASKED,  # and in format 1, it was judged again first
        Decided: CallState.DECIDED,
        Settled: CallState.SETTLED,
    },
    CallState.SETTLED: {},
}


class IllegalTransition(ValueError):
    """An entry cannot follow those before it."""

    def __init__(self, state: RunState | CallState, entry: Entry) -> None:
        super().__init__(f"{type(entry).__name__} cannot follow the state {state.value}")
