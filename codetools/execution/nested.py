"""The runs that a tool starts. They belong to its call, so they repeat no write when that call is made again.

1. One attempt's runs for one owner are siblings, and so are their retries. They share one table of slots.
2. A retry may take the slots of the runs that it continues.
3. A new sibling continues every run of the earlier attempts, and ends those that are unfinished.
4. A run under its caller's own idempotency key is none of them, since that key says which job it is.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, MutableMapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count, takewhile

from codetools.runs.effects import Chain, digest
from codetools.runs.entries import Opened, Slot
from codetools.runs.journal import Journal, Note, with_store
from codetools.runs.machine import held_slots
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import Store

_ATTEMPTS_KEPT = 256


class Siblings:
    """The runs that one attempt at a call has started for one owner.

    Attributes:
        chain: The name of their chain, which is the same in every attempt.
        attempt: The name of this attempt.
        holders: The id of the call in each slot.
    """

    def __init__(self, chain: str, attempt: str) -> None:
        self.chain = chain
        self.attempt = attempt
        self.holders: dict[Slot, str] = {}
        self.run_ids: set[str] = set()
        self._adopted: set[str] = set()

    async def add(self, store: Store, record: Record) -> list[str]:
        """List a new run under the call, and return the runs of earlier attempts. Raises `StoreError`."""
        _remember(self)
        self.run_ids.add(record.run_id)
        earlier = []
        for run_id in await with_store(store, enroll, store, record):
            other = None if run_id in self.run_ids else await with_store(store, _stored, store, run_id)
            if other is None or other.opened.attempt == self.attempt:
                continue
            if other.state is not RunState.FINISHED and run_id not in self._adopted:
                await _end(store, run_id, record.opened)
            earlier.append(run_id)
        return earlier

    def adopt(self, record: Record) -> None:
        """Let an earlier attempt's run keep its slots in this one, since an SDK has entered its call again."""
        if record.opened.chain == self.chain and record.run_id not in self.run_ids:
            self._adopted.add(record.run_id)
            self.holders.update(held_slots(record))


class _AsRetrySees(MutableMapping[Slot, str]):
    """An attempt's slots, of which those of the runs in a retry's chain look free until it takes them."""

    def __init__(self, among: Siblings, run_id: str, chain: Chain) -> None:
        self._among = among
        self._run_id = run_id
        self._chain = chain

    def __getitem__(self, slot: Slot) -> str:
        call_id = self._among.holders[slot]
        holder = _run_of(call_id)
        write = self._chain.writes.get(slot)  # one that was cancelled or is in doubt has left its slot to a sibling
        is_its_own = write is not None and _run_of(write.id) in self._among.run_ids
        if holder != self._run_id and (is_its_own or holder in self._chain.runs):
            raise KeyError(slot)
        return call_id

    def __setitem__(self, slot: Slot, call_id: str) -> None:
        self._among.holders[slot] = call_id

    def __delitem__(self, slot: Slot) -> None:
        del self._among.holders[slot]

    def __iter__(self) -> Iterator[Slot]:
        return (slot for slot in self._among.holders if slot in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(slots=True)
class Enclosing:
    """One attempt at a write, whose tool may start runs."""

    key: str
    is_open: bool = True  # a task that the tool leaves behind keeps its context
    by_owner: dict[str | None, Siblings] = field(default_factory=dict)


enclosing: ContextVar[Enclosing | None] = ContextVar("enclosing", default=None)

_attempts: OrderedDict[str, Siblings] = OrderedDict()  # the latest, whose runs may yet be retried or resumed
_lock = threading.Lock()


def siblings(owner: str | None) -> Siblings | None:
    """Return an owner's runs within the write whose tool is running, or None outside any."""
    within = enclosing.get()
    if within is None or not within.is_open:
        return None
    return within.by_owner.setdefault(owner, Siblings(digest(f"{within.key} {owner!a}"), os.urandom(8).hex()))


def enroll(store: Store, record: Record) -> list[str]:
    """List a run under its call, and return the ids of those that were listed before it. Raises `StoreError`."""
    listed = (note.write(record.run_id, record.opened.owner) for note in _list_of(store, record.opened))
    return list(takewhile(lambda run_id: run_id != record.run_id, listed))


def holders_for(store: Store, record: Record, chain: Chain) -> MutableMapping[Slot, str]:
    """Return the slots among which a sibling is retried or resumed. Raises `StoreError`."""
    among = _remember(_attempts.get(record.opened.attempt) or _read_siblings(store, record.opened))
    among.run_ids.add(record.run_id)
    return _AsRetrySees(among, record.run_id, chain)


def _remember(among: Siblings) -> Siblings:
    """Keep an attempt as the latest, and return the one table that this process has for it."""
    with _lock:
        kept = _attempts[among.attempt] = _attempts.pop(among.attempt, among)
        if len(_attempts) > _ATTEMPTS_KEPT:
            _attempts.popitem(last=False)
        return kept


def _read_siblings(store: Store, opened: Opened) -> Siblings:
    """Read an attempt of which this process is driving no run, so that the store is up to date."""
    among = Siblings(opened.chain, opened.attempt)
    for run_id in takewhile(bool, map(Note.read, _list_of(store, opened))):
        other = _stored(store, run_id)
        if other and other.opened.attempt == opened.attempt:
            among.run_ids.add(run_id)
            among.holders.update(held_slots(other))
    return among


def _list_of(store: Store, opened: Opened) -> Iterator[Note]:
    """Yield the notes that have, or will have, the ids of the runs of this one's call."""
    return (Note(store, opened.chain, number) for number in count())


def _run_of(call_id: str) -> str:
    return call_id.rpartition("-")[0]


def _stored(store: Store, run_id: str) -> Record | None:
    journal = Journal(store, run_id)
    return journal.record if journal.load() else None


async def _end(store: Store, run_id: str, by: Opened) -> None:
    """Wait for the host of an earlier attempt's run, and end the run, so that only one of the two can go on."""
    with Journal(store, run_id) as journal:
        await journal.wait_for_claim()
        if not await with_store(store, journal.load) or journal.record.state is RunState.FINISHED:
            return
        before = journal.record.opened
        is_replaced = (before.code, before.inputs) == (by.code, by.inputs)
        if is_replaced or not before.is_keyed:  # an SDK may yet come back to any other under its key
            journal.cut_short("The call that began this run was made again, and goes on in another run")
            await journal.flush()
