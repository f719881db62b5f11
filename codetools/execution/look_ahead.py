"""Lets a copy of a paused run go on, to foresee the calls that will need approval. It makes reads, and no write.

A pause holds no process, so the copy is the run's own worker, with a record and a driver that nothing stores.
"""

import os
from dataclasses import replace

from codetools.execution.run import Ground
from codetools.execution.script import ScriptRun
from codetools.results.failure import describe
from codetools.runs import entries
from codetools.runs.effects import Ledger, Quota
from codetools.runs.journal import Journal
from codetools.runs.machine import Foresight
from codetools.runs.record import Record
from codetools.runs.stores import MemoryStore
from codetools_sandbox.host.conversation import Conversation, Stopped
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.outcome import Failure


async def look_ahead(run: ScriptRun, conversation: Conversation) -> None:
    """Add to a run's journal what it would ask about if it went on. Its worker is of no use afterwards."""
    journal = Journal(MemoryStore(), run.record.run_id)
    journal.record = run.record.copy(f"{run.record.run_id}-ahead{os.urandom(3).hex()}")
    quota = run.driver.quota
    ledger = Ledger(Quota(quota.extent, quota.counted()), dict(run.context.ledger.failed) if run.context.ledger else {})
    context = replace(run.context, ledger=ledger, shapes=None)
    ground = Ground(run.services, context, journal, run.driver.chain, machine=Foresight)
    ahead = ScriptRun(ground, run.workers, run.chains)
    ahead.driver.is_stored = False
    ahead.driver.cancellation = run.driver.cancellation
    conversation.transcript = Transcript()
    try:
        await ahead.take_over(run, conversation)
    except Stopped as stopped:
        ahead.failure = stopped.failure
    finally:
        ahead.driver.leave(ahead.driver.active)
    if journal.record.exposed and not run.record.exposed:
        run.journal.add(entries.Exposed(journal.record.exposed))
    _record_foreseen(run.journal, journal.record, ahead.driver.halt or ahead.failure)


def _record_foreseen(journal: Journal, ahead: Record, failure: Failure | None) -> None:
    record = journal.record
    known = {call.requested.sight: at for at, call in enumerate(record.foreseen)}
    expected = []
    for call in ahead.calls[len(record.calls) :]:
        if not call.asked:
            continue
        sight = call.requested.sight
        if sight not in known:
            known[sight] = len(record.foreseen)
            journal.add(entries.Foreseen(tuple(call.requested)))
        expected.append(known[sight])
    stopped = None
    if failure:
        error = describe(failure, record.opened.code)
        stopped = f"Looking ahead stopped{f' at line {error.line}' if error.line else ''}: {error.message:.300}"
    journal.add(entries.LookedAhead(tuple(expected), stopped))
