"""What a request passes before it reaches a route: Host, Origin, token, size and the queue."""

import ipaddress
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from typing import Literal

from starlette.requests import Request

from codetools.errors import DefinitionError
from codetools.integrations.bearer import bears
from codetools.integrations.web import fits_a_header
from codetools.service.replies import Refusal
from codetools_sandbox.host.tasks import Slots

Role = Literal["anyone", "agent", "operator"]


class Access:
    """Who may ask. Without an operator's token, the one token is the operator's too."""

    def __init__(self, token: str, operator_token: str, hosts: Iterable[str]) -> None:
        if not token:
            raise DefinitionError("The service needs a token: pass token=..., or set CODETOOLS_TOKEN.")
        if not fits_a_header(token + operator_token):
            raise DefinitionError("A token must be printable ASCII, since it is sent in a header. Choose another.")
        if token == operator_token:
            raise DefinitionError("The operator's token is the same as the agents'. Change it, or leave it out.")
        self.token, self.operator_token = token, operator_token or token
        self._hosts = ["localhost", *map(_host_name, [hosts] if isinstance(hosts, str) else hosts)]

    def check(self, request: Request, role: Role) -> None:
        host = request.headers.get("host", "").lower()
        if not self._is_ours(name := _host_name(host)):
            remedy = "Allow it with --allow-host, or with hosts= in create_app."
            raise Refusal("forbidden", f"This service does not answer to the host {name!r:.100}. {remedy}")
        if request.headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal("forbidden", "Pages of another origin may not call this service. Use its own console.")
        if role == "anyone" or bears(request.scope, self.operator_token):
            return
        if not bears(request.scope, self.token):
            raise Refusal("token", "The token is missing or wrong. Send the service's as 'Authorization: Bearer ...'.")
        if role == "operator":
            raise Refusal("forbidden", "This needs the operator's token, the service's CODETOOLS_OPERATOR_TOKEN.")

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
    """`active` requests work at once, `waiting` more wait their turn, and the rest are refused."""

    def __init__(self, active: int, waiting: int) -> None:
        self._slots, self._room = Slots(active), active + waiting

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if not self._room:
            raise Refusal("busy", "The service is busy, so nothing ran. Try again in a moment.")
        self._room -= 1
        try:
            async with self._slots:
                yield
        finally:
            self._room += 1
