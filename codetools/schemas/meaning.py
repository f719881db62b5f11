"""Converts Python values to JSON's types: a tuple is an array, a date is a string, a model is an object.

`JsonForm` is the one converter. Its readers differ in a few types, and each has a subclass that says so:

| reader | an hour | bytes | `Decimal` |
|---|---|---|---|
| a tool with a JSON Schema (`JsonForm`) | "PT3600S" | UTF-8 text | a number |
| a program (`results.json_form`) | 3600.0 | base64 | a string |
| the model (`results.clip`) | "1:00:00" | their repr | a string |
"""

import dataclasses
import datetime as dt
import math
from collections.abc import Iterable
from enum import Enum
from typing import Any

from codetools_sandbox.values import CannotCross, simplify, take_apart


class JsonForm:
    """Converts values for a tool that is described by JSON Schema."""

    unchanged: frozenset[type] = frozenset({str, int, bool, type(None)})
    max_depth: float = math.inf

    def convert(self, value: Any, depth: int = 0) -> Any:
        """Give a copy that is made only of JSON's types."""
        kind = type(value)
        if kind in self.unchanged:
            return value
        if kind is str or kind is int or kind is float:
            return self.scalar(value)
        if depth > self.max_depth:
            raise CannotCross(f"cyclic, or nested more than {self.max_depth} deep")
        if kind is dict:
            return {self.key(key): self.convert(each, depth + 1) for key, each in value.items()}
        if kind in (list, tuple, set, frozenset):
            return [self.convert(each, depth + 1) for each in self.order(value)]
        if isinstance(value, bytes | bytearray) or is_decimal(value) or take_apart(value):
            return self.scalar(value)
        return self.convert(self.simpler(value), depth + 1)

    def scalar(self, value: Any) -> Any:
        """Convert a value that holds no others."""
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if isinstance(value, dt.date | dt.time):
            return value.isoformat()
        if isinstance(value, dt.timedelta):
            return self.duration(value)
        if isinstance(value, bytes | bytearray):
            return self.binary(value)
        return self.decimal(value) if is_decimal(value) else str(value)

    def duration(self, value: dt.timedelta) -> Any:
        size = abs(value)
        seconds = f"{size.seconds}.{size.microseconds:06}".rstrip("0").rstrip(".")
        return f"{'-' if value.days < 0 else ''}P{f'{size.days}D' if size.days else ''}T{seconds}S"

    def binary(self, value: bytes | bytearray) -> str:
        return value.decode(errors="replace")

    def decimal(self, value: Any) -> Any:
        return self.scalar(float(value)) if value.is_finite() else str(value)

    def key(self, key: Any) -> str:
        if type(key) is str:
            return key
        key = underlying(key)
        if key is None or isinstance(key, bool):
            return {None: "null", True: "true", False: "false"}[key]
        return str(key if is_decimal(key) else self.scalar(key))

    def order(self, values: Iterable[Any]) -> Iterable[Any]:
        """Sort a set, so that one call always gives the tool one list."""
        if not isinstance(values, set | frozenset):
            return values
        try:
            return sorted(values)
        except TypeError:
            return sorted(values, key=repr)

    def simpler(self, value: Any) -> Any:
        """Take one step from any other object towards plain data."""
        try:
            return simplify(value) if (inner := underlying(value)) is value else inner
        except CannotCross:
            return str(value)


class ForRequests(JsonForm):
    """Converts values that are sent to a server. Raises `ValueError` for a number that JSON lacks."""

    def scalar(self, value: Any) -> Any:
        if (isinstance(value, float) and not math.isfinite(value)) or (is_decimal(value) and not value.is_finite()):
            raise ValueError(f"JSON has no such number as {value}. Pass None for a missing value")
        return super().scalar(value)


FOR_TOOLS = JsonForm()


def as_json(value: Any) -> Any:
    """Give a copy of a value in JSON's types, as a tool that is described by JSON Schema takes it."""
    return FOR_TOOLS.convert(value)


def underlying(value: Any) -> Any:
    """Give an enum's value or a model's fields, and anything else as it is."""
    if isinstance(value, Enum):
        return value.value
    if hasattr(type(value), "model_dump"):
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value


def is_decimal(value: Any) -> bool:
    return type(value).__module__ == "decimal"  # spares every caller the import
