"""What a request passes before it reaches a route: Host, Origin, token, size and the queue."""

import inspect
import ipaddress
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, get_args

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from codetools.api.wrapper import CodeTools, scope_of
from codetools.errors import DefinitionError
from codetools.integrations.bearer import bears
from codetools.integrations.web import fits_a_header
from codetools.service.replies import Refusal
from codetools_sandbox.host.tasks import FairSlots

# Each may do all that those before it may. An owner is an agent that is confined to its scope, and can list its runs.
Role = Literal["anyone", "agent", "owner", "operator"]


class Caller(NamedTuple):
    """Who is asking, and the tools and runs that exist for them."""

    tools: CodeTools
    role: Role


Authenticate = Callable[[Request], CodeTools | Awaitable[CodeTools | None] | None]


class Access:
    """Who may ask. Where nobody can be the operator, agents reach the operator's routes, but still as agents."""

    def __init__(
        self, tools: CodeTools, token: str, operator_token: str, hosts: Iterable[str], authenticate: Authenticate | None
    ) -> None:
        if not callable(authenticate) and authenticate is not None:
            raise DefinitionError(f"authenticate is {authenticate!r:.80}; make it a function of the request.")
        if not token and not authenticate:
            raise DefinitionError("The service needs a token: pass token=..., or set CODETOOLS_TOKEN.")
        if not fits_a_header(token + operator_token):
            raise DefinitionError("A token must be printable ASCII, since it is sent in a header. Choose another.")
        if token and token == operator_token:
            raise DefinitionError("The operator's token is the same as the agents'. Change it, or leave it out.")
        self.token = token
        self.operator_token = operator_token
        self._tools, self._authenticate = tools, authenticate
        self._hosts = ["localhost", *map(_host_name, [hosts] if isinstance(hosts, str) else hosts)]

    async def admit(self, request: Request, role: Role) -> Caller:
        """Say who is asking. Raises `Refusal` unless they have the role."""
        host = request.headers.get("host", "").lower()
        if not self._is_ours(name := _host_name(host)):
            remedy = "Allow it with --allow-host, or with hosts= in create_app."
            raise Refusal("forbidden", f"This service does not answer to the host {name!r:.100}. {remedy}")
        if request.headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal("forbidden", "Pages of another origin may not call this service. Use its own console.")
        if role == "anyone":
            return Caller(self._tools, "anyone")
        caller = await self._identify(request)
        has_operator = self.operator_token or self._authenticate
        if has_operator and get_args(Role).index(caller.role) < get_args(Role).index(role):
            raise Refusal("forbidden", "This needs the operator's token, the service's CODETOOLS_OPERATOR_TOKEN.")
        return caller

    async def _identify(self, request: Request) -> Caller:
        if self.operator_token and bears(request.scope, self.operator_token):
            return Caller(self._tools, "operator")
        if self._authenticate:
            scope = await self._scope_of(request, self._authenticate)
            if scope is None:
                raise Refusal("token", "The service does not know this caller. Send the credentials that it asks for.")
            return Caller(scope, "operator" if scope is self._tools else "owner")
        if not bears(request.scope, self.token):
            raise Refusal("token", "The token is missing or wrong. Send the service's as 'Authorization: Bearer ...'.")
        return Caller(self._tools, "agent")

    async def _scope_of(self, request: Request, authenticate: Authenticate) -> CodeTools | None:
        is_async = inspect.iscoroutinefunction(authenticate)
        try:
            given = authenticate(request) if is_async else await run_in_threadpool(authenticate, request)
            scope = await given if inspect.isawaitable(given) else given
        except HTTPException as error:
            if error.status_code not in (401, 403):
                raise
            raise Refusal("token" if error.status_code == 401 else "forbidden", str(error.detail)) from None
        if scope is None or scope is self._tools or (isinstance(scope, CodeTools) and scope_of(scope).owner):
            return scope
        raise TypeError(f"authenticate gave {scope!r:.80}; have it give tools.scoped(owner), or None to refuse.")

    def _is_ours(self, name: str) -> bool:
        """DNS rebinding needs a name, so any address will do."""
        try:
            return any(fnmatchcase(name, each) for each in self._hosts) or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _host_name(host: str) -> str:
    return (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()


async def read_body(request: Request, limit: int) -> bytes:
    declared, body = request.headers.get("content-length", ""), bytearray()
    if not (too_large := declared.isdecimal() and int(declared[:20]) > limit):
        async for chunk in request.stream():
            body += chunk
            if too_large := len(body) > limit:
                break
    if too_large:
        raise Refusal("size", f"The body is over {limit} bytes. Send less, or raise the service's --max-body-bytes.")
    return bytes(body)


class Queue:
    """`active` requests work at once, `waiting` more wait their turn, and the rest are refused. Owners share both."""

    def __init__(self, active: int, waiting: int) -> None:
        self._slots = FairSlots(active)
        self._room = FairSlots(active + waiting)

    @asynccontextmanager
    async def turn(self, owner: str | None) -> AsyncIterator[None]:
        if not self._room.take(owner):
            raise Refusal("busy", "The service is busy, so nothing ran. Try again in a moment.")
        with ExitStack() as held:
            held.callback(self._room.release, owner)
            await self._slots.acquire(owner)
            held.callback(self._slots.release, owner)
            yield
