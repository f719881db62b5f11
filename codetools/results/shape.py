"""The keys and types of a value, without its content."""

from itertools import islice
from typing import Any

_SAMPLE, _KEYS, _DEPTH = 20, 25, 5


def shape(value: Any) -> str:
    """Such as `{"id": int, "items": [{"sku": str, "note"?: str | None}]}`."""
    return _union([value], 0)


def _union(values: list[Any], depth: int) -> str:
    dicts = [each for each in values if type(each) is dict]
    lists = [each for each in values if type(each) is list]
    names = {"None" if each is None else type(each).__name__ for each in values if type(each) not in (dict, list)}
    parts = sorted(names, key=lambda name: (name == "None", name))
    if lists:
        items = list(islice((item for each in lists for item in each[:_SAMPLE]), 4 * _SAMPLE))
        parts.insert(0, f"[{_union(items, depth + 1)}]" if depth < _DEPTH else "list")
    if dicts:
        parts.insert(0, _record(dicts, depth) if depth < _DEPTH else "dict")
    return " | ".join(parts)


def _record(dicts: list[dict[Any, Any]], depth: int) -> str:
    keys = list(dict.fromkeys(key for each in dicts for key in islice(each, _KEYS + 1)))
    if not all(type(key) is str for key in keys):
        members = [member for each in dicts for member in islice(each.values(), _SAMPLE)]
        return f"dict[{_union(keys, depth + 1)}, {_union(members, depth + 1)}]"
    fields = []
    for key in keys[:_KEYS]:
        found = [each[key] for each in dicts if key in each]
        fields.append(f'"{key[:60]}"{"?" if len(found) < len(dicts) else ""}: {_union(found, depth + 1)}')
    return "{" + ", ".join(fields + ["..."] * (len(keys) > _KEYS)) + "}"
