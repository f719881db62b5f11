"""What is recorded, and what the script is told, for each way in which a call can end."""

from codetools.errors import ToolError, ToolErrorKind
from codetools.execution.invocation import Invocation, Progress
from codetools.observability.events import logger
from codetools.results.call import CallStatus
from codetools.results.reply import NOT_REACHED
from codetools.runs.entries import Effect, Settled
from codetools.runs.record import CallRecord
from codetools.tools.rendering import snapshot
from codetools_sandbox import wire
from codetools_sandbox.limits import Limits

_LONGEST_ERROR = 20_000


def succeeded(call: Invocation, payload: bytes | None, seconds: float) -> Settled:
    """Give the outcome of a call that has a result, which middleware may have put in the place of an error."""
    try:
        metadata = None if call.metadata is None else snapshot(call.metadata)
    except ToolError:
        metadata = wire.encode("The metadata is cyclic, or nested too deeply.")
    status: CallStatus = "unknown" if call.progress is Progress.ENTERED else "ok"
    return Settled(
        call.record.number, status, payload, None, call.progress is Progress.RETURNED, None, metadata, seconds
    )


def failed(call: CallRecord, error: BaseException, progress: Progress, seconds: float) -> Settled:
    """Give the outcome of a call that has an error. Its status follows from how far the tool got."""
    kind: ToolErrorKind = "tool"
    if isinstance(error, ToolError):
        message, kind = _text(error), str.__str__(error.kind) if isinstance(error.kind, str) else kind  # type: ignore[assignment]
    else:
        logger.debug("Call %s to %r raised", call.id, call.tool, exc_info=error)
        message = f"{type(error).__name__}: {_text(error)}".removesuffix(": ")
    in_doubt = progress is Progress.ENTERED or (kind in ("timeout", "unknown") and progress is not Progress.RETURNED)
    if in_doubt and kind == "tool":
        message, kind = f"{message[:_LONGEST_ERROR].rstrip('.')}. The call may have had its effect.", "unknown"
    status: CallStatus = (
        "unknown" if in_doubt else "denied" if kind == "denied" and progress is not Progress.RETURNED else "error"
    )
    seconds = 0.0 if progress is Progress.REVOKED else seconds
    error_ = message[: _LONGEST_ERROR + 100], kind
    return Settled(call.number, status, None, error_, progress is Progress.RETURNED, None, None, seconds)


def reused(call: CallRecord, index: int, effect: Effect) -> Settled:
    """Give the call an earlier run's outcome. Raises `ToolError` if that run lost track of it."""
    if not effect.completed:
        raise ToolError(
            f"Not made: the same call ({effect.id}) was started in an earlier run and its outcome is unknown. "
            "Check whether it had its effect. To make it regardless, send a script with no retry_of."
        )
    if effect.payload:
        return Settled(call.number, "ok", effect.payload, None, True, index, None, 0.0)
    error = effect.error or ("The call was made in an earlier run, and its result was too large to keep.", "tool")
    return Settled(call.number, "error", None, error, True, index, None, 0.0)


def denial(call: CallRecord) -> ToolError:
    reason = call.decided and call.decided.reason
    return ToolError("The call was denied, and was not made." + (f" Reason: {reason}" if reason else ""), kind="denied")


def given_up(progress: Progress, why: str, *, timed_out: bool) -> ToolError:
    """Give the error of a call that is no longer waited for. `why` is empty if the script has simply ended."""
    if progress is Progress.RETURNED:
        return ToolError("It ran, but the script did not wait for its result.")
    if progress is Progress.REVOKED:
        why = "The call ran out of time" if timed_out else why
        return ToolError(f"{why} before it was made." if why else NOT_REACHED)
    if timed_out:
        return ToolError(why, kind="timeout")
    return ToolError(f"{why or 'The script ended during the call'}; it may have had its effect.", kind="unknown")


def too_slow(call: Invocation, limits: Limits) -> str:
    if (seconds := call.arguments.tool.timeout) is None:
        return limits.exceeded("tool_seconds")
    remedy = "The host can raise this with the tool's timeout."
    return f"The call took more than {seconds:g} s, and may still have had its effect. {remedy}"


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
