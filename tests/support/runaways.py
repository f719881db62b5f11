"""Scripts that would never end, or would eat the machine. benchmarks/containment.py times the same ones."""

import asyncio
from typing import Any

from codetools import Limits

LIMITS = Limits(cpu_seconds=1, wall_seconds=4, tool_seconds=1, memory_mb=128, max_calls=200, max_transfer_mb=8)


async def echo(value: Any) -> Any:
    return value


async def hang() -> None:
    await asyncio.Event().wait()


TOOLS = [echo, hang]
_CPU, _ANY = "Limits(cpu_seconds=...)", "The host can raise this with Limits("

# Each has its script, the kind of its error, and words from its text.
RUNAWAYS = {
    "a spin": ("while True: pass", "limit", _CPU),
    "a huge power": ("10**10**9", "limit", _CPU),
    "a huge string": ('"a" * 10**10', "limit", "Limits(memory_mb=...)"),
    "a doubling list": ("x = [1]\nwhile True: x = x + x", "limit", _ANY),
    "a backtracking regex": ('import re\nre.match("(a+)+$", "a" * 64 + "!")', "limit", _CPU),
    "a sum in C": ("sum(range(10**12))", "limit", _CPU),
    "endless recursion": ("def f(): return f()\nf()", "runtime", "RecursionError"),
    "a print flood": ('while True: print("x" * 1000)', "limit", _ANY),
    "a flood of short lines": ('while True: print("x")', "limit", _ANY),
    "a call flood": ("while True: await tools.echo(value=1)", "limit", "Limits(max_calls=...)"),
    "a million calls": ("import asyncio\nawait asyncio.gather(*map(tools.echo, range(10**6)))", "limit", _ANY),
    "a million tasks": (
        "import asyncio\nawait asyncio.gather(*[asyncio.sleep(9) for _ in range(10**6)])",
        "limit",
        _ANY,
    ),
    "an endless sleep": ("import asyncio\nawait asyncio.sleep(1e300)", "limit", "Limits(wall_seconds=...)"),
    "a wait for nothing": ("import asyncio\nawait asyncio.Event().wait()", "limit", "can never happen"),
    "a hung tool": ("await tools.hang()", "limit", "Limits(tool_seconds=...)"),
    "brackets 10,000 deep": ("[" * 10_000 + "]" * 10_000, "syntax", "nested"),
    "operators 10,000 deep": ("-" * 10_000 + "1", "syntax", "nested"),
    "attributes 10,000 deep": ("tools" + ".a" * 10_000, "syntax", "nested"),
    "a huge value": ('["x" * 1000] * 10**5', "limit", "Limits(max_transfer_mb=...)"),
    "a value that shares its parts": ("x = []\nfor _ in range(99): x = [x, x]\nx", "limit", _ANY),
    "a cyclic value": ("x = []\nx.append(x)\nx", "runtime", "cyclic"),
}
