"""Many runs of every outcome leave the host as they found it."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, itertools, os, sys, threading, time
from pathlib import Path
from codetools import Limits, Tool, create_code_tools

async def hang(): await asyncio.Event().wait()
tools = create_code_tools(
    {"sync": lambda: 1, "hang": hang, "guarded": Tool(hang, needs_approval=True)},
    limits=Limits(tool_seconds=0.02, memory_mb=64, max_calls=5),
    reuse_workers=sys.argv[2] == "True",
)
SCRIPTS = ["1", "await tools.sync()", "1 / 0", "eval", "(", "'a' * 10**9", "await tools.hang()",
           "await tools.guarded()", "while True: await tools.sync()", "while True: pass"]

async def one(number, script):
    try:
        async with asyncio.timeout(number % 7 * 0.002 if "pass" in script or number % 13 == 0 else None):
            await tools.execute(script)
    except TimeoutError:
        pass

async def many(count):
    numbered = zip(range(count), itertools.cycle(SCRIPTS))
    while batch := list(itertools.islice(numbered, 10)):
        await asyncio.gather(*itertools.starmap(one, batch))

def descendants(pid):
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [state, *itertools.chain.from_iterable(map(descendants, children))]

def counts():
    states = descendants(os.getpid())
    zombies = states.count("Z")  # one may have to wait for the fork server's next request
    return len(os.listdir("/proc/self/fd")), threading.active_count(), len(states) - zombies, zombies > 1

def settled():
    if sys.argv[2] == "True":  # how many workers it keeps depends on how many ran at once
        tools.close()
        time.sleep(3.2)  # the pool lingers
    readings = [None]
    while len(readings) < 9 or len(set(readings[-8:])) > 1:
        time.sleep(0.1)
        readings.append(counts())
    return readings[-1]

asyncio.run(many(20))
print(settled())
asyncio.run(many(int(sys.argv[1])))
print(settled())
"""


@pytest.mark.parametrize("reuse", [False, pytest.param(True, marks=pytest.mark.long)])
def test_descriptors_threads_and_processes_are_back_where_they_began(reuse):
    runs = "5000" if os.environ.get("CODETOOLS_FUZZ_CASES") else "600"
    host = subprocess.run(
        [sys.executable, "-X", "dev", "-c", PROGRAM, runs, str(reuse)], capture_output=True, text=True
    )
    before, after = host.stdout.splitlines()
    assert after == before
    assert "Warning" not in host.stderr
    assert "Traceback" not in host.stderr
