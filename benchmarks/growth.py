"""How cost grows with ten times the work, how much memory a worker takes, and how long the host's loop stalls."""

import asyncio
import os
import statistics
import time

from measures import StallMeter, proportional_mb
from workloads import GROUP, TOOLS, make_orders

from codetools import Limits, Tool, create_code_tools
from codetools_sandbox.host import pool

LIMITS = Limits(max_calls=10**5, max_code_chars=10**6, memory_mb=2048, cpu_seconds=60)
ROWS = make_orders(200_000)


async def orders(count: int):
    return ROWS[:count]


tools = create_code_tools(TOOLS | {"orders": orders}, limits=LIMITS)


async def run(script, wrapper=tools):
    result = await wrapper.execute(script)
    assert result.ok, result.text
    return result.value


async def many_tools(count):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    given = {f"tool_{n}": {"description": "", "inputSchema": schema, "execute": lambda n: n} for n in range(count)}
    await run("await tools.tool_1(n=1)", create_code_tools(given))


async def pauses(count):
    wrapper = create_code_tools([Tool(TOOLS["add"], needs_approval=True)], limits=LIMITS)
    result = await wrapper.execute(f"for n in range({count}):\n    await tools.add(n, 1)")
    while result.pending:
        result = await wrapper.resume(result.run_id, {result.pending[0].id: True})
    assert result.ok, result.text


WORK = {
    "rows from a tool": (20_000, lambda n: run(GROUP.replace("50000", str(n)).replace("SALT", "0"))),
    "rows returned": (5_000, lambda n: run(f"await tools.orders(count={n})")),
    "calls in sequence": (500, lambda n: run(f"for n in range({n}):\n    await tools.add(a=n, b=1)")),
    "calls gathered": (
        500,
        lambda n: run(f"import asyncio\nawait asyncio.gather(*[tools.add(n, 1) for n in range({n})])"),
    ),
    "pauses, each approved at once": (20, pauses),
    "tools": (1000, many_tools),
    "lines of script": (
        300,
        lambda n: run("x = 0\n" + "x = str(x + 1).count('1')\nx = await tools.add(x, 1)\n" * (n // 2)),
    ),
    "scripts at once": (30, lambda n: asyncio.gather(*(run("await tools.add(a=1, b=1)") for _ in range(n)))),
}


async def seconds(work, size):
    await asyncio.sleep(0.05)
    began = time.perf_counter()
    await work(size)
    return time.perf_counter() - began


async def growth():
    print("| ten times the | from | costs this many times as much |\n|---|--:|--:|")
    for name, (size, work) in WORK.items():
        ratios = [await seconds(work, 10 * size) / await seconds(work, size) for _ in range(5)]
        print(f"| {name} | {size:,} | {statistics.median(ratios):.1f} |", flush=True)


async def stalls():
    print("\n| moving | longest stall, ms | as a share of the move |\n|---|--:|--:|")
    scripts = {"200,000 rows to a script": "len(await tools.orders(200000))", "and back": "await tools.orders(200000)"}
    for name, script in scripts.items():
        async with StallMeter() as meter:
            took = await seconds(run, script)
        print(f"| {name} | {meter.longest * 1000:.0f} | {meter.longest / took:.2f} |")


async def memory():
    if os.getuid():
        return print("\nA worker's memory can be read only by root.")
    busy = {}

    async def measure(name: str):
        busy[name] = proportional_mb(next(iter(pool.busy)).pid)

    wrapper = create_code_tools([measure, orders])
    await run("await tools.measure('a short script')", wrapper)
    await run("rows = await tools.orders(50000)\nawait tools.measure('holding 50,000 rows')", wrapper)
    await asyncio.sleep(0.5)
    waiting = pool_pids()
    server, *idle = map(proportional_mb, waiting)
    print("\n| process | proportional set size, MB | / the fork server's |\n|---|--:|--:|")
    for name, size in {"the fork server": server, "an idle worker": statistics.median(idle), **busy}.items():
        print(f"| {name} | {size:.1f} | {size / server:.2f} |")


def pool_pids():
    def children(pid):
        with open(f"/proc/{pid}/task/{pid}/children") as listing:
            return listing.read().split()

    [server] = children(os.getpid())
    return [server, *children(server)]


async def main():
    await run("1")
    await memory()
    print()
    await growth()
    await stalls()


if __name__ == "__main__":
    asyncio.run(main())
