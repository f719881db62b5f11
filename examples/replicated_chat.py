"""A streaming chat on two replicas and one database. Run it to see a conversation that moves between them.

It needs fastapi, uvicorn and httpx. STORE may name a PostgreSQL URL. The scripts stand for what a model would write.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Annotated

import httpx
import uvicorn
from fastapi import Body, FastAPI
from fastapi.responses import StreamingResponse

from codetools import CallContext, Event, Tool, create_code_tools


async def export_orders(context: CallContext, count: int) -> list[dict]:
    """Export the latest orders, which takes a while."""
    for done in range(0, count, 300):
        context.progress(f"{done} of {count}")
        await asyncio.sleep(0.05)
    return [{"id": number, "total": number % 90} for number in range(count)]


def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"


def replica(store: str) -> FastAPI:
    """Make one replica. A real one takes the user from its login, and lets only staff approve."""
    app = FastAPI()
    tools = create_code_tools([Tool(export_orders, read_only=True), Tool(refund, needs_approval=True)], store=store)

    @app.post("/{user}/chats/{chat_id}")
    async def turn(user: str, chat_id: str, code: Annotated[str, Body()]) -> StreamingResponse:
        events: asyncio.Queue[Event] = asyncio.Queue()
        chat = tools.scoped(user).session(id=chat_id, on_event=events.put_nowait)

        async def lines() -> AsyncIterator[str]:
            running = asyncio.create_task(chat.execute(code))
            while (event := await events.get()).kind != "script_ended":
                yield json.dumps({"kind": event.kind, "run_id": event.run_id, "text": event.text}) + "\n"
            yield json.dumps({"kind": "result", "run_id": event.run_id, "text": (await running).text}) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    @app.post("/{user}/runs/{run_id}/cancel")
    def cancel(user: str, run_id: str) -> None:
        tools.scoped(user).runs.cancel(run_id)

    @app.post("/{user}/runs/{run_id}/approve")
    def approve(user: str, run_id: str) -> str:
        mine = tools.scoped(user)
        return mine.resume_sync(run_id, {call.id: True for call in mine.runs.get(run_id).pending}).text

    return app


@contextmanager
def started(store: str) -> Iterator[httpx.Client]:
    """Start a replica in a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen(
            [sys.executable, __file__, store, str(listener.fileno())], pass_fds=[listener.fileno()]
        )
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/alice", timeout=60) as client:
                yield client
        finally:
            process.terminate()
            process.wait()


def say(client: httpx.Client, code: str) -> Iterator[dict]:
    """Send a turn, and print and yield its events as they come."""
    print(f"> {code}")
    with client.stream("POST", "/chats/42", json=code) as response:
        for event in map(json.loads, response.iter_lines()):
            if event["kind"] in ("progress", "result"):
                print(f"  {event['text'].splitlines()[0]}")
            yield event


def converse(one: httpx.Client, other: httpx.Client) -> None:
    list(say(one, "rows = await tools.export_orders(900)\nlen(rows)"))
    list(say(other, "max(row.total for row in rows)"))

    for event in say(one, "rows = await tools.export_orders(90_000)"):
        if event["text"] == "300 of 90000":
            other.post(f"/runs/{event['run_id']}/cancel").raise_for_status()

    *_, paused = say(one, "receipt = await tools.refund(rows[-1].id)")
    other.post(f"/runs/{paused['run_id']}/approve").raise_for_status()
    list(say(one, "receipt"))


if __name__ == "__main__" and len(sys.argv) > 1:
    uvicorn.run(replica(sys.argv[1]), fd=int(sys.argv[2]), log_level="warning")
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = os.environ.get("STORE", f"{folder}/chats.db")
        with started(store) as first, started(store) as second:
            converse(first, second)
