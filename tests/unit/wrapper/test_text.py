"""What the model reads."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codetools import Limits, create_code_tools
from codetools.results.clip import clip
from security.fuzzing import FUZZ
from support.order_tools import SEND, shop
from support.values import plain_values


def test_a_failure_has_the_keys_the_shape_the_output_and_the_calls_made():
    result = shop()[0].execute_sync(
        SEND + "order = await tools.get_order(1)\nprint('so far')\norder['customer']['mail']"
    )
    for words in (
        "Did you mean email? Its keys are: 'email'.",
        'get_order: {"id": int, "items": [{"sku": str}], "customer": {"email": str}}',
        "Output so far:\nso far",
        '- send_email(to="a@example.com", body="hi")',
        f'retry_of="{result.run_id}"',
    ):
        assert words in result.text


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("(await tools.get_order(1)).state", "Its keys are: 'id', 'items', 'customer'"),
        ("(await tools.list_orders())['orders']", '[{"id": int, "status": str}]'),
        ("(await tools.list_orders()).length", "len(x)"),
        ("[tools.echo(1)][0]['id']", "await tools.echo("),
        ("calls = [tools.echo(1)]\n'done'", "never awaited"),
        ("import asyncio\nasyncio.gather(tools.echo(1), tools.echo(2))\n'sent'", "Missing await"),
        ("import asyncio\nasync def main(): asyncio.create_task(tools.echo(1))\nasyncio.run(main())", "Missing await"),
        ("async def f(): await tools.echo(1)\n[f() for _ in 'ab']\n'sent'", "A call of f() was never awaited"),
        ("async def f(): await tools.echo(1)\nkept = [f()]\n'sent'", "A call of f() was never awaited"),
        ("import asyncio\nawait asyncio.gather([tools.echo(1)])", "gather(*calls)"),
        ("try:\n    await tools.get_order(-1)\nexcept tools.ToolError:\n    pass", "except ToolError"),
        ("import asyncio\ncalls = (tools.echo(n) for n in [1])\nawait asyncio.gather(calls)", "gather(*calls)"),
        ("import asyncio\ncalls = [tools.echo(1)]\nawait asyncio.gather(calls)", "gather(*calls)"),
        ("import asyncio\nawait asyncio.wait([tools.echo(1)])", "^\nasyncio.wait takes tasks"),
        ("values = (await tools.echo(n) for n in [1])\nsum(values)", "Use a list"),
        ("try: await tools.get_order(-1)\nexcept ToolError as e: print(e.message)", "str(e)"),
        ("{id: 1}", '{"id": ...}'),
        ("row = {max: 1}\nawait tools.echo(value=row)", '{"max": ...}'),
        ("row = {type: 1}\nrow['type']", '{"type": ...}'),
        ("await tools.echo", "call it"),
        ("n = 'x'\nawait tools.get_order(n)", "async def get_order(order_id: int)"),
        ("await tools['get_' + 'ordr'](1)", "Did you mean tools.get_order?"),
    ],
)
def test_a_stumble_at_run_time_says_what_to_do(script, words):
    result = shop()[0].execute_sync(script)
    assert (result.ok, words in result.text) == (False, True), result.text


def test_an_error_in_a_function_from_an_earlier_script_is_shown_at_its_call():
    session = shop()[0].session()
    session.execute_sync("x = 1\ndef f(): return 1 / 0")
    assert session.execute_sync("a = 1\nb = 2\nf()").error.line == 3


def test_the_id_for_a_retry_survives_a_small_budget():
    result = shop(limits=Limits(max_output_chars=200))[0].execute_sync(SEND * 9 + "1 / 0")
    assert result.run_id in result.text


def test_a_long_value_is_cut_for_the_model_only_and_keeps_its_structure():
    result = shop()[0].execute_sync("{'rows': await tools.list_orders(limit=20000), 'note': 'kept'}")
    shown = json.loads(result.text)
    [gap] = [row for row in shown["rows"] if isinstance(row, str)]
    assert (shown["rows"][0]["id"], shown["rows"][-1]["id"], shown["note"]) == (0, 19_999, "kept")
    assert gap == f"[truncated: {20_001 - len(shown['rows']):,} items]"
    assert len(result.value["rows"]) == 20_000
    assert 10_000 < len(result.text) <= 20_000


def test_long_output_keeps_its_head_and_tail_and_leaves_room_for_the_rest():
    result = shop()[0].execute_sync("for n in range(50_000): print('line', n)\n'the value'")
    assert all(words in result.text for words in ("line 0\n", "line 49999", "[truncated: ", "the value"))
    assert result.stdout.count("\n") == 50_000
    failed = shop()[0].execute_sync("print('x' * 10**6)\n" + SEND + "1 / 0")
    assert all(words in failed.text for words in ("ZeroDivisionError", "retry_of", "truncated"))


@pytest.mark.parametrize("budget", [1, 30, 300, 3000])
@pytest.mark.parametrize("script", ["print('é' * 9999)\n[*range(9999)]", SEND + "raise ValueError('x' * 9999)", "eval"])
def test_max_output_chars_bounds_the_text(budget, script):
    assert 0 < len(shop(limits=Limits(max_output_chars=budget))[0].execute_sync(script).text) <= budget


@FUZZ
@given(plain_values, st.integers(1, 400))
def test_any_value_is_written_within_any_budget(value, budget):
    assert len(clip(value, budget)) <= budget


def test_a_small_catalog_is_listed_and_the_descriptions_are_stable():
    first, second = shop()[0], shop()[0]
    first.execute_sync(SEND)
    assert "tools.git.log(limit: int = 1)" in first["execute_tools"].description
    assert [first[name].description for name in first] == [second[name].description for name in second]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("x = " + SEND, 'so do not repeat them:\n- send_email(to="a@example.com", body="hi")'),
        ("x = 1", "made no tool call"),
        ("try: await tools.get_order(-1)\nexcept ToolError: pass", "no call completed"),
    ],
)
def test_a_script_with_nothing_to_show_says_which_calls_it_made(script, words):
    assert words in shop()[0].execute_sync(script).text


def test_gathered_writes_that_return_nothing_read_as_a_success():
    tools = create_code_tools({"archive": lambda n: None})
    text = tools.execute_sync("import asyncio\nawait asyncio.gather(tools.archive(1), tools.archive(2))").text
    assert text.startswith("[null, null]\n\nThe script succeeded.")
    assert text.endswith("- archive(n=1)\n- archive(n=2)")


def test_a_reply_is_never_blank_since_providers_refuse_that():
    tools = create_code_tools({"blank": lambda: " \n"})
    assert tools.call_sync("blank") == tools.execute_sync("await tools.blank()").text == '" \\n"'
