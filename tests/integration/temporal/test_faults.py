"""Hosts are killed and frozen, and the server is restarted: no effect twice, and none that is not known of."""

import asyncio
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from temporalio.client import Client

from codetools.temporal import connect
from support.programs import need
from support.temporal_server import serving

pytestmark = pytest.mark.anyio

TWENTY = """
import asyncio
done = [await asyncio.gather(*map(tools.refund, range(n, n + 4)), return_exceptions=True) for n in range(0, 20, 4)]
return [each for batch in done for each in batch if isinstance(each, int)]
"""
STEPS = 40


class Site:
    """A script's host and a tool's host, each a process with a queue of its own."""

    def __init__(self, address, folder):
        self.address, self.queue, self.processes = address, f"test-{os.urandom(4).hex()}", []
        self.effects = folder / self.queue
        self.effects.touch()

    async def start(self, role, *fault):
        queue = self.queue + "-b" * (role == "tools")
        words = "-m", "support.temporal_host", self.address, queue, role, self.effects, *fault
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
        self.processes.append(
            process := await asyncio.create_subprocess_exec(sys.executable, *map(str, words), **pipes)
        )
        assert await process.stdout.readline() == b"ready\n"
        return process

    async def connect(self):
        return await connect(
            await Client.connect(self.address), self.queue, tool_queues=[f"{self.queue}-b"], timeout=120
        )

    def made(self):
        return Counter(map(int, self.effects.read_text().split()))

    def check(self, result, *, all_known):
        assert result.ok, result.text
        made, by_status = self.made(), {"ok": set(), "unknown": set(), "error": set()}
        for call in result.calls:
            by_status[call.status].add(call.arguments["order"])
        assert set(made.values()) <= {1} and len(result.calls) == 20
        assert set(result.value) == by_status["ok"] <= made.keys() <= by_status["ok"] | by_status["unknown"]
        assert len(by_status["ok"]) >= (20 if all_known else 12)


@asynccontextmanager
async def site(address, folder):
    made = Site(address, folder)
    try:
        yield made
    finally:
        for process in made.processes:
            if process.returncode is None:
                process.kill()
            await process.communicate()


async def killed_at(address, folder, role, step):
    async with site(address, folder) as hosts:
        await hosts.start("tools" if role == "scripts" else "scripts")
        doomed = await hosts.start(role, step, int(signal.SIGKILL))
        run = asyncio.create_task((await hosts.connect()).execute(TWENTY))
        assert await doomed.wait() == -signal.SIGKILL
        await hosts.start(role)
        hosts.check(await run, all_known=role == "scripts")


@pytest.mark.long
@pytest.mark.parametrize("role", ["scripts", "tools"])
async def test_a_host_is_killed_in_mid_run(server, tmp_path, role):
    await killed_at(server.address, tmp_path, role, 13)


@pytest.mark.long
@pytest.mark.parametrize("role", ["scripts", "tools"])
@pytest.mark.parametrize("first", range(0, STEPS, 4))
async def test_a_host_is_killed_at_each_step(server, tmp_path, role, first):
    await asyncio.gather(*(killed_at(server.address, tmp_path, role, step) for step in range(first, first + 4)))


@pytest.mark.long
@pytest.mark.parametrize("role", ["scripts", "tools"])
async def test_a_host_that_was_frozen_past_its_heartbeat_adds_nothing_when_it_thaws(server, tmp_path, role):
    async with site(server.address, tmp_path) as hosts:
        await hosts.start("tools" if role == "scripts" else "scripts")
        frozen = await hosts.start(role, 12, int(signal.SIGSTOP))
        run = asyncio.create_task((await hosts.connect()).execute(TWENTY))
        while Path(f"/proc/{frozen.pid}/stat").read_text().rpartition(")")[2].split()[0] != "T":
            await asyncio.sleep(0.05)
        await hosts.start(role)
        while len(hosts.made()) < 10:
            await asyncio.sleep(0.01)
        frozen.send_signal(signal.SIGCONT)
        result = await run
        await asyncio.sleep(2)
        hosts.check(result, all_known=role == "scripts")


@pytest.mark.long
async def test_the_server_is_killed_and_restarted_in_mid_run(tmp_path):
    with serving(need("temporal"), tmp_path / "temporal.db") as server:
        async with site(server.address, tmp_path) as hosts:
            await asyncio.gather(hosts.start("tools"), hosts.start("scripts"))
            run = asyncio.create_task((await hosts.connect()).execute(TWENTY))
            while len(hosts.made()) < 6:
                await asyncio.sleep(0.005)
            server.stop()
            await asyncio.to_thread(server.start)
            hosts.check(await run, all_known=False)
