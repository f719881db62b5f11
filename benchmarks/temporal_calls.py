"""What a call costs on Temporal beside a bare activity, and scripts a second with one worker and with two.

python benchmarks/temporal_calls.py      needs `temporal` on PATH, and starts its development server on loopback
"""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import timedelta
from pathlib import Path
from time import perf_counter

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from codetools.temporal import connect, worker

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.temporal_server import serving

CALLS, ROUNDS, SCRIPTS, AT_ONCE = 50, 5, 120, 16


async def add(a: int, b: int) -> int:
    return a + b


async def nap() -> None:
    await asyncio.sleep(2)


tools = [add, nap]


@activity.defn
async def bare(n: int) -> int:
    return n + 1


@workflow.defn(sandboxed=False)
class Bare:
    @workflow.run
    async def run(self, count: int) -> int:
        n = 0
        for _ in range(count):
            n = await workflow.execute_activity(bare, n, start_to_close_timeout=timedelta(seconds=60))
        return n


async def timed(work):
    began = perf_counter()
    return await work, perf_counter() - began


async def calls(client):
    script = f"n = 0\nfor _ in range({CALLS}): n = await tools.add(n, 1)\nn"
    async with worker(client, tools), Worker(client, task_queue="bare", workflows=[Bare], activities=[bare]):
        remote, pairs = await connect(client), []
        await remote.execute("1")
        for _ in range(ROUNDS):
            result, ours = await timed(remote.execute(script))
            value, theirs = await timed(
                client.execute_workflow(Bare.run, CALLS, id=os.urandom(8).hex(), task_queue="bare")
            )
            assert result.value == value == CALLS
            pairs.append((ours, theirs))
        ratios = sorted(ours / theirs for ours, theirs in pairs)
        ours, theirs = (1000 * statistics.median(each) / CALLS for each in zip(*pairs, strict=True))
        print(f"a call: {ours:.0f} ms, a bare activity: {theirs:.0f} ms")
        print(f"ratio: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")
        result, seconds = await timed(
            remote.execute("import asyncio\nawait asyncio.gather(*[tools.nap() for _ in range(32)])")
        )
        assert result.ok
        print(f"32 calls of 2 s at once: {seconds:.1f} s")


def cpu_seconds(pid=None):
    """Of one process, or of the whole machine. Linux only."""
    if pid:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    else:
        ticks = Path("/proc/stat").read_text().split()[1:4]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


async def throughput(client, server, count):
    queue, turn = f"workers-{count}", asyncio.Semaphore(AT_ONCE)
    words = "worker", "--tools", f"{__file__}:tools", "--temporal", server.address, "--task-queue", queue
    async with AsyncExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "codetools", *words], stderr=subprocess.PIPE)
            )
            stack.callback(process.terminate)
            process.stderr.readline()
        remote = await connect(client, queue)

        async def one(n):
            async with turn:
                assert (await remote.execute(f"await tools.add({n}, 1)")).value == n + 1

        await asyncio.gather(*map(one, range(AT_ONCE)))
        before = cpu_seconds(), cpu_seconds(server.pid)
        _, seconds = await timed(asyncio.gather(*map(one, range(SCRIPTS))))
        busy, by_server = cpu_seconds() - before[0], cpu_seconds(server.pid) - before[1]
        print(f"{count} worker(s): {SCRIPTS / seconds:.1f} scripts a second", end="; ")
        print(f"{busy / seconds:.1f} cores busy, {by_server / seconds:.1f} of them with the server")


async def main(server):
    client = await Client.connect(server.address)
    await calls(client)
    for count in 1, 2:
        await throughput(client, server, count)


if __name__ == "__main__":
    with serving(shutil.which("temporal") or sys.exit("Put Temporal's command line on PATH.")) as started:
        asyncio.run(main(started))
