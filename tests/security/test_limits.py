"""Runaway scripts end at their limit, and the host and the next script are none the worse."""

import asyncio
import contextlib
import os
import signal
import threading
import time

import pytest

from codetools import Limits, Tool, create_code_tools
from codetools_sandbox.host import pool
from security import walls
from support.processes import children, eventually, is_alive
from support.runaways import LIMITS, RUNAWAYS, TOOLS


@pytest.fixture(scope="module")
def tools():
    return create_code_tools(TOOLS, limits=LIMITS)


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_is_stopped_and_the_next_script_works(tools, name):
    script, kind, words = RUNAWAYS[name]
    result = tools.execute_sync(script)
    assert (result.error.kind, words in result.text) == (kind, True), result.text[:500]
    assert len(result.text) <= LIMITS.max_output_chars
    assert tools.execute_sync("1 + 1").value == 2


@pytest.mark.parametrize("name", ["a spin", "a huge string", "a call flood", "a print flood"])
@pytest.mark.parametrize(
    "swallow",
    [
        "try:\n{}\nexcept BaseException:\n    pass",
        "import contextlib\nwith contextlib.suppress(BaseException):\n{}",
        "import asyncio\nasync def f():\n{}\nawait asyncio.gather(f(), return_exceptions=True)",
    ],
)
def test_a_script_cannot_catch_a_limit(tools, name, swallow):
    body = "\n".join(f"    {line}" for line in RUNAWAYS[name][0].split("\n"))
    assert tools.execute_sync(swallow.format(body) + "\n'survived'").error.kind == "limit"


def test_a_scripts_own_memory_error_is_an_ordinary_exception(tools):
    assert tools.execute_sync("try:\n    raise MemoryError\nexcept MemoryError:\n    return 1").value == 1


def test_output_and_calls_survive_a_kill(tools):
    result = tools.execute_sync("print('before')\nawait tools.echo(value=1)\nprint('after')\n10**10**9")
    assert (result.error.kind, result.stdout) == ("limit", "before\nafter\n")
    assert [(call.tool, call.status) for call in result.calls] == [("echo", "ok")]


def test_waiting_for_a_tool_is_not_cpu_time():
    async def slow() -> int:
        await asyncio.sleep(0.6)
        return 1

    assert create_code_tools([slow], limits=Limits(cpu_seconds=0.3)).execute_sync("await tools.slow()").value == 1


def test_max_calls_is_exact(tools):
    result = tools.execute_sync("while True:\n    await tools.echo(value=1)")
    assert len(result.calls) == LIMITS.max_calls


def test_max_concurrency_queues_calls():
    running, peaks = set(), []

    async def work(n: int) -> int:
        running.add(n)
        peaks.append(len(running))
        await asyncio.sleep(0.005)
        running.remove(n)
        return n

    tools = create_code_tools([work], limits=Limits(max_concurrency=3))
    assert tools.execute_sync("import asyncio\nawait asyncio.gather(*map(tools.work, range(20)))").value == [*range(20)]
    assert max(peaks) == 3


def test_max_code_chars_and_a_large_result_name_their_limits():
    tools = create_code_tools({"big": lambda: "x" * 2_000_000}, limits=Limits(max_code_chars=30, max_transfer_mb=1))
    assert "Limits(max_code_chars=...)" in tools.execute_sync("1" + " " * 30).text
    result = tools.execute_sync("await tools.big()")
    assert (result.error.kind, "Limits(max_transfer_mb=...)" in result.text) == ("limit", True)


@pytest.mark.parametrize("field", Limits.__dataclass_fields__)
@pytest.mark.parametrize("value", [-1, "5", None, float("nan"), True])
def test_a_senseless_limit_is_refused(field, value):
    with pytest.raises(ValueError, match=field):
        Limits(**{field: value})


def test_a_blocked_sync_tool_times_out_while_it_is_still_blocked():
    release, finished = threading.Event(), threading.Event()

    def block() -> None:
        release.wait()
        finished.set()

    result = create_code_tools([block], limits=Limits(tool_seconds=0.2)).execute_sync("await tools.block()")
    assert not finished.is_set()
    release.set()
    assert (result.error.kind, result.calls[0].status) == ("limit", "unknown")


def test_a_tool_that_ignores_cancellation_does_not_hold_the_run():
    async def main():
        done = asyncio.Event()

        async def stubborn() -> None:
            while not done.is_set():
                with contextlib.suppress(asyncio.CancelledError):
                    await done.wait()

        result = await create_code_tools([stubborn], limits=Limits(tool_seconds=0.1)).execute("await tools.stubborn()")
        done.set()
        return result

    assert asyncio.run(main()).calls[0].status == "unknown"


def test_cancelling_stops_the_script_and_its_tools():
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def hang() -> None:
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        script = "import asyncio\nasyncio.create_task(tools.hang())\nawait asyncio.sleep(0.01)\nwhile True: pass"
        task = asyncio.create_task(create_code_tools([hang], limits=Limits(cpu_seconds=100)).execute(script))
        await started.wait()
        [worker] = pool.busy
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert cancelled.is_set()
        return worker.pid

    pid = asyncio.run(main())
    assert eventually(lambda: not is_alive(pid))


@pytest.mark.parametrize("victims", ["workers", "server", "both"])
def test_killed_processes_are_replaced_unseen(victims):
    others = set(children(os.getpid()))
    with walls.wrapper("") as tools:
        for _ in range(3):
            assert tools.execute_sync("1").value == 1
            [server] = set(children(os.getpid())) - others
            assert eventually(lambda server=server: len(children(server)) == pool.SPARES)
            doomed = {"workers": children(server), "server": [server], "both": [*children(server), server]}[victims]
            for pid in doomed:
                with contextlib.suppress(ProcessLookupError):  # the last script's worker may have just gone
                    os.kill(pid, signal.SIGKILL)
            assert [tools.execute_sync("2").value for _ in range(8)] == [2] * 8


def test_a_worker_that_was_woken_for_nothing_takes_the_next_script():
    others = set(children(os.getpid()))
    with walls.wrapper("") as tools:
        assert tools.execute_sync("1").value == 1
        [server] = set(children(os.getpid())) - others
        time.sleep(0.2)  # for that script's worker to end
        assert eventually(lambda: len(children(server)) == pool.SPARES)
        spares = set(children(server))
        assert {tools.execute_sync("").error.kind for _ in range(1000)} == {"validation"}
        assert set(children(server)) == spares
        assert tools.execute_sync("2").value == 2
        assert eventually(lambda: len(spares - set(children(server))) == 1)


def test_a_worker_killed_during_its_script_is_a_crash_and_is_not_run_again():
    calls = []

    async def sabotage() -> None:
        calls.append(1)
        os.kill(next(iter(pool.busy)).pid, signal.SIGKILL)

    result = create_code_tools([sabotage]).execute_sync("await tools.sabotage()\nwhile True: pass")
    assert (result.error.kind, calls) == ("crash", [1])


def test_a_burst_queues_behind_max_workers():
    peaks = []

    async def look() -> None:
        peaks.append(len(pool.busy))
        await asyncio.sleep(0.01)

    async def main():
        tools = create_code_tools([Tool(look)], max_workers=3)
        return await asyncio.gather(*(tools.execute(f"await tools.look()\n{n}") for n in range(30)))

    assert [result.value for result in asyncio.run(main())] == [*range(30)]
    assert max(peaks) == 3


def test_nothing_passes_from_one_script_to_the_next(tools):
    dirty = """
import decimal, random, json, csv, calendar, re
secret = 1
random.seed(1)
decimal.getcontext().prec = decimal.DefaultContext.prec = 3
csv.register_dialect("mine")
calendar.setfirstweekday(6)
print("left over")"""
    look = """
import decimal, random, csv, calendar
decimal.Decimal(1) / 3, "mine" in csv.list_dialects(), calendar.firstweekday(), random.random()"""
    seen = []
    for _ in range(6):
        assert tools.execute_sync(dirty).ok
        result = tools.execute_sync(look)
        assert (len(str(result.value[0])), *result.value[1:3], result.stdout) == (30, False, 0, "")
        seen.append(result.value[3])
    assert len(set(seen)) == 6
    assert "Undefined name: secret" in tools.execute_sync("secret").text
