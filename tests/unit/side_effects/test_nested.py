"""The scripts that a tool runs under keys or for owners, when the tool's call is made again."""

import pytest

from codetools import CallContext, Tool
from support.effects import all_of


def twice(tools, code):
    """Run a script that fails, and retry it."""
    failed = tools.execute_sync(code)
    assert not failed.ok
    return tools.execute_sync(code, retry_of=failed.run_id)


@pytest.mark.parametrize("code", ["await tools.write(1)", "await tools.refund(1)"])
def test_a_keyed_script_that_is_taken_up_keeps_its_write_from_the_next(shop, store, code):
    results = []

    async def bill() -> None:
        is_first = not results
        results[:] = [await tools.execute(code, idempotency_key="january")]
        if is_first:
            raise ValueError("The calendar is down.")
        results.append(await tools.execute(code, idempotency_key="february"))

    tools = shop.tools(bill, store=store)
    assert twice(tools, "await tools.bill()").ok
    assert [tools.resume_sync(each.run_id, all_of(each)).ok for each in results] == [True, True]
    assert len(shop.made) == 2


@pytest.mark.parametrize("differs", [False, True])
def test_a_paused_script_is_ended_if_the_next_attempt_sends_it_under_another_key(shop, store, differs):
    paused = []

    async def month_end(context: CallContext) -> None:
        inputs = {"request": context.call_id * differs}
        paused.append(await tools.execute("await tools.refund(1)", inputs=inputs, idempotency_key=context.call_id))
        raise ValueError("It awaits approval.")

    tools = shop.tools(month_end, store=store)
    twice(tools, "await tools.month_end()")
    assert [tools.resume_sync(each.run_id, all_of(each)).ok for each in paused] == [False, True]
    assert shop.made == ["refund 1"]


def test_a_paused_script_stays_if_the_next_attempt_comes_to_its_key(shop, store):
    paused = []

    async def month_end() -> None:
        await tools.execute("await tools.write(1)")
        paused.append(await tools.execute("await tools.refund(1)", idempotency_key="refund"))
        raise ValueError("It awaits approval.")

    tools = shop.tools(month_end, store=store)
    twice(tools, "await tools.month_end()")
    assert tools.resume_sync(paused[0].run_id, all_of(paused[0])).ok
    assert shop.made == [1, "refund 1"]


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
