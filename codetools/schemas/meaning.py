"""What a Python value means in JSON: a tuple is an array, a date is a string, a model is an object."""

import dataclasses
import datetime as dt
import math
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

_ALREADY_JSON = frozenset({str, int, bool, type(None)})


def as_json(value: Any, *, decimal: type = float) -> Any:
    """A copy made only of JSON's types. A `Decimal` has two readings, and `decimal` picks `float` or `str`."""
    if type(value) in _ALREADY_JSON:
        return value
    value = underlying(value)
    if isinstance(value, Mapping):
        return {as_key(key): as_json(each, decimal=decimal) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(each, decimal=decimal) for each in in_order(value)]
    if is_decimal(value) and decimal is float and value.is_finite():
        value = float(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int) else as_text(value)


def underlying(value: Any) -> Any:
    """An enum's value, or a model's fields; anything else as it is."""
    if isinstance(value, Enum):
        return value.value
    if hasattr(type(value), "model_dump"):
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value


def is_decimal(value: Any) -> bool:
    return type(value).__module__ == "decimal"  # spares every caller the import


def in_order(values: Iterable[Any]) -> Iterable[Any]:
    """Sort a set, so that one call always gives the tool one list."""
    if not isinstance(values, set | frozenset):
        return values
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=repr)


def as_key(key: Any) -> str:
    if type(key) is str:
        return key
    key = underlying(key)
    if key is None or isinstance(key, bool):
        return {None: "null", True: "true", False: "false"}[key]
    return as_text(key)


def as_text(value: Any) -> str:
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        size = abs(value)
        seconds = f"{size.seconds}.{size.microseconds:06}".rstrip("0").rstrip(".")
        return f"{'-' if value.days < 0 else ''}P{f'{size.days}D' if size.days else ''}T{seconds}S"
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return str(value)
