"""Work that a script forgot to await is a failure. Work that it gave up on purpose is not."""

import asyncio

import pytest

from codetools import create_code_tools


async def work(n: int) -> int:
    if n < 0:
        raise ValueError("negative")
    await asyncio.sleep(n / 10)
    return n


tools = create_code_tools([work])

PRELUDE = """import asyncio
one = asyncio.Semaphore(1)
async def limited(call):
    async with one:
        return await call
async def fetch(n):
    return await tools.work(n)
"""
FAILS = "try: await asyncio.gather(*(limited({}(n)) for n in (-1, 1, 2, 3)))\nexcept ToolError: pass"
GIVEN_UP = [
    FAILS.format("tools.work"),
    FAILS.format("fetch"),
    "try: await asyncio.wait_for(asyncio.gather(limited(tools.work(9)),\n limited(tools.work(8))), 0.01)\n"
    "except TimeoutError: pass",
    "try: await asyncio.wait_for(limited(tools.work(9)), 0)\nexcept TimeoutError: pass",
    "tasks = [asyncio.create_task(limited(fetch(n))) for n in range(4)]\n"
    "for first in asyncio.as_completed(tasks):\n    await first\n    break\nfor task in tasks: task.cancel()",
    "for first in asyncio.as_completed([limited(tools.work(n)) for n in range(4)]):\n    await first\n    break",
    "tasks = [asyncio.create_task(limited(fetch(n))) for n in range(4)]\n"
    "await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)",
    "try:\n    async with asyncio.TaskGroup() as group:\n"
    "        for n in (-1, 1, 2): group.create_task(limited(fetch(n)))\nexcept* ToolError: pass",
    "async def each(calls):\n    for call in calls: await call\n"
    "try: await asyncio.wait_for(each([fetch(1) for _ in range(20)]), 0.01)\nexcept TimeoutError: pass",
    "calls = [tools.work(n) for n in (0, -1, 0)]\ntry:\n    for call in calls: await call\nexcept ToolError: pass",
    "call = tools.work(1)\ncall.close()",
    "asyncio.gather(fetch(0), fetch(0))\nawait asyncio.sleep(0.3)",
]


@pytest.mark.parametrize("script", GIVEN_UP)
def test_work_that_was_given_up_leaves_the_script_its_value(script):
    result = tools.execute_sync(f"{PRELUDE}{script}\n'partial'")
    assert result.value == "partial", result.text


@pytest.mark.parametrize("script", GIVEN_UP[:4])
@pytest.mark.parametrize("call", ["tools.work(0)", "fetch(0)"])
def test_a_forgotten_call_beside_it_still_fails(script, call):
    assert "Missing await" in tools.execute_sync(f"{PRELUDE}kept = [{call}]\n{script}\n'partial'").text


@pytest.mark.parametrize(
    "script",
    [
        "asyncio.gather(fetch(1), fetch(2))\nawait tools.work(0)",
        "unread = asyncio.gather(fetch(1), fetch(2))\nawait tools.work(0)",
        "async def main():\n    asyncio.gather(fetch(1))\n    await tools.work(0)\nasyncio.run(main())",
        "await one.acquire()\nasyncio.create_task(limited(tools.work(0)))\nawait tools.work(0)",
    ],
)
def test_work_that_nothing_waits_for_and_that_does_not_finish_is_a_failure(script):
    assert "Missing await" in tools.execute_sync(f"{PRELUDE}{script}\n'sent'").text


@pytest.mark.parametrize(
    "script",
    [
        "if tools.work(1): pass",
        "while not fetch(1): pass",
        "x = 1 if len('a') and tools.work(1) else 2",
        "[n for n in [1] if tools.work(n)]",
        "x = str(tools.work(1)), len(fetch(1))",
        "print('got', tools.work(1))",
        "call = tools.work(1)\nif call > 0: print(f'{call}', call + 1)",
        "n: int = tools.work(1)\nawait tools.work(n=n)",
        "asyncio.gather(fetch(1), fetch(2))",
        "class Row: pass\ncall = tools.work(1)\nprint(call)",
        "c = tools.work(1)\nprint(c, [await c for c in []])",
    ],
)
def test_a_forgotten_await_is_caught_before_any_call(script):
    result = tools.execute_sync(f"{PRELUDE}await tools.work(0)\n{script}\n'done'")
    assert (result.error.kind, result.calls, "Missing await" in result.text) == ("validation", [], True)


@pytest.mark.parametrize(
    "script",
    [
        "call = tools.work(0)\nif call: print(call)\nawait call",
        "c = tools.work(0)\nprint(c)\nasync def later():\n    [c for c in []]\n    return await c\nawait later()",
        "def start():\n    global c\n    c = tools.work(0)\n    print(c)\nstart()\nawait c",
        "class Held:\n    c = tools.work(0)\n    print(c)\nawait Held.c",
        "await (None or tools.work(0))",
        "await (tools.work(0) if len('a') else fetch(0))",
        "async def str(call): return await call\nawait str(tools.work(0))",
        "both = asyncio.gather(fetch(0))\n(await both)[0]",
        "sum(n for n in [await tools.work(0)])",
    ],
)
def test_a_call_that_is_awaited_in_the_end_is_let_by(script):
    result = tools.execute_sync(PRELUDE + script)
    assert result.value == 0, result.text
