"""Gives each owner a copy of an httpx client, with the same settings, and with cookies and connections of its own.

httpx has no public way to copy a client, so this is the one file that knows its private attributes.
"""

import copy
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from codetools.integrations.loop import in_background, submit
from codetools.integrations.owners import KEEP_ALIVE_SECONDS, PerOwner

Client = httpx.Client | httpx.AsyncClient

_MOST_OWNERS = 256
_CONNECT_SECONDS = 30.0
# A call's limit is its tool's timeout. This one only ends the thread of a sync client's call that was abandoned.
_TIMEOUT = httpx.Timeout(3600.0, connect=_CONNECT_SECONDS)
_HTTPX_DEFAULT_TIMEOUT = httpx.Timeout(5.0)


class Clients:
    """The copies of the user's client, or else of one that suits `url` and keeps no cookies."""

    def __init__(self, url: str, given: Client | None = None) -> None:
        self._url = url
        self._model = given
        self._keeps_cookies = given is not None
        self._copies: PerOwner[Copy] = PerOwner(Copy.close, _MOST_OWNERS)

    def of(self, owner: str | None) -> AbstractAsyncContextManager["Copy"]:
        if self._model is None:
            self._model = httpx.AsyncClient(
                limits=httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS),
                trust_env=httpx.URL(self._url).host not in ("localhost", "127.0.0.1", "::1"),  # never by a proxy
            )
        model = self._model
        return self._copies.use(owner, lambda: Copy(model, self._keeps_cookies))


class Copy:
    """One owner's client. It can be used from any event loop, and the user's hooks and `auth` run on that loop."""

    def __init__(self, model: Client, keeps_cookies: bool) -> None:
        self._model = model
        self._cookies = CookieJar(DefaultCookiePolicy(allowed_domains=None if keeps_cookies else []))
        self._pools: list[httpx.HTTPTransport | _OnBackgroundLoop] = []
        self._transport = self._copied(model._transport)
        self._mounts = {pattern: self._copied(each) for pattern, each in model._mounts.items()}

    def _copied(self, transport: Any) -> Any:
        if type(transport) not in (httpx.HTTPTransport, httpx.AsyncHTTPTransport):
            return transport
        fresh = copy.copy(transport)
        fresh._pool = copy.copy(transport._pool)
        fresh._pool._connections = []
        fresh._pool._requests = []
        self._pools.append(fresh if isinstance(fresh, httpx.HTTPTransport) else _OnBackgroundLoop(fresh))
        return self._pools[-1]

    @property
    def client(self) -> Client:
        """The client that sends. It is copied each time, since the user may have changed its `auth`."""
        client: Any = copy.copy(self._model)
        client.cookies = self._cookies
        client._transport = self._transport
        client._mounts = self._mounts
        sender: Client = client
        return sender

    @property
    def cookie_names(self) -> set[str]:
        """The names of the cookies that servers have set for this owner."""
        return {cookie.name for cookie in self._cookies}

    def request(self, method: str, url: str, **parts: Any) -> httpx.Request:
        """Build a request with the user's headers, parameters and cookies, and this owner's own cookies."""
        timeout = _TIMEOUT if self._model.timeout == _HTTPX_DEFAULT_TIMEOUT else self._model.timeout
        request = self._model.build_request(method, url, cookies=self._cookies, timeout=timeout, **parts)
        if isinstance(self._model, httpx.AsyncClient) and self._transport is self._model._transport:
            # A transport of the user's own cannot be copied, and must keep no connection that belongs to this loop.
            request.headers["Connection"] = "close"
        return request

    async def close(self) -> None:
        for pool in self._pools:
            if isinstance(pool, httpx.HTTPTransport):
                pool.close()
            else:
                await pool.aclose()


class _OnBackgroundLoop(httpx.AsyncBaseTransport):
    """Keeps a transport's connections on the background loop, since each works only on the loop that opened it."""

    def __init__(self, transport: httpx.AsyncHTTPTransport) -> None:
        self._transport = transport

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await in_background(self._transport.handle_async_request(request))
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _RelayedStream(response.stream)
        return response

    async def aclose(self) -> None:
        await in_background(self._transport.aclose())


class _RelayedStream(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream
        self._chunks = aiter(stream)

    async def _next_chunk(self) -> bytes | None:
        return await anext(self._chunks, None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (chunk := await in_background(self._next_chunk())) is not None:
            yield chunk

    async def aclose(self) -> None:
        submit(self._stream.aclose())  # not awaited, so that it also happens when the caller is cancelled
