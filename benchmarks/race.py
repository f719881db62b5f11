"""Races codetools against Monty, smolagents and unsandboxed CPython.

The contestants take turns within one run. Every sample has its own source, follows 20 ms of idleness, and has its
value checked. Each figure is a median, divided by Monty's.
"""

import argparse
import asyncio
import compileall
import itertools
import statistics
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path

from chart import write_chart
from contestants import CONTESTANTS
from workloads import SYNC_TOOLS, TOOLS, WORKLOADS

STARTUP, STARTUP_TARGET = "interpreter start to first result", 1.3
STARTUP_PROGRAM = """
import asyncio, contestants
async def add(a: int, b: int):
    return a + b
async def main():
    async with contestants.CONTESTANTS[{name!r}]({{"add": add}}) as run:
        print(await run("{salt} + 1"), flush=True)
asyncio.run(main())
"""
SLOW_SAMPLES = 3  # for smolagents, which takes seconds over some workloads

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
    async with AsyncExitStack() as stack:
        runs = {
            name: await stack.enter_async_context(CONTESTANTS[name](SYNC_TOOLS if name == "smolagents" else TOOLS))
            for name in names
        }
        for workload in (each for each in WORKLOADS if only in each.name):
            able = [name for name in names if name != "smolagents" or "gather" not in workload.script]
            times = {name: [] for name in able}
            for counts, name in turns(able, samples * (5 if "idle" in workload.name else 1)):
                seconds = await sample(runs[name], workload)
                times[name] += [seconds] * counts
            yield workload.name, workload.target, times
    if only in STARTUP:
        times = {name: [] for name in names}
        for counts, name in turns(names, samples):
            seconds = startup_sample(name)
            times[name] += [seconds] * counts
        yield STARTUP, STARTUP_TARGET, times


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=15, help="for each contestant; five times as many when idle")
    parser.add_argument("--only", default="", help="run the workloads whose names hold this text")
    parser.add_argument("--quick", action="store_true", help="leave smolagents out")
    parser.add_argument("--chart", type=Path, help="also write the ratios to this SVG file")
    options = parser.parse_args()
    for package in ("codetools", "sandbox"):  # as an installation does, and as Monty's has done
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    names = [name for name in CONTESTANTS if not (options.quick and name == "smolagents")]
    print("| workload | Monty, ms | codetools / Monty | target | CPython / Monty | smolagents / Monty |")
    print("|---|--:|--:|--:|--:|--:|")
    rows = []
    async for workload, target, times in race(names, options.samples, options.only):
        base = statistics.median(times["Monty"])
        ratio = {name: statistics.median(each) / base for name, each in times.items()}
        rows.append((workload.replace("`", ""), ratio["codetools"]))
        others = " | ".join(f"{ratio[name]:.3g}" if name in ratio else "n/a" for name in ("CPython", "smolagents"))
        verdict = f"{target}{'' if ratio['codetools'] <= target else ', missed'}"
        print(f"| {workload} | {base * 1000:.3g} | {ratio['codetools']:.2f} | {verdict} | {others} |", flush=True)
    if rows:
        print(
            f"| **geometric mean** | | **{statistics.geometric_mean(ratio for _, ratio in rows):.2f}** | below 1 | | |"
        )
    if options.chart:
        write_chart(rows, options.chart)


if __name__ == "__main__":
    asyncio.run(main())
