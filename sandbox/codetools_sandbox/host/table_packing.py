"""Packs a value for a script that has pandas, so that its DataFrames and Series arrive as such."""

import contextlib
import os
from typing import Any

from codetools_sandbox import tables, wire
from codetools_sandbox.host.packing import Packer, Sink
from codetools_sandbox.payloads import PICKLED, TABLED, WIRED
from codetools_sandbox.values import CannotCross, simplify


class _TablePacker(Packer):
    def reducer_override(self, value: Any) -> Any:
        if value is tables.join:
            return NotImplemented
        return (tables.join, parts) if (parts := tables.split(value)) else super().reducer_override(value)


def pack(value: Any, budget: int, storable: bool) -> bytes:
    """Return the payload for a value. Raises `CannotCross` or `wire.TooLarge`."""
    if not storable:
        with contextlib.suppress(CannotCross, RecursionError):  # the slower encoder fails too, and knows the path
            _TablePacker(sink := Sink(budget), 5).dump(value)
            return b"".join([PICKLED, *sink.pieces])
    mark, has_tables = os.urandom(16), False  # random, so that no data can pass for a table

    def convert(each: Any) -> Any:
        nonlocal has_tables
        if (parts := tables.split(each)) is None:
            return simplify(each)
        has_tables = True
        return mark, parts

    encoded = wire.encode(value, budget, convert)
    return TABLED + mark + encoded if has_tables else WIRED + encoded
