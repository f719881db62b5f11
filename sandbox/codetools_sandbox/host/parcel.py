"""Packs a tool's result for a script. Pickle is fast, and is safe in this direction; a stored journal needs `wire`."""

import contextlib
import pickle
from typing import Any

from codetools_sandbox import wire
from codetools_sandbox.frames import PICKLED, WIRED
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.values import CannotCross, put_together, same, simplify, take_apart

_INLINE_BYTES = 200_000  # more than this is packed in a thread, which lets the event loop run meanwhile
_SMALL = (int, float, bool, type(None))


class _Sink:
    def __init__(self, budget: int) -> None:
        self.pieces = [PICKLED]
        self._left = budget

    def write(self, data: Any) -> None:
        self._left -= memoryview(data).nbytes
        if self._left < 0:
            raise wire.TooLarge
        self.pieces.append(data)


class _Packer(pickle.Pickler):
    """Pickle handles plain containers by itself and asks about all else, so no class of the user's ever crosses."""

    def reducer_override(self, value: Any) -> Any:
        if value is put_together or value is same:
            return NotImplemented
        if parts := take_apart(value):
            return put_together, parts
        return same, (simplify(value),)


def _pack(value: Any, budget: int, storable: bool) -> bytes:
    if not storable:
        sink = _Sink(budget)
        try:
            _Packer(sink, 5).dump(value)
            return b"".join(sink.pieces)
        except (CannotCross, RecursionError):
            pass  # the slower encoder fails too, and knows the path
    return WIRED + wire.encode(value, budget)


async def pack(value: Any, budget: int, *, storable: bool) -> bytes:
    """Raises `CannotCross` or `wire.TooLarge`."""
    if type(value) in _SMALL and not storable and (type(value) is not int or value.bit_length() < 64):
        return PICKLED + pickle.dumps(value, 5)
    if type(value) is not list or len(value) < _INLINE_BYTES // 20:
        with contextlib.suppress(wire.TooLarge):
            return _pack(value, min(budget, _INLINE_BYTES), storable)
    return await in_thread(_pack, value, budget, storable)


def unpack(parcel: bytes) -> Any:
    return pickle.loads(memoryview(parcel)[1:]) if parcel[:1] == PICKLED else wire.decode(parcel[1:])
