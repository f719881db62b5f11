"""The scripts that a tool runs under keys or for owners, when the tool's call is made again."""

import asyncio
from contextvars import Context

import pytest

from codetools import CallContext, Tool, ToolError
from codetools.api.replies import answer
from codetools.api.wrapper import scope_of
from codetools.execution import nested
from support.effects import all_of


def twice(tools, code):
    """Run a script that fails, and retry it."""
    failed = tools.execute_sync(code)
    assert not failed.ok
    return tools.execute_sync(code, retry_of=failed.run_id)


@pytest.mark.parametrize("code", ["await tools.write(1)", "await tools.refund(1)"])
@pytest.mark.parametrize("then", [["january", "february"], ["february", "january"], ["february"]])
def test_each_of_a_tools_own_keys_is_a_job_of_its_own(shop, store, code, then):
    results, rounds = {}, iter([["january"], [], then])

    async def bill() -> None:
        await tools.execute("await tools.write(0)")
        for month in next(rounds):
            results[month] = await tools.execute(code, idempotency_key=month)
        raise ValueError("The calendar is down.")

    tools = shop.tools(bill, store=store)
    tools.execute_sync("await tools.bill()", retry_of=twice(tools, "await tools.bill()").run_id)
    assert [tools.resume_sync(each.run_id, all_of(each)).ok for each in results.values()] == [True, True]
    assert len(shop.made) == 3


@pytest.mark.parametrize(
    ("ids", "writes"),
    [
        pytest.param("ab", 1, id="a new id"),
        pytest.param("aa", 1, id="entered again"),
        pytest.param("aab", 2, id="both"),
    ],
)
def test_an_sdks_call_belongs_to_the_tool_whatever_its_id(shop, store, ids, writes):
    rounds = iter([ids[:1], ids[1:]])

    async def delegate() -> None:
        for each in next(rounds):
            await answer(scope_of(tools), "execute_tools", {"code": "await tools.write(1)"}, key=each)
        raise ValueError("The agent gave up.")

    tools = shop.tools(delegate, store=store)
    twice(tools, "await tools.delegate()")
    assert shop.made == [1] * writes


def test_a_write_stays_in_doubt_after_an_sdk_has_entered_its_call_again(shop, store):
    rounds = iter(["a", "ab"])

    def charge() -> None:
        shop.made.append("charge")
        raise ToolError("It timed out.", kind="unknown")

    async def delegate() -> None:
        for each in next(rounds):
            await answer(scope_of(tools), "execute_tools", {"code": "await tools.charge()"}, key=each)
        raise ValueError("The agent gave up.")

    tools = shop.tools(charge, delegate, store=store)
    twice(tools, "await tools.delegate()")
    assert shop.made == ["charge"]


@pytest.mark.parametrize("how", ["retried inside", "retried outside", "resumed", "resumed elsewhere"])
def test_siblings_identical_writes_have_two_keys_and_the_next_attempt_repeats_neither(shop, tmp_path, how):
    keys, runs, credit = [], [], "await tools.credit()"

    async def settle() -> None:
        if runs:
            assert [(await tools.execute(credit)).ok for _ in range(2)] == [True, True]
        elif how.startswith("resumed"):
            runs.extend([await tools.execute(f"await tools.refund({n})\n{credit}") for n in range(2)])
        else:
            runs.append(await tools.execute("1 / 0"))
            if how == "retried inside":
                await tools.execute(credit, retry_of=runs[0].run_id)
            await tools.execute(credit)
        raise ValueError("The ledger is down.")

    def note_key(context: CallContext) -> None:
        keys.append(context.key)

    tools, other = (shop.tools(Tool(note_key, name="credit"), settle, store=tmp_path / "runs.db") for _ in range(2))
    failed = tools.execute_sync("await tools.settle()")
    for each in runs if how.startswith("resumed") else ():
        if how == "resumed elsewhere":
            nested._attempts.clear()
        assert (other if how == "resumed elsewhere" else tools).resume_sync(each.run_id, all_of(each)).ok
    if how == "retried outside":
        assert other.execute_sync(credit, retry_of=runs[0].run_id).ok
    assert len(set(keys)) == 2
    assert "ledger is down" in tools.execute_sync("await tools.settle()", retry_of=failed.run_id).text
    assert len(keys) == 2


@pytest.mark.parametrize("then", [["bob", "alice"], ["aaron", "alice", "bob"]])
def test_each_owners_write_is_made_once_under_its_own_key_in_any_order(shop, store, then):
    keys, rounds = [], iter([["alice", "bob"], then])

    def invoice(context: CallContext) -> None:
        keys.append((context.owner, context.key))

    async def invoice_all() -> None:
        for owner in next(rounds):
            assert (await tools.scoped(owner).execute("await tools.invoice()")).ok
        raise ValueError("The ledger is down.")

    tools = shop.tools(Tool(invoice), invoice_all, store=store)
    twice(tools, "await tools.invoice_all()")
    assert sorted(owner for owner, _ in keys) == sorted(then)
    assert len({key for _, key in keys}) == len(then)


def with_tickets(shop, store, tool):
    def ticket() -> int:
        shop.made.append("ticket")
        return shop.made.count("ticket")

    return shop.tools(ticket, tool, store=store)


def test_siblings_that_retry_at_the_same_time_keep_their_own_writes(shop, store):
    numbers = []

    async def job() -> int:
        result = await tools.execute("1 / 0")
        result = await tools.execute("await tools.ticket()\n1 / 0", retry_of=result.run_id)
        return (await tools.execute("await tools.ticket()", retry_of=result.run_id)).value

    async def both() -> None:
        numbers.append(sorted(await asyncio.gather(job(), job())))
        raise ValueError("The board is down.")

    tools = with_tickets(shop, store, both)
    tools.execute_sync("await tools.both()")
    assert (numbers, shop.made) == ([[1, 2]], ["ticket"] * 2)


def test_a_script_that_the_tool_resumes_is_still_a_sibling(shop, store):
    numbers = []

    async def settle() -> None:
        first = await tools.execute("await tools.refund(1)\nawait tools.ticket()")
        first = await tools.resume(first.run_id, all_of(first))
        numbers.append([first.value, (await tools.execute("await tools.ticket()")).value])
        raise ValueError("The board is down.")

    tools = with_tickets(shop, store, settle)
    twice(tools, "await tools.settle()")
    assert (numbers, shop.made) == ([[1, 2]] * 2, ["refund 1", "ticket", "ticket"])


def test_a_retry_from_outside_the_running_tool_is_a_sibling_and_is_not_ended(shop, store):
    retries = []

    async def settle() -> int:
        failed = await tools.execute("1 / 0")
        retry = tools.execute("await tools.ticket()\nawait tools.refund(1)", retry_of=failed.run_id)
        retries.append(await asyncio.create_task(retry, context=Context()))
        return (await tools.execute("await tools.ticket()")).value

    tools = with_tickets(shop, store, settle)
    assert tools.execute_sync("await tools.settle()").value == 2
    assert tools.resume_sync(retries[0].run_id, all_of(retries[0])).value == "refunded 1"


def test_a_sibling_sends_an_idempotent_write_in_doubt_under_the_same_key(shop, store):
    def charge(context: CallContext) -> None:
        shop.made.append(context.key)
        raise ToolError("It timed out.", kind="unknown")

    async def bill() -> None:
        for _ in range(2):
            await tools.execute("await tools.charge()")
        raise ValueError("It was not paid.")

    tools = shop.tools(Tool(charge, idempotent=True), bill, store=store)
    twice(tools, "await tools.bill()")
    assert shop.made == shop.made[:1] * 4


def test_a_siblings_retry_does_not_take_back_a_slot_that_another_has_freed(shop, store):
    failed_once, may_go_on = asyncio.Event(), asyncio.Event()

    def charge() -> None:
        shop.made.append("charge")
        if len(shop.made) == 1:
            raise ToolError("It was declined.")

    async def hold() -> None:
        failed_once.set()
        await may_go_on.wait()

    async def bill() -> None:
        code = "try: await tools.charge()\nexcept ToolError:\n    await tools.hold()\n    await tools.charge()\n1 / 0"
        first = asyncio.create_task(tools.execute(code))
        await failed_once.wait()
        await tools.execute("1", retry_of=(await tools.execute("1 / 0")).run_id)
        may_go_on.set()
        assert (await tools.execute("await tools.charge()", retry_of=(await first).run_id)).ok

    tools = shop.tools(charge, Tool(hold, read_only=True), bill, store=store)
    assert asyncio.run(tools.execute("await tools.bill()")).ok
    assert shop.made == ["charge"] * 2


def test_a_retry_finds_the_write_that_its_script_stopped_waiting_for(shop, store):
    async def ping() -> int:
        shop.made.append("ping")
        await asyncio.sleep(0.5)
        return len(shop.made)

    async def check() -> int:
        failed = await tools.execute("import asyncio\nawait asyncio.wait_for(tools.ping(), 0.05)")
        await tools.execute("await tools.ping()")
        return (await tools.execute("await tools.ping()", retry_of=failed.run_id)).value

    tools = shop.tools(ping, check, store=store)
    assert (tools.execute_sync("await tools.check()").value, len(shop.made)) == (1, 2)


def test_an_sdks_paused_run_stays_for_it_to_come_back_to(shop, store):
    replies = []

    async def delegate() -> None:
        await tools.execute("await tools.write(1)")
        replies.append(await answer(scope_of(tools), "execute_tools", {"code": "await tools.refund(1)"}, key="a"))
        raise ValueError("It awaits approval.")

    tools = shop.tools(delegate, store=store)
    twice(tools, "await tools.delegate()")
    assert tools.resume_sync(replies[1].run_id, all_of(replies[1].result)).ok
    assert shop.made == [1, "refund 1"]


def test_a_script_repeats_nothing_of_the_earlier_attempts_run_that_the_tool_has_resumed(shop, store):
    paused = []

    async def settle() -> None:
        for each in paused:
            await tools.resume(each.run_id, all_of(each))
        paused.append(await tools.execute("await tools.ticket()\nawait tools.refund(1)"))
        raise ValueError("It awaits approval.")

    tools = with_tickets(shop, store, settle)
    twice(tools, "await tools.settle()")
    assert (paused[1].ok, shop.made) == (True, ["ticket", "refund 1"])
