"""What the commands that serve HTTP share: their socket, its address and their token."""

import os
import secrets
import socket

from codetools.cli.terminal import UsageError
from codetools.integrations.bearer import OWN_TOKENS
from codetools.integrations.web import fits_a_header


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise UsageError(f"Cannot listen on {host} port {port}: {error}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for a delayed ACK
    return listener


def bracketed(host: str) -> str:
    """The host as a URL or a Host header spells it."""
    return f"[{host}]" if ":" in host else host


def url_of(listener: socket.socket, host: str) -> str:
    """Where a client on this machine finds it."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{bracketed(host)}:{listener.getsockname()[1]}"


def choose_token(variable: str = "CODETOOLS_TOKEN") -> tuple[str, bool]:
    """Return the server's token, and whether it was made here. Call it before loading tools, which must not get it."""
    given = os.environ.get(variable, "").strip()
    if not fits_a_header(given):
        raise UsageError(f"{variable} must be printable ASCII, since it is sent in a header. Choose another.")
    token = given or secrets.token_urlsafe(24)
    OWN_TOKENS.add(token)
    return token, not given
