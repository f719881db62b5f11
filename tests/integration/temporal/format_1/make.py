"""Made run.json, the history of a run that paused, was resumed, cancelled a call and finished. Give a server's address.

Later releases must replay that very file, so do not make it again: give a new format a folder of its own.
"""

import asyncio
import sys
from pathlib import Path

from temporalio.client import Client

from codetools import Approve, Tool
from codetools.temporal import connect, worker

SCRIPT = """
import asyncio, contextlib
with contextlib.suppress(TimeoutError):
    await asyncio.wait_for(tools.hang(), 1)
await asyncio.gather(tools.note('a'), tools.refund(500))
"""


async def main(address, path):
    client = await Client.connect(address, identity="worker")
    tools = {
        "hang": lambda: asyncio.sleep(3),
        "note": lambda text: text,
        "refund": Tool(lambda amount: amount, needs_approval=True),
    }
    async with worker(client, tools):
        remote = await connect(client)
        paused = await remote.scoped("alice").execute(SCRIPT)
        await remote.resume(paused.run_id, {paused.pending[0].id: Approve({"amount": 50}, by="kim")})
        await (handle := client.get_workflow_handle(paused.run_id)).result()
        path.write_text((await handle.fetch_history()).to_json())


if __name__ == "__main__":
    if (target := Path(__file__).with_name("run.json")).exists():
        sys.exit(f"{target.name} exists, and is meant to stay as it is.")
    asyncio.run(main(sys.argv[1], target))
