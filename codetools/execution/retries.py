"""Finds what a retry must not repeat.

The runs of a retry chain are linked from the oldest to the newest, and each inherits the effects of all before it. A
retry always goes on from the newest, whichever run it names, so no branch of a chain can miss what another has done.
"""

from collections.abc import Container

from codetools.execution.context import RunContext
from codetools.runs.entries import Retried
from codetools.runs.journal import Journal, no_such_run, presence, read, with_store
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import Store


class Unfinished(Exception):
    """The newest run of the chain may yet go on, so it cannot be retried."""


async def inherit(store: Store, context: RunContext, named: str, retry: Journal, held: Container[str]) -> Record:
    """Make `retry` the newest run of the chain of `named`, and give the one before it, which has the chain's effects.

    `held` has the runs that wait in this wrapper's sessions. Raises `LookupError`, `StoreError` or `Unfinished`.
    """
    await with_store(store, retry.claim)  # so that whoever follows the link to it finds it running
    run_id, seen = named, {retry.run_id}
    while True:
        record = await with_store(store, read, store, run_id)
        if record.opened.owner != context.owner:
            raise no_such_run(named)
        seen.add(run_id)
        if following := await with_store(store, _following, store, record, seen):
            run_id = following
            continue
        with Journal(store, run_id) as newest:
            if record.state is RunState.FINISHED:
                await newest.wait_for_claim()
            elif record.state is RunState.PAUSED and not await _has_lost_its_session(store, record, held):
                raise Unfinished(f"Run {run_id} has not failed: it awaits a person's approval.")
            elif not await with_store(store, newest.claim):
                raise Unfinished(f"Run {run_id} is still running.")
            await with_store(store, newest.load)
            if (newest.record.state, newest.record.retried_by) != (record.state, record.retried_by):
                continue  # it has moved on before it was claimed
            if record.state is not RunState.FINISHED:
                newest.cut_short("The run lost its host or its session, and was retried")
            newest.add(Retried(retry.run_id))
            await with_store(store, newest.write)
            return newest.record


def _following(store: Store, record: Record, seen: Container[str]) -> str | None:
    """Give the id of the run that retried this one, unless that died before it could store or do anything."""
    if (run_id := record.retried_by) is None or run_id in seen:
        return None
    with Journal(store, run_id) as following:
        if not following.load() and not following.claim():
            raise Unfinished(f"Run {run_id}, which is a retry of it, is still running.")
        if following.is_stored or following.load():
            return run_id if record.was_refused or not following.record.was_refused else None
        if record.was_refused or not following.durable:  # the run did not die, so the store has dropped it
            raise no_such_run(run_id)
    return None


async def _has_lost_its_session(store: Store, record: Record, held: Container[str]) -> bool:
    if not record.opened.in_session or record.run_id in held:
        return False
    with presence(store, record.run_id) as session:
        return await with_store(store, session.claim)
