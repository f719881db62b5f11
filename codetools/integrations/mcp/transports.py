"""Opens the channel to one configured server, and notices when it closes."""

import contextlib
import logging
import os
import shutil
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from codetools.integrations.mcp.config import LINEAGE, ServerConfig, Unset

logger = logging.getLogger("codetools.mcp")

_LARGEST_EVENT = 128 * 2**20  # the SDK's own limit of 1 MiB is less than a screenshot


class Channel:
    """One attempt to reach a server. `clues` is what explains a failure: its last words, or an HTTP status."""

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self.clues: deque[str] = deque(maxlen=5)

    @asynccontextmanager
    async def open(self, on_close: Callable[[], None]) -> AsyncIterator[Any]:
        opening = {"stdio": self._stdio, "http": self._http, "sse": self._sse}[self._config.transport]
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            with send, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await send.send(message)
            on_close()

        with send, receive:
            async with opening() as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(relay, incoming)
                yield receive, outgoing
                tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        config = self._config
        command = [os.path.expanduser(config.value("command")), *(config.value("args") or ())]
        environment, folder = config.environment() | {LINEAGE: config.lineage}, config.value("cwd")
        if not os.path.dirname(command[0]) and not shutil.which(command[0], path=environment.get("PATH")):
            advice = 'put its arguments in "args"' if " " in command[0] else "install it, or give its full path"
            raise Unset(f"the command {command[0]!r} was not found; {advice}")
        if sys.platform != "win32":  # where the SDK's job object does the same
            command = [sys.executable, "-IS", str(Path(__file__).with_name("lifeline.py")), str(os.getpid()), *command]
        folder = folder and config.folder / os.path.expanduser(folder)
        if folder and not os.path.isdir(folder):
            raise Unset(f'its "cwd" {folder} is not a folder; check the path')
        server = StdioServerParameters(command=command[0], args=command[1:], env=environment, cwd=folder)
        readable, writable = os.pipe()
        listener = threading.Thread(target=self._listen, args=(readable,), daemon=True)
        listener.start()
        try:
            with open(writable, "w") as errors:
                async with stdio_client(server, errors) as streams:
                    yield streams
        finally:
            listener.join(0.2)

    def _listen(self, descriptor: int) -> None:
        with open(descriptor, errors="replace") as errors:
            while line := errors.readline(1000):
                if line := line.strip():
                    self.clues.append(line)
                    logger.debug("%s: %s", self._config.name, line)

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_refusal(response: httpx2.Response) -> None:
            if response.is_error and response.request.method == "POST":
                self.clues.clear()
                advice = '; check its "headers"' if response.status_code in (401, 403) else ""
                self.clues.append(f"HTTP {response.status_code} {response.reason_phrase}{advice}")

        async with (
            httpx2.AsyncClient(
                headers=self._config.headers(),
                timeout=httpx2.Timeout(30, read=None),  # the caller bounds a call
                event_hooks={"response": [note_refusal]},
            ) as client,
            streamable_http_client(
                self._config.url(),
                http_client=client,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _sse(self) -> Any:
        return sse_client(self._config.url(), self._config.headers(), max_sse_event_size=_LARGEST_EVENT)
