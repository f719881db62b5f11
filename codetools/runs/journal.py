"""Writes a run's entries to its store, and reads them back."""

import pickle
import threading
from collections.abc import Mapping
from typing import Any

from codetools.runs.record import Record
from codetools.runs.stores import Claim, MemoryStore, Store, StoreError
from codetools_sandbox import wire


def is_durable(store: Store) -> bool:
    return not isinstance(store, MemoryStore)


class Journal:
    """Gathers entries, and writes them when told to. While it holds the run's claim, nobody else can."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.durable = is_durable(store)
        self.entries: list[tuple[Any, ...]] = []
        self.add = self.entries.append
        self._store, self._run_id = store, run_id
        self._claim: Claim | None = None
        self._released = False
        self._lock = threading.RLock()

    def claim(self) -> bool:
        with self._lock:
            if not self._released:
                self._claim = self._claim or self._store.claim(self._run_id)
            return self._claim is not None

    def write(self, status: str = "running") -> None:
        """Blocks until every entry so far is stored. Raises `StoreError`."""
        with self._lock:
            if not (batch := self.entries[:]):
                return
            if not self.claim() or not self._claim:
                raise StoreError(f"Run {self._run_id} is held by another process.")
            # In memory, one pickle of the batch is far cheaper, and never leaves the process that made it.
            self._claim.append(
                [wire.encode(each) for each in batch] if self.durable else [pickle.dumps(batch, 5)], status
            )
            del self.entries[: len(batch)]

    def release(self) -> None:
        with self._lock:
            self._released = True
            if self._claim:
                self._claim.release()
                self._claim = None


def read(store: Store, run_id: str) -> Record:
    """Raises `LookupError` or `StoreError`."""
    plausible = isinstance(run_id, str) and run_id.isascii() and run_id.isalnum() and len(run_id) <= 64
    if not plausible or (stored := store.read(run_id)) is None:
        raise LookupError(f"There is no run {run_id!r:.80} in this store. It may have been pruned, or be in another.")
    if is_durable(store):
        return Record.read(run_id, map(wire.decode, stored))
    return Record.read(run_id, (entry for batch in stored for entry in pickle.loads(batch)))


def check_decisions(record: Record, decisions: Mapping[str, bool]) -> None:
    if not isinstance(decisions, Mapping) or not all(type(each) is bool for each in decisions.values()):
        raise TypeError("Decisions are a dict from a call's id to True or False, such as {call.id: True}.")
    if strange := decisions.keys() - {step.id for step in record.steps if step.asked}:
        waiting = ", ".join(step.id for step in record.awaiting()) or "none"
        raise LookupError(f"Run {record.run_id} never asked about {min(map(repr, strange))}. It awaits: {waiting}.")


def add_decisions(record: Record, journal: Journal, decisions: Mapping[str, bool]) -> None:
    """The first decision on a call stands."""
    for step in record.awaiting():
        if step.id in decisions:
            step.approved = decisions[step.id]
            journal.add(("decided", step.number, step.approved))


def decide(store: Store, run_id: str, decisions: Mapping[str, bool]) -> Record:
    """Store decisions without running anything, for a process that has no tools. The next `resume` acts on them."""
    journal = Journal(store, read(store, run_id).run_id)
    try:
        if not journal.claim():
            raise StoreError(f"Run {run_id} is being carried on by another process. Try again when it has paused.")
        check_decisions(record := read(store, run_id), decisions)
        add_decisions(record, journal, decisions)
        journal.write(record.status)
        return record
    finally:
        journal.release()
