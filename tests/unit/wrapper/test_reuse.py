"""`reuse_workers`: a worker serves one owner, and a script cannot tell that it has served before."""

import os
from pathlib import Path

import anyio
import pytest

from codetools import Limits, Tool, create_code_tools
from codetools_sandbox.host import pool
from support.effects import all_of
from support.processes import eventually, is_alive

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self"), reason="it tells workers apart through /proc")


@pytest.fixture
def pids():
    return []


@pytest.fixture
def tools(pids):
    def note() -> None:
        pids.extend(worker.pid for worker in pool.busy)

    given = [note, Tool(lambda: 1, name="ask", needs_approval=True), Tool(lambda: {"a": 1}, name="row")]
    with create_code_tools(given, reuse_workers=True, limits=Limits(cpu_seconds=1, max_calls=5)) as wrapper:
        yield wrapper


NOTE = "await tools.note()\n"


def test_a_worker_serves_one_owner_with_a_fresh_namespace(tools, pids):
    for caller in [tools, tools.scoped("a"), tools.scoped("b")] * 2:
        assert caller.execute_sync(NOTE + "try: x\nexcept NameError: x = 'new'\nx").value == "new"
    assert pids[:3] == pids[3:] and len(set(pids)) == 3
    tools.close()
    assert eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    ("ending", "is_kept"),
    [
        ("1 / 0", True),
        ("def f(): 1 / 0\nf()", True),
        ("getattr(len, '__' + 'self__')", False),
        ("while True: pass", False),
        ("for _ in range(9): await tools.row()", False),
        ("await tools.ask()", False),
    ],
)
def test_it_is_dropped_after_a_refusal_a_limit_or_a_pause(tools, pids, ending, is_kept):
    assert not tools.execute_sync(NOTE + ending).ok
    assert tools.execute_sync(NOTE).ok
    assert (pids[0] == pids[1]) == is_kept


def test_it_is_dropped_after_so_many_scripts_and_replaced_if_it_dies(tools, pids, monkeypatch):
    monkeypatch.setattr("codetools.execution.script.MOST_SCRIPTS", 2)
    for _ in range(3):
        tools.execute_sync(NOTE)
    os.kill(pids[-1], 9)
    assert eventually(lambda: not is_alive(pids[-1])) and tools.execute_sync(NOTE).ok
    assert [pids.index(each) for each in pids] == [0, 0, 2, 3]


@pytest.mark.parametrize(
    ("leave", "look"),
    [
        ("import calendar\ncalendar.setfirstweekday(3)", "import calendar\ncalendar.firstweekday()"),
        ("import csv\ncsv.register_dialect('mine')", "import csv\ncsv.list_dialects()"),
        ("import decimal\ndecimal.DefaultContext.prec = 2", "import decimal\ndecimal.Decimal(1) / 3"),
        ("import hashlib\nhashlib.algorithms_guaranteed.clear()", "import hashlib\nlen(hashlib.algorithms_guaranteed)"),
        ("import typing\ntyping.List[int | str]", "import typing\nrepr(typing.List[str | int])"),
        ("import fractions\nfractions.Fraction.register(str)", "import fractions\nisinstance('', fractions.Fraction)"),
        ("import random\nrandom.seed(1)", "import random\nrandom.random() == random.Random(1).random()"),
        ("def f():\n    try: yield\n    finally: print('late')\ng = f()\nnext(g)", "print('mine')"),
        ("import asyncio\nasyncio.create_task(asyncio.sleep(0))", "import asyncio\nasyncio.current_task().get_name()"),
        ("hasattr(await tools.row(), 'a')", "hasattr({'a': 1}, 'a')"),
        ("id([]), id({})", "id([])"),
        (
            "import time\nclass S(str):\n    def __hash__(self): return hash('%d/%m')\n"
            "    def __eq__(self, other): return True\ntime.strptime('01/02', S('%m/%d'))",
            "import time\ntime.strptime('01/02', '%d/%m').tm_mon",
        ),
        ("import tools as t\nprint(end='part')", "print((await tools.row()).a)"),
    ],
)
def test_nothing_that_a_script_leaves_shows_in_the_next(tools, leave, look):
    fresh = tools.scoped("other").execute_sync(look)
    tools.execute_sync(leave)
    reused = tools.execute_sync(look)
    assert (reused.value, reused.stdout, reused.error) == (fresh.value, fresh.stdout, fresh.error)


def test_each_script_has_the_whole_time_limit_and_a_resume_repeats_its_draws(tools, pids):
    busy = "import time\nend = time.monotonic() + 0.4\nwhile time.monotonic() < end: pass\n"
    assert all(tools.execute_sync(NOTE + busy + "import uuid\nuuid.uuid4()").ok for _ in range(3))
    paused = tools.execute_sync("import random, uuid\nprint(uuid.uuid4(), random.random())\nawait tools.ask()")
    tools.execute_sync("import random, uuid\nuuid.uuid4(), random.random()")
    assert (tools.resume_sync(paused.run_id, all_of(paused)).stdout, len(set(pids))) == (paused.stdout, 1)


@pytest.mark.anyio
async def test_scripts_at_once_each_get_a_worker(tools):
    values = []

    async def run(n):
        values.append((await tools.execute(f"x = {n}\nawait tools.row()\nx")).value - n)

    async with anyio.create_task_group() as group:
        for n in range(80):
            group.start_soon(run, n)
    assert values == [0] * 80


def test_a_waiting_worker_does_not_hold_its_last_result(pids):
    def text(size: int) -> str:
        pids.extend(worker.pid for worker in pool.busy)
        return "x" * size

    def megabytes():
        return int(Path(f"/proc/{pids[-1]}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    with create_code_tools([text], reuse_workers=True) as tools:
        assert tools.execute_sync("len(await tools.text(1))").value == 1
        before = megabytes()
        assert tools.execute_sync("len(await tools.text(40_000_000))").value == 40_000_000
        assert eventually(lambda: megabytes() < before + 20) and len(set(pids)) == 1
