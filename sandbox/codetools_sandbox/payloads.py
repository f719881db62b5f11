"""Unpacks a tool's result as the host has packed it. Pickle is fast, and is safe in that direction.

The first byte says how: one pickle, the `wire` format, or a long list as pickles of its slices that share one memo.
A payload with `tables` has their mark, and then the `wire` format.
"""

import io
import pickle
from typing import Any

from codetools_sandbox import tables, wire

PICKLED, WIRED, SLICED, TABLED = b"P", b"W", b"S", b"T"


class Slices:
    """A list that is read while the host is still packing the rest of it."""

    def __init__(self) -> None:
        self._items: list[Any] = []
        self._file = io.BytesIO()
        self._load = pickle.Unpickler(self._file).load
        self._held: list[bytes] = []

    def add(self, piece: bytes) -> None:
        # Putting a datetime together may ask the host for its zone, and the host is not listening yet.
        if self._held or b"put_together" in piece:
            self._held.append(piece)
        else:
            self._read(piece)

    def finish(self, rest: bytes) -> list[Any]:
        for piece in (*self._held, rest):
            self._read(piece)
        return self._items

    def _read(self, pickles: bytes) -> None:
        io.BytesIO.__init__(self._file, pickles)
        while self._file.tell() < len(pickles):
            self._items += self._load()


def unpack(payload: bytes, begun: Slices | None = None) -> Any:
    """Return the value in a payload. `begun` holds the slices of it that were sent ahead."""
    if (kind := payload[:1]) == PICKLED:
        return pickle.loads(memoryview(payload)[1:])
    if kind == TABLED:
        return tables.restore(wire.decode(payload[17:]), payload[1:17])
    return wire.decode(payload[1:]) if kind == WIRED else (begun or Slices()).finish(payload[1:])
