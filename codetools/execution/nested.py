"""The runs that a tool starts. They belong to its call, so they repeat no write when that call is made again.

1. One attempt's runs for one owner are siblings, and so are their retries. They share their slots.
2. A new sibling continues every run of the earlier attempts, and ends those that are unfinished.
3. A run that is retried or resumed stays in its attempt, and is refused a write that a later attempt has made.
   If a later attempt sends the retry, or the run's key, the run holds its slots in that attempt too.
4. A run under its caller's own idempotency key is none of them, since that key says which job it is.
"""

import os
import threading
from collections import deque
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

_ATTEMPTS_KEPT = 256

_slots: WeakValueDictionary[tuple[str, str], SharedSlots] = WeakValueDictionary()  # one for all of a process's wrappers
_lock = threading.Lock()


class Siblings:
    """One attempt's runs in a store, whose notes list the runs of all the call's attempts. Methods raise `StoreError`.

    Attributes:
        chain: The name of their chain, which is the same in every attempt.
        attempt: The name of this attempt.
        adopted: The runs of earlier attempts whose keys have been sent again in this one.
    """

    def __init__(self, store: Store, chain: str, attempt: str, slots: SharedSlots) -> None:
        self.chain = chain
        self.attempt = attempt
        self.slots = slots
        self.adopted: set[str] = set()
        self._store = store
        self._listed: dict[int, str] = {}  # the ids that the notes have, as far as they have been read
        self._finished: dict[str, str] = {}  # the attempt of each listed run that need not be read again
        self._begun_here: WeakValueDictionary[str, Journal] = WeakValueDictionary()

    async def add(self, journal: Journal) -> list[str]:
        """List a new sibling under the call, and end and return the runs of the other attempts."""
        await self.enroll(journal)
        others = await with_store(self._store, self.catch_up)
        for run_id in others:
            if run_id not in self._finished and run_id not in self.adopted:
                await _end(self._store, run_id, journal.record.opened)
        return others

    async def enroll(self, journal: Journal) -> None:
        """List a run under the call."""
        self._begun_here[journal.run_id] = journal
        await with_store(self._store, self._append, journal.run_id, journal.record.opened.owner)

    def _append(self, run_id: str, owner: str | None) -> None:
        for number in count(len(self._listed)):
            self._listed[number] = Note(self._store, self.chain, number).write(run_id, owner, worth=Worth.HISTORY)
            if self._listed[number] == run_id:
                return

    def catch_up(self) -> list[str]:
        """Take in what has become of the call's runs elsewhere, and return those of the other attempts."""
        for number in count(len(self._listed)):
            if not (run_id := Note(self._store, self.chain, number).read()):
                break
            self._listed[number] = run_id
        others = []
        has_begun = False
        for run_id in list(self._listed.values()):
            attempt = self._finished.get(run_id) or self._read(run_id, is_later=has_begun)
            if attempt == self.attempt:
                has_begun = True
            elif attempt:
                others.append(run_id)
        return others

    def _read(self, run_id: str, *, is_later: bool) -> str | None:
        """Take in a run, and return the attempt that it counts in, or None if it is not stored."""
        here = self._begun_here.get(run_id)
        if here and here.record.state is RunState.RUNNING:  # its machine keeps the slots up to date
            return self.attempt
        journal = Journal(self._store, run_id)
        if not journal.load():
            return None
        record = journal.record
        attempt = self.attempt if record.opened.adopted_by == self.attempt else record.opened.attempt
        if attempt == self.attempt or run_id in self.adopted:
            self.slots.add(record)
        elif is_later:
            self.slots.add_later(record)
        if record.state is RunState.FINISHED:
            self._finished[run_id] = attempt
        return attempt


@dataclass(slots=True)
class Enclosing:
    """One attempt at a write, whose tool may start runs."""

    key: str
    is_open: bool = True  # a task that the tool leaves behind keeps its context
    attempt: str = ""  # named when the tool starts its first run
    siblings: set[Siblings] = field(default_factory=set)  # kept here for as long as the tool runs


enclosing: ContextVar[Enclosing | None] = ContextVar("enclosing", default=None)


class Attempts:
    """One wrapper's siblings. The latest are kept, so that a retry or a resume reads only the runs that are new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: WeakValueDictionary[tuple[str, str], Siblings] = WeakValueDictionary()
        self._latest: deque[Siblings] = deque(maxlen=_ATTEMPTS_KEPT)

    def running(self, owner: str | None) -> Siblings | None:
        """Return an owner's runs within the write whose tool is running, or None outside any."""
        within = enclosing.get()
        if within is None or not within.is_open:
            return None
        with _lock:
            within.attempt = within.attempt or os.urandom(8).hex()
        siblings = self._get(digest(f"{within.key} {owner!a}"), within.attempt)
        within.siblings.add(siblings)
        return siblings

    def as_retry(self, opened: Opened, failed: Record) -> Opened:
        """Return a retry's opening with the attempt and the lines of the run that it continues."""
        before = failed.opened
        running = self.running(before.owner)
        adopted_by = running.attempt if running and running.chain == before.chain else before.adopted_by
        return opened._replace(attempt=before.attempt, lines=failed.lines, adopted_by=adopted_by)

    async def rejoin(self, journal: Journal, *, is_retry: bool = False) -> SharedSlots | None:
        """Bring up to date the slots of a run that is resumed or is a retry, if a tool began its line."""
        opened = journal.record.opened
        if not opened.attempt:
            return None
        siblings = self._get(opened.chain, opened.attempt)
        if is_retry:
            await siblings.enroll(journal)
        await with_store(self._store, siblings.catch_up)
        return siblings.slots

    def adopt(self, record: Record) -> None:
        """Let an earlier attempt's run hold its slots in the running one, which has sent its key again."""
        siblings = self.running(record.opened.owner)
        if siblings and siblings.chain == record.opened.chain:
            siblings.adopted.add(record.run_id)
            siblings.slots.add(record)

    def _get(self, chain: str, attempt: str) -> Siblings:
        with _lock:
            siblings = self._known.get((chain, attempt))
            if siblings is None:
                slots = _slots.setdefault((chain, attempt), SharedSlots())
                siblings = self._known[chain, attempt] = Siblings(self._store, chain, attempt, slots)
                self._latest.append(siblings)
            return siblings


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
