"""Starts, retries, resumes and cancels one wrapper's runs."""

import inspect
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import anyio

from codetools.errors import ToolError
from codetools.execution import approval, exposure, nested
from codetools.execution.context import NO_DATA, RunContext, Script, SessionHandle
from codetools.execution.driver import Services, unwritten
from codetools.execution.look_ahead import look_ahead
from codetools.execution.run import Approval, Called, DirectRun, Ground, Run, as_script, callers, outcome
from codetools.execution.script import PAUSE_KEPT_SECONDS, ScriptRun, worker_key
from codetools.execution.session import Busy, Session, Sessions
from codetools.execution.validation import changed_tool
from codetools.execution.workers import Kept, Workers
from codetools.observability.events import Event
from codetools.results.call import Answer
from codetools.results.failure import describe
from codetools.results.result import Result
from codetools.runs.chains import Chains, Unfinished, has_lost_its_session, lend_results, update_ledger
from codetools.runs.effects import Chain, Ledger
from codetools.runs.entries import VERSION, Continues, Exposed, Opened
from codetools.runs.journal import (
    Journal,
    cancellation,
    is_plausible,
    new_id,
    no_such_run,
    read,
    relative_of,
    with_store,
)
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import StoreError
from codetools.tools.arguments import Pinned
from codetools.tools.tool import Tool
from codetools_sandbox.host.conversation import Stopped
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import in_thread, require_task
from codetools_sandbox.language.source import extract_code
from codetools_sandbox.outcome import Failure

T = TypeVar("T")

_LEDGERS_KEPT = 1000

_NO_SUCH_RUN = (
    "Give the id from the failure's text. If this is that id, the run's calls may have been made all the same: "
    "check what was done before you write again."
)
_NOT_NOW = "Without retry_of, a script would repeat the calls that this run has made. Wait, or tell the user."


class Engine:
    """A `run_id` that a method takes for a new run comes from an idempotency key. If that run exists, it is taken up.

    Attributes:
        activity: Counts the runs that are under way.
    """

    def __init__(self, services: Services, workers: Workers, sessions: Sessions | None = None) -> None:
        self.services = services
        self.workers = workers
        self.activity = Activity()
        self._settings = services.settings
        self._store = services.settings.store
        self._chains = Chains(self._store)
        self._attempts = nested.Attempts(self._store)
        self._lock = threading.RLock()
        self._sessions = sessions or Sessions(services.settings)
        self._ledgers: OrderedDict[str, Ledger] = OrderedDict()  # of paused runs, which go on counting where they began

    async def execute(self, context: RunContext, script: Script, run_id: str | None = None) -> Result:
        """Run a script."""
        require_task()
        self.workers.wake_next(worker_key(context))
        relative = relative_of(context.session_key, script.retry_of) or self._enclosing_chain(context)
        with self.activity, Journal(self._store, run_id or new_id(relative)) as journal:
            if run_id and await self._claim_stored(journal):
                return await self._take_up(context, journal)
            session = self._sessions.open(context.session.key, context.owner) if context.session else None
            try:
                if session and any(_is_running_in(session, caller) for caller in callers.get()):
                    raise Stopped(
                        Failure.of("validation", "A tool cannot run a script in the session that is calling it")
                    )
                async with session.queue if session else nullcontext():
                    is_keyed = run_id is not None and context.key_from != "own"
                    return await self._execute(context, journal, script, session, is_keyed=is_keyed)
            except Stopped as refused:
                return self._refusal(context, journal, script, refused.failure)

    async def _execute(
        self, context: RunContext, journal: Journal, script: Script, session: Session | None, *, is_keyed: bool
    ) -> Result:
        """Open a run and perform it. Raises `Stopped` for one that is refused."""
        try:
            run = await self._open_script(context, journal, script, session, is_keyed=is_keyed)
        except BaseException as error:
            if journal.record.state is RunState.RUNNING and (isinstance(error, Stopped) or not context.outlasts_cancel):
                journal.cut_short("The run was stopped before its script began")
                with suppress(StoreError):
                    journal.close()
            raise
        return self._keep_ledger(run, await run.start())

    async def _open_script(
        self, context: RunContext, journal: Journal, script: Script, session: Session | None, *, is_keyed: bool
    ) -> ScriptRun:
        if refusal := journal.refusal(context.owner):
            raise Stopped(Failure.of("limit", refusal))
        source, failure = self._read_code(script.code)
        opened = self._opening(context, journal, is_keyed)._replace(
            code=source,
            seed=int.from_bytes(os.urandom(16)),
            inputs=script.inputs,
            files=script.files,
            packages=self._settings.packages,
            again=_read_again(context, script.again),
            session=context.session_key,
            dry_run=script.dry_run,
            looks_ahead=script.dry_run or (self._settings.look_ahead and not self.services.approver),
        )
        context = await self._with_data(context)
        await self._update_ledger(context)
        if session:
            await _wait_for(session, journal.run_id, takes_turn=False)
        if script.retry_of in (None, ""):
            ground = await self._open(context, journal, opened)
        else:
            ground = await self._open_retry(context, journal, opened, str(script.retry_of))
        if session:
            ground, failure = await self._take_turn(session, ground, failure)
        run = await self._script_run(ground, session)
        run.failure = failure
        return run

    async def _script_run(self, ground: Ground, session: Session | None) -> ScriptRun:
        await self._note_exposure(ground)
        run = ScriptRun(ground, self.workers, self._chains, session)
        if ground.journal.record.opened.looks_ahead:
            run.look_ahead = look_ahead
        return run

    async def _note_exposure(self, ground: Ground) -> None:
        """Add to a run's journal that its session or its chain is exposed. If the store cannot say, it may be."""
        context = ground.context
        if ground.journal.record.exposed or not (context.session or context.whole.has_untrusted):
            return
        try:
            why = await with_store(self._store, exposure.why_exposed, self._store, context)
        except StoreError:
            why = "The store could not say whether the session has read untrusted text"
        if why := why or ground.chain.exposed:
            ground.journal.add(Exposed(why))

    async def call(self, context: RunContext, request: Request, decided_by: Approval, run_id: str | None) -> Called:
        """Make a direct call. Raises `ToolError`, `ApprovalRequired` or `Deferred`."""
        require_task()
        relative = context.session_key or self._enclosing_chain(context)
        with self.activity, Journal(self._store, run_id or new_id(relative)) as journal:
            if run_id and await self._claim_stored(journal):
                result = await self._take_up(context, journal)
                return outcome(journal.record, result, request.keywords)
            outer = request.keywords.context if isinstance(request.keywords, Pinned) else None
            if outer and outer.approved and not self.services.approver:  # a person has seen this very call there
                decided_by = "granted"
            tool = context.catalog.tools.get(context.catalog.find(request.path) or "")
            session = None
            if context.session and tool is not None and tool.max_runs is not None:
                session = self._sessions.open(context.session.key, context.owner)
                await with_store(self._store, session.read)
                context = replace(context, ledger=session.ledger)
            is_stored = bool(run_id or session or (tool is not None and self._may_act_or_ask(tool)))
            run = await self._open_direct(context, journal, request, is_keyed=run_id is not None, is_stored=is_stored)
            try:
                return await run.call(request, decided_by)
            finally:
                self._keep_ledger(run, None)
                if session:
                    with anyio.CancelScope(shield=True):  # a cancelled call counts too
                        await with_store(self._store, session.add_direct_call, journal.run_id)

    def _may_act_or_ask(self, tool: Tool) -> bool:
        return bool(tool.needs_approval or tool.sends or not tool.read_only or self._settings.seal)

    async def _open_direct(
        self, context: RunContext, journal: Journal, request: Request, *, is_keyed: bool, is_stored: bool
    ) -> DirectRun:
        if is_stored and (refusal := journal.refusal(context.owner)):
            raise ToolError(f"The call was not made. {refusal}", kind="limit")
        await self._update_ledger(context)
        opened = self._opening(context, journal, is_keyed)
        opened = opened._replace(code=as_script(request) if is_stored else "", direct=True)
        ground = await self._open(await self._with_data(context), journal, opened, is_stored)
        await self._note_exposure(ground)
        return DirectRun(ground, is_stored=is_stored)

    async def resume(self, context: RunContext, run_id: str, answers: Mapping[str, Answer]) -> Result:
        """Go on with a run that has paused or has lost its host. Raises `LookupError` for one that is not visible."""
        require_task()
        key = "run", is_plausible(run_id) and run_id
        known = self.workers.cache.peek(key)
        if not known or not context.can_see(known.state.record):
            await self.read(context, run_id)
        with self.activity, Journal(self._store, run_id) as journal:
            await journal.wait_for_claim()
            if kept := self.workers.cache.take(key):
                with kept.state.journal:
                    if await self._can_go_on(kept, context, journal):
                        result = await self._resume_kept(context, kept, answers)
                        return approval.report_late(kept.state.record, answers, result)
            if not await with_store(self._store, journal.load):
                raise no_such_run(run_id)
            result = await self._resume(context, journal, answers)
            return approval.report_late(journal.record, answers, result)

    async def read(self, context: RunContext, run_id: str) -> Record:
        """Read a run. Raises `LookupError` for one that is not visible."""
        return await with_store(self._store, read, self._store, run_id, context.owner)

    def close_session(self, key: str) -> None:
        """Drop what this process holds of a session. The store still has it."""
        self._sessions.close(key)
        self.workers.cache.drop(lambda kept: kept.key == ("session", key))

    def forget(self, owner: str) -> None:
        """Drop what this process holds of an owner's runs and sessions."""
        self._chains.clear()
        for key in self._sessions.forget(owner):
            self.close_session(key)
        self.workers.cache.drop(lambda kept: kept.key == ("owner", owner) or isinstance(kept.state, ScriptRun))

    async def load_data(self, owner: str | None) -> object:
        """Return an owner's `CallContext.data`."""
        load = self._settings.load_data
        if owner is None or load is None:
            return None
        is_async = inspect.iscoroutinefunction(load)
        data = load(owner) if is_async else await self.services.threads.run(partial(load, owner))
        return await data if inspect.isawaitable(data) else data

    # Opening a run

    def _enclosing_chain(self, context: RunContext) -> str | None:
        siblings = self._attempts.running(context.owner)
        return siblings.chain if siblings else None

    async def _claim_stored(self, journal: Journal) -> bool:
        """Wait for whoever is driving the run, claim it, and say whether the store has it."""
        await journal.wait_for_claim()
        return await with_store(self._store, journal.load)

    async def _take_up(self, context: RunContext, journal: Journal) -> Result:
        """Go on with a stored run whose key has been sent again."""
        self._attempts.adopt(journal.record)
        return await self._resume(context, journal, {})

    async def _with_data(self, context: RunContext) -> RunContext:
        return replace(context, data=await self.load_data(context.owner)) if context.data is NO_DATA else context

    def _read_code(self, code: object) -> tuple[str, Failure | None]:
        limits = self._settings.limits
        if not isinstance(code, str):
            return "", Failure.of("validation", f"The script is {type(code).__name__}, not text", "Send Python source.")
        if len(code) > limits.max_code_chars:
            return "", Failure.of("limit", limits.exceeded("max_code_chars"))
        source = extract_code(code)
        if not source.strip():
            return "", Failure.of("validation", "The script is empty", "Send Python source, such as `return 1 + 1`.")
        return source, None

    def _opening(self, context: RunContext, journal: Journal, is_keyed: bool) -> Opened:
        who: dict[str, Any] = {"owner": context.owner, "filters": context.filters, "has_data": context.has_data}
        return Opened(
            VERSION, at=time.time(), chain=journal.run_id, is_keyed=is_keyed, seals=self._settings.seal, **who
        )

    async def _open(self, context: RunContext, journal: Journal, opened: Opened, is_stored: bool = True) -> Ground:
        """Open a run that is no retry. One that a tool starts continues those of that call's earlier attempts."""
        stands_alone = not is_stored or (opened.is_keyed and context.key_from == "caller")
        siblings = None if stands_alone else self._attempts.running(context.owner)
        if siblings is None:
            journal.add(opened)
            return Ground(self.services, context, journal, Chain())
        journal.add(opened._replace(chain=siblings.chain, attempt=siblings.attempt, lines=(journal.run_id,)))
        for run_id in await siblings.add(journal):
            journal.add(Continues(run_id))
        if journal.record.parents:
            await self._update_ledger(context)
        chain = await with_store(self._store, self._chains.before, journal.record)
        return Ground(self.services, context, journal, chain, siblings.slots)

    async def _open_retry(self, context: RunContext, journal: Journal, opened: Opened, named: str) -> Ground:
        """Open a run as the newest of a chain. Raises `Stopped`."""
        try:
            newest = await self._chains.join(named, context.owner, journal)
            if opened.files is None:
                opened = opened._replace(files=newest.opened.files)
            opened = self._attempts.as_retry(opened._replace(chain=newest.opened.chain), newest)
            journal.add(opened._replace(inputs=opened.inputs or newest.opened.inputs))
            journal.add(Continues(newest.run_id))
            shared = await self._attempts.rejoin(journal, is_retry=True)
            inherits = newest.grants and newest.run_id == named and not opened.dry_run
            if inherits and not await with_store(self._store, cancellation(self._store, named).read):
                for grant in newest.grants_in_force():
                    journal.add(grant._replace(after=-1))
            await journal.flush()
            chain = await with_store(self._store, self._chains.before, journal.record, newest)
        except LookupError as error:
            raise Stopped(Failure.of("validation", f"retry_of cannot be used: {error}", _NO_SUCH_RUN)) from None
        except (StoreError, Unfinished) as error:
            hint = f'{_NOT_NOW} Then send it again with retry_of="{named}"{" and its inputs" * bool(opened.inputs)}.'
            raise Stopped(Failure.of("validation", f"retry_of cannot be used: {error}", hint)) from None
        return Ground(self.services, context, journal, chain, shared)

    def _refusal(self, context: RunContext, journal: Journal, script: Script, failure: Failure) -> Result:
        """Return the result of a script that never became a run. Its id is the one that the next attempt must name."""
        error = describe(failure, "")
        run_id = str(script.retry_of) if is_plausible(script.retry_of) else journal.run_id
        result = Result(run_id, error=error, owner=context.owner, retry_with="")
        if observer := self._settings.watchers.observer(context.owner, context.listeners):
            observer.emit(Event("script_started", run_id, text=str(script.code)))
            observer.emit(Event("script_ended", run_id, result=result))
        return result

    # Sessions

    async def _take_turn(
        self, session: Session, ground: Ground, failure: Failure | None
    ) -> tuple[Ground, Failure | None]:
        """Store a new run, and make it the session's latest. Returns it with the session's ledger, or why it fails."""
        handle = ground.context.session
        try:
            if handle and handle.inputs:
                await in_thread(lambda: handle.inputs and handle.inputs.digest)
            await ground.journal.flush()
            await _wait_for(session, ground.journal.run_id, takes_turn=True)
        except StoreError as error:
            failure = unwritten(error)
        except Stopped as stopped:
            failure = stopped.failure
        return ground._replace(context=replace(ground.context, ledger=session.ledger)), failure

    # Resuming

    async def _resume(self, caller: RunContext, journal: Journal, answers: Mapping[str, Answer]) -> Result:
        record = journal.record
        undecided = approval.undecided(record, answers)
        if await with_store(self._store, journal.end_if_cancelled):
            await journal.flush()
        if record.state is RunState.FINISHED:
            return self._stored_result(record)
        context = self._context_of(record, caller)
        if obstacle := self._obstacle(context, record):
            for call, answer in undecided:  # it can always be denied, and otherwise stays as it is for another host
                if not approval.is_approval(answer):
                    journal.add(approval.entry_for(call.number, answer))
            left = record.unsettled()
            if has_lost_its_session(record) or not left or not all(call.is_denied for call in left):
                await journal.flush()
                return self._stored_result(record, obstacle)
        else:
            await approval.add(journal, undecided, context.catalog, self.services.validator)
        if record.state is RunState.PAUSED and not record.moving:
            await journal.flush()  # nothing can be made, and a replay would only come to the same pause
            return self._stored_result(record)
        try:
            return await self._replay(await self._with_data(context), journal)
        except Stopped as stopped:
            await journal.flush()
            return self._stored_result(record, stopped.failure)

    async def _replay(self, context: RunContext, journal: Journal) -> Result:
        """Go on with a run from its journal alone. Raises `Stopped` if what it stands on is gone."""
        record = journal.record
        session = self._sessions.open(record.opened.session, context.owner) if record.opened.session else None
        if session:
            await _wait_for(session, record.run_id, takes_turn=True)
            context = replace(context, ledger=session.ledger)
        try:
            await with_store(self._store, lend_results, self._store, record)
            chain = await with_store(self._store, self._chains.before, record)
        except LookupError as error:
            raise Stopped(Failure.of("crash", f"The run continues another that is gone: {error}")) from None
        ground = Ground(self.services, context, journal, chain, await self._attempts.rejoin(journal))
        if record.opened.direct:
            direct = DirectRun(ground)
            return self._keep_ledger(direct, await direct.resume())
        run = await self._script_run(ground, session)
        return self._keep_ledger(run, await run.start())

    async def _can_go_on(self, kept: Kept, caller: RunContext, claimed: Journal) -> bool:
        """Say whether a paused run's worker stands where the store says, with the same tools. If not, it is closed."""
        run: ScriptRun = kept.state
        context = self._context_of(run.record, caller)
        is_same = context.catalog is run.context.catalog and (run.session or context.ledger is run.context.ledger)
        is_ready = is_same and run.record.state is RunState.PAUSED and not self._lacks_data(context, run.record)
        try:
            if is_ready and kept.worker.is_waiting() and await with_store(self._store, run.journal.take_over, claimed):
                return True
        except BaseException:
            kept.worker.close()
            raise
        kept.worker.close()
        return False

    async def _resume_kept(self, caller: RunContext, kept: Kept, answers: Mapping[str, Answer]) -> Result:
        run: ScriptRun = kept.state
        try:
            context = await self._with_data(self._context_of(run.record, caller))
            await self._attempts.rejoin(run.journal)
            undecided = approval.undecided(run.record, answers)
            await approval.add(run.journal, undecided, context.catalog, self.services.validator)
        except BaseException:
            kept.worker.close()
            raise
        if not run.record.moving:
            await run.journal.flush()
            self.workers.cache.put(kept.key, kept.worker, run, PAUSE_KEPT_SECONDS)
            return self._stored_result(run.record)
        context = replace(context, ledger=run.context.ledger)
        await self._note_exposure(Ground(self.services, context, run.journal, run.driver.chain))
        return self._keep_ledger(run, await run.go_on(context, kept, [call for call, _ in undecided]))

    def _stored_result(self, record: Record, obstacle: Failure | None = None) -> Result:
        known = {"error": describe(obstacle, "")} if obstacle else {}
        return record.result(self._settings.limits.max_output_chars, **known)

    def _context_of(self, record: Record, caller: RunContext) -> RunContext:
        """Return the context in which a run goes on: its owner's, with no tool that it or its caller lacks."""
        filters = tuple(dict.fromkeys((*record.opened.filters, *caller.filters)))
        context = replace(caller, catalog=caller.whole.narrowed(filters), filters=filters)
        if caller.owner != record.opened.owner:
            context = replace(context, owner=record.opened.owner, data=NO_DATA, ledger=None)
        key = record.opened.session
        if key != caller.session_key:
            context = replace(context, session=SessionHandle(key) if key else None)
        return replace(context, ledger=context.ledger or self._ledgers.get(record.run_id))

    def _lacks_data(self, context: RunContext, record: Record) -> bool:
        return record.opened.has_data and not context.has_data and self._settings.load_data is None

    def _obstacle(self, context: RunContext, record: Record) -> Failure | None:
        """Say why the run cannot go on here, if that is so."""
        if has_lost_its_session(record):
            message = "The run's session was lost, and the run cannot go on without it"
            return Failure.of("crash", message, "Its pending calls were not made. It can be retried.")
        if not record.opened.direct and record.opened.packages != self._settings.packages:
            message = f"The run began with packages={list(record.opened.packages)}, and this host has others"
            return Failure.of("validation", message, "No new call was made. Resume it with the same packages.")
        if change := changed_tool(record, context.catalog):
            advice = "No new call was made. Deny its calls, or resume it with the tools as they were."
            return Failure.of("validation", change, advice)
        if self._lacks_data(context, record):
            advice = "No new call was made. Resume it from scoped(owner, data=...), or give the wrapper load_data."
            return Failure.of("validation", "The run began in a scope with data, and this resume has none", advice)
        return None

    async def _update_ledger(self, context: RunContext) -> None:
        if context.ledger and context.ledger.unfinished:
            with suppress(StoreError):  # the run will report it before any write
                await with_store(self._store, update_ledger, self._store, context.ledger)

    def _keep_ledger(self, run: Run, result: T) -> T:
        if run.context.ledger and not run.context.session:
            with self._lock:
                self._ledgers.pop(run.record.run_id, None)
                if run.record.state is not RunState.FINISHED:
                    self._ledgers[run.record.run_id] = run.context.ledger
                    run.context.ledger.unfinished.add(run.record.run_id)
                if len(self._ledgers) > _LEDGERS_KEPT:
                    self._ledgers.popitem(last=False)
        return result


class Activity:
    """Counts the runs that are inside this context manager, so that their store is not closed beneath them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._when_idle: list[Callable[[], None]] = []

    def when_idle(self, function: Callable[[], None]) -> None:
        """Call a function now, or once the runs that are under way have ended. No run starts during it."""
        with self._lock:
            if self._running:
                self._when_idle = [function]
            else:
                function()

    def __enter__(self) -> None:
        with self._lock:
            self._running += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running and self._when_idle:
                self._when_idle.pop()()


def _is_running_in(session: Session, caller: Record) -> bool:
    return caller.opened.session == session.key and caller.state is not RunState.FINISHED


async def _wait_for(session: Session, run_id: str, *, takes_turn: bool) -> None:
    """Wait for the session's earlier scripts. Raises `Stopped`."""
    try:
        await session.wait(run_id, takes_turn=takes_turn)
    except Busy as busy:
        message = f"The session's run {busy} awaits a person's approval"
        raise Stopped(Failure.of("validation", message, "The session takes no script until they decide.")) from None
    except StoreError as error:
        raise Stopped(Failure.of("crash", f"The session's store cannot be used: {error}")) from None


def _read_again(context: RunContext, words: Sequence[object]) -> tuple[str, ...]:
    """Return the tools that `again` names. Raises `Stopped`."""
    names = []
    for word in map(str, words):
        path = tuple(word.removeprefix("tools.").split("."))
        name = word if word in context.catalog.tools else context.catalog.find(path)
        if name is None:
            problem, hint = context.catalog.unknown(path)
            raise Stopped(Failure.of("validation", f"again cannot be used. {problem.removesuffix('.')}", hint))
        names.append(name)
    return tuple(names)
