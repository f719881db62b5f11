"""Offers an MCP host the resources and prompts of the servers behind the meta-tools."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from mcp import Client, MCPError, types

from codetools.errors import ToolError
from codetools.integrations.mcp.client import ServerToolkit
from codetools.integrations.mcp.listing import all_pages
from codetools.tools.catalog import Catalog

logger = logging.getLogger("codetools.mcp")

_LISTING_SECONDS = 20
# For each kind of thing, the capability that offers it and the attribute by which it is asked for.
_KINDS = {
    "resources": ("resources", "uri"),
    "resource_templates": ("resources", "uri_template"),
    "prompts": ("prompts", "name"),
}


class _Offer(NamedTuple):
    """`item` is as the host sees it. `prefix` was put before its name or URI, if an earlier server has the same."""

    kit: ServerToolkit
    item: Any
    prefix: str


class Passthrough:
    """Forwards the host's requests. Resources go only where a script could read them without approval or a cap."""

    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        self._catalog = catalog
        kits = catalog().kits.items()
        self._kits = {name: kit for name, kit in kits if isinstance(kit, ServerToolkit) and kit.is_shared}

    def handlers(self) -> dict[str, Any]:
        """Give the keywords for the SDK's `Server`."""
        names = ("list_resources", "list_resource_templates", "read_resource", "list_prompts", "get_prompt")
        return {f"on_{name}": getattr(self, name) for name in names if self._kits}

    async def list_resources(self, _context: Any, _request: Any) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=await self._items("resources"))

    async def list_resource_templates(self, _context: Any, _request: Any) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=await self._items("resource_templates"))

    async def list_prompts(self, _context: Any, _request: Any) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=await self._items("prompts"))

    async def read_resource(self, _context: Any, request: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        uri = str(request.uri)
        if (offer := (await self._offers("resources")).get(uri)) is None:
            templates = await self._offers("resource_templates")
            fitting = [template for template in templates if _fits(template, uri)]
            offer = templates[max(fitting, key=lambda template: template.find("{"))] if fitting else None
        if offer is None:
            raise MCPError(types.INVALID_PARAMS, f"No server here has the resource {uri:.200}.")
        own = uri.removeprefix(offer.prefix)
        result = await _forwarded(offer.kit, own, lambda client: client.read_resource(own))
        return types.ReadResourceResult(contents=result.contents)

    async def get_prompt(self, _context: Any, request: types.GetPromptRequestParams) -> types.GetPromptResult:
        if (offer := (await self._offers("prompts")).get(request.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"No server here has the prompt {request.name:.200}.")
        own = request.name.removeprefix(offer.prefix)
        result = await _forwarded(offer.kit, own, lambda client: client.get_prompt(own, request.arguments))
        return types.GetPromptResult(description=result.description, messages=result.messages)

    async def _items(self, kind: str) -> list[Any]:
        return [offer.item for offer in (await self._offers(kind)).values()]

    async def _offers(self, kind: str) -> dict[str, _Offer]:
        key = _KINDS[kind][1]
        kits = [
            kit for name, kit in self._kits.items() if not kit.problem and (kind == "prompts" or self._is_open(name))
        ]
        offers: dict[str, _Offer] = {}
        for kit, items in zip(kits, await asyncio.gather(*(_listed(kit, kind) for kit in kits)), strict=True):
            for item in items:
                own = str(getattr(item, key))
                prefix = re.sub("[^A-Za-z0-9]", "-", kit.name) + "." if own in offers else ""
                offers[prefix + own] = _Offer(kit, item.model_copy(update={key: prefix + own}), prefix)
        return offers

    def _is_open(self, kit: str) -> bool:
        reader = self._catalog().tools.get(f"{kit}.read_resource")
        return reader is not None and not reader.needs_approval and reader.max_runs is None


def _fits(template: str, uri: str) -> bool:
    """Tell whether the URI has the template's fixed parts, in order."""
    first, *others = re.split(r"\{[^}]*\}", template)
    position = len(first) if uri.startswith(first) else -1
    for part in others:
        if position >= 0 and (position := uri.find(part, position)) >= 0:
            position += len(part)
    return position >= 0


async def _listed(kit: ServerToolkit, kind: str) -> list[Any]:
    async def fetch(client: Client) -> list[Any]:
        offered = getattr(client.server_capabilities, _KINDS[kind][0]) is not None
        return await all_pages(getattr(client, f"list_{kind}"), kind) if offered else []

    try:
        return await asyncio.wait_for(kit.request(f"the list of {kind}", fetch), _LISTING_SECONDS)
    except (ToolError, TimeoutError) as error:
        logger.warning("MCP server %r did not list its %s: %s", kit.name, kind, str(error) or "it took too long")
        return []


async def _forwarded(kit: ServerToolkit, subject: str, send: Callable[[Client], Awaitable[Any]]) -> Any:
    async def one(client: Client) -> list[Any]:
        return [await send(client)]

    try:
        return (await kit.request(subject, one))[0]
    except ToolError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
