"""Writes lists of row dicts for a model, with the columns named once and the middle of a long table left out."""

from typing import Any

_WHOLE, _HEAD, _TAIL = 60, 10, 5
_DEPTH = 3


def compact(value: Any, depth: int = 0) -> Any:
    """Give the value with each table that is near its top in that form."""
    if (
        type(value) is list
        and len(value) > 1
        and type(first := value[0]) is dict
        and first
        and "mime_type" not in first
    ):
        keys = first.keys()
        if all(type(row) is dict and row.keys() == keys for row in value):
            return _table(value, list(keys))
    if depth < _DEPTH and type(value) in (dict, list, tuple) and len(value) <= _WHOLE:
        if type(value) is dict:
            return {key: compact(each, depth + 1) for key, each in value.items()}
        return [compact(each, depth + 1) for each in value]
    return value


def _table(rows: list[dict[Any, Any]], columns: list[Any]) -> dict[str, Any]:
    parts = {"data": rows} if len(rows) <= _WHOLE else {"head": rows[:_HEAD], "tail": rows[-_TAIL:]}
    cells = {title: [[row[name] for name in columns] for row in part] for title, part in parts.items()}
    return {"rows": len(rows), "columns": columns, **cells}
