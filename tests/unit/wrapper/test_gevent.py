"""Scripts run from greenlets, in a program that gevent has patched."""

import subprocess
import sys

PROGRAM = """
from gevent import monkey
monkey.patch_all()
import asyncio, contextvars, threading, gevent
from codetools import create_code_tools

user, barrier, hung, cancelled = contextvars.ContextVar("user"), threading.Barrier(10), threading.Event(), []

def meet() -> int:
    barrier.wait(60)
    return user.get()

def nest(n: int) -> int:
    return tools.execute_sync(str(n)).value

async def block() -> None:
    tools.execute_sync("1")

async def hang() -> None:
    hung.set()
    try:
        await asyncio.Event().wait()
    finally:
        cancelled.append(True)

def request(n):
    user.set(n)
    return tools.execute_sync("await tools.nest(await tools.meet())").value

tools = create_code_tools([meet, nest, block, hang])
assert [tools.execute_sync(f"await tools.nest({n})").value for n in range(10)] == [*range(10)]
assert [each.get() for each in [gevent.spawn(request, n) for n in range(10)]] == [*range(10)]
assert "Await the async one" in tools.execute_sync("await tools.block()").text
doomed = gevent.spawn(tools.execute_sync, "await tools.hang()")
hung.wait()
doomed.kill()
assert cancelled
assert asyncio.run(tools.execute("await tools.nest(5)")).value == 5
"""


def test_greenlets_run_scripts_in_sequence_at_once_and_nested_and_can_be_killed():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, "")
