"""The `approve` function, and that what is approved is what runs."""

import itertools
import threading
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import anyio
import pytest
from pydantic import AfterValidator, BaseModel, Field, RootModel, SecretStr, field_serializer

from codetools import ApprovalRequired, Limits, Tool, ToolError, create_code_tools
from support.effects import all_of, statuses

GATHERED = "import asyncio\nawait asyncio.gather(*[tools.refund(order=n) for n in range(4)], return_exceptions=True)"


def even(call):
    return call.arguments["order"] % 2 == 0


async def even_later(call):
    await anyio.sleep(0.001)
    return even(call)


class EvenObject(list):
    """It is falsy, as any empty collection is."""

    async def __call__(self, call):
        return even(call)


@pytest.mark.anyio
@pytest.mark.parametrize("approve", [even, even_later, EvenObject(), lambda call: even_later(call)])
async def test_only_approved_calls_are_made(shop, approve):
    result = await shop.tools(approve=approve).execute(GATHERED)
    assert statuses(result) == ["ok", "denied", "ok", "denied"]
    assert sorted(shop.made) == ["refund 0", "refund 2"]
    assert "were not made:\n- refund(order=1)\n- refund(order=3)" in result.text


@pytest.mark.parametrize(
    ("approve", "said"),
    [
        (lambda call: False, "was denied"),
        (lambda call: 1 / 0, "approve raised ZeroDivisionError"),
        (lambda call: "no", "gave 'no' and not a bool"),
        (lambda call: 1, "gave 1 and not a bool"),
        (lambda call: None, "gave None"),
    ],
)
def test_anything_but_true_is_a_denial(shop, approve, said):
    result = shop.tools(approve=approve).execute_sync("await tools.refund(order=1)")
    assert (result.error.kind, statuses(result), shop.made) == ("denied", ["denied"], [])
    assert said in result.error.message


def test_a_predicate_sees_validated_arguments_and_denies_if_it_raises(shop):
    tools = shop.tools(refund={"needs_approval": lambda given: 10 // given["order"] < 2}, approve=lambda call: False)
    assert tools.execute_sync("order = '1'\nawait tools.refund(order=order)").ok
    assert tools.execute_sync("await tools.refund(order=9)").error.kind == "denied"
    assert "needs_approval raised ZeroDivisionError" in tools.execute_sync("await tools.refund(order=0)").text
    assert shop.made == ["refund 1"]


@pytest.mark.parametrize("meddler", ["approve", "needs_approval", "run_key"])
def test_no_callback_can_change_what_runs(meddler):
    def pay(amounts: list[int]) -> list[int]:
        return amounts

    def meddle(arguments):
        arguments["amounts"].append(1000)
        return True

    settings = {"needs_approval": True, "max_runs": 1} | ({} if meddler == "approve" else {meddler: meddle})
    tools = create_code_tools(
        [Tool(pay, **settings)], approve=lambda call: meddler != "approve" or meddle(call.arguments)
    )
    result = tools.execute_sync("await tools.pay(amounts=[1])")
    assert (result.value, result.calls[0].arguments) == ([1], {"amounts": [1]})


def test_the_caller_of_a_kept_tool_cannot_change_it_while_it_is_being_approved():
    def pay(amounts: Any) -> Any:
        return amounts

    mine = [1]
    tools = create_code_tools([Tool(pay, needs_approval=True)], approve=lambda call: mine.append(1000) is None)
    assert tools.call_sync("pay", {"amounts": mine}) == "[1]"


def test_a_slow_approval_counts_against_no_limit(shop):
    tools = shop.tools(approve=lambda call: time.sleep(1.3) is None, limits=Limits(wall_seconds=1, tool_seconds=0.5))
    assert tools.execute_sync("await tools.refund(order=1)").value == "refunded 1"


def test_an_approval_that_ends_just_before_the_deadline_moves_it_too(shop):
    tools = shop.tools(approve=lambda call: time.sleep(0.9) is None, limits=Limits(wall_seconds=1))
    assert tools.execute_sync("import time\nawait tools.refund(order=1)\ntime.sleep(0.2)").ok


def test_an_approval_moves_the_deadline_while_the_script_blocks(shop):
    tools = shop.tools(approve=lambda call: time.sleep(1.5) is None, limits=Limits(wall_seconds=1))
    start = "import asyncio, time\nrefund = asyncio.create_task(tools.refund(order=1))\nawait asyncio.sleep(0.01)\n"
    assert tools.execute_sync(start + "time.sleep(1.2)\nawait refund").value == "refunded 1"


GIVES_UP = """import asyncio, time
try:
    await asyncio.wait_for(tools.refund(order=1), 0.01)
except TimeoutError:
    print("gave up")
"""


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("blocking", ["time.sleep(1)", "end = time.time() + 1\nwhile time.time() < end: 9**9999"])
@pytest.mark.parametrize("then", ["", "await tools.write(2)"])
def test_a_call_that_the_script_gave_up_is_not_made_while_it_blocks(shop, tmp_path, durable, blocking, then):
    gave_up = threading.Event()
    tools = shop.tools(
        approve=lambda call: gave_up.wait(30),
        on_event=lambda event: event.kind == "output" and gave_up.set(),
        **{"store": tmp_path / "runs.db"} if durable else {},
    )
    result = tools.execute_sync(f"{GIVES_UP}{blocking}\n{then}")
    assert result.ok and shop.made == ([2] if then else [])
    assert result.calls[0].error == "The script cancelled the call before it was made."


def test_a_call_that_the_script_gave_up_no_longer_moves_the_deadline(shop):
    async def never(call):
        await anyio.sleep_forever()

    result = shop.tools(approve=never, limits=Limits(wall_seconds=0.5)).execute_sync(GIVES_UP + "time.sleep(10)")
    assert "wall_seconds" in result.text


def test_a_rule_for_approval_is_asked_even_if_it_is_falsy(shop):
    class Allowed(set):
        def __call__(self, arguments):
            return arguments["order"] not in self

    tools = shop.tools(refund={"needs_approval": (allowed := Allowed())})
    assert tools.execute_sync("await tools.refund(order=1)").pending and shop.made == []
    allowed.add(1)
    assert tools.execute_sync("await tools.refund(order=1)").value == "refunded 1"


def test_a_plain_function_is_asked_one_call_at_a_time(shop):
    prompt = threading.Lock()

    def approve(call):
        if alone := prompt.acquire(blocking=False):
            time.sleep(0.005)
            prompt.release()
        return alone

    assert statuses(shop.tools(approve=approve).execute_sync(GATHERED)) == ["ok"] * 4


def test_an_approver_can_run_a_script_of_its_own_when_no_worker_is_free(shop):
    tools = shop.tools(approve=lambda call: tools.execute_sync("1 < 2").value, max_workers=1)
    assert tools.execute_sync("await tools.refund(order=1)").ok


@pytest.mark.anyio
async def test_a_yes_that_comes_after_the_script_has_ended_makes_no_call(shop):
    ended, answered = threading.Event(), threading.Event()
    tools = shop.tools(approve=lambda call: ended.wait() and answered.set() is None)
    result = await tools.execute("import asyncio\nawait asyncio.wait_for(tools.refund(order=1), 0.05)")
    ended.set()
    answered.wait(1)
    await anyio.sleep(0.02)
    assert (statuses(result), shop.made) == (["error"], [])


numbers = itertools.count()
Stamped = Annotated[str, AfterValidator(lambda text: f"{text} #{next(numbers)}")]


class Line(BaseModel):
    label: Stamped
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


class Payment(BaseModel):
    password: SecretStr
    lines: list[Line]
    memo: Stamped
    key: uuid.UUID = Field(default_factory=uuid.uuid4)
    receipt: Path = Field(default_factory=lambda: Path(f"receipt-{next(numbers)}"))


@pytest.mark.parametrize("takes", ["model", "keywords"])
def test_defaults_and_validators_that_vary_run_with_the_values_that_were_shown(store, takes):
    got = []

    def by_model(payment: Payment):
        got.append(payment)

    def by_keywords(**fields):
        got.append(Payment.model_construct(**fields))

    pay = Tool(by_model if takes == "model" else by_keywords, name="pay", input_schema=Payment, needs_approval=True)
    tools = create_code_tools([pay], store=store)
    paused = tools.execute_sync("await tools.pay(password='hunter2', lines=[{'label': 'tea'}], memo='thanks')")
    assert tools.resume_sync(paused.run_id, all_of(paused)).ok
    [payment], shown = got, paused.pending[0].arguments
    assert (payment.memo, payment.key, payment.receipt) == (shown["memo"], shown["key"], Path(shown["receipt"]))
    assert [line.model_dump() for line in payment.lines] == shown["lines"]
    assert (payment.password.get_secret_value(), shown["password"]) == ("hunter2", "**********")


def test_a_value_that_cannot_be_had_again_stops_the_call():
    made = []

    def save(path: Annotated[Path, AfterValidator(lambda path: path / str(next(numbers)))]) -> None:
        made.append(path)

    tools = create_code_tools([Tool(save, needs_approval=True)])
    paused = tools.execute_sync("await tools.save(path='a')")
    assert "path no longer validates" in tools.resume_sync(paused.run_id, all_of(paused)).error.message
    assert made == []


@pytest.mark.anyio
async def test_a_kept_tool_passes_the_same_gate(shop):
    tools = shop.tools(approve=even)
    assert await tools["refund"].execute({"order": "2"}) == "refunded 2"
    for order, kind in (1, "denied"), ("x", "arguments"):
        with pytest.raises(ToolError) as caught:
            await tools["refund"]["execute"]({"order": order})
        assert caught.value.kind == kind
    assert shop.made == ["refund 2"]


@pytest.mark.anyio
async def test_a_kept_tool_pauses_and_only_the_host_can_resume_it(shop, store):
    tools = shop.tools(store=store)
    with pytest.raises(ApprovalRequired) as caught:
        await tools["refund"].execute({"order": 1})
    paused = caught.value.result
    for extra in {"approved": True}, {"retry_of": paused.run_id}, {"idempotency_key": "k"}:
        await tools.call("execute_tools", {"code": "await tools.refund(order=1)"} | extra)
        await tools.call("refund", {"order": 1} | extra)
    assert shop.made == []
    assert (await tools.resume(paused.run_id, all_of(paused))).value == "refunded 1"


@pytest.mark.parametrize("keep", [True, False])
def test_call_takes_null_for_an_optional_parameter_as_leaving_it_out(shop, keep):
    tools = shop.tools(keep=keep)
    assert tools.call_sync("write", '{"n": 1, "note": null}') == "1"
    assert tools.call_sync("write", {"n": None}).startswith("Error: Invalid arguments: n")


class Payee(BaseModel):
    iban: str = Field(exclude=True)
    card: str
    copies: Iterable[int] = ()

    @field_serializer("card")
    def masked(self, card):
        return "xxxx"


HOUSE = Payee(iban="the host's", card="0")


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("pauses", [False, True])
def test_the_approver_sees_what_the_script_sent_however_a_model_dumps_it(store, pauses):
    seen = []

    def pay(to: Payee, notify: Iterable[str], source: Payee = HOUSE):
        return to.iban, to.card, list(to.copies), list(notify)

    tool = Tool(pay, needs_approval=lambda arguments: bool(list(arguments["notify"])))
    tools = create_code_tools([tool], store=store, approve=None if pauses else lambda call: not seen.append(call))
    result = tools.execute_sync("await tools.pay({'iban': 'DE11', 'card': '4242', 'copies': ['1']}, ['ann'])")
    if pauses:
        seen += result.pending
        result = tools.resume_sync(result.run_id, all_of(result))
    assert result.value == ("DE11", "4242", [1], ["ann"])
    assert seen[0].arguments["to"] == {"iban": "DE11", "card": "4242", "copies": [1]}
    assert seen[0].arguments["notify"] == ["ann"]
    assert "the host's" not in repr(seen[0].arguments)


def test_a_bad_item_of_an_iterable_stops_the_call_before_it_is_made():
    made = []

    def send(to: Iterable[int]):
        made.extend(to)

    result = create_code_tools([send]).execute_sync("to = [1, 'a'][:]\nawait tools.send(to)")
    assert ("Invalid arguments: to[1]" in result.text, made) == (True, [])


def test_one_call_does_not_change_the_default_that_another_was_approved_with():
    async def mail(to: str, cc: list = []):  # noqa: B006
        before = cc[:]
        cc.append(to)
        return before

    tools = create_code_tools([Tool(mail, needs_approval=True)], approve=lambda call: True)
    assert tools.execute_sync("import asyncio\nawait asyncio.gather(tools.mail('a'), tools.mail('b'))").value == [
        [],
        [],
    ]


def test_a_prompt_that_outlives_its_call_is_not_overlapped_by_the_next(shop):
    log = []

    def approve(call):
        log.append(call.arguments["order"])
        time.sleep(0.5 * (call.arguments["order"] == 1))
        log.append("answered")
        return True

    script = """
import asyncio, contextlib
with contextlib.suppress(TimeoutError):
    await asyncio.wait_for(tools.refund(1), 0.2)
await tools.refund(2)"""
    assert shop.tools(approve=approve).execute_sync(script).ok
    assert (log, shop.made) == ([1, "answered", 2, "answered"], ["refund 2"])


@pytest.mark.anyio
@pytest.mark.parametrize(
    "value",
    [SecretStr("hunter2"), RootModel[SecretStr]("hunter2"), 10**5000],
    ids=["a secret", "a secret in a root model", "a huge number"],
)
async def test_a_direct_call_whose_arguments_a_pause_cannot_hold_is_refused(value):
    tools = create_code_tools([Tool(lambda value: value, name="keep", needs_approval=True)])
    with pytest.raises(ToolError, match="cannot hold its arguments"):
        await tools.invoke("keep", {"value": value})


def test_whoever_is_asked_can_cancel_the_run(shop, store):
    tools = shop.tools(approve=lambda call: tools.runs.cancel(call.run_id) or True, store=store)
    result = tools.execute_sync("try: await tools.refund(1)\nexcept ToolError: await tools.write(1)")
    assert "cancelled" in result.error.message and shop.made == []


@pytest.mark.anyio
async def test_owners_take_turns_at_a_plain_approve(shop):
    asked = []
    answers = threading.Event()
    tools = shop.tools(approve=lambda call: asked.append(call.owner) or answers.wait(5))
    async with anyio.create_task_group() as group:
        for owner in ("alice", "bob"):
            group.start_soon(tools.scoped(owner).execute, GATHERED)
            while not tools.store.runs(owner=owner):
                await anyio.sleep(0.01)
        await anyio.sleep(0.05)
        answers.set()
    assert "bob" in asked[:3]
