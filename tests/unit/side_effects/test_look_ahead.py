"""One approval for a whole job: looking ahead, dry runs and standing approvals."""

import random
from collections import Counter
from decimal import Decimal

import pytest

from codetools import Approve, Deny, Limits, Tool, create_code_tools
from support.effects import all_of

LOOP = "for n in range(5):\n    print(f'got {await tools.refund(n)}')\n"


def orders(result):
    return [call.arguments["order"] for call in result.pending]


def test_a_loop_is_decided_in_one_step_and_looking_ahead_writes_nothing(shop, store):
    look = Tool(lambda n: n * 2, name="look", read_only=True)
    tools = shop.tools(look, look_ahead=True, store=store)
    code = """import asyncio, uuid
done = []
for n in range(200):
    receipt = await tools.refund(await tools.look(n))
    await tools.write(n, str(uuid.uuid4()))
    await asyncio.sleep(0.001 if n else 0)
    done.append((receipt, receipt[0]))
done[-1]"""
    paused = tools.execute_sync(code)
    assert (orders(paused), paused.foreseen_all, shop.made) == (list(range(0, 400, 2)), True, [])
    assert [call.foreseen for call in paused.pending[:3]] == [False, True, True]
    result = shop.tools(look, store=tools.store).resume_sync(paused.run_id, all_of(paused))
    assert (result.value, len(shop.made)) == (("refunded 398", "r"), 400)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("if receipt: pass", "depends on the result"),
        ("receipt['total'] + 1", "depends on the result"),
        ("receipt is None", "depends on the result"),
        ("isinstance(receipt, dict)", "depends on the result"),
        ("'ok' in f'it is {receipt}'", "depends on the result"),
        ("len(str([receipt]))", "depends on the result"),
        ("receipt.upper()", "depends on the result"),
        ("await tools.write(1, f'for {receipt.id}')", "passes on the result"),
        ("await tools.look([receipt.get('id')])", "passes on the result"),
        ("time.time()", "reads the clock"),
        ("await tools.secret()", "needs approval"),
    ],
)
def test_the_copy_ends_uncatchably_where_it_cannot_know(shop, line, why):
    reads = [Tool(lambda n=0: shop.made.append(n), name=name, read_only=True) for name in ("look", "secret")]
    tools = shop.tools(reads[0], reads[1].replace(needs_approval=True), look_ahead=True)
    code = f"import time\nreceipt = await tools.refund(1)\ntry:\n    {line}\nexcept BaseException: pass\n"
    paused = tools.execute_sync(code + "await tools.refund(2)")
    assert (orders(paused), paused.foreseen_all, shop.made) == ([1], False, [])
    assert why in paused.notes[-1] and ("line 4" in paused.notes[-1] or "secret" in line)


def test_it_stays_within_the_scripts_limits(shop):
    tools = shop.tools(look_ahead=True, limits=Limits(max_calls=3), refund={"max_runs": 2})
    assert orders(tools.execute_sync(LOOP)) == [0, 1]
    assert "max_calls" in shop.tools(look_ahead=True, limits=Limits(max_calls=3)).execute_sync(LOOP).notes[-1]


def test_it_changes_nothing_in_a_session(shop):
    session = shop.tools(look_ahead=True).session()
    session.execute_sync("seen = []")
    paused = session.execute_sync("for n in range(3):\n    seen.append(await tools.refund(n))\n    print(n)")
    assert (len(paused.pending), paused.stdout) == (3, "")
    assert session.resume_sync(paused.run_id, all_of(paused)).stdout == "0\n1\n2\n"
    assert session.execute_sync("seen").value == ["refunded 0", "refunded 1", "refunded 2"]


def test_foreseen_calls_can_be_edited_denied_or_decided_one_at_a_time(shop):
    tools = shop.tools(look_ahead=True)
    paused = tools.execute_sync(LOOP)
    ids = [call.id for call in paused.pending]
    assert orders(tools.resume_sync(paused.run_id, {ids[2]: Approve({"order": 22}), ids[3]: Deny()})) == [0, 1, 4]
    assert orders(tools.resume_sync(paused.run_id, {ids[0]: True})) == [1, 4]
    result = tools.resume_sync(paused.run_id, {ids[1]: True, ids[4]: True})
    assert (result.error.kind, shop.made) == ("denied", ["refund 0", "refund 1", "refund 22"])
    assert "never came, and were not made:\n- refund(order=4)" in result.text


def test_a_dry_run_pauses_before_any_write_even_with_approve(shop):
    tools = shop.tools(approve=lambda call: True)
    plan = tools.execute_sync("await tools.write(1)\nawait tools.write(1)\nawait tools.refund(2)", dry_run=True)
    assert ([call.tool for call in plan.pending], shop.made) == (["write", "write", "refund"], [])
    assert tools.resume_sync(plan.run_id, all_of(plan)).ok and shop.made == [1, 1, "refund 2"]


@pytest.mark.parametrize("gathered", [False, True])
@pytest.mark.parametrize("by", ["resume", "approve"])
def test_a_standing_approval_covers_so_many_calls_within_its_bounds(shop, gathered, by):
    standing, asked = Approve(more=3, within={"order": {"maximum": 50}}, by="kim"), []
    code = "import asyncio\nfor n in (1, 2, 99, 3, 4, 5):\n    try: await tools.refund(n)\n    except ToolError: pass"
    if gathered:
        code = "import asyncio\nawait asyncio.gather(*map(tools.refund, (1, 2, 99, 3, 4, 5)), return_exceptions=True)"

    def approve(call):
        asked.append(call.arguments["order"])
        return len(asked) == 1 and standing

    tools = shop.tools(approve=approve if by == "approve" else None)
    result = tools.execute_sync(code)
    while result.pending:
        result = tools.resume_sync(result.run_id, {result.pending[0].id: approve(result.pending[0])})
    assert (asked, sorted(shop.made)) == ([1, 99, 5], [f"refund {n}" for n in (1, 2, 3, 4)])
    assert result.calls[1].decision.by == "kim"


@pytest.mark.parametrize("is_retried", [False, True])
def test_it_does_not_cover_a_denied_call_that_is_asked_for_again(shop, is_retried):
    tools = shop.tools(look_ahead=True)
    code = (
        LOOP
        if is_retried
        else "for n in range(5):\n try: await tools.refund(n)\n except ToolError: await tools.refund(n)"
    )
    paused = tools.execute_sync(code)
    result = tools.resume_sync(paused.run_id, {paused.pending[0].id: Approve(more=9), paused.pending[3].id: False})
    if is_retried:
        result = tools.execute_sync(code, retry_of=result.run_id)
    assert (orders(result), len(shop.made)) == ([3], 3)


def test_one_that_is_given_with_a_foreseen_call_covers_none_before_it(shop):
    tools = shop.tools(look_ahead=True)
    paused = tools.execute_sync(LOOP)
    paused = tools.resume_sync(paused.run_id, {paused.pending[0].id: True, paused.pending[2].id: Approve(more=2)})
    assert (orders(paused)[0], shop.made) == (1, ["refund 0"])
    assert tools.resume_sync(paused.run_id, {paused.pending[0].id: True}).ok and len(shop.made) == 5


def test_it_ends_when_its_run_is_cancelled(shop):
    tools = shop.tools()
    paused = tools.execute_sync(LOOP)
    tools.resume_sync(paused.run_id, {paused.pending[0].id: Approve(more=9, within={"order": {"enum": [1, 3]}})})
    tools.runs.cancel(paused.run_id)
    assert orders(tools.execute_sync("await tools.refund(3)", retry_of=paused.run_id)) == [3]


def test_it_does_not_pass_to_a_dry_run(shop):
    tools = shop.tools()
    paused = tools.execute_sync("await tools.refund(0)\n1 / 0")
    tools.resume_sync(paused.run_id, {paused.pending[0].id: Approve(more=9)})
    plan = tools.execute_sync(LOOP, retry_of=paused.run_id, dry_run=True)
    assert (orders(plan), len(shop.made)) == ([1, 2, 3, 4], 1)


def test_it_passes_only_to_a_retry_that_names_its_run(shop):
    tools = shop.tools()
    paused = tools.execute_sync("await tools.refund(1)\n1 / 0")
    tools.resume_sync(paused.run_id, {paused.pending[0].id: Approve(more=2)})
    second = tools.execute_sync("await tools.refund(2)\n1 / 0", retry_of=paused.run_id)
    assert second.error and tools.execute_sync("await tools.refund(3)", retry_of=paused.run_id).status == "paused"


@pytest.mark.parametrize("amount", ["'1000'", "None", "float('nan')", "[1000]", "Decimal(1000)"])
def test_bounds_fail_closed(amount):
    tools = create_code_tools([Tool(lambda amount: None, name="pay", needs_approval=True)])
    code = f"from decimal import Decimal\nfor each in (1, Decimal(2), {amount}):\n    await tools.pay(each)"
    paused = tools.execute_sync(code)
    standing = Approve(more=9, within={"amount": {"maximum": Decimal(50)}})
    assert [call.id[-1] for call in tools.resume_sync(paused.run_id, {paused.pending[0].id: standing}).pending] == ["3"]


def test_bounds_that_would_not_bind_are_refused(shop):
    with pytest.raises(ValueError, match="keyword 'max'"):
        Approve(more=1, within={"order": {"max": 5}})
    tools = shop.tools()
    paused = tools.execute_sync(LOOP)
    with pytest.raises(ValueError, match="no parameter"):
        tools.resume_sync(paused.run_id, {paused.pending[0].id: Approve(more=1, within={"amount": {"maximum": 5}})})


def test_the_loser_of_a_race_is_told_also_when_only_the_edit_differs(shop):
    tools = shop.tools()
    paused = tools.execute_sync("await tools.refund(1)")
    call = paused.pending[0].id
    answers = [Approve({"order": 2}), Approve({"order": 2}), Approve({"order": 3}), True, False]
    late = [tools.resume_sync(paused.run_id, {call: answer}).already_decided for answer in answers]
    assert (late, shop.made) == ([[], [], [call], [call], [call]], ["refund 2"])


@pytest.mark.parametrize("seed", range(25))
def test_whatever_changes_meanwhile_only_what_was_approved_is_made(seed):
    choose, made = random.Random(seed), Counter()
    owed = [choose.randrange(4) * 20 for _ in range(8)]
    tools = create_code_tools(
        {
            "owed": Tool(lambda n: owed[n], read_only=True),
            "pay": Tool(lambda amount: made.update([amount]), needs_approval=True),
        },
        look_ahead=True,
    )
    code = "for n in range(8):\n    try: await tools.pay(await tools.owed(n))\n    except ToolError: pass"
    result, approved, denied, standing = tools.execute_sync(code), Counter(), set(), 0
    while result.pending:
        answers = {}
        for call in choose.sample(list(result.pending), choose.randint(1, len(result.pending))):
            more = 2 * (choose.random() < 0.1)
            answers[call.id] = choose.random() < 0.7 and Approve(
                more=more, within={"amount": {"maximum": 20}} if more else None
            )
            if answers[call.id]:
                approved[call.arguments["amount"]] += 1
                standing += more
            elif not call.foreseen:
                denied.add(call.id)
        owed[choose.randrange(8)] = choose.randrange(4) * 20
        result = tools.resume_sync(result.run_id, answers)
    beyond = made - approved
    assert result.ok and max(beyond, default=0) <= 20 and beyond.total() <= standing
    assert all(call.status == "denied" for call in result.calls if call.id in denied)
    paid = [call for call in result.calls if call.tool == "pay"]
    assert made == Counter(call.arguments["amount"] for call in paid if call.decision.approved)


def test_a_standing_approval_on_a_foreseen_call_covers_no_earlier_one_that_has_changed(shop):
    order = [1]
    tools = shop.tools(Tool(lambda: order[0], name="latest", read_only=True), look_ahead=True)
    paused = tools.execute_sync(
        "await tools.refund(0)\nawait tools.refund(await tools.latest())\nawait tools.refund(2)"
    )
    order[0] = 77
    paused = tools.resume_sync(paused.run_id, {paused.pending[0].id: True, paused.pending[2].id: Approve(more=1)})
    assert (orders(paused), shop.made) == ([77], ["refund 0"])


def test_a_retry_inherits_no_standing_approval_whose_foreseen_call_never_came(shop):
    divisor = [1]
    tools = shop.tools(Tool(lambda: divisor[0], name="latest", read_only=True), look_ahead=True)
    script = "await tools.refund(0)\n1 / await tools.latest()\nawait tools.refund(1)\nawait tools.refund(2)"
    paused = tools.execute_sync(script)
    divisor[0] = 0
    failed = tools.resume_sync(paused.run_id, {paused.pending[0].id: True, paused.pending[2].id: Approve(more=1)})
    retried = tools.execute_sync("await tools.refund(1)", retry_of=failed.run_id)
    assert (orders(retried), shop.made) == ([1], ["refund 0"])
