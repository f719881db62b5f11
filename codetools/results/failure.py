"""Writes a failure out: each problem with its line, a caret and what to do instead."""

from collections.abc import Sequence
from itertools import groupby
from typing import cast

from codetools.results.result import Error, ErrorKind
from codetools_sandbox.language.diagnostics import excerpt
from codetools_sandbox.outcome import Failure, Problem

REFUSED = "Code validation failed: "


def describe(failure: Failure, source: str, extras: Sequence[str] = ()) -> Error:
    first = failure.problems[0]
    blocks = [_block(problem, source) for problem in failure.problems]
    if len(failure.trace) > 1:
        steps = [f"line {line}" + f" in {name}" * (name != "<module>") for (line, name), _ in groupby(failure.trace)]
        blocks[0] += f"\nReached through: {', then '.join(steps)}."
    detail = "\n\n".join([*blocks, *extras])
    message = first.message
    if failure.kind == "validation":
        message = detail = REFUSED + detail
    return Error(cast(ErrorKind, failure.kind), message, first.span[0] if first.span else None, detail)


def _block(problem: Problem, source: str) -> str:
    return "\n".join(filter(None, (problem.message, problem.span and excerpt(source, problem.span), problem.hint)))
