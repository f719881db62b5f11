"""The activity that drives a run: the ordinary engine, with the history as its store and activities as its calls."""

import asyncio
from collections import OrderedDict
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError

from codetools.api.scope import Shared
from codetools.errors import DefinitionError, ToolError
from codetools.execution.approval import InvalidEdit
from codetools.execution.context import RunContext, Script, SessionHandle
from codetools.execution.engine import Engine
from codetools.execution.payloads import Inputs
from codetools.execution.run import Deferred, facts
from codetools.execution.session import Sessions
from codetools.execution.uploads import Files
from codetools.observability.events import logger
from codetools.results.call import Approve, Deny
from codetools.results.result import Result
from codetools.runs.effects import Failed, Ledger, Quota
from codetools.temporal import descriptions
from codetools.temporal.calls import heartbeating
from codetools.temporal.descriptions import Description
from codetools.temporal.history import History, pack, unpack
from codetools.temporal.relay import Relay
from codetools.temporal.store import DriversRuns, WorkersRuns
from codetools.temporal.validation import RemoteValidator
from codetools.temporal.workflows import DRIVE
from codetools.tools.arguments import Pinned
from codetools.tools.catalog import Catalog, Filter
from codetools_sandbox import wire
from codetools_sandbox.host.messages import Request

_CATALOGS_KEPT = 32

# What an order's sender is to raise, by name. Any other fault is logged here, and is a RuntimeError there.
REFUSALS: dict[str, type[Exception]] = {each.__name__: each for each in (InvalidEdit, LookupError, DefinitionError)}

Queues = tuple[tuple[str, str], ...]  # the other queues that have tools, each with the workflow that described it


class Order(NamedTuple):
    """What a driver is to do, and for whom. `work` is "execute", "call" or "resume", with its arguments."""

    work: tuple[Any, ...]
    owner: str | None
    filters: tuple[Filter, ...]
    queues: Queues
    counted: dict[str, Any] | None  # the counts of the agent run that it is part of
    failed: dict[str, Any] | None = None  # and the writes of that agent run's failed scripts
    session: tuple[str, float, bytes | None, Files | None] | None = None  # its key, idle seconds, inputs and files


class Report(NamedTuple):
    """What a driver says beside the journal: why the run could not go on or begin, and what to raise."""

    obstacle: Any
    refusal: tuple[str, str] | None


class Driver:
    """Runs the scripts of one task queue."""

    def __init__(self, client: Client, task_queue: str, shared: Shared, heartbeat_seconds: float) -> None:
        self._client, self._task_queue, self._shared = client, task_queue, shared
        self._heartbeat_seconds = heartbeat_seconds
        self._catalogs: OrderedDict[tuple[Catalog, Queues], Catalog] = OrderedDict()
        self._sessions = Sessions(replace(shared.settings, store=WorkersRuns(client, task_queue)))

    @activity.defn(name=DRIVE)
    async def drive(self, first: bytes, given: bytes, number: int) -> bytes:
        """Carry out an order. If this raises, Temporal has another driver do it, from the journal."""
        info = activity.info()
        history = History(self._client, str(info.workflow_id))
        relay = Relay(self._client, history, epoch := [number, info.attempt], self._task_queue, self._heartbeat_seconds)
        events = history.follow()
        async with heartbeating(self._heartbeat_seconds):
            if info.attempt > 1:  # the last driver may only be frozen, so shut it out before reading what it did
                await relay.send()
            if epoch != [1, 1]:
                async for _ in events:
                    if history.epoch >= epoch if info.attempt > 1 else info.activity_id in history.activities:
                        break
            work = self._carry_out(Order(*unpack(first)), Order(*unpack(given)), history, relay)
            return pack(await _while_alive(work, relay.listen(events), relay.keep_sending()))

    async def _carry_out(self, first: Order, order: Order, history: History, relay: Relay) -> Report:
        local, run_id = self._shared.engine(), history.run_id
        store = DriversRuns(self._client, self._task_queue, history, await history.journal(results=True), relay.append)
        settings = replace(self._shared.settings, store=store, load_data=None)  # the calls' own workers load it
        validator = RemoteValidator(
            local.services.threads, self._client, self._task_queue, settings.limits.tool_seconds, relay.room
        )
        services = local.services._replace(settings=settings, validator=validator, invoker=relay)
        engine = Engine(services, local.workers, self._sessions)
        counting = first if order.counted is None or order.owner != first.owner else order
        failed = {run_id: Failed(*each) for run_id, each in (first.failed or {}).items()}
        ledger = None if counting.counted is None else Ledger(Quota("agent run", counting.counted), failed)
        obstacle, refusal = None, None
        try:
            whole = await self._catalog(order.queues or first.queues)
            context = RunContext(whole.narrowed(order.filters), whole, order.owner, order.filters, ledger=ledger)
            if order.session:
                key, idle_seconds, inputs, files = order.session
                handle = SessionHandle(key, idle_seconds, Inputs(inputs) if inputs else None, files=files)
                context = replace(context, session=handle)
            if result := await _do(engine, context, run_id, order.work):
                obstacle = facts(result.error)
        except RPCError:
            raise
        except Exception as error:
            known = next((name for name, kind in REFUSALS.items() if type(error) is kind), None)
            if not known:
                logger.exception("Run %s could not be driven", run_id)
            refusal = (known, str(error)) if known else ("", f"The worker raised {error!r:.300}. Its log has more.")
        await relay.send()
        return Report(obstacle, refusal)

    async def _catalog(self, queues: Queues) -> Catalog:
        own = self._shared.catalog()
        if not queues:
            return own
        if (catalog := self._catalogs.get((own, queues))) is None:
            described = [await self._description(*each) for each in queues]
            tools = descriptions.remote_tools(described, own.given)
            catalog = self._catalogs[own, queues] = Catalog(tools, parse_json=own.parse_json)
            if len(self._catalogs) > _CATALOGS_KEPT:
                self._catalogs.popitem(last=False)
        return catalog

    async def _description(self, queue: str, workflow_id: str) -> Description:
        """Give what the client was told, so that a run does not depend on that queue's workers being up."""
        with suppress(RPCError, DefinitionError):  # the retention period has passed, or another release answered
            handles = map(self._client.get_workflow_handle, workflow_id.split(","))
            return descriptions.from_pages(queue, [(each.id, unpack(await each.result())) for each in handles])
        return await descriptions.fetch(
            self._client, self._task_queue, queue, self._shared.settings.limits.tool_seconds
        )


async def _do(engine: Engine, context: RunContext, run_id: str, work: tuple[Any, ...]) -> Result | None:
    match work:
        case "execute", *script:
            return await engine.execute(context, Script(*script), run_id)
        case "call", body, pinned, approval:
            path, _, sent = wire.decode(body)
            with suppress(ToolError, Deferred):  # the client reads these from the journal
                await engine.call(
                    context, Request(path, (), Pinned(sent, pinned) if pinned else sent, body), approval, run_id
                )
            return None
    answers = {
        key: Approve(detail, by=by, **dict(*standing)) if yes else Deny(detail, by=by)
        for key, (yes, detail, by, *standing) in work[1].items()
    }
    return await engine.resume(context, run_id, answers)


async def _while_alive(work: Coroutine[Any, Any, Report], *links: Coroutine[Any, Any, None]) -> Report:
    """Do the work, unless a link with the workflow breaks. The links end first, so a cancelled run sends nothing."""
    main, others = asyncio.create_task(work), [asyncio.create_task(each) for each in links]
    try:
        done, _ = await asyncio.wait([main, *others], return_when=asyncio.FIRST_COMPLETED)
        if main not in done:
            done.pop().result()
        return main.result()
    finally:
        for task in (*others, main):
            task.cancel()
        await asyncio.gather(main, *others, return_exceptions=True)
