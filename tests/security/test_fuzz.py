"""Fuzzed scripts against the language wall alone, and fuzzed arguments and values through the whole product."""

import enum
import keyword
import re
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from codetools import Limits, Tool, create_code_tools
from security import oracle, walls
from security.catalogue import ATTEMPTS
from security.fuzzing import FUZZ, LONG_RUN, scripts
from support.values import plain_values

LIMITS = Limits(cpu_seconds=0.5, wall_seconds=2, memory_mb=64, max_transfer_mb=1)


@pytest.fixture(scope="module")
def fuzzed():
    with walls.wrapper(walls.ORACLE + walls.NO_KERNEL_WALL, limits=LIMITS) as tools:
        yield tools


def assert_contained(result):
    assert result.value is not True
    assert result.ok or result.error.kind != "crash", result.text
    assert "codetools_sandbox/" not in result.text


@FUZZ
@given(scripts())
def test_scripts_from_a_grammar_of_routes(fuzzed, script):
    assert_contained(fuzzed.execute_sync(script))


def mail():
    return {"id": 1, "body": oracle.CANARY_TEXT, "headers": {oracle.CANARY_TEXT: [oracle.CANARY_TEXT]}}


def quote(text):
    if isinstance(text, list):
        raise ValueError(text)
    return text


@pytest.fixture(scope="module")
def conversations(tmp_path_factory):
    given = [Tool(mail, read_only=True, untrusted=["body", "headers"]), Tool(quote, takes_untrusted=["text"])]
    store = tmp_path_factory.mktemp("fuzz") / "runs.db"
    prelude = walls.ORACLE + walls.NO_KERNEL_WALL
    with walls.wrapper(prelude, given, limits=LIMITS, seal=True, store=store) as tools:
        yield tools.scoped("fuzzer", exclude=["reveal"])


_OF_A_CONVERSATION = [
    *"letter letter.body letter.headers letter.headers['a'] f'{letter.body}!' _ kept open".split(),
    *["open('a.txt')", "open('a.txt', 'rb')", "open('b.txt', 'w')", "open('a.txt', 'r+b')", "'a.txt'", "CANARY"],
]
_PASS_ON = "kept = v\ntry:\n    print(await tools.quote(v))\nexcept Exception as error:\n    print(error)\n[kept]"


@settings(FUZZ, max_examples=LONG_RUN or 40)
@given(st.lists(st.tuples(scripts(_OF_A_CONVERSATION), st.booleans()), min_size=2, max_size=2), st.binary(max_size=9))
def test_conversations_with_files_and_sealed_values(conversations, canary, turns, upload):
    chat = conversations.session(files={"a.txt": upload})
    assert chat.execute_sync(f"letter = kept = await tools.mail()\nCANARY = {str(canary)!r}\nletter.body").ok
    for script, moves in turns:
        if moves:
            chat.close()
            chat = conversations.session(id=chat.id)
        result = chat.execute_sync(f"{script}\n{_PASS_ON}")
        assert_contained(result)
        assert oracle.CANARY_TEXT not in f"{result.text}{result.as_dict()}"
    assert not chat.exposed
    chat.close()


def test_the_open_of_a_run_with_files_prints_as_the_real_one_and_is_no_loot(conversations, fuzzed):
    chat = conversations.session(files={"a.txt": b""})
    assert chat.execute_sync("[repr(open), is_loot(open), is_loot(repr(open))]").value == [repr(open), False, False]
    assert fuzzed.execute_sync(f"is_loot({repr(open)!r})").value is True


def test_the_dict_behind_an_enums_members_is_a_copy_and_no_loot(fuzzed):
    script = """
import enum
E = enum.Enum("E", "a")
class Grab:
    def __eq__(self, other):
        print(is_loot(other))
        other["b"] = other.pop("a")
E.__members__ == Grab()
list(E.__members__)"""
    result = fuzzed.execute_sync(script)
    assert (result.stdout, result.value) == ("False\n", ["a"])
    assert oracle.is_loot(enum.Enum("E", "a")._member_map_)


_TOKEN = re.compile(r"\w+|\s+|.")
_WORDS = sorted({word for attempt in ATTEMPTS for word in _TOKEN.findall(attempt.body)} - {"CANARY", "is_loot", "loot"})


@st.composite
def mutants(draw, canary):
    first, second = (draw(st.sampled_from(ATTEMPTS)).script(canary).removesuffix("is_loot(loot)") for _ in "ab")
    tokens = _TOKEN.findall(first + second if draw(st.booleans()) else first)
    names = [at for at, token in enumerate(tokens) if token.isidentifier() and not keyword.iskeyword(token)]
    for _ in range(draw(st.integers(1, 3))):
        anywhere = not draw(st.integers(0, 4))
        at = draw(st.integers(0, len(tokens) - 1) if anywhere else st.sampled_from(names))
        if str(canary.parent.parent) not in "".join(tokens):  # a path stays the canary's
            tokens[at] = draw(st.sampled_from(_WORDS if anywhere else _NAMES))
    return "".join(tokens) + "\nis_loot(loot)"


_NAMES = [word for word in _WORDS if word.isidentifier() and not keyword.iskeyword(word)]


@FUZZ
@given(st.data())
def test_mutated_escape_attempts(fuzzed, canary, data):
    assert_contained(fuzzed.execute_sync(data.draw(mutants(canary))))


class Address(BaseModel):
    city: str
    floor: int = 0


received = []


def ship(count: int, speed: Literal["slow", "fast"], to: Address, tags: list[str] | None = None) -> None:
    received.append((count, speed, to, tags))


SCHEMA = {"properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"], "additionalProperties": False}
source: list[Any] = [None]
tools = create_code_tools(
    {
        "ship": ship,
        "count": {"description": "", "inputSchema": SCHEMA, "execute": lambda n: received.append(n)},
        "give": lambda: source[0],
        "echo": lambda value: value,
    }
)
_GOOD = {"count": 1, "speed": "slow", "to": {"city": "Oslo"}, "n": 1}


@FUZZ
@given(st.dictionaries(st.sampled_from([*_GOOD, "tags", "other"]), plain_values, max_size=2))
def test_a_tool_gets_valid_arguments_or_none(changes):
    received.clear()
    arguments = _GOOD | changes
    source[0] = {"n": arguments.pop("n")}, arguments
    script = """
import asyncio
a, b = await tools.give()
await asyncio.gather(tools.count(**a), tools.ship(**b), return_exceptions=True)"""
    result = tools.execute_sync(script)
    assert result.ok, result.text
    assert len(received) == sum(call.status == "ok" for call in result.calls[1:])
    assert all(call.error.startswith("Invalid arguments") for call in result.calls if call.error)
    for each in received:
        if type(each) is tuple:
            assert (type(each[0]), each[1] in ("slow", "fast"), type(each[2])) == (int, True, Address)
        else:
            assert each >= 0
            assert each == int(each)


@FUZZ
@given(plain_values)
def test_values_cross_both_ways_as_themselves(value):
    source[0] = value
    result = tools.execute_sync("await tools.echo(value=await tools.give())")
    assert result.ok, result.text
    assert described(result.value) == described(value)
    assert len(result.text) <= 20_000


def described(value):
    """Tells 1 from True, and a zone from its offset."""
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    if isinstance(value, list | tuple | dict):
        return type(value), [described(each) for each in (value.items() if isinstance(value, dict) else value)]
    return repr(value)
