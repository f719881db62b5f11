"""A store in this process's memory, which refuses new runs sooner than it forgets what must not be repeated."""

import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from itertools import islice
from typing import Self

from codetools.runs.stores.claims import HeldClaim
from codetools.runs.stores.forks import ForkSafe
from codetools.runs.stores.interface import (
    LASTING_NOTE,
    NOTE,
    STATUSES,
    Claim,
    RunInfo,
    check_status,
    cutoff,
    family_of,
)

BULKY = 2000  # bytes

_ROW_BYTES = 400  # what a run takes beside its entries
_UNFINISHED = ("running", "paused")


class Worth(IntEnum):
    """What is lost if a finished run is forgotten."""

    NOTHING = 0  # it wrote nothing, and nothing refers to it
    HISTORY = 1  # it succeeded, so nobody has been told to retry it
    SAFETY = 2  # an idempotency key, or writes that a retry must not repeat


class Batch(bytes):
    """Entries that say what their run is worth, and can be made again without their bulky results."""

    worth: Worth
    slimmed: Callable[[bytes], bytes] | None = None

    def __new__(cls, entries: bytes, worth: Worth) -> Self:
        batch = super().__new__(cls, entries)
        batch.worth = worth
        return batch


@dataclass(slots=True)
class _Run:
    owner: str | None
    created: float
    updated: float = 0.0
    status: str = NOTE
    entries: list[bytes] = field(default_factory=list)


@dataclass(slots=True)
class _Family:
    run_ids: list[str] = field(default_factory=list)
    unfinished: int = 0
    worth: Worth = Worth.NOTHING


@dataclass(slots=True)
class _Account:
    """One owner's families. Each queue has the least recently changed first."""

    size: int = 0
    paused: int = 0
    families: dict[str, _Family] = field(default_factory=dict)
    bulky: OrderedDict[str, None] = field(default_factory=OrderedDict)
    by_worth: dict[Worth, OrderedDict[str, None]] = field(default_factory=lambda: {w: OrderedDict() for w in Worth})


class MemoryStore(ForkSafe):
    """Keeps runs in memory, within bounds that hold for each owner.

    Args:
        max_runs: How many runs may await a decision, and how many that wrote nothing are kept.
        max_bytes: Past this, finished runs lose their bulky results, and then those that succeeded with no idempotency
            key are forgotten. If that is not enough, the owner's next run is refused.
    """

    def __init__(self, max_runs: int = 1000, max_bytes: int = 256 * 2**20) -> None:
        if max_runs < 1 or max_bytes < 1:
            raise ValueError(f"max_runs is {max_runs} and max_bytes is {max_bytes}. Make both 1 or more.")
        self._max_runs = max_runs
        self._max_bytes = max_bytes
        self._runs: dict[str, _Run] = {}
        self._accounts: dict[str | None, _Account] = {}
        self._claimed: set[str] = set()
        self._claims: set[HeldClaim] = set()
        self.open_sessions: set[str] = set()  # families of which nothing is dropped
        super().__init__()

    def claim(self, run_id: str) -> Claim | None:
        with self.mutex:
            if run_id in self._claimed:
                return None
            self._claimed.add(run_id)
            return HeldClaim(run_id, partial(self._append, run_id), partial(self._unlock, run_id), self._claims)

    def read(self, run_id: str) -> list[bytes] | None:
        with self.mutex:
            return list(self._runs[run_id].entries) if run_id in self._runs else None

    def length(self, run_id: str) -> int:
        """Count the run's entries."""
        with self.mutex:
            return len(self._runs[run_id].entries) if run_id in self._runs else 0

    def runs(self, status: str | None = None, limit: int = 100, *, owner: str | None = None) -> list[RunInfo]:
        if status is not None:
            check_status(status)
        wanted = STATUSES if status is None else (status,)
        with self.mutex:
            listed = (
                RunInfo(run_id, run.status, run.created, run.updated, run.owner)
                for run_id, run in reversed(self._runs.items())
                if run.status in wanted and owner in (None, run.owner)
            )
            return list(islice(listed, max(limit, 0)))

    def prune(self, older_than_seconds: float, *, paused: bool = False, owner: str | None = None) -> int:
        before = cutoff(older_than_seconds)
        statuses: Counter[str] = Counter()
        with self.mutex:
            claimed = set(map(family_of, self._claimed))
            for account in [each for whose, each in self._accounts.items() if owner in (None, whose)]:
                for name, family in list(account.families.items()):
                    runs = [self._runs[run_id] for run_id in family.run_ids]
                    is_old = all(run.updated <= before for run in runs)
                    if is_old and name not in claimed and (paused or not family.unfinished):
                        statuses.update(run.status for run in runs)
                        self._forget(account, name)
            self._accounts = {whose: each for whose, each in self._accounts.items() if each.families}
        return statuses.total() - statuses[NOTE]

    def close(self) -> None:
        for claim in list(self._claims):
            claim.release()

    def in_child(self) -> None:
        self._claimed.clear()

    def refusal(self, owner: str | None, *, pausing: bool = False) -> str | None:
        """Say why the owner cannot begin another run, or pause one, if that is so."""
        remedy = "The host can prune the store, raise MemoryStore({}=...), or give the wrapper a database."
        with self.mutex:
            account = self._accounts.get(owner)
            if account is None:
                return None
            if pausing and account.paused >= self._max_runs:
                return f"{account.paused:,} runs await a decision already. Decide those first. " + remedy.format(
                    "max_runs"
                )
            self._make_room(account)
            if not pausing and account.size > self._max_bytes:
                what = "paused runs, open sessions, and writes that must not be repeated"
                return f"The memory store is full of {what}. {remedy.format('max_bytes')}"
        return None

    def _append(self, run_id: str, entries: Sequence[bytes], status: str, owner: str | None) -> None:
        now = time.time()
        size = sum(map(len, entries))
        with self.mutex:
            is_new = run_id not in self._runs
            run = self._runs.setdefault(run_id, _Run(owner, now))
            before = run.status
            run.status = status
            run.updated = now
            run.entries += entries
            if status == LASTING_NOTE:
                return
            account = self._accounts.get(run.owner) or self._accounts.setdefault(run.owner, _Account())
            name = family_of(run_id)
            family = account.families.get(name) or account.families.setdefault(name, _Family())
            family.run_ids += [run_id] * is_new
            family.unfinished += (status in _UNFINISHED) - (before in _UNFINISHED)
            account.paused += (status == "paused") - (before == "paused")
            account.size += size + _ROW_BYTES * is_new
            account.by_worth[family.worth].pop(name, None)
            family.worth = max([family.worth, *(each.worth for each in entries if type(each) is Batch)])
            account.by_worth[family.worth][name] = None
            if size > BULKY:
                account.bulky[name] = None

    def _unlock(self, run_id: str) -> None:
        with self.mutex:
            self._claimed.remove(run_id)
            if run_id in self._runs and (account := self._accounts.get(self._runs[run_id].owner)):
                self._make_room(account)

    def _make_room(self, account: _Account) -> None:
        worthless = account.by_worth[Worth.NOTHING]
        for name in self._idle(account, worthless, lambda: len(worthless) > self._max_runs):
            self._forget(account, name)
        if account.size <= self._max_bytes:
            return

        def is_over() -> bool:
            return account.size > self._max_bytes

        for name in self._idle(account, account.bulky, is_over):
            self._slim(account, name)
        for worth in (Worth.NOTHING, Worth.HISTORY):
            for name in self._idle(account, account.by_worth[worth], is_over):
                self._forget(account, name)

    def _idle(self, account: _Account, queue: OrderedDict[str, None], goes_on: Callable[[], bool]) -> Iterator[str]:
        """Yield a queue's families that nothing is using, while `goes_on`. The caller takes each off the queue."""
        while goes_on():
            busy = set(map(family_of, self._claimed))
            idle = (name for name in queue if name not in busy and name not in self.open_sessions)
            name = next((name for name in idle if not account.families[name].unfinished), None)
            if name is None:
                return
            yield name

    def _slim(self, account: _Account, name: str) -> None:
        del account.bulky[name]
        for run_id in account.families[name].run_ids:
            entries = self._runs[run_id].entries
            account.size -= sum(map(len, entries))
            entries[:] = [each.slimmed(each) if type(each) is Batch and each.slimmed else each for each in entries]
            account.size += sum(map(len, entries))

    def _forget(self, account: _Account, name: str) -> None:
        family = account.families.pop(name)
        account.bulky.pop(name, None)
        del account.by_worth[family.worth][name]
        for run in map(self._runs.pop, family.run_ids):
            account.size -= sum(map(len, run.entries)) + _ROW_BYTES
            account.paused -= run.status == "paused"
