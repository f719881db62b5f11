"""Serve tools, and run scripts, for a Temporal task queue.

  codetools worker --tools shop.py:tools --temporal localhost:7233
  codetools worker --tools billing.py:tools --temporal localhost:7233 --task-queue billing --no-scripts

The namespace, TLS and API key come from Temporal's own client configuration: its TEMPORAL_* variables or temporal.toml.
On SIGTERM or Ctrl-C, scripts pass to other workers, and the calls under way finish first.
"""

import argparse
import asyncio
import signal

from codetools.api.wrapper import CodeTools
from codetools.cli import options
from codetools.cli.terminal import UsageError, remark


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_tools(parser, required=True)
    options.add_temporal(parser, serves=True)
    parser.add_argument("--no-scripts", action="store_true", help="serve only the tools")


def run(arguments: argparse.Namespace) -> int:
    if arguments.temporal is None:
        raise UsageError("Give --temporal with the server's address, such as localhost:7233.")
    with options.open_local_tools(arguments) as tools:
        asyncio.run(_serve(tools, arguments))
    return 0


async def _serve(tools: CodeTools, arguments: argparse.Namespace) -> None:
    from codetools.temporal import worker

    client, loop, stop = await options.temporal_client(arguments.temporal), asyncio.get_running_loop(), asyncio.Event()
    for each in signal.SIGINT, signal.SIGTERM:
        signal.signal(each, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with worker(client, tools, task_queue=arguments.task_queue, scripts=not arguments.no_scripts):
        remark(f"Serving {len(tools.catalog)} tools on the task queue {arguments.task_queue}.")
        await stop.wait()
