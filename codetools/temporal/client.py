"""`connect`: a `CodeTools` whose scripts and calls run on Temporal's workers."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakKeyDictionary

from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from codetools.api.create import read_keep
from codetools.api.scope import Scope, Shared
from codetools.api.wrapper import CodeTools
from codetools.errors import DefinitionError, ToolError
from codetools.execution import approval
from codetools.execution.context import RunContext, Script, Settings
from codetools.execution.run import Approval, Called, outcome
from codetools.integrations.loop import on_asyncio
from codetools.results.call import Answer, Approve, Deny
from codetools.results.result import Error, Result
from codetools.runs import journal
from codetools.runs.effects import Quota
from codetools.runs.record import Record
from codetools.runs.states import RunState
from codetools.runs.stores import StoreError
from codetools.temporal import descriptions
from codetools.temporal.calls import NEEDS_STORAGE, largest_payload
from codetools.temporal.driver import REFUSALS, Order, Queues, Report
from codetools.temporal.history import History, pack, unreachable
from codetools.temporal.store import Runs
from codetools.temporal.workflows import ORDER, RUN
from codetools.tools.arguments import Pinned
from codetools.tools.catalog import Catalog
from codetools.tools.rendering import Renderer, dumped
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import Slots
from codetools_sandbox.limits import Limits

if TYPE_CHECKING:
    from codetools.discovery import Embed


async def connect(
    client: Client,
    task_queue: str = "codetools",
    *,
    tool_queues: Iterable[str] = (),
    keep: bool | Iterable[str] = True,
    embed: "Embed" = None,
    timeout: float = 30,
) -> CodeTools:
    """Give the tools that Temporal's workers serve. Limits, approval and middleware are the workers' own.

    Args:
        client: Its data converter, with any codec and external storage, must be that of the workers.
        task_queue: The queue whose workers run scripts.
        tool_queues: Other queues, whose workers' tools the scripts can call too.
        keep: As for `create_code_tools`.
        embed: As for `create_code_tools`. Search runs in this process.
        timeout: How many seconds to wait for each queue's workers to describe their tools.

    Returns:
        A `CodeTools` with the tools as they are now. Its scopes take no `data` and no `on_event`.

    Raises:
        DefinitionError: A queue has no worker, or two have a tool of one name.
        StoreError: Temporal cannot be reached.
    """
    queues = dict.fromkeys([task_queue, *([tool_queues] if isinstance(tool_queues, str) else tool_queues)])
    try:
        described = [await descriptions.fetch(client, task_queue, queue, timeout) for queue in queues]
    except TimeoutError as error:
        raise DefinitionError(f"{error}. Start one with `codetools worker`, or check the queue's name.") from None
    except RPCError as error:
        raise unreachable(error) from error
    catalog, facts = Catalog(descriptions.remote_tools(described, {}), embed), described[0].facts
    # Nothing here calls `approve`. It tells the SDK exports that the workers' function decides.
    settings = Settings(Limits(**facts["limits"]), Runs(client, task_queue), bool if facts["decides"] else None)
    settings = replace(settings, packages=tuple(facts["packages"]), seal=facts["seal"])  # for the description
    others = tuple((each.queue, each.workflow_id) for each in described[1:])
    remote = _Remote(client, task_queue, others, settings.limits, facts["heartbeat"])
    scope = Scope(Shared(catalog, settings, owns_store=False, remote=remote), key_space=ascii(task_queue))
    return CodeTools(scope, read_keep(keep, catalog))


class _Remote:
    """Gives a run's workflow an order, and follows its history until a driver has carried that out."""

    def __init__(self, client: Client, task_queue: str, queues: Queues, limits: Limits, heartbeat: float) -> None:
        self._client, self._task_queue, self._queues = client, task_queue, queues
        self._limits, self._heartbeat = limits, heartbeat
        self._turns: WeakKeyDictionary[Quota, Slots] = WeakKeyDictionary()

    async def execute(self, context: RunContext, script: Script, run_id: str | None) -> Result:
        code, retry_of = script[:2]
        script = script._replace(
            code=code[: self._limits.max_code_chars + 1] if isinstance(code, str) else dumped(code),
            retry_of=None if retry_of is None else str(retry_of)[:200],
            again=[str(name)[:200] for name in script.again[:1000]],
        )
        size = len(script.inputs or b"") + len(_session_inputs(context) or b"")
        for files in (script.files, context.session and context.session.files):
            size += sum(map(len, (files or {}).values()))
        if size > largest_payload(self._client) / 2.5:  # a driver gets the order twice
            raise ValueError(f"The inputs and files are too large. {NEEDS_STORAGE}")
        run_id = run_id or journal.new_id(journal.relative_of(context.session_key, retry_of))
        while True:
            _, result = await on_asyncio(self._perform(context, run_id, ("execute", *script)))
            if result:
                return result
            run_id = journal.keyed_id(run_id, None, None, "", run_id)  # an earlier sending under this key was refused

    async def call(self, context: RunContext, request: Request, decided_by: Approval, run_id: str | None) -> Called:
        if obstacle := _cannot_send(sent := request.keywords):
            raise ToolError(obstacle, kind="arguments")
        if len(request.body) > largest_payload(self._client) / 2:
            raise ToolError(f"The call was not made, since its arguments are too large. {NEEDS_STORAGE}", kind="limit")
        work = "call", request.body, sent.shown if isinstance(sent, Pinned) else None, decided_by
        record, result = await on_asyncio(self._perform(context, run_id or journal.new_id(), work))
        return outcome(record, result or _never_began(record), sent)

    async def resume(self, context: RunContext, run_id: str, answers: Mapping[str, Answer]) -> Result:
        approval.check_form(answers)
        await self.read(context, run_id)
        work = "resume", {key: _as_data(each) for key, each in answers.items()}
        record, result = await on_asyncio(self._perform(context, run_id, work))
        approval.undecided(record, answers)
        return approval.report_late(record, answers, result or _never_began(record))

    async def read(self, context: RunContext, run_id: str) -> Record:
        if not journal.is_plausible(run_id):
            raise journal.no_such_run(run_id)
        record = await on_asyncio(self._record(History(self._client, run_id), read=True))
        if not context.can_see(record):
            raise journal.no_such_run(run_id)
        return record

    async def _record(self, history: History, *, read: bool = False) -> Record:
        with suppress(LookupError):
            if read:
                await history.read()
            if stored := await history.journal(results=False):
                return journal.record_of(history.run_id, stored)
        raise journal.no_such_run(history.run_id)

    async def _perform(self, context: RunContext, run_id: str, work: tuple[Any, ...]) -> tuple[Record, Result | None]:
        """Have an order carried out. There is no result if the run's workflow had ended already, with no journal."""
        history = History(self._client, run_id)
        ledger = context.ledger
        async with AsyncExitStack() as stack:
            if ledger and any(tool.max_runs is not None for tool in context.catalog.tools.values()):
                # An agent run's counts travel with its runs, so those take turns.
                await stack.enter_async_context(self._turns.setdefault(ledger.quota, Slots(1)))
            order = Order(work, context.owner, context.filters, self._queues, None)
            if ledger:
                failed = {run_id: tuple(each) for run_id, each in ledger.failed.copy().items()}
                order = order._replace(counted=ledger.quota.counted(), failed=failed)
            if session := context.session:
                order = order._replace(
                    session=(session.key, session.idle_seconds, _session_inputs(context), session.files)
                )
            try:
                token = await self._send(history.run_id, order)
                await history.read(until=lambda: history.has_ended(token))
            except RPCError as error:
                raise unreachable(error) from error
            except LookupError:
                raise journal.no_such_run(history.run_id) from None
            report = Report(*(await history.result(token) or (None, None))[:2])
            if report.refusal:
                raise REFUSALS.get(report.refusal[0], RuntimeError)(report.refusal[1])
            record = journal.record_of(run_id, await history.journal(results=False))
            if ledger and record.opened.owner == context.owner:
                ledger.add(record)
        known: dict[str, Any] = {}
        if report.obstacle and record.state is not RunState.FINISHED:
            known["error"] = Error(*report.obstacle)
        if record.state is not RunState.NEW:
            return record, record.result(self._limits.max_output_chars, **known)
        if not known:
            return record, _never_began(record) if token == "drive" else None
        named = work[2] if journal.is_plausible(work[2]) else run_id
        return record, Result(named, owner=context.owner, retry_with="", **known)

    async def _send(self, run_id: str, order: Order) -> str:
        """Give the id of the activity that will carry the order out. For a run that exists, any order is a resume."""
        if order.work[0] != "resume":
            try:
                await self._client.start_workflow(
                    RUN,
                    args=[pack(order), self._heartbeat],
                    id=run_id,
                    task_queue=self._task_queue,
                    memo={"owner": order.owner},
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
                return "drive"
            except WorkflowAlreadyStartedError:
                order = order._replace(work=("resume", {}))
        token = f"resume-{os.urandom(8).hex()}"
        try:
            await self._client.get_workflow_handle(run_id).signal(ORDER, args=[token, pack(order)])
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # which it is once it has closed
                raise
        return token


def _session_inputs(context: RunContext) -> bytes | None:
    return context.session.inputs.payload if context.session and context.session.inputs else None


def _never_began(record: Record) -> NoReturn:
    raise StoreError(f"The workflow of run {record.run_id} was ended in Temporal before the run began.")


def _cannot_send(arguments: object) -> str | None:
    (renderer := Renderer(private=False)).render(arguments, None)
    fault = "one is a secret" if renderer.masked else renderer.fault
    return f"The arguments cannot be sent to a worker, since {fault}. Pass plain data." if fault else None


def _as_data(answer: Answer) -> tuple[Any, ...]:
    if isinstance(answer, Approve):
        if obstacle := _cannot_send(answer.arguments):
            raise approval.InvalidEdit(obstacle)
        return (
            True,
            dumped(answer.arguments),
            answer.by,
            {"more": answer.more, "within": answer.within and dict(answer.within)},
        )
    return (False, answer.reason, answer.by) if isinstance(answer, Deny) else (answer, None, None)
