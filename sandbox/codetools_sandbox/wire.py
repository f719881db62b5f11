"""Values as bytes, in a form that is safe to read from a hostile writer. Stored journals use it too.

A value is a tag and a little-endian body:

    N T F       None, True, False
    i f         an 8-byte integer, an 8-byte float
    s b I       a 4-byte length, then UTF-8 text, bytes, or a two's-complement integer
    l t e z d   a 4-byte count, then the items of a list, tuple, set or frozenset, or the pairs of a dict
    r           a tuple, as `values.take_apart` gives it

Reading runs no code that the writer chose, and costs time and memory in proportion to a budget.
"""

import time
from collections.abc import Callable
from struct import Struct
from typing import Any

from codetools_sandbox.values import CannotCross, put_together, simplify, take_apart

MAX_DEPTH = 200
_MAX_KEY_BYTES = 4096  # for keys other than text, whose comparisons can be made slow
_MEMORY_PER_BYTE = 4  # how far decoded objects may outgrow the byte budget
_NODE_COST, _TABLE_COST = 40, 200  # about what CPython spends on an object, and on a hash table
_SECONDS_PER_COST = 5e-6 / _NODE_COST  # several times what honest data takes to read

_sized = Struct("<cI").pack
_integer = Struct("<cq").pack
_real = Struct("<cd").pack
_size_at = Struct("<I").unpack_from
_integer_at = Struct("<q").unpack_from
_real_at = Struct("<d").unpack_from
_TAGS: dict[type, bytes] = {list: b"l", tuple: b"t", set: b"e", frozenset: b"z"}


class Malformed(Exception):
    """The bytes are not a value."""


class TooLarge(Exception):
    """The value is beyond the budget."""


def encode(value: Any, budget: int = 2**32 - 1, convert: Callable[[Any], Any] = simplify) -> bytes:
    """Raises `CannotCross` or `TooLarge`. `convert` takes any other type one step towards these."""
    out = bytearray()
    _write(out, value, budget, convert, 0, False)
    if len(out) > budget:
        raise TooLarge
    return bytes(out)


def _write(out: bytearray, value: Any, budget: int, convert: Callable[[Any], Any], depth: int, is_key: bool) -> None:
    kind = type(value)
    if kind is str:
        data = value.encode("utf-8", "surrogatepass")
        if len(out) + len(data) > budget:
            raise TooLarge
        out += _sized(b"s", len(data))
        out += data
    elif kind is int and -(2**63) <= value < 2**63:
        out += _integer(b"i", value)
    elif kind is float:
        out += _real(b"f", value)
    elif value is None:
        out += b"N"
    elif kind is bool:
        out += b"T" if value else b"F"
    elif depth >= MAX_DEPTH:
        raise CannotCross(f"cyclic, or nested more than {MAX_DEPTH} deep")
    elif is_key and kind in (dict, list, set):
        raise CannotCross(f"keyed by an object that would arrive as a {kind.__name__}")
    elif kind is dict or kind in _TAGS:
        if len(out) + len(value) > budget:
            raise TooLarge
        depth += 1
        step = None
        try:
            if kind is dict:
                out += _sized(b"d", len(value))
                for step, item in value.items():
                    (_write if type(step) is str else _write_key)(out, step, budget, convert, depth, True)
                    _write(out, item, budget, convert, depth, False)
            else:
                out += _sized(_TAGS[kind], len(value))
                write = _write if kind is list or kind is tuple else _write_key
                for step, item in enumerate(value):  # noqa: B007 - the handler reads it
                    write(out, item, budget, convert, depth, is_key)
        except CannotCross as error:
            error.steps.append(step)
            raise
    elif kind is bytes or kind is int:
        data = value if kind is bytes else value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
        if len(out) + len(data) > budget:
            raise TooLarge
        out += _sized(b"b" if kind is bytes else b"I", len(data))
        out += data
    elif parts := take_apart(value):
        out += b"r"
        _write(out, parts, budget, convert, depth + 1, False)
    else:
        _write(out, convert(value), budget, convert, depth + 1, is_key)


def _write_key(out: bytearray, key: Any, budget: int, convert: Callable[[Any], Any], depth: int, _: bool) -> None:
    start = len(out)
    _write(out, key, budget, convert, depth, True)
    if len(out) - start > _MAX_KEY_BYTES and out[start] not in b"sb":
        raise CannotCross(f"keyed by a {type(key).__name__} of more than {_MAX_KEY_BYTES} bytes")


class Decoder:
    """Reads values against one budget, which lasts from value to value."""

    def __init__(self, budget: int = 2**40) -> None:
        self._memory = budget * _MEMORY_PER_BYTE + 65536
        self._data = b""
        self._at = self._unchecked = 0
        self._lap: tuple[float, int] | None = None
        self._delay = 0.0

    def decode(self, data: bytes) -> Any:
        """Raises `Malformed` or `TooLarge`, and nothing else."""
        self._data, self._at, self._lap = data, 0, None
        try:
            value = self._read(0)
        except (Malformed, TooLarge):
            raise
        except Exception as error:
            raise Malformed(type(error).__name__) from None
        finally:
            self._data = b""
        if self._at != len(data):
            raise Malformed("wrong length")
        return value

    def _read(self, depth: int) -> Any:
        data, at = self._data, self._at
        tag = data[at]
        if tag == 115:  # s
            self._at = end = at + 5 + _size_at(data, at + 1)[0]
            return data[at + 5 : end].decode("utf-8", "surrogatepass")
        if tag == 105:  # i
            self._at = at + 9
            return _integer_at(data, at + 1)[0]
        if tag == 102:  # f
            self._at = at + 9
            return _real_at(data, at + 1)[0]
        if tag in b"NTF":
            self._at = at + 1
            return None if tag == 78 else tag == 84
        if depth > MAX_DEPTH + 8:  # frames and journal entries add a few levels of their own
            raise Malformed("nested too deep")
        depth += 1
        if tag == 114:  # r
            self._at = at + 1
            if data[at + 1] != 116:
                raise Malformed("parts that are not a tuple")
            return put_together(*self._read(depth))
        size = _size_at(data, at + 1)[0]
        self._at = at = at + 5
        if size > len(data) - at:
            raise Malformed("cut short")
        if tag in b"bI":
            self._at = at + size
            return data[at : at + size] if tag == 98 else int.from_bytes(data[at : at + size], "little", signed=True)
        read, hashed = self._read, tag in b"dez"
        self._memory -= _TABLE_COST + 2 * _NODE_COST * size if hashed else _NODE_COST * (size + 1)
        if self._memory < 0:
            raise TooLarge
        if tag == 100:  # d
            pairs = {}
            for _ in range(size):
                key = read(depth) if data[self._at] == 115 else self._read_key(depth)
                pairs[key] = read(depth)
            return pairs
        if hashed:
            members = {self._read_key(depth) for _ in range(size)}
            return members if tag == 101 else frozenset(members)
        if tag not in b"lt":
            raise Malformed("unknown tag")
        items = [read(depth) for _ in range(size)] if size else []
        return items if tag == 108 else tuple(items)

    def _read_key(self, depth: int) -> Any:
        start = self._at
        key = self._read(depth)
        if type(key) is not str and type(key) is not bytes:  # their hashes are salted, and cannot be made to collide
            if (size := self._at - start) > _MAX_KEY_BYTES:
                raise Malformed("an oversized key")
            self._unchecked += size
            if self._unchecked > 512:
                self._keep_pace()
        return key

    def _keep_pace(self) -> None:
        """Stop once reading has been too slow for too long, which is what colliding keys do, however they are made."""
        now, self._unchecked = time.thread_time(), 0
        if self._lap:
            then, position = self._lap
            allowed = min(self._at - position, 100_000) * _NODE_COST / 9 * _SECONDS_PER_COST
            self._delay = max(0.0, self._delay + min(now - then, 0.01) - allowed)  # a collection is one long lap
            if self._delay > 0.15:
                raise Malformed("keys made to collide")
        self._lap = now, self._at


def decode(data: bytes) -> Any:
    return Decoder().decode(data)
