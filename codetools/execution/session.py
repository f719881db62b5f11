"""A stored session: a list of runs, whose replay gives its exact variables.

Each turn is a note with the id of its run. A turn is taken by writing the next note, once the last run has finished.
"""

import threading
from collections import OrderedDict
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

import anyio

from codetools.execution.context import SessionHandle, Settings
from codetools.execution.payloads import Delivery
from codetools.execution.replay import DIVERGED, Replay, job_for, trace_of
from codetools.execution.uploads import Files, Uploads
from codetools.runs.chains import lend_results, update_ledger
from codetools.runs.effects import Ledger, Quota
from codetools.runs.entries import NO_REPLAY, Entered
from codetools.runs.journal import Journal, Note, with_store
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import MemoryStore
from codetools.runs.stores.interface import family_of
from codetools_sandbox.host.conversation import Conversation, Stopped, WorkerStartError
from codetools_sandbox.host.pool import Worker
from codetools_sandbox.host.tasks import Slots
from codetools_sandbox.host.transcript import Transcript

_SESSIONS_KEPT = 1000
_GONE = "one of its earlier scripts is no longer in the store"


class Busy(Exception):
    """The session takes no script, since the run that is the argument awaits a person."""


class Lost(Exception):
    """The session's variables cannot be made again. The argument says why."""


class Position(NamedTuple):
    """Where a session's worker stands: it has run so many scripts, and this one last."""

    scripts: int
    run_id: str


class Session:
    """What this process has read of one session.

    Attributes:
        queue: The place in which this process's new scripts wait, so that they run in the order in which they came.
        ledger: The session's counts, and the writes of its failed runs.
        kept: The runs whose scripts have made the present variables.
        lost: Why those cannot be replayed, if that is known.
    """

    def __init__(self, settings: Settings, key: str, owner: str | None) -> None:
        self.key = key
        self.owner = owner
        self.queue = Slots(1)
        self.is_open = True
        self._settings = settings
        self._store = settings.store
        self._uploads = Uploads(settings.store, key, owner)
        self._lock = threading.RLock()
        self._start_over()

    def _start_over(self) -> None:
        self.ledger = Ledger(Quota("session"))
        self.kept: list[str] = []
        self.lost: str | None = None
        self._turns: list[str] = []
        self._taken_in = 0  # how many of those runs have finished, and are counted here
        self._direct_calls = 0
        self._reseeds = False
        self._inputs: tuple[bytes, str] | None = None  # the last that the session was given, with their digest
        self._inputs_in_place = ""
        self._opened_with: Files | None = None
        self._uploads_in_place = 0

    async def wait(self, run_id: str, *, takes_turn: bool) -> None:
        """Wait until no earlier script is running, and take the turn if asked. Raises `Busy` or `StoreError`."""
        while not await with_store(self._store, self._advance, run_id, takes_turn):
            await anyio.sleep(0.02)

    def read(self) -> None:
        """Take in the runs that other processes have finished, and wait for none. Raises `StoreError`."""
        with suppress(Busy):
            self._advance("", False)

    def _advance(self, run_id: str, takes_turn: bool) -> bool:
        """Read what other processes have added, and say whether no script is ahead of this run."""
        with self._lock:
            if self._turns and self._note(len(self._turns) - 1).read() != self._turns[-1]:
                self._start_over()  # it was pruned or forgotten
            self._read_direct_calls()
            update_ledger(self._store, self.ledger)
            while True:
                while (later := self._note(len(self._turns)).read()) is not None:
                    self._turns.append(later)
                for turn in self._turns[self._taken_in :]:
                    if turn == run_id:
                        return True
                    if not self._read_run(turn):
                        return False
                if not takes_turn:
                    return True
                self._turns.append(self._note(len(self._turns)).write(run_id, self.owner))
                if self._turns[-1] == run_id:
                    return True

    def add_direct_call(self, run_id: str) -> None:
        """Have every process count a call that was made outside any script. Raises `StoreError`."""
        with self._lock:
            while self._note(f"call{self._direct_calls}").write(run_id, self.owner) != run_id:
                self._read_direct_calls()

    def _read_direct_calls(self) -> None:
        while run_id := self._note(f"call{self._direct_calls}").read():
            self._direct_calls += 1
            journal = Journal(self._store, run_id)
            if journal.load():
                self.ledger.add(journal.record)

    def _note(self, name: int | str) -> Note:
        return Note(self._store, self.key, name)

    def _read_run(self, run_id: str) -> bool:
        """Take a turn's run in, and say whether it is over. One whose host has died is ended here."""
        with Journal(self._store, run_id) as journal:
            if run_id == self._turns[-1] and not journal.claim():
                return False
            if not journal.load():
                self.lost = _GONE
                self._taken_in += 1
                return True
            if journal.end_if_cancelled():
                journal.write()
            if journal.record.state is RunState.PAUSED:
                raise Busy(run_id)
            if journal.record.state is RunState.RUNNING:
                journal.cut_short("The run lost its host, and its session went on without it")
                journal.write()
        self.take_in(journal.record)
        return True

    def take_in(self, record: Record) -> None:
        """Count a run that has finished and is stored, if its turn is the next."""
        with self._lock:
            if self._turns[self._taken_in : self._taken_in + 1] != [record.run_id]:
                return
            self._taken_in += 1
            self.ledger.add(record)
            entered = record.entered
            if entered is None:  # its script never came to a worker
                return
            if entered.afresh:
                self.kept = []
                self.lost = None
                self._inputs_in_place = ""
                self._uploads_in_place = 0
            if entered.inputs:
                self._inputs = entered.inputs, entered.inputs_digest
            self._reseeds = record.finished.trace is None
            if record.finished.trace:
                self.kept.append(record.run_id)
                self._inputs_in_place = entered.inputs_digest or self._inputs_in_place
                self._uploads_in_place += len(entered.uploads)

    def entry(self, handle: SessionHandle) -> Entered:
        """Return the entry with which a new script comes to the worker. Raises `StoreError`."""
        afresh = self.lost is not None or not self.kept
        if handle.files is not None and handle.files is not self._opened_with:
            self._uploads.open_with(handle.files)
            self._opened_with = handle.files
        uploads = tuple(each.digest for each in self._uploads.read(0 if afresh else self._uploads_in_place))
        inputs = (handle.inputs.payload, handle.inputs.digest) if handle.inputs else self._inputs
        if inputs and (afresh or inputs[1] != self._inputs_in_place):
            return Entered(afresh, self._reseeds, *inputs, uploads)
        return Entered(afresh, self._reseeds, None, "", uploads)

    async def uploads_for(self, record: Record) -> Files | None:
        """Return the uploads that came to the worker with a run's script. Raises `StoreError`."""
        if not record.entered or not record.entered.uploads:
            return None
        return await with_store(self._store, self._uploads.load, record.entered.uploads)

    def can_use(self, position: Position) -> bool:
        """Say whether a worker that stands there can catch up."""
        return self.lost is None and self.kept[position.scripts - 1 : position.scripts] == [position.run_id]

    async def catch_up(self, worker: Worker, position: Position | None) -> None:
        """Replay the scripts that the worker has not run, with no call and no event. Raises `Lost` or `StoreError`."""
        limits = self._settings.limits
        deadline = monotonic() + limits.wall_seconds
        for number, run_id in enumerate(self.kept[position.scripts if position else 0 :]):
            journal = await with_store(self._store, self._with_results, run_id)
            uploads = await self.uploads_for(journal.record)
            transcript = Transcript()
            conversation = Conversation(worker, limits, transcript)
            conversation.deadline = deadline
            try:
                await conversation.begin(job_for(journal.record, limits, recorded=True, uploads=uploads))
                ending = await Replay(journal.record, Delivery(journal, limits)).to_the_end(conversation)
                if trace_of(ending, transcript.text()) != journal.record.finished.trace:
                    raise Stopped(DIVERGED)
            except Stopped as stopped:
                if isinstance(stopped, WorkerStartError) and not number:
                    raise
                if stopped.failure is DIVERGED:
                    raise Lost("one of its earlier scripts gave another result when it was replayed") from None
                raise Lost(f"replaying its earlier scripts failed ({stopped.failure.problems[0].message})") from None

    def _with_results(self, run_id: str) -> Journal:
        journal = Journal(self._store, run_id)
        try:
            if not journal.load():
                raise LookupError(run_id)
            lend_results(self._store, journal.record)
        except LookupError:
            raise Lost(_GONE) from None
        if journal.record.finished.trace == NO_REPLAY:
            raise Lost("the memory store has dropped its earlier scripts' data for want of room")
        if journal.record.opened.packages != self._settings.packages:
            raise Lost("its earlier scripts ran with other packages")
        return journal


class Sessions:
    """The sessions that this process has used last. One that is dropped is read from the store again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.RLock()
        self._latest: OrderedDict[str, Session] = OrderedDict()

    def open(self, key: str, owner: str | None) -> Session:
        if isinstance(self._settings.store, MemoryStore):
            self._settings.store.open_sessions.add(family_of(key))
        with self._lock:
            session = self._latest.pop(key, None) or Session(self._settings, key, owner)
            self._latest[key] = session
            if len(self._latest) > _SESSIONS_KEPT:
                self._latest.popitem(last=False)
        session.is_open = True
        return session

    def close(self, key: str) -> None:
        """Let the memory store drop the session's results when it needs the room."""
        if isinstance(self._settings.store, MemoryStore):
            self._settings.store.open_sessions.discard(family_of(key))
        if session := self._latest.get(key):
            session.is_open = False

    def forget(self, owner: str) -> list[str]:
        """Drop an owner's sessions, and return their keys."""
        with self._lock:
            return [self._latest.pop(key).key for key, each in list(self._latest.items()) if each.owner == owner]
