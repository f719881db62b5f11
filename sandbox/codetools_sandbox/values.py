"""Which values cross between host and script, and as what."""

import sys
from collections import deque
from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from enum import Enum
from typing import Any

from codetools_sandbox import rows

_MAX_EXPONENT = 10_000  # int(Decimal("1e999999999")) would freeze whichever tool tried it

# Subclasses arrive as their base. The base's own method copies, so an override has no say.
_BASES: tuple[tuple[type, Callable[[Any], Any]], ...] = (
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (bytes, bytes.__bytes__),
    (tuple, tuple),
    (frozenset, frozenset),
    (set, set),
    (Mapping, dict),
    *((kind, list) for kind in (list, deque, range, KeysView, ValuesView, ItemsView)),
)


class CannotCross(Exception):
    """A value has no form on the other side. `steps` leads to it, innermost first."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.what = what
        self.steps: list[object] = []

    def describe(self, root: str) -> str:
        steps = [f"[{step!r:.40}]" if type(step) in (str, int) else "[...]" for step in self.steps[::-1][:12]]
        return f"{root}{''.join(steps)} is {self.what}"


def simplify(value: Any) -> Any:
    """Convert a richer value one step towards plain data. Raises `CannotCross` if there is no such step."""
    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, _loaded("pydantic.main", "BaseModel")):
        return value.model_dump(by_alias=True)
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    for base, copy in _BASES:
        if issubclass(kind, base):
            return copy(value)
    if isinstance(value, (_loaded("numpy", "generic"), _loaded("numpy", "ndarray"))):
        return rows.from_numpy(value)
    if rows.has_pandas() and (plain := rows.from_pandas(value)) is not value:
        return plain
    if isinstance(value, _loaded("sqlalchemy.engine.row", "Row")):
        return dict(zip(rows.distinct(value._fields), value, strict=True))
    if hasattr(kind, "get_secret_value"):
        return "*" * 10
    if isinstance(value, _loaded("pathlib", "PurePath")):
        return str(value)
    if kind.__module__.startswith("pydantic") and kind.__name__.endswith(("Url", "Dsn")):
        return str(value)
    raise CannotCross(f"of type {kind.__name__}")


def same(value: Any) -> Any:
    """Return the value. A pickle calls this to put a simplified value in the original's place."""
    return value


def take_apart(value: Any) -> tuple[Any, ...] | None:
    """Return the type's name and the plain parts of a value that arrives as itself, or None for any other."""
    if isinstance(value, Enum):
        return None
    if isinstance(value, datetime):
        if value != value:  # pandas' NaT
            return None
        naive = datetime.combine(datetime.date(value), datetime.time(value))
        return "datetime", naive.isoformat(), value.fold, _zone_parts(value)
    if isinstance(value, date):
        return "date", date.toordinal(value)
    if isinstance(value, time):
        naive_time = time(value.hour, value.minute, value.second, value.microsecond)
        return "time", naive_time.isoformat(), value.fold, _zone_parts(value)
    if isinstance(value, timedelta):
        return "timedelta", value.days, value.seconds, value.microseconds
    if isinstance(value, complex):
        return "complex", value.real, value.imag
    if isinstance(value, bytearray):
        return "bytearray", bytes(value)
    if isinstance(value, _loaded("decimal", "Decimal")):
        if abs(value.adjusted()) > _MAX_EXPONENT:
            raise CannotCross(f"a Decimal whose exponent is beyond {_MAX_EXPONENT}")
        return "Decimal", sys.modules["decimal"].Decimal.__str__(value)
    if isinstance(value, _loaded("uuid", "UUID")):
        return "UUID", value.int
    return None


def put_together(name: str, *parts: Any) -> Any:
    """Rebuild a value from `take_apart`. The parts may come from a hostile worker: wrong ones raise."""
    match name, *parts:
        case "datetime", str(text), int(fold), zone:
            return datetime.fromisoformat(text).replace(fold=fold, tzinfo=_zone(zone))
        case "date", int(ordinal):
            return date.fromordinal(ordinal)
        case "time", str(text), int(fold), zone:
            return time.fromisoformat(text).replace(fold=fold, tzinfo=_zone(zone))
        case "timedelta", int(days), int(seconds), int(microseconds):
            return timedelta(days, seconds, microseconds)
        case "complex", float(real), float(imaginary):
            return complex(real, imaginary)
        case "bytearray", bytes(data):
            return bytearray(data)
        case "Decimal", str(text):
            from decimal import Decimal

            if abs((number := Decimal(text)).adjusted()) <= _MAX_EXPONENT:
                return number
        case "UUID", int(bits):
            from uuid import UUID

            return UUID(int=bits)
    raise ValueError("not a value that crosses")


def _installed_zone(key: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    return ZoneInfo(key)


load_zone: Callable[[str], tzinfo] = _installed_zone  # a worker, which has no files, puts its own here


def _zone_parts(value: datetime | time) -> str | tuple[int, str | None] | None:
    zone = value.tzinfo
    if isinstance(zone, _loaded("zoneinfo", "ZoneInfo")) and zone.key:
        return str(zone.key)
    if (offset := value.utcoffset()) is None:
        return None
    name = value.tzname() if type(zone) is timezone else None
    return offset // timedelta(microseconds=1), None if name == timezone(offset).tzname(None) else name


def _zone(parts: Any) -> tzinfo | None:
    match parts:
        case None:
            return None
        case str(key) if len(key) <= 64:
            return load_zone(key)
        case int(microseconds), None:
            return timezone(timedelta(microseconds=microseconds))
        case int(microseconds), str(name):
            return timezone(timedelta(microseconds=microseconds), name)
    raise ValueError("not a time zone")


def _loaded(module: str, name: str) -> Any:
    """Return a module's class for `isinstance`, or no class if the module is not imported or is still on its way."""
    return getattr(sys.modules.get(module), name, ())
