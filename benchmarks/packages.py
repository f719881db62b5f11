"""What packages cost: a group-by in the sandbox against the same in this process, start-up, and memory.

python benchmarks/packages.py
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measures import resident_mb

from codetools import Tool, create_code_tools
from codetools.api.wrapper import scope_of

ROWS, ROUNDS = 100_000, 40
SCRIPT = "frame = await tools.orders()\nframe.groupby('region').amount.sum()"

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": np.arange(ROWS),
        "region": [f"region {n}" for n in random.integers(0, 20, ROWS)],
        "amount": random.random(ROWS),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365, ROWS), unit="D"),
    }
)
TOOLS = {"orders": Tool(lambda: FRAME, read_only=True)}


async def group_by(label, tools):
    inside, outside = [], []
    for _ in range(ROUNDS):
        await asyncio.sleep(0.1)  # as between a model's turns
        began = time.perf_counter()
        result = await tools.execute(SCRIPT)
        inside.append(time.perf_counter() - began)
        await asyncio.sleep(0.1)
        began = time.perf_counter()
        expected = FRAME.groupby("region").amount.sum().to_dict()
        outside.append(time.perf_counter() - began)
        assert result.value == expected, result.text
    for summary in (statistics.median, min):
        ours, theirs = summary(inside) * 1000, summary(outside) * 1000
        print(f"group-by, {label}, {summary.__name__}: {ours:.1f} ms, {ours - theirs:.1f} more than {theirs:.1f} here")


async def memory(tools):
    with tools.session() as session:
        await session.execute("1")
        pid = (
            scope_of(session).shared.engine().workers.cache.peek(("session", scope_of(session).session.key)).worker.pid
        )
        server = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
        print(f"fork server: {resident_mb(server):.0f} MB resident")
        for label, code in {"idle": "1", "after the group-by": SCRIPT}.items():
            await session.execute(code)
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            own = sum(int(line.split()[1]) for line in lines if line.startswith("Private_")) / 1024
            print(f"a worker, {label}: {own:.0f} MB of its own")


async def main():
    for packages in (["numpy"], ["pandas"], ["pandas", "matplotlib"]):
        began = time.perf_counter()
        tools = create_code_tools(TOOLS, packages=packages)
        assert (await tools.execute("1")).ok
        print(f"first script with {', '.join(packages)}: {time.perf_counter() - began:.2f} s")
    await group_by("memory store", tools)
    with tempfile.TemporaryDirectory() as folder:
        await group_by("SQLite store", create_code_tools(TOOLS, packages=packages, store=Path(folder, "runs.db")))
    try:
        await memory(tools)
    except PermissionError:
        print("Reading a worker's memory needs root, since it is not dumpable.")


asyncio.run(main())
