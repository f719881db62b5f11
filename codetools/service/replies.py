"""JSON replies, and the status of each kind of error."""

import json
from typing import Any

from starlette.responses import Response

# Each kind, its status, and what it means. The OpenAPI document is made from this.
ERRORS = {
    "token": (401, "The token is missing or wrong."),
    "forbidden": (403, "The Host or Origin is not allowed, or the route needs the operator's token."),
    "denied": (403, "The call was denied, and was not made."),
    "limit": (403, "The call passed one of the host's limits."),
    "missing": (404, "There is no such tool, run or route."),
    "method": (405, "The route does not take this method."),
    "approval": (409, "The call awaits approval, and has not been made. The error has `run_id` and `pending`."),
    "config": (409, "The agent's file cannot be read or written, or has changed since it was read."),
    "size": (413, "The body is too large."),
    "arguments": (422, "The body or the tool's arguments are invalid, and nothing ran."),
    "busy": (429, "The queue is full, and nothing ran."),
    "internal": (500, "The service has a fault. The call may have had its effect."),
    "tool": (502, "The tool failed."),
    "unknown": (502, "The tool was started and its outcome was lost."),
    "store": (503, "The store of runs cannot be used."),
    "timeout": (504, "The tool timed out, and may have had its effect."),
}
_ERROR_HEADERS = {"token": {"WWW-Authenticate": "Bearer"}, "busy": {"Retry-After": "1"}}

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Refusal(Exception):
    """Becomes an error reply."""

    def __init__(self, kind: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.kind, self.details = kind, details

    def reply(self) -> Response:
        body = {"error": {"kind": self.kind, "message": str(self), **self.details}}
        return reply(body, ERRORS[self.kind][0], _ERROR_HEADERS.get(self.kind))


def reply(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Bytes are sent as they are."""
    content = value if isinstance(value, bytes) else json.dumps(value, separators=(",", ":"))
    return Response(content, status, HEADERS | (headers or {}), "application/json")
