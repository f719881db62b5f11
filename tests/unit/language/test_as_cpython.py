"""A script gives CPython's answer."""

import sys
from pathlib import Path

import pytest

from codetools import create_code_tools
from support.cpython import as_outcome, under_cpython

_TEXT = Path(__file__).with_name("programs.txt").read_text(encoding="utf-8")
PROGRAMS = dict(section.split("\n", 1) for section in _TEXT.split("\n## ")[1:])
PROGRAMS["a long sum"] = " + ".join(["1"] * 400)
if sys.version_info >= (3, 12):
    PROGRAMS["type parameters"] = (
        "type Pair[T] = tuple[T, T]\ndef first[T: int](x: list[T]) -> T: return x[0]\n"
        "class Box[T]:\n    def __init__(self, item: T): self.__item = item\n    def get(self): return self.__item\n"
        "first([1]), Box[int](2).get()"
    )
if sys.version_info >= (3, 14):
    PROGRAMS["deferred annotations"] = """
import dataclasses, typing
def later(a: Missing) -> print("never"): return a
top: Missing = 1
@dataclasses.dataclass(slots=True)
class Node[T]:
    value: T
    next: Node[T] | None = None
    every: typing.ClassVar[list[Node]] = []
    if top: extra: int = 0
class Pair(typing.NamedTuple):
    left: Pair | None
class Row(typing.TypedDict):
    rows: list[Row]
@typing.runtime_checkable
class Named(typing.Protocol):
    name: Missing
class Plain:
    a: 1 / 0
later(top), repr(Node(1, Node(2))), Node.every, Pair._fields, Row(rows=[]), isinstance(1, Named), Node.__doc__[:10]
"""
    PROGRAMS["template strings"] = """
from string.templatelib import Interpolation, Template, convert
row = {"name": "a"}
text = t"{row['name'].upper()!r:>{2 + 3}} and {1 + 1}" + Template("!")
seen = []
for part in text:
    match part:
        case Interpolation(value, expression, conversion, spec):
            seen.append((format(convert(value, conversion), spec), expression))
        case str(): seen.append(part)
seen, text.strings, text.values, repr(text)
"""
    PROGRAMS["the library of 3.14"] = """
import datetime, fractions, functools, heapq, operator, typing, uuid
try: 1 / 0
except KeyError, ZeroDivisionError: heapq.heapify_max(heap := [1, 3, 2])
(heap, functools.partial(pow, functools.Placeholder, 2)(3), operator.is_none(None), uuid.NIL, float.from_number(1),
 datetime.date.strptime("2020", "%Y"), repr(typing.Optional[int]), isinstance(int | str, typing.Union))
"""
if sys.version_info >= (3, 15):
    PROGRAMS["the syntax and builtins of 3.15"] = """
import collections, copy, math, re
MISSING, fixed = sentinel("MISSING"), frozendict(a=1)
class Fixed(frozendict): pass
match fixed:
    case frozendict(whole): kept = dict(whole | {"b": 2})
([*row for row in [[1], [2]]], {**row for row in [fixed, kept]}, repr(MISSING), copy.deepcopy(MISSING) is MISSING,
 fixed.get("a"), list(Fixed(a=1).items()), math.fmax(1, 2), re.prefixmatch("a", "ab")[0], fixed,
 collections.Counter("aab").most_common(1), copy.copy(collections.UserDict(a=1))["a"])
"""
FAILING = {
    "a top-level name that is read too early": "NameError",
    "an exhausted iterator at the top level": "StopIteration",
    "exceptions": "ValueError",
}

tools = create_code_tools({})


@pytest.mark.parametrize("name", PROGRAMS)
def test_value_output_and_exception_are_cpythons(name):
    expected, result = under_cpython(PROGRAMS[name]), tools.execute_sync(PROGRAMS[name])
    assert expected[2] == FAILING.get(name)
    assert result.ok or name in FAILING, result.text
    assert as_outcome(result) == expected
