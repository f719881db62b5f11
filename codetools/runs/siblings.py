"""The slots that siblings share. Siblings are the runs that one attempt at a tool's call has started for one owner.

A line is a sibling with its retries. Each run numbers its calls as any does, but passes over the slots that another
line holds. A call only ever goes from under way to settled, so what a store says can be added at any time.
"""

import threading
from collections import defaultdict
from typing import Literal, NamedTuple

from codetools.runs.entries import Slot
from codetools.runs.record import CallRecord, Record


class _Use(NamedTuple):
    line: str
    state: Literal["held", "in doubt", "free"] = "held"


class SharedSlots:
    """Which calls have had each slot, and what came of them."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._uses: defaultdict[Slot, dict[str, _Use]] = defaultdict(dict)  # by the call's id, oldest first
        self._highest: dict[tuple[str, str], int] = {}  # the number that a line has had, by line and name
        self._doubted: set[Slot] = set()

    def take(self, slot: Slot, call_id: str, line: str) -> bool:
        """Give a call this slot if its line may have it, and say whether it may.

        A line takes no new slot below those that it has had, or a retry would make the write that it has there again.
        """
        name, number = slot
        with self._lock:
            is_new = all(use.line != line for use in self._uses[slot].values())
            if self.is_held(slot, but_for=line) or (is_new and number < self._highest.get((line, name), 0)):
                return False
            self._use(slot, call_id, _Use(line))
            return True

    def is_held(self, slot: Slot, *, but_for: str) -> bool:
        """Say whether another line holds a slot."""
        with self._lock:
            return any(use.line != but_for and use.state != "free" for use in self._uses[slot].values())

    def doubt(self, name: str) -> str | None:
        """Return the id of an unknown write of this name that must not be sent again."""
        with self._lock:
            for slot in (slot for slot in self._doubted if slot[0] == name):
                call_id, use = [each for each in self._uses[slot].items() if each[1].state != "free"][-1]
                if use.state == "in doubt":
                    return call_id
        return None

    def add(self, record: Record) -> None:
        """Take in a run's calls. It does no harm to add a run twice, or as it stood earlier."""
        for call in record.calls:
            self.note(call, record.opened.line)

    def note(self, call: CallRecord, line: str) -> None:
        """Take in one call."""
        with self._lock:
            for slot in call.slots:
                if call.settled or call.id not in self._uses[slot]:
                    self._use(slot, call.id, _use_of(call, line))

    def _use(self, slot: Slot, call_id: str, use: _Use) -> None:
        name, number = slot
        self._uses[slot][call_id] = use
        self._highest[use.line, name] = max(number, self._highest.get((use.line, name), 0))
        if use.state == "in doubt":
            self._doubted.add(slot)


def _use_of(call: CallRecord, line: str) -> _Use:
    """An idempotent write in doubt leaves its slot free, so that the next line sends it under the same key."""
    if call.keeps_its_number:
        return _Use(line)
    return _Use(line, "in doubt" if call.reach == "unknown" and call.requested.kind == "write" else "free")
