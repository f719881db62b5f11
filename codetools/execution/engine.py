"""Starts, retries and resumes one wrapper's runs."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from codetools.execution import decisions, direct, retries
from codetools.execution.activity import Activity
from codetools.execution.context import NO_DATA, RunContext
from codetools.execution.direct import Approval, Called, DirectRun
from codetools.execution.fingerprints import changed_tool
from codetools.execution.quota import Quota
from codetools.execution.run import Run
from codetools.execution.script import ScriptRun
from codetools.execution.services import Services
from codetools.execution.suspended import Suspended
from codetools.execution.workers import Workers
from codetools.results.call import Answer
from codetools.results.failure import describe
from codetools.results.result import Result
from codetools.runs.entries import VERSION, Effect, Opened, Retried
from codetools.runs.journal import Journal, no_such_run, read, with_store
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import StoreError
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import require_task
from codetools_sandbox.language.source import extract_code
from codetools_sandbox.outcome import Failure

if TYPE_CHECKING:
    from codetools.execution.session import SessionRunner

_QUOTAS_KEPT = 1000

_NO_SUCH_RUN = "Give the id from the failure's text, or leave retry_of out to make every call afresh."
_NOT_NOW = "Without retry_of, a script would repeat the calls that this run has made. Wait, or tell the user."


class Engine:
    """A `run_id` that a method takes for a new run comes from an idempotency key. If that run exists, it is taken up.

    Attributes:
        held: The session in whose worker each paused run waits, by the run's id.
    """

    def __init__(self, services: Services, workers: Workers) -> None:
        self.services, self.workers, settings = services, workers, services.settings
        self.held: dict[str, SessionRunner] = {}
        self._settings, self._store = settings, settings.store
        self._quotas: dict[str, Quota] = {}  # of paused runs, which go on counting where they began
        self.activity = Activity()

    async def execute(
        self,
        context: RunContext,
        code: object,
        retry_of: object = None,
        run_id: str | None = None,
        session: "SessionRunner | None" = None,
    ) -> Result:
        """Run a script, on a worker of its own or on a session's."""
        require_task()
        if not session:
            self.workers.wake_next(context.owner)
        with self.activity, Journal(self._store, run_id or os.urandom(8).hex()) as journal:
            if run_id and await self._claim_stored(journal):
                return await self._resume(context, journal, {})
            run = await self._open(await self._with_data(context), journal, code, retry_of, session is not None)
            result = await (session.execute(run) if session else run.perform(partial(self.workers.run_alone, run)))
            self._keep_quota(run)
            return result

    async def call(self, context: RunContext, request: Request, approval: Approval, run_id: str | None) -> Called:
        """Make a direct call. Raises `ToolError`, `ApprovalRequired` or `Deferred`."""
        require_task()
        with self.activity, Journal(self._store, run_id or os.urandom(8).hex()) as journal:
            if run_id and await self._claim_stored(journal):
                result = await self._resume(context, journal, {})
                return direct.outcome(journal.record, result, request.keywords)
            tool = context.catalog.tools.get(context.catalog.find(request.path) or "")
            code = direct.as_script(request) if run_id or (tool is not None and tool.needs_approval) else ""
            journal.add(Opened(VERSION, code, 0, False, [], context.owner, context.filters, direct=True))
            run = DirectRun(self.services, await self._with_data(context), journal, stored=run_id is not None)
            try:
                return await run.call(request, approval)
            finally:
                self._keep_quota(run)

    async def resume(self, context: RunContext, run_id: str, answers: Mapping[str, Answer]) -> Result:
        """Go on with a run that has paused or has lost its host. Raises `LookupError` for one that is not visible."""
        require_task()
        if not (known := self.workers.suspended.peek(run_id)) or not context.can_see(known.record):
            await self.read(context, run_id)
        with self.activity, Journal(self._store, run_id) as journal:
            await journal.wait_for_claim()
            suspended = self.workers.suspended.take(run_id)
            try:
                if not await with_store(self._store, journal.load, suspended and suspended.run.journal):
                    raise no_such_run(run_id)
                return await self._resume(context, journal, answers, suspended)
            finally:
                if suspended and self.workers.suspended.peek(run_id) is not suspended.run:
                    suspended.conversation.worker.close()

    async def read(self, context: RunContext, run_id: str) -> Record:
        """Read a run. Raises `LookupError` for one that is not visible."""
        record = await with_store(self._store, read, self._store, run_id)
        if not context.can_see(record):
            raise no_such_run(run_id)
        return record

    async def _claim_stored(self, journal: Journal) -> bool:
        """Wait for whoever is driving the run, claim it, and say whether the store has it."""
        await journal.wait_for_claim()
        return await with_store(self._store, journal.load)

    async def _with_data(self, context: RunContext) -> RunContext:
        return replace(context, data=await self.load_data(context.owner)) if context.data is NO_DATA else context

    async def load_data(self, owner: str | None) -> object:
        """Give an owner's `CallContext.data`."""
        if owner is None or (load := self._settings.load_data) is None:
            return None
        is_async = inspect.iscoroutinefunction(load)
        data = load(owner) if is_async else await self.services.threads.run(partial(load, owner))
        return await data if inspect.isawaitable(data) else data

    async def _open(
        self, context: RunContext, journal: Journal, code: object, retry_of: object, in_session: bool
    ) -> ScriptRun:
        """Give a new run, which has failed already if its input is no good."""
        source, failure = self._read_code(code)
        named = "" if retry_of in (None, "") else str(retry_of)
        inherited: list[Effect] = []
        refused, inputs = False, context.inputs
        if named:
            try:
                before = await retries.inherit(self._store, context, named, journal, self.held)
                inherited, inputs = before.effects(), inputs or before.opened.inputs
            except LookupError as error:
                failure, named = Failure.of("validation", f"retry_of cannot be used: {error}", _NO_SUCH_RUN), ""
            except (StoreError, retries.Unfinished) as error:
                hint = f'{_NOT_NOW} Then send it again with retry_of="{named}"{" and its inputs" * bool(inputs)}.'
                failure, refused = Failure.of("validation", f"retry_of cannot be used: {error}", hint), True
        seed, packages = int.from_bytes(os.urandom(16)), self._settings.packages
        owner, filters = context.owner, context.filters
        journal.add(
            Opened(VERSION, source, seed, in_session, inherited, owner, filters, inputs=inputs, packages=packages)
        )
        if refused:  # whoever names this run in its place is led to the chain
            journal.add(Retried(named))
        run = ScriptRun(self.services, context, journal)
        run.failure, run.retry_of = failure, named
        return run

    def _read_code(self, code: object) -> tuple[str, Failure | None]:
        limits = self._settings.limits
        if not isinstance(code, str):
            return "", Failure.of("validation", f"The script is {type(code).__name__}, not text", "Send Python source.")
        if len(code) > limits.max_code_chars:
            return "", Failure.of("limit", limits.exceeded("max_code_chars"))
        if not (source := extract_code(code)).strip():
            return "", Failure.of("validation", "The script is empty", "Send Python source, such as `return 1 + 1`.")
        return source, None

    async def _resume(
        self, caller: RunContext, journal: Journal, answers: Mapping[str, Answer], suspended: Suspended | None = None
    ) -> Result:
        record, max_chars = journal.record, self._settings.limits.max_output_chars
        decisions.check(record, answers)
        if record.state is RunState.FINISHED:
            return record.result(max_chars)
        context, session = self._context_of(record, caller), self.held.get(record.run_id)
        obstacle = None if session else self._obstacle(context, journal, answers)
        if not obstacle:
            await decisions.add(journal, answers, context.catalog, self.services.validator)
        if obstacle or (record.state is RunState.PAUSED and len(record.awaiting()) == len(record.unsettled())):
            await journal.flush()  # nothing can be made, and a replay would only come to the same pause
            return record.result(max_chars, error=obstacle and describe(obstacle, ""))
        context = await self._with_data(context)
        run: Run
        if session:
            return await session.resume(context, journal)
        if record.opened.direct:
            result = await (run := DirectRun(self.services, context, journal, stored=True)).resume()
        elif suspended and suspended.can_go_on(record, context):
            (run := suspended.run).journal.take_over(journal)
            run.context = context
            result = await run.perform(partial(self.workers.run_alone, *suspended))
        else:
            run = script = ScriptRun(self.services, context, journal)
            result = await script.perform(partial(self.workers.run_alone, script))
        self._keep_quota(run)
        return result

    def _context_of(self, record: Record, caller: RunContext) -> RunContext:
        """Give the context in which a run goes on: its owner's, with no tool that it or its caller lacks."""
        filters = tuple(dict.fromkeys((*record.opened.filters, *caller.filters)))
        context = replace(caller, catalog=caller.whole.narrowed(filters), filters=filters)
        if caller.owner != record.opened.owner:
            context = replace(context, owner=record.opened.owner, data=NO_DATA, quota=None)
        return replace(context, quota=context.quota or self._quotas.get(record.run_id))

    def _obstacle(self, context: RunContext, journal: Journal, answers: Mapping[str, Answer]) -> Failure | None:
        """Say why the run cannot go on here. It can always be denied, and otherwise stays as it is for another host."""
        record = journal.record
        if record.opened.in_session:
            message = "The run's session was lost, or is in another process, and the run cannot go on without it"
            obstacle = Failure.of("crash", message, "Its pending calls were not made.")
        elif not record.opened.direct and record.opened.packages != self._settings.packages:
            message = f"The run began with packages={list(record.opened.packages)}, and this host has others"
            obstacle = Failure.of("validation", message, "No new call was made. Resume it with the same packages.")
        elif change := changed_tool(record, context.catalog):
            advice = "No new call was made. Deny its calls, or resume it with the tools as they were."
            obstacle = Failure.of("validation", change, advice)
        else:
            return None
        decisions.add_unedited(journal, {key: each for key, each in answers.items() if not decisions.is_approval(each)})
        left = record.unsettled()
        return None if left and all(call.is_denied for call in left) and not record.opened.in_session else obstacle

    def _keep_quota(self, run: Run) -> None:
        if run.context.quota:
            self._quotas.pop(run.record.run_id, None)
            if run.record.state is not RunState.FINISHED:
                self._quotas[run.record.run_id] = run.context.quota
                for oldest in list(self._quotas)[:-_QUOTAS_KEPT]:
                    self._quotas.pop(oldest, None)
