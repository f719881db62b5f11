"""Writes a run's entries to its store, and reads them back."""

import hashlib
import pickle
import threading
from collections.abc import Mapping
from typing import Any

from codetools.results.reply import NOT_REACHED
from codetools.runs.record import HOST_STOPPED, Record
from codetools.runs.stores import Claim, MemoryStore, Store, StoreError
from codetools_sandbox import wire


def is_durable(store: Store) -> bool:
    return not isinstance(store, MemoryStore)


def keyed_id(key: object, code: object, retry_of: object, session: str = "") -> str:
    """The id of the one run of this script under this idempotency key, in this session if there is one."""
    if not isinstance(key, str) or not key:
        raise TypeError(f"idempotency_key is {key!r:.80}; make it a string that is not empty.")
    return hashlib.sha256((ascii((key, code, retry_of or None)) + session).encode()).hexdigest()[:24]


class Journal:
    """Gathers entries, and writes them when told to. While it holds the run's claim, nobody else can."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.durable = is_durable(store)
        self.entries: list[tuple[Any, ...]] = []
        self.add = self.entries.append
        self._store, self.run_id = store, run_id
        self._claim: Claim | None = None
        self._released = False
        self._lock = threading.RLock()

    def claim(self) -> bool:
        with self._lock:
            if not self._released and not self._claim:
                try:
                    self._claim = self._store.claim(self.run_id)
                except Exception as error:
                    raise _as_store_error(error)  # noqa: B904 - it sets the cause
            return self._claim is not None

    def write(self, status: str = "running") -> None:
        """Blocks until every entry so far is stored. Raises `StoreError`."""
        with self._lock:
            if not (batch := self.entries[:]):
                return
            if not self.claim() or not self._claim:
                raise StoreError(f"Run {self.run_id} is held by another process.")
            if batch[-1][0] in ("paused", "finished"):  # a call's late write may be the one that carries these
                status = batch[-1][0]
            # In memory, one pickle of the batch is far cheaper, and never leaves the process that made it.
            encoded = [wire.encode(each) for each in batch] if self.durable else [pickle.dumps(batch, 5)]
            try:
                self._claim.append(encoded, status)
            except Exception as error:
                raise _as_store_error(error)  # noqa: B904
            del self.entries[: len(batch)]

    def close(self, status: str) -> None:
        """Write what is left and give up the claim, unless that has been done."""
        with self._lock:
            if not self._released:
                try:
                    self.write(status)
                finally:
                    self.release()

    def release(self) -> None:
        with self._lock:
            self._released = True
            claim, self._claim = self._claim, None
            if claim:
                claim.release()


def presence(store: Store, run_id: str) -> Journal:
    """A session holds this one's claim while the run waits in it, which tells other processes that it lives."""
    return Journal(store, f"{run_id}-session")


def _as_store_error(error: Exception) -> StoreError:
    """A store of the user's own may raise anything."""
    if isinstance(error, StoreError):
        return error
    wrapped = StoreError(f"The store raised {error!r:.200}.")
    wrapped.__cause__ = error
    return wrapped


def read(store: Store, run_id: str) -> Record:
    """Raises `LookupError` or `StoreError`."""
    plausible = isinstance(run_id, str) and run_id.isascii() and run_id.isalnum() and len(run_id) <= 64
    if not plausible or (stored := store.read(run_id)) is None:
        raise LookupError(f"There is no run {run_id!r:.80} in this store. It may have been pruned, or be in another.")
    if is_durable(store):
        return Record.read(run_id, map(wire.decode, stored))
    return Record.read(run_id, (entry for batch in stored for entry in pickle.loads(batch)))


def cut_short(record: Record, journal: Journal, why: str) -> None:
    """Finish a claimed run that nobody will carry on, so that a retry of it and a resume cannot both happen."""
    for step in record.steps:
        if step.status == "pending":
            made = step.started is not None
            outcome = ("unknown", None, (HOST_STOPPED, "unknown")) if made else ("error", None, (NOT_REACHED, "tool"))
            journal.add(("settled", step.number, *outcome, False, None, None, 0.0))
    journal.add(("finished", record.stdout, None, ("crash", why, None, why), []))
    journal.write()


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
