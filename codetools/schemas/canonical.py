"""One text for all the spellings of a plain value."""

from datetime import UTC, datetime
from typing import Any

_EPOCH = datetime.fromtimestamp(0, UTC)


def canonical(value: Any, exact: bool = False) -> str:
    """Return a text that is the same for equal plain values, whatever the order of their keys. True is not 1.

    With `exact`, values that print differently are not the same either, such as 1 and 1.0.
    """
    if type(value) is str:
        return repr(value)
    if type(value) is int:
        return hex(value)
    if isinstance(value, dict):
        pairs = [f"{canonical(key, exact)}:{canonical(item, exact)}" for key, item in value.items()]
        return "{" + ",".join(sorted(pairs)) + "}"
    if isinstance(value, list | tuple):
        items = ",".join([canonical(item, exact) for item in value])
        return f"({items})" if exact and isinstance(value, tuple) else f"[{items}]"
    if isinstance(value, set | frozenset):
        return f"<{','.join(sorted(canonical(item, exact) for item in value))}>"
    if exact:
        return repr(value)
    if type(value) is float and value.is_integer():
        return hex(int(value))
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return f"instant({value - _EPOCH})"
    if type(value).__name__ == "Decimal":
        text = format(value, "f")
        return f"Decimal({text.rstrip('0').rstrip('.') if '.' in text else text})"
    return repr(value)
