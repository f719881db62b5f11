"""`retry_of` and `idempotency_key`: sending a script again repeats no effect."""

import uuid
from collections.abc import Iterable
from dataclasses import InitVar, dataclass

import anyio
import pytest
from pydantic import BaseModel, Field, SecretStr

from codetools import Limits, Tool, create_code_tools
from support.effects import all_of, statuses

TEN = "receipts = [await tools.write(n=n) for n in range(10)]\n"


def test_ten_writes_corrected_and_retried_leave_ten_writes(shop, store):
    tools = shop.tools(store=store)
    text = tools.call_sync("execute_tools", {"code": TEN + "receipts[10]"})
    assert "These calls completed:\n- write(n=0" in text
    retry_of = text.split('retry_of="')[1].split('"')[0]
    text = tools.call_sync("execute_tools", {"code": TEN + "receipts[9]", "retry_of": retry_of})
    assert text.startswith("10\n\nRecorded results were reused, with no new call, for: write x10.")
    assert shop.made == list(range(10))


def test_a_chain_remembers_calls_that_a_link_did_not_come_to(shop, store):
    tools, run_id = shop.tools(store=store), None
    for code in "await tools.write(1)\n1 / 0", "await tools.write(2)\n1 / 0", "def (", "await tools.write(1)\n1 / 0":
        failed = tools.execute_sync(code, retry_of=run_id)
        run_id = failed.run_id
        assert "write(n=1" in failed.text
    assert tools.execute_sync("[await tools.write(n) for n in (3, 2, 1)]", retry_of=run_id).value == [3, 2, 1]
    assert shop.made == [1, 2, 3]


def test_each_record_serves_once(shop):
    tools = shop.tools()
    failed = tools.execute_sync("for _ in range(2): await tools.write(7)\n1 / 0")
    result = tools.execute_sync("[await tools.write(7) for _ in range(3)]", retry_of=failed.run_id)
    assert (result.value, [call.reused for call in result.calls]) == ([1, 2, 3], [True, True, False])


@pytest.mark.parametrize("call", ["write(1)", "write({'n': 1})", "write(note='', n=1)", "write(n=str(1))"])
def test_a_call_written_another_way_is_the_same_call(shop, call):
    tools = shop.tools()
    failed = tools.execute_sync("await tools.write(n=1)\n1 / 0")
    assert tools.execute_sync(f"await tools.{call}", retry_of=failed.run_id).calls[0].reused


def test_a_fresh_default_makes_no_difference_and_a_hidden_secret_does():
    made = []

    def pay(key: uuid.UUID = Field(default_factory=uuid.uuid4)) -> None:  # noqa: B008
        made.append("pay")

    def log_in(password: SecretStr) -> None:
        made.append(password.get_secret_value())

    tools = create_code_tools([pay, log_in])
    failed = tools.execute_sync("await tools.pay()\nawait tools.log_in('a')\n1 / 0")
    tools.execute_sync("await tools.pay()\nawait tools.log_in('b')", retry_of=failed.run_id)
    assert made == ["pay", "a", "b"]


def test_reads_and_failed_calls_run_afresh(shop):
    def flaky() -> None:
        shop.made.append("flaky")
        raise OSError

    tools, code = shop.tools(flaky, write={"read_only": True}), "await tools.write(1)\nawait tools.flaky()"
    tools.execute_sync(code, retry_of=tools.execute_sync(code).run_id)
    assert shop.made == [1, "flaky"] * 2


@pytest.mark.anyio
async def test_a_call_in_doubt_is_refused_through_the_whole_chain(shop, store):
    async def hang() -> None:
        shop.made.append("hang")
        await anyio.sleep_forever()

    tools = shop.tools(hang, store=store, limits=Limits(tool_seconds=0.3))
    result = await tools.execute("await tools.hang()")
    assert statuses(result) == ["unknown"]
    for _ in range(2):
        result = await tools.execute("await tools.hang()", retry_of=result.run_id)
        assert "its outcome is unknown" in result.error.message
    assert shop.made == ["hang"]


def test_a_call_whose_result_was_rejected_is_not_made_again(shop):
    def odd():
        shop.made.append("odd")
        return object()

    tools = shop.tools(odd)
    again = tools.execute_sync("await tools.odd()", retry_of=tools.execute_sync("await tools.odd()").run_id)
    assert ("It ran, but" in again.error.message, shop.made) == (True, ["odd"])


def test_a_retry_asks_only_about_new_calls_and_can_pause(shop, store):
    tools = shop.tools(store=store)
    first = tools.execute_sync("await tools.write(1)\nawait tools.refund(1)\n1 / 0")
    assert "awaits a person" in tools.execute_sync("await tools.write(1)", retry_of=first.run_id).error.message
    tools.resume_sync(first.run_id, all_of(first))
    retry = tools.execute_sync("[await tools.refund(n) for n in (1, 1)], await tools.write(1)", retry_of=first.run_id)
    assert statuses(retry) == ["ok", "pending"]
    assert tools.resume_sync(retry.run_id, all_of(retry)).ok
    assert shop.made == [1, "refund 1", "refund 1"]


@pytest.mark.parametrize("retry_of", ["0" * 16, "../x", 5])
def test_an_unknown_run_is_refused_before_anything_runs(shop, retry_of):
    result = shop.tools().execute_sync("await tools.write(1)", retry_of=retry_of)
    assert (result.error.kind, shop.made) == ("validation", [])
    assert "retry_of cannot be used" in result.text


@pytest.mark.anyio
@pytest.mark.parametrize("in_session", [False, True])
async def test_one_key_and_one_script_are_one_run(shop, store, in_session):
    tools, results = shop.tools(store=store), []
    tools = tools.session() if in_session else tools

    async def send(code="await tools.write(1)\nawait tools.refund(1)"):
        results.append(await tools.execute(code, idempotency_key="k"))

    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(send)
    assert len({result.text for result in results}) == 1
    await tools.resume(results[0].run_id, all_of(results[0]))
    await send()
    await send("await tools.write(2)")
    assert [result.value for result in results[-2:]] == ["refunded 1", 3]
    assert shop.made == [1, "refund 1", 2]


def test_another_key_is_another_run_and_a_bad_one_is_refused(shop):
    tools = shop.tools(Tool(lambda: None, name="other"))
    assert [tools.execute_sync("await tools.write(1)", idempotency_key=key).value for key in "aba"] == [1, 2, 1]
    assert "is not one of code, retry_of" in tools.call_sync("execute_tools", {"code": "1", "idempotency_key": "a"})
    for key in "", 5:
        with pytest.raises(TypeError, match="make it a string"):
            tools.execute_sync("1", idempotency_key=key)


class Hidden(BaseModel):
    text: str = Field(exclude=True)


@dataclass
class Consumed:
    text: InitVar[str]


@pytest.mark.parametrize(
    ("kind", "form"),
    [(Iterable[str], "[%r]"), (Hidden, "{'text': %r}"), (Consumed, "{'text': %r}"), (list[SecretStr], "[%r]")],
)
def test_calls_that_differ_where_a_dump_would_not_show_it_are_different_calls(kind, form):
    made = []

    def send(value: kind) -> None:
        made.append(value)

    tools = create_code_tools([send])
    failed = tools.execute_sync(f"await tools.send(value={form % 'ann'})\n1 / 0")
    script = f"await tools.send(value={form % 'bob'})\nawait tools.send(value={form % 'ann'})"
    assert [call.reused for call in tools.execute_sync(script, retry_of=failed.run_id).calls] == [False, True]
    assert len(made) == 2


@pytest.mark.parametrize("again", ["{'order': 1, 'pin': 'p'}", "1, 'p'", "pin='p', order='1'"])
def test_a_call_is_the_same_in_any_form_despite_a_secret_and_a_fresh_default(again):
    made = []

    def refund(order: int, pin: SecretStr, request: uuid.UUID = Field(default_factory=uuid.uuid4)) -> None:  # noqa: B008
        made.append(order)

    tools = create_code_tools([refund])
    failed = tools.execute_sync("await tools.refund(order=1, pin='p')\n1 / 0")
    assert tools.execute_sync(f"await tools.refund({again})", retry_of=failed.run_id).ok
    assert made == [1]


def test_a_script_that_is_sent_again_gets_what_it_read_last_time(shop, store):
    paid = iter([False, True])
    tools = shop.tools(Tool(lambda: next(paid), name="is_paid", read_only=True), store=store)
    code = "is_paid = await tools.is_paid()\nawait tools.write(0)\nassert is_paid\nawait tools.write(1)\n1 / 0"
    result = tools.execute_sync("await tools.write(0)\n1 / 0")
    for _ in range(3):
        result = tools.execute_sync(code, retry_of=result.run_id)
    assert "ZeroDivisionError" in result.text and shop.made == [0, 1]


def test_a_result_that_changes_within_one_chain_refuses_no_write(shop, store):
    tools = shop.tools(Tool(lambda: len(shop.made), name="status", read_only=True), store=store)
    code = "print(await tools.status())\nawait tools.write({})\n"
    first = tools.execute_sync(code.format(1) + "1 / 0")
    second = tools.execute_sync(code.format(2) + "1 / 0", retry_of=first.run_id, again=["status"])
    assert tools.execute_sync(code.format(3), retry_of=second.run_id).ok and shop.made == [1, 2, 3]


def test_a_script_that_is_sent_again_does_not_get_a_read_that_led_to_no_write(shop, store):
    stock = iter([5, 7])
    tools = shop.tools(Tool(lambda: next(stock), name="stock", read_only=True), store=store)
    code = "n = await tools.stock()\nawait tools.write(0)\nassert n > 5\nawait tools.write(n)\n"
    result = tools.execute_sync("await tools.write(0)\n1 / 0")
    for script in (code, code + "1 / 0", code):
        result = tools.execute_sync(script, retry_of=result.run_id)
    assert result.ok and shop.made == [0, 7]
