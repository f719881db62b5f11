"""A run that is paused and resumed equals an unbroken one.

An unbroken run cannot be had twice where it reads the clock or races, so there are two oracles. A script with a settled
order is compared with a run that needs no approval. Any script at all sends all that it has seen with each call, so the
tools hold a record of the live run, from which the end of the replayed one must not differ.
"""

import asyncio
import itertools
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from codetools import Tool, create_code_tools
from codetools.runs.stores import MemoryStore
from codetools_sandbox.host import pool

PRELUDE = """
import asyncio, datetime, random, time, uuid
seen = []
class Thing:
    def __init__(self, n): self.n = n
async def call(tag, ms=0):
    try:
        return await tools.act(tag=tag, ms=ms, seen=seen)
    except ToolError as error:
        return str(error)
async def note(tag, ms, nap):
    await asyncio.sleep(nap / 1000)
    seen.append(await call(tag, ms))
"""
# A and B stand for a call's tag, and X and Y for milliseconds.
SETTLED = [
    "seen.append(await call(A, X))",
    "seen.append(await asyncio.gather(call(A, X), call(B, Y)))",
    "await asyncio.sleep(X / 1000)",
    "time.sleep(X / 1000)",
    "print(len(seen), await call(A))",
    "seen.append(list({f'word {n}' for n in range(X + 5)}))",
    "seen.append(list(await tools.words()))",
    "random.seed(A); seen.append(random.sample(range(99), 3))",
    "seen.append(await asyncio.wait_for(call(A, X), 100))",
]
UNSETTLED = [
    "seen.append((time.time(), time.monotonic(), time.perf_counter_ns(), datetime.datetime.now()))",
    "seen.append((random.random(), random.Random().random(), uuid.uuid4()))",
    "random.seed(); seen.append(random.random())",
    "seen.append([each.n for each in {Thing(n) for n in range(9)}] + [id(seen)])",
    "await asyncio.gather(note(A, X, Y), note(B, Y, X))",
    "for each in asyncio.as_completed([call(A, X), call(B, Y)]): seen.append(await each)",
    "tasks = [asyncio.create_task(each) for each in (call(A, X), call(B, Y))]\n"
    "done, _ = await asyncio.wait(tasks, return_when='FIRST_COMPLETED')\n"
    "seen.append([each.result() for each in done]); await asyncio.wait(tasks)",
    "try: seen.append(await asyncio.wait_for(call(A, X), Y / 1000))\nexcept TimeoutError: seen.append('late')",
    "task = asyncio.create_task(call(A, X)); await asyncio.sleep(Y / 1000); seen.append(task.done()); await task",
    "async with asyncio.TaskGroup() as group: group.create_task(note(A, X, 0)); group.create_task(note(B, 0, Y))",
]
CASES = settings(max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck))
milliseconds, pause_points = st.integers(0, 4), st.sets(st.integers(0, 11), min_size=2)
places = st.sampled_from(["memory", "sqlite"] * 6 + ["restart", "reused"])


@st.composite
def scripts(draw, pieces):
    lines, tags = [PRELUDE], itertools.count()
    for piece in draw(st.lists(st.sampled_from(pieces), min_size=2, max_size=6)):
        for mark, value in ("(A", next(tags)), ("(B", next(tags)):
            piece = piece.replace(mark, f"({value}")
        lines += f"X, Y = {draw(milliseconds)}, {draw(milliseconds)}", piece
    return "\n".join([*lines, "seen.append(await call(99))", "return seen"])


class World:
    def __init__(self, pause_at):
        self.calls, self._pause_at = [], pause_at

    async def act(self, tag: int, ms: int, seen: list[Any]) -> str:
        self.calls.append((tag, seen))
        await asyncio.sleep(ms / 1000)
        if tag % 5 == 4:
            raise ValueError(tag)
        return f"did {tag}"

    def tools(self, store, **options):
        act = Tool(self.act, needs_approval=lambda arguments: arguments["tag"] in self._pause_at)
        return create_code_tools(
            {"act": act, "words": lambda: set("a set of several words".split())}, store=store, **options
        )


@contextmanager
def store_in(place):
    with tempfile.TemporaryDirectory() as folder:
        yield MemoryStore() if place in ("memory", "reused") else Path(folder, "runs.db")


USED = """
import asyncio, random, time, uuid
await asyncio.gather(tools.words())
random.random(), uuid.uuid4(), id([]), time.time()
"""


def run_with_pauses(code, pause_at, place, one_by_one):
    world = World(pause_at | {99})
    with store_in(place) as store:
        reusing, result = world.tools(store, reuse_workers=True), None

        def tools():
            """A new wrapper, or else one whose next worker has already drawn numbers and read the clock."""
            if place == "reused" and result and result.pending[0].arguments["tag"] == 99:
                reusing.close()  # so that the last resume replays what a suspended worker did
            return reusing if place == "reused" and reusing.execute_sync(USED).ok else world.tools(store)

        result = tools().execute_sync(code)
        assert result.pending, result.text
        while result.pending:
            if place == "restart" and result.pending[0].arguments["tag"] == 99:
                pool.shared.close()  # the next worker comes from a new interpreter, with other addresses
            decided = {call.id: True for call in result.pending[-1 if one_by_one else 0 :]}
            result = tools().resume_sync(result.run_id, decided)
            assert not result.error, result.text
    return result, world.calls


@seed(2718)
@CASES
@given(scripts(SETTLED), pause_points, places, st.booleans())
def test_a_script_with_a_settled_order_gives_what_it_gives_unbroken(code, pause_at, place, one_by_one):
    result, calls = run_with_pauses(code, pause_at, place, one_by_one)
    world = World(())
    unbroken = world.tools(None).execute_sync(code)
    assert (result.value, result.stdout, sorted(calls)) == (unbroken.value, unbroken.stdout, sorted(world.calls))
    assert [(call.arguments, call.status) for call in result.calls] == [
        (call.arguments, call.status) for call in unbroken.calls
    ]


@pytest.mark.long
@seed(2718)
@settings(CASES, max_examples=80)
@given(scripts(SETTLED + UNSETTLED * 2), pause_points, places, st.booleans())
def test_a_replay_sees_the_clock_the_dice_and_the_races_as_the_live_run_did(code, pause_at, place, one_by_one):
    result, calls = run_with_pauses(code, pause_at, place, one_by_one)
    tags = [tag for tag, _ in calls]
    assert len(tags) == len(set(tags))
    assert tags[-1] == 99
    for _, seen in calls:
        assert result.value[: len(seen)] == seen
