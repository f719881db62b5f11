"""One API: its document, its address, and a tool for each operation."""

import asyncio
import logging
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx

from codetools.errors import DefinitionError
from codetools.integrations.clients import Client
from codetools.integrations.credentials import ForCaller, is_credential
from codetools.integrations.loop import submit
from codetools.integrations.openapi.document import MAX_BYTES, check, parse, read, within_limits
from codetools.integrations.openapi.encoding import encode
from codetools.integrations.openapi.operations import (
    PLACEHOLDER,
    WITH_HEADERS,
    Operation,
    Supplied,
    listed,
    read_operation,
)
from codetools.integrations.openapi.schemas import Schemas, follow
from codetools.integrations.openapi.sender import Sender, origin
from codetools.integrations.web import fits_a_header, is_address
from codetools.schemas.deferred import Deferred
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool, check_setting_names
from codetools.tools.toolkit import Toolkit

logger = logging.getLogger("codetools.openapi")

_FETCH_SECONDS = 60
_GUIDELINES = 'With with_headers=True, a call gives {"status", "headers", "body"}, with header names in lower case.'


class Api:
    """Reads a document, and makes tools of its operations. Raises `DefinitionError`.

    `for_caller` gives the headers that a caller has beside or in the place of `headers`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Mapping[str, Any],
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        client: Client | None = None,
        for_caller: ForCaller[Mapping[str, str]] | None = None,
    ) -> None:
        url = source if isinstance(source, str) and source.lower().startswith(("http://", "https://")) else ""
        label = "" if isinstance(source, Mapping) else re.sub(r"(?<=//)[^/]*@|\?.*", "", url) if url else source
        try:
            if not isinstance(client, Client | None):
                raise DefinitionError(f"client is a {type(client).__name__}; give an httpx.Client or AsyncClient")
            headers = _checked_headers(headers or {})
            base_url = _checked_url(base_url or (str(client.base_url) if client else ""))
            if isinstance(source, Mapping):
                self._document = within_limits(dict(source))
            else:
                self._document = parse(_fetch(url, base_url, headers, client)) if url else read(source)
            check(self._document)
            self._base_url = _base_url(self._document, base_url, url)
            if url and not base_url and (headers or client or for_caller) and not _same_origin(url, self._base_url):
                raise DefinitionError(
                    "it names a server on another origin, which would get your credentials; pass base_url"
                )
            keys = _api_keys(self._document)
        except DefinitionError as error:
            raise DefinitionError(f"The OpenAPI document {label!s:.300}".rstrip() + f": {error}.") from None
        self._sender = Sender(self._base_url, headers, client, for_caller, frozenset(name for _, name in keys))
        sent = {("header", name.lower()) for name in headers}
        if client:
            sent |= {("header", name) for name in client.headers}
            sent |= {("query", name.lower()) for name in client.params}
            sent |= {("cookie", name.lower()) for name in client.cookies}
        signs_in = bool(for_caller or (client and client.auth)) or any(is_credential(name) for _, name in sent)
        self._supplied = Supplied(keys | sent, signs_in, any_header=for_caller is not None)
        self._fetched_from = url
        self._schemas = Schemas(self._document)
        self.operations = {name: (method, path) for name, method, path in listed(self._document)}

    @property
    def title(self) -> str:
        info = self._document.get("info")
        return str(info.get("title") or "") if isinstance(info, dict) else ""

    def toolkit(self, name: str, settings: Mapping[str, Mapping[str, Any]]) -> Toolkit:
        """Make a toolkit of the operations that `settings` names. One that cannot be read is logged, and left out."""
        tools = {}
        for key, own in settings.items():
            try:
                operation = read_operation(self._document, *self.operations[key], self._supplied)
                arguments = self._schemas.arguments(operation.arguments)
                base_url = self._base_url_of(operation)
            except DefinitionError as error:
                logger.warning("The operation %s of %s is left out: %s.", key, name, error)
            else:
                tools[key] = self._tool(key, base_url, operation, arguments, own)
        return Toolkit(name, tools, _GUIDELINES)

    def _base_url_of(self, operation: Operation) -> str:
        """Give the address before an operation's path, which is always on the API's origin."""
        if not operation.servers:
            return self._base_url
        try:
            own, usual = (
                [urljoin(self._fetched_from or self._base_url, _server_url(each)).rstrip("/") for each in servers]
                for servers in (operation.servers, self._document.get("servers") or [{"url": "/"}])
            )
            if usual[0] in own or self._base_url in own:
                return self._base_url
            # Where base_url stands in for the document's server, it does so for that server's other paths too.
            if _same_origin(own[0], usual[0]) and self._base_url.endswith(path := urlsplit(usual[0]).path):
                return _checked_url(self._base_url.removesuffix(path) + urlsplit(own[0]).path)
            # Among several, such as a live server and a sandbox, a guess could send a write to the wrong one.
            near = [server for server in own if _same_origin(server, self._base_url)]
            if len(near) == 1 and self._base_url not in usual[1:]:
                return _checked_url(near[0])
        except (AttributeError, LookupError, TypeError, ValueError, httpx.InvalidURL):
            raise DefinitionError('its "servers" cannot be read') from None
        raise DefinitionError(
            f"its server {own[0]:.200} is not at the API's address; give it a toolkit with that base_url"
        )

    def _tool(
        self, name: str, base_url: str, operation: Operation, schema: Deferred, settings: Mapping[str, Any]
    ) -> Tool:
        async def execute(arguments: dict[str, Any], /, *, _context: CallContext) -> Any:
            reserved = [name for place, name in self._supplied.names if place == "query"]
            sent = {key: each for key, each in arguments.items() if key != WITH_HEADERS}
            parts = encode(operation, sent, schema.schema, reserved)
            with_headers = arguments.get(WITH_HEADERS, False)
            return await self._sender.call(base_url, operation, parts, _context, with_headers=with_headers)

        check_setting_names(name, settings)
        own: dict[str, Any] = {
            "execute": execute,
            "name": name,
            "description": operation.description,
            "input_schema": schema,
            "read_only": operation.is_read,
            "needs_approval": not operation.is_read,
        }
        tool = Tool(**{**own, **settings})
        return tool.returning(self._schemas.result(operation.result, name)) if operation.result else tool


def _checked_headers(given: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(given, Mapping) or any(callable(text) or text is None for text in given.values()):
        raise DefinitionError("make headers a dict of strings, or one function of the call's context that gives it")
    headers = {str(name).strip(): str(text).strip() for name, text in given.items()}
    if unfit := [name for name, text in headers.items() if not fits_a_header(name + text)]:
        raise DefinitionError(f"the header {unfit[0]!r} holds a line break or a character outside ASCII")
    return headers


def _checked_url(url: str) -> str:
    if (url := str(url).strip()) and (not is_address(url) or "@" in urlsplit(url).netloc or set("?#{") & set(url)):
        raise DefinitionError("give base_url as http(s)://host:port/path, with any credentials in headers or client")
    return url.rstrip("/")


def _same_origin(one: str, other: str) -> bool:
    return origin(httpx.URL(one)) == origin(httpx.URL(other))


def _fetch(url: str, base_url: str, headers: Mapping[str, str], client: Client | None) -> bytes:
    try:
        is_elsewhere = base_url and not _same_origin(url, base_url)
        sender = Sender(url, {}) if is_elsewhere else Sender(url, headers, client)
        response, content = submit(asyncio.wait_for(sender.fetch(url, MAX_BYTES), _FETCH_SECONDS)).result()
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise DefinitionError(f"it cannot be fetched ({type(error).__name__}); check the URL") from None
    if not response.is_success:
        raise DefinitionError(f"fetching it gave HTTP {response.status_code}; check the URL, or save it to a file")
    if content is None:
        raise DefinitionError(f"it is larger than {MAX_BYTES // 2**20} MB; split it")
    return content


def _server_url(server: Mapping[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda match: str(server["variables"][match[1]]["default"]), server["url"])


def _base_url(document: Mapping[str, Any], given: str, fetched_from: str) -> str:
    """Give the address before each path. A `base_url` with no path gets the document's, if that is relative."""
    try:
        if "swagger" in document:
            path = "/" + str(document.get("basePath") or "").lstrip("/")
            schemes = document.get("schemes") or [urlsplit(fetched_from).scheme or "https"]
            scheme = "https" if "https" in schemes else schemes[0]
            server = f"{scheme}://{document['host']}{path}" if document.get("host") and not given else path
        else:
            server = _server_url((document.get("servers") or [{"url": "/"}])[0])
    except (AttributeError, LookupError, TypeError):
        server = ""
    if given:
        is_path = server.startswith("/") and not server.startswith("//")
        return _checked_url(given + server) if is_path and not urlsplit(given).path else given
    if not server or not is_address(server := urljoin(fetched_from, server)):
        raise DefinitionError("it does not say where the API is; pass base_url")
    return _checked_url(server)


def _api_keys(document: Mapping[str, Any]) -> set[tuple[str, str]]:
    """Give the place and lower-case name of each parameter that the document says is a credential."""
    try:
        schemes = document.get("securityDefinitions") or (document.get("components") or {}).get("securitySchemes") or {}
        keys = [scheme for each in schemes.values() if (scheme := follow(document, each)).get("type") == "apiKey"]
        return {(each["in"], each["name"].lower()) for each in keys}
    except (AttributeError, DefinitionError, LookupError, TypeError):
        return set()
