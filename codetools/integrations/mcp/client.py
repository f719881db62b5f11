"""MCP servers as live toolkits."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import pydantic_core
from mcp import Client

from codetools.errors import DefinitionError, ToolError
from codetools.integrations.loop import in_background, submit
from codetools.integrations.mcp.config import Credentials, ServerConfig
from codetools.integrations.mcp.connection import Connection, NotSent, link_note
from codetools.integrations.mcp.listing import Listing, all_pages
from codetools.integrations.mcp.payload import payload, payload_schema, reported, resource_value
from codetools.integrations.owners import PerOwner
from codetools.schemas.meaning import ForRequests
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit

logger = logging.getLogger("codetools.mcp")

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1.0, 300.0
_MOST_OWNERS = 32  # of one server, for each of whom it may be a process

T = TypeVar("T")
_Request = Callable[[Connection], Awaitable[tuple[T, list[str]]]]


def connect(configs: Sequence[ServerConfig], credentials: Credentials | None = None) -> dict[str, Tool | Toolkit]:
    """Start the servers side by side, and wait until each has listed its tools or failed."""
    kits = [ServerToolkit(config, credentials=credentials) for config in configs]
    for starting in [submit(kit._connected()) for kit in kits]:
        starting.result()
    return {kit.name: kit for kit in kits}


def connect_in_process(name: str, server: Any) -> Toolkit:
    kit = ServerToolkit(ServerConfig(name, "memory"), server)
    submit(kit._connected()).result()
    return kit


class _OwnServer:
    """One owner's connection to a server. What it lists is not used, since the toolkit is every owner's."""

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._connection: Connection | None = None

    async def connected(self) -> Connection:
        if self._connection is None or self._connection.over:
            self._connection = Connection(self._config, None, lambda listing: None)
        connection = self._connection
        await connection.settled.wait()
        return connection

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()


class ServerToolkit(Toolkit):
    """The tools of one server. A call opens the connection again if it was lost.

    With `credentials`, the entry's own connection only lists the tools, and each owner calls through another.
    """

    def __init__(self, config: ServerConfig, target: Any = None, credentials: Credentials | None = None) -> None:
        super().__init__(config.name, ())
        self._config, self._target = config, target
        self._connections: dict[int, Connection] = {}  # by process: a forked child must not use its parent's pipes
        self._credentials = credentials
        self._owners = PerOwner(_OwnServer.close, _MOST_OWNERS)
        self._listing: Listing | None = None
        self._retry: asyncio.Task[None] | None = None

    @property
    def is_shared(self) -> bool:
        """Whether every caller has the entry's own credentials."""
        return self._credentials is None

    def close(self) -> None:
        """Disconnect, and end the server if we started it. A later call starts it again."""
        submit(self._close()).result()

    async def _close(self) -> None:
        if self._retry and self._retry.get_loop() is asyncio.get_running_loop():
            self._retry.cancel()
        if connection := self._connections.pop(os.getpid(), None):
            await connection.close()
        await self._owners.close()

    async def _connected(self) -> Connection:
        connection = self._connections.get(os.getpid())
        if connection is None or connection.over:
            connection = self._connections[os.getpid()] = Connection(self._config, self._target, self._take_listing)
        await connection.settled.wait()
        if connection.may_be_older_transport and self._listing is None:
            connection = await self._over_older_transport() or connection
        if connection.problem and not self.problem:
            logger.warning("MCP server %r is unavailable: %s", self.name, connection.problem)
        self.problem = connection.problem
        # A program that has never started will not start next time either; a service may come back.
        may_recover = self._listing is not None or self._config.is_remote
        if self.problem and may_recover and (self._retry is None or self._retry.done()):
            self._retry = asyncio.create_task(self._keep_trying())
        return connection

    async def _over_older_transport(self) -> Connection | None:
        config = replace(self._config, transport="sse")
        connection = self._connections[os.getpid()]
        if connection.over:  # or another caller is trying it already
            connection = self._connections[os.getpid()] = Connection(config, None, self._take_listing)
        await connection.settled.wait()
        if connection.problem:
            return None
        self._config = config
        return connection

    async def _keep_trying(self) -> None:
        seconds = _FIRST_RETRY_SECONDS
        while self.problem:
            await asyncio.sleep(seconds)
            await self._connected()
            seconds = min(2 * seconds, _LAST_RETRY_SECONDS)

    async def request(self, subject: str, send: Callable[[Client], Awaitable[list[Any]]]) -> list[Any]:
        """Ask the server for any of the SDK's models, and hide its credentials in them. Raises `ToolError`."""
        models, _, connection = await self._request(lambda to: to.request(subject, send), CallContext())
        return [each.model_validate(connection.hide_in_data(each.model_dump(by_alias=True))) for each in models]

    async def _request(self, request: _Request[T], context: CallContext) -> tuple[T, list[str], Connection]:
        """Make a request as the context's owner, from any event loop. Raises `ToolError`."""
        if self._credentials is None:
            return await in_background(self._send(self._connected, request))
        own = await self._config.ask(self._credentials, context)
        config = replace(self._config, own=own)
        async with self._owners.use(context.owner, lambda: _OwnServer(config), frozenset(own.items())) as server:
            return await in_background(self._send(server.connected, request))

    async def _send(
        self, connected: Callable[[], Awaitable[Connection]], request: _Request[T]
    ) -> tuple[T, list[str], Connection]:
        for _ in range(2):
            connection = await connected()
            if reason := connection.problem:
                break
            try:
                return *await request(connection), connection
            except NotSent as error:
                reason = str(error)
        raise ToolError(f"MCP server {self.name!r} is unavailable, so the call was not made: {reason}")

    def _take_listing(self, listing: Listing) -> None:
        self.guidelines = listing.instructions
        if listing == self._listing:
            return
        self._listing, tools = listing, {}
        listed = {each["name"]: each for each in listing.tools}
        ours = {each.__name__: each for each in (self.list_resources, self.read_resource) if listing.has_resources}
        for name in self._config.offered(listed | ours):
            try:
                tools[name] = self._tool(listed[name]) if name in listed else self._resource_tool(ours[name])
            except DefinitionError as error:
                logger.warning("MCP server %r has a tool that is left out. %s", self.name, error)
        self.tools = tools

    def _tool(self, listed: dict[str, Any]) -> Tool:
        name = listed["name"]
        returns, hints = (
            each if isinstance(each := listed.get(key), dict) else {} for key in ("outputSchema", "annotations")
        )

        async def execute(_call_context: CallContext, /, **arguments: Any) -> Any:
            sendable = _sendable(arguments)

            async def call(to: Connection) -> tuple[Any, list[str]]:
                async def on_progress(progress: float, total: float | None, message: str | None) -> None:
                    count = f"{progress:g}" + (f" of {total:g}" if total else "")
                    said = to.hide_in_data(self._config.without_secrets(message or ""))
                    _call_context.progress(f"{count}: {said}" if said else count)

                return await to.request(
                    name, lambda client: client.call_tool(name, sendable, progress_callback=on_progress)
                )

            result, links, connection = await self._request(call, _call_context)
            notes: list[str] = []
            try:
                value = payload(result, returns, notes.append, [link_note(url) for url in links])
            except ToolError as error:
                raise reported(connection.hide(str(error))) from None
            for note in connection.hide_in_data(notes):
                _call_context.note(note)
            return connection.hide_in_data(value)

        given = {
            "name": name,
            "description": str(listed.get("description") or ""),
            "input_schema": listed.get("inputSchema") or {},
        }
        settings: dict[str, Any] = given | self._config.settings(name, hints)
        tool = Tool(execute, **settings).returning(payload_schema(returns))
        tool.read_only_hint = hints.get("readOnlyHint") is True and "read_only" not in settings
        return tool

    def _resource_tool(self, method: Callable[..., Any]) -> Tool:
        settings: dict[str, Any] = {"read_only": True} | self._config.settings(method.__name__, {"readOnlyHint": True})
        return Tool(method, **settings)

    async def list_resources(self, context: CallContext) -> list[dict[str, Any]]:
        """List the server's resources, such as files and records, each with its `name` and `uri`.

        One with a `uri_template` stands for many: fill in its {placeholders} to get a URI.
        """

        async def both(client: Client) -> list[Any]:
            resources = await all_pages(client.list_resources, "resources")
            return resources + await all_pages(client.list_resource_templates, "resource_templates")

        listed, _, connection = await self._request(lambda to: to.request("list_resources", both), context)
        shown = [each.model_dump(mode="json", exclude_none=True, exclude={"meta", "icons"}) for each in listed]
        return connection.hide_in_data(shown)

    async def read_resource(self, context: CallContext, uri: str) -> Any:
        """Read one of the server's resources, as a dict of its `uri`, `mime_type`, and `text` or binary `data`.

        A resource of several parts is a list of such dicts.
        """
        _sendable({"uri": uri})
        result, _, connection = await self._request(
            lambda to: to.request("read_resource", lambda client: client.read_resource(uri)), context
        )
        parts = connection.hide_in_data([resource_value(each) for each in result.contents])
        return parts[0] if len(parts) == 1 else parts


def _sendable(arguments: dict[str, Any]) -> Any:
    """Give the arguments as JSON. One that failed to encode in the transport would close it under every other call."""
    try:
        plain = ForRequests().convert(arguments)
        pydantic_core.from_json(pydantic_core.to_json({"params": {"arguments": plain}}))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"Invalid arguments: they cannot be sent as JSON ({error!s:.200})", kind="arguments") from None
    return plain
