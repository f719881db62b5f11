"""The reads of a retry that continues two failed runs, since one was stopped before it repeated the other."""

import asyncio
from random import Random

import pytest

from codetools import Tool
from security.fuzzing import LONG_RUN
from support.effects import Shop

READ, WRITE, OTHER, FAIL = "await tools.read()", "await tools.write(1)", "await tools.write(2)", "1 / 0"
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


@pytest.mark.parametrize("in_a_tool", [False, True])
@pytest.mark.parametrize(
    "conversation",
    [
        [([READ, WRITE, FAIL], None), ([APPEND], None), ([APPEND, WRITE], None), ([APPEND, WRITE], 2)],
        [([APPEND, WRITE, FAIL], None), ([APPEND, WRITE, FAIL], None), ([APPEND, WRITE, FAIL], 1)],
        [([APPEND, WRITE, FAIL], None), ([APPEND, FAIL], None), ([APPEND, WRITE], 1), ([APPEND, WRITE], 2)],
        [
            ([READ, OTHER, FAIL], None),
            ([APPEND], None),
            ([WRITE, READ, FAIL], None),
            ([READ, OTHER, "await tools.append_to('')", FAIL], 0),
            ([WRITE], 3),
            ([APPEND], 4),
        ],
    ],
)
def test_a_retry_gets_the_read_that_its_append_came_from(store, in_a_tool, conversation):
    assert hold(conversation, store, in_a_tool=in_a_tool)[-1] == []


def test_a_refusal_is_repeated_when_the_tools_call_is(store):
    failed = [([APPEND, FAIL], None), ([APPEND, WRITE, FAIL], None), ([WRITE], 0)]
    made = hold([*failed, ([APPEND, APPEND], 1), ([APPEND], None)], store, in_a_tool=True)
    assert made == [["A"], ["AA", 1], [], [], ["AAA"]]


def test_a_write_from_one_of_two_results_is_refused_until_its_arguments_are_literals(shop, store):
    stock = [5]
    chat = shop.tools(Tool(lambda: stock[0], name="stock", read_only=True), store=store).session()
    chat.execute_sync("await tools.stock()\nawait tools.write(0)\n1 / 0")
    stock[0] = 7
    stopped = chat.execute_sync("await tools.write(await tools.stock())\nawait tools.write(0)")
    refused = chat.execute_sync("n = await tools.stock()\nawait tools.write(n)", retry_of=stopped.run_id)
    assert 'an earlier run made write(n=7, note=""), and had another result for stock()' in refused.text
    literal = chat.execute_sync("await tools.write(7)\nawait tools.write(8)", retry_of=refused.run_id)
    assert "with no new call, for: 1 of the 2 calls to write." in literal.text
    assert shop.made == [0, 7, 8]


@pytest.mark.parametrize("seed", range(LONG_RUN or 4))
def test_a_script_that_is_sent_again_appends_no_more_and_a_tool_makes_no_difference(seed):
    choose, conversation = Random(seed), []
    for turn in range(6):
        lines = choose.choices([READ, WRITE, OTHER, APPEND], k=choose.randint(1, 3))
        conversation += [([*lines, FAIL], choose.choice([None, choose.randint(0, 2 * turn)]))]
        conversation += [([*lines, FAIL], 2 * turn)]
    made = hold(conversation, None, in_a_tool=False)
    for (lines, _), first, second in zip(conversation[::2], made[::2], made[1::2], strict=True):
        assert sum(type(each) is str for each in first + second) <= lines.count(APPEND)
    assert hold(conversation, None, in_a_tool=True) == made
