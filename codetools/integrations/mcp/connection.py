"""One connection to one MCP server, from its start to its loss. All of it runs on the background loop."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Callable
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from codetools.errors import ToolError
from codetools.integrations.mcp.config import ServerConfig
from codetools.integrations.mcp.transports import Channel

logger = logging.getLogger("codetools.mcp")

# The SDK's stand-in for an HTTP error with no MCP reply in it, such as a proxy's 502 or 504.
_BARE_HTTP_ERROR = "Server returned an error response"


class NotSent(Exception):
    """The server certainly did not act on the call, so it is safe to send on a new connection."""


class Connection:
    def __init__(self, config: ServerConfig, target: Any, on_listing: Callable[[list[types.Tool], str], None]) -> None:
        """Start to connect. `target` is a server in this process, or None."""
        self._config, self._target, self._on_listing = config, target, on_listing
        self._channel = Channel(config)
        self._client: Client | None = None
        self._calls = 0
        self._changed = asyncio.Event()
        self._scope = anyio.CancelScope()
        self.settled = asyncio.Event()  # connected, or failed
        self.problem: str | None = None
        self.over = False
        # The connection outlives the call that opened it, and must not keep that caller's context variables.
        self._task = asyncio.create_task(self._hold(), context=contextvars.Context())

    async def close(self) -> None:
        self._end()
        await asyncio.wait([self._task])

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self.over or self._client is None:
            raise NotSent("the connection closed")
        self._calls += 1
        try:
            return await self._client.call_tool(tool, arguments)
        except SessionNotFoundError as error:
            self.over = True
            raise NotSent("the server has forgotten the session") from error
        except MCPError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                self.over = True
                raise NotSent(error.message) from error
            if not isinstance(error, ConnectionClosedError) and error.message != _BARE_HTTP_ERROR:
                raise ToolError(error.message) from error
            raise ToolError(
                f"MCP server {self._config.name!r} gave no answer to {tool} ({self._explain(error)}). "
                "The call may have taken effect, and was not repeated.",
                kind="unknown",
            ) from error
        finally:
            self._calls -= 1
            self._end_if_idle()

    def _end_if_idle(self) -> None:
        if self.over and not self._calls:
            self._end()

    def _end(self) -> None:
        self.over = True
        self._scope.cancel()

    def _on_close(self) -> None:
        if self._client is not None and not self.over:
            logger.warning("MCP server %r stopped; the next call starts it again.", self._config.name)
            self._end()

    async def _hold(self) -> None:
        seconds = self._config.startup_seconds
        self._scope.deadline = anyio.current_time() + seconds
        target = self._target or self._channel.open(self._on_close)
        try:
            with self._scope:
                async with (
                    Client(target, message_handler=self._on_message, cache=None, validate_tool_results=False) as client,
                    anyio.create_task_group() as tasks,
                ):
                    await tasks.start(self._subscribe, client)
                    await self._list(client)
                    self._client, self._scope.deadline = client, float("inf")
                    self.settled.set()
                    await self._follow_changes(client)
            if self._client is None:
                self.problem = self._explain(TimeoutError(f'no answer in {seconds:g} s; raise its "startup_seconds"'))
        except Exception as error:
            if self._client is None:
                self.problem = self._explain(error)
        finally:
            self.over = True
            self.settled.set()

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _subscribe(self, client: Client, *, task_status: Any) -> None:
        """Older servers announce changes unasked. Since protocol 2026-07-28 a client has to listen for them."""
        subscribed = False
        offer = client.server_capabilities.tools
        if offer and offer.list_changed:
            with contextlib.suppress(Exception):  # an older protocol, or a stream that was lost
                async with client.listen(tools_list_changed=True) as events:
                    subscribed = True
                    task_status.started()
                    async for _ in events:
                        self._changed.set()
        if not subscribed:
            task_status.started()
        else:
            self.over = True  # changes would now go unheard, so the next call connects afresh
            self._end_if_idle()

    async def _follow_changes(self, client: Client) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                await self._list(client)
            except (MCPError, ValueError) as error:
                logger.warning("MCP server %r could not list its tools again: %s", self._config.name, error)

    async def _list(self, client: Client) -> None:
        tools: list[types.Tool] = []
        cursors: list[str | None] = [None]
        while client.server_capabilities.tools is not None:
            page = await client.list_tools(cursor=cursors[-1])
            tools += page.tools
            if not page.next_cursor or page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        self._on_listing(tools, client.instructions or "")

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self._config.without_secrets(" | ".join([str(error) or type(error).__name__, *self._channel.clues]))
