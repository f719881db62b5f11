"""The exceptions that reach a developer. What a model reads is text, and is built in `results`."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from codetools.results.result import Result

ToolErrorKind = Literal["tool", "arguments", "missing", "denied", "limit", "timeout", "unknown"]


class DefinitionError(ValueError):
    """A tool, toolkit or source of tools cannot work as written. The message names the remedy."""


class ToolError(Exception):
    """A call failed. A tool may raise it to give the script exactly this message.

    Args:
        message: What the script, and so the model, is told.
        kind: "tool" (the tool failed), "arguments" (they were rejected, so nothing ran), "missing" (no such tool),
            "denied", "limit", "timeout", or "unknown" (the call was started and its outcome was lost). A retry does
            not repeat a write that ended in "timeout" or "unknown".
    """

    def __init__(self, message: str, *, kind: ToolErrorKind = "tool") -> None:
        super().__init__(message)
        self.kind = kind


class ResultWithheld(ToolError):
    """The tool ran and its result cannot be given, so a retry must not run it again."""


class RequestRefused(ToolError):
    """A server refused a request. A retry must wait `retry_after` seconds, which is infinite if none can pass."""

    def __init__(self, message: str, retry_after: float, *, kind: ToolErrorKind = "tool") -> None:
        super().__init__(message, kind=kind)
        self.retry_after = retry_after


class ApprovalRequired(ToolError):
    """A direct call needs approval and there is no `approve` function. `result` is its paused run, for `resume`."""

    def __init__(self, result: "Result") -> None:
        super().__init__(result.text, kind="denied")
        self.result = result
