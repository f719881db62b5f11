"""One text for all the spellings of a plain value."""

from datetime import UTC, datetime
from typing import Any

_EPOCH = datetime.fromtimestamp(0, UTC)


def canonical(value: Any) -> str:
    """Give a text that is the same for equal plain values, whatever the order of their keys. True is not 1."""
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{canonical(key)}:{canonical(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(canonical, value))}]"
    if isinstance(value, set | frozenset):
        return f"<{','.join(sorted(map(canonical, value)))}>"
    if type(value) is int or (type(value) is float and value.is_integer()):
        return hex(int(value))
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return f"instant({value - _EPOCH})"
    if type(value).__name__ == "Decimal":
        text = format(value, "f")
        return f"Decimal({text.rstrip('0').rstrip('.') if '.' in text else text})"
    return repr(value)
