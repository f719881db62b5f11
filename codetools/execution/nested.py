"""The runs that a tool starts. They belong to its call, so they repeat no write when that call is made again.

1. One attempt's runs for one owner are siblings, and so are their retries. They share their slots.
2. A new sibling or retry continues every run of the call's other attempts, and ends those that are unfinished.
3. A run under its caller's own idempotency key is none of them, since that key says which job it is.
"""

import os
import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from weakref import WeakValueDictionary

from codetools.runs.effects import digest
from codetools.runs.entries import Opened
from codetools.runs.journal import Journal, Note, with_store
from codetools.runs.record import Record
from codetools.runs.siblings import SharedSlots
from codetools.runs.states import RunState
from codetools.runs.stores import Store
from codetools.runs.stores.memory import Worth

_slots: WeakValueDictionary[tuple[str, str], SharedSlots] = WeakValueDictionary()  # by chain and attempt
_lock = threading.Lock()


class Siblings:
    """One attempt's runs in a store, whose notes list the runs of all the call's attempts. Methods raise `StoreError`.

    Attributes:
        chain: The name of their chain, which is the same in every attempt.
        attempt: The name of this attempt.
        slots: The one table that this process has for the attempt.
    """

    def __init__(self, store: Store, chain: str, attempt: str) -> None:
        self.chain = chain
        self.attempt = attempt
        with _lock:
            self.slots = _slots.setdefault((chain, attempt), SharedSlots())
        self._store = store
        self._listed: dict[int, str] = {}  # the ids that the notes have, as far as they have been read
        self._finished: dict[str, str] = {}  # the attempt of each listed run that need not be read again
        self._begun_here: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._adopted: set[str] = set()

    async def add(self, journal: Journal) -> list[str]:
        """List a new run under the call, and return the runs of the other attempts."""
        self._begun_here[journal.run_id] = journal
        await with_store(self._store, self._enroll, journal.record)
        others = await with_store(self._store, self.catch_up)
        for run_id in others:
            if run_id not in self._finished and run_id not in self._adopted:
                await _end(self._store, run_id, journal.record.opened)
        return others

    def adopt(self, record: Record) -> None:
        """Let an earlier attempt's run keep its slots in this one, since an SDK has entered its call again."""
        if record.opened.chain == self.chain:
            self._adopted.add(record.run_id)
            self.slots.add(record)

    def catch_up(self) -> list[str]:
        """Take in what has become of the siblings elsewhere, and return the runs of the other attempts."""
        for number in count(len(self._listed)):
            if not (run_id := Note(self._store, self.chain, number).read()):
                break
            self._listed[number] = run_id
        listed = list(self._listed.values())
        return [run_id for run_id in listed if self._read(run_id) not in (None, self.attempt)]

    def _enroll(self, record: Record) -> None:
        for number in count(len(self._listed)):
            note = Note(self._store, self.chain, number)
            self._listed[number] = note.write(record.run_id, record.opened.owner, worth=Worth.HISTORY)
            if self._listed[number] == record.run_id:
                return

    def _read(self, run_id: str) -> str | None:
        """Take in a run if it is a sibling, and return its attempt, or None if it is not stored."""
        if run_id in self._finished:
            return self._finished[run_id]
        here = self._begun_here.get(run_id)
        if here and here.record.state is RunState.RUNNING:  # its machine keeps the table up to date
            return self.attempt
        journal = Journal(self._store, run_id)
        if not journal.load():
            return None
        attempt = journal.record.opened.attempt
        if attempt == self.attempt or run_id in self._adopted:
            self.slots.add(journal.record)
        if journal.record.state is RunState.FINISHED:
            self._finished[run_id] = attempt
        return attempt


@dataclass(slots=True)
class Enclosing:
    """One attempt at a write, whose tool may start runs."""

    key: str
    is_open: bool = True  # a task that the tool leaves behind keeps its context
    attempt: str = ""  # named when the tool starts its first run
    siblings: dict[tuple[int, str | None], Siblings] = field(default_factory=dict)  # by the store's id and the owner


enclosing: ContextVar[Enclosing | None] = ContextVar("enclosing", default=None)


def siblings(store: Store, owner: str | None) -> Siblings | None:
    """Return an owner's runs within the write whose tool is running, or None outside any."""
    within = enclosing.get()
    if within is None or not within.is_open:
        return None
    with _lock:
        within.attempt = within.attempt or os.urandom(8).hex()
    new = Siblings(store, digest(f"{within.key} {owner!a}"), within.attempt)
    return within.siblings.setdefault((id(store), owner), new)


def siblings_for_retry(store: Store, failed: Opened) -> Siblings | None:
    """Return the runs that a retry joins: those of the running attempt at the same call, or else the failed run's."""
    running = siblings(store, failed.owner)
    if running and running.chain == failed.chain:
        return running
    return Siblings(store, failed.chain, failed.attempt) if failed.attempt else None


async def slots_for_resume(store: Store, opened: Opened) -> SharedSlots | None:
    """Return the slots of a run's attempt, up to date, if a tool began it. Raises `StoreError`."""
    if not opened.attempt:
        return None
    among = siblings(store, opened.owner)
    if not among or (among.chain, among.attempt) != (opened.chain, opened.attempt):
        among = Siblings(store, opened.chain, opened.attempt)
    await with_store(store, among.catch_up)
    return among.slots


async def _end(store: Store, run_id: str, by: Opened) -> None:
    """Wait for the host of another attempt's run, and end the run, so that only one of the two can go on."""
    with Journal(store, run_id) as journal:
        await journal.wait_for_claim()
        if not await with_store(store, journal.load) or journal.record.state is RunState.FINISHED:
            return
        before = journal.record.opened
        is_replaced = (before.code, before.inputs) == (by.code, by.inputs)
        if is_replaced or not before.is_keyed:  # an SDK may yet come back to any other under its key
            journal.cut_short("The call that began this run was made again, and goes on in another run")
            await journal.flush()
