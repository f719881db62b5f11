"""Packs a tool's result for a script, as `payloads` describes. A stored journal needs the `wire` format."""

import contextlib
import pickle
from collections.abc import Callable
from time import perf_counter
from typing import Any

from codetools_sandbox import wire
from codetools_sandbox.host.tasks import checkpoint, in_thread
from codetools_sandbox.payloads import PICKLED, PICKLED_SLICES, WIRED, WIRED_SLICES
from codetools_sandbox.values import CannotCross, put_together, same, simplify, take_apart

_INLINE_BYTES = 200_000  # more than this is packed in a thread, which lets the event loop run meanwhile
_LONG_LIST, _FIRST_SLICE = 1000, 200
_SLICE_SECONDS = 0.0004  # on the event loop, slices double until one takes so long
_THREAD_SLICES = 16  # in a thread, until there would be so many, since each waits its turn on a loop that may be busy
_SMALL = (int, float, bool, type(None))


class Sink:
    def __init__(self, budget: int) -> None:
        self.pieces: list[bytes] = []
        self.left = budget

    def write(self, data: Any) -> None:
        self.left -= memoryview(data).nbytes
        if self.left < 0:
            raise wire.TooLarge
        self.pieces.append(data)


class Packer(pickle.Pickler):
    """A pickler that simplifies all but plain containers, so that no class of the user's ever crosses."""

    def reducer_override(self, value: Any) -> Any:
        if value is put_together or value is same:
            return NotImplemented
        if parts := take_apart(value):
            return put_together, parts
        return same, (simplify(value),)


def _pack(value: Any, budget: int, storable: bool) -> bytes:
    if not storable:
        sink = Sink(budget)
        try:
            Packer(sink, 5).dump(value)
            return b"".join([PICKLED, *sink.pieces])
        except (CannotCross, RecursionError):
            pass  # the slower encoder fails too, and knows the path
    return WIRED + wire.encode(value, budget)


async def _pack_in_slices(items: list[Any], budget: int, offer: Callable[[bytes], None], storable: bool) -> bytes:
    """Pack a long list, offering each slice as it is made, so that the worker unpacks while the host packs."""
    sink, pieces = Sink(0), [WIRED_SLICES if storable else PICKLED_SLICES]
    packer, start, count = Packer(sink, 5), 0, _FIRST_SLICE
    while start < len(items):
        part = items[start : start + count]
        if storable:  # this encoder may be far into a slice before it finds it too large
            piece = await in_thread(wire.encode, part, budget)
            grows = count * _THREAD_SLICES < len(items)
        else:
            sink.left, sink.pieces, began = min(budget, 5 * _INLINE_BYTES), [], perf_counter()
            packer.dump(part)
            piece = b"".join(sink.pieces)
            grows = perf_counter() - began < _SLICE_SECONDS
        pieces.append(piece)
        start, budget = start + count, budget - len(piece)
        if grows:
            count *= 2
        if start < len(items):
            offer(piece)
            await checkpoint()
    return b"".join(pieces)


async def pack(value: Any, budget: int, offer: Callable[[bytes], None] | None, *, storable: bool) -> bytes:
    """Return the payload for a value. Raises `CannotCross` or `wire.TooLarge`. `offer` gets a long list's slices."""
    if type(value) in _SMALL and not storable and (type(value) is not int or value.bit_length() < 64):
        return PICKLED + pickle.dumps(value, 5)
    if type(value) is not list or len(value) < _LONG_LIST:
        with contextlib.suppress(wire.TooLarge):
            return _pack(value, min(budget, _INLINE_BYTES), storable)
    elif offer:
        with contextlib.suppress(wire.TooLarge, CannotCross, RecursionError):  # packing it whole says what is wrong
            return await _pack_in_slices(value[:], budget, offer, storable)
    return await in_thread(_pack, value, budget, storable)
