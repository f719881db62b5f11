"""Keeps a run's record and its store in step: every change to a run is an entry that is added here."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Collection
from typing import Any, Self, TypeVar

import anyio

from codetools.results.reply import NOT_REACHED
from codetools.runs import entries
from codetools.runs.entries import Entry, Finished, Settled
from codetools.runs.record import CallRecord, Record
from codetools.runs.states import CallState, RunState
from codetools.runs.stores import Claim, MemoryStore, Store, StoreError
from codetools_sandbox import wire
from codetools_sandbox.host.tasks import checkpoint, in_thread

T = TypeVar("T")

HOST_STOPPED = "The host stopped during the call, which may have had its effect."


def is_durable(store: Store) -> bool:
    """Say whether the store outlasts this process. Work on such a store blocks, so it is done in a thread."""
    return not isinstance(store, MemoryStore)


async def with_store(store: Store, work: Callable[..., T], *arguments: Any) -> T:
    """Do work on the store without holding up the event loop."""
    return await in_thread(work, *arguments) if is_durable(store) else work(*arguments)


def keyed_id(key: object, what: object, retry_of: object, scope: str) -> str:
    """Give the id of the one run of a script or a call under an idempotency key, in one owner's or session's scope."""
    if not isinstance(key, str) or not key:
        raise TypeError(f"idempotency_key is {key!r:.80}; make it a string that is not empty.")
    return hashlib.sha256((ascii((key, what, retry_of or None)) + scope).encode()).hexdigest()[:24]


def no_such_run(run_id: object) -> LookupError:
    return LookupError(f"There is no run {run_id!r:.80} in this store. It may have been pruned, or be in another.")


def is_plausible(run_id: object) -> bool:
    """Say whether a store may be asked about this id, which may have come from a model."""
    return isinstance(run_id, str) and run_id.isascii() and run_id.isalnum() and len(run_id) <= 64


def read(store: Store, run_id: str) -> Record:
    """Read a stored run. Raises `LookupError` or `StoreError`."""
    if not is_plausible(run_id) or not (journal := Journal(store, run_id)).load():
        raise no_such_run(run_id)
    return journal.record


def record_of(run_id: str, stored: list[bytes], *, durable: bool = True) -> Record:
    """Give the record that a store's entries make. Raises `StoreError`."""
    record = Record(run_id)
    tuples = map(wire.decode, stored) if durable else (each for part in stored for each in pickle.loads(part))
    try:
        for each in tuples:
            record.apply(entries.from_tuple(each))
    except entries.NewerFormat as newer:
        raise StoreError(f"Run {run_id} is in format {newer}, from a newer codetools. Upgrade this one.") from None
    except (wire.Malformed, wire.TooLarge, ValueError, TypeError, IndexError) as error:
        remedy = "Restore the store from a backup."
        raise StoreError(f"The journal of run {run_id} is damaged ({error}). {remedy}") from None
    return record


class Journal:
    """A run's record, with the entries that are still to be stored. While it holds the run's claim, nobody else can.

    As a context manager, it gives the claim up on leaving.
    """

    def __init__(self, store: Store, run_id: str) -> None:
        self.record = Record(run_id)
        self.run_id = run_id
        self.durable = is_durable(store)
        self.is_stored = False  # whether the store has any of this run
        self._store = store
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
        self._unwritten.append((entry, self.record.state))
        self._added += 1

    def abandon(self, call: CallRecord) -> None:
        """Settle a call that nobody will go on with."""
        self.add(abandoned(call))

    def cut_short(self, why: str) -> None:
        """Finish a run that nobody will resume, so that a retry of it and a resume cannot both happen."""
        for call in self.record.unsettled():
            self.abandon(call)
        self.add(Finished(self.record.stdout, None, ("crash", why, None, why), []))

    def drop_payloads(self, numbers: Collection[int]) -> None:
        """Free the memory of these calls' results. A durable store still gets them, and the memory store does not."""
        for number in numbers:
            self.record.calls[number].payload = None
        if numbers and not self.durable:
            for at, (entry, state) in enumerate(self._unwritten):
                if type(entry) is Settled and entry.call in numbers:
                    self._unwritten[at] = entry._replace(payload=None), state

    def claim(self) -> bool:
        """Take the run's claim, and say whether this journal holds it. Raises `StoreError`."""
        with self._lock:
            if not self._released and not self._claim:
                with _AsStoreError():
                    self._claim = self._store.claim(self.run_id)
            return self._claim is not None

    async def wait_for_claim(self) -> None:
        """Take the run's claim as soon as whoever holds it has let go."""
        while not await with_store(self._store, self.claim):
            await anyio.sleep(0.02)

    def load(self, known: "Journal | None" = None) -> bool:
        """Read the run into `record`, and say whether the store has it. Raises `StoreError`.

        If nothing has been added since the `known` journal of this run was closed, its very record is taken.
        """
        with _AsStoreError():
            if (stored := self._store.read(self.run_id)) is None:
                return False
        is_known = known is not None and known._length == len(stored) and not known._unwritten
        self.record = known.record if known and is_known else record_of(self.run_id, stored, durable=self.durable)
        self.is_stored, self._length = True, len(stored)
        return True

    def take_over(self, other: "Journal") -> None:
        """Go on under the claim of another journal of this run, with the decisions that were stored meanwhile."""
        self._claim, self._released, other._claim = other._claim, False, None
        self._unwritten += other._unwritten
        self._length = other._length
        self._added += len(other._unwritten)
        for call, stored in zip(self.record.calls, other.record.calls, strict=True):
            if stored.decided and not call.decided:
                self.record.apply(stored.decided)

    async def flush(self) -> None:
        """Wait until every entry so far is stored. Calls that wait together share one write. Raises `StoreError`."""
        wanted = self._added
        while self._taken < wanted:
            if self._writing:
                await self._writing.wait()
                if self._failure:
                    raise self._failure
                continue
            self._writing, self._failure = (done := anyio.Event()), None
            try:
                await checkpoint()  # the other calls of a `gather` add their entries meanwhile
                await with_store(self._store, self.write)
            except StoreError as error:
                self._failure = error
                raise
            finally:
                self._writing = None
                done.set()

    def write(self) -> None:
        """Block until every entry so far is stored. Raises `StoreError`."""
        with self._lock, _AsStoreError():
            if self._in_doubt and (self._store.read(self.run_id) or [])[-len(self._in_doubt) :] == self._in_doubt:
                self._mark_stored(len(self._in_doubt))
            self._in_doubt = []
            if not (batch := self._unwritten[:]):
                return
            if not self.claim() or not self._claim:
                raise StoreError(f"Run {self.run_id} is held by another process.")
            if (owner := self.record.opened.owner) and (set_owner := getattr(self._claim, "set_owner", None)):
                set_owner(owner)
            tuples = [entries.as_tuple(entry) for entry, _ in batch]
            if self.durable:
                encoded = self._in_doubt = list(map(wire.encode, tuples))
            else:  # one pickle of the batch is far cheaper, and never leaves the process that made it
                encoded = [pickle.dumps(tuples, 5)]
            self._claim.append(encoded, batch[-1][1].value)
            self._mark_stored(len(batch))

    def _mark_stored(self, count: int) -> None:
        del self._unwritten[:count]
        self._length += count if self.durable else 1
        self.is_stored, self._in_doubt, self._taken = True, [], self._taken + count

    def close(self) -> None:
        """Write what is left and give up the claim, unless that has been done. Raises `StoreError`."""
        with self._lock, self:
            if not self._released:
                self.write()

    def release(self) -> None:
        """Give up the claim. Nothing more is written."""
        with self._lock:
            self._released = True
            claim, self._claim = self._claim, None
            if claim:
                claim.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def abandoned(call: CallRecord) -> Settled:
    """Give the outcome of a call that nobody will go on with."""
    if call.state is CallState.STARTED:
        return Settled(call.number, "unknown", None, (HOST_STOPPED, "unknown"), False, None, None, 0.0)
    return Settled(call.number, "error", None, (NOT_REACHED, "tool"), False, None, None, 0.0)


def is_interrupted(store: Store, record: Record) -> bool:
    """Say whether the run is in mid-course with no host to drive it, so that it waits for a `resume`."""
    if record.state is not RunState.RUNNING:
        return False
    with Journal(store, record.run_id) as journal:
        return journal.claim() and journal.load() and journal.record.state is RunState.RUNNING


def presence(store: Store, run_id: str) -> Journal:
    """Give the journal whose claim a session holds while the run waits in it, which shows others that it lives."""
    return Journal(store, f"{run_id}-session")


class _AsStoreError:
    """Turns whatever a user's own store raises into `StoreError`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, StoreError):
            raise StoreError(f"The store raised {error!r:.200}.") from error
