"""The reads of a retry that continues two failed runs, because one was stopped before it repeated the other."""

import asyncio
import os
from random import Random

import pytest

from codetools import Tool
from support.effects import Shop

READ, WRITE, FAIL = "await tools.read()", "await tools.write(1)", "1 / 0"
APPEND = f"await tools.append_to({READ})"


def hold(conversation, store, *, in_a_tool):
    """Send each script as a retry of the one with its index, if it has one, and return what each made.

    A tool holds the conversation twice, since its call fails and is retried.
    """
    shop, page, attempts = Shop(), [""], []

    def read() -> str:
        return page[-1]

    def append_to(text: str) -> None:
        page.append(text + "A")
        shop.made.append(page[-1])

    async def talk() -> None:
        run_ids, made = {}, []
        for index, (lines, retried) in enumerate(conversation):
            before = len(shop.made)
            result = await chat.execute("\n".join(lines), retry_of=run_ids.get(retried))
            run_ids[index] = None if result.ok else result.run_id
            made.append(shop.made[before:])
        attempts.append(made)
        assert not in_a_tool

    with shop.tools(talk, append_to, Tool(read, read_only=True), store=store) as tools:
        chat = tools.session()
        if in_a_tool:
            tools.execute_sync("await tools.talk()", retry_of=tools.execute_sync("await tools.talk()").run_id)
            assert attempts[1] == [[]] * len(conversation)
        else:
            asyncio.run(talk())
    return attempts[0]


@pytest.mark.parametrize("in_a_tool", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "stopped_retries", "corrected", "then"),
    [
        ([WRITE, APPEND], [READ], 1, [APPEND, WRITE], []),
        ([WRITE, READ], [APPEND], 1, [APPEND], []),
        ([WRITE, READ], [APPEND], 1, [APPEND, APPEND], ["AA"]),
        ([READ, READ], [WRITE, READ, APPEND], 0, [WRITE, READ, APPEND], []),
    ],
)
def test_an_append_of_either_run_is_not_made_again(store, in_a_tool, first, second, stopped_retries, corrected, then):
    conversation = [([*first, FAIL], None), ([*second, FAIL], None), ([WRITE], stopped_retries), (corrected, 2)]
    assert hold(conversation, store, in_a_tool=in_a_tool)[2:] == [[], then]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CODETOOLS_FUZZ_CASES", 4))))
def test_a_conversation_makes_the_same_writes_within_a_tool(seed):
    choose = Random(seed)
    steps = [READ, WRITE, "await tools.write(2)", APPEND]
    scripts = [choose.choices(steps, k=choose.randint(1, 3)) + [FAIL] * (choose.random() < 0.7) for _ in range(7)]
    conversation = [(lines, choose.choice([None, choose.randint(0, index)])) for index, lines in enumerate(scripts)]
    assert hold(conversation, None, in_a_tool=True) == hold(conversation, None, in_a_tool=False)
