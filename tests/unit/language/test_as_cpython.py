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
