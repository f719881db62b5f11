"""The runs that a tool starts. They belong to its call, so they repeat no write when that call is made again."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count

import anyio

from codetools.observability.events import logger
from codetools.runs.effects import digest
from codetools.runs.entries import Opened, Slot
from codetools.runs.journal import Journal, Note, with_store
from codetools.runs.machine import held_slots
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import Store, StoreError

_REPLACED = "The call that began this run was made again, and goes on in another run"


@dataclass(slots=True)
class Siblings:
    """The runs that one attempt at a call has started for one owner.

    Attributes:
        chain: The name of their chain, which is the same in every attempt.
        holders: The slots that their calls hold.
        spared: The unfinished runs of earlier attempts that this one may yet take up by their keys.
    """

    chain: str
    holders: dict[Slot, str] = field(default_factory=dict)
    run_ids: set[str] = field(default_factory=set)
    spared: dict[str, Store] = field(default_factory=dict)

    def enroll(self, store: Store, record: Record) -> list[str]:
        """List a new run under the call, and return the ids of the runs of earlier attempts. Raises `StoreError`."""
        self.run_ids.add(record.run_id)
        earlier = []
        for number in count():
            run_id = Note(store, self.chain, number).write(record.run_id, record.opened.owner)
            if run_id == record.run_id:
                break
            if run_id not in self.run_ids and Journal(store, run_id).load():
                earlier.append(run_id)
        return earlier

    def take_up(self, record: Record) -> None:
        """Count an earlier attempt's run as this attempt's own, since its idempotency key has been sent again."""
        if record.opened.chain == self.chain:
            self.run_ids.add(record.run_id)
            self.spared.pop(record.run_id, None)
            self.holders.update(held_slots(record))

    async def supersede(self, store: Store, run_id: str, by: Opened) -> None:
        """Wait for an earlier attempt's run, and end it, so that only one of the two can go on."""
        with Journal(store, run_id) as earlier:
            await earlier.wait_for_claim()
            if not await with_store(store, _load_unfinished, earlier) or run_id in self.run_ids:
                return
            before = earlier.record.opened
            if before.is_keyed and (before.code, before.inputs) != (by.code, by.inputs):
                self.spared[run_id] = store
                return
            earlier.cut_short(_REPLACED)
            await earlier.flush()


@dataclass(slots=True)
class Enclosing:
    """One attempt at a write, whose tool may start runs."""

    key: str
    is_open: bool = True  # a task that the tool leaves behind keeps its context
    by_owner: dict[str | None, Siblings] = field(default_factory=dict)

    async def close(self) -> None:
        """End the attempt, and the earlier attempts' runs that it has continued and not taken up."""
        self.is_open = False
        for each in list(self.by_owner.values()):
            for run_id, store in list(each.spared.items()):
                with anyio.CancelScope(shield=True):
                    await with_store(store, _end, store, run_id)


enclosing: ContextVar[Enclosing | None] = ContextVar("enclosing", default=None)


def siblings(owner: str | None) -> Siblings | None:
    """Return an owner's runs within the write whose tool is running, or None outside any."""
    within = enclosing.get()
    if within is None or not within.is_open:
        return None
    return within.by_owner.setdefault(owner, Siblings(digest(f"{within.key} {owner!a}")))


def _load_unfinished(journal: Journal) -> bool:
    return journal.load() and journal.record.state is not RunState.FINISHED


def _end(store: Store, run_id: str) -> None:
    """End a run that has no host. It never raises, since the enclosing write has been made."""
    try:
        with Journal(store, run_id) as journal:
            if journal.claim() and _load_unfinished(journal):
                journal.cut_short(_REPLACED)
                journal.write()
    except StoreError as error:
        logger.error("Run %s has been replaced, and could not be ended: %s", run_id, error)
