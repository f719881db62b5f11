"""MCP servers as live toolkits."""

import asyncio
import logging
import os
from collections.abc import Sequence
from typing import Any

from mcp import types

from codetools.errors import DefinitionError, ToolError
from codetools.integrations.loop import in_background, submit
from codetools.integrations.mcp.config import ServerConfig
from codetools.integrations.mcp.connection import Connection, NotSent
from codetools.integrations.mcp.payload import payload, payload_schema
from codetools.schemas.meaning import as_json
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit

logger = logging.getLogger("codetools.mcp")

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1.0, 300.0


def connect(configs: Sequence[ServerConfig]) -> dict[str, Tool | Toolkit]:
    """Start the servers side by side, and wait until each has listed its tools or failed."""
    kits = [ServerToolkit(config) for config in configs]
    for starting in [submit(kit._connected()) for kit in kits]:
        starting.result()
    return {kit.name: kit for kit in kits}


def connect_in_process(name: str, server: Any) -> Toolkit:
    kit = ServerToolkit(ServerConfig(name, "memory"), server)
    submit(kit._connected()).result()
    return kit


class ServerToolkit(Toolkit):
    """The tools of one server. A call opens the connection again if it was lost."""

    def __init__(self, config: ServerConfig, target: Any = None) -> None:
        super().__init__(config.name, ())
        self._config, self._target = config, target
        self._connections: dict[int, Connection] = {}  # by process: a forked child must not use its parent's pipes
        self._listing: list[types.Tool] | None = None
        self._retry: asyncio.Task[None] | None = None

    def close(self) -> None:
        """Disconnect, and end the server if we started it. A later call starts it again."""
        submit(self._close()).result()

    async def _close(self) -> None:
        if self._retry and self._retry.get_loop() is asyncio.get_running_loop():
            self._retry.cancel()
        if connection := self._connections.pop(os.getpid(), None):
            await connection.close()

    async def _connected(self) -> Connection:
        connection = self._connections.get(os.getpid())
        if connection is None or connection.over:
            connection = self._connections[os.getpid()] = Connection(self._config, self._target, self._take_listing)
        await connection.settled.wait()
        if connection.problem and not self.problem:
            logger.warning("MCP server %r is unavailable: %s", self.name, connection.problem)
        self.problem = connection.problem
        # A program that has never started will not start next time either; a service may come back.
        may_recover = self._listing is not None or self._config.transport in ("http", "sse")
        if self.problem and may_recover and (self._retry is None or self._retry.done()):
            self._retry = asyncio.create_task(self._keep_trying())
        return connection

    async def _keep_trying(self) -> None:
        seconds = _FIRST_RETRY_SECONDS
        while self.problem:
            await asyncio.sleep(seconds)
            await self._connected()
            seconds = min(2 * seconds, _LAST_RETRY_SECONDS)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        for _ in range(2):
            connection = await self._connected()
            if reason := connection.problem:
                break
            try:
                return await connection.call(tool, arguments)
            except NotSent as error:
                reason = str(error)
        raise ToolError(f"MCP server {self.name!r} is unavailable, so the call was not made: {reason}")

    def _take_listing(self, listing: list[types.Tool], instructions: str) -> None:
        self.guidelines = instructions
        if listing == self._listing:
            return
        self._listing, tools = listing, {}
        names = [listed.name for listed in listing]
        misspelt = self._config.misspelt(names)
        for listed in listing:
            try:
                if self._config.offers(listed.name) and listed.name not in misspelt:
                    tools[listed.name] = self._tool(listed)
            except DefinitionError as error:
                logger.warning("MCP server %r has a tool that is left out. %s", self.name, error)
        if absent := self._config.absent(names):
            meant = f". Left out until that is corrected, as likely meant: {sorted(misspelt)}" if misspelt else ""
            logger.warning("MCP server %r lacks tools that its configuration names: %s%s", self.name, absent, meant)
        self.tools = tools

    def _tool(self, listed: types.Tool) -> Tool:
        async def execute(**arguments: Any) -> Any:
            return payload(await in_background(self._call(listed.name, as_json(arguments))), listed.output_schema)

        # The server's annotations are its own claims, so approval and read_only come from the configuration alone.
        given = {"name": listed.name, "description": listed.description or "", "input_schema": listed.input_schema}
        settings: dict[str, Any] = given | self._config.settings(listed.name)
        return Tool(execute, **settings).returning(payload_schema(listed.output_schema))
