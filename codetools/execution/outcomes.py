"""What is recorded, and what the script is told, for each way in which a tool can end. It errs towards doubt.

Clients are known by the names of their exceptions, so that none is imported. A wrong doubt costs a model one check; a
wrong certainty lets a retry pay twice.
"""

import logging
import re
import traceback
from collections.abc import Iterator
from typing import Any

from codetools.errors import ApprovalRequired, ToolError, ToolErrorKind
from codetools.execution.invocation import Invocation, Progress
from codetools.observability.events import logger
from codetools.runs.entries import Reach, Settled
from codetools.runs.machine import NOT_REACHED
from codetools.runs.record import CallRecord
from codetools.tools.rendering import snapshot
from codetools_sandbox import wire
from codetools_sandbox.limits import Limits

_LONGEST_ERROR = 20_000
_REACH: dict[Progress, Reach] = {
    Progress.REVOKED: "unmade",
    Progress.ENTERED: "unknown",
    Progress.RAISED: "failed",
    Progress.RETURNED: "done",
}

# The request was never sent: no connection was made, or none was free.
_NEVER_SENT = re.compile(
    r"Connect(or\w*)?(Error|Timeout\w*)|ConnectionTimeoutError|ConnectionRefusedError|NewConnectionError|PoolTimeout"
    r"|gaierror"
)
# These clients try again by themselves, and report only the last attempt, so an earlier one may have arrived.
_RETRYING = re.compile(
    r"API(Connection|Timeout)Error|EndpointConnectionError|RetryError|ServiceRe(quest|sponse)Error"
    r"|ServerSelectionTimeoutError"
)
_LOST = re.compile(
    r"\w*(Timeout|TimedOut|DeadlineExceeded|Disconnect|Connection(Error|Closed|Lost|Reset|Failure|DoesNotExist))\w*"
    r"|ReadError|WriteError|\w*(Remote)ProtocolError|IncompleteRead\w*|ChunkedEncodingError|ClientPayloadError"
    r"|TooSlowError|SSLEOFError|BrokenResourceError|EndOfStream|InternalServerError|ServiceUnavailable\w*"
)
# A client wraps a failure to connect in these too, so what they wrap decides.
_WRAPPER = re.compile(r"(Client)?ConnectionError|OperationalError|InterfaceError")
# These never lie beneath a failure to connect, so one that does is from an earlier attempt.
_SENT = re.compile(r"(Read|Write)(Timeout|Error)\w*|RemoteProtocolError|\w+Disconnected\w*|IncompleteRead\w*")
# These have one class for every fault, so their words decide.
_VAGUE = re.compile(r"OperationalError|InterfaceError|RpcError")
_LOST_IN_WORDS = re.compile(
    r"(?i:\b(lost|closed|terminat\w+|reset)\W+(\w+\W+){0,2}connection|connection\W+(\w+\W+){0,3}(lost|closed|reset)\b"
    r"|gone away|consuming input|SSL SYSCALL|unexpected eof)|\b(DEADLINE_EXCEEDED|UNAVAILABLE|StatusCode\.INTERNAL)\b"
)
# Where clients keep an HTTP status: on the error, or on one of its parts, as an attribute or under a key.
_STATUS_NAMES = ("status_code", "status", "http_status", "http_status_code", "code", "response_code", "HTTPStatusCode")
_STATUS_HOLDERS = ("response", "resp", "raw_response", "http_response", "ResponseMetadata")

_URL = re.compile(r"""://[^\s"'<>]+|(?<=url: )/[^\s"'<>]+""")
_PASSWORD = re.compile(r"^(://[^/:@]*:)[^/]*(?=@)")
_QUERY_VALUE = re.compile(r"(?<==)[^&#]*[^&#).,;]")
_BEARER = re.compile(r"(?i)\b(bearer\s+)(?![a-z]{1,14}\b(?![-._~+/=]\w))[\w.~+/=|:-]+")


def succeeded(call: Invocation, payload: bytes | None, seconds: float) -> Settled:
    """Return the outcome of a call that has a result, which middleware may have put in the place of an error."""
    try:
        metadata = None if call.metadata is None else snapshot(call.metadata)
    except ToolError:
        metadata = wire.encode("The metadata is cyclic, or nested too deeply.")
    reach = _REACH[call.progress]
    status: Any = "unknown" if reach == "unknown" else "ok"
    return Settled(call.record.number, status, reach, payload, None, metadata, seconds)


def failed(call: CallRecord, error: BaseException, progress: Progress, seconds: float = 0.0) -> Settled:
    """Return the outcome of a call that has an error. It follows from how far the tool got, and not from the words."""
    message, kind = describe(error)
    if not isinstance(error, ToolError):
        log(logging.DEBUG, f"Call {call.id} to {call.tool!r} raised", error)
    reach = _REACH[progress]
    if kind in ("timeout", "unknown") and reach != "done":
        reach = "unknown"
    if reach == "unknown" and call.requested.kind == "hinted":
        reach = "failed"
    if reach == "unknown" and kind == "tool":
        message = f"{message.rstrip('.')}. The call may have had its effect."
        kind = "unknown"
    if reach == "unmade" and kind == "denied":
        reach = "skipped"
    status: Any = "unknown" if reach == "unknown" else "denied" if kind == "denied" and reach != "done" else "error"
    seconds = 0.0 if progress is Progress.REVOKED else seconds
    return Settled(call.number, status, reach, error=(message, kind), seconds=seconds)


def describe(error: BaseException) -> tuple[str, ToolErrorKind]:
    """Return the message and the kind that a script gets for an exception."""
    try:
        text = without_secrets(str(error)[: 2 * _LONGEST_ERROR])[:_LONGEST_ERROR]
    except Exception:
        text = ""
    if not isinstance(error, ToolError):
        return f"{type(error).__name__}: {text}".removesuffix(": "), "tool"
    kind: Any = str.__str__(error.kind) if isinstance(error.kind, str) else "tool"
    return text, kind


def without_secrets(text: str) -> str:
    """Hide each URL's password and query values, and any bearer token."""

    def hide(url: re.Match[str]) -> str:
        address, mark, query = _PASSWORD.sub(r"\1[hidden]", url[0]).partition("?")
        return address + mark + _QUERY_VALUE.sub("[hidden]", query)

    return _BEARER.sub(r"\1[hidden]", _URL.sub(hide, text))


def log(level: int, message: str, error: BaseException) -> None:
    """Log an error with its traceback. That goes as text, since a handler would print the exception's secrets."""
    if logger.isEnabledFor(level):
        logger.log(level, "%s\n%s", message, without_secrets("".join(traceback.format_exception(error))))


def callback_failed(name: str, error: Exception, kind: ToolErrorKind) -> ToolError:
    """Log what one of the host's callbacks raised, and return an error with only its type, which needs no redacting."""
    log(logging.ERROR, f"{name} raised, so its call was not made", error)
    return ToolError(f"The call was not made, since {name} raised {type(error).__name__}.", kind=kind)


def given_up(call: Invocation, why: str, seconds: float) -> Settled:
    """Return the outcome of a call that is no longer waited for. `why` is empty if the script has simply ended."""
    progress = call.revoke()
    if progress is Progress.REVOKED:
        message = f"{why} before it was made." if why else NOT_REACHED
        return Settled(call.record.number, "error", "unmade" if why else "skipped", error=(message, "tool"))
    error = ToolError(f"{why or 'The script ended during the call'}; it may have had its effect.", kind="unknown")
    if progress is Progress.RETURNED:
        error = ToolError("It ran, but the script did not wait for its result.")
    return failed(call.record, error, progress, seconds)


def timed_out(call: Invocation, limits: Limits, seconds: float) -> Settled:
    """Return the outcome of a call whose time is up."""
    progress = call.revoke()
    if progress in (Progress.REVOKED, Progress.RETURNED):
        return given_up(call, "The call ran out of time", seconds)
    message = limits.exceeded("tool_seconds")
    if timeout := call.arguments.tool.timeout:
        remedy = "The host can raise this with the tool's timeout."
        message = f"The call took more than {timeout:g} s, and may still have had its effect. {remedy}"
    return failed(call.record, ToolError(message, kind="timeout"), progress, seconds)


def may_have_arrived(error: BaseException) -> bool:
    """Say whether the error, or one that led to it, is a timeout, a lost connection or a server's own fault."""
    chain = list(_chain(error))
    if any(_is(each, _RETRYING) or _was_retried(each) for each in chain):
        return True
    never_sent = next((at for at, each in enumerate(chain) if _is(each, _NEVER_SENT)), None)
    if never_sent is None:
        return any(map(_is_lost, chain))
    later = [each for each in chain[:never_sent] if not _WRAPPER.fullmatch(type(each).__name__)]
    return any(map(_is_lost, later)) or any(_is(each, _SENT) for each in chain[never_sent:])


def _was_retried(error: BaseException) -> bool:
    """Say whether urllib3 made several attempts. It raises the same error after one, but keeps their history."""
    if type(error).__name__ != "MaxRetryError":
        return False
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    history = (attempt for frame in frames for attempt in getattr(frame.f_locals.get("retries"), "history", ()))
    return any(attempt.error is None or not _is(attempt.error, _NEVER_SENT) for attempt in history)


def _is_lost(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(may_have_arrived, error.exceptions))
    if isinstance(error, ToolError):
        return isinstance(error, ApprovalRequired) or error.kind in ("timeout", "unknown")
    if statuses := set(_statuses(error)):
        return any(500 <= status < 600 and status != 501 for status in statuses)
    return _is(error, _LOST) or (_is(error, _VAGUE) and bool(_LOST_IN_WORDS.search(str(error)[:_LONGEST_ERROR])))


def _statuses(holder: object, depth: int = 3) -> Iterator[int]:
    for name in _STATUS_NAMES:
        if re.fullmatch(r"[45]\d\d", text := str(_part(holder, name))[:4]):
            yield int(text)
    for name in _STATUS_HOLDERS if depth else ():
        if (part := _part(holder, name)) is not None:
            yield from _statuses(part, depth - 1)


def _part(holder: object, name: str) -> object:
    try:
        part = getattr(holder, name, holder.get(name) if isinstance(holder, dict) else None)
    except Exception:  # a property may raise anything
        return None
    return int(part) if isinstance(part, int) else part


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
