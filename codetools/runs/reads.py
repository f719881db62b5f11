"""The reads of a chain's finished runs, from which a retry's are answered."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from codetools.runs.entries import Slot
from codetools.runs.record import CallRecord, Record


class Read(NamedTuple):
    """A result that an earlier run was given, with its position among all of the chain's calls.

    Attributes:
        call: The call that made the read, in that run or an earlier one.
        line: The `Record.line` of the run that made it.
        script: A digest of the run's source.
        last_write: The run's last done write, if that came after the read.
    """

    call: CallRecord
    line: str
    position: int
    run_id: str
    script: str
    last_write: CallRecord | None


class Reads:
    """The reads that have had each slot."""

    def __init__(self) -> None:
        self._by_slot: defaultdict[Slot, list[Read]] = defaultdict(list)
        self._made: dict[str, Read] = {}  # by the call's id

    def add(self, read: Read) -> None:
        """Take in the chain's next read, whether its call was made or was answered from the record."""
        call = read.call
        if not call.source:
            self._made[call.id] = read
        if made := self._made.get(call.source or call.id):
            self._by_slot[made.call.slots[0]].append(read._replace(call=made.call, line=made.line))

    def like(self, call: CallRecord) -> Sequence[Read]:
        """Return the reads in a call's slots, oldest first."""
        if len(call.slots) == 1:
            return self._by_slot.get(call.slots[0], ())
        return sorted((read for slot in call.slots for read in self._by_slot.get(slot, ())), key=attrgetter("position"))

    def rivals_of(self, call: CallRecord) -> list[Read]:
        """Return the reads of other lines that had another result than this reused one, and that led to a write."""
        if (made := self._made.get(call.source or "")) is None:
            return []
        others = (read for read in self.like(call) if read.line != made.line and read.last_write)
        return [read for read in others if read.call.payload != made.call.payload]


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
