"""One connection to one MCP server, from its start to its loss. All of it runs on the background loop."""

import asyncio
import contextlib
import contextvars
import json
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from codetools.errors import RequestRefused, ResultWithheld, ToolError
from codetools.integrations.mcp.config import ServerConfig
from codetools.integrations.mcp.listing import Listing, keep_tools_as_sent, read_listing
from codetools.integrations.mcp.oauth import advice
from codetools.integrations.mcp.payload import reported
from codetools.integrations.mcp.transports import Channel, describe_status, responses
from codetools.integrations.web import retry_after
from codetools.schemas.problems import shorten

logger = logging.getLogger("codetools.mcp")

# The SDK's stand-in for an HTTP error with no MCP reply in it, such as a proxy's 502 or 504.
_BARE_HTTP_ERROR = "Server returned an error response"
_UNREADABLE_REPLY = (
    "Failed to parse",
    "Unexpected content type",
    "SSE stream failed",
    "server answered a request with",
)
# Many servers answer 400, and not 404, for a session from before their restart. Their frameworks say so in these
# words, before any tool runs. The words must be the whole message, since a tool's own error may mention a session.
_SESSION_REFUSED = re.compile(
    r'(?i)(^|"(message|error|detail)":\s*")(bad request: )?(server not initialized|no valid session id( provided)?'
    r'|(invalid|unknown|invalid or (missing|expired)) session( id)?|session (not found|expired))\.?\s*("|$)'
)
_RELIST_SECONDS = 5

T = TypeVar("T")


class NotSent(Exception):
    """The server certainly did not act on the call, so it is safe to send on a new connection."""


def link_note(url: str) -> str:
    return f"The server asks the user to open {url}"


def _took_a_message(response: httpx2.Response) -> bool:
    """Tell whether the server accepted an MCP message. A request for an OAuth token is a form, and does not count."""
    return response.is_success and "json" in response.request.headers.get("content-type", "")


def _retry_after(response: httpx2.Response) -> float:
    return retry_after(response.status_code, response.headers.get("retry-after"))


class Connection:
    def __init__(self, config: ServerConfig, target: Any, on_listing: Callable[[Listing], None]) -> None:
        """Start to connect. `target` is a server in this process, or None."""
        self._config, self._target, self._on_listing = config, target, on_listing
        self._channel = Channel(config)
        self._client: Client | None = None
        self._changed = asyncio.Event()
        self._listing = asyncio.Lock()
        self._links: dict[object, list[str]] = {}  # for each call under way, the pages that the server wants opened
        self._scope = anyio.CancelScope()
        self.settled = asyncio.Event()  # connected, or failed
        self.problem: str | None = None
        self.over = False
        # The connection outlives the call that opened it, and must not keep that caller's context variables.
        self._task = asyncio.create_task(self._hold(), context=contextvars.Context())

    async def close(self) -> None:
        self._end()
        await asyncio.wait([self._task])

    @property
    def may_be_older_transport(self) -> bool:
        """Whether a server that was given as a bare URL answered as one that speaks only HTTP with SSE does."""
        is_guess = self._config.transport == "http" and "type" not in self._config.entry
        return bool(self.problem) and is_guess and self._channel.status in (400, 404, 405)

    async def request(self, subject: str, send: Callable[[Client], Awaitable[T]]) -> tuple[T, list[str]]:
        """Make one request, and give its result and the pages that the server asked the user to open meanwhile.

        Raises `NotSent` or `ToolError`.
        """
        if self.over or self._client is None:
            raise NotSent("the connection closed")
        links = self._links[call := object()] = []
        seen: list[httpx2.Response] = []
        token = responses.set(seen)
        try:
            result = await send(self._client)
        except (MCPError, OAuthError) as error:
            raise self._judge(error, subject, seen, links) from None
        except ValidationError as error:
            reason = shorten(self.hide("; ".join(f"{each['loc']}: {each['msg']}" for each in error.errors())), 300)
            raise ResultWithheld(f"{subject} ran, but its reply does not follow the protocol: {reason}") from None
        else:
            with anyio.move_on_after(_RELIST_SECONDS):  # so that the next call finds a tool that this one unlocked
                await self._list_if_changed(self._client)
            return result, links
        finally:
            responses.reset(token)
            del self._links[call]
            self._end_if_idle()

    def hide(self, text: str) -> str:
        """Hide the server's credentials in the text of an error."""
        return self._channel.secrets(in_error=True).hide(text)

    def hide_in_data(self, value: T) -> T:
        """Hide the server's credentials in a result."""
        return self._channel.secrets(in_error=False).hide(value)

    def _judge(self, error: Exception, subject: str, seen: list[httpx2.Response], links: list[str]) -> Exception:
        """Tell a call that was not sent from one that was refused, one that failed, and one whose outcome is lost."""
        name, cause = self._config.name, error.__cause__
        response = seen[-1] if seen else None
        forgotten = isinstance(error, SessionNotFoundError)
        if (
            response
            and response.status_code == 400
            and "mcp-session-id" in response.request.headers
            and getattr(error, "code", None) != types.INVALID_PARAMS
        ):
            self.over = True  # the session may be lost, in whatever words
            forgotten = bool(_SESSION_REFUSED.search(response.text))
        if forgotten or isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            self.over = True
            if any(map(_took_a_message, seen)):  # what failed is a resumption, or a later round of the call
                return self._lost(error, subject)
            return NotSent(self.hide(f"the server has forgotten the session ({error})" if forgotten else str(error)))
        said = "" if str(error) == _BARE_HTTP_ERROR else self.hide(str(error))
        if isinstance(error, MCPError) and error.data is not None:
            said += f" {shorten(self.hide(json.dumps(error.data, ensure_ascii=False)), 4000)}"
        said = " ".join([said, *map(link_note, links)])
        if isinstance(refusal := cause or error, OAuthError):
            reason = "; ".join(filter(None, [str(refusal), advice(self._config, refusal)]))
            return ToolError(
                f"MCP server {name!r} refused {subject}: {self.hide(self._config.without_secrets(reason))}"
            )
        if response and response.is_client_error:
            self.over |= response.status_code == 401  # the next call looks for a new token
            return RequestRefused(
                f"MCP server {name!r} refused {subject} ({describe_status(self._config, response)}). {said}".strip(),
                _retry_after(response),
            )
        if (
            isinstance(error, ConnectionClosedError)
            or str(error).startswith((_BARE_HTTP_ERROR, *_UNREADABLE_REPLY))
            or (response and response.is_server_error and response.status_code != 501)  # a gateway may write MCP too
        ):
            return self._lost(error, subject, _retry_after(response) if response and response.is_error else 0)
        code = getattr(error, "code", None)
        if code == types.REQUEST_TIMEOUT:
            return self._lost(error, subject)
        return ToolError(said) if code == types.INVALID_PARAMS else reported(said)

    def _lost(self, error: Exception, subject: str, wait: float = 0) -> ToolError:
        return RequestRefused(
            f"MCP server {self._config.name!r} gave no answer to {subject} ({self._explain(error)}). "
            "The call may have taken effect, and was not repeated.",
            wait,
            kind="unknown",
        )

    def _overhear(self, message: Any) -> None:
        """Note a change or a link as it arrives, before the reply that follows it is handed on."""
        method = getattr(message, "method", None)
        if method in ("notifications/tools/list_changed", "notifications/resources/list_changed"):
            self._changed.set()
        asks = [message.params] if method == "elicitation/create" else []
        if isinstance(requests := (getattr(message, "result", None) or {}).get("inputRequests"), dict):
            asks += [each.get("params") for each in requests.values() if isinstance(each, dict)]
        for links in self._links.values():
            links += [str(ask["url"]) for ask in asks if isinstance(ask, dict) and "url" in ask]

    def _end_if_idle(self) -> None:
        if self.over and not self._links:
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
        target = self._target or self._channel.open(self._on_close, self._overhear)
        try:
            with self._scope:
                async with (
                    Client(
                        target,
                        message_handler=self._on_message,
                        middleware=[keep_tools_as_sent],
                        cache=None,
                        validate_tool_results=False,
                    ) as client,
                    anyio.create_task_group() as tasks,
                ):
                    await tasks.start(self._subscribe, client)
                    self._on_listing(await read_listing(client))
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
        if self._target and isinstance(message, types.ToolListChangedNotification):  # it has no channel to overhear
            self._changed.set()

    async def _subscribe(self, client: Client, *, task_status: Any) -> None:
        """Listen for changes, as a client must since protocol 2026-07-28. Older servers announce them unasked."""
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
            await self._list_if_changed(client)

    async def _list_if_changed(self, client: Client) -> None:
        async with self._listing:
            if not self._changed.is_set():
                return
            self._changed.clear()
            try:
                self._on_listing(await read_listing(client))
            except (MCPError, OAuthError, ValueError) as error:
                logger.warning("MCP server %r could not list its tools again: %s", self._config.name, error)
            except asyncio.CancelledError:
                self._changed.set()
                raise

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        clues = [advice(self._config, error)] if isinstance(error, OAuthError) else self._channel.clues
        text = " | ".join(filter(None, [str(error) or type(error).__name__, *clues]))
        return self.hide(self._config.without_secrets(text))
