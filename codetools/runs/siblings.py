"""The slots that siblings share. Siblings are the runs that one attempt at a tool's call has started for one owner.

A line is a sibling with its retries, and has the id of its first run. A script that is stopped for repeating a failed
one gives its retries both lines. Each run numbers its calls as any does, but passes over the slots that other lines
hold. A call only ever goes from under way to settled, so what a store says can be added at any time.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from codetools.runs.entries import Slot
from codetools.runs.record import CallRecord, Record


class _Hold(Enum):
    NONE = "the call was not made, or failed cleanly"
    OPEN = "an idempotent write is in doubt, and any line may send it again under its key"
    CLOSED = "the call is under way, or done"
    DOUBT = "no identical write may be made"


class _Use(NamedTuple):
    line: str
    hold: _Hold


class SharedSlots:
    """Which calls have had each slot, and what came of them."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._uses: defaultdict[Slot, dict[str, _Use]] = defaultdict(dict)  # by the call's id, oldest first
        self._highest: dict[tuple[str, str], int] = {}  # the number of a settled call that holds, by line and name
        self._doubted: set[Slot] = set()

    def take(self, slot: Slot, call_id: str, lines: Sequence[str], *, is_afresh: bool) -> bool:
        """Give a call this slot if its lines may have it, and say whether it did. One made afresh replaces a doubt."""
        with self._lock:
            if not (self._is_open(slot, lines) or (is_afresh and self._doubt_in(slot))):
                return False
            self._uses[slot][call_id] = _Use(lines[0], _Hold.CLOSED)
            return True

    def _is_open(self, slot: Slot, lines: Sequence[str]) -> bool:
        name, number = slot
        uses = self._uses[slot].values()
        if any(use.line in lines and use.hold is not _Hold.NONE for use in uses):
            return True
        if any(number < self._highest.get((line, name), 0) for line in lines):
            return all(use.line in lines for use in uses)  # a retry must come to a write that went past a sibling's
        return not self.is_held(slot, but_for=lines)

    def is_held(self, slot: Slot, *, but_for: Sequence[str]) -> bool:
        """Say whether another line holds a slot."""
        with self._lock:
            holds = {use.hold for use in self._uses[slot].values() if use.line not in but_for}
        return _Hold.CLOSED in holds or _Hold.DOUBT in holds

    def is_first(self, call: CallRecord) -> bool:
        """Say whether no other call of the attempt holds this one's slot."""
        with self._lock:
            uses = self._uses[call.slots[0]].items()
            return all(call_id == call.id or use.hold is _Hold.NONE for call_id, use in uses)

    def doubt(self, name: str) -> str | None:
        """Return the id of a write that refuses those of this name, unless another has since been made in its place."""
        with self._lock:
            doubts = (self._doubt_in(slot) for slot in self._doubted if slot[0] == name)
            return next(filter(None, doubts), None)

    def _doubt_in(self, slot: Slot) -> str | None:
        for call_id, use in reversed(self._uses[slot].items()):
            if use.hold is not _Hold.NONE:
                return call_id if use.hold is _Hold.DOUBT else None
        return None

    def add(self, record: Record) -> None:
        """Take in a sibling's calls. It does no harm to add a run twice, or as it stood earlier."""
        for call in record.calls:
            self.note(call, record.line)

    def note(self, call: CallRecord, line: str) -> None:
        """Take in one call of a sibling."""
        if call.keeps_its_number:
            self._set(call, _Use(line, _Hold.CLOSED))
        else:
            self._set(call, _Use(line, _hold_in_doubt(call) if call.reach == "unknown" else _Hold.NONE))

    def add_later(self, record: Record) -> None:
        """Take in the writes of a later attempt's run. Nobody knows which line's they replace, so each is a doubt."""
        for call in record.calls:
            if call.is_write and call.started is not None:
                hold = _hold_in_doubt(call) if call.may_have_written else _Hold.NONE
                self._set(call, _Use(record.line, hold))

    def _set(self, call: CallRecord, use: _Use) -> None:
        with self._lock:
            for name, number in call.slots:
                uses = self._uses[name, number]
                if call.settled or call.id not in uses:
                    uses[call.id] = use
                if call.settled and use.hold is not _Hold.NONE:
                    self._highest[use.line, name] = max(number, self._highest.get((use.line, name), 0))
                if use.hold is _Hold.DOUBT:
                    self._doubted.add((name, number))


def _hold_in_doubt(call: CallRecord) -> _Hold:
    return _Hold.OPEN if call.requested.kind == "idempotent" else _Hold.DOUBT
