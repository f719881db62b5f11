"""Writes and reads long runs of plain data as chunks of JSON, with compiled code in the place of a loop in Python.

JSON suits a hostile writer: its keys are text, whose hashes cannot be made to collide, and a chunk's cost can be
counted before it is read. A chunk is short, so that other threads get a turn between two of them.
"""

import gc
import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

NODE_COST, TABLE_COST = 40, 200  # about what CPython spends on an object, and on a hash table
LONGEST_CHUNK = 4 * 2**20

_ITEMS = 1000
_MOST_BITS = 2000  # longer integers are slow to write, and Python can be set to read none beyond 640 digits
_NOT_MARKS = bytes(code for code in range(256) if code not in b"{[,:")
_PLAIN = frozenset({dict, list, str, int, float, bool, type(None)})


def encode(value: list[Any] | dict[Any, Any], depth: int) -> Iterator[bytes | None]:
    """Yield a list or a dict in chunks. None says that it is not plain data within `depth` levels, or is too bulky."""
    from msgspec import json

    items = iter(value.items() if type(value) is dict else value)
    while part := type(value)(islice(items, _ITEMS)):
        try:
            chunk = json.encode(part) if (cost := _cost_if_plain(part, depth)) else None
        except ValueError:  # a lone surrogate
            chunk = None
        # Text that is full of commas would be charged for far more than it holds.
        yield chunk if chunk and len(chunk) <= LONGEST_CHUNK and cost_of(chunk) <= 2 * cost else None


def _cost_if_plain(value: Any, depth: int) -> int:
    """Give the memory that a value takes to read, or 0 if JSON would not give it back with the very same types."""
    cost = 0
    dicts, lists = ([value], []) if type(value) is dict else ([], [value])
    for _ in range(depth):
        cost += TABLE_COST * len(dicts) + NODE_COST * (len(lists) + 2 * sum(map(len, dicts)) + sum(map(len, lists)))
        if cost > NODE_COST * LONGEST_CHUNK or not {str}.issuperset(map(type, set().union(*dicts))):
            return 0
        items = [*chain.from_iterable(map(dict.values, dicts)), *chain.from_iterable(lists)]
        kinds = set(map(type, items))
        if not kinds <= _PLAIN or not all(map(math.isfinite, _only(float, items, kinds))):
            return 0
        if max(map(int.bit_length, _only(int, items, kinds)), default=0) > _MOST_BITS:
            return 0
        dicts, lists = _only(dict, items, kinds), _only(list, items, kinds)
        if not dicts and not lists:
            return cost
    return 0


def _only(kind: type, items: list[Any], kinds: set[type]) -> list[Any]:
    if kind not in kinds:
        return []
    return items if len(kinds) == 1 else [each for each in items if type(each) is kind]


def cost_of(chunk: bytes) -> int:
    """Give a bound on the memory that reading a chunk takes, beyond its own length."""
    marks = chunk.translate(None, _NOT_MARKS)
    tables = marks.count(b"{")
    return TABLE_COST * tables + NODE_COST * (len(marks) - tables + marks.count(b"["))


def decode(chunk: bytes, depth: int) -> Any:
    """Read a chunk. Raises `ValueError` or `RecursionError` if it is not JSON within `depth` levels."""
    from msgspec import json

    if items_at(value := json.decode(chunk), depth + 1):
        raise ValueError("nested too deep")
    return value


def items_at(value: Any, depth: int) -> list[Any]:
    """List what lies so many levels inside a value that was read from JSON."""
    level = [value]
    for _ in range(depth):
        if not (level := gc.get_referents(*level)):  # the items of every list and dict, found at the speed of C
            break
    return level
