"""From text to code: parse, validate, check for mistakes, and compile with RestrictedPython."""

import ast
import sys
from collections.abc import Collection
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

from RestrictedPython.compile import compile_restricted_exec

from codetools_sandbox.language import awaits, hints, mistakes, toplevel, validator
from codetools_sandbox.language.reach import Reachability
from codetools_sandbox.language.rules import BUILTINS_WITH_FILES, FILENAME
from codetools_sandbox.language.sites import SiteReader, tool_calls
from codetools_sandbox.language.transformer import Policy, StandInPolicy, watch
from codetools_sandbox.language.tree_index import Members, TreeIndex
from codetools_sandbox.outcome import Failure, Problem

_MOST_PROBLEMS = 30
_TOO_DEEP = Failure.of("syntax", "The script is nested too deeply", "Break the expression into several statements.")

# RestrictedPython calls compile() in a module that postpones annotations, and ignores its own dont_inherit
# argument, so every script would inherit that future and see strings in `dataclasses.fields`.
vars(sys.modules["RestrictedPython.compile"])["compile"] = partial(compile, dont_inherit=True)


class Compiled(NamedTuple):
    """Either the code of an `async def` that takes no arguments, or a failure."""

    code: CodeType | None
    failure: Failure | None = None
    sites: tuple[tuple[Any, ...], ...] = ()
    uses_asyncio: bool = False
    wraps_tools: bool = False  # it has async functions of its own, which may call tools
    probes: bool = False  # it may ask whether a dict has an attribute, with `hasattr` or a default for `getattr`


class Compiler:
    def __init__(self, members: Members, builtins: Collection[str]) -> None:
        self._members = members
        self._builtins = builtins
        self._policies = [type("Policy", (each,), {"members": members}) for each in (Policy, StandInPolicy)]

    def compile(
        self,
        source: str,
        session: Collection[str] | None = None,
        *,
        has_files: bool = False,
        has_stand_ins: bool = False,
    ) -> Compiled:
        """Check and compile a script. `session` holds the names that earlier scripts left, where there is one."""
        depth = sys.getrecursionlimit()
        sys.setrecursionlimit(4000)  # a long chain of + is a deep tree
        try:
            return self._compile(source, session, has_files, self._policies[has_stand_ins])
        except SyntaxError as error:
            return Compiled(None, Failure("syntax", (_syntax_problem(error, source),)))
        except (RecursionError, MemoryError):  # the parser reports its own stack's overflow as either
            return Compiled(None, _TOO_DEEP)
        except ValueError as error:
            return Compiled(None, Failure.of("syntax", f"SyntaxError: {error}", "Remove the character."))
        finally:
            sys.setrecursionlimit(depth)

    def _compile(self, source: str, session: Collection[str] | None, has_files: bool, policy: type) -> Compiled:
        index = TreeIndex(ast.parse(source, FILENAME), self._members)
        reachability = Reachability(index)
        calls = {} if session and "tools" in session else tool_calls(index)
        defined = BUILTINS_WITH_FILES.union(session or ()) if has_files else session or ()
        problems = validator.refusals(index, reachability, defined)
        if index.loads:
            problems += mistakes.undefined_names(index, reachability, self._builtins, session or ())
        if ast.Import in index.nodes:
            problems += mistakes.missing_members(index, reachability)
        if ast.ExceptHandler in index.nodes:
            problems += mistakes.misnamed_errors(index)
        if calls or ast.AsyncFunctionDef in index.nodes:
            problems += awaits.forgotten(index, reachability, calls)
        if ast.GeneratorExp in index.nodes and ast.Await in index.nodes:
            problems += awaits.async_generators(index, reachability)
        if calls and ast.Dict in index.nodes:
            problems += mistakes.unquoted_keys(index, reachability, calls, session or ())
        uses_asyncio = "asyncio" in index.imported
        gathers = awaits.gathers(index) if uses_asyncio or (session and "asyncio" in session) else ()
        if gathers:
            problems += awaits.misused_gathers(index, reachability, gathers)
        sites = SiteReader(index, reachability).sites(calls) if calls else ()
        if problems:
            return Compiled(None, Failure("validation", tuple(problems[:_MOST_PROBLEMS])), sites)
        for gather in gathers:
            if awaits.is_dropped(index, gather):
                watch(index.up[gather][0])
        probes = ("hasattr" in index.loads or "getattr" in index.loads) and _probes(index)
        tree = toplevel.wrap(index, self._builtins, lasting=session is not None)
        result = compile_restricted_exec(tree, FILENAME, policy=policy)
        if result.code is None:
            return Compiled(None, Failure("validation", tuple(map(Problem, result.errors))))
        code = next(each for each in result.code.co_consts if type(each) is CodeType)
        if index.has(ast.Lambda, ast.GeneratorExp):
            code = toplevel.unnest_names(code)
        wraps_tools = ast.AsyncFunctionDef in index.nodes and ("tools" in index.loads or "tools" in index.imported)
        return Compiled(code, None, sites, uses_asyncio, wraps_tools, probes)


def _probes(index: TreeIndex) -> bool:
    for name in ("hasattr", "getattr"):
        for load in index.loads.get(name, ()):
            call, field = index.up[load]
            if field != "func" or any(type(each) is ast.Starred for each in call.args):
                return True
            if len(call.args) > (name == "getattr") + 1 and getattr(call.args[0], "id", "") != "tools":
                return True
    return False


def _syntax_problem(error: SyntaxError, source: str) -> Problem:
    lines = source.split("\n")
    number = min(error.lineno or 1, len(lines))
    start = max((error.offset or 1) - 1, 0)
    end = (error.end_offset or 0) - 1 if error.end_lineno == number else start
    start, end = (len(lines[number - 1][:column].encode(errors="replace")) for column in (start, max(start, end)))
    hint = "Make the enclosing function `async def`, and await it." if "'await' outside" in error.msg else ""
    hint = hint or hints.for_line(lines[number - 1], error.msg) or hints.for_syntax(source)
    return Problem(f"{type(error).__name__}: {error.msg}", hint, (number, start, number, end))
