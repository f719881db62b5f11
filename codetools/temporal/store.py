"""The workflows of one task queue, seen as a `Store`."""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from codetools.integrations.loop import submit
from codetools.runs import entries
from codetools.runs.journal import Overtaken
from codetools.runs.stores import Claim, RunInfo, StoreError
from codetools.runs.stores.interface import check_status
from codetools.temporal.calls import NEEDS_STORAGE, largest_payload
from codetools.temporal.history import History, pack, unreachable
from codetools.temporal.workflows import CANCEL, LINK, NOTE, NOTES, ORDER, RUN
from codetools_sandbox import wire

T = TypeVar("T")


class Runs:
    """Lists and reads runs. Only a run's driver can write to it, and Temporal's retention deletes it."""

    def __init__(self, client: Client, task_queue: str) -> None:
        self._client = client
        self._task_queue = task_queue
        self._last_notes: History | None = None

    def claim(self, run_id: str) -> Claim | None:
        """Claim a note. Nobody waits for that, since the first to be written stands."""
        return _Claim(lambda added, _: _blocking(self._add_note(run_id, added[0]))) if "-" in run_id else None

    async def _add_note(self, note_id: str, value: bytes) -> None:
        relative, _, name = note_id.partition("-")
        if name == "cancelled":  # a run's driver sees this in its own history, and a paused run needs a driver to end
            with suppress(RPCError):  # it has just finished
                order = pack((("resume", {}), None, (), (), None))
                await self._client.get_workflow_handle(relative).signal(ORDER, args=[CANCEL, order])
            return
        if len(value) > largest_payload(self._client):
            raise StoreError(f"The file is too large. {NEEDS_STORAGE}")
        history = History(self._client, f"{relative}-notes")
        start: dict[str, Any] = {"start_signal": NOTE, "start_signal_args": [name, value]}
        await self._client.start_workflow(NOTES, id=history.run_id, task_queue=self._task_queue, **start)
        await history.read(until=lambda: name in history.notes)
        if history.notes.get(name) != value:
            raise Overtaken

    async def _read_note(self, note_id: str) -> list[bytes] | None:
        relative, _, name = note_id.partition("-")
        if name == "cancelled":
            return None
        history = self._last_notes
        if history is None or history.run_id != f"{relative}-notes" or name not in history.notes:
            history = History(self._client, f"{relative}-notes")
            with suppress(LookupError):
                await history.read()
            self._last_notes = history
        return [history.notes[name]] if name in history.notes else None

    def read(self, run_id: str) -> list[bytes] | None:
        if "-" in run_id:
            return _blocking(self._read_note(run_id))
        return _blocking(self._read(run_id, results=False))

    async def _read(self, run_id: str, *, results: bool) -> list[bytes] | None:
        history = History(self._client, run_id)
        try:
            await history.read()
        except LookupError:
            return None
        return await history.journal(results=results) or None

    def runs(self, status: str | None = None, limit: int = 100, *, owner: str | None = None) -> list[RunInfo]:
        """List runs from Temporal's visibility store, which may be a moment behind."""
        if status is not None:
            check_status(status)
        return _blocking(self._runs(status, limit, owner)) if limit > 0 else []

    async def _runs(self, status: str | None, limit: int, owner: str | None) -> list[RunInfo]:
        query = f"WorkflowType = '{RUN}'" + {None: "", "finished": " AND ExecutionStatus != 'Running'"}.get(
            status, _OPEN
        )
        found = []
        async for each in self._client.list_workflows(query):
            if each.task_queue != self._task_queue:  # another queue's memos may need another codec
                continue
            memo, created = await each.memo(), each.start_time.timestamp()
            state = "finished" if each.close_time else memo.get("status", "running")
            run = RunInfo(
                each.id, state, created, each.close_time.timestamp() if each.close_time else created, memo.get("owner")
            )
            if status in (None, run.status) and owner in (None, run.owner):
                found.append(run)
                if len(found) == limit:
                    break
        return sorted(found, key=lambda run: -run.created)

    def prune(self, older_than_seconds: float, *, paused: bool = False, owner: str | None = None) -> int:
        raise StoreError("Temporal deletes finished runs by itself. Set the namespace's retention period there.")

    def close(self) -> None:
        """Do nothing: the client is its owner's."""


@dataclass
class _Claim:
    write: Callable[[Sequence[bytes], str], None]

    def append(self, entries: Sequence[bytes], status: str) -> None:
        self.write(entries, status)

    def set_owner(self, owner: str) -> None:
        pass

    def release(self) -> None:
        pass


class WorkersRuns(Runs):
    """The runs as a worker needs them: with their results, and with links from finished ones to their retries."""

    def __init__(self, client: Client, task_queue: str) -> None:
        super().__init__(client, task_queue)
        self._links: dict[str, int] = {}  # how many each run had when it was read

    def claim(self, run_id: str) -> Claim | None:
        if "-" in run_id:
            return super().claim(run_id)
        if _blocking(self._is_driven(run_id)):
            return None
        return _Claim(lambda added, _: _blocking(self._link(run_id, added)))

    async def _is_driven(self, run_id: str) -> bool:
        known = await self._describe(run_id)
        return bool(known and not known.close_time and await known.memo_value("status", None) != "paused")

    def read(self, run_id: str) -> list[bytes] | None:
        return super().read(run_id) if "-" in run_id else _blocking(self._read_with_links(run_id))

    async def _read_with_links(self, run_id: str) -> list[bytes] | None:
        if (stored := await self._read(run_id, results=True)) is not None:
            for self._links[run_id] in count():
                if not (link := await self._describe(self._link_id(run_id))):
                    break
                stored.append(wire.encode(entries.as_tuple(entries.Retried((await link.memo())["retry"]))))
        return stored

    def _link_id(self, run_id: str) -> str:
        return f"{run_id}-retry-{self._links[run_id] + 1}"

    async def _link(self, run_id: str, added: Sequence[bytes]) -> None:
        """Only one workflow can have an id, so of two retries that race, one is refused."""
        [(_, retry)] = map(wire.decode, added)
        try:
            await self._client.start_workflow(
                LINK,
                id=self._link_id(run_id),
                task_queue=self._task_queue,
                memo={"retry": retry},
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            raise StoreError(f"Another retry of run {run_id} is still running.") from None

    async def _describe(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        try:
            return await self._client.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return None


class DriversRuns(WorkersRuns):
    """The store of one driver's engine, which also writes to the driver's own run."""

    def __init__(
        self,
        client: Client,
        task_queue: str,
        history: History,
        own: list[bytes],
        append: Callable[[Sequence[bytes], str], None],
    ) -> None:
        """`own` has the entries so far of the run whose `history` this is, and `append` takes its new ones."""
        super().__init__(client, task_queue)
        self._history = history
        self._own = own
        self._append = append

    def claim(self, run_id: str) -> Claim | None:
        return _Claim(self._append) if run_id == self._history.run_id else super().claim(run_id)

    def read(self, run_id: str) -> list[bytes] | None:
        if run_id == f"{self._history.run_id}-cancelled":
            return [wire.encode((entries.VERSION, True))] if CANCEL in self._history.notes else None
        return self._own or None if run_id == self._history.run_id else super().read(run_id)


_OPEN = " AND ExecutionStatus = 'Running'"


def _blocking(work: Coroutine[Any, Any, T]) -> T:
    try:
        return submit(work).result()
    except RPCError as error:
        raise unreachable(error) from error
