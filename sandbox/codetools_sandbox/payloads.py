"""Unpacks a tool's result as the host has packed it. Pickle is fast, and is safe in that direction.

The first byte says how: one pickle, the `wire` format, or a long list as its slices. Those are pickles that share one
memo, or in a stored journal are each in the `wire` format. A payload with `tables` has their mark, then that format.
"""

import io
import pickle
from itertools import chain
from typing import Any

from codetools_sandbox import tables, wire

PICKLED, WIRED, TABLED = b"P", b"W", b"T"
PICKLED_SLICES, WIRED_SLICES = b"S", b"V"
SLICED = (PICKLED_SLICES, WIRED_SLICES)


class Slices:
    """A list that is read while the host is still packing the rest of it."""

    def __init__(self) -> None:
        self._items: list[Any] = []
        self._file = io.BytesIO()
        self._load = pickle.Unpickler(self._file).load
        self._held: list[bytes] = []

    def add(self, piece: bytes) -> None:
        if self._held or _may_ask_the_host(piece):  # which is not listening yet
            self._held.append(piece)
        else:
            self._read(piece)

    def finish(self, rest: bytes) -> list[Any]:
        for piece in (*self._held, rest):
            self._read(piece)
        return self._items

    def _read(self, slices: bytes) -> None:
        if not _are_pickles(slices):
            return self._items.extend(chain.from_iterable(wire.decode_each(slices)))
        io.BytesIO.__init__(self._file, slices)
        while self._file.tell() < len(slices):
            self._items += self._load()


def _are_pickles(slices: bytes) -> bool:
    return slices.startswith(pickle.PROTO)


def _may_ask_the_host(piece: bytes) -> bool:
    """Say whether a slice may hold a value such as a datetime, whose zone the worker has to ask for."""
    return b"put_together" in piece if _are_pickles(piece) else not wire.is_plain_list(piece)


def unpack(payload: bytes, begun: Slices | None = None) -> Any:
    """Return the value in a payload. `begun` holds the slices of it that were sent ahead."""
    if (kind := payload[:1]) == PICKLED:
        return pickle.loads(memoryview(payload)[1:])
    if kind == TABLED:
        return tables.restore(wire.decode(payload[17:]), payload[1:17])
    return wire.decode(payload[1:]) if kind == WIRED else (begun or Slices()).finish(payload[1:])
