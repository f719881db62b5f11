"""The token check of every server here."""

import hmac
from collections.abc import Mapping
from typing import Any

# The tokens that guard this process's own commands. None of them is sent to a service unless a configuration says so.
OWN_TOKENS: set[str] = set()


def bears(scope: Mapping[str, Any], token: str) -> bool:
    """Whether an ASGI request's first Authorization header is `Bearer <token>`. Its timing gives nothing away."""
    header = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
    scheme, _, given = header.partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())
