"""A store in format 2 opens, and one in format 1 is migrated whole or not at all."""

import itertools
import runpy
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from codetools.runs.stores import open_store, tables

HERE = Path(__file__).parent


def test_its_owners_decisions_chains_and_pauses_are_kept(tmp_path):
    effects = []
    with runpy.run_path(str(HERE / "format_2/make.py"))["wrap"](
        shutil.copy(HERE / "format_2/runs.db", tmp_path), effects
    ) as tools:
        [direct], (paused, _, first) = (
            [run.run_id for run in tools.store.runs(owner=each)] for each in ("bob", "alice")
        )
        edited, denied = tools.resume_sync(first).calls
        assert (edited.arguments, edited.decision.by, denied.decision.reason) == ({"amount": 50}, "kim", "Too much")
        retry = tools.scoped("alice").execute_sync("[await tools.refund(n) for n in (500, 7)]", retry_of=first)
        assert (retry.value, effects) == ([50, 7], [])
        assert [tools.resume_sync(each, {f"{each}-1": True}).value for each in (paused, direct)] == [(8, False), 9]
    assert effects == [("alice", 8), ("bob", 9)]


# Opens a store, and dies just before or just after one of the statements that this takes.
DYING = """
import itertools, os, signal, sys
from codetools.runs.stores import open_store, tables
steps, migrate = itertools.count(), tables.migrate
def step():
    if next(steps) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
def watched(sql, *rest):
    def stepwise(*statement):
        step()
        rows = sql(*statement)
        step()
        return rows
    migrate(stepwise, *rest)
tables.migrate = watched
open_store(sys.argv[1])
step()
"""


def as_released(where):
    """Copy the format 1 fixture to a new store, and give its entries by run."""
    with closing(sqlite3.connect(f"file:{HERE / 'format_1/runs.db'}?immutable=1", uri=True)) as old:
        runs, entries = (
            old.execute(f"SELECT * FROM codetools_{name} ORDER BY 1, 2").fetchall() for name in ("runs", "entries")
        )
    if str(where).startswith("postgres"):
        import psycopg

        with psycopg.connect(where) as connection:
            tables.create_tables(connection.execute, "BYTEA")
            connection.cursor().executemany("INSERT INTO codetools_runs VALUES (%s, %s, %s, %s, %s)", runs)
            connection.cursor().executemany("INSERT INTO codetools_entries VALUES (%s, %s, %s, %s)", entries)
    else:
        shutil.copy(HERE / "format_1/runs.db", where)
    return {run[0]: [body for run_id, _, body, _ in entries if run_id == run[0]] for run in runs}


@pytest.mark.long
def test_a_kill_at_any_step_of_the_migration_loses_nothing(new_store):
    wrap = runpy.run_path(str(HERE / "format_1/make.py"))["wrap"]
    for step in itertools.count():
        before, effects = as_released(where := new_store()), []
        if (code := subprocess.run([sys.executable, "-c", DYING, str(where), str(step)]).returncode) == 0:
            break
        assert code == -signal.SIGKILL
        with closing(open_store(where)) as store:
            assert {run.run_id: store.read(run.run_id) for run in store.runs()} == before
            tools, [paused] = wrap(store, effects), store.runs("paused")
            assert tools.resume_sync(
                paused.run_id, {call.id: True for call in tools.resume_sync(paused.run_id).pending}
            ).ok
            assert sorted(effects) == [1, 2]
            assert (
                [run.run_id for run in store.runs(owner="ann")]
                != [tools.scoped("ann").execute_sync("1").run_id]
                == [run.run_id for run in store.runs(owner="ann")]
            )
    assert step == 13  # before and after each of six statements, and after the commit
