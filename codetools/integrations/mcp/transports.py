"""Opens the channel to one configured server, and notices when it closes."""

import contextlib
import contextvars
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
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from codetools.integrations.credentials import Secrets
from codetools.integrations.mcp.config import LINEAGE, ServerConfig, Unset
from codetools.integrations.mcp.oauth import advice, stored_auth
from codetools.integrations.owners import KEEP_ALIVE_SECONDS

logger = logging.getLogger("codetools.mcp")

_LARGEST_EVENT = 128 * 2**20  # the SDK's own limit of 1 MiB is less than a screenshot

# Collects the HTTP responses to one call. The SDK sends a request in its caller's context, and reports no status.
responses: contextvars.ContextVar[list[httpx2.Response]] = contextvars.ContextVar("responses")


class Channel:
    """One attempt to reach a server. `clues` is what explains a failure: its last words, or an HTTP status."""

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self.clues: deque[str] = deque(maxlen=5)
        self.status: int | None = None  # of the last request that was refused
        self._authorizations: set[str] = set()  # an OAuth token is in no configuration
        self._secrets: dict[bool, Secrets] = {}

    def secrets(self, *, in_error: bool) -> Secrets:
        """Return the credentials that the server was given, since it may quote them."""
        if in_error not in self._secrets:
            self._secrets[in_error] = self._config.secrets(self._authorizations, in_error=in_error)
        return self._secrets[in_error]

    @asynccontextmanager
    async def open(self, on_close: Callable[[], None], on_message: Callable[[Any], None]) -> AsyncIterator[Any]:
        opening = {"stdio": self._stdio, "http": self._http, "sse": self._sse}[self._config.transport]
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            with send, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    on_message(getattr(message, "message", None))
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

    async def _note_response(self, response: httpx2.Response) -> None:
        if new := set(response.request.headers.get_list("authorization")) - self._authorizations:
            self._authorizations |= new
            self._secrets = {}
        if response.request.method != "POST":
            return
        if response.status_code == 400:
            await response.aread()  # only its text tells a forgotten session from a failed call
        responses.get([]).append(response)
        if response.is_error:
            self.status = response.status_code
            self.clues.clear()
            self.clues.append(describe_status(self._config, response))
            if self._config.transport == "sse" and response.is_client_error:
                raise _Refused(self.clues[0])

    def _client(self, **settings: Any) -> httpx2.AsyncClient:
        settings["timeout"] = httpx2.Timeout(30, read=None)  # the caller bounds a call
        settings["limits"] = httpx2.Limits(max_connections=100, keepalive_expiry=KEEP_ALIVE_SECONDS)
        return httpx2.AsyncClient(**settings, event_hooks={"response": [self._note_response]})

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async with (
            self._client(headers=self._config.headers(), auth=await stored_auth(self._config)) as client,
            streamable_http_client(
                self._config.url(),
                http_client=client,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _sse(self) -> AsyncIterator[Any]:
        async with sse_client(
            self._config.url(),
            self._config.headers(),
            auth=await stored_auth(self._config),
            httpx_client_factory=self._client,  # type: ignore[arg-type]
            max_sse_event_size=_LARGEST_EVENT,
        ) as streams:
            yield streams


class _Refused(OAuthError):
    """Fails one request. On any error that is not of the SDK's few such kinds, its older transport closes for all."""


def describe_status(config: ServerConfig, response: httpx2.Response) -> str:
    """Put an HTTP error into words, with what to do about it."""
    text = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    if response.status_code in (401, 403):
        return f'{text}; check its "headers", or {advice(config)}'
    return f"{text}; retry after {response.headers['retry-after']:.40}" if "retry-after" in response.headers else text
