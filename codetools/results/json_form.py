"""Values and results in the forms that JSON has."""

import base64
import math
from dataclasses import fields
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from codetools.results.clip import clip_value
from codetools_sandbox.values import CannotCross, simplify, take_apart
from codetools_sandbox.wire import MAX_DEPTH

if TYPE_CHECKING:
    from codetools.results.result import Call, Result


def jsonable(value: Any, depth: int = 0) -> Any:
    """Raises `CannotCross` for a value that a script could not be given either."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or kind is bool or (kind is float and math.isfinite(value)):
        return value
    if kind is int:
        return value if value.bit_length() < 13_000 else hex(value)  # Python will not write so many decimal digits
    if depth > MAX_DEPTH:
        raise CannotCross(f"cyclic, or nested more than {MAX_DEPTH} deep")
    if kind is dict:
        return {_key(key, depth): jsonable(item, depth + 1) for key, item in value.items()}
    if kind in (list, tuple, set, frozenset):
        return [jsonable(item, depth + 1) for item in value]
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if kind is float or take_apart(value):
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
    return jsonable(simplify(value), depth + 1)


def _key(key: Any, depth: int) -> str:
    plain = jsonable(key, depth + 1)
    return plain if type(plain) is str else clip_value(plain, 20_000)


def call_as_json(call: "Call") -> dict[str, Any]:
    return {field.name: jsonable(getattr(call, field.name)) for field in fields(call)}


def result_as_json(result: "Result") -> dict[str, Any]:
    return {
        "ok": result.ok,
        "run_id": result.run_id,
        "value": jsonable(result.value),
        "stdout": result.stdout,
        "error": result.error and jsonable(result.error),
        "calls": [call_as_json(call) for call in result.calls],
        "pending": [call_as_json(call) for call in result.pending],
        "text": result.text,
    }
