"""A history that the first release of these workflows recorded still replays, and is still read."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import Replayer

from codetools.runs.journal import record_of
from codetools.temporal.history import History
from codetools.temporal.workers import WORKFLOWS

RECORDED = WorkflowHistory.from_json("run", (Path(__file__).parent / "format_1/run.json").read_text())


@pytest.mark.anyio
async def test_it_replays():
    assert (await Replayer(workflows=WORKFLOWS).replay_workflow(RECORDED)).replay_failure is None


@pytest.mark.anyio
async def test_its_journal_is_read():
    history = History(SimpleNamespace(data_converter=DataConverter.default, namespace="default"), "run")
    for event in RECORDED.events:
        await history.take(event)
    record = record_of("run", await history.journal(results=True))
    result = record.result()
    assert (result.value, result.owner, result.calls[2].decision.by) == (["a", 50], "alice", "kim")
    assert [call.payload is not None for call in record.calls if call.is_write] == [False, True, True]
