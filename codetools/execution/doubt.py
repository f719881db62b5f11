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
    r"|SSLEOFError|BrokenResourceError|EndOfStream"
)
# These have one class for every fault, so their words decide.
_VAGUE = re.compile(r"OperationalError|InterfaceError|RpcError")
_LOST_IN_WORDS = re.compile(
    r"lost|closed|terminat|gone away|reset|consuming input|\bEOF\b|DEADLINE_EXCEEDED|UNAVAILABLE", re.IGNORECASE
)
_GATEWAY_STATUSES = (502, 504)


def may_have_arrived(error: BaseException) -> bool:
    """Say whether the error, or one that led to it, is a timeout or a lost connection."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(may_have_arrived, error.exceptions))
    verdict = False
    for each in _chain(error):
        if isinstance(each, ApprovalRequired) or (isinstance(each, ToolError) and each.kind in ("timeout", "unknown")):
            return True
        names = [kind.__name__ for kind in type(each).__mro__]
        if any(map(_NEVER_SENT.fullmatch, names)):
            return False  # what a client wraps this in, such as a bare ConnectionError, says less
        status = getattr(getattr(each, "response", each), "status_code", None) or getattr(each, "status", None)
        verdict = (
            verdict
            or any(map(_LOST.fullmatch, names))
            or (any(map(_VAGUE.fullmatch, names)) and bool(_LOST_IN_WORDS.search(str(each))))
            or status in _GATEWAY_STATUSES
            or (isinstance(each, BaseExceptionGroup) and may_have_arrived(each))
        )
    return verdict


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error and those that led to it. Only a `ToolError`'s author is trusted to say `from None`."""
    for _ in range(20):
        if error is None:
            return
        yield error
        is_final = isinstance(error, ToolError) and error.__suppress_context__
        error = error.__cause__ or (None if is_final else error.__context__)
