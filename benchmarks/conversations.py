"""What long conversations cost: decisions, pauses, retries, sessions and looking ahead, in memory and in SQLite.

Each figure is a ratio within one round, and the median of five rounds.
"""

import asyncio
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from codetools import Limits, Tool, create_code_tools

LIMITS = Limits(max_calls=10**5)
COMPUTE = "total += sum(n * n for n in range(100_000)) + await tools.look(1)"
JOB = "for n in range({}):\n    await tools.pay(await tools.look(n))"


async def look(n: int) -> int:
    return n


async def pay(n: int) -> str:
    return "paid" * 250


@contextmanager
def wrapper(durable, *, asks=True, **options):
    with tempfile.TemporaryDirectory() as folder:
        tools = [Tool(look, read_only=True), Tool(pay, needs_approval=asks)]
        with create_code_tools(
            tools, store=Path(folder, "runs.db") if durable else None, limits=LIMITS, **options
        ) as it:
            yield it


async def timed(work):
    await asyncio.sleep(0.05)  # so that a worker is ready
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def decide(tools, code, at_once=False, **options):
    result = await tools.execute(code, **options)
    while result.pending:
        calls = result.pending if at_once else [result.pending[0]]
        result = await tools.resume(result.run_id, {call.id: True for call in calls})
    assert result.ok, result.text


async def retry(tools, count):
    run_id = None
    for n in range(count):
        result = await tools.execute(f"await tools.pay({n})\n1 / 0", retry_of=run_id)
        assert result.calls[0].completed and result.text
        run_id = result.run_id


GROWING = {
    "decisions on one batch": (
        100,
        True,
        lambda tools, n: decide(tools, f"import asyncio\nawait asyncio.gather(*map(tools.pay, range({n})))"),
    ),
    "pauses": (50, True, lambda tools, n: decide(tools, f"for n in range({n}):\n    print(await tools.pay(n))")),
    "retries": (20, False, retry),
}


async def growth(durable, size, asks, work):
    costs = []
    for count in (size, 10 * size):
        with wrapper(durable, asks=asks) as tools:
            await tools.execute("1")
            seconds = await timed(work(tools, count))
            costs.append(
                (seconds, sum(len(b"".join(tools.store.read(run.run_id))) for run in tools.store.runs(limit=999)))
            )
    return [large / small for small, large in zip(*costs, strict=True)]


async def warm_session(durable):
    """The median of scripts 96 to 105, to that of the first ten that find the worker there."""
    with wrapper(durable) as tools, tools.session() as session:
        await session.execute("total = 0")
        seconds = []
        for _ in range(104):
            began = time.perf_counter()
            assert (await session.execute("total += await tools.look(1)")).ok
            seconds.append(time.perf_counter() - began)
    return [statistics.median(seconds[-10:]) / statistics.median(seconds[:10])]


async def catching_up(durable):
    async def scripts(session, count):
        for _ in range(count):
            assert (await session.execute(COMPUTE)).ok

    costs = []
    for count in (10, 100):
        with wrapper(durable) as tools, tools.session(inputs={"total": 0}) as session:
            await session.execute("total")
            live = await timed(scripts(session, count))
            session.close()
            costs.append((live, await timed(session.execute("total"))))
    return [costs[1][1] / costs[1][0], costs[1][1] / costs[0][1]]


async def looking_ahead(durable):
    async def cost(count, asks):
        with wrapper(durable, asks=asks, look_ahead=asks) as tools:
            await tools.execute("1")
            return await timed(decide(tools, JOB.format(count), at_once=True))

    decided = await cost(200, True)
    return [decided / await cost(200, False), await cost(2000, True) / decided]


async def report(labels, measure, *arguments):
    columns = []
    for durable in (False, True):
        rounds = [await measure(durable, *arguments) for _ in range(5)]
        columns.append([statistics.median(each) for each in zip(*rounds, strict=True)])
    for label, in_memory, stored in zip(labels, *columns, strict=True):
        print(f"| {label} | {in_memory:.2f} | {stored:.2f} |", flush=True)


async def main():
    print("| ratio | memory | SQLite |\n|---|--:|--:|")
    for name, setup in GROWING.items():
        await report([f"ten times {setup[0]} {name}: {what}" for what in ("time", "room")], growth, *setup)
    await report(["a warm session's hundredth script, to its first"], warm_session)
    await report(["catching up on 100 scripts, to running them", "the same, to catching up on 10"], catching_up)
    await report(["200 reads and writes decided in one step, to no approvals", "2,000 of them, to 200"], looking_ahead)


if __name__ == "__main__":
    asyncio.run(main())
