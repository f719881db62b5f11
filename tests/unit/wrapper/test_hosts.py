"""One wrapper works from every kind of caller."""

import asyncio
import contextvars
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from codetools import Limits, create_code_tools
from support.processes import children, eventually, is_alive

user = contextvars.ContextVar("user", default="nobody")


async def who_async() -> str:
    await anyio.sleep(0)
    seen = user.get()
    user.set("changed by a tool")
    return seen


def who_sync() -> str:
    return user.get()


async def nest(depth: int) -> int:
    return depth and 1 + (await tools.execute(f"await tools.nest({depth - 1})")).value


def nest_sync(depth: int) -> int:
    return depth and 1 + tools.execute_sync(f"await tools.nest_sync({depth - 1})").value


tools = create_code_tools([who_async, who_sync, nest, nest_sync], max_workers=2, limits=Limits(max_concurrency=1))
WHO = "import asyncio\nawait asyncio.gather(tools.who_async(), tools.who_sync(), tools.who_async())"


@pytest.mark.parametrize("backend", ["asyncio", "trio", "asyncio"])
@pytest.mark.parametrize("blocking", [False, True])
def test_under_an_event_loop_context_variables_reach_the_tools(backend, blocking):
    async def main():
        user.set("ada")
        result = tools.execute_sync(WHO) if blocking else await tools.execute(WHO)
        return result.value, user.get()

    assert anyio.run(main, backend=backend) == (["ada"] * 3, "ada")


@pytest.mark.parametrize("start", [lambda: tools.execute(WHO), lambda: tools["who_sync"].execute({})])
def test_where_asyncio_knows_no_current_task_nothing_is_started(start):
    def outside_any_task():
        with pytest.raises(RuntimeError, match="nest_asyncio") as caught:
            start().send(None)
        refusals.append(caught.value)

    async def main():
        asyncio.get_running_loop().call_soon(outside_any_task)
        await asyncio.sleep(0)

    refusals = []
    asyncio.run(main())
    assert refusals


def test_many_threads_and_loops_share_a_few_workers():
    def run(n):
        user.set(str(n))
        result = (
            tools.execute_sync(WHO) if n % 3 == 0 else anyio.run(tools.execute, WHO, backend=["trio", "asyncio"][n % 2])
        )
        return result.value

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(run, range(40))) == [[str(n)] * 3 for n in range(40)]


@pytest.mark.parametrize("tool", ["nest", "nest_sync"])
def test_a_tool_that_runs_a_script_does_not_deadlock(tool):
    assert tools.execute_sync(f"await tools.{tool}(4)").value == 4


def test_sync_tools_run_in_parallel():
    barrier = threading.Barrier(20)
    wrapped = create_code_tools({"meet": lambda: barrier.wait(30)})
    result = wrapped.execute_sync("import asyncio\nsorted(await asyncio.gather(*[tools.meet() for _ in range(20)]))")
    assert result.value == [*range(20)]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_tools_own_timeout_stays_in_the_tool(backend):
    async def impatient() -> str:
        with anyio.move_on_after(0.01):
            await anyio.sleep(60)
        return "gave up"

    result = anyio.run(
        create_code_tools([impatient]).execute, "[await tools.impatient() for _ in 'ab']", backend=backend
    )
    assert result.value == ["gave up"] * 2


def test_a_tool_that_exits_or_is_cancelled_fails_only_its_call():
    async def cancelled() -> None:
        raise asyncio.CancelledError

    wrapped = create_code_tools({"leave": lambda: sys.exit(3), "cancelled": cancelled})
    assert [wrapped.execute_sync(f"await tools.{name}()").error.kind for name in ("leave", "cancelled")] == ["tool"] * 2


def program(tmp_path, body):
    path = tmp_path / "program.py"  # with no __main__ guard
    path.write_text(
        "import os, sys, time\nfrom codetools import *\ntools = create_code_tools({'one': lambda: 1})\n" + body
    )
    return subprocess.Popen(
        [sys.executable, "-W", "error::ResourceWarning", "-W", "ignore::DeprecationWarning", path],
        stdout=-1,
        stderr=-1,
        stdin=-1,
        text=True,
    )


@pytest.mark.parametrize("use", ["for_openai()", "discover('one')", "call_sync('discover_tools', {'query': 'one'})"])
def test_an_export_or_a_search_starts_the_sandbox_and_closing_ends_it(tmp_path, use):
    body = f"""
from pathlib import Path
kids = lambda: Path(f"/proc/self/task/{{os.getpid()}}/children").read_text().split()
tools.{use}
create_code_tools([]).close()
print(len(kids()))
tools.close()
print(len(kids()))
"""
    assert program(tmp_path, body).communicate(timeout=60) == ("1\n0\n", "")


def test_it_starts_nothing_early_works_after_a_fork_and_closes(tmp_path):
    body = """
from pathlib import Path
kids = lambda: Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
tools["execute_tools"].description
print(kids(), tools.execute_sync("await tools.one()").value, flush=True)
if os.fork() == 0:
    print(tools.execute_sync("await tools.one() + 1").value, flush=True)
    sys.exit()
os.wait()
with tools:
    print(tools.execute_sync("await tools.one() + 2").value)
print(kids(), tools.execute_sync("4").value)
"""
    assert program(tmp_path, body).communicate() == ("[] 1\n2\n3\n[] 4\n", "")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("script", ["while True: pass", "import time; time.sleep(999)"])
def test_no_worker_outlives_its_host(tmp_path, ending, script):
    body = f"""
announce = lambda event: event.kind == "output" and print(flush=True)
tools = create_code_tools({{}}, limits=Limits(cpu_seconds=100), on_event=announce)
tools.execute_sync("1")
tools.execute_sync("print()\\n{script}")
"""
    with program(tmp_path, body) as host:
        host.stdout.readline()
        [server] = children(host.pid)
        family = [server, *children(server)]
        os.kill(host.pid, ending)
    assert len(family) > 1
    assert eventually(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize("name", ["trio", "pandas", "numpy", "sqlalchemy.engine.row"])
def test_a_library_that_another_thread_is_still_importing_upsets_nothing(name):
    program = f"""
import pathlib, sys, types
from codetools import create_code_tools
tools = create_code_tools({{"get": lambda: pathlib.PurePosixPath("a")}})
tools.execute_sync("await tools.get()")
sys.modules[{name!r}] = types.ModuleType({name!r})
print(tools.execute_sync("await tools.get()").text)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "a\n", done.stderr
