"""A store written by the first release still opens, resumes and retries."""

import runpy
import shutil
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

FOLDER = Path(__file__).with_name("format_1")
maker = SimpleNamespace(**runpy.run_path(str(FOLDER / "make.py")))


@pytest.fixture
def old(tmp_path):
    effects = []
    with maker.wrap(shutil.copy(FOLDER / "runs.db", tmp_path), effects) as tools:
        finished, failed, paused = (run.run_id for run in tools.store.runs())
        yield SimpleNamespace(tools=tools, effects=effects, finished=finished, failed=failed, paused=paused)


def test_its_finished_run_gives_its_result(old):
    result = old.tools.resume_sync(old.finished)
    assert (result.value, result.stdout) == ({"total": Decimal("9.50"), "note": {"note": "done"}}, "hello\n")
    assert old.effects == []


def test_its_paused_run_replays_and_goes_on(old):
    paused = old.tools.resume_sync(old.paused)
    first, second = paused.pending
    result = old.tools.resume_sync(old.paused, {first.id: False, second.id: True})
    assert result.ok, result.text
    stamp, notes, refunds = result.value
    assert notes == [{"note": stamp}, {"note": paused.calls[1].arguments["text"]}]
    assert refunds == ["The call was denied, and was not made.", "{'refund': 2}"]
    assert (result.stdout, old.effects) == ("noted\n", [2])


def test_its_failed_run_is_retried_with_no_repeat(old):
    error = old.tools.resume_sync(old.failed).error
    assert (error.kind, error.line) == ("runtime", 2)
    result = old.tools.execute_sync(maker.WRITES + "await tools.note('three')\nnotes[1]", retry_of=old.failed)
    assert (result.value, old.effects) == ({"note": "two"}, ["three"])
