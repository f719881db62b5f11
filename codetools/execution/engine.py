"""Starts, retries and resumes runs, each on a worker from the pool."""

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeVar

import anyio

from codetools.execution import approval
from codetools.execution.quota import Tally
from codetools.execution.run import Run, callers
from codetools.execution.settings import Settings
from codetools.observability.events import logger
from codetools.results.failure import describe
from codetools.results.result import Result
from codetools.runs import journal
from codetools.runs.journal import Journal
from codetools.runs.record import VERSION, Effect, Record
from codetools.runs.stores import StoreError
from codetools.tools.catalog import Catalog
from codetools_sandbox.host import pool
from codetools_sandbox.host.conversation import Conversation, Stopped, WorkerStartError
from codetools_sandbox.host.tasks import Slots, in_thread, soon
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.language.source import extract_code
from codetools_sandbox.outcome import PROTECTIONS, Failure

T = TypeVar("T")

_ATTEMPTS = 3
_TALLIES_KEPT = 1000

_NO_SUCH_RUN = "Give the id from the failure's text, or leave retry_of out to make every call afresh."
_NOT_NOW = "Without retry_of, a script would repeat the calls that this run has made. Wait, or tell the user."

_warned = False


class _Unfinished(Exception):
    """The run may yet go on, so it cannot be retried."""


class Holder(Protocol):
    """A session, in whose worker a paused run waits."""

    async def carry_on(self, entries: Journal, stored: Record, decisions: Mapping[str, bool]) -> Result: ...


class Engine:
    def __init__(self, settings: Settings, max_workers: int) -> None:
        self.settings = settings
        self.pool = pool.shared
        self.slots = Slots(max_workers)
        self.held: dict[str, Holder] = {}
        self._tallies: dict[str, Tally] = {}  # of paused runs, which go on counting where they began

    async def execute(
        self, catalog: Catalog, code: object, retry_of: object, tally: Tally | None, entries: Journal | None = None
    ) -> Result:
        run = await self.open(catalog, code, retry_of, tally, entries)
        return await self.perform(run, self._alone)

    async def once(
        self, catalog: Catalog, run_id: str, tally: Tally | None, start: Callable[[Journal], Awaitable[Result]]
    ) -> Result:
        """Start the run of this id. If it has been started before, by any process, take that one up instead."""
        entries = Journal(self.settings.store, run_id)
        try:
            await self._claim(entries)
            try:
                record = await self.read(run_id)
            except LookupError:
                record = None
            return await (self._take_up(catalog, record, entries, {}, tally) if record else start(entries))
        finally:
            entries.release()

    async def open(
        self,
        catalog: Catalog,
        code: object,
        retry_of: object,
        tally: Tally | None,
        entries: Journal | None,
        *,
        in_session: bool = False,
    ) -> Run:
        """A new run, which has failed already if its input is no good."""
        entropy, limits = os.urandom(24), self.settings.limits
        entries = entries or Journal(self.settings.store, entropy[:8].hex())
        record = Record(entries.run_id, seed=int.from_bytes(entropy[8:]), in_session=in_session)
        failure = None
        if not isinstance(code, str):
            failure = Failure.of("validation", f"The script is {type(code).__name__}, not text", "Send Python source.")
        elif len(code) > limits.max_code_chars:
            failure = Failure.of("limit", limits.exceeded("max_code_chars"))
        elif not (source := extract_code(code)).strip():
            failure = Failure.of("validation", "The script is empty", "Send Python source, such as `return 1 + 1`.")
        else:
            record.code = source
        if retry_of not in (None, ""):
            try:
                record.inherited = await self._effects(retry_of)
            except (LookupError, StoreError, _Unfinished) as error:
                hint = _NO_SUCH_RUN if isinstance(error, LookupError) else _NOT_NOW
                failure = Failure.of("validation", f"retry_of cannot be used: {error}", hint)
        entries.add(("start", VERSION, record.code, record.seed, in_session, list(map(tuple, record.inherited))))
        run = Run(catalog, self.settings, record, entries, tally)
        run.failure = failure
        return run

    async def _effects(self, run_id: object) -> list[Effect]:
        record = await self.read(str(run_id))
        if await self._may_be_lost(record):
            entries = Journal(self.settings.store, record.run_id)
            try:
                if not await self.with_store(entries.claim):
                    raise _Unfinished(f"Run {record.run_id} is still running.")
                if await self._may_be_lost(record := await self.read(record.run_id)):
                    why = "The run lost its host or its session, and was retried"
                    await self.with_store(journal.cut_short, record, entries, why)
                    return record.effects()
            finally:
                entries.release()
        if record.status == "paused":
            raise _Unfinished(f"Run {record.run_id} has not failed: it awaits a person's approval.")
        return record.effects()

    async def _may_be_lost(self, record: Record) -> bool:
        """It is, unless someone holds its claim."""
        if record.status != "paused" or not record.in_session or record.run_id in self.held:
            return record.status == "running"
        presence = journal.presence(self.settings.store, record.run_id)
        try:
            return await self.with_store(presence.claim)
        finally:
            presence.release()

    async def read(self, run_id: str) -> Record:
        return await self.with_store(journal.read, self.settings.store, run_id)

    async def with_store(self, work: Callable[..., T], *arguments: Any) -> T:
        return await in_thread(work, *arguments) if journal.is_durable(self.settings.store) else work(*arguments)

    async def _claim(self, entries: Journal) -> None:
        while not await self.with_store(entries.claim):
            await anyio.sleep(0.02)  # someone else is carrying it on, and this will give their result

    async def perform(self, run: Run, converse: Callable[[Run], Awaitable[None]]) -> Result:
        run.announce()
        try:
            if not run.failure:
                await converse(run)
            if run.tally:
                self._keep_tally(run.record.run_id, run.tally if run.is_suspended else None)
        except Stopped as stopped:
            run.failure = stopped.failure
        except BaseException:
            run.failure = Failure.of("crash", "The run was cancelled by its host")
            await run.conclude()
            raise
        return await run.conclude()

    def _keep_tally(self, run_id: str, tally: Tally | None) -> None:
        self._tallies.pop(run_id, None)
        if tally:
            self._tallies[run_id] = tally
            for oldest in list(self._tallies)[:-_TALLIES_KEPT]:
                self._tallies.pop(oldest, None)

    async def _alone(self, run: Run) -> None:
        if callers.get():  # the script that called the tool holds a slot, and waits for this one
            return await self._on_a_fresh_worker(run)
        async with self.slots:
            await self._on_a_fresh_worker(run)

    async def _on_a_fresh_worker(self, run: Run) -> None:
        soon((await self.start(run)).worker.close)

    async def start(self, run: Run | None) -> Conversation:
        """Take a worker and run the script on it, if there is one. The worker is closed if anything goes wrong."""
        attempt = 0
        while True:
            attempt += 1
            try:
                worker = self.pool.take(self)
            except OSError as error:
                raise Stopped(Failure.of("crash", f"The sandbox could not start: {error}")) from None
            try:
                pool.busy.add(worker)
                conversation = Conversation(worker, self.settings.limits, run.transcript if run else Transcript())
                if not run or self.settings.required:
                    held = await conversation.greeting()
                    if run and (lacking := self.settings.required - held):
                        message = f"This machine lacks the required protection: {', '.join(sorted(lacking))}"
                        raise Stopped(Failure.of("crash", message, "`codetools doctor` on the host says more."))
                if run:
                    await conversation.begin(run.job())
                    await run.converse(conversation)
                return conversation
            except BaseException as error:
                worker.close()
                if not isinstance(error, WorkerStartError) or attempt == _ATTEMPTS:
                    raise
                self.pool.discard_spares()
            finally:
                pool.busy.discard(worker)
                _warn_once(worker)
                soon(self.pool.refill)

    async def isolation(self) -> set[str]:
        try:
            worker = (await self.start(None)).worker
        except Stopped as stopped:
            raise RuntimeError(describe(stopped.failure, "").detail) from None
        worker.close()
        return set(worker.protections)

    async def resume(self, catalog: Catalog, run_id: str, decisions: Mapping[str, bool], tally: Tally | None) -> Result:
        entries = Journal(self.settings.store, (await self.read(run_id)).run_id)
        try:
            await self._claim(entries)
            return await self._take_up(catalog, await self.read(run_id), entries, decisions, tally)
        finally:
            entries.release()

    async def _take_up(
        self, catalog: Catalog, record: Record, entries: Journal, decisions: Mapping[str, bool], tally: Tally | None
    ) -> Result:
        limit = self.settings.limits.max_output_chars
        journal.check_decisions(record, decisions)
        if record.status == "finished":
            return record.result(limit)
        if session := self.held.get(record.run_id):
            return await session.carry_on(entries, record, decisions)
        if obstacle := _obstacle(catalog, record):
            record.error = describe(obstacle, record.code)
            return record.result(limit)
        journal.add_decisions(record, entries, decisions)
        if record.status == "paused" and len(record.awaiting()) == sum(s.status == "pending" for s in record.steps):
            return record.result(limit)  # nothing was decided, so a replay would only come to the same pause
        tally = tally or self._tallies.get(record.run_id)
        return await self.perform(Run(catalog, self.settings, record, entries, tally), self._alone)

    def close(self) -> None:
        self.pool.leave(self)


def _obstacle(catalog: Catalog, record: Record) -> Failure | None:
    """Why the run cannot be resumed here. It stays as it is, so it can be resumed somewhere else."""
    if record.in_session:
        message = "The run's session was lost, or is in another process, and the run cannot go on without it"
        return Failure.of("crash", message, "Its pending calls were not made.")
    for step in record.steps:
        tool = catalog.tools.get(step.tool)
        if step.fingerprint and (not tool or approval.fingerprint(tool) != step.fingerprint):
            message = f"The tool {step.tool} {'has changed' if tool else 'is gone'} since the run called it"
            return Failure.of("validation", message, "No new call was made. Resume it with the tools as they were.")
    return None


def _warn_once(worker: pool.Worker) -> None:
    global _warned
    if not _warned and worker.protections and (lacking := PROTECTIONS - worker.protections):
        _warned = True
        logger.warning(
            "Scripts run here without %s. To refuse them instead, pass require_isolation=True.",
            ", ".join(sorted(lacking)),
        )
