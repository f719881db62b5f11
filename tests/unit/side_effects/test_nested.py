"""The scripts that a tool runs under keys or for owners, when the tool's call is made again."""

import asyncio
import gc
import os
import re
from contextvars import Context
from functools import partial
from random import Random

import pytest

from codetools import CallContext, Tool, ToolError
from codetools.api.replies import answer
from codetools.api.wrapper import scope_of
from codetools.execution import nested
from codetools.runs.stores import MemoryStore
from security.fuzzing import LONG_RUN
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


MISHAPS = {
    "fails before": "1 / 0",
    "is declined": "await tools.decline()\nawait tools.credit()",
    "fails after": "await tools.credit()\n1 / 0",
    "stops waiting": "import asyncio\nawait asyncio.wait_for(tools.credit(), 0.001)\n1 / 0",
    "pauses before": "await tools.refund({job})\nawait tools.credit()\n1 / 0",
    "pauses after": "await tools.credit()\nawait tools.refund({job})\n1 / 0",
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("CODETOOLS_FUZZ_CASES", 8))))
def test_each_job_of_a_tool_writes_once_under_its_own_key_whatever_befalls_its_scripts(shop, store, seed):
    """Four jobs make the same write. They go on side by side, in the tool and then outside it."""
    random = Random(seed)
    keys, declined, results = [], set(), {}
    plans = [[*random.choices(list(MISHAPS.values()), k=3), "await tools.credit()"] for _ in range(4)]

    async def credit(context: CallContext) -> int:
        await asyncio.sleep(random.random() / 50)
        if context.run_id in declined:
            raise ToolError("It was declined.")
        keys.append(context.key)
        return len(keys)

    def decline(context: CallContext) -> None:
        declined.add(context.run_id)

    async def step(job):
        last = results.get(job)
        if last and last.pending:
            results[job] = await tools.resume(last.run_id, all_of(last))
        elif plans[job]:
            results[job] = await tools.execute(plans[job].pop(0).format(job=job), retry_of=last and last.run_id)

    async def some_steps():
        await asyncio.gather(*map(step, random.sample(range(4), random.randint(1, 4))))

    async def settle() -> list[int]:
        if results:
            return [(await tools.execute("await tools.credit()")).value for _ in range(4)]
        while len(results) < 4 or random.random() < 0.7:
            await some_steps()
        raise ValueError("The ledger is down.")

    async def host():
        failed = await tools.execute("await tools.settle()")
        while any(plans):
            await some_steps()
        return await tools.execute("await tools.settle()", retry_of=failed.run_id)

    tools = shop.tools(Tool(credit), Tool(decline, read_only=True), settle, store=store)
    assert sorted(asyncio.run(host()).value) == [1, 2, 3, 4]
    assert sorted(each.value for each in results.values()) == [1, 2, 3, 4]
    assert len(keys) == len(set(keys)) == 4


def with_credits(shop, store, tool):
    def credit(context: CallContext) -> None:
        shop.made.append(context.key)

    return shop.tools(Tool(credit), tool, store=store)


@pytest.mark.parametrize("then", ["a sibling is replayed", "its kept worker goes on", "the tool goes on"])
def test_a_write_that_another_process_has_made_keeps_its_slot(shop, tmp_path, monkeypatch, then):
    def approve_elsewhere(paused):
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr(nested, "_slots", {})
            assert Context().run(other.resume_sync, paused.run_id, all_of(paused)).ok

    def settle() -> None:
        if paused:
            assert [tools.execute_sync("await tools.credit()").ok for _ in range(2)] == [True, True]
            return
        for orders in ([1], [2, 3] if "kept" in then else [2]):
            paused.append(tools.execute_sync(f"for n in {orders}: await tools.refund(n)\nawait tools.credit()"))
        if "kept" in then:  # as it is from a run's second pause on
            paused[1] = tools.resume_sync(paused[1].run_id, all_of(paused[1]))
        approve_elsewhere(paused[0])
        if then == "the tool goes on":
            tools.execute_sync("await tools.credit()")
        raise ValueError("The ledger is down.")

    paused = []
    tools, other = (with_credits(shop, tmp_path / "runs.db", settle) for _ in range(2))
    failed = tools.execute_sync("await tools.settle()")
    assert "ledger is down" in failed.text
    if then != "the tool goes on":
        assert tools.resume_sync(paused[1].run_id, all_of(paused[1])).ok
    assert tools.execute_sync("await tools.settle()", retry_of=failed.run_id).ok
    keys = [each for each in shop.made if not each.startswith("refund")]
    assert len(keys) == len(set(keys)) == 2


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_write_in_doubt_refuses_a_siblings_until_again_is_sent(shop, store, is_retry):
    def charge(context: CallContext) -> None:
        shop.made.append(context.key)
        if len(shop.made) == 1:
            raise ToolError("It timed out.", kind="unknown")

    async def bill() -> list[bool]:
        code = "await tools.charge()"
        doubtful, refused = [await tools.execute(code) for _ in range(2)]
        assert doubtful.calls[0].id in refused.text
        forced = await tools.execute(code, retry_of=doubtful.run_id if is_retry else None, again=["charge"])
        return [each.ok for each in (doubtful, refused, forced, await tools.execute(code))]

    tools = shop.tools(Tool(charge), bill, store=store)
    assert tools.execute_sync("await tools.bill()").value == [False, False, True, True]
    assert len(shop.made) == len(set(shop.made)) == 3


def test_a_retry_of_an_earlier_attempts_script_holds_its_slots_in_this_one(shop, store):
    failed = []

    async def settle() -> None:
        for retry_of in (failed[0].run_id, None) if failed else ():
            assert (await tools.execute("await tools.credit()", retry_of=retry_of)).ok
        failed.append(await tools.execute("1 / 0"))
        raise ValueError("The ledger is down.")

    tools = with_credits(shop, store, settle)
    third = tools.execute_sync("await tools.settle()", retry_of=twice(tools, "await tools.settle()").run_id)
    assert "ledger is down" in third.text
    assert len(shop.made) == len(set(shop.made)) == 2


def test_a_tool_that_retries_only_its_failed_job_is_given_nothing_of_another(shop, store):
    page, failed = [""], []

    def read() -> str:
        return page[0]

    def save(text: str) -> None:
        page[0] = text

    async def batch() -> int:
        job = "await tools.save(await tools.read() + {!r})\nawait tools.write(1)".format
        if failed:
            return (await tools.execute(job("B"), retry_of=failed[0].run_id)).value
        await tools.execute(job("A"))
        failed.append(await tools.execute("1 / 0"))
        raise ValueError("A job failed.")

    tools = shop.tools(Tool(read, read_only=True), save, batch, store=store)
    assert (twice(tools, "await tools.batch()").value, page) == (2, ["AB"])


def test_a_late_retry_is_refused_a_later_attempts_write_and_leaves_its_pause(shop, store):
    results, codes = [], iter(["1 / 0", "await tools.write(1)\nawait tools.refund(1)"])

    async def settle() -> None:
        results.append(await tools.execute(next(codes)))
        raise ValueError("The ledger is down.")

    tools = shop.tools(settle, store=store)
    twice(tools, "await tools.settle()")
    assert results[1].calls[0].id in tools.execute_sync("await tools.write(1)", retry_of=results[0].run_id).text
    assert tools.resume_sync(results[1].run_id, all_of(results[1])).ok
    assert shop.made == [1, "refund 1"]


def test_two_attempts_paused_runs_under_an_sdks_keys_make_their_write_once(shop, store):
    paused, keys = [], iter("ab")

    async def delegate() -> None:
        key = next(keys)
        reply = await answer(scope_of(tools), "execute_tools", {"code": f"{key} = await tools.refund(1)"}, key=key)
        paused.append(reply.result)
        raise ValueError("It awaits approval.")

    tools = shop.tools(delegate, store=store)
    twice(tools, "await tools.delegate()")
    assert [tools.resume_sync(each.run_id, all_of(each)).ok for each in reversed(paused)] == [True, False]
    assert shop.made == ["refund 1"]


def test_a_retry_comes_to_its_write_although_a_lower_slot_has_been_freed(shop, store):
    async def settle() -> str:
        code = "await tools.refund(1)"
        first = await tools.execute(code)
        await tools.resume(first.run_id, all_of(first, False))
        second = await tools.execute(code)
        retry = await tools.execute(f"{code}\n1 / 0", retry_of=first.run_id)
        await tools.resume(retry.run_id, all_of(retry))
        await tools.resume(second.run_id, all_of(second, False))
        return (await tools.execute(code, retry_of=first.run_id)).value

    tools = shop.tools(settle, store=store)
    assert (tools.execute_sync("await tools.settle()").value, shop.made) == ("refunded 1", ["refund 1"])


def test_a_retry_takes_the_lowest_slot_when_its_line_has_written_nothing(shop, store):
    denied = []

    async def settle() -> str:
        code = "await tools.refund(1)"
        if denied:
            return (await tools.execute(code)).value
        for each in [await tools.execute(code) for _ in range(2)]:
            denied.append(await tools.resume(each.run_id, all_of(each, False)))
        retry = await tools.execute(code, retry_of=denied[1].run_id)
        await tools.resume(retry.run_id, all_of(retry))
        raise ValueError("The ledger is down.")

    tools = shop.tools(settle, store=store)
    assert (twice(tools, "await tools.settle()").value, shop.made) == ("refunded 1", ["refund 1"])


def test_an_idempotent_write_keeps_its_key_in_a_retry_after_a_sibling_has_sent_it(shop, store):
    def charge(context: CallContext) -> None:
        shop.made.append(context.key)
        if len(shop.made) == 1:
            raise ToolError("It timed out.", kind="unknown")

    async def bill() -> None:
        doubtful, _ = [await tools.execute("await tools.charge()") for _ in range(2)]
        await tools.execute("await tools.charge()", retry_of=doubtful.run_id)

    tools = shop.tools(Tool(charge, idempotent=True), bill, store=store)
    assert tools.execute_sync("await tools.bill()").ok
    assert shop.made == shop.made[:1] * 3


def test_two_wrappers_writes_have_two_keys_after_the_tool_has_returned(shop):
    failed = []

    async def settle() -> None:
        await tools.execute("await tools.credit()")
        failed.append(await other.execute("1 / 0"))

    tools, other = (with_credits(shop, None, settle) for _ in range(2))
    tools.execute_sync("await tools.settle()")
    gc.collect()
    other.execute_sync("await tools.credit()", retry_of=failed[0].run_id)
    assert len(set(shop.made)) == 2


def test_the_memory_store_keeps_the_list_of_a_calls_runs_past_max_runs(shop):
    async def settle() -> None:
        await chat.execute("await tools.write(1)")
        raise ValueError("The ledger is down.")

    tools = shop.tools(settle, store=MemoryStore(max_runs=2))
    chat = tools.session()
    failed = tools.execute_sync("await tools.settle()")
    for _ in range(4):
        tools.execute_sync("1")
    tools.execute_sync("await tools.settle()", retry_of=failed.run_id)
    assert shop.made == [1]


def test_a_retry_is_not_sent_on_to_a_later_sibling_that_continues_its_run(shop, store):
    failed = []

    async def settle() -> int:
        failed.append(await tools.execute("await tools.write(2)\n1 / 0" if failed else "1 / 0"))
        if len(failed) == 1:
            raise ValueError("The ledger is down.")
        await tools.execute("await tools.write(2)\nawait tools.refund(1)", retry_of=failed[1].run_id)
        return (await tools.execute("await tools.write(1)", retry_of=failed[0].run_id)).value

    tools = shop.tools(settle, store=store)
    assert (twice(tools, "await tools.settle()").value, shop.made) == (2, [2, 1])


@pytest.mark.parametrize("names", ["failed", "stopped"])
@pytest.mark.parametrize("after_an_earlier_attempt", [False, True])
def test_a_tools_script_that_forgets_retry_of_is_stopped_and_then_reuses_both_scripts_writes(
    shop, store, names, after_an_earlier_attempt
):
    earlier, code = [], "[await tools.write(2), await tools.write(1)]"

    async def delegate() -> list[int]:
        if after_an_earlier_attempt and not earlier:
            earlier.append((await chat.execute("1 / 0")).run_id)
            raise ValueError("The model is down.")
        runs = {"failed": await chat.execute("await tools.write(1)\n1 / 0", retry_of="".join(earlier))}
        runs["stopped"] = await chat.execute(code)
        return (await chat.execute(code, retry_of=runs[names].run_id)).value

    tools = shop.tools(delegate, store=store)
    chat = tools.session()
    run = partial(twice, tools) if after_an_earlier_attempt else tools.execute_sync
    assert (run("await tools.delegate()").value, shop.made) == ([2, 1], [1, 2])


def test_a_retry_that_an_attempt_has_sent_holds_its_slots_there_after_a_restart(shop, tmp_path, monkeypatch):
    runs = []

    async def batch() -> None:
        if runs:
            await tools.execute("await tools.credit()", retry_of=runs[0].run_id)
        runs.append(await tools.execute("await tools.refund(1)\nawait tools.credit()" if runs else "1 / 0"))
        raise ValueError("A job is unfinished.")

    tools, restarted = (with_credits(shop, tmp_path / "runs.db", batch) for _ in range(2))
    twice(tools, "await tools.batch()")
    monkeypatch.setattr(nested, "_slots", {})
    assert restarted.resume_sync(runs[1].run_id, all_of(runs[1])).ok
    assert len(set(shop.made)) == 3


async def as_told(chat, code):
    """Send a script, and send it again with the id that its reply names if it is stopped."""
    result = await chat.execute(code)
    if named := re.search(r'send the script again with retry_of="(\w+)"', result.text):
        return await chat.execute(code, retry_of=named[1])
    return result


@pytest.mark.parametrize("within_a_call", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("first", ["await tools.read()", "await tools.write(1)"])
def test_a_forgotten_retry_of_repeats_nothing_when_the_failed_script_belongs_elsewhere(
    shop, store, within_a_call, first
):
    page, job = [""], "await tools.write(1)\nawait tools.save(await tools.read() + 'A')\n"

    async def turn(number: int) -> None:
        if number == 0:
            await chat.execute(first)
            await chat.execute(job + "1 / 0")
            return
        await chat.execute("await tools.read()")
        stopped = await chat.execute(job)
        assert "was stopped" in (await chat.execute(job, retry_of=stopped.run_id)).text
        assert (await as_told(chat, job)).ok

    def read() -> str:
        return page[-1]

    def save(text: str) -> None:
        page.append(text)

    tools = shop.tools(turn, save, Tool(read, read_only=True), store=store)
    chat = tools.session()
    for number, is_nested in enumerate(within_a_call):
        if is_nested:
            assert tools.execute_sync(f"await tools.turn({number})").ok
        else:
            asyncio.run(turn(number))
    assert (page, shop.made) == (["", "A"], [1] * (1 + ("write" in first)))


def test_a_script_that_cannot_join_the_failed_run_is_told_to_leave_out_its_own_writes(shop, store):
    async def delegate() -> list[str]:
        code = "await tools.write(2)\nawait tools.write(1)"
        return [(await chat.execute(code, retry_of=named)).text for named in (None, failed.run_id)]

    tools = shop.tools(delegate, store=store)
    chat = tools.session()
    failed = chat.execute_sync("await tools.write(1)\n1 / 0")
    stopped, unheeded = tools.execute_sync("await tools.delegate()").value
    assert f'retry_of="{failed.run_id}", and without the writes that this run has made' in stopped
    assert "was stopped before write(" in unheeded
    assert shop.made == [1, 2]


@pytest.mark.parametrize("fails_within_the_call", [False, True])
def test_a_forgotten_retry_of_is_stopped_again_when_the_call_is_made_again(shop, store, fails_within_the_call):
    job, made = "await tools.write(1)\nawait tools.write(2)\n", []

    async def delegate() -> None:
        if fails_within_the_call:
            await chat.execute(job + "1 / 0")
        results = [await as_told(chat, code) for code in (job, "await tools.write(2)", "await tools.write(1)")]
        made.append(([each.ok for each in results], shop.made[:]))
        raise ValueError("The model is down.")

    tools = shop.tools(delegate, store=store)
    chat = tools.session()
    if not fails_within_the_call:
        chat.execute_sync(job + "1 / 0")
    twice(tools, "await tools.delegate()")
    assert made[0] == made[1] == ([True] * 3, shop.made)
    assert shop.made[:2] == [1, 2]


def test_an_earlier_attempts_failures_stop_no_script_that_they_did_not_stop_then(shop, store):
    scripts = ["await tools.write(2)\n1 / 0", "await tools.write(1)", "await tools.write(1)\n1 / 0"]
    outcomes = []

    async def delegate() -> None:
        results = [await chat.execute(code) for code in scripts]
        outcomes.append([each.error and each.error.kind for each in results])
        raise ValueError("The model is down.")

    tools = shop.tools(delegate, store=store)
    chat = tools.session()
    twice(tools, "await tools.delegate()")
    assert (outcomes, shop.made) == ([["runtime", None, "runtime"]] * 2, [2, 1, 1])


def test_a_retry_gets_its_own_write_although_a_failed_sibling_has_made_the_same(shop, store):
    def issue() -> int:
        shop.made.append("issue")
        return len(shop.made)

    async def delegate() -> list[int]:
        code = "await tools.issue()\n"
        failed = [await chat.execute(code + "1 / 0", again=again) for again in ([], ["issue"])]
        return [(await chat.execute(code, retry_of=each.run_id)).value for each in reversed(failed)]

    tools = shop.tools(issue, delegate, store=store)
    chat = tools.session()
    assert tools.execute_sync("await tools.delegate()").value == [2, 1]


@pytest.mark.parametrize("then", [[1, 2], [2]])
def test_a_script_from_outside_is_sent_to_the_last_attempts_failure_for_any_attempts_write(shop, store, then):
    rounds = iter([[1], then])

    async def delegate() -> None:
        await chat.execute(f"for n in {next(rounds)}: await tools.write(n)\n1 / 0")
        raise ValueError("The model is down.")

    tools = shop.tools(delegate, store=store)
    chat = tools.session()
    twice(tools, "await tools.delegate()")
    assert asyncio.run(as_told(chat, "[await tools.write(1), await tools.write(2)]")).value == [1, 2]
    assert shop.made == [1, 2]
    assert chat.execute_sync("await tools.write(1)").ok


@pytest.mark.parametrize("seed", range(LONG_RUN or 4))
def test_a_conversation_that_forgets_retry_of_writes_nothing_when_its_call_is_made_again(shop, seed):
    choose, made = Random(seed), []
    bodies = ["".join(f"await tools.write({n})\n" for n in choose.choices([1, 2], k=2)) for _ in range(12)]
    scripts = [body + choose.choice(["", "1 / 0"]) for body in bodies]

    async def delegate() -> None:
        for code in scripts:
            await as_told(chat, code)
        made.append(shop.made[:])
        raise ValueError("The model is down.")

    tools = shop.tools(delegate)
    chat = tools.session()
    twice(tools, "await tools.delegate()")
    assert made[0] == made[1] != []


def test_a_result_that_changes_between_attempts_refuses_no_write(shop, store):
    rounds = iter([(1, []), (2, ["status"]), (3, [])])

    async def delegate() -> None:
        n, again = next(rounds)
        await tools.execute(f"print(await tools.status())\nawait tools.write({n})", again=again)
        raise ValueError("The model is down.")

    tools = shop.tools(delegate, Tool(lambda: len(shop.made), name="status", read_only=True), store=store)
    tools.execute_sync("await tools.delegate()", retry_of=twice(tools, "await tools.delegate()").run_id)
    assert shop.made == [1, 2, 3]
