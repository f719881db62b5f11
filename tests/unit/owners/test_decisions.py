"""`Approve` and `Deny`."""

from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

from codetools import Approve, Deny, Tool, create_code_tools
from support.effects import statuses

THREE = "import asyncio\nawait asyncio.gather(*[tools.refund(n, 500) for n in range(3)], return_exceptions=True)\n"
ANSWERS = [Approve({"order": 0, "amount": "50"}, by="kim"), Deny("Over the limit", by="kim"), True]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def wrap(paid, store):
    def refund(order: int, amount: int, note: str = "none") -> int:
        paid.append((order, amount))
        return amount

    return lambda tool={}, **options: create_code_tools(
        [Tool(refund, needs_approval=True, **tool)], store=store, **options
    )


@pytest.fixture(params=["callback", "resume", "session"])
def decided(request, wrap):
    """Runs a script with `ANSWERS`, and gives the tools and the result."""

    def run(code, **tool):
        if request.param == "callback":
            tools = wrap(tool, approve=lambda call: ANSWERS[call.arguments["order"]])
            return tools, tools.execute_sync(code)
        tools = wrap(tool).session() if request.param == "session" else wrap(tool)
        paused = tools.execute_sync(code)
        return tools, tools.resume_sync(
            paused.run_id, {call.id: ANSWERS[call.arguments["order"]] for call in paused.pending}
        )

    return run


def test_an_edit_runs_a_reason_is_read_and_both_are_recorded(decided, paid):
    began = datetime.now(UTC)
    tools, result = decided(THREE + "None")
    assert sorted(paid) == [(0, 50), (2, 500)]
    for each in result, tools.resume_sync(result.run_id):
        assert each.calls[0].arguments == {"order": 0, "amount": 50, "note": "none"}
        assert [(c.decision.approved, c.decision.by, c.decision.reason) for c in each.calls] == [
            (True, "kim", None),
            (False, "kim", "Over the limit"),
            (True, None, None),
        ]
        assert all(began <= call.decision.at <= datetime.now(UTC) for call in each.calls)
        assert "changed these calls' arguments" in each.text and "amount=50," in each.text
        assert "Over the limit" in each.text and "kim" not in each.text
        assert each.as_dict()["calls"][1]["decision"]["by"] == "kim"


@pytest.mark.parametrize("amount", [500, 50])
def test_a_retry_does_not_make_an_edited_call_again_as_it_was_sent_or_as_it_ran(decided, paid, amount):
    tools, result = decided("await tools.refund(0, 500)\n1 / 0")
    for spelling in f"amount='{amount}', order=0", "0, 500":
        result = tools.execute_sync(f"print(await tools.refund({spelling}))\n1 / 0", retry_of=result.run_id)
        assert (result.stdout, result.calls[0].arguments["amount"], result.calls[0].decision) == ("50\n", 50, None)
        assert "A person changed" in result.text
    assert paid == [(0, 50)]


def test_an_edit_is_counted_under_its_new_key(decided, paid):
    code = "import asyncio\nawait asyncio.gather(tools.refund(2, 50), tools.refund(0, 500), return_exceptions=True)"
    _, result = decided(code, max_runs=1, run_key=lambda given: given["amount"])
    assert (statuses(result), paid) == (["ok", "error"], [(2, 50)])


def test_an_invalid_edit_decides_nothing(wrap, paid):
    tools = wrap()
    paused = tools.execute_sync(THREE)
    first, second, _ = (call.id for call in paused.pending)
    with pytest.raises(ValueError, match="amount: required, but missing"):
        tools.resume_sync(paused.run_id, {first: True, second: Approve({"order": 1})})
    assert (len(tools.resume_sync(paused.run_id).pending), paid) == (3, [])
    failed = wrap(approve=lambda call: Approve({"order": "x"})).execute_sync("await tools.refund(1, 5)")
    assert (statuses(failed), paid) == (["error"], [])


def test_the_model_is_told_of_a_kept_tools_edit_or_denial(wrap):
    tools = wrap(approve=lambda call: ANSWERS[call.arguments["order"]])
    edited, denied = (tools.call_sync("refund", {"order": n, "amount": 500}) for n in (0, 1))
    assert edited.startswith("50\n\nA person changed") and denied.endswith("Reason: Over the limit")


@pytest.mark.parametrize("make", [lambda: Approve([1]), lambda: Approve({1: 2}), lambda: Deny(5), lambda: Deny(by=5)])
def test_an_answer_that_is_malformed_is_refused_when_it_is_made(make):
    with pytest.raises(TypeError, match="make it a"):
        make()


def test_an_edit_that_copies_a_mask_keeps_the_secret(store):
    def pay(amount: int, pins: list[SecretStr], key: SecretStr = SecretStr("the host's")) -> list:  # noqa: B008
        return [amount, pins[0].get_secret_value(), key.get_secret_value()]

    tools = create_code_tools([Tool(pay, needs_approval=True)], store=store)
    paused = tools.execute_sync("await tools.pay(500, ['1234'])")
    [call] = paused.pending
    with pytest.raises(ValueError, match="stands for a secret"):
        tools.resume_sync(paused.run_id, {call.id: Approve(call.arguments | {"pins": call.arguments["pins"] * 2})})
    edit = Approve(call.arguments | {"amount": 50})
    assert tools.resume_sync(paused.run_id, {call.id: edit}).value == [50, "1234", "the host's"]
