"""Sends requests to one origin, bounds the replies, and keeps credentials out of all that comes back."""

import contextlib
import json
import os
import re
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import anyio.to_thread
import httpx

from codetools.errors import DefinitionError, ResultWithheld, ToolError
from codetools.integrations.credentials import hidden, is_credential, may_be_credential, spellings
from codetools.integrations.loop import in_background
from codetools.integrations.openapi.encoding import Encoded
from codetools.integrations.openapi.operations import Operation, is_json
from codetools.schemas.problems import shorten

Client = httpx.Client | httpx.AsyncClient

_CONNECT_SECONDS = 30
_MOST_REDIRECTS = 5
_MESSAGE_CHARS = 2000
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.UnsupportedProtocol)


class Reply(NamedTuple):
    """`content` is None for a reply that was too large."""

    response: httpx.Response
    content: bytes | None


def origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


class Sender:
    """Sends through the user's client, or through one of its own. Only a read follows redirects, within its origin."""

    def __init__(self, headers: dict[str, str], client: Client | None, credential_names: frozenset[str]) -> None:
        if not isinstance(client, Client | None):
            raise DefinitionError(f"client is a {type(client).__name__}; give an httpx.Client or httpx.AsyncClient")
        self._headers, self._given, self._credential_names = headers, client, credential_names
        self._own: dict[int, httpx.AsyncClient] = {}  # by process: a forked child needs sockets of its own

    async def call(self, base_url: str, operation: Operation, parts: Encoded, most_bytes: int) -> Any:
        """Make the request, and give the reply's JSON, text or bytes. Raises `ToolError`."""
        label = f"{operation.method} {operation.path}"
        lost = "" if operation.is_read else " The call may have taken effect, and was not repeated."
        try:
            request = self.request(operation.method, base_url + parts.path, parts, operation.accept)
        except (httpx.InvalidURL, ValueError):
            raise ToolError("Invalid arguments: they make a URL that is too long", kind="arguments") from None
        try:
            response, content = await in_background(self.send(request, most_bytes))
        except _NOT_SENT as error:
            raise ToolError(
                f"{label} was not sent: {request.url.host} cannot be reached ({type(error).__name__})."
            ) from None
        except httpx.HTTPError as error:  # its text may quote a header
            raise ToolError(
                f"{label} got no whole reply ({type(error).__name__}).{lost}", kind="unknown" if lost else "tool"
            ) from None
        status = response.status_code
        done_elsewhere = bool(lost) and status in (302, 303)  # "done, and the outcome is over there"
        failed = status >= 300 and status != 304 and not done_elsewhere
        secrets = self._secrets([request, response.request], parts, failed)
        headers = {name: hidden(text, secrets) for name, text in response.headers.items() if name != "set-cookie"}
        if done_elsewhere:
            return {"status": status, "location": headers.get("location")}
        if failed:
            said = hidden((content or b"")[: 8 * _MESSAGE_CHARS].decode(errors="replace"), secrets).strip()
            more = [f"{name}: {headers[name]}" for name in ("location", "retry-after") if name in headers]
            message = f"{label} gave HTTP {status} {httpx.codes.get_reason_phrase(status)}"
            message = ": ".join(filter(None, [message, shorten(" ".join([*more, said]).strip(), _MESSAGE_CHARS)]))
            raise (
                ToolError(message + lost, kind="unknown")
                if lost and status >= 500 and status != 501
                else ToolError(message)
            )
        if content is None:
            message = (
                f"{label} succeeded, but its reply is over {most_bytes / 2**20:g} MB (max_transfer_mb); ask for less."
            )
            raise (ResultWithheld if lost else ToolError)(message, kind="limit")
        return headers if operation.method == "HEAD" else _value(response, content, secrets)

    def request(self, method: str, url: str, parts: Encoded, accept: str = "*/*") -> httpx.Request:
        """Build a request, with the host's headers and the client's own parameters and cookies."""
        headers = httpx.Headers({"Accept": accept, "Accept-Encoding": "gzip"} | parts.headers)
        headers.update(self._headers)
        request = self._client(httpx.URL(url)).build_request(method, url, headers=headers, **parts.body)
        if query := b"&".join(filter(None, [parts.query.encode(), request.url.query])):
            request.url = request.url.copy_with(query=query)
        if parts.cookies:
            request.headers["Cookie"] = "; ".join(filter(None, [request.headers.get("Cookie"), parts.cookies]))
        return request

    async def send(self, request: httpx.Request, most_bytes: int) -> Reply:
        """Send a request from the background loop. Raises `httpx.HTTPError`."""
        client, home = self._client(request.url), origin(request.url)
        for _ in range(_MOST_REDIRECTS + 1):
            if isinstance(client, httpx.Client):
                reply = await anyio.to_thread.run_sync(
                    _send_blocking, client, request, most_bytes, abandon_on_cancel=True
                )
            else:
                reply = await _send(client, request, most_bytes)
            following = reply.response.next_request
            if following is None or request.method not in ("GET", "HEAD") or origin(following.url) != home:
                break
            request = following
        return reply

    def _client(self, url: httpx.URL) -> Client:
        if self._given is None and os.getpid() not in self._own:
            self._own[os.getpid()] = httpx.AsyncClient(
                timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),  # the caller's `tool_seconds` bounds a call
                limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # one call's would go with the next
                trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),  # never by a proxy
            )
        return self._given or self._own[os.getpid()]

    def _secrets(self, requests: list[httpx.Request], parts: Encoded, failed: bool) -> list[str]:
        """List the credentials that went with the requests, since a server may quote them.

        An error loses all that the host supplied. Data must stay true, so it loses only what is named as a credential.
        """
        sent = {pair for each in requests for pair in [*each.headers.multi_items(), *each.url.params.multi_items()]}
        sent -= {*parse_qsl(parts.query), *((name.lower(), text) for name, text in parts.headers.items())}
        is_secret = may_be_credential if failed else is_credential
        values = [text for name, text in sent if is_secret(name) or name.lower() in self._credential_names]
        return spellings(text.removesuffix(parts.cookies) for text in values)


async def _send(client: httpx.AsyncClient, request: httpx.Request, most_bytes: int) -> Reply:
    async with contextlib.aclosing(await client.send(request, stream=True, follow_redirects=False)) as response:
        content = bytearray()
        _refuse_layers(response)
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > most_bytes:
                return Reply(response, None)
        return Reply(response, bytes(content))


def _send_blocking(client: httpx.Client, request: httpx.Request, most_bytes: int) -> Reply:
    with contextlib.closing(client.send(request, stream=True, follow_redirects=False)) as response:
        content = bytearray()
        _refuse_layers(response)
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > most_bytes:
                return Reply(response, None)
        return Reply(response, bytes(content))


def _refuse_layers(response: httpx.Response) -> None:
    """Refuse compression that was not asked for, in which one small chunk could stand for gigabytes."""
    if re.search(r"(?i),|br|zstd", response.headers.get("content-encoding", "")):
        raise httpx.DecodingError("an encoding that was not offered")


def _value(response: httpx.Response, content: bytes, secrets: list[str]) -> Any:
    if not content:
        return None
    for secret in secrets:
        content = content.replace(secret.encode(), b"[hidden]")
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if is_json(kind) or not kind:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(content)
    if kind.startswith("text/") or kind.endswith(("json", "jsonl", "xml", "yaml")):
        with contextlib.suppress(UnicodeError, LookupError):
            return content.decode(response.charset_encoding or "utf-8")
    return content
