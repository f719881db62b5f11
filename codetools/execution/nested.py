"""The runs that a tool starts. They belong to its call, so they repeat no write when that call is made again.

1. One attempt's runs for one owner are siblings. They number their identical writes together.
2. Each continues every run of the earlier attempts, and ends those that are unfinished.
3. A run under its caller's own idempotency key is none of them, since that key says which job it is.
"""

import os
from collections.abc import Container, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count, takewhile

from codetools.runs.effects import digest
from codetools.runs.entries import Opened, Slot
from codetools.runs.journal import Journal, Note, with_store
from codetools.runs.machine import held_slots
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import Store


@dataclass(slots=True)
class Siblings:
    """The runs that one attempt at a call has started for one owner.

    Attributes:
        name: That of the call and the owner, which is the same in every attempt.
        attempt: That of this attempt.
        holders: The slots that the runs' calls hold.
        adopted: The runs that this attempt has gone on with or has retried, by id. They keep their slots apart.
    """

    name: str
    attempt: str = field(default_factory=lambda: os.urandom(8).hex())
    holders: dict[Slot, str] = field(default_factory=dict)
    run_ids: set[str] = field(default_factory=set)
    adopted: dict[str, Record] = field(default_factory=dict)

    def add(self, run_id: str, opened: Opened) -> Opened:
        """Make a new run one of these. Its chain has a name of its own, so that no two writes share a key."""
        self.run_ids.add(run_id)
        for record in self.adopted.values():
            self.holders.update(held_slots(record))
        return opened._replace(chain=f"{self.name}:{len(self.run_ids)}", attempt=self.attempt)

    def adopt(self, record: Record) -> None:
        """Keep later siblings from the writes of a run that this attempt goes on with, if it belongs to the call."""
        if record.opened.root == self.name:
            self.adopted[record.run_id] = record

    async def continue_earlier(self, store: Store, record: Record) -> list[str]:
        """List a new run under the call, and end and return the runs of earlier attempts. Raises `StoreError`."""
        earlier = []
        for run_id in await with_store(store, enroll, store, record):
            is_adopted = run_id in self.adopted
            if run_id in self.run_ids or (is_adopted and self.adopted[run_id].opened.attempt == self.attempt):
                continue
            if is_adopted or await _end(store, run_id):
                earlier.append(run_id)
        return earlier


@dataclass(slots=True)
class Enclosing:
    """One attempt at a write, whose tool may start runs."""

    key: str
    is_open: bool = True  # a task that the tool leaves behind keeps its context
    by_owner: dict[str | None, Siblings] = field(default_factory=dict)


enclosing: ContextVar[Enclosing | None] = ContextVar("enclosing", default=None)


def siblings(owner: str | None) -> Siblings | None:
    """Return an owner's runs within the write whose tool is running, or None outside any."""
    within = enclosing.get()
    if within is None or not within.is_open:
        return None
    return within.by_owner.setdefault(owner, Siblings(digest(f"{within.key} {owner!a}")))


def enroll(store: Store, record: Record) -> list[str]:
    """List a run under its call, and return the ids of those that were listed before it. Raises `StoreError`."""
    listed = (note.write(record.run_id, record.opened.owner) for note in _list_of(store, record))
    return list(takewhile(lambda run_id: run_id != record.run_id, listed))


def siblings_slots(store: Store, record: Record, continued: Container[str]) -> dict[Slot, str]:
    """Read the slots of a run's siblings, but for those that it continues. Raises `StoreError`."""
    held: dict[Slot, str] = {}
    for note in _list_of(store, record):
        run_id = note.read()
        if run_id is None:
            break
        if run_id == record.run_id or run_id in continued:
            continue
        other = Journal(store, run_id)
        if other.load() and other.record.opened.attempt == record.opened.attempt:
            held |= held_slots(other.record)
    return held


def _list_of(store: Store, record: Record) -> Iterator[Note]:
    """Yield the notes that have, or will have, the ids of the runs of this one's call."""
    return (Note(store, record.opened.root, number) for number in count())


async def _end(store: Store, run_id: str) -> bool:
    """Wait for a run's host, and end the run if it is unfinished. Says whether the store has it."""
    with Journal(store, run_id) as journal:
        await journal.wait_for_claim()
        if not await with_store(store, journal.load):
            return False
        if journal.record.state is not RunState.FINISHED:
            journal.cut_short("The call that began this run was made again, and goes on in another run")
            await journal.flush()
        return True
