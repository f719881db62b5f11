"""Finds the credentials that go to a server, and hides them where the server quotes them."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

_CREDENTIAL = re.compile(
    r"(?i)(auth|cookie|credential|jwt|key|passw|(?<![a-z])pat(?![a-z])|secret|session|signature|token)"
    r"(?!.*(mail|name|type|user))"
)
# These keys say which thing is meant, so their values belong in a reply.
_IDENTIFIER = re.compile(r"(?i)(cache|idempotency|org|organi[sz]ation|partition|project|routing|space|tenant)[-_]?key")
# These describe the message or the client, and say nothing of who is asking.
_PLAIN_HEADER = re.compile(r"(?i)accept(-.*)?|connection|content-.*|host|transfer-encoding|user-agent")
# In `Bearer abc` and in `id=abc; theme=dark`, the values without the scheme and the names.
_SECRET_PART = re.compile(r'(?:^[\w-]+ +)?(?:[\w.-]+=(?=[^=\s])"?)?([^\s;,"]+)')
_SHORTEST_SECRET = 8  # a shorter value also occurs by chance


def is_credential(name: str) -> bool:
    """Tell whether the name of a header, parameter or variable says that it holds a credential."""
    return bool(_CREDENTIAL.search(_IDENTIFIER.sub("", name)))


def may_be_credential(name: str) -> bool:
    """Tell whether a header or parameter that the host supplies could hold a credential."""
    return not _PLAIN_HEADER.fullmatch(name)


def spellings(values: Iterable[str]) -> list[str]:
    """List the secret parts of these values, longest first, as plain text, JSON and URLs would have them."""
    words = {word for text in values for word in _SECRET_PART.findall(text) if len(word) >= _SHORTEST_SECRET}
    escaped = {json.dumps(word)[1:-1] for word in words}
    quoted = {quote(word, safe=safe) for word in words for safe in ("", "/")}
    return sorted(words | escaped | {word.replace("/", "\\/") for word in escaped} | quoted, key=len, reverse=True)


def hidden(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return text
