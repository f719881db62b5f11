"""`codetools worker`, and `--temporal` on the other commands."""

import asyncio
import json
import runpy
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from support.commands import COMMAND, TOOLS, codetools, effects
from support.serving import serve


@pytest.mark.long
def test_a_worker_serves_run_runs_serve_and_mcp(server, queue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    where = "--temporal", server.address, "--task-queue", queue

    async def by_mcp():
        async with Client(StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", *where])) as client:
            return (await client.call_tool("execute_tools", {"code": "await tools.note('mcp')"})).content[0].text

    with subprocess.Popen([*COMMAND, "worker", *map(str, TOOLS), *where]) as worker:
        try:
            paused = json.loads(codetools("run", "-", *where, "--json", stdin="await tools.refund(1)").stdout)
            with serve(tmp_path, *where) as service:
                shown = service.operator.get("/runs?status=paused")
            assert [(run["run_id"], run["tools"]) for run in shown.json()] == [(paused["run_id"], ["refund"])]
            assert codetools("runs", "approve", paused["run_id"], "--by", "kim", *where).stdout == "refund 1\n"
            assert (asyncio.run(by_mcp()), effects()) == ("mcp", ["refund 1", "mcp"])
        finally:
            worker.terminate()
    assert worker.returncode == 0


def test_the_namespace_comes_from_temporals_own_configuration(server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "elsewhere")
    done = codetools("run", "-", "--temporal", server.address, stdin="1")
    assert (done.returncode, "elsewhere" in done.stderr) == (2, True)


@pytest.mark.long
def test_the_example(server, capsys):
    asyncio.run(runpy.run_path(str(Path(__file__).parents[3] / "examples/temporal_cluster.py"))["main"](server.address))
    assert capsys.readouterr().out == "Refunded order 7.\n"
