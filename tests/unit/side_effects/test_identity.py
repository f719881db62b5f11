"""A write has an identity, and a retry continues its chain: the rules, as a script and its model meet them."""

import asyncio
import logging
import sqlite3
import time
import urllib.error

import httpx
import pytest

from codetools import CallContext, Tool, ToolError, create_code_tools
from support.effects import all_of, statuses


def retried(tools, first, second, **options):
    failed = tools.execute_sync(first + "\n1 / 0")
    return tools.execute_sync(second, retry_of=failed.run_id, **options)


def notebook(store=None):
    pages = {}
    read = Tool(lambda name: pages[name], name="read", read_only=True)
    write = Tool(lambda name, text: pages.update({name: text}), name="write")
    return create_code_tools([read, write], store=store), pages


APPEND = """try: old = await tools.read('log')
except ToolError: old = ''
await tools.write('log', old + 'x')
"""


@pytest.mark.parametrize("before", [{}, {"log": "a"}])
def test_a_read_modify_write_is_not_repeated_even_after_a_script_that_only_looked(store, before):
    tools, pages = notebook(store)
    pages |= before
    looked = retried(tools, APPEND * 2, "await tools.read('log')")
    assert looked.value == before.get("log", "") + "xx"
    assert tools.execute_sync(APPEND * 3, retry_of=looked.run_id).ok
    assert pages["log"] == before.get("log", "") + "xxx"


def test_nor_by_a_function_of_an_earlier_script():
    tools, pages = notebook()
    session = tools.session()
    session.execute_sync("async def append():\n    " + APPEND.replace("\n", "\n    "))
    assert retried(session, "await append()", "await append()").ok and pages == {"log": "x"}


def test_nor_by_a_function_that_the_failed_script_left_in_its_session():
    tools, pages = notebook()
    session = tools.session()
    first = "async def append():\n    " + APPEND.replace("\n", "\n    ") + "\nawait append()"
    looked = retried(session, first, "await tools.read('log')")
    assert looked.value == "x"
    assert session.execute_sync("await append()", retry_of=looked.run_id).ok and pages == {"log": "x"}


def test_the_reply_names_what_was_reused_and_what_stands_unmatched(shop):
    text = retried(shop.tools(), "await tools.write(1)\nawait tools.write(2)", "await tools.write(1)").text
    assert "reused, with no new call, for: write." in text and "again=" in text
    assert 'which stand:\n- write(n=2, note="")' in text


def test_again_makes_one_tool_afresh_under_a_new_key_and_later_retries_get_the_new_result(shop, store):
    keys = []

    def status(context: CallContext) -> int:
        keys.append(context.key)
        return len(keys)

    tools, script = shop.tools(status, store=store), "await tools.write(1), await tools.status()"
    fresh = retried(tools, script, script, again=["tools.status"])
    assert (fresh.value, tools.execute_sync(script, retry_of=fresh.run_id).value) == ((1, 2), (1, 2))
    assert len(set(keys)) == 2
    assert "Did you mean tools.status?" in tools.execute_sync(script, again=["stats"]).text


@pytest.mark.parametrize("drawn", ["uuid.uuid4()", "random.random()", "time.time()", "random.Random().random()"])
def test_a_drawn_argument_is_refused_until_it_is_sent_as_a_literal(shop, drawn):
    tools = shop.tools()
    script = f"import random, time, uuid\ntry: await tools.write(1, str({drawn}))\nexcept ToolError: pass"
    refused = retried(tools, script, script)
    earlier = tools.runs.calls()[0].arguments["note"]
    assert shop.made == [1] and earlier in refused.text
    corrected = script.replace("try:", f"await tools.write(1, {earlier!r})\ntry:")
    assert tools.execute_sync(corrected, retry_of=refused.run_id).ok and shop.made == [1, 1]


@pytest.mark.parametrize("idempotent", [False, True])
def test_only_an_idempotent_write_in_doubt_is_sent_again_and_with_the_same_key(store, idempotent):
    keys = []

    def pay(context: CallContext) -> None:
        keys.append(context.key)
        raise TimeoutError

    loop = "for _ in range(2):\n    try: await tools.pay()\n    except ToolError: pass"
    retried(create_code_tools([Tool(pay, idempotent=idempotent)], store=store), loop, loop)
    assert (len(keys), len(set(keys))) == (4 if idempotent else 1, 1)


def test_a_write_that_is_awaited_again_is_joined_and_its_result_survives_a_pause(shop, store):
    async def slow() -> str:
        shop.made.append("slow")
        await asyncio.sleep(0.1)
        return "x" * 5000

    code = """import asyncio
try: await asyncio.wait_for(tools.slow(), 0.02)
except TimeoutError: seen = await tools.slow()
await tools.refund(len(seen))"""
    tools = shop.tools(slow, store=store)
    paused = tools.execute_sync(code)
    assert tools.resume_sync(paused.run_id, all_of(paused)).ok and shop.made == ["slow", "refund 5000"]


@pytest.mark.parametrize("within", ["session", "agent run"])
def test_a_script_that_forgets_retry_of_is_stopped_and_joins_the_chain(shop, within):
    tools = shop.tools()
    tools = tools.session() if within == "session" else tools
    with tools.agent_run():
        tools.execute_sync("await tools.write(1)\n1 / 0")
        script = "await tools.write(2)\ntry: await tools.write(1)\nexcept ToolError: await tools.write(3)"
        stopped = tools.execute_sync(script)
        assert stopped.error.kind == "runtime" and stopped.text.startswith("The script was stopped before write(")
        assert f'retry_of="{stopped.run_id}"' in stopped.text and shop.made == [1, 2]
        assert tools.execute_sync(script, retry_of=stopped.run_id).ok and shop.made == [1, 2]
        assert tools.execute_sync("await tools.write(1)").ok and shop.made == [1, 2, 1]


def test_that_guard_yields_to_again_and_ends_after_an_hour(shop, monkeypatch):
    session = shop.tools().session()
    session.execute_sync("await tools.write(1)\n1 / 0")
    assert session.execute_sync("await tools.write(1)", again=["write"]).ok
    monkeypatch.setattr("codetools.runs.effects.GUARD_SECONDS", 0)
    assert session.execute_sync("await tools.write(1)").ok and shop.made == [1, 1, 1]


def test_that_guard_outlasts_a_retry_that_fails_after_other_writes(shop):
    session = shop.tools().session()
    retried(session, "await tools.write(1)", "await tools.write(2)\n1 / 0")
    assert not session.execute_sync("await tools.write(1)").ok and shop.made == [1, 2]


def test_a_long_pause_does_not_use_up_that_guards_hour(shop, monkeypatch):
    session = shop.tools().session()
    two_hours_ago = time.time() - 7200
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: two_hours_ago)
        paused = session.execute_sync("await tools.refund(1)\nawait tools.write(1)\n1 / 0")
    session.resume_sync(paused.run_id, all_of(paused))
    assert not session.execute_sync("await tools.write(1)").ok and shop.made == ["refund 1", 1]


def test_the_scripts_that_a_tool_runs_belong_to_its_call(shop, store):
    attempts = []

    async def month_end() -> None:
        for _ in range(2):
            assert (await tools.execute("await tools.write(1)")).ok
        attempts.append(await tools.invoke("write", {"n": 2}))
        if len(attempts) == 1:
            raise ValueError("The ledger is locked.")

    tools = shop.tools(month_end, store=store)
    assert retried(tools, "await tools.month_end()", "await tools.month_end()").ok
    assert (shop.made, attempts) == ([1, 1, 2], [3, 3])
    assert tools.execute_sync("await tools.month_end()").ok and len(shop.made) == 6


def test_a_tools_paused_script_cannot_be_approved_beside_that_of_its_next_attempt(shop, store):
    paused = []

    async def month_end() -> None:
        paused.append(await tools.execute("await tools.refund(1)"))
        raise ValueError("It awaits approval.")

    tools = shop.tools(month_end, store=store)
    retried(tools, "await tools.month_end()", "await tools.month_end()")
    assert [tools.resume_sync(each.run_id, all_of(each)).ok for each in reversed(paused)] == [True, False]
    assert shop.made == ["refund 1"]


def test_a_chain_is_pruned_whole(shop, tmp_path):
    tools = shop.tools(store=tmp_path / "runs.db")
    retry = retried(tools, "await tools.write(1)", "1 / 0")
    with sqlite3.connect(tmp_path / "runs.db") as database:
        database.execute("UPDATE codetools_runs SET updated = 1 WHERE run_id <> ?", [retry.run_id])
    database.close()
    assert (tools.store.prune(1000), tools.store.prune(0)) == (0, 2)
    assert "afresh" not in tools.execute_sync("await tools.write(1)", retry_of=retry.run_id).text
    assert shop.made == [1]


@pytest.mark.parametrize("failed_retries", [0, 1])
def test_a_key_that_is_used_again_after_pruning_has_nothing_of_its_old_chain(shop, store, failed_retries):
    tools = shop.tools(store=store)
    for count in (1, 2):
        failed = tools.execute_sync("await tools.write(1)\n1 / 0", idempotency_key="nightly")
        for _ in range(failed_retries):
            tools.execute_sync("1 / 0", retry_of=failed.run_id)
        assert tools.execute_sync("await tools.write(1)", retry_of=failed.run_id).value == count
        tools.store.prune(0)


def raising(**parts):
    return type("ServiceError", (Exception,), parts)("It went wrong")


def http_error(status):
    return httpx.HTTPStatusError("", request=httpx.Request("POST", "http://a"), response=httpx.Response(status))


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (http_error(500), "unknown"),
        (http_error(501), "error"),
        (http_error(409), "error"),
        (urllib.error.HTTPError("http://a", 503, "", {}, None), "unknown"),
        (raising(http_status=524), "unknown"),
        (raising(response={"ResponseMetadata": {"HTTPStatusCode": 500}}), "unknown"),
        (raising(resp=raising(status="502")), "unknown"),
        (httpx.ConnectError("refused"), "error"),
        (type("APIConnectionError", (Exception,), {})(), "unknown"),
        (sqlite3.OperationalError("no such table: closed_orders"), "error"),
        (sqlite3.OperationalError("no such column: lost"), "error"),
        (sqlite3.OperationalError("server closed the connection unexpectedly"), "unknown"),
        (sqlite3.OperationalError("Lost connection to MySQL server during query"), "unknown"),
    ],
    ids=repr,
)
def test_doubt_follows_from_the_error(error, status):
    def pay() -> None:
        raise error

    assert statuses(create_code_tools([pay]).execute_sync("await tools.pay()")) == [status]


@pytest.mark.parametrize("kind", [RuntimeError, ToolError])
@pytest.mark.parametrize(
    "text",
    [
        "for url 'https://api.example.com/v1?city=Oslo&key=hunter2secret'",
        "postgresql://me:hunter2secret@db/shop refused",
        "Max retries exceeded with url: /v1?key=hunter2secret (Caused by it)",
        "{'Authorization': 'Bearer hunter2secret'}",
    ],
)
def test_a_secret_in_an_error_reaches_neither_the_model_nor_the_store_nor_the_log(tmp_path, caplog, kind, text):
    def fetch() -> None:
        raise kind(text)

    with create_code_tools([fetch], store=tmp_path / "runs.db") as tools, caplog.at_level(logging.DEBUG):
        said = tools.execute_sync("await tools.fetch()").text + tools.call_sync("fetch", {})
    assert said.count("[hidden]") >= 2
    assert "hunter2" not in said + caplog.text + (tmp_path / "runs.db").read_text("latin-1")


def test_a_call_with_colliding_numbers_is_read_back(store):
    def count(numbers: set[int]) -> int:
        return len(numbers)

    tools = create_code_tools([count], store=store)
    assert tools.call_sync("count", {"numbers": [n * (2**61 - 1) for n in range(6000)]}) == "6000"
    assert len(tools.runs.calls()[0].arguments["numbers"]) == 6000


def test_a_resume_without_the_scopes_data_is_refused_and_the_run_stays_paused(shop):
    tools = shop.tools()
    mine = tools.scoped("alice", data={"tenant": "acme"})
    paused = mine.execute_sync("await tools.refund(1)")
    assert "load_data" in tools.resume_sync(paused.run_id, all_of(paused)).text and shop.made == []
    assert mine.resume_sync(paused.run_id, all_of(paused)).ok


def test_a_kept_tools_remark_reaches_the_model():
    def orders(context: CallContext) -> list[int]:
        context.note("There is a next page.")
        return [1]

    assert create_code_tools([orders]).call_sync("orders") == "[1]\n\norders: There is a next page."
