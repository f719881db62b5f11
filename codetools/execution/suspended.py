"""Keeps, for a moment, the worker of a run that pauses again and again.

Each resume replays the run from its start, so a loop that is approved call by call would cost the square of its length.
The journal is whole all the same, and a worker that is dropped here only costs that replay.
"""

import threading
from typing import NamedTuple

from codetools.execution.context import RunContext
from codetools.execution.script import ScriptRun
from codetools.runs.record import Record
from codetools_sandbox.host.conversation import Conversation

KEPT_SECONDS = 5.0
_MOST = 8
_MOST_CPU_SECONDS = 1.0  # the kernel's limit on a worker's CPU time is not renewed by a resume


class Suspended(NamedTuple):
    run: ScriptRun
    conversation: Conversation

    def can_go_on(self, record: Record, context: RunContext) -> bool:
        """Say whether the worker lives, and stands where the store says, with the same tools and counts."""
        before = self.run.context
        is_same = record is self.run.record and context.catalog is before.catalog and context.quota is before.quota
        return is_same and self.conversation.worker.is_waiting()


class SuspendedRuns:
    """One wrapper's. Whoever takes a run must close its worker."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[Suspended, threading.Timer]] = {}

    def keep(self, run: ScriptRun, conversation: Conversation) -> None:
        """Keep a paused run's worker, or else close it."""
        if len(self._runs) >= _MOST or (conversation.worker.cpu_seconds() or 0.0) > _MOST_CPU_SECONDS:
            return conversation.worker.close()
        self.drop(run.record.run_id)
        timer = threading.Timer(KEPT_SECONDS, self.drop, [run.record.run_id])
        self._runs[run.record.run_id], timer.daemon = (Suspended(run, conversation), timer), True
        timer.start()

    def take(self, run_id: str) -> Suspended | None:
        if not (kept := self._runs.pop(run_id, None)):
            return None
        kept[1].cancel()
        return kept[0]

    def peek(self, run_id: object) -> ScriptRun | None:
        kept = self._runs.get(run_id) if isinstance(run_id, str) else None
        return kept[0].run if kept else None

    def drop(self, run_id: str) -> None:
        if suspended := self.take(run_id):
            suspended.conversation.worker.close()

    def close(self) -> None:
        for run_id in list(self._runs):
            self.drop(run_id)
