"""Two task queues and a client, here in one process. Start `temporal server start-dev` first."""

import asyncio
import sys

from temporalio.client import Client

from codetools import Tool
from codetools.temporal import connect, worker


def find_order(customer: str) -> dict:
    """Find a customer's last order."""
    return {"id": 7, "customer": customer}


def refund(order: int) -> str:
    """Refund an order."""
    return f"Refunded order {order}."


async def main(address: str = "localhost:7233") -> None:
    client, billing = await Client.connect(address), [Tool(refund, needs_approval=True)]
    async with worker(client, [find_order]), worker(client, billing, task_queue="billing", scripts=False):
        tools = await connect(client, "codetools", tool_queues=["billing"])  # used like any CodeTools
        paused = await tools.execute("await tools.refund((await tools.find_order('alice')).id)")
        result = await tools.resume(paused.run_id, {call.id: True for call in paused.pending})
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
