"""A run outlives its host: other processes approve it, race for it, and pick it up after a SIGKILL."""

import itertools
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.refund_host import TWENTY, decisions, wrap

APPROVED = [f"refund {order}" for order in range(20) if order % 4 != 3]
EVERYTHING = Counter(["began", *APPROVED, "ended"])


class Hosts:
    def __init__(self, process):
        self._process = process

    def start(self, **order):
        print(json.dumps(order, default=str), file=self._process.stdin, flush=True)

    def finish(self):
        """The result, or None if the host was killed."""
        result, _, code = self._process.stdout.readline().rpartition("\t")
        assert int(code) in (0, -signal.SIGKILL)
        return json.loads(result) if result else None

    def run(self, **order):
        self.start(**order)
        return self.finish()


@contextmanager
def started():
    command, tests = [sys.executable, "-m", "support.refund_host"], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=tests, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Hosts(process)


@pytest.fixture(scope="module")
def hosts():
    with started() as one, started() as other:
        yield one, other


@pytest.fixture
def effects(tmp_path):
    (path := tmp_path / "effects").touch()
    return path


def made(effects):
    return Counter(effects.read_text().splitlines())


@pytest.mark.parametrize("caught", [True, False])
def test_another_process_approves_fifteen_of_twenty_and_exactly_those_happen(hosts, new_store, effects, caught):
    store, code = new_store(), TWENTY if caught else TWENTY.replace("return_exceptions=True", "")
    with wrap(store, effects) as tools:
        paused = tools.execute_sync(code)
        assert [call.arguments for call in paused.pending] == [{"order": n} for n in range(20)]
        assert made(effects) == {"began": 1}
        order = {"run_id": paused.run_id, "decided": decisions(paused.run_id), "concurrency": 4}
        result = hosts[0].run(store=store, effects=effects, **order)
        assert made(effects) == Counter(["began", *APPROVED, *["ended"] * caught])
        assert result["value"] == APPROVED if caught else result["error"]["kind"] == "denied"
        assert tools.resume_sync(paused.run_id).as_dict() == result


def test_two_processes_that_resume_at_once_make_each_call_once(hosts, new_store, effects, tmp_path):
    store = new_store()
    os.mkfifo(pipe := tmp_path / "together")
    with wrap(store, effects) as tools:
        run_id = tools.execute_sync(TWENTY).run_id
    for host, mode in zip(hosts, "rw", strict=True):
        host.start(store=store, effects=effects, run_id=run_id, decided=decisions(run_id), start_with=(pipe, mode))
    one, other = (host.finish() for host in hosts)
    assert (one, one["value"], made(effects)) == (other, APPROVED, EVERYTHING)


def kill_at_every_step(host, store, tmp_path):
    """Gives the effects file of each host that was killed, until one comes to the end alive."""
    for step in itertools.count():
        (effects := tmp_path / f"effects-{step}").touch()
        if host.run(store=store, effects=effects, code=TWENTY, die_at=step):
            return
        yield effects


def test_a_host_killed_at_any_step_repeats_no_effect_and_hides_none(hosts, new_store, tmp_path, record_property):
    """A step is just before or just after a write to the store or an effect."""
    store, doubts = new_store(), []
    keeper = wrap(store, None)  # it holds the store and the sandbox open from step to step
    assert keeper.execute_sync("1").ok and keeper.store.prune(0) == 1
    for effects in kill_at_every_step(hosts[0], store, tmp_path):
        with wrap(keeper.store.real, effects) as tools:
            if not (runs := tools.store.runs()):
                assert not made(effects)
                doubts.append(0)
                continue
            [run] = runs
            result = tools.resume_sync(run.run_id)
            if result.pending:
                result = tools.resume_sync(run.run_id, decisions(run.run_id))
            lines = {call.arguments.get("text") or f"refund {call.arguments['order']}": call for call in result.calls}
            done = {line for line, call in lines.items() if call.status == "ok"}
            unknown = {line for line, call in lines.items() if call.status == "unknown"}
            assert set(made(effects).values()) <= {1}
            assert done <= made(effects).keys() <= done | unknown <= EVERYTHING.keys()
            assert done | unknown == EVERYTHING.keys() or unknown == {"began"}
            assert not unknown or "may have had their effect" in result.text
            doubts.append(len(unknown))
            assert tools.store.prune(0) == 1
    keeper.store.close()
    record_property("kill_points", len(doubts))
    assert len(doubts) > 2 * len(EVERYTHING)
    assert min(doubts) == 0 < max(doubts)


def test_a_killed_run_that_has_been_retried_cannot_also_be_resumed(hosts, new_store, effects):
    store, code = new_store(), "for text in 'abc':\n    try: await tools.note(text)\n    except ToolError: pass"
    assert hosts[0].run(store=store, effects=effects, code=code, die_at=3) is None  # just after the first effect
    with wrap(store, effects) as tools:
        [run] = tools.store.runs("running")
        while not (claim := tools.store.claim(run.run_id)):  # a server takes a moment to notice the death
            pass
        claim.release()
        assert [call.status for call in tools.execute_sync(code, retry_of=run.run_id).calls] == ["error", "ok", "ok"]
        assert "was retried" in tools.resume_sync(run.run_id).error.message
        assert tools.runs.get(run.run_id).calls[0].status == "unknown"
    assert made(effects) == Counter("abc")
