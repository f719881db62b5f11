"""The reads of a chain's finished runs, from which a retry's are answered."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import NamedTuple

from codetools.runs.entries import Slot
from codetools.runs.record import CallRecord, Record


class Origin(NamedTuple):
    """Where a call was really made: its position among all of the chain's, and its run's attempt and line."""

    call: CallRecord
    position: int
    attempt: str
    line: str

    def was_joined_with(self, other: "Origin") -> bool:
        """Say whether two reads have met in one slot because a script was stopped, and joined a failed run."""
        return self.attempt == other.attempt and self.line != other.line


class Read(NamedTuple):
    """A result that an earlier run was given, fresh or from the record, with its position in the chain.

    Attributes:
        script: A digest of the run's source.
        led_to: The newest of the run's done writes, if that was made after the read was.
    """

    origin: Origin
    position: int
    run_id: str
    script: str
    led_to: CallRecord | None


class Reads:
    """The reads that have had each slot."""

    def __init__(self) -> None:
        self._by_slot: defaultdict[Slot, list[Read]] = defaultdict(list)
        self._origins: dict[str, Origin] = {}  # by the call's id

    def add(self, record: Record, script: str, first_position: int) -> None:
        """Take in the chain's next run."""
        calls = []
        for position, call in enumerate((*record.carried, *record.calls), first_position):
            if not call.source:
                self._origins[call.id] = Origin(call, position, record.opened.attempt, record.line)
            if call.slots and (origin := self._origins.get(call.source or call.id)):
                calls.append((call, position, origin))
        writes = [(origin.position, call) for call, _, origin in calls if call.is_write and call.reach == "done"]
        written_at, newest = max(writes, key=itemgetter(0), default=(0, None))
        for call, position, origin in calls:
            if not call.is_write and call.reach in ("done", "failed") and not call.is_cancelled:
                led_to = newest if written_at > origin.position else None
                self._by_slot[origin.call.slots[0]].append(Read(origin, position, record.run_id, script, led_to))

    def like(self, call: CallRecord) -> Sequence[Read]:
        """Return the reads in a call's slots, oldest first."""
        if len(call.slots) == 1:
            return self._by_slot.get(call.slots[0], ())
        return sorted((read for slot in call.slots for read in self._by_slot.get(slot, ())), key=attrgetter("position"))

    def rivals_of(self, call: CallRecord) -> list[Read]:
        """Return the reads of a joined run that had another result than this reused one, and that led to a write."""
        if (given := self._origins.get(call.source or "")) is None:
            return []
        others = (read for read in self.like(call) if read.led_to and read.origin.was_joined_with(given))
        return [read for read in others if read.origin.call.payload != given.call.payload]


class ReadOrder:
    """Which slots each line's first, second and later identical reads have had.

    Siblings' reads have different slots. A retry with several lines needs its k-th read to meet the k-th of each.
    """

    def __init__(self) -> None:
        self._ranks: dict[tuple[str, Slot], int] = {}  # by line and slot
        self._slots: defaultdict[tuple[str, str, int], set[Slot]] = defaultdict(set)  # by line, name and rank

    def add(self, record: Record) -> None:
        """Take in a sibling's reads."""
        line = record.line
        ranks: Counter[str] = Counter()
        for call in record.calls:
            if call.is_write or not call.slots or not call.keeps_its_number or call.is_cancelled:
                continue
            name, _ = call.slots[0]
            self._slots[line, name, ranks[name]].update(call.slots)
            self._ranks |= {(line, slot): ranks[name] for slot in call.slots}
            ranks[name] += 1

    def beside(self, slot: Slot, lines: Sequence[str]) -> list[Slot]:
        """Return the slots of these lines' reads that have the same rank as the one in this slot."""
        if len(lines) < 2:
            return []
        ranks = {self._ranks[line, slot] for line in lines if (line, slot) in self._ranks}
        return sorted({each for line in lines for rank in ranks for each in self._slots.get((line, slot[0], rank), ())})
