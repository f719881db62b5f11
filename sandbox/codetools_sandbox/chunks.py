"""Writes and reads long runs of plain data as chunks of JSON, with compiled code in the place of a loop in Python.

JSON suits a hostile writer: its keys are text, whose hashes cannot be made to collide, and a chunk's cost can be
counted before it is read. A chunk is short, so that other threads get a turn between two of them.
"""

import gc
import math
from collections.abc import Iterator
from itertools import chain, compress, islice, repeat
from operator import is_
from typing import Any

NODE_COST, TABLE_COST = 40, 200  # about what CPython spends on an object, and on a hash table
LONGEST_CHUNK = 4 * 2**20

_ITEMS = 1000
_MOST_BITS = 2000  # Python can be set to read no integer beyond 640 digits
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
    level, cost = [value], 0
    for _ in range(depth):
        types = list(map(type, level))
        if not (kinds := set(types)) <= _PLAIN or (
            float in kinds and not all(map(math.isfinite, _only(float, level, types)))
        ):
            return 0
        if int in kinds and max(map(int.bit_length, _only(int, level, types))) > _MOST_BITS:
            return 0
        dicts, lists = (list(_only(kind, level, types)) if kind in kinds else [] for kind in (dict, list))
        cost += TABLE_COST * len(dicts) + NODE_COST * (len(lists) + 2 * sum(map(len, dicts)) + sum(map(len, lists)))
        if cost > NODE_COST * LONGEST_CHUNK or not {str}.issuperset(map(type, set().union(*dicts))):
            return 0
        if not (level := [*chain.from_iterable(map(dict.values, dicts)), *chain.from_iterable(lists)]):
            return cost
    return 0


def _only(kind: type, values: list[Any], types: list[type]) -> Iterator[Any]:
    return compress(values, map(is_, types, repeat(kind)))


def cost_of(chunk: bytes) -> int:
    """Give a bound on the memory that reading a chunk takes, beyond its own length."""
    return TABLE_COST * chunk.count(b"{") + NODE_COST * (chunk.count(b",") + chunk.count(b":") + 2 * chunk.count(b"["))


def decode(chunk: bytes, depth: int) -> Any:
    """Read a chunk. Raises `ValueError` or `RecursionError` if it is not JSON within `depth` levels."""
    from msgspec import json

    level = [value := json.decode(chunk)]
    for _ in range(depth + 1):
        if not (level := gc.get_referents(*level)):  # the items of every list and dict, found at the speed of C
            return value
    raise ValueError("nested too deep")
