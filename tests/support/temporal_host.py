"""A Temporal worker as a program, whose effects are lines in a file, and which can signal itself at any step.

    temporal_host.py ADDRESS QUEUE scripts|tools EFFECTS [STEP SIGNAL]

For a script's host, a step is the start or the end of a call. For a tool's, it is around the effect.
"""

import asyncio
import itertools
import os
import sys

from temporalio.client import Client

from codetools import Tool
from codetools.temporal import worker


async def main(address, queue, role, effects, fatal_step=-1, signal=0):
    steps = itertools.count()

    def step(*_):
        if next(steps) == int(fatal_step):
            os.kill(os.getpid(), int(signal))

    async def refund(order: int) -> int:
        step()
        with open(effects, "a") as file:
            file.write(f"{order}\n")
        step()
        return order

    def on_event(event):
        if event.call:
            step()

    tools, options = ([], {"on_event": on_event}) if role == "scripts" else ([Tool(refund)], {"scripts": False})
    async with worker(await Client.connect(address), tools, task_queue=queue, heartbeat_seconds=2, **options):
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
