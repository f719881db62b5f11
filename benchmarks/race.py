"""Races codetools, with a fresh process for each script and with `reuse_workers`, against Monty.

The contestants take turns within each run. Every sample has its own source, follows 20 ms of idleness, and has its
value checked. A run's figure is a median divided by Monty's, and the table has the median of the runs with their range.
"""

import argparse
import asyncio
import compileall
import itertools
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from chart import write_chart
from contestants import CONTESTANTS
from workloads import RETURNING, SYNC_TOOLS, TOOLS, WORKLOADS

STARTUP, MEAN = "interpreter start to first result", "geometric mean of those"
STARTUP_PROGRAM = """
import asyncio, contestants
async def add(a: int, b: int):
    return a + b
async def main():
    async with contestants.CONTESTANTS[{name!r}]({{"add": add}}) as run:
        print(await run("{salt} + 1"), flush=True)
asyncio.run(main())
"""
SLOW_SAMPLES = 1  # for smolagents, which takes seconds over some workloads

salts = itertools.count(1000)


async def sample(run, workload):
    numbers = [next(salts) for _ in range(workload.scripts)]
    scripts = [workload.script.replace("SALT", str(salt)) for salt in numbers]
    await asyncio.sleep(0.02)
    began = time.perf_counter()
    values = await asyncio.gather(*map(run, scripts)) if workload.at_once else [await run(each) for each in scripts]
    seconds = time.perf_counter() - began
    if values != [workload.expected(salt) for salt in numbers]:
        raise AssertionError(f"{workload.name}: wrong value {values[0]!r:.300}")
    return seconds


def startup_sample(name):
    program = STARTUP_PROGRAM.format(name=name, salt=(salt := next(salts)))
    time.sleep(0.02)
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, cwd=Path(__file__).parent
    ) as process:
        line = process.stdout.readline()
        seconds = time.perf_counter() - began
    if int(line) != salt + 1:
        raise AssertionError(f"{name} gave {line!r} at start-up")
    return seconds


def turns(names, samples):
    """The first round warms up. Who goes first changes from round to round."""
    for number in range(samples + 1):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            if name != "smolagents" or number <= SLOW_SAMPLES:
                yield number > 0, name


async def race(names, samples, only):
    """One run. Gives each contestant's median seconds, by workload."""
    times = defaultdict(lambda: defaultdict(list))
    async with AsyncExitStack() as stack:
        runs = {
            name: await stack.enter_async_context(CONTESTANTS[name](SYNC_TOOLS if name == "smolagents" else TOOLS))
            for name in names
        }
        for workload in (each for each in (*WORKLOADS, RETURNING) if only in each.name):
            unable = {"smolagents": "gather" in workload.script, "SQLite": not workload.stored}
            able = [name for name in names if not unable.get(name)]
            for counts, name in turns(able, samples * (5 if "idle" in workload.name else 1)):
                times[workload.name][name] += [await sample(runs[name], workload)] * counts
    if only in STARTUP:
        for counts, name in turns([name for name in names if name != "SQLite"], samples):
            times[STARTUP][name] += [startup_sample(name)] * counts
    return {row: {name: statistics.median(each) for name, each in by_name.items()} for row, by_name in times.items()}


def ratios(runs, row, name, base="Monty"):
    """One for each run, or none if the contestant cannot do that row."""
    rows = [each for each in runs[0] if each != RETURNING.name] if row == MEAN else [row]
    if not rows or any(name not in runs[0][each] for each in rows):
        return []
    return [statistics.geometric_mean(run[each][name] / run[each][base] for each in rows) for run in runs]


def written(found):
    return f"{statistics.median(found):.2f} ({min(found):.2f} to {max(found):.2f})" if found else "n/a"


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--samples", type=int, default=3, help="for each contestant in a run; five times so if idle")
    parser.add_argument("--only", default="", help="run the workloads whose names hold this text")
    parser.add_argument("--unconfined", action="store_true", help="also race smolagents and CPython, in process")
    parser.add_argument("--chart", type=Path, help="also write the ratios of fresh processes to this SVG file")
    options = parser.parse_args()
    for package in ("codetools", "sandbox"):  # as an installation does, and as Monty's has done
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    shown = ["fresh", "reused", *["smolagents", "CPython"] * options.unconfined]
    runs = [await race(["Monty", "SQLite", *shown], options.samples, options.only) for _ in range(options.runs)]
    rows = [row for row in runs[0] if row != RETURNING.name]
    print(f"| workload | Monty, ms | {' | '.join(shown)} |\n|---|--:|{'--:|' * len(shown)}")
    for row in (*rows, MEAN, *runs[0].keys() - rows):
        base = "" if row == MEAN else f"{1000 * statistics.median(run[row]['Monty'] for run in runs):.3g}"
        print(f"| {row} | {base} | {' | '.join(written(ratios(runs, row, name)) for name in shown)} |")
    print("\n| workload | SQLite to memory |\n|---|--:|")
    for row in (row for row in rows if "SQLite" in runs[0][row]):
        print(f"| {row} | {written(ratios(runs, row, 'SQLite', 'fresh'))} |")
    if options.chart:
        write_chart(
            [(row.replace("`", ""), statistics.median(ratios(runs, row, "fresh"))) for row in rows], options.chart
        )


if __name__ == "__main__":
    asyncio.run(main())
