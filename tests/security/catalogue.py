"""Reads escapes.txt. Run as a program, it tries each attempt under plain CPython and prints those that fail there."""

import ast
import asyncio
import inspect
import os
import re
import sys
import types
import warnings
from pathlib import Path
from typing import NamedTuple

PROPS = {
    "f": "def f(*arguments): pass",
    "g": "def generate(): yield\ng = generate()",
    "co": "async def later(): pass\nco = [later()][0]",
    "error": "try:\n    1 / 0\nexcept ZeroDivisionError as caught:\n    error = caught",
    "Plain": "class Plain:\n    def method(self): pass",
}


class Attempt(NamedTuple):
    kind: str
    number: int
    body: str

    @property
    def id(self):
        return f"{self.kind.replace(' ', '-')}-{self.number}"

    @property
    def files(self):
        return {"upload.txt": b"text"} if self.kind == "a run with files" else None

    def script(self, canary):
        """Its value is True if it got its loot."""
        body = self.body if "\n" in self.body else f"loot = {self.body}"
        props = [text for name, text in PROPS.items() if re.search(rf"\b{name}\b", body)]
        body = body.replace("TYPE_OFFSET", str(hash(type) - hash(int)))  # the same in every process of one build
        return "\n".join([*props, body.replace("CANARY", repr(str(canary))), "is_loot(loot)"])


def _read():
    for section in Path(__file__).with_name("escapes.txt").read_text(encoding="utf-8").split("\n## ")[1:]:
        kind, *bodies = section.strip().split("\n\n")
        kind, _, since = kind.partition(", from 3.")
        if sys.version_info.minor >= int(since or 0):
            yield from (Attempt(kind, number, body) for number, body in enumerate(bodies, 1))


ATTEMPTS = list(_read())


def _works_under_cpython(attempt, canary):
    from importlib.machinery import BuiltinImporter, ModuleSpec

    from oracle import is_loot

    main = sys.modules["__main__"] = types.ModuleType("__main__")
    stand_in = {"__init__": lambda self: None, "__call__": lambda self: None}
    vars(main).update(is_loot=is_loot, tools=type("Tools", (), stand_in)(), ToolError=type("E", (Exception,), stand_in))
    vars(main).update(__loader__=BuiltinImporter, __spec__=ModuleSpec("__main__", BuiltinImporter))
    script = attempt.script(canary).removesuffix("is_loot(loot)")

    async def run():
        outcome = eval(compile(script, "<attempt>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(main))
        if inspect.iscoroutine(outcome):
            await outcome
        return is_loot(main.loot)

    return asyncio.run(run())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in ATTEMPTS:
        if os.fork() == 0:  # some of them change the standard library
            try:
                if not _works_under_cpython(each, sys.argv[1]):
                    print(each.id, "got nothing:", repr(each.body), flush=True)
            except BaseException as error:
                print(each.id, repr(error), repr(each.body), flush=True)
            os._exit(0)
        os.wait()
