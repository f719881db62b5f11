"""Runs each runaway script of the security suite, and measures what it costs the host.

For each: the time that it took as a share of the time limit that bounds it plus one second (below 1 is in time), the
longest stall of the host's event loop, and the host's resident memory afterwards over that before the first.
"""

import asyncio
import sys
import time
from pathlib import Path

from measures import StallMeter, resident_mb

from codetools import create_code_tools

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.runaways import LIMITS, RUNAWAYS, TOOLS


async def main():
    tools = create_code_tools(TOOLS, limits=LIMITS)
    (await tools.execute("await tools.echo(1) / 0")).text  # noqa: B018 - it loads what a failure needs
    before, late = resident_mb(), 0
    print("| script | ends as | time / (limit + 1 s) | longest stall, ms | memory / before |\n|---|---|--:|--:|--:|")
    for name, (script, _, words) in RUNAWAYS.items():
        async with StallMeter() as meter:
            began = time.perf_counter()
            kind = (await tools.execute(script)).error.kind
            seconds = time.perf_counter() - began
        share = seconds / ((LIMITS.wall_seconds if "wall_seconds" in words else LIMITS.cpu_seconds) + 1)
        late += share > 1 or (await tools.execute("1 + 1")).value != 2
        print(f"| {name} | {kind} | {share:.2f} | {meter.longest * 1000:.0f} | {resident_mb() / before:.2f} |")
    return late


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
