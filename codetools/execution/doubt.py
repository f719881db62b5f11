"""Tells, from what a tool raised, whether its request may have arrived all the same.

Clients are known by the names of their exceptions, so that none is imported. A wrong yes costs a model one check; a
wrong no lets a retry pay twice.
"""

import re
from collections.abc import Iterator

from codetools.errors import ApprovalRequired, ToolError

# The request was never sent: no connection was made, or none was free.
_NEVER_SENT = re.compile(
    r"Connect(or\w*)?(Error|Timeout\w*)|ConnectionTimeoutError|ConnectionRefusedError|NewConnectionError|PoolTimeout"
    r"|EndpointConnectionError|ServerSelectionTimeoutError|gaierror"
)
_LOST = re.compile(
    r"\w*(Timeout|TimedOut|DeadlineExceeded|Disconnect|Connection(Error|Closed|Lost|Reset|Failure|DoesNotExist))\w*"
    r"|ReadError|WriteError|\w*(Remote)ProtocolError|IncompleteRead\w*|ChunkedEncodingError|ClientPayloadError"
    r"|TooSlowError|SSLEOFError|BrokenResourceError|EndOfStream"
)
# A client wraps a failure to connect in these too, so what they wrap decides.
_WRAPPER = re.compile(r"(API|Client)?ConnectionError|APITimeoutError|OperationalError|InterfaceError")
# These never lie beneath a failure to connect, so one that does is from an earlier attempt.
_SENT = re.compile(r"(Read|Write)(Timeout|Error)\w*|RemoteProtocolError|\w+Disconnected\w*|IncompleteRead\w*")
# These have one class for every fault, so their words decide.
_VAGUE = re.compile(r"OperationalError|InterfaceError|RpcError")
_LOST_IN_WORDS = re.compile(
    r"lost|closed|terminat|gone away|reset|consuming input|\bEOF\b|DEADLINE_EXCEEDED|UNAVAILABLE", re.IGNORECASE
)
_GATEWAY_STATUSES = (502, 504)


def may_have_arrived(error: BaseException) -> bool:
    """Say whether the error, or one that led to it, is a timeout or a lost connection."""
    chain = list(_chain(error))
    never_sent = next((at for at, each in enumerate(chain) if _is(each, _NEVER_SENT)), None)
    if never_sent is None:
        return any(map(_is_lost, chain))
    later = [each for each in chain[:never_sent] if not _WRAPPER.fullmatch(type(each).__name__)]
    return any(map(_is_lost, later)) or any(_is(each, _SENT) for each in chain[never_sent:])


def _is_lost(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(may_have_arrived, error.exceptions))
    if isinstance(error, ToolError):
        return isinstance(error, ApprovalRequired) or error.kind in ("timeout", "unknown")
    status = getattr(getattr(error, "response", error), "status_code", None) or getattr(error, "status", None)
    return (
        _is(error, _LOST)
        or (_is(error, _VAGUE) and bool(_LOST_IN_WORDS.search(str(error))))
        or status in _GATEWAY_STATUSES
    )


def _is(error: BaseException, names: re.Pattern[str]) -> bool:
    return any(names.fullmatch(kind.__name__) for kind in type(error).__mro__)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error and those that led to it. Only a `ToolError`'s author is trusted to say `from None`."""
    for _ in range(20):
        if error is None:
            return
        yield error
        is_final = isinstance(error, ToolError) and error.__suppress_context__
        error = error.__cause__ or (None if is_final else error.__context__)
