"""Finds, links and reads the runs of a chain in a store.

Each run names those that it continues, and each is linked to the one that retried it. A retry always goes on from the
newest, whichever run it names, so no branch of a chain can miss what another has done.
"""

import threading
from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator, Sequence
from operator import itemgetter

from codetools.runs.effects import Chain, Ledger
from codetools.runs.entries import Retried
from codetools.runs.journal import Journal, no_such_run, read, with_store
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import Store

_CHAINS_KEPT = 256
_BYTES_KEPT = 64 * 2**20


class Unfinished(Exception):
    """The newest run of the chain may yet go on, so it cannot be retried."""


class Chains:
    """One wrapper's chains. The latest are kept, so that a retry reads one run and not all that came before it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, tuple[Chain, Sequence[str]]] = OrderedDict()  # each with its last runs' ids

    async def join(self, named: str, owner: str | None, retry: Journal) -> Record:
        """Make `retry` the newest run of the chain of `named`, and return the one before it.

        Raises `LookupError`, `StoreError` or `Unfinished`.
        """
        store = self._store
        await with_store(store, retry.claim)  # so that whoever follows the link to it finds it running
        run_id = named
        seen = {retry.run_id}
        while True:
            record = await with_store(store, read, store, run_id)
            if record.opened.owner != owner:
                raise no_such_run(named)
            seen.add(run_id)
            if following := self._shortcut(record, seen) or await with_store(store, _following, store, record, seen):
                run_id = following
                continue
            with Journal(store, run_id) as newest:
                await _claim_to_end(newest, record)
                await with_store(store, newest.load)
                if (newest.record.state, newest.record.retried_by) != (record.state, record.retried_by):
                    continue  # it has moved on before it was claimed
                if record.state is not RunState.FINISHED:
                    newest.cut_short("The run lost its host, and was retried")
                newest.add(Retried(retry.run_id))
                await with_store(store, newest.write)
                return newest.record

    def _shortcut(self, record: Record, seen: Container[str]) -> str | None:
        """Return a run that is known to be later in the same chain."""
        chain, last = self._kept.get(record.line, (None, ()))
        is_earlier = chain and len(last) == 1 and chain.runs.get(record.run_id) == record.opened.at
        return last[0] if is_earlier and last[0] not in seen else None

    def before(self, record: Record, newest: Record | None = None) -> Chain:
        """Return the calls of every run that this one continues. `newest` is its parent, if that has been read.

        Raises `LookupError` if one of them is gone, or `StoreError`.
        """
        key = record.line
        if key == record.run_id:  # the new scripts of a tool's call all continue the same runs
            key = record.opened.chain
        with self._lock:
            chain, last = self._kept.pop(key, (Chain(), ()))
        if any(self._was_replaced(run_id, chain) for run_id in last):
            chain, last = Chain(), ()
        if last != record.parents:
            if not newest or last != newest.parents or record.parents != [newest.run_id]:
                chain = Chain()
            for earlier in _oldest_first(_parents_first(self._store, record.parents, chain.runs, newest)):
                chain.extend(earlier)
        if record.carried:
            chain.extend(Record(record.run_id, carried=record.carried))
        elif record.parents:
            with self._lock:
                self._kept[key] = chain, list(record.parents)
                while len(self._kept) > _CHAINS_KEPT or sum(each.size for each, _ in self._kept.values()) > _BYTES_KEPT:
                    self._kept.popitem(last=False)
        return chain

    def _was_replaced(self, run_id: str, chain: Chain) -> bool:
        """Say whether one of a kept chain's runs has been deleted, or has given its id to another."""
        journal = Journal(self._store, run_id)
        return not journal.load() or journal.record.opened.at != chain.runs[run_id]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()


def _oldest_first(records: Iterable[Record]) -> list[Record]:
    """Sort runs by when they began, so that the calls of two runs that were joined stand in the order of time.

    They come with parents first, and stay so whatever their hosts' clocks said.
    """
    timed: dict[str, tuple[float, Record]] = {}
    for record in records:
        parents = [timed[run_id][0] for run_id in record.parents if run_id in timed]
        timed[record.run_id] = max([record.opened.at, *parents]), record
    return [record for _, record in sorted(timed.values(), key=itemgetter(0))]


def _parents_first(store: Store, run_ids: list[str], known: Container[str], newest: Record | None) -> Iterator[Record]:
    """Yield these runs and all that they continue, each after those that it continues, but for the `known` ones."""
    records = {newest.run_id: newest} if newest else {}
    stack = [(run_id, False) for run_id in reversed(run_ids)]
    visited = set()
    while stack:
        run_id, is_due = stack.pop()
        if is_due:
            yield records.pop(run_id)
        elif run_id not in known and run_id not in visited:
            visited.add(run_id)
            records[run_id] = records.get(run_id) or read(store, run_id)
            stack.append((run_id, True))
            stack += [(parent, False) for parent in reversed(records[run_id].parents)]


async def _claim_to_end(journal: Journal, record: Record) -> None:
    """Claim the newest run of a chain. Raises `Unfinished` if it may yet go on."""
    if record.state is RunState.FINISHED:
        await journal.wait_for_claim()
    elif record.state is RunState.PAUSED and not has_lost_its_session(record):
        raise Unfinished(f"Run {record.run_id} has not failed: it awaits a person's approval.")
    elif not await with_store(journal.store, journal.claim):
        raise Unfinished(f"Run {record.run_id} is still running.")


def has_lost_its_session(record: Record) -> bool:
    """Say whether the run made calls in a session that was never stored, so that it cannot be replayed."""
    return bool(record.opened.session and record.calls and not record.entered)


def _following(store: Store, record: Record, seen: Container[str]) -> str | None:
    """Return the id of the run that retried this one, unless that died before it could store or do anything."""
    run_id = record.retried_by
    if run_id is None or run_id in seen:
        return None
    with Journal(store, run_id) as following:
        if not following.load() and not following.claim():
            raise Unfinished(f"Run {run_id}, which is a retry of it, is still running.")
        if following.is_stored or following.load():
            return run_id
        if not following.durable:  # its host is this process, so the store has dropped it
            raise no_such_run(run_id)
    return None


def update_ledger(store: Store, ledger: Ledger) -> None:
    """Take in the ledger's runs that were cancelled, or were finished by another process. Raises `StoreError`."""
    for run_id in list(ledger.unfinished):
        journal = Journal(store, run_id)
        if not journal.load():
            ledger.unfinished.discard(run_id)
        elif journal.record.state is RunState.FINISHED and run_id in ledger.unfinished:
            ledger.add(journal.record)


def lend_results(store: Store, record: Record) -> None:
    """Give each of a stored run's reused calls the result of its source. Raises `LookupError` or `StoreError`."""
    runs = {record.run_id: record}
    for call in record.calls:
        if call.source and call.payload is None and not call.error:
            run_id, _, number = call.source.rpartition("-")
            if run_id not in runs:
                runs[run_id] = read(store, run_id)
            call.borrow(runs[run_id].calls[int(number) - 1].payload)
