"""`load_tools(url)`, against our service and against others that have only the two routes."""

import asyncio
import datetime
import re
import sys
from decimal import Decimal

import pytest
import trio

from codetools import ApprovalRequired, DefinitionError, create_code_tools, load_tools
from codetools.service import create_app
from support.calling import call, failure
from support.commands import codetools
from support.serving import DESK, ROOT, command, dead_url, hosted, serve, stub

SHORT = [
    {"name": "count", "description": "Count words.", "parameters": {"text": "string", "most": "int", "x": "a hint"}}
]


def other_service(reply):
    return stub(lambda seen: (200, SHORT) if seen.path == "/tools" else reply)


def test_scripts_call_remote_tools_and_toolkits_from_any_loop(service):
    tools = create_code_tools(load_tools(f"{service.url}/"))
    code = "import asyncio\nawait asyncio.gather(tools.text.echo('x'), *(tools.add(n) for n in range(20)))"
    for result in tools.execute_sync(code), asyncio.run(tools.execute(code)), trio.run(tools.execute, code):
        assert result.value == ["x", *range(1, 21)]
    assert "Keep it short." in tools.call_sync("discover_tools", {"query": "echo"})
    assert call(tools["form"], text="", day=datetime.date(2026, 1, 2))["day"] == "2026-01-02"


@pytest.mark.parametrize("kind", ["tool", "denied", "limit", "missing", "arguments", "timeout", "unknown"])
def test_an_error_keeps_its_kind_and_message(service, kind):
    error = failure(load_tools(service.url)["fail"], kind=kind)
    assert (error.kind, str(error)) == (kind, "It said no.")


def test_a_call_that_awaits_approval_names_its_run_at_the_service(service):
    error = failure(load_tools(service.url)["pay"], text="x")
    assert isinstance(error, ApprovalRequired)
    assert [(each.tool, each.arguments) for each in error.result.pending] == [("pay", {"text": "x"})]
    assert service.http.get(f"/runs/{error.result.run_id}").json()["status"] == "paused"


def test_the_command_line_tells_a_person_where_to_approve(service):
    done = codetools("call", "pay", '{"text": "x"}', "--tools", service.url)
    run_id = re.search(r"as run (\S+)\.", done.stderr)[1]
    assert done.returncode == 1
    assert f"awaits approval at {service.url}" in done.stderr
    assert "You cannot approve" not in done.stderr
    assert service.http.get(f"/runs/{run_id}").json()["status"] == "paused"


def test_a_decimal_keeps_its_digits_as_text_or_as_a_number():
    def pay(amount: Decimal, tips: list[Decimal | None], share: float) -> str:
        return f"{amount!r} {tips!r} {share!r}"

    amount = Decimal("12345678901234567.890")
    with hosted(create_app(create_code_tools([pay]), token="a-long-token")) as url:
        entry = {"service": url, "headers": {"Authorization": "Bearer a-long-token"}}
        remote = load_tools({"mcpServers": {"bank": entry}})["bank"].tools["pay"]
        said = call(remote, amount=amount, tips=[Decimal("0.10"), None], share=Decimal("0.5"))
    assert said == f"{amount!r} [Decimal('0.10'), None] 0.5"


def test_a_service_that_quotes_its_token_does_not_show_it(monkeypatch):
    monkeypatch.setenv("CODETOOLS_TOKEN", "a-long-token")
    with other_service((200, {"result": ["a-long-token"]})) as other:
        assert call(load_tools(other.url)["count"]) == ["[hidden]"]
    with other_service((403, {"detail": "not a-long-token"})) as other:
        assert "not [hidden]" in str(failure(load_tools(other.url)["count"]))


def test_the_short_form_gives_typed_tools():
    with other_service((200, {"result": 2})) as other:
        count = load_tools(other.url)["count"]
        assert call(count, text="a b") == 2
        assert failure(count, text="a", most="many").kind == "arguments"
    assert [seen.body for seen in other.seen[1:]] == [{"tool": "count", "parameters": {"text": "a b"}}]


def test_the_list_is_cached_and_revalidated():
    state = {"etag": '"1"', "tools": SHORT}

    def answer(seen):
        unchanged = seen.headers["If-None-Match"] == state["etag"]
        return (304, b"") if unchanged else (200, state["tools"], {"ETag": state["etag"]})

    with stub(answer) as other:
        assert load_tools(other.url)["count"] is load_tools(other.url)["count"]
        state.update(etag='"2"', tools=[{"name": "new"}])
        assert list(load_tools(other.url)) == ["new"]
    assert [seen.headers["If-None-Match"] for seen in other.seen] == [None, '"1"', '"1"']


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (None, "unknown"),
        ((502, b"<html>Bad gateway</html>"), "unknown"),
        ((503, b""), "unknown"),
        ((200, b'{"resu'), "unknown"),
        ((500, {"error": {"kind": "internal", "message": "?"}}), "unknown"),
        ((504, b""), "timeout"),
        ((500, {"error": "it broke"}), "tool"),
        ((200, {"error": "it broke"}), "tool"),
        ((429, b"", {"Retry-After": "0"}), "limit"),
        ((422, {"detail": [{"msg": "no"}]}), "arguments"),
        ((401, b""), "denied"),
    ],
)
def test_a_failed_invoke_is_never_repeated(reply, kind):
    with other_service(reply) as other:
        assert failure(load_tools(other.url)["count"], text="a").kind == kind
    assert len(other.seen) == 2


def test_a_retry_does_not_repeat_a_call_whose_reply_was_lost():
    with other_service(None) as other:
        tools, code = create_code_tools(load_tools(other.url)), "await tools.count('a')"
        first = tools.execute_sync(code)
        assert first.calls[0].status == "unknown"
        assert "outcome is unknown" in tools.execute_sync(code, retry_of=first.run_id).text
    assert len(other.seen) == 2


def test_redirects_are_not_followed(monkeypatch):
    monkeypatch.setenv("CODETOOLS_TOKEN", "secret")
    with stub(lambda seen: (200, SHORT)) as elsewhere:
        moved = 307, b"", {"Location": f"{elsewhere.url}/tools"}
        with stub(lambda seen: moved) as other, pytest.raises(DefinitionError, match="not followed"):
            load_tools(other.url)
        with other_service(moved) as other:
            assert "not followed" in str(failure(load_tools(other.url)["count"]))
    assert elsewhere.seen == []


def test_what_is_no_service_gives_its_cause(service, monkeypatch):
    with dead_url() as url, pytest.raises(DefinitionError, match="cannot be reached"):
        load_tools(url)
    with stub(lambda seen: (200, b"<html>")) as other, pytest.raises(DefinitionError, match="tool service"):
        load_tools(other.url)
    for url in "http://", "http://[", "http://127.0.0.1:port", service.url.replace("//", "//user:hidden@"):
        with pytest.raises(DefinitionError, match="Write a service's URL") as caught:
            load_tools(url)
        assert "hidden" not in str(caught.value)
    with pytest.raises(DefinitionError, match=f"not one of its routes: {service.url}$"):
        load_tools(f"{service.url}/tools")
    monkeypatch.setenv("CODETOOLS_TOKEN", "wrong")
    with pytest.raises(DefinitionError, match="refused the token"):
        load_tools(service.url)


def test_the_example_client_uses_the_example_service(tmp_path):
    with serve(tmp_path, "--tools", DESK) as desk:
        done = command(tmp_path, str(ROOT / "examples/service_client.py"), desk.url, program=[sys.executable])
    assert float(done.stdout) == 39 + 65 + 24 + 29


def test_a_retry_does_not_ask_again_for_a_call_that_waits_at_the_service(service):
    tools = create_code_tools(load_tools(service.url))
    failed = tools.execute_sync("await tools.pay('once')")
    waiting = service.operator.get("/runs").json()
    assert "Not made" in tools.execute_sync("await tools.pay('once')", retry_of=failed.run_id).text
    assert service.operator.get("/runs").json() == waiting
