"""Asks the host for a caller's credentials, and hides credentials where a server quotes them."""

import inspect
import json
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote, unquote_plus

import anyio.to_thread

from codetools.errors import ToolError
from codetools.integrations.web import fits_a_header
from codetools.tools.context import CallContext

logger = logging.getLogger("codetools.credentials")

T = TypeVar("T")
ForCaller = Callable[[CallContext], T | Awaitable[T]]

HIDDEN = "[hidden]"

_CREDENTIAL = re.compile(
    r"(?i)(auth(?!or(?!i[sz]))|cookie|credential|jwt|key|passw|secret|sess(ion|id)|signature|token"
    r"|(?<![a-z])(pat|sess|sig)(?![a-z])|(?<![\w-])sid$)"
    r"(?!.*(mail|name|type|user|(dir|domain|endpoint|file|host|method|mode|path|region|scopes?|ur[il])$))"
)
# These keys say which thing is meant, so their values belong in a reply.
_IDENTIFIER = re.compile(r"(?i)(cache|idempotency|org|organi[sz]ation|partition|project|routing|space|tenant)[-_]?key")
# These describe the message or the client, and say nothing of who is asking.
_PLAIN = re.compile(r"(?i)accept(-.*)?|connection|content-.*|host|transfer-encoding|user-agent|.*version|format|locale")
# In `Bearer abc` and in `id=abc; theme=dark`, the values without the scheme and the names.
_SECRET_PART = re.compile(r'(?:^[\w-]+ +)?(?:[\w.-]+=(?=[^=\s])"?)?([^\s;,"]+)')
_QUERY_PAIR = re.compile(r"(?<=[?&;])([^=&?;\s]{1,100})=([^&#\s\"'<>]+)")
_SHORTEST_SECRET = 8  # a shorter value also occurs by chance
_SHORTEST_UNMISTAKABLE = 16  # a shorter one may be a part of another word or number


async def ask(function: ForCaller[T], context: CallContext) -> T:
    """Call the host's sync or async function for a caller's credentials. Raises `ToolError`."""
    try:
        found: Any = await anyio.to_thread.run_sync(function, context, abandon_on_cancel=True)
        if inspect.isawaitable(found):
            found = await found
    except ToolError as error:
        raise no_credentials(str(error)) from None
    except Exception as error:  # its text may hold a secret, so only the log has it
        logger.exception("The credentials of %r could not be found.", context.owner)
        raise no_credentials(f"the host's function raised {type(error).__name__}") from None
    credentials: T = found
    return credentials


def no_credentials(reason: str) -> ToolError:
    return ToolError(f"The call was not made, since there are no credentials for this caller: {reason.rstrip('.')}.")


def checked_texts(given: object, what: str) -> dict[str, str]:
    """Return a caller's headers or variables. Raises `ToolError`, since a None would be sent as "None"."""
    if not isinstance(given, Mapping) or not all(isinstance(each, str) for each in (*given, *given.values())):
        raise no_credentials(f"the host's function must give {what} as a dict of strings")
    return dict(given)


def checked_headers(given: object) -> dict[str, str]:
    """Return a caller's headers, without the space that a pasted secret brings along. Raises `ToolError`."""
    headers = {name.strip(): text.strip() for name, text in checked_texts(given, "headers").items()}
    for name, text in headers.items():
        if not fits_a_header(name + text):
            raise no_credentials(f"the header {name!r} holds a line break or a character outside ASCII")
    return headers


def is_credential(name: str) -> bool:
    """Tell whether the name of a header, parameter or variable says that it holds a credential."""
    return bool(_CREDENTIAL.search(_IDENTIFIER.sub("", name)))


def cookies_in(header: str) -> dict[str, str]:
    pairs = [each.strip().partition("=") for each in header.split(";") if each.strip()]
    return {name: value for name, _, value in pairs}


class Secrets:
    """Hides what the host sent to a server, in what comes back.

    Data must stay true, so it loses only what is named as a credential, long cookies, and query values inside links.

    Args:
        sent: The names and values of headers and variables.
        query: The same for query parameters.
        named: Further names, in lower case, that hold credentials.
        in_error: Hide every value that may be a credential.
    """

    def __init__(
        self,
        sent: Iterable[tuple[str, str]],
        query: Iterable[tuple[str, str]] = (),
        named: Iterable[str] = (),
        *,
        in_error: bool = False,
    ) -> None:
        self._named = set(named)
        self._in_error = in_error
        query = list(query)
        self._query = {pair for pair in query if self._is_secret(pair[0]) or _may_be_key(*pair)}
        values = []
        for name, text in [*sent, *query]:
            if name.lower() == "cookie":
                cookies = cookies_in(text).items()
                values += [each for key, each in cookies if self._is_secret(key) or len(each) >= _SHORTEST_UNMISTAKABLE]
            elif self._is_secret(name):
                values.append(text)
        self._spellings = _spellings(values)
        self._pattern = re.compile("|".join(map(_pattern, self._spellings)))

    def _is_secret(self, name: str) -> bool:
        return is_credential(name) or name.lower() in self._named or (self._in_error and not _PLAIN.fullmatch(name))

    def hide(self, value: T) -> T:
        """Copy JSON, text or bytes with every secret hidden. Only text and bytes change, so each type stays."""
        hidden: T = self._hidden(value) if self._spellings or self._query else value
        return hidden

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, str):
            if self._query and "=" in value:
                value = _QUERY_PAIR.sub(self._hidden_pair, value)
            return self._pattern.sub(HIDDEN, value) if any(each in value for each in self._spellings) else value
        if isinstance(value, bytes):
            return self._hidden(value.decode("latin-1")).encode("latin-1")
        if isinstance(value, dict):
            return {self._hidden(key): self._hidden(each) for key, each in value.items()}
        return [self._hidden(each) for each in value] if isinstance(value, list) else value

    def _hidden_pair(self, match: re.Match[str]) -> str:
        is_ours = any((unquote(match[1]), decode(match[2])) in self._query for decode in (unquote, unquote_plus))
        return f"{match[1]}={HIDDEN}" if is_ours else match[0]


def _may_be_key(name: str, value: str) -> bool:
    """Tell whether a query parameter such as `appid` or `code` may be a key that goes by another name."""
    return len(value) >= _SHORTEST_SECRET and not _PLAIN.fullmatch(name) and not _IDENTIFIER.search(name)


def _spellings(values: Iterable[str]) -> list[str]:
    """List the secret parts of these values, longest first, as plain text, JSON and URLs would have them."""
    words = {word for text in values for word in _SECRET_PART.findall(text) if len(word) >= _SHORTEST_SECRET}
    escaped = {json.dumps(word)[1:-1] for word in words}
    quoted = {quote(word, safe=safe) for word in words for safe in ("", "/")}
    return sorted(words | escaped | {word.replace("/", "\\/") for word in escaped} | quoted, key=len, reverse=True)


def _pattern(secret: str) -> str:
    if len(secret) >= _SHORTEST_UNMISTAKABLE:
        return re.escape(secret)
    return rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{{2}})|(?<=\\[nrt])){re.escape(secret)}(?![A-Za-z0-9])"
