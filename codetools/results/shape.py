"""The keys and types of a value, without its content. Only a sample is read, so the cost is bounded."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, reduce
from itertools import islice
from typing import Any, NamedTuple

from codetools.results import keys
from codetools.schemas.json_text import OPENS_LIKE_JSON, parsed
from codetools_sandbox.values import CannotCross, simplify, take_apart

_SAMPLE, _FIELDS, _DEPTH, _NODES = 12, 80, 8, 300
_WHOLE_TEXT, _INNER_TEXT = 65_536, 2000  # the characters that are parsed of a result, and of a string inside one
_MANY = 24  # more keys than this, all with one kind of value, are not a record's

# How each kind of container is written around the shape of what it holds.
_LIST, _MAP = "[{}]", "dict[str, {}]"
_TEXT, _TEXT_START = "str (JSON text of {})", "str (long JSON text, which starts as {})"
_COLLECTIONS = {tuple: "tuple[{}, ...]", set: "set[{}]", frozenset: "frozenset[{}]"}
_SCALARS = {str: "str", bool: "bool", int: "int", float: "float", type(None): "None", bytes: "bytes"}


class _Field(NamedTuple):
    shape: "Shape"
    seen: int


@dataclass(frozen=True)
class Shape:
    """What some values have been: any of `scalars`, any of `containers`, or one of `records` dicts with `fields`."""

    scalars: frozenset[str] = frozenset()
    containers: Mapping[str, "Shape"] = field(default_factory=dict)
    fields: Mapping[str, _Field] = field(default_factory=dict)
    records: int = 0
    has_more_fields: bool = False

    @property
    def is_json_text(self) -> bool:
        return _TEXT in self.containers or _TEXT_START in self.containers

    def has_scalar(self, value: Any) -> bool:
        """Say whether this is a value with no parts, of a type that has been seen. Text may be JSON, so it is not."""
        return type(value) is not str and _SCALARS.get(type(value)) in self.scalars

    def including(self, other: "Shape") -> "Shape":
        """Give the shape of both, or this one if that would be too large to keep."""
        both = _merged(self, other)
        return both if both._size <= 2 * _NODES else self

    def written(self, max_chars: int) -> str:
        """Write it as in `{"id": int, "items": [{"note"?: str | None}]}`. To fit, depth goes before breadth."""
        for depth in range(_DEPTH, 0, -1):
            if len(text := self._write(depth)) <= max_chars:
                return text
        return f"{text[: max_chars - 3]}..."

    def _write(self, depth: int) -> str:
        parts = []
        if self.fields and depth:
            fields = [
                f'"{name}"{"?" * (each.seen < self.records)}: {each.shape._write(depth - 1)}'
                for name, each in self.fields.items()
            ]
            parts.append("{" + ", ".join(fields + ["..."] * self.has_more_fields) + "}")
        elif self.fields or (self.records and not any(form.startswith("dict") for form in self.containers)):
            parts.append("dict")
        parts += [form.format(inside._write(depth)) for form, inside in self.containers.items()]
        return " | ".join([*parts, *sorted(self.scalars, key=lambda name: (name == "None", name))]) or "..."

    @cached_property
    def _size(self) -> int:
        return 1 + sum(each._size for each in (*self.containers.values(), *(f.shape for f in self.fields.values())))

    @property
    def _kind(self) -> frozenset[str]:
        """What it is at the top, to tell whether two keys hold the same sort of thing."""
        scalars = {"float" if name == "int" else name for name in self.scalars} - {"None"}
        return frozenset({*scalars, *self.containers, *(f".{name}" for name in self.fields)})


def shape_of(value: Any) -> Shape:
    return _read([value], 0, _NODES)


def _read(values: Iterable[Any], depth: int, room: int) -> Shape:
    """Give the shape of a few values, in about `room` nodes."""
    scalars, dicts = set(), []
    held: dict[str, list[Any]] = {}
    for value in values:
        if (name := _SCALARS.get(type(value := _plain(value)))) == "str" and (text := _json_in(value, depth)):
            held.setdefault(text[0], []).append(text[1])
        elif name:
            scalars.add(name)
        elif isinstance(value, Mapping):
            dicts.append(value)
        elif isinstance(value, Collection) and not isinstance(value, bytearray) and not hasattr(value, "shape"):
            form = next((form for kind, form in _COLLECTIONS.items() if isinstance(value, kind)), _LIST)
            held.setdefault(form, []).extend(_sample(value))
        elif hasattr(type(value), "iloc") and value.ndim == 2:
            columns = [f'"{name!s:.60}": {dtype}' for name, dtype in islice(value.dtypes.items(), _FIELDS)]
            scalars.add(f"DataFrame({', '.join(columns + ['...'] * (value.shape[1] > _FIELDS))})")
        else:
            scalars.add(type(value).__name__)
    if depth >= _DEPTH or room < 2:
        return Shape(frozenset(scalars), dict.fromkeys(held, Shape()), records=len(dicts))
    room = (room - 1) // max(len(held) + bool(dicts), 1)
    shape = Shape(frozenset(scalars), {form: _read(_sample(each), depth + 1, room) for form, each in held.items()})
    return _merged(shape, _read_dicts(dicts, depth, room)) if dicts else shape


def _read_dicts(dicts: list[Mapping[Any, Any]], depth: int, room: int) -> Shape:
    columns: dict[Any, list[Any]] = {}
    for each in dicts:
        for key, value in islice(each.items(), _FIELDS):
            columns.setdefault(key, []).append(value)
    names = [key for key in columns if keys.is_field_name(key)]
    if len(names) <= len(columns) // 2 or keys.are_numbered(names):
        names = []
    keyed = {key: values for key, values in columns.items() if key not in names}
    has_more = len(names) > (most := min(_FIELDS, room)) or any(len(each) > _FIELDS for each in dicts)
    names = names[:most]
    nested = sum(any(type(value) not in _SCALARS for value in columns[name]) for name in names) + bool(keyed)
    room = (room - len(names)) // max(nested, 1) + 1
    fields = {name: _Field(_read(columns[name], depth + 1, room), len(columns[name])) for name in names}
    containers = {}
    if keyed:
        kinds = sorted({type(_plain(key)).__name__ for key in keyed})
        values = _sample([value for values in keyed.values() for value in values])
        containers[_MAP.replace("str", " | ".join(kinds))] = _read(values, depth + 1, room)
    return Shape(frozenset(), containers, fields, len(dicts), has_more)


def _merged(one: Shape, other: Shape) -> Shape:
    containers, fields = dict(one.containers), dict(one.fields)
    for form, inside in other.containers.items():
        containers[form] = _merged(containers[form], inside) if form in containers else inside
    for name, new in other.fields.items():
        old = fields.get(name)
        fields[name] = _Field(_merged(old.shape, new.shape), old.seen + new.seen) if old else new
    records = one.records + other.records
    if fields and _are_data(fields, records, containers.get(_MAP)):
        containers[_MAP] = reduce(_merged, (each.shape for each in fields.values()), containers.get(_MAP, Shape()))
        fields = {}
    has_more = one.has_more_fields or other.has_more_fields or len(fields) > _FIELDS
    return Shape(one.scalars | other.scalars, containers, dict(islice(fields.items(), _FIELDS)), records, has_more)


def _are_data(fields: Mapping[str, _Field], records: int, keyed: Shape | None) -> bool:
    """Tell whether keys that are spelt like names are data after all, by what they hold and how they recur."""
    first, *others = (each.shape for each in fields.values())
    if not all(_are_alike(first, each) for each in others):
        return False
    recur = [each.seen > 1 for each in fields.values()]
    if keyed is not None and _are_alike(first, keyed) and not all(recur):
        return True
    if first.fields and len(fields) >= 3:
        return True
    if any(recur):
        return len(fields) > _MANY and not any(each.seen == records for each in fields.values())
    return (
        len(fields) > _MANY or len(fields) >= records >= 4 or (keys.are_proper_names(fields) and first._kind != {"str"})
    )


def _are_alike(one: Shape, other: Shape) -> bool:
    these, those = one._kind, other._kind
    return these == those or 3 * len(these & those) >= 2 * len(these | those)


def _sample(values: Collection[Any]) -> Sequence[Any]:
    if type(values) is list or type(values) is tuple:
        return values[:: -(-len(values) // _SAMPLE) or 1]
    return list(islice(values, _SAMPLE))


def _json_in(text: str, depth: int) -> tuple[str, Any] | None:
    """Give the form and the data of text that is a JSON object or array. Of a long one, only the start is read."""
    if not OPENS_LIKE_JSON.match(text):
        return None
    if len(text) <= (limit := _INNER_TEXT if depth else _WHOLE_TEXT):
        return None if (data := parsed(text)) is text else (_TEXT, data)
    from pydantic_core import from_json

    try:
        data = last = from_json(text[:limit], allow_partial=True)
    except ValueError:
        return None
    while last and isinstance(last, dict | list):
        if isinstance(last, list) and len(last) > 1:
            last.pop()  # it was cut short, and its missing fields would seem optional
            break
        last = next(reversed(last.values() if isinstance(last, dict) else last))
    return _TEXT_START, data


def _plain(value: Any) -> Any:
    """Give the top level of a value as it reaches a script, without going through all that it holds."""
    kind = type(value)
    if kind in _SCALARS or kind is dict or kind is list:
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if hasattr(kind, "model_dump") and (fields := getattr(kind, "model_fields", None)) is not None:
        if getattr(kind, "__pydantic_root_model__", False):
            return _plain(value.root)
        shown = {name: each for name, each in fields.items() if not each.exclude}
        return {each.serialization_alias or name: getattr(value, name) for name, each in shown.items()}
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return value
    try:
        return value if take_apart(value) else simplify(value)
    except CannotCross:
        return value
