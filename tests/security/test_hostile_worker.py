"""A worker that has been taken over, and writes whatever it likes on its channel."""

import asyncio
import random
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codetools import Limits, Tool
from codetools_sandbox import frames, wire
from security import walls
from security.fuzzing import FUZZ
from support.values import plain_values

LIMITS = Limits(cpu_seconds=5, wall_seconds=20, max_transfer_mb=8, max_calls=5, max_code_chars=10**6)
made = []


async def pay(amount: int) -> None:
    made.append(amount)


@pytest.fixture(scope="module")
def hostile():
    tools = {"pay": pay, "guarded": Tool(pay, needs_approval=True), "once": Tool(pay, max_runs=1)}
    with walls.wrapper(walls.NO_LANGUAGE_WALL, tools, limits=LIMITS, approve=lambda call: False) as wrapped:

        def send(expression):
            made.clear()
            setup = "import struct\nF, n = frames.frame, lambda tag, size: struct.pack('<cI', tag, size)\n"
            return wrapped.execute_sync(f"{setup}channel.send({expression})\nos._exit(0)")

        yield send


COLLIDING = "b''.join(wire.encode(k * (2**61 - 1)) + b'N' for k in range(1, 100_000))"
BOMBS = {
    "nothing": "b''",
    "half a header": "b'\\x01\\x00'",
    "an unknown kind": "F(99, b'')",
    "a second hello": "F(frames.HELLO, wire.encode((1, [])))",
    "a length of 4 GB": "struct.pack('<IB', 2**32 - 1, frames.VALUE)",
    "a count of 4 billion": "F(frames.VALUE, n(b'l', 2**32 - 1))",
    "deep nesting": "F(frames.VALUE, n(b'l', 1) * 10**6 + b'N')",
    "deep nesting of rich values": "F(frames.VALUE, b'r' * 10**6)",
    "a million empty sets": "F(frames.VALUE, n(b'l', 10**6) + n(b'e', 0) * 10**6)",
    "colliding keys": f"F(frames.VALUE, n(b'd', 99_999) + {COLLIDING})",
    "a huge key": "F(frames.VALUE, n(b'e', 1) + wire.encode(1 << 10**7))",
    "an unhashable key": "F(frames.VALUE, n(b'e', 1) + wire.encode([]))",
    "a huge exponent": "F(frames.VALUE, b'r' + wire.encode(('Decimal', '1e999999999')))",
    "a path as a time zone": "F(frames.VALUE, b'r' + wire.encode(('time', '00:00', 0, '../../canary')))",
    "a pickle": "F(frames.VALUE, __import__('pickle').dumps(1))",
    "a forged kind of failure": "F(frames.FAILED, wire.encode(('denied', (('', '', None, ''),), (), -1, False)))",
    "a timer that is not a number": "F(frames.TURN, wire.encode((float('nan'), False)))",
    "a flood of empty frames": "F(frames.PRINT, b'') * 10**6",
}


@pytest.mark.parametrize("name", BOMBS)
def test_bytes_end_as_a_crash_or_a_limit(hostile, name):
    result = hostile(BOMBS[name])
    assert result.error.kind in ("crash", "limit"), result.text


@pytest.mark.parametrize("name", ["a length of 4 GB", "a count of 4 billion", "a million empty sets"])
def test_the_hosts_memory_is_bounded_by_the_transfer_limit(hostile, name):
    tracemalloc.start()
    try:
        hostile(BOMBS[name])
        assert tracemalloc.get_traced_memory()[1] < 10 * LIMITS.transfer_bytes
    finally:
        tracemalloc.stop()


def test_a_huge_integer_is_kept_whole_and_is_not_written_out(hostile):
    result = hostile("F(frames.VALUE, wire.encode([1 << 4 * 10**7]))")
    assert result.value[0].bit_length() == 4 * 10**7 + 1
    assert "an integer of about 12,041,200 digits" in result.text


def calls(*requests):
    body = b"".join(frames.frame(frames.CALL, wire.encode(((tool,), (), arguments))) for tool, arguments in requests)
    return repr(body + frames.frame(frames.VALUE, b"N"))


def test_the_gate_checks_every_call_again(hostile):
    requests = [
        ("pay", {"amount": "much"}),
        ("guarded", {"amount": 1}),
        ("once", {"amount": 2}),
        ("once", {"amount": 3}),
    ]
    assert len(hostile(calls(*requests)).calls) == 4
    assert made == [2]
    assert hostile(calls(*[("pay", {"amount": 1})] * 9)).error.kind == "limit"
    assert made == []  # no write starts before a turn


def test_the_hosts_loop_runs_while_a_large_value_is_read():
    async def main():
        with walls.wrapper("") as tools:
            turns, task = 0, asyncio.create_task(tools.execute("print('built')\n[(n,) for n in range(500_000)]"))
            while not task.done():
                await asyncio.sleep(0)
                turns += any(frame.f_code.co_name == "_read" for frame in sys._current_frames().values())
            return turns, len(task.result().value)

    turns, length = asyncio.run(main())
    assert turns > 0
    assert length == 500_000


_NEARLY_RIGHT = st.sampled_from(
    [
        (frames.CALL, (("pay",), (), {"amount": 1})),
        (frames.TURN, (0.0, True)),
        (frames.LOG, ([1, 2, 3], True)),
        (
            frames.SITES,
            (((("pay",), "1 0 1 5", 0, 1, (("amount", "1 0 1 2", "x"),), (), ((("a",), "1 0 1 1"),)),), True),
        ),
        (frames.FAILED, ("runtime", (("oops", "hint", (1, 0, 1, 5), "pay"),), ((1, "f"), (2, "g")), 0, True)),
        (frames.ASK, ("has", ("pay",))),
        (frames.ASK, ("zone", "UTC")),
        (frames.CANCEL, 0),
        (frames.EXCEEDED, "memory_mb"),
    ]
)


@st.composite
def frame_bytes(draw):
    kind, content = draw(_NEARLY_RIGHT)

    def mutate(part):
        if type(part) in (tuple, list) and part and draw(st.integers(0, 3)):
            at = draw(st.integers(0, len(part) - 1))
            return type(part)([*part[:at], mutate(part[at]), *part[at + 1 :]])
        return draw(plain_values)

    style = draw(st.integers(0, 4))
    data = bytearray(frames.frame(kind, wire.encode(mutate(content) if style > 1 else content)))
    if style == 1:
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data)


# How a run may end, other than by a crash or a limit, once a frame of this kind has come. No frame can forge a denial.
_ENDINGS = {
    frames.VALUE: {"ok"},
    frames.SITES: {"validation"},
    frames.FAILED: {"syntax", "validation", "runtime", "tool"},
}


def kinds_of_whole_frames(data):
    while len(data) >= frames.HEADER.size:
        size, kind = frames.HEADER.unpack_from(data)
        if len(data) >= frames.HEADER.size + size:
            yield kind
        data = data[frames.HEADER.size + size :]


@FUZZ
@given(st.lists(frame_bytes() | st.binary(max_size=20), max_size=4))
def test_fuzzed_frames_give_a_result(hostile, pieces):
    result = hostile(repr(data := b"".join(pieces)))
    possible = {"crash", "limit"}.union(*(_ENDINGS.get(kind, ()) for kind in kinds_of_whole_frames(data)))
    assert ("ok" if result.ok else result.error.kind) in possible
    assert len(made) <= sum(call.status in ("ok", "unknown") for call in result.calls)
    assert len(result.text) <= LIMITS.max_output_chars
    assert result.as_dict()["run_id"] in str(result)


@FUZZ
@given(plain_values, st.integers())
def test_damaged_values_are_read_or_refused(value, seed):
    """Each value is damaged in twenty ways."""
    whole, chance = wire.encode(value), random.Random(seed)
    for _ in range(20):
        damaged = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            at = chance.randint(0, len(damaged))
            damaged[at : at + chance.randint(0, 2)] = chance.choices(
                b"NTFifsbIltezdr\0\1\2\xff", k=chance.randint(0, 2)
            )
        try:
            read = wire.Decoder(10_000).decode(bytes(damaged))
        except (wire.Malformed, wire.TooLarge):
            continue
        assert type(wire.decode(wire.encode(read))) is type(read)
