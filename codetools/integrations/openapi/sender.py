"""Sends requests to one origin, bounds the replies, and keeps credentials out of all that comes back."""

import contextlib
import os
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import anyio.to_thread
import httpx

from codetools.errors import RequestRefused, ResultWithheld, ToolError
from codetools.integrations.clients import Client, Clients, Copy
from codetools.integrations.credentials import ForCaller, Secrets, ask, checked_headers, cookies_in, is_credential
from codetools.integrations.openapi.bodies import JSON
from codetools.integrations.openapi.encoding import Encoded
from codetools.integrations.openapi.operations import READS, Operation
from codetools.integrations.openapi.schemas import is_json
from codetools.integrations.web import is_server_fault, read_json, retry_after
from codetools.schemas.problems import shorten
from codetools.tools.context import CallContext

_MOST_REDIRECTS = 5
_MESSAGE_CHARS = 2000
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.UnsupportedProtocol)
_NEXT_LINK = re.compile(r"""(?i)<[^>]*>[^<]*?\brel\s*=\s*["']?[^"',;<]*\bnext\b["']?""")
_NEXT_PAGE = re.compile(r"\bnext|continuation|cursor|(page|paging|pagination)-?token|\bhas-?more")
_RANGE = re.compile(r"(?:\w+[ =])?(\d{1,20})-(\d{1,20})/(\d{1,20})")


class Reply(NamedTuple):
    """`content` is None for a reply that was too large."""

    response: httpx.Response
    content: bytes | None


def origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


class Sender:
    """Sends through each owner's copy of a client. Only a read follows redirects, within its origin.

    Args:
        url: An address on the origin.
        headers: What the host adds to every request.
        client: The user's client, if there is one.
        for_caller: Gives the headers that a caller has beside or in the place of `headers`.
        credential_names: The lower-case names that the document says are credentials.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        client: Client | None = None,
        for_caller: ForCaller[Mapping[str, str]] | None = None,
        credential_names: frozenset[str] = frozenset(),
    ) -> None:
        self._clients = Clients(url, client)
        self._headers = headers
        self._for_caller = for_caller
        self._credential_names = credential_names

    async def fetch(self, url: str, most_bytes: int) -> Reply:
        """Get a document. Raises `httpx.HTTPError`."""
        address, _, query = url.partition("?")
        async with self._clients.of(None) as own:
            request = _request(own, "GET", address, Encoded(query=query), httpx.Headers(self._headers), "*/*")
            return await _follow(own.client, request, most_bytes)

    async def call(
        self, base_url: str, operation: Operation, parts: Encoded, context: CallContext, *, with_headers: bool
    ) -> Any:
        """Make the request as the context's owner, and return the reply's JSON, text or bytes. Raises `ToolError`."""
        supplied = httpx.Headers(self._headers)
        callers = checked_headers(await ask(self._for_caller, context)) if self._for_caller else {}
        supplied.update(callers)
        most_bytes = context.limits.transfer_bytes
        async with self._clients.of(context.owner) as own:
            try:
                request = _request(own, operation.method, base_url + parts.path, parts, supplied, operation.accept)
            except (httpx.InvalidURL, ValueError):
                raise ToolError("Invalid arguments: they make a URL that is too long", kind="arguments") from None
            hosts_cookies = cookies_in(request.headers.get("Cookie", "")).keys() - own.cookie_names
            try:
                response, content = await _follow(own.client, request, most_bytes, callers)
            except httpx.HTTPError as error:
                raise _unanswered(operation, request, error) from None
        status = response.status_code
        done_elsewhere = not operation.is_read and status in (302, 303)  # "done, and the outcome is over there"
        failed = status >= 300 and status != 304 and not done_elsewhere
        secrets = self._secrets([request, response.request], parts, hosts_cookies, failed)
        headers = {name: secrets.hide(text) for name, text in response.headers.items() if name != "set-cookie"}
        if failed:
            said = (content or b"")[: 8 * _MESSAGE_CHARS].decode(response.encoding or "utf-8", errors="replace")
            raise _refused(operation, status, headers, secrets.hide(said))
        if content is None:
            limit = f"{most_bytes / 2**20:g} MB (max_transfer_mb)"
            message = f"{operation.label} succeeded, but its reply is over {limit}; ask for less."
            raise (ToolError if operation.is_read else ResultWithheld)(message, kind="limit")
        body = secrets.hide(_value(response, content))
        for note in parts.notes:
            context.note(note)
        if with_headers:
            return {"status": status, "headers": headers, "body": body}
        if done_elsewhere:
            return {"status": status, "location": headers.get("location")}
        if operation.method == "HEAD":
            return headers
        for note in _notes(headers, has_body=body not in (None, "", {})):
            context.note(note)
        return body

    def _secrets(self, requests: list[httpx.Request], parts: Encoded, hosts_cookies: set[str], failed: bool) -> Secrets:
        """Collect what the host, and not the script, put in the requests, since a server may quote it."""
        scripts = {(name.lower(), text) for name, text in parts.headers.items()}
        headers = {pair for each in requests for pair in each.headers.multi_items()} - scripts
        sent = [(name, text) for name, text in headers if name != "cookie"]
        for each in requests:
            for name, text in cookies_in(each.headers.get("Cookie", "")).items() - cookies_in(parts.cookies).items():
                # A server's own cookie often repeats its data, so it counts only by its name.
                sent.append(("cookie", f"{name}={text}") if name in hosts_cookies else (name, text))
        query = set(requests[0].url.params.multi_items())
        for name, text in requests[-1].url.params.multi_items():  # `auth` may add one, and a redirect adds others
            if requests[-1].url.path == requests[0].url.path or is_credential(name):
                query.add((name, text))
        return Secrets(sent, query.difference(parse_qsl(parts.query)), self._credential_names, in_error=failed)


def _request(own: Copy, method: str, url: str, parts: Encoded, supplied: httpx.Headers, accept: str) -> httpx.Request:
    """Build a request. The host's headers win over the script's, except that the body decides its own type."""
    headers = httpx.Headers({"Accept-Encoding": "gzip", **parts.headers})
    headers.update(supplied)
    body = parts.body
    if "files" in body:
        boundary = os.urandom(16).hex()
        headers["Content-Type"] = f"{parts.media_type}; boundary={boundary}"
        if not body["files"]:  # httpx would send nothing, which is no form
            body = {"content": f"--{boundary}--\r\n"}
    elif parts.media_type and not (parts.media_type == JSON and is_json(supplied.get("content-type", ""))):
        headers["Content-Type"] = parts.media_type
    request = own.request(method, url, headers=headers, **body)
    if request.headers.get("Accept", "*/*") == "*/*" and "accept" not in supplied:
        request.headers["Accept"] = accept
    if query := b"&".join(filter(None, [parts.query.encode(), request.url.query])):
        request.url = request.url.copy_with(query=query)
    _set_cookies(request, cookies_in(request.headers.get("Cookie", "")), cookies_in(parts.cookies))
    return request


def _set_cookies(request: httpx.Request, first: Mapping[str, Any], further: Mapping[str, Any]) -> None:
    """Add further cookies to a request's. Where both have a name, `first` wins."""
    if further:
        cookies = {**first, **{name: value for name, value in further.items() if name not in first}}
        request.headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())


async def _follow(client: Client, request: httpx.Request, most_bytes: int, callers: Collection[str] = ()) -> Reply:
    """Send a request, and follow a read's redirects. Raises `httpx.HTTPError`.

    `callers` names the caller's own headers. The client's `auth` must not replace them with those of its account.
    """
    home = origin(request.url)
    kept = {name: request.headers[name] for name in callers if name.lower() != "cookie"}

    def restore(sent: httpx.Request) -> None:
        if origin(sent.url) == home and sent.url.path == request.url.path:  # `auth` may also ask elsewhere for a token
            sent.headers.update(kept)

    async def restore_async(sent: httpx.Request) -> None:
        restore(sent)

    hook = restore if isinstance(client, httpx.Client) else restore_async
    client.event_hooks = {**client.event_hooks, "request": [hook, *client.event_hooks["request"]]}
    for _ in range(_MOST_REDIRECTS + 1):
        if isinstance(client, httpx.Client):
            reply = await anyio.to_thread.run_sync(_send_blocking, client, request, most_bytes, abandon_on_cancel=True)
        else:
            reply = await _send(client, request, most_bytes)
        following = reply.response.next_request
        if following is None or request.method not in READS or origin(following.url) != home:
            break
        # httpx drops the Cookie header from every redirect.
        just_set = {cookie.name: cookie.value for cookie in reply.response.cookies.jar}
        _set_cookies(following, {}, cookies_in(request.headers.get("Cookie", "")) | just_set)
        request = following
    return reply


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


def _unanswered(operation: Operation, request: httpx.Request, error: httpx.HTTPError) -> ToolError:
    cause = type(error).__name__  # its text may quote a header
    if isinstance(error, _NOT_SENT):
        return ToolError(f"{operation.label} was not sent: {request.url.host} cannot be reached ({cause}).")
    message = f"{operation.label} got no whole reply ({cause})."
    return ToolError(message) if operation.is_read else _in_doubt(message)


def _refused(operation: Operation, status: int, headers: Mapping[str, str], said: str) -> ToolError:
    message = f"{operation.label} gave HTTP {status} {httpx.codes.get_reason_phrase(status)}"
    more = [f"{name}: {headers[name]}" for name in ("location", "retry-after") if name in headers]
    if details := " ".join([*more, said.strip()]).strip():
        message += f": {shorten(details, _MESSAGE_CHARS)}"
    if not operation.is_read and is_server_fault(status):
        return _in_doubt(message)
    return RequestRefused(message, retry_after(status, headers.get("retry-after")))


def _in_doubt(message: str) -> ToolError:
    return ToolError(f"{message} The call may have taken effect, and was not repeated.", kind="unknown")


def _value(response: httpx.Response, content: bytes) -> Any:
    if not content:
        return None
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if is_json(kind) or not kind:
        with contextlib.suppress(ValueError):
            return read_json(content, response.charset_encoding)
    if kind.startswith("text/") or kind.endswith(("json", "jsonl", "xml", "yaml")):
        with contextlib.suppress(UnicodeError, LookupError):
            return content.decode(response.charset_encoding or "utf-8")
    return content


def _notes(headers: Mapping[str, str], *, has_body: bool) -> list[str]:
    """List the headers without which the body would mislead."""
    onward = [f"link: {link}" for link in _NEXT_LINK.findall(headers.get("link", ""))]
    for name, text in headers.items():
        if _NEXT_PAGE.search(name) and not re.search("prev|nextjs", name) and text.lower() not in ("", "null", "false"):
            onward.append(f"{name}: {text}")
    notes = [f"This is one page; with_headers=True gives the header to the next ({each})." for each in onward[:1]]
    part = _RANGE.fullmatch(headers.get("content-range", ""))
    if part and not onward and int(part[2]) - int(part[1]) + 1 < int(part[3]):
        notes.append(f"This is only a part of the whole (content-range: {part[0]}).")
    if not has_body:
        places = [f"{name}: {text}" for name, text in headers.items() if name.endswith("location")]
        notes += [f"The answer is in a header, which with_headers=True gives ({each})." for each in places]
    return notes
