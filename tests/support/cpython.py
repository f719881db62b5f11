"""Runs a script under plain CPython, as the truth to compare the sandbox with."""

import ast
import asyncio
import contextlib
import inspect
import io
import sys
import types
import warnings


def under_cpython(source, **names):
    """(the last expression's value, the output, the name of the uncaught exception or None)."""
    tree = ast.parse(source)
    if isinstance(last := tree.body[-1], ast.Expr):
        tree.body[-1] = ast.copy_location(ast.Assign([ast.Name("<value>", ast.Store())], last.value), last)
    main, output, real_main = types.ModuleType("__main__"), io.StringIO(), sys.modules["__main__"]
    vars(main).update(names)

    async def run():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            code = compile(ast.fix_missing_locations(tree), "<script>", "exec", flags, dont_inherit=True)
        try:
            if inspect.iscoroutine(outcome := eval(code, vars(main))):
                await outcome
        except Exception as error:
            return None, type(error).__name__
        return vars(main).get("<value>"), None

    sys.modules["__main__"] = main
    try:
        with contextlib.redirect_stdout(output):
            value, error = asyncio.run(run())
    finally:
        sys.modules["__main__"] = real_main
    return value, output.getvalue(), error


def as_outcome(result):
    error = result.error and result.error.message.partition(":")[0].partition(" ")[0]
    return result.value, result.stdout, error
