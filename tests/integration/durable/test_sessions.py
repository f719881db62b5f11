"""A session that moves between processes, which are killed at random, does what one that never moves does."""

import json
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from codetools import Limits, Tool, create_code_tools
from security import walls
from support import session_host
from support.commands import TOOLS, codetools
from support.session_host import carry_out, wrap

# What is drawn differs between the two sessions, so a script shows only whether it is still what it was.
START = """import asyncio, random, time, uuid
class Counter:
    def __init__(self): self.total = 0
    def add(self, n): self.total += n; return self.total
def squares():
    for n in range(10**6): yield n * n
counter, numbers, drawn, table = Counter(), squares(), [], None
"""
SCRIPTS = [
    "counter.add(await tools.write({n}))",
    "print(next(numbers))\nnext(numbers), counter.total",
    "counter.add({n})\n1 / 0",
    "counter.add(await tools.pay({n}))\nawait tools.pay(-{n})",
    "counter.add(sum(await asyncio.gather(*[tools.write({n} * 100 + k) for k in range(3)])))",
    "drawn.append((random.random(), str(uuid.uuid4()), time.time(), time.monotonic()))\nrepr(drawn) and len(drawn)",
    "len(set(sum(drawn, ()))) == 4 * len(drawn), sorted(drawn, key=lambda each: each[3]) == drawn",
    "counter.add(1000)\nfor k in range(99): await tools.rows()",  # a limit stops it
    "'write' in tools, 'nothing' in tools, len(await tools.rows()), _",
    "await tools.wirte({n})",
    "try: await asyncio.wait_for(asyncio.sleep(1), 0.01)\nexcept TimeoutError: counter.add(1)",
]
WITH_PANDAS = [
    "import pandas as pd\ntable = pd.concat([table, pd.DataFrame(await tools.rows())])\nlen(table)",
    "None if table is None else table.groupby('kind').n.sum().to_dict()",
]
DIES = "counter.add(5000)\nawait tools.write({n})\nawait tools.die()"


@contextmanager
def replica(*arguments):
    command = [sys.executable, session_host.__file__, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send(order):
            print(json.dumps(order), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or "null")

        try:
            yield send
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("seed", "packages"),
    [(1, []), pytest.param(2, [], marks=pytest.mark.long), pytest.param(3, ["pandas"], marks=pytest.mark.long)],
)
def test_a_session_that_moves_gives_the_same_values_and_calls(new_store, tmp_path, seed, packages):
    choose, store = random.Random(seed), new_store()
    templates = [START + "0", *choose.sample(2 * (SCRIPTS + WITH_PANDAS * len(packages)), 20)]
    templates.insert(choose.randrange(2, 20), DIES)
    scripts = [template.replace("{n}", str(n)) for n, template in enumerate(templates)]
    still = wrap(None, tmp_path / "still", packages)
    pause = here = None
    while scripts or pause:
        with replica(store, tmp_path / "moved", *packages) as send:
            for _ in range(choose.randint(2, 7)):
                if not (scripts or pause):
                    break
                order = {"run_id": pause} if pause else {"code": scripts.pop(0)}
                if (there := send(order)) is None:  # the variables are as they were, and the write stands
                    carry_out(still, {"code": order["code"].splitlines()[1] + "\nNone"})
                    break
                here = carry_out(still, {"run_id": here["run_id"]} if pause else order)
                assert there["seen"] == here["seen"], order
                pause = there["run_id"] if there["seen"][0] == "paused" else None
    assert sorted((tmp_path / "moved").read_text().split()) == sorted((tmp_path / "still").read_text().split())


def test_what_was_drawn_is_the_same_elsewhere_and_no_tool_is_needed(new_store, tmp_path):
    store = new_store()
    code = "import random, time, uuid\nx = [random.random(), uuid.uuid4(), await tools.write(1), time.time()]\nx"
    with wrap(store, tmp_path / "made") as first, create_code_tools([], store=store) as second:
        value = first.session(id="chat", inputs={"n": 1}).execute_sync(code).value
        assert second.session(id="chat").execute_sync("n += 1\nx").value == value
        assert first.session(id="chat", inputs={"n": 1}).execute_sync("n").value == 2
        assert first.session(id="chat", inputs={"n": 7}).execute_sync("n").value == 7
        assert not first.scoped("bob").session(id="chat").execute_sync("x").ok


def test_scripts_take_turns_across_replicas(new_store, tmp_path):
    store = new_store()
    with replica(store, tmp_path / "made") as one, replica(store, tmp_path / "made") as two:
        one({"code": "count = 0"})
        order = {"code": "before = count\nawait tools.write(count)\ncount = before + 1"}
        threads = [threading.Thread(target=lambda s=send: [s(order) for _ in range(10)]) for send in (one, two)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert (tmp_path / "made").read_text().split() == list(map(str, range(20)))


@pytest.mark.parametrize(
    ("first", "encoded", "why"),
    [
        ("print(json.dumps([]))", "'[ ]'", "another result"),
        ("json.dumps([])", "'[ ]'", "another result"),
        ("x = json.dumps([])", "sum(range(10**15))", "more than 2 s"),
    ],
)
def test_a_session_that_cannot_catch_up_starts_afresh_and_keeps_its_counts_and_failed_writes(
    tmp_path, first, encoded, why
):
    """The second host's `json` stands for a library that has changed since the session began."""
    changed = f"import json; json.JSONEncoder.encode = lambda *_: {encoded}"
    made = []
    served = {"write": lambda n: made.append(n), "once": Tool(lambda: 1, max_runs=1)}
    with create_code_tools(served, store=tmp_path / "runs.db") as tools:
        session = tools.session(id="chat", inputs={"n": 1})
        session.execute_sync(f"import json\n{first}")
        session.call_sync("once", {})
        session.execute_sync("await tools.write(1)\n1 / 0")
    with walls.wrapper(changed, served, store=tmp_path / "runs.db", limits=Limits(wall_seconds=2)) as tools:
        tools.execute_sync("1")  # the time limit is not for starting a sandbox
        session = tools.session(id="chat")
        result = session.execute_sync("n")
        assert result.value == 1 and "started afresh" in result.text and why in result.text
        assert "stopped before write(n=1)" in session.execute_sync("await tools.write(1)").text and made == [1]
        assert session.execute_sync("await tools.once()").error.kind == "limit"


def test_forget_leaves_nothing_in_the_tables_and_another_replica_notices(tmp_path):
    store = tmp_path / "runs.db"
    with wrap(store, tmp_path / "made") as one, wrap(store, tmp_path / "made") as two:
        chat = one.scoped("alice").session(id="chat", inputs={"secret": "canary"})
        chat.execute_sync("x = await tools.pay(1)")
        one.runs.cancel(one.store.runs()[0].run_id)
        assert chat.execute_sync("x = secret").ok
        assert two.runs.forget("alice") == 2
        with closing(sqlite3.connect(store)) as database:
            tables = ("codetools_runs", "codetools_entries")
            assert [database.execute(f"SELECT * FROM {name}").fetchall() for name in tables] == [[], []]
        assert not chat.execute_sync("x").ok


def test_the_last_value_is_there_to_read_on(tmp_path):
    session = wrap(None, tmp_path / "made").session()
    assert "variable `_`" in session.execute_sync("list(range(100_000))").text
    session.execute_sync("x = 1")
    assert session.execute_sync("_[50_000]").text == "50000"


def test_the_command_line_has_sessions_and_cancels_exports_and_forgets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = ["--store", "runs.db"]
    assert "--store" in codetools("run", "-", "--session", "chat", *TOOLS, stdin="1").stderr
    codetools("run", "-", "--session", "chat", *TOOLS, *store, stdin="x = 7")
    assert codetools("run", "-", "--session", "chat", *TOOLS, *store, stdin="x").stdout == "7\n"
    with wrap("runs.db", Path("made")) as tools:
        paused = tools.scoped("alice").execute_sync("await tools.write(1)\nawait tools.pay(2)")
        assert "is cancelled" in codetools("runs", "cancel", paused.run_id, *store).stdout
        assert tools.runs.get(paused.run_id).status == "failed"
    [line] = map(json.loads, codetools("runs", "export", "--since", "1h", *store).stdout.splitlines())
    assert (line["owner"], line["run_id"], line["arguments"]) == ("alice", paused.run_id, {"n": 1})
    assert codetools("runs", "forget", "--owner", "alice", *store).stdout == "Deleted 1 run.\n"
