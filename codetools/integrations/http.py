"""Tools from any HTTP service that has `GET /tools` and `POST /tools/invoke`."""

import logging
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast, get_args
from urllib.parse import urlsplit

from codetools.errors import ApprovalRequired, DefinitionError, RequestRefused, ToolError, ToolErrorKind
from codetools.extras import require
from codetools.integrations.bearer import OWN_TOKENS
from codetools.integrations.credentials import ForCaller, Secrets, ask, checked_headers
from codetools.integrations.loop import submit
from codetools.integrations.web import fits_a_header, is_address, read_json, retry_after, write_json
from codetools.results.call import Call
from codetools.results.result import Result
from codetools.schemas.deferred import Deferred
from codetools.schemas.repair import normalize_arguments
from codetools.tools.catalog import META_TOOLS
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit

if TYPE_CHECKING:
    import httpx
else:
    httpx = require("httpx", "http")

logger = logging.getLogger("codetools.http")

_LISTING_SECONDS = 30.0
_KINDS: dict[int, ToolErrorKind] = {
    401: "denied",
    403: "denied",
    404: "missing",
    400: "arguments",
    422: "arguments",
    504: "timeout",
}
_KINDS |= {413: "limit", 429: "limit"}
_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}
_TYPES |= {name: name for name in (*_TYPES.values(), "null")}


class Unauthorized(DefinitionError):
    """The service wants a token, or another one."""


def load_service(url: str, *, token: str | None = None) -> dict[str, Tool | Toolkit]:
    """Load the tools at `url`. Raises `DefinitionError`.

    `token` is `CODETOOLS_TOKEN` if left out, and "" sends none. One that guards this process's server is never sent.
    """
    remedy = "Set CODETOOLS_TOKEN to its token."
    token = (os.environ.get("CODETOOLS_TOKEN", "") if token is None else token).strip()
    if OWN_TOKENS:
        token = "" if token in OWN_TOKENS else token
        remedy = 'CODETOOLS_TOKEN is this server\'s own, so name the service in a file, as a "service" with "headers".'
    if not fits_a_header(token):
        raise DefinitionError("The token holds characters that a header cannot; check CODETOOLS_TOKEN.")
    return dict(submit(_service(service_url(url), token).tools(remedy)).result())


def load_service_with(
    url: str, headers: Mapping[str, str], for_caller: ForCaller[Mapping[str, str]] | None
) -> dict[str, Tool | Toolkit]:
    """Load the tools at `url`, sending these headers and no token from the environment. Raises `DefinitionError`."""
    return submit(_Service(service_url(url), headers, for_caller).tools('Check its "headers".')).result()


def service_url(url: str) -> str:
    """The one spelling of a service's address."""
    try:
        parts = urlsplit(url.strip())
        usable = is_address(url.strip()) and httpx.URL(url.strip())
    except (ValueError, httpx.InvalidURL):
        usable = False
    if not usable or "@" in parts.netloc or parts.query:  # it is not repeated, since it may hold a secret
        raise DefinitionError(
            "Write a service's URL as http(s)://host:port/path, with no password or query. "
            "Its token goes in CODETOOLS_TOKEN."
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


class _Service:
    def __init__(self, url: str, headers: Mapping[str, str], for_caller: ForCaller[Mapping[str, str]] | None) -> None:
        from codetools.integrations.clients import Clients  # which imports httpx

        self._url = url
        self._headers = headers
        self._for_caller = for_caller
        self._clients = Clients(url)
        self._etag = ""
        self._tools: dict[str, Tool | Toolkit] = {}

    async def _send(self, owner: str | None, method: str, path: str, **parts: Any) -> httpx.Response:
        """Make one request, which follows no redirect and is never repeated. Raises `httpx.HTTPError`."""
        async with self._clients.of(owner) as own:
            return await cast("httpx.AsyncClient", own.client).send(own.request(method, self._url + path, **parts))

    async def tools(self, remedy: str) -> dict[str, Tool | Toolkit]:
        """List the tools. `remedy` is the advice for a token that is missing or wrong."""
        url, known = f"{self._url}/tools", {"If-None-Match": self._etag} if self._etag else {}
        timeout = {"timeout": httpx.Timeout(_LISTING_SECONDS).as_dict()}
        try:
            reply = await self._send(None, "GET", "/tools", headers={**self._headers, **known}, extensions=timeout)
        except httpx.HTTPError as error:
            raise DefinitionError(
                f"The service at {self._url} cannot be reached ({_why(error)}). Check the URL, and that it is running."
            ) from None
        if reply.status_code == 304 and known:
            return self._tools
        if reply.status_code == 401:
            cause = "refused the token" if self._headers else "needs a token"
            raise Unauthorized(f"The service at {self._url} {cause}. {remedy}")
        listing = _body(reply)
        if reply.status_code == 404 and (root := re.sub("/tools(/invoke)?$", "", self._url)) != self._url:
            raise DefinitionError(f"There is no {url}. Name the service and not one of its routes: {root}")
        if not reply.is_success:
            raise DefinitionError(f"GET {url} failed with status {reply.status_code}: {_message(reply, listing)}")
        listing = listing.get("tools") if isinstance(listing, dict) else listing
        if not isinstance(listing, list) or not all(isinstance(e, dict) and _text(e, "name") for e in listing):
            raise DefinitionError(
                f"GET {url} did not give a JSON list of named tools. Check that it is a tool service."
            )
        self._tools, self._etag = self._read(listing), reply.headers.get("etag", "")
        return self._tools

    def _read(self, listing: list[dict[str, Any]]) -> dict[str, Tool | Toolkit]:
        found: dict[str, Tool | Toolkit] = {}
        kits: dict[str, tuple[dict[str, Tool], str]] = {}
        for entry in listing:
            name, kit = entry["name"], _text(entry, "toolkit")
            if name in META_TOOLS:
                continue
            try:
                if kit and name.startswith(f"{kit}."):
                    tool = self._tool(entry, name.removeprefix(f"{kit}."))
                    kits.setdefault(kit, ({}, _text(entry, "guidelines")))[0][name.removeprefix(f"{kit}.")] = tool
                else:
                    found[name] = self._tool(entry, name)
            except DefinitionError as error:
                logger.warning("The service at %s has a tool that is left out. %s", self._url, error)
        return found | {kit: Toolkit(kit, *content) for kit, content in kits.items()}

    def _tool(self, entry: dict[str, Any], name: str) -> Tool:
        async def execute(_call_context: CallContext, /, **arguments: Any) -> Any:
            return await self._invoke(entry["name"], arguments, _call_context)

        given = entry.get("input_schema") or entry.get("inputSchema") or _from_short_form(entry.get("parameters"))
        if not isinstance(given, dict):
            raise DefinitionError(f"The input schema of {name!r} is not an object.")
        root = normalize_arguments(given)
        schema = Deferred(lambda: root, root)
        description, read_only = _text(entry, "description"), entry.get("read_only") is True
        tool = Tool(execute, name=name, description=description, input_schema=schema, read_only=read_only)
        return tool.returning(returns if isinstance(returns := entry.get("output_schema"), dict) else None)

    async def _invoke(self, name: str, arguments: dict[str, Any], context: CallContext) -> Any:
        try:
            content = write_json({"tool": name, "parameters": arguments})
        except UnicodeError:
            raise ToolError("Invalid arguments: they hold what is not valid UTF-8 text", kind="arguments") from None
        except ValueError as error:
            raise ToolError(f"Invalid arguments: {error}", kind="arguments") from None
        headers = httpx.Headers(self._headers)
        if self._for_caller:
            headers.update(checked_headers(await ask(self._for_caller, context)))
        headers["Content-Type"] = "application/json"
        try:
            reply = await self._send(context.owner, "POST", "/tools/invoke", content=content, headers=headers)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise ToolError(
                f"The service at {self._url} cannot be reached ({_why(error)}), so the call was not made."
            ) from None
        except httpx.HTTPError as error:
            raise ToolError(
                f"The reply from {self._url} was lost ({_why(error)}); the call may have had its effect.",
                kind="unknown",
            ) from None
        body = _body(reply)
        if reply.is_success and isinstance(body, dict) and "result" in body and not body.get("error"):
            return Secrets(headers.items()).hide(body["result"])
        raise _failure(self._url, reply, body)


@lru_cache(maxsize=64)
def _service(url: str, token: str) -> _Service:
    return _Service(url, {"Authorization": f"Bearer {token}"} if token else {}, None)


def _failure(url: str, reply: httpx.Response, body: Any) -> ToolError:
    error = body.get("error") if isinstance(body, dict) else None
    kind, message = _text(error, "kind"), _message(reply, body)
    if kind == "approval" and error and (run_id := _text(error, "run_id")):
        calls = [Call(each["id"], each["tool"], each["arguments"]) for each in error.get("pending", ())]
        pause = ApprovalRequired(Result(run_id, calls=calls, paused=True))
        # A person at the command line reads this as well as a model, and neither can resume the run from here.
        pause.args = (
            f"The call has not been made: it awaits approval at {url}, as run {run_id}. The service makes it once "
            "an operator approves it, under Runs in its console. Do not send it again, which would ask twice.",
        )
        return pause
    if kind in get_args(ToolErrorKind):
        return ToolError(message, kind=cast(ToolErrorKind, kind))
    wait = retry_after(reply.status_code, reply.headers.get("retry-after"))
    # A bare 5xx may come from a proxy, and an unreadable 2xx from a tool that ran. Neither says what happened.
    if reply.status_code in _KINDS or reply.is_client_error or reply.is_redirect or (error and kind != "internal"):
        return RequestRefused(
            f"Status {reply.status_code}: {message}", wait, kind=_KINDS.get(reply.status_code, "tool")
        )
    return RequestRefused(
        f"The service gave status {reply.status_code} and no result ({message}); the call may have had its effect.",
        wait,
        kind="unknown",
    )


def _message(reply: httpx.Response, body: Any) -> str:
    hide = Secrets(reply.request.headers.items(), in_error=True).hide
    if reply.is_redirect:
        location = hide(reply.headers.get("location"))
        return f"it redirects to {location!r:.200}. Redirects are not followed; name that service."
    if isinstance(body, dict) and (said := hide(body.get("error") or body.get("detail") or body.get("message"))):
        return _text(said, "message") or str(said)[:2000]
    return " ".join(hide(reply.text[:2000])[:200].split()) or reply.reason_phrase


def _from_short_form(parameters: Any) -> dict[str, Any]:
    """It does not say what is required, so that is left to the service."""
    if not isinstance(parameters, dict):
        return {"type": "object"}
    if isinstance(parameters.get("properties"), dict) and parameters.get("type", "object") == "object":
        return parameters
    return {"type": "object", "properties": {name: _member(given) for name, given in parameters.items()}}


def _member(given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    types = [_TYPES.get(each.strip().lower()) for each in str(given).split("|")]
    return {"type": types if types[1:] else types[0]} if all(types) else {"description": str(given)}


def _body(reply: httpx.Response) -> Any:
    try:
        return read_json(reply.content, reply.charset_encoding)
    except ValueError:
        return None


def _text(entry: Any, key: str) -> str:
    return value if isinstance(entry, dict) and isinstance(value := entry.get(key), str) else ""


def _why(error: Exception) -> str:
    return str(error).rstrip(".") or type(error).__name__
