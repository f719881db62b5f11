"""A long list crosses in slices, which the script's process reads while the host packs the rest."""

import asyncio
import datetime
import threading
import time
import zoneinfo
from decimal import Decimal

import anyio
import pytest

from codetools import Limits, Tool, create_code_tools
from codetools_sandbox.host import packing
from codetools_sandbox.payloads import unpack

OSLO = datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
ROWS = [{"id": n, "name": f"row {n}", "pair": (n, None)} for n in range(6000)]


def giving(value, **options):
    async def rows():
        return value

    return create_code_tools([rows], **options)


@pytest.mark.parametrize("prelude", ["", "import asyncio\n"])
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        ROWS[:1000],
        [*ROWS, OSLO],
        [OSLO, *ROWS, OSLO],
        [*ROWS[:900], OSLO, *ROWS, Decimal("1.5")],
        [*ROWS, "x" * 3_000_000, *ROWS],
        ["put_together"] * 3000,
        [*range(5000), OSLO, *range(50_000)],
    ],
    ids=["rows", "shortest", "zone last", "zone first", "zone within", "a huge item", "a telling word", "mostly plain"],
)
def test_it_arrives_whole(prelude, rows, store):
    assert giving(rows, store=store).execute_sync(f"{prelude}await tools.rows()").value == rows


def test_it_arrives_under_trio():
    assert anyio.run(giving(ROWS).execute, "await tools.rows()", backend="trio").value == ROWS


def test_an_object_that_rows_share_is_sent_once():
    shared = {"text": "x" * 400_000}
    tools = giving([[n, shared] for n in range(20_000)], limits=Limits(max_transfer_mb=1))
    assert tools.execute_sync("rows = await tools.rows()\nrows[0][1] is rows[-1][1]").value is True


def test_gathered_lists_stay_apart_while_the_script_sleeps_and_cancels(store):
    async def numbers(start: int):
        return list(range(start, start + 30_000))

    script = """
import asyncio, time
tasks = [asyncio.create_task(tools.numbers(start=n)) for n in range(6)]
for _ in range(3):
    await asyncio.sleep(0.0001)
    time.sleep(0.002)
tasks[2].cancel()
del tasks[2]
[rows == list(range(rows[0], rows[0] + 30_000)) and rows[0] for rows in await asyncio.gather(*tasks)]"""
    assert create_code_tools([numbers], store=store).execute_sync(script).value == [0, 1, 3, 4, 5]


def test_a_late_item_that_cannot_cross_is_named_by_its_place(store):
    result = giving([*ROWS, threading.Lock()], store=store).execute_sync("await tools.rows()")
    assert "result[6000] is of type lock" in result.error.message


def test_the_slices_together_are_held_to_the_transfer_limit(store):
    result = giving(ROWS, store=store, limits=Limits(max_transfer_mb=0.1)).execute_sync("await tools.rows()")
    assert result.error.kind == "limit"
    assert "max_transfer_mb" in result.error.message


def test_a_retry_and_a_resume_get_the_whole_list_without_a_second_call(store):
    made = []

    async def rows():
        made.append(await asyncio.sleep(0))
        return ROWS

    tools = create_code_tools([rows, Tool(lambda: 1, name="pay", needs_approval=True)], store=store)
    failed = tools.execute_sync("(await tools.rows())[-1]['nope']")
    assert "pair" in failed.text
    assert tools.execute_sync("await tools.rows()", retry_of=failed.run_id).value == ROWS
    paused = tools.execute_sync("rows = await tools.rows()\nawait tools.pay()\nrows")
    assert tools.resume_sync(paused.run_id, {paused.pending[0].id: True}).value == ROWS
    assert len(made) == 2


def test_a_stored_list_takes_few_turns_of_a_busy_loop():
    offered = []

    async def main():
        packed = asyncio.create_task(packing.pack(list(range(400_000)), 2**30, offered.append, storable=True))
        while not packed.done():
            time.sleep(0.005)
            await asyncio.sleep(0)
        return packed.result()

    assert unpack(asyncio.run(main())) == list(range(400_000))
    assert 1 < len(offered) < 30
