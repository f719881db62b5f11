"""`worker`: serves tools, and scripts, on a task queue."""

import asyncio
from datetime import timedelta
from typing import Any, Self

import temporalio.worker
from temporalio.client import Client

from codetools.api.create import create_code_tools
from codetools.api.wrapper import CodeTools, scope_of
from codetools.errors import DefinitionError
from codetools.runs.journal import is_durable
from codetools.temporal.calls import ToolActivities
from codetools.temporal.driver import Driver
from codetools.temporal.workflows import AskWorkflow, LinkWorkflow, NotesWorkflow, RunWorkflow, scripts_queue

WORKFLOWS = [RunWorkflow, AskWorkflow, LinkWorkflow, NotesWorkflow]


class Worker:
    """Temporal's workers for one task queue. Use `run` and `shutdown`, or `async with`."""

    def __init__(self, workers: list[temporalio.worker.Worker]) -> None:
        self._workers = workers

    async def run(self) -> None:
        """Serve until `shutdown` is called or this is cancelled."""
        async with asyncio.TaskGroup() as group:
            for each in self._workers:
                group.create_task(each.run())

    async def shutdown(self) -> None:
        """Hand the scripts to other workers, and let the calls under way finish."""
        await asyncio.gather(*(each.shutdown() for each in self._workers))

    async def __aenter__(self) -> Self:
        self._running = asyncio.create_task(self.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()
        await self._running


def worker(
    client: Client,
    tools: CodeTools | object,
    *,
    task_queue: str = "codetools",
    scripts: bool = True,
    heartbeat_seconds: float = 10,
    **options: Any,
) -> Worker:
    """Serve tools on a Temporal task queue. All the workers of one queue must have the same tools.

    Args:
        client: Its data converter, with any codec and external storage, must be that of every other client.
        tools: What `create_code_tools` takes, or a `CodeTools` with no store.
        task_queue: The queue. Scripts wait on one of this name followed by ".scripts".
        scripts: False serves only the tools, for a queue that `connect` names among its `tool_queues`.
        heartbeat_seconds: How long a worker may be silent before it counts as lost.
        **options: Those of `create_code_tools`, such as `limits`, `middleware`, `load_data` and `approve`.

    Returns:
        The worker, which does nothing until it is run.

    Raises:
        DefinitionError: A tool or an option cannot work.
    """
    if isinstance(tools, CodeTools) and (options or scope_of(tools).owner or scope_of(tools).session):
        raise DefinitionError("Give a CodeTools as create_code_tools made it, and set its options there.")
    if not isinstance(heartbeat_seconds, int | float) or not 1 <= heartbeat_seconds < 1e6:
        raise DefinitionError(f"heartbeat_seconds is {heartbeat_seconds!r}; make it 1 or more.")
    if "store" in options or (isinstance(tools, CodeTools) and is_durable(tools.store)):
        raise DefinitionError("Temporal keeps these runs itself; leave the store out.")
    shared = scope_of(tools if isinstance(tools, CodeTools) else create_code_tools(tools, **options)).shared
    served, limits = ToolActivities(client, shared, heartbeat_seconds), shared.settings.limits
    workers = [
        temporalio.worker.Worker(
            client,
            task_queue=task_queue,
            workflows=WORKFLOWS if scripts else [],
            activities=[served.describe, served.validate, served.call],
            max_concurrent_activities=shared.settings.max_workers * limits.max_concurrency,
            graceful_shutdown_timeout=timedelta(seconds=limits.tool_seconds),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=min(heartbeat_seconds, 5)),
        )
    ]
    if scripts:
        driver = Driver(client, task_queue, shared, heartbeat_seconds)
        workers.append(
            temporalio.worker.Worker(
                client,
                task_queue=scripts_queue(task_queue),
                activities=[driver.drive],
                max_concurrent_activities=shared.settings.max_workers,
            )
        )
    return Worker(workers)
