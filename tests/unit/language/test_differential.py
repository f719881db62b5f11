"""Generated programs give the same value, output, exception type and order of tool calls as under CPython."""

import ast
import copy
import re
import textwrap
from types import SimpleNamespace

from hypothesis import given, reject, settings
from hypothesis import strategies as st

from codetools import ToolError, create_code_tools
from security.fuzzing import FUZZ
from support.cpython import as_outcome, under_cpython

calls = []


async def note(value):
    calls.append(copy.deepcopy(value))
    if value == 3:
        raise ToolError("three")
    return copy.deepcopy(value)


tools = create_code_tools([note])

PROLOGUE = """\
import asyncio
class Box:
    n = 1
    def __init__(self): self.__hidden, self.text = 0, "t"
    def bump(self, by):
        self.__hidden += by
        print("bump", by)
        return self.__hidden
    def __enter__(self): return self
    def __exit__(self, kind, value, trace): return kind is KeyError
def pages(n):
    for i in range(n % 4):
        print("page", i)
        yield i
a, b, c, box, items, table = 0, 1, 2, Box(), [1, 2], {1: 2}
"""
# In a template, N stands for a number, V for a variable, T for a target and B for a block.
NUMBERS = [
    *["(N + N)", "(N * N % 97)", "(N // N)", "(-N)", "(N if N else N)", "(N and N)", "(N or N)", "int(N < N <= N)"],
    *["(await tools.note(value=N))", "sum(await asyncio.gather(tools.note(value=N), tools.note(value=N)))"],
    *["box.bump(N)", "box.n", "items[N]", "table[N]", "table.get(N, N)", "items.pop()", "len(items)", "(V := N)"],
    *["sum(pages(N))", "next(pages(N), -1)", "sum([x * V for x in items if x != V])", "(lambda x, y=N: x + y + V)(N)"],
    *["len(f'{N:>3}{box.text}')", "len('{0.n}-{1!r}'.format(box, N))", "getattr(box, 'absent', N)", "box.absent"],
    *["max([N, N], key=abs)", "N.bit_length()", "len({**table, N: N})", "int(str(N).strip('-'))"],
]
STATEMENTS = [
    *["T = N", "T += N", "T = T = N", "V, T = N, N", "V, *rest = pages(N)", "V: int = N", "del T", "items.append(N)"],
    *["print(N, N, sep='|')", "assert N, N", "raise ValueError(N)", "N"],
]
BLOCKS = [
    "if N:\nB\nelse:\nB",
    "for V in range(N % 3):\nB\nelse:\nB",
    "for T in pages(N):\nB\n    if N: break",
    "try:\nB\nexcept (LookupError, ToolError, NameError) as error:\n    print(type(error).__name__)\nB",
    "try:\nB\nfinally:\nB",
    "with box as held:\nB",
    "match [N, box]:\n  case [0, _]:\nB\n  case [V, Box(n=1)] if N:\nB",
    "async def step():\n    global a, b, c\nB\nawait step()",
]


def fill(draw, template, depth):
    pieces = []
    for piece in re.split(r"\b([NVTB])\b", template):
        if piece == "N" and depth < 3 and draw(st.integers(0, 2)):
            piece = f"({fill(draw, draw(st.sampled_from(NUMBERS)), depth + 1)})"
        elif piece == "N":
            piece = draw(st.sampled_from(["(0)", "(1)", "(2)", "(3)", "a", "b", "c"]))
        elif piece == "V":
            piece = draw(st.sampled_from("abc"))
        elif piece == "T":
            piece = fill(draw, draw(st.sampled_from(["V", "V", "box.n", "items[N]", "table[N]"])), depth + 1)
        elif piece == "B":
            piece = textwrap.indent(block(draw, depth + 1), "    ")
        pieces.append(piece)
    return "".join(pieces)


def block(draw, depth):
    choices = st.sampled_from(STATEMENTS + BLOCKS if depth < 2 else STATEMENTS)
    return "\n".join(fill(draw, draw(choices), depth) for _ in range(draw(st.integers(1, 4 - depth))))


@st.composite
def programs(draw):
    source = f"{PROLOGUE}{block(draw, 0)}\nitems, table, box.bump(0), {fill(draw, 'N', 0)}"
    try:
        compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except SyntaxError:
        reject()
    return source


@settings(FUZZ, max_examples=max(FUZZ.max_examples, 400))
@given(programs())
def test_generated_programs_behave_as_under_cpython(source):
    calls.clear()
    expected = under_cpython(source, tools=SimpleNamespace(note=note), ToolError=ToolError), list(calls)
    calls.clear()
    assert (as_outcome(tools.execute_sync(source)), calls) == expected
