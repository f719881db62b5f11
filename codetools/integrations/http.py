"""Tools from any HTTP service that has `GET /tools` and `POST /tools/invoke`."""

import json
import logging
import os
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast, get_args
from urllib.parse import urlsplit

from codetools.errors import ApprovalRequired, DefinitionError, ToolError, ToolErrorKind
from codetools.extras import require
from codetools.integrations.loop import in_background, submit
from codetools.integrations.web import fits_a_header, is_address
from codetools.results.call import Call
from codetools.results.result import Result
from codetools.schemas.meaning import as_json
from codetools.tools.catalog import META_TOOLS
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit

if TYPE_CHECKING:
    import httpx
else:
    httpx = require("httpx", "http")

logger = logging.getLogger("codetools.http")

_CONNECT_SECONDS, _LISTING_SECONDS = 10.0, 30.0
# Servers commonly drop an idle connection after 5 seconds. A call sent just then would have an unknown outcome.
_IDLE_SECONDS = 2.0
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
    """The tools at `url`. `token` is `CODETOOLS_TOKEN` if left out, and "" sends none."""
    token = (os.environ.get("CODETOOLS_TOKEN", "") if token is None else token).strip()
    if not fits_a_header(token):
        raise DefinitionError("The token holds characters that a header cannot; check CODETOOLS_TOKEN.")
    return dict(submit(_service(service_url(url), token).tools()).result())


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
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token
        self._clients: dict[int, httpx.AsyncClient] = {}  # by process: a forked child needs sockets of its own
        self._etag = ""
        self._tools: dict[str, Tool | Toolkit] = {}

    def _client(self) -> httpx.AsyncClient:
        """It follows no redirect and makes no retry. A call's time limit is the caller's `tool_seconds`."""
        if os.getpid() not in self._clients:
            self._clients[os.getpid()] = httpx.AsyncClient(
                headers={"Authorization": f"Bearer {self._token}"} if self._token else None,
                timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=_IDLE_SECONDS),
                trust_env=urlsplit(self._url).hostname not in ("localhost", "127.0.0.1", "::1"),  # never by a proxy
            )
        return self._clients[os.getpid()]

    async def tools(self) -> dict[str, Tool | Toolkit]:
        url, known = f"{self._url}/tools", {"If-None-Match": self._etag} if self._etag else {}
        try:
            reply = await self._client().get(url, headers=known, timeout=_LISTING_SECONDS)
        except httpx.HTTPError as error:
            raise DefinitionError(
                f"The service at {self._url} cannot be reached ({_why(error)}). Check the URL, and that it is running."
            ) from None
        if reply.status_code == 304 and known:
            return self._tools
        if reply.status_code == 401:
            cause = "refused the token" if self._token else "needs a token"
            raise Unauthorized(f"The service at {self._url} {cause}. Set CODETOOLS_TOKEN to its token.")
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
        async def execute(**arguments: Any) -> Any:
            return await in_background(self._invoke(entry["name"], as_json(arguments)))

        schema = entry.get("input_schema") or entry.get("inputSchema") or _from_short_form(entry.get("parameters"))
        description, read_only = _text(entry, "description"), entry.get("read_only") is True
        tool = Tool(execute, name=name, description=description, input_schema=schema, read_only=read_only)
        return tool.returning(returns if isinstance(returns := entry.get("output_schema"), dict) else None)

    async def _invoke(self, name: str, arguments: dict[str, Any]) -> Any:
        content, headers = json.dumps({"tool": name, "parameters": arguments}), {"Content-Type": "application/json"}
        try:
            reply = await self._client().post(f"{self._url}/tools/invoke", content=content, headers=headers)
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
            return body["result"]
        raise _failure(self._url, reply, body)


_service = lru_cache(maxsize=64)(_Service)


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
    # A bare 5xx may come from a proxy, and an unreadable 2xx from a tool that ran. Neither says what happened.
    if reply.status_code in _KINDS or reply.is_client_error or reply.is_redirect or (error and kind != "internal"):
        return ToolError(f"Status {reply.status_code}: {message}", kind=_KINDS.get(reply.status_code, "tool"))
    return ToolError(
        f"The service gave status {reply.status_code} and no result ({message}); the call may have had its effect.",
        kind="unknown",
    )


def _message(reply: httpx.Response, body: Any) -> str:
    if reply.is_redirect:
        return f"it redirects to {reply.headers.get('location')!r:.200}. Redirects are not followed; name that service."
    if isinstance(body, dict) and (said := body.get("error") or body.get("detail") or body.get("message")):
        return _text(said, "message") or str(said)[:2000]
    return " ".join(reply.text[:200].split()) or reply.reason_phrase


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
        return reply.json()
    except (ValueError, RecursionError):
        return None


def _text(entry: Any, key: str) -> str:
    return value if isinstance(entry, dict) and isinstance(value := entry.get(key), str) else ""


def _why(error: Exception) -> str:
    return str(error).rstrip(".") or type(error).__name__
