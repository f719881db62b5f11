"""Keeps a run's record and its store in step, and reads and writes the notes that are stored beside runs."""

import hashlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any, Self, TypeVar

import anyio

from codetools.runs import entries
from codetools.runs.entries import Entry, Finished, Settled
from codetools.runs.machine import abandoned
from codetools.runs.older_formats import Upgrader
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import Claim, MemoryStore, Store, StoreError
from codetools.runs.stores.interface import NOTE, family_of
from codetools.runs.stores.memory import BULKY, Batch, Worth
from codetools.runs.stores.tables import TableStore
from codetools_sandbox import wire
from codetools_sandbox.host.tasks import checkpoint, in_thread

T = TypeVar("T")

CANCELLED = "The run was cancelled. Do not send it again unless the user asks for that"

_DROPPED = "The script succeeded, and the memory store has since dropped its value and output for want of room"


def is_durable(store: Store) -> bool:
    """Say whether the store outlasts this process. Work on such a store blocks, so it is done in a thread."""
    return not isinstance(store, MemoryStore)


async def with_store(store: Store, work: Callable[..., T], *arguments: Any) -> T:
    """Do work on the store without holding up the event loop."""
    return await in_thread(work, *arguments) if is_durable(store) else work(*arguments)


def relative_of(session: str | None, retry_of: object) -> str | None:
    """Return an id in the family that a new script belongs to, if it has one: its session's key, or its chain's."""
    return session or (str(retry_of) if is_plausible(retry_of) else None)


def new_id(relative: str | None = None) -> str:
    """Return a random id for a run, in the family of `relative` if there is one."""
    return family_of(relative) + os.urandom(8).hex() if relative else os.urandom(8).hex()


def keyed_id(key: object, what: object, retry_of: object, scope: str, relative: str | None = None) -> str:
    """Return the id of the one run of a script or a call under an idempotency key, for one owner or session."""
    if not isinstance(key, str) or not key:
        raise TypeError(f"idempotency_key is {key!r:.80}; make it a string that is not empty.")
    digest = hashlib.sha256((ascii((key, what, retry_of or None)) + scope).encode()).hexdigest()
    return family_of(relative) + digest[:16] if relative else digest[:24]


def no_such_run(run_id: object) -> LookupError:
    return LookupError(f"There is no run {run_id!r:.80} in this store. It may have been pruned, or be in another.")


def is_plausible(run_id: object) -> bool:
    """Say whether a store may be asked about this id, which may have come from a model. No note has such an id."""
    return isinstance(run_id, str) and run_id.isascii() and run_id.isalnum() and len(run_id) <= 64


def read(store: Store, run_id: str, owner: str | None = None) -> Record:
    """Read a stored run, which must be the `owner`'s if one is given. Raises `LookupError` or `StoreError`."""
    journal = Journal(store, run_id)
    if not is_plausible(run_id) or not journal.load() or owner not in (None, journal.record.opened.owner):
        raise no_such_run(run_id)
    return journal.record


def record_of(run_id: str, stored: list[bytes], *, durable: bool = True) -> Record:
    """Return the record that a store's entries make. Raises `StoreError`."""
    record = Record(run_id)
    tuples = map(wire.decode, stored) if durable else (each for part in stored for each in pickle.loads(part))
    try:
        apply_stored(record, Upgrader(record), tuples)
    except (wire.Malformed, wire.TooLarge, ValueError, TypeError, LookupError) as error:
        remedy = "Restore the store from a backup."
        raise StoreError(f"The journal of run {run_id} is damaged ({error}). {remedy}") from None
    return record


def apply_stored(record: Record, upgrader: Upgrader, tuples: Iterable[Any]) -> None:
    """Apply entries in their stored form. Raises `StoreError` for a newer format, and others for what is no entry."""
    for tag, *fields in tuples:
        if record.state is RunState.NEW and fields[0] > entries.VERSION:
            raise StoreError(f"Run {record.run_id} is in format {fields[0]}, from a newer codetools. Upgrade this one.")
        if tag in entries.CLASSES:
            record.apply(entries.CLASSES[tag](*fields))
            continue
        for entry in upgrader.upgrade((tag, *fields)):
            record.apply(entry)


class Journal:
    """A run's record, with the entries that are still to be stored. While it holds the run's claim, nobody else can.

    As a context manager, it gives the claim up on leaving.
    """

    def __init__(self, store: Store, run_id: str) -> None:
        self.record = Record(run_id)
        self.run_id = run_id
        self.store = store
        self.durable = is_durable(store)
        self.is_stored = False  # whether the store has any of this run
        self._length = 0  # of the list that the store has
        self._unwritten: list[tuple[Entry, RunState]] = []  # each with the state that it led to
        self._in_doubt: list[bytes] = []  # a batch whose write failed, and which may have been stored all the same
        self._claim: Claim | None = None
        self._released = False
        self._lock = threading.RLock()
        self._added = self._taken = 0  # how many entries have joined `_unwritten`, and have left it for the store
        self._writing: anyio.Event | None = None
        self._failure: StoreError | None = None  # of the last write that several waited for

    def add(self, entry: Entry) -> None:
        """Apply an entry to the record, and keep it for the next write. Raises `IllegalTransition`."""
        self.record.apply(entry)
        self.keep([entry])

    def keep(self, applied: list[Entry]) -> None:
        """Keep for the next write the entries that the machine has applied to the record."""
        state = self.record.state
        self._unwritten += [(entry, state) for entry in applied]
        self._added += len(applied)

    def cut_short(self, why: str) -> None:
        """Finish a run that nobody will resume, so that a retry of it and a resume cannot both happen."""
        for call in self.record.unsettled():
            self.add(abandoned(call))
        self.add(entries.crashed(why, self.record.finished.stdout))

    def end_if_cancelled(self) -> bool:
        """Finish a run that has been cancelled and has not ended, and say whether this is one. Raises `StoreError`."""
        if self.record.state is RunState.FINISHED or not cancellation(self.store, self.run_id).read():
            return False
        self.cut_short(CANCELLED)
        return True

    def drop_payloads(self, numbers: Collection[int]) -> None:
        """Free the memory of these calls' results. A durable store still gets them, and the memory store does not."""
        for number in numbers:
            self.record.calls[number].drop_payload()
        if numbers and not self.durable:
            for at, (entry, state) in enumerate(self._unwritten):
                if type(entry) is Settled and entry.call in numbers:
                    self._unwritten[at] = entry._replace(payload=None), state

    def refusal(self, owner: str | None, *, pausing: bool = False) -> str | None:
        """Say why the store has no room for the owner to begin a run, or to pause one, if that is so."""
        return self.store.refusal(owner, pausing=pausing) if isinstance(self.store, MemoryStore) else None

    def claim(self) -> bool:
        """Take the run's claim, and say whether this journal holds it. Raises `StoreError`."""
        with self._lock:
            if not self._released and not self._claim:
                with _AsStoreError():
                    self._claim = self.store.claim(self.run_id)
            return self._claim is not None

    async def wait_for_claim(self) -> None:
        """Take the run's claim as soon as its holder has released it."""
        while not await with_store(self.store, self.claim):
            await anyio.sleep(0.02)

    def load(self) -> bool:
        """Read the run into `record`, and say whether the store has it. Raises `StoreError`."""
        with _AsStoreError():
            stored = self.store.read(self.run_id)
        if stored is None:
            return False
        self.record = record_of(self.run_id, stored, durable=self.durable)
        self.is_stored = True
        self._length = len(stored)
        return True

    def take_over(self, claimed: "Journal") -> bool:
        """Go on under another journal's claim if nothing was added since this one was closed. Says whether it did."""
        with _AsStoreError():
            if isinstance(self.store, MemoryStore | TableStore):  # they can count entries without reading them
                length = self.store.length(self.run_id)
            else:
                length = len(self.store.read(self.run_id) or ())
        if length != self._length or self._unwritten:
            return False
        self._claim = claimed._claim
        self._released = False
        claimed._claim = None
        return True

    async def flush(self) -> None:
        """Wait until every entry so far is stored. Calls that wait together share one write. Raises `StoreError`."""
        if not self.durable:
            return self.write()
        wanted = self._added
        while self._taken < wanted:
            if self._writing:
                await self._writing.wait()
                if self._failure:
                    raise self._failure
                continue
            self._writing = done = anyio.Event()
            self._failure = None
            try:
                await checkpoint()  # the other calls of a `gather` add their entries meanwhile
                await in_thread(self.write)
            except StoreError as error:
                self._failure = error
                raise
            finally:
                self._writing = None
                done.set()

    def write(self) -> None:
        """Block until every entry so far is stored. Raises `StoreError`."""
        with self._lock, _AsStoreError():
            if self._in_doubt and (self.store.read(self.run_id) or [])[-len(self._in_doubt) :] == self._in_doubt:
                self._mark_stored(len(self._in_doubt))
            self._in_doubt = []
            batch = self._unwritten[:]
            if not batch:
                return
            if not self.claim() or not self._claim:
                raise StoreError(f"Run {self.run_id} is held by another process.")
            if owner := self.record.opened.owner:
                self._claim.set_owner(owner)
            tuples = [entries.as_tuple(entry) for entry, _ in batch]
            if self.durable:
                encoded = self._in_doubt = list(map(wire.encode, tuples))
            else:
                encoded = [_batch(tuples, self.record)]
            self._claim.append(encoded, batch[-1][1].value)
            self._mark_stored(len(batch))

    def _mark_stored(self, count: int) -> None:
        del self._unwritten[:count]
        self._length += count if self.durable else 1
        self._taken += count
        self._in_doubt = []
        self.is_stored = True

    def close(self) -> None:
        """Write what is left and give up the claim, unless that has been done. Raises `StoreError`."""
        with self._lock, self:
            if not self._released:
                self.write()

    def release(self) -> None:
        """Give up the claim. Nothing more is written."""
        with self._lock:
            self._released = True
            claim = self._claim
            self._claim = None
            if claim:
                claim.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def _batch(tuples: list[tuple[Any, ...]], record: Record) -> Batch:
    """Pack entries for the memory store. One pickle is far cheaper than `wire`, and never leaves this process."""
    batch = Batch(pickle.dumps(tuples, 5), Worth.NOTHING)
    batch.slimmed = _slimmed
    if record.opened.session or record.retried_by:
        batch.worth = Worth.HISTORY
    if record.state is RunState.FINISHED:
        has_effects = record.parents or any(call.is_write and call.started is not None for call in record.calls)
        if record.opened.is_keyed or (has_effects and record.finished.error):
            batch.worth = Worth.SAFETY
        elif has_effects:
            batch.worth = Worth.HISTORY
    return batch


def _slimmed(batch: bytes) -> bytes:
    """Return a batch of the memory store without its bulky results."""
    slimmed = []
    for tag, *fields in pickle.loads(batch):
        entry = entries.CLASSES[tag](*fields)
        if type(entry) is Settled and len(entry.payload or b"") > BULKY:
            entry = entry._replace(payload=None)
        elif type(entry) is Finished and (entry.files or len(entry.value or b"") + len(entry.stdout) > BULKY):
            error = entry.error or ("limit", _DROPPED, None, _DROPPED)
            entry = entry._replace(value=None, stdout="", error=error, files=())
        elif type(entry) is entries.Paused:
            entry = entries.Paused("")
        elif isinstance(entry, entries.Opened | entries.Entered) and len(entry.inputs or b"") > BULKY:
            entry = entry._replace(inputs=None)
        if type(entry) is entries.Opened:
            entry = entry._replace(files=None)
        elif type(entry) is Finished and entry.trace:
            entry = entry._replace(trace=entries.NO_REPLAY)
        slimmed.append(entries.as_tuple(entry))
    return pickle.dumps(slimmed, 5)


def is_interrupted(store: Store, record: Record) -> bool:
    """Say whether the run is in mid-course with no host to drive it, so that it waits for a `resume`."""
    if record.state is not RunState.RUNNING:
        return False
    with Journal(store, record.run_id) as journal:
        return journal.claim() and journal.load() and journal.record.state is RunState.RUNNING


class Note:
    """A value that is stored once, beside the runs of a family. Its methods raise `StoreError`."""

    def __init__(self, store: Store, relative: str, name: object) -> None:
        self.store = store
        self._id = f"{relative}-{name}"

    def read(self) -> Any:
        """Return the value, or None if there is none."""
        with _AsStoreError():
            stored = self.store.read(self._id)
            if not stored:
                return None
            version, value = wire.decode(stored[0])
        if version > entries.VERSION:
            raise StoreError(f"The store has data in format {version}, from a newer codetools. Upgrade this one.")
        return value

    def write(self, value: object, owner: str | None, status: str = NOTE, *, worth: Worth = Worth.NOTHING) -> Any:
        """Store the value unless another is there, and return the one that is. `worth` is for the memory store."""
        with _AsStoreError():
            while not (claim := self.store.claim(self._id)):
                time.sleep(0.002)  # its holder only writes it
            try:
                if (earlier := self.read()) is not None:
                    return earlier
                if owner:
                    claim.set_owner(owner)
                entry = wire.encode((entries.VERSION, value))
                claim.append([entry if is_durable(self.store) else Batch(entry, worth)], status)
                return value
            except Overtaken:
                return self.read()
            finally:
                claim.release()


class Overtaken(StoreError):
    """A store with no locks has found that another writer was first."""


def cancellation(store: Store, run_id: str) -> Note:
    """Return the note that tells a run's host, which holds its claim, to stop it."""
    return Note(store, run_id, "cancelled")


def cancel(store: Store, record: Record) -> None:
    """Tell a run's host to stop it, and end the run here if it has none. Raises `StoreError`."""
    if record.state is RunState.FINISHED:
        return
    cancellation(store, record.run_id).write(True, record.opened.owner)
    with Journal(store, record.run_id) as journal:
        if journal.claim() and journal.load() and journal.end_if_cancelled():
            journal.write()


class _AsStoreError:
    """Turns whatever a user's own store raises into `StoreError`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, StoreError):
            raise StoreError(f"The store raised {error!r:.200}.") from error
