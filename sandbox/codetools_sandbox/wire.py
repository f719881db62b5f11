"""Values as bytes, in a form that is safe to read from a hostile writer. Stored journals use it too.

A value is a tag and a little-endian body:

    N T F       None, True, False
    i f         an 8-byte integer, an 8-byte float
    s b I       a 4-byte length, then UTF-8 text, bytes, or a two's-complement integer
    l t e z d   a 4-byte count, then the items of a list, tuple, set or frozenset, or the pairs of a dict
    L D         a long list or dict of plain data, as `chunks` of JSON: each after a 4-byte length, and then a zero
    r           a tuple, as `values.take_apart` gives it

Reading runs no code that the writer chose, and costs time and memory in proportion to a budget.
"""

import time
from collections.abc import Callable, Iterator
from enum import Enum
from struct import Struct
from typing import Any

from codetools_sandbox import chunks
from codetools_sandbox.chunks import NODE_COST, TABLE_COST
from codetools_sandbox.values import CannotCross, put_together, simplify, take_apart

MAX_DEPTH = 200
_TOO_DEEP = f"cyclic, or nested more than {MAX_DEPTH} deep"
_MAX_KEY_BYTES = 4096  # for keys other than text, whose comparisons can be made slow
_MEMORY_PER_BYTE = 4  # how far decoded objects may outgrow the byte budget
_FEWEST_IN_CHUNKS = 64
_DEEPEST_IN_CHUNKS = 6  # each level that is not plain data is looked through in vain
_SECONDS_PER_COST = 5e-6 / NODE_COST  # several times what honest data takes to read

_sized = Struct("<cI").pack
_integer = Struct("<cq").pack
_real = Struct("<cd").pack
_size_at = Struct("<I").unpack_from
_integer_at = Struct("<q").unpack_from
_real_at = Struct("<d").unpack_from
_TAGS: dict[type, bytes] = {list: b"l", tuple: b"t", set: b"e", frozenset: b"z"}
_CONSTANTS = {b"N": None, b"T": True, b"F": False}


class Malformed(Exception):
    """The bytes are not a value."""


class TooLarge(Exception):
    """The value is beyond the budget."""


def encode(value: Any, budget: int = 2**32 - 1, convert: Callable[[Any], Any] = simplify) -> bytes:
    """Return the value as bytes. Raises `CannotCross` or `TooLarge`. `convert` simplifies any other type."""
    out = bytearray()
    _write(out, value, budget, convert, 0, False)
    if len(out) > budget:
        raise TooLarge
    return bytes(out)


def _write(out: bytearray, value: Any, budget: int, convert: Callable[[Any], Any], depth: int, is_key: bool) -> None:
    kind = type(value)
    if kind is dict or kind in _TAGS:
        if depth >= MAX_DEPTH:
            raise CannotCross(_TOO_DEEP)
        if is_key and kind is not tuple and kind is not frozenset:
            raise CannotCross(f"keyed by an object that would arrive as a {kind.__name__}")
        is_long = len(value) >= _FEWEST_IN_CHUNKS and depth < _DEEPEST_IN_CHUNKS and (kind is dict or kind is list)
        if is_long and _write_chunks(out, value, budget, depth):
            return
        keyed, hashed = kind is dict, kind is set or kind is frozenset
        if kind is list:  # its count comes first, and another thread may change it. A dict or a set would raise.
            value = value[:]
        out += _sized(b"d" if keyed else _TAGS[kind], len(value))
        # The two commonest cases are written in line, since a call would cost more than they do.
        for step, item in value.items() if keyed else enumerate(value):
            try:
                if keyed and type(step) is str and step.isascii():
                    out += _sized(b"s", len(step)) + step.encode()
                elif keyed:
                    _write_key(out, step, budget, convert, depth + 1)
                if type(item) is str and item.isascii():
                    out += _sized(b"s", len(item)) + item.encode()
                elif type(item) is int and -(2**63) <= item < 2**63:
                    out += _integer(b"i", item)
                elif hashed:
                    _write_key(out, item, budget, convert, depth + 1)
                else:
                    _write(out, item, budget, convert, depth + 1, is_key)
            except CannotCross as error:
                error.steps.append(step)
                raise
            if len(out) > budget:
                raise TooLarge
    elif value is None:
        out += b"N"
    elif kind is bool:
        out += b"T" if value else b"F"
    elif kind is float:
        out += _real(b"f", value)
    elif kind is int and -(2**63) <= value < 2**63:
        out += _integer(b"i", value)
    elif kind is str or kind is bytes or kind is int:
        if kind is int:
            data = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
        else:
            data = value.encode("utf-8", "surrogatepass") if kind is str else value
        if len(data) > budget:
            raise TooLarge
        out += _sized(b"s" if kind is str else b"b" if kind is bytes else b"I", len(data))
        out += data
    elif depth >= MAX_DEPTH:
        raise CannotCross(_TOO_DEEP)
    elif isinstance(value, tuple) and not isinstance(value, Enum):
        _write(out, tuple(value), budget, convert, depth, is_key)
    elif parts := take_apart(value):
        out += b"r"
        _write(out, parts, budget, convert, depth + 1, False)
    else:
        _write(out, convert(value), budget, convert, depth + 1, is_key)


def _write_chunks(out: bytearray, value: list[Any] | dict[Any, Any], budget: int, depth: int) -> bool:
    """Write plain data the fast way. For any other, write nothing and say so."""
    start = len(out)
    out += b"D" if type(value) is dict else b"L"
    for chunk in chunks.encode(value, MAX_DEPTH - depth):
        if chunk is None:
            del out[start:]
            return False
        out += len(chunk).to_bytes(4, "little") + chunk
        if len(out) > budget:
            raise TooLarge
    out += bytes(4)
    return True


def _write_key(out: bytearray, key: Any, budget: int, convert: Callable[[Any], Any], depth: int) -> None:
    start = len(out)
    _write(out, key, budget, convert, depth, True)
    if len(out) - start > _MAX_KEY_BYTES and out[start] not in b"sb":
        raise CannotCross(f"keyed by a {type(key).__name__} of more than {_MAX_KEY_BYTES} bytes")


class Decoder:
    """Reads values against one budget, which lasts from value to value."""

    def __init__(self, budget: int = 2**40) -> None:
        self._memory = budget * _MEMORY_PER_BYTE + 65536
        self._unchecked = 0
        self._lap: tuple[float, int] | None = None
        self._delay = 0.0

    def decode(self, data: bytes) -> Any:
        """Return the value in these bytes. Raises `Malformed` or `TooLarge`, and nothing else."""
        self._lap = None
        try:
            value, end = self._read(data, 0, 0)
        except (Malformed, TooLarge):
            raise
        except Exception as error:
            raise Malformed(type(error).__name__) from None
        if end != len(data):
            raise Malformed("wrong length")
        return value

    def _read(self, data: bytes, at: int, depth: int) -> tuple[Any, int]:
        """The value that starts at `at`, and where it ends."""
        tag = data[at]
        if tag not in b"ltdez":
            return self._read_leaf(data, at, depth)
        size = _size_at(data, at + 1)[0]
        at += 5
        keyed, hashed = tag == 100, tag not in b"lt"
        if depth > MAX_DEPTH + 8:  # frames and journal entries add a few levels of their own
            raise Malformed("nested too deep")
        if size > len(data) - at:
            raise Malformed("cut short")
        self._memory -= TABLE_COST + 2 * NODE_COST * size if hashed else NODE_COST * (size + 1)
        if self._memory < 0:
            raise TooLarge
        found: Any = {} if keyed else set() if hashed else []
        for _ in range(size):
            if hashed and data[at] == 115:  # text has a salted hash, which cannot be made to collide
                start, at = at + 5, at + 5 + _size_at(data, at + 1)[0]
                key = data[start:at].decode("utf-8", "surrogatepass")
            elif hashed:
                key, at = self._read_key(data, at, depth + 1)
            if hashed and not keyed:
                found.add(key)
                continue
            if (inner := data[at]) == 115:
                start, at = at + 5, at + 5 + _size_at(data, at + 1)[0]
                item = data[start:at].decode("utf-8", "surrogatepass")
            elif inner == 105:
                item, at = _integer_at(data, at + 1)[0], at + 9
            else:
                item, at = self._read(data, at, depth + 1)
            if keyed:
                found[key] = item
            else:
                found.append(item)
        return tuple(found) if tag == 116 else frozenset(found) if tag == 122 else found, at

    def _read_leaf(self, data: bytes, at: int, depth: int) -> tuple[Any, int]:
        tag = data[at : at + 1]
        if tag in _CONSTANTS:
            return _CONSTANTS[tag], at + 1
        if tag == b"i" or tag == b"f":
            return (_integer_at if tag == b"i" else _real_at)(data, at + 1)[0], at + 9
        if tag == b"r" and data[at + 1] == 116:
            parts, end = self._read(data, at + 1, depth + 1)
            return put_together(*parts), end
        if tag == b"L" or tag == b"D":
            return self._read_chunks(data, at + 1, depth, [] if tag == b"L" else {})
        if tag not in (b"s", b"b", b"I"):
            raise Malformed("unknown tag")
        end = at + 5 + _size_at(data, at + 1)[0]
        body = data[at + 5 : end]
        if tag == b"s":
            return body.decode("utf-8", "surrogatepass"), end
        return body if tag == b"b" else int.from_bytes(body, "little", signed=True), end

    def _read_chunks(self, data: bytes, at: int, depth: int, found: Any) -> tuple[Any, int]:
        while size := _size_at(data, at)[0]:
            if size > chunks.LONGEST_CHUNK:
                raise Malformed("an oversized chunk")
            chunk, at = data[at + 4 : at + 4 + size], at + 4 + size
            self._memory -= chunks.cost_of(chunk)
            if self._memory < 0:
                raise TooLarge
            if type(part := chunks.decode(chunk, MAX_DEPTH + 8 - depth)) is not type(found):
                raise Malformed("a chunk of another type")
            (found.extend if type(found) is list else found.update)(part)
        return found, at + 4

    def _read_key(self, data: bytes, at: int, depth: int) -> tuple[Any, int]:
        key, end = self._read(data, at, depth)
        if type(key) is not bytes:
            if end - at > _MAX_KEY_BYTES:
                raise Malformed("an oversized key")
            self._unchecked += end - at
            if self._unchecked > 512:
                self._check_speed(end)
        return key, end

    def _check_speed(self, at: int) -> None:
        """Raise once reading has been too slow for too long, which is what colliding keys do, however they are made."""
        now, self._unchecked = time.thread_time(), 0
        if self._lap:
            then, position = self._lap
            allowed = min(at - position, 100_000) * NODE_COST / 9 * _SECONDS_PER_COST
            self._delay = max(0.0, self._delay + min(now - then, 0.01) - allowed)  # a collection is one long lap
            if self._delay > 0.15:
                raise Malformed("keys made to collide")
        self._lap = now, at


class _Trusting(Decoder):
    """Reads what the host has written or has read before. It may have been stored, so it is never too slow."""

    def _check_speed(self, at: int) -> None:
        self._unchecked = 0


def decode(data: bytes) -> Any:
    """Return the value in bytes that are not straight from a worker."""
    return _Trusting().decode(data)


def decode_each(data: bytes) -> Iterator[Any]:
    """Yield the values that a trusted writer has put one after another."""
    decoder, at = _Trusting(), 0
    while at < len(data):
        value, at = decoder._read(data, at, 0)
        yield value


def is_plain_list(data: bytes) -> bool:
    """Say whether this is a long list of plain data."""
    return data[:1] == b"L"
