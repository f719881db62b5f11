"""Turns pydantic's lazy `Iterable` values into lists.

Left lazy, their items would be checked only inside the tool, an approver could not see them, and the first callback to
look would use them up.
"""

import dataclasses
from typing import Any


def unrolled(value: Any) -> Any:
    """Give the value with lists for its lazy parts. Raises `ValidationError` for an item that does not fit."""
    kind = type(value)
    if kind.__name__ in ("ValidatorIterator", "SerializationIterator"):
        return list(map(unrolled, value))
    if isinstance(value, list | tuple | dict):
        before = list(value.values() if isinstance(value, dict) else value)
        after = list(map(unrolled, before))
        if all(old is new for old, new in zip(before, after, strict=True)):
            return value
        return dict(zip(value, after, strict=True)) if isinstance(value, dict) else getattr(kind, "_make", kind)(after)
    is_dataclass = dataclasses.is_dataclass(kind)
    for name in (
        [each.name for each in dataclasses.fields(value)] if is_dataclass else getattr(kind, "model_fields", ())
    ):
        if (new := unrolled(old := getattr(value, name, None))) is not old:
            object.__setattr__(value, name, new)
    return value
