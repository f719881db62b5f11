"""Reads the iterators that a tool returns. That runs more of the tool's code, so it is a part of the call."""

import io
import sys
from time import monotonic
from typing import Any

from codetools.errors import ToolError

_MOST_BYTES = 256 * 2**20
_ITEM_BYTES = 100  # counted for each item beside its own size, so that a flood of tiny ones ends soon too
_MOST_MEMBERS = 50


def has_iterators(result: Any) -> bool:
    """Say whether the result is an iterator, or a small dict with one among its values."""
    if type(result) is dict:
        return len(result) <= _MOST_MEMBERS and any(map(_is_iterator, result.values()))
    return _is_iterator(result)


def listed(result: Any, seconds: float) -> Any:
    """Give such a result with lists for its iterators. Raises `ToolError` for one that does not end."""
    if type(result) is dict:
        return {key: listed(each, seconds) if _is_iterator(each) else each for key, each in result.items()}
    items, room, deadline = [], _MOST_BYTES, monotonic() + seconds
    for item in result:
        items.append(item)
        members = item.values() if type(item) is dict else item if type(item) in (list, tuple) else ()
        room -= _ITEM_BYTES + sys.getsizeof(item) + sum(map(sys.getsizeof, members))
        if room < 0 or monotonic() > deadline:
            message = f"It ran, but its iterator had not ended after {len(items):,} items. Have the tool return fewer."
            raise ToolError(message, kind="limit" if room < 0 else "timeout")
    return items


def _is_iterator(value: Any) -> bool:
    return hasattr(type(value), "__next__") and not isinstance(value, io.IOBase)
