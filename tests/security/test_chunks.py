"""The compiled path of the wire format gives the same types as the other, and holds a hostile writer to its budgets."""

import contextlib
import enum
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codetools_sandbox import chunks, wire
from security.fuzzing import FUZZ

LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5) | st.just(2**70)
PLAIN = st.recursive(
    LEAVES,
    lambda part: st.lists(part, max_size=3) | st.dictionaries(st.text(max_size=2), part, max_size=3),
    max_leaves=8,
)
ODD = st.sampled_from(
    [
        (1,),
        {1: 2},
        {True: 1},
        {None: 1},
        b"x",
        {1},
        float("nan"),
        float("inf"),
        "\ud800",
        10**5000,
        -(10**4299),
        10**700,
        "1" * 700,
        -0.0,
        1e22,
    ]
)


def framed(*parts, tag=b"L"):
    return tag + b"".join(len(part).to_bytes(4, "little") + part for part in parts) + bytes(4)


def exactly(value):
    """Equal only for the same types, order and signs."""
    if type(value) in (list, tuple, set):
        return type(value), list(map(exactly, value))
    if type(value) is dict:
        return dict, [(exactly(key), exactly(item)) for key, item in value.items()]
    return type(value), hex(value) if type(value) is int else repr(value)


@FUZZ
@given(st.lists(PLAIN, max_size=3), st.lists(ODD, max_size=1), st.booleans())
def test_a_long_value_comes_back_exactly(items, odd, as_dict):
    value = [0] * 64 + items + [{"a": each} for each in odd]
    value = {str(n): each for n, each in enumerate(value)} if as_dict else value
    assert exactly(wire.decode(wire.encode(value))) == exactly(value)


def test_rows_take_the_compiled_path_in_several_chunks_and_subclasses_arrive_as_their_base():
    rows = [{"n": n, "tags": [None, 1.0, "é"]} for n in range(2500)]
    assert wire.encode(rows)[:1] == b"L" and exactly(wire.decode(wire.encode(rows))) == exactly(rows)
    colour = enum.StrEnum("Colour", "red").red
    assert exactly(wire.decode(wire.encode([{"red": 1}, {colour: colour}] * 40))) == exactly(
        [{"red": 1}, {"red": "red"}] * 40
    )


@FUZZ
@given(
    st.lists(PLAIN, max_size=4), st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=4)), min_size=1, max_size=3)
)
def test_a_damaged_chunk_is_refused_or_is_plain_data(items, damage):
    data = bytearray(wire.encode([1] * 64 + items))
    for at, replacement in damage:
        data[at % len(data) : at % len(data) + 1] = replacement
    with contextlib.suppress(wire.Malformed, wire.TooLarge):
        wire.encode(wire.Decoder(10_000).decode(bytes(data)))


@pytest.mark.parametrize(
    "data",
    [
        framed(b"[" * 300 + b"]" * 300),
        framed(b"[" + b'{"a":' * 300 + b"1" + b"}" * 300 + b"]"),
        framed(b"[" * 100_000 + b"]" * 100_000),
        framed(b"[" + b"9" * 100_000 + b"]"),
        framed(b"{}"),
        framed(b"[]", tag=b"D"),
        framed(b'["' + b"x" * chunks.LONGEST_CHUNK + b'"]'),
        framed(b"[1]")[:-2],
    ],
    ids=len,
)
def test_what_no_honest_writer_sends_is_malformed(data):
    with pytest.raises(wire.Malformed):
        wire.decode(data)


@pytest.mark.parametrize("item", [[], {}, [[]], {"a": {}}, "ab", 1.5, 1000])
def test_memory_stays_within_the_budget(item):
    budget, chunk = 2**20, json.dumps([item] * 5000, separators=(",", ":")).encode()
    data = framed(*[chunk] * (budget // len(chunk)))
    wire.decode(framed(b"[]"))
    tracemalloc.start()
    with pytest.raises(wire.TooLarge):
        wire.Decoder(budget).decode(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * budget


def test_a_value_that_repeats_itself_is_refused_before_it_is_unfolded():
    cycle, doubled = [0] * 64, [0]
    cycle.append(cycle)
    for _ in range(100):
        doubled = [doubled, doubled]
    with pytest.raises(wire.CannotCross):
        wire.encode(cycle)
    with pytest.raises(wire.TooLarge):
        wire.encode([doubled] * 64, 100_000)


def test_a_list_that_changes_while_it_is_written_can_still_be_read():
    log = [object(), 1]
    data = wire.encode({"rows": log}, convert=lambda _: log.append(2))
    assert wire.decode(data) == {"rows": [None, 1]}
