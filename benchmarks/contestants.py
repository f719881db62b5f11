"""Each contestant, as an async context manager that gives `async run(script) -> value`.

Each imports its library itself, so that the start-up race can time that too.
"""

import ast
import inspect
from contextlib import asynccontextmanager
from functools import partial


@asynccontextmanager
async def codetools(tools, **options):
    from codetools import Limits, create_code_tools

    wrapper = create_code_tools(tools, limits=Limits(max_concurrency=200), **options)

    async def run(script):
        result = await wrapper.execute(script)
        return result.value if result.ok else result.text

    yield run


@asynccontextmanager
async def with_sqlite(tools):
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        async with codetools(tools, store=f"{folder}/runs.db") as run:
            yield run


@asynccontextmanager
async def monty(tools):
    from pydantic_monty import AsyncMonty

    limits = {"max_feed_duration_secs": 10, "max_memory": 512 * 2**20, "max_suspensions": 10_000}
    async with AsyncMonty(stream_async_calls=True, max_processes=64) as pool:

        async def run(script):
            async with pool.checkout(limits=limits) as session:
                return await session.feed_run(script.replace("tools.", ""), external_lookup=tools)

        yield run


@asynccontextmanager
async def smolagents(tools):
    """It has no await, so its tools are plain functions, and it runs one script at a time."""
    from smolagents.local_python_executor import LocalPythonExecutor

    async def run(script):
        executor = LocalPythonExecutor([], timeout_seconds=None)
        executor.send_tools(tools)
        return executor(script.replace("await tools.", "")).output

    yield run


@asynccontextmanager
async def cpython(tools):
    """No sandbox at all: the script runs as a module's top level does, in the caller's process."""

    async def run(script):
        tree = ast.parse(script.replace("tools.", ""))
        last = tree.body[-1]
        tree.body[-1] = ast.copy_location(
            ast.Assign([ast.copy_location(ast.Name("_", ast.Store()), last)], last.value), last
        )
        names = dict(tools)
        outcome = eval(compile(tree, "<script>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(outcome):
            await outcome
        return names["_"]

    yield run


CONTESTANTS = {
    "Monty": monty,
    "fresh": codetools,
    "reused": partial(codetools, reuse_workers=True),
    "SQLite": with_sqlite,
    "smolagents": smolagents,
    "CPython": cpython,
}
