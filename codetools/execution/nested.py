"""The runs that a tool starts. They belong to its call, so they repeat no write when that call is made again.

1. One attempt's runs for one owner are siblings, and so are their retries. They share one table of slots.
2. A retry may take the slots of the runs that it continues, and nobody else may.
3. A new sibling continues every run of the earlier attempts, and ends those that are unfinished.
4. A run under its caller's own idempotency key is none of them, since that key says which job it is.
"""

import os
from collections.abc import Container, Iterator, MutableMapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count, takewhile
from weakref import WeakValueDictionary

from codetools.runs.effects import digest
from codetools.runs.entries import Slot
from codetools.runs.journal import Journal, Note, with_store
from codetools.runs.machine import held_slots
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import Store


class Holders(dict[Slot, str]):
    """The id of the call in each of an attempt's slots."""

    def take_in(self, record: Record) -> None:
        """Add the slots of a stored run, which another process may have driven."""
        for slot, call_id in held_slots(record).items():
            self.setdefault(slot, call_id)


_holders: WeakValueDictionary[str, Holders] = WeakValueDictionary()  # by attempt, while any of its runs is in memory


class _AsRetrySees(MutableMapping[Slot, str]):
    """An attempt's slots, of which those that the continued runs hold look free."""

    def __init__(self, holders: Holders, continued: Container[str]) -> None:
        self._holders = holders
        self._continued = continued

    def __getitem__(self, slot: Slot) -> str:
        call_id = self._holders[slot]
        if call_id.rpartition("-")[0] in self._continued:
            raise KeyError(slot)
        return call_id

    def __setitem__(self, slot: Slot, call_id: str) -> None:
        self._holders[slot] = call_id

    def __delitem__(self, slot: Slot) -> None:
        del self._holders[slot]

    def __iter__(self) -> Iterator[Slot]:
        return (slot for slot in self._holders if slot in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Siblings:
    """The runs that one attempt at a call has started for one owner.

    Attributes:
        chain: The name of their chain, which is the same in every attempt.
        attempt: The name of this attempt.
    """

    def __init__(self, chain: str, adopted: Container[str]) -> None:
        self.chain = chain
        self.attempt = os.urandom(8).hex()
        self.holders = _holders[self.attempt] = Holders()
        self._adopted = adopted
        self._run_ids: set[str] = set()

    async def add(self, store: Store, record: Record) -> list[str]:
        """List a new run under the call, and return the runs of earlier attempts. Raises `StoreError`."""
        self._run_ids.add(record.run_id)
        earlier = []
        for run_id in await with_store(store, enroll, store, record):
            if run_id in self._run_ids:
                continue
            other = await with_store(store, _stored, store, run_id)
            is_sibling = other is not None and other.opened.attempt == self.attempt
            if other and (is_sibling or run_id in self._adopted):
                self.holders.take_in(other)
            else:
                other = await _end(store, run_id)
            if other and not is_sibling:
                earlier.append(run_id)
        return earlier


@dataclass(slots=True)
class Enclosing:
    """One attempt at a write, whose tool may start runs.

    Attributes:
        adopted: The runs that the tool has gone on with. One from an earlier attempt keeps its slots, and is not ended.
    """

    key: str
    is_open: bool = True  # a task that the tool leaves behind keeps its context
    by_owner: dict[str | None, Siblings] = field(default_factory=dict)
    adopted: set[str] = field(default_factory=set)


enclosing: ContextVar[Enclosing | None] = ContextVar("enclosing", default=None)


def siblings(owner: str | None) -> Siblings | None:
    """Return an owner's runs within the write whose tool is running, or None outside any."""
    within = enclosing.get()
    if within is None or not within.is_open:
        return None
    chain = digest(f"{within.key} {owner!a}")
    return within.by_owner.get(owner) or within.by_owner.setdefault(owner, Siblings(chain, within.adopted))


def adopt(run_id: str) -> None:
    """Note that the tool which is running, if one is, goes on with this run."""
    if within := enclosing.get():
        within.adopted.add(run_id)


def enroll(store: Store, record: Record) -> list[str]:
    """List a run under its call, and return the ids of those that were listed before it. Raises `StoreError`."""
    listed = (note.write(record.run_id, record.opened.owner) for note in _list_of(store, record))
    return list(takewhile(lambda run_id: run_id != record.run_id, listed))


def holders_for(store: Store, record: Record, continued: Container[str]) -> MutableMapping[Slot, str]:
    """Return the slots among which a sibling is retried or resumed. Raises `StoreError`."""
    holders = _holders.setdefault(record.opened.attempt, Holders())
    for run_id in takewhile(bool, map(Note.read, _list_of(store, record))):
        other = _stored(store, run_id)
        if other and other.opened.attempt == record.opened.attempt:
            holders.take_in(other)
    return _AsRetrySees(holders, continued)


def _list_of(store: Store, record: Record) -> Iterator[Note]:
    """Yield the notes that have, or will have, the ids of the runs of this one's call."""
    return (Note(store, record.opened.chain, number) for number in count())


def _stored(store: Store, run_id: str) -> Record | None:
    journal = Journal(store, run_id)
    return journal.record if journal.load() else None


async def _end(store: Store, run_id: str) -> Record | None:
    """Wait for a run's host, end the run if it is unfinished, and return it if the store has it."""
    with Journal(store, run_id) as journal:
        await journal.wait_for_claim()
        if not await with_store(store, journal.load):
            return None
        if journal.record.state is not RunState.FINISHED:
            journal.cut_short("The call that began this run was made again, and goes on in another run")
            await journal.flush()
        return journal.record
