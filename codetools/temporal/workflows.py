"""The workflows. They hold only opaque bytes, so that little can ever differ between a history and its replay.

The names here, the commands that these classes issue and their order are a stored format: recorded histories must
replay under every later release. `FORMAT` is the version of what the bytes hold.
"""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

FORMAT = 2
RUN, ASK, LINK, NOTES = "codetools.run", "codetools.ask", "codetools.link", "codetools.notes"
DRIVE, DESCRIBE, VALIDATE = "codetools:drive", "codetools:describe", "codetools:validate"
ADVANCE, ORDER, NOTE = "advance", "order", "note"
CANCEL = "cancel"  # the token of the order that cancels a run


def scripts_queue(task_queue: str) -> str:
    """Name the queue of the drivers. On the tools' own, they could take every slot and leave none for their calls."""
    return f"{task_queue}.scripts"


@workflow.defn(name=RUN, sandboxed=False)
class RunWorkflow:
    """Has one driver at a time carry out each order: first the script, and then each `resume`."""

    def __init__(self) -> None:
        self._orders: list[tuple[str, bytes]] = []
        self._epoch: list[int] = []
        self._status = "new"
        self._calls: dict[str, workflow.ActivityHandle[Any]] = {}

    @workflow.run
    async def run(self, first: bytes, heartbeat_seconds: float) -> None:
        self._orders.insert(0, ("drive", first))
        number = 0
        while number == 0 or self._status not in ("new", "finished"):
            await workflow.wait_condition(lambda: bool(self._orders))
            (token, order), number = self._orders.pop(0), number + 1
            await workflow.execute_activity(
                DRIVE,
                args=[first, order, number],
                activity_id=token,
                task_queue=scripts_queue(workflow.info().task_queue),
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
                retry_policy=RetryPolicy(timedelta(seconds=0.1), maximum_interval=timedelta(seconds=10)),
            )

    @workflow.signal(name=ORDER)
    def order(self, token: str, order: bytes) -> None:
        """Queue an order. Its driver's activity has the id `token`, by which its sender finds the outcome."""
        self._orders.append((token, order))

    @workflow.signal(name=ADVANCE)
    def advance(self, step: dict[str, Any], _journal: bytes, *inputs: bytes) -> None:
        """Start and cancel calls. The history keeps the journal's entries with them, so both happen or neither.

        A driver that has been replaced has a lower epoch than one that was heard from since, and is ignored.
        """
        if step["epoch"] < self._epoch:
            return
        self._epoch = step["epoch"]
        if step["status"] not in (None, self._status):
            self._status = step["status"]
            workflow.upsert_memo({"status": self._status})
        for call, given in zip(step["start"], inputs, strict=True):
            if call["id"] not in self._calls:
                self._calls[call["id"]] = handle = workflow.start_activity(
                    call["tool"],
                    given,
                    activity_id=call["id"],
                    task_queue=call["queue"],
                    schedule_to_start_timeout=timedelta(seconds=call["wait"]),
                    start_to_close_timeout=timedelta(seconds=call["run"]),
                    heartbeat_timeout=timedelta(seconds=call["heartbeat"]),
                    retry_policy=RetryPolicy(timedelta(seconds=0.1), maximum_attempts=call["attempts"]),
                )
                handle.add_done_callback(_forget)
        for call_id in step["cancel"]:
            if call_id in self._calls:
                self._calls[call_id].cancel()


def _forget(call: "asyncio.Future[Any]") -> None:
    """Mark a call's failure as seen. The driver reads its outcome from the history."""
    if not call.cancelled():
        call.exception()


@workflow.defn(name=ASK, sandboxed=False)
class AskWorkflow:
    """Puts a question that has no effect to a worker of some queue."""

    @workflow.run
    async def run(self, activity: str, queue: str, question: bytes, seconds: float) -> bytes:
        answer: bytes = await workflow.execute_activity(
            activity,
            question,
            task_queue=queue,
            schedule_to_close_timeout=timedelta(seconds=seconds),
            start_to_close_timeout=timedelta(seconds=min(seconds, 10)),
            retry_policy=RetryPolicy(timedelta(seconds=0.1)),
        )
        return answer


@workflow.defn(name=LINK, sandboxed=False)
class LinkWorkflow:
    """Does nothing. A closed run cannot be added to, so this one's id and memo say which run has retried it."""

    @workflow.run
    async def run(self) -> None:
        pass


@workflow.defn(name=NOTES, sandboxed=False)
class NotesWorkflow:
    """Does nothing, for ever. Its history holds a session's notes, which the retention period must not take."""

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.signal(name=NOTE)
    def note(self, _name: str, _value: bytes) -> None:
        """Take a note. The first of each name stands."""
