"""Values and results in the forms that JSON has."""

import base64
from collections.abc import Iterable
from dataclasses import fields
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from codetools.results.clip import LONGEST_INTEGER, clip_value
from codetools.schemas.meaning import JsonForm
from codetools_sandbox.values import simplify
from codetools_sandbox.wire import MAX_DEPTH

if TYPE_CHECKING:
    from codetools.results.call import Call
    from codetools.results.result import Result


class _ForPrograms(JsonForm):
    unchanged = frozenset({bool, type(None)})
    max_depth = MAX_DEPTH

    def scalar(self, value: Any) -> Any:
        if type(value) is str:
            return value if value.isascii() else value.encode(errors="replace").decode()
        if type(value) is int:
            return value if value.bit_length() < LONGEST_INTEGER else hex(value)
        return super().scalar(value)

    def duration(self, value: timedelta) -> float:
        return value.total_seconds()

    def binary(self, value: bytes | bytearray) -> str:
        return base64.b64encode(value).decode()

    def decimal(self, value: Any) -> str:
        return str(value)

    def key(self, key: Any) -> str:
        plain = self.convert(key)
        return plain if type(plain) is str else clip_value(plain, 20_000)

    def order(self, values: Iterable[Any]) -> Iterable[Any]:
        return values

    def simpler(self, value: Any) -> Any:
        return simplify(value)


_FOR_PROGRAMS = _ForPrograms()


def jsonable(value: Any) -> Any:
    """Give a copy in JSON's types. Raises `CannotCross` for a value that a script could not be given either."""
    return _FOR_PROGRAMS.convert(value)


def call_as_json(call: "Call") -> dict[str, Any]:
    return {field.name: jsonable(getattr(call, field.name)) for field in fields(call)}


def result_as_json(result: "Result", pending: Iterable["Call"]) -> dict[str, Any]:
    return {
        "ok": result.ok,
        "run_id": result.run_id,
        "owner": result.owner,
        "value": jsonable(result.value),
        "artifacts": [{"name": a.name, "mime_type": a.mime_type, "data": a.base64} for a in result.artifacts],
        "stdout": result.stdout,
        "error": result.error and jsonable(result.error),
        "calls": [call_as_json(call) for call in result.calls],
        "pending": [call_as_json(call) for call in pending],
        "foreseen_all": result.foreseen_all,
        "notes": jsonable(result.notes),
        "text": result.text,
    }
