"""Servers that bend the protocol, HTTP refusals, resources, and other hosts' files."""

import json
import os
import socket
import sys
import threading
from contextlib import closing, contextmanager

import httpx2
import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer

from codetools import create_code_tools, load_tools
from codetools.integrations.mcp.config import read_file
from support.calling import call, failure
from support.mcp_servers import reference_servers
from support.serving import stub

LINK = {"type": "resource_link", "uri": "file:///a.csv", "name": "a"}
PAGE = "https://sign-in.example.com/start?id=7"


def text(words):
    return {"type": "text", "text": words}


def rpc_error(code, message):
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}


@contextmanager
def serving(
    tools=({"name": "it"},), reply=lambda request: {"result": {"content": [text("done")]}}, pages=None, **entry
):
    """A server over HTTP. `reply` gives the rest of a message, or an HTTP status and body."""

    def answer(seen):
        request = seen.body or {}
        match request.get("method"):
            case "initialize":
                about = {"name": "odd", "version": "1"}
                rest = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
            case "tools/list":
                rest = {"result": pages[request.get("params", {}).get("cursor")] if pages else {"tools": tools}}
            case "tools/call":
                rest = reply(request)
            case _:
                rest = (
                    {"error": {"code": -32601, "message": "no"}} if "id" in request else (202 if request else 405, b"")
                )
        if isinstance(rest, tuple):
            return rest
        return 200, {"jsonrpc": "2.0", "id": request["id"], **rest}, {"Mcp-Session-Id": "1"}

    with (
        stub(answer) as server,
        closing(load_tools({"mcpServers": {"app": {"url": server.url} | entry}})["app"]) as kit,
    ):
        yield kit


def test_odd_tools_and_an_empty_cursor_lose_no_other_tool(caplog):
    odd = [
        {"name": "bare", "inputSchema": {}, "outputSchema": {"type": "array"}},
        {"name": "bad", "inputSchema": 3},
        {},
    ]
    with serving(pages={None: {"tools": odd, "nextCursor": ""}, "": {"tools": [{"name": "last"}]}}) as kit:
        assert list(kit.tools) == ["bare", "last"] and "'bad'" in caplog.text
        assert failure(kit.tools["bare"], x="\ud83d").kind == "arguments"
        assert call(kit.tools["bare"], x=1) == "done"


@pytest.mark.parametrize(
    ("content", "structured", "value"),
    [
        ([text('{"n": 1}')], {"n": 1}, {"n": 1}),
        ([text("1"), text("2")], {"result": [1, 2]}, [1, 2]),
        ([text("Mind the gap."), LINK], {"n": 1}, {"n": 1, "extra_content": ["Mind the gap.", LINK]}),
    ],
)
def test_what_comes_beside_structured_content_is_kept_unless_it_is_a_copy(content, structured, value):
    with serving(reply=lambda request: {"result": {"content": content, "structuredContent": structured}}) as kit:
        assert call(kit.tools["it"]) == value


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        ({"result": {"content": [], "isError": True, "structuredContent": {"code": "E42"}}}, "tool", "E42"),
        ({"error": {"code": -32042, "message": "Sign in", "data": {"elicitations": [{"url": PAGE}]}}}, "tool", PAGE),
        ((401, b""), "tool", "HTTP 401"),
        ((403, b""), "tool", "HTTP 403"),
        ((429, b"", {"Retry-After": "7"}), "tool", "retry after 7"),
        ((502, b""), "unknown", "HTTP 502"),
        ((504, rpc_error(-32603, "upstream timed out")), "unknown", "upstream timed out"),
        ((400, rpc_error(-32602, "row 1 was saved")), "tool", "row 1 was saved"),
        ((400, rpc_error(-32602, "Invalid session ID")), "tool", "Invalid session ID"),
        ((400, rpc_error(-32000, "Saved row 1; row 2: session not found")), "tool", "Saved row 1"),
        ((400, b""), "tool", "HTTP 400"),
        ((200, b"{"), "unknown", "may have taken effect"),
    ],
)
def test_a_failure_keeps_its_cause_and_is_not_repeated(reply, kind, words):
    calls = []
    with serving(reply=lambda request: calls.append(request) or reply) as kit:
        error = failure(kit.tools["it"])
    assert (error.kind, len(calls)) == (kind, 1) and words in str(error)


def test_text_beside_a_value_that_is_no_dict_becomes_a_note():
    listed = [{"name": "it", "inputSchema": {"type": "object", "properties": {"context": {}}}}]
    reply = {"result": {"content": [text("Two more are hidden.")], "structuredContent": {"result": [1]}}}
    with serving(listed, reply=lambda request: reply) as kit:
        result = create_code_tools([kit]).execute_sync("await tools.app.it(context=1)")
    assert result.value == [1] and "app.it: Two more are hidden." in result.text


@pytest.mark.parametrize("words", ["10115", "true", "null", '"quoted"', "1.10"])
def test_text_that_is_no_object_or_array_stays_text(words):
    with serving(reply=lambda request: {"result": {"content": [text(words)]}}) as kit:
        assert call(kit.tools["it"]) == words


def test_a_script_reaches_a_tool_that_its_earlier_call_unlocked():
    listed = [{"name": "sign_in"}]

    def reply(request):
        listed.append({"name": "payroll"})
        done = {"id": request["id"], "result": {"content": [text(request["params"]["name"])]}}
        messages = [{"method": "notifications/tools/list_changed"}, done]
        events = "".join(f"data: {json.dumps({'jsonrpc': '2.0'} | each)}\n\n" for each in messages)
        return 200, events.encode(), {"Content-Type": "text/event-stream"}

    with serving(listed, reply) as kit:
        script = "await tools.app.sign_in()\nname = 'pay' + 'roll'\nawait tools.app[name]()"
        assert create_code_tools([kit]).execute_sync(script).value == "payroll"


def test_a_call_whose_stream_cannot_be_resumed_is_unknown(monkeypatch):
    calls, send = [], httpx2.AsyncHTTPTransport.handle_async_request

    async def refusing_resumption(transport, request):
        if "last-event-id" in request.headers:
            raise httpx2.ConnectError("refused")
        return await send(transport, request)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", refusing_resumption)
    begun = 200, b"id: 1\nretry: 1\ndata: \n\n", {"Content-Type": "text/event-stream"}
    with serving(reply=lambda request: calls.append(request) or begun) as kit:
        assert (failure(kit.tools["it"]).kind, len(calls)) == ("unknown", 1)


QUOTED = "bad Bearer first-secret, second-secret"


@pytest.mark.parametrize(
    "reply",
    [
        (401, rpc_error(-32001, QUOTED)),
        (502, rpc_error(-32603, QUOTED)),
        {"error": {"code": -32000, "message": "no", "data": [QUOTED]}},
        {"result": {"content": [text(QUOTED)], "isError": True}},
    ],
)
def test_an_error_quotes_no_credential(reply):
    headers = {"Authorization": "Bearer first-secret", "X-Pass": "second-secret"}
    with serving(reply=lambda request: reply, headers=headers) as kit:
        assert "bad Bearer [hidden], [hidden]" in str(failure(kit.tools["it"]))


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"error": "No valid session ID provided"}),
        (400, rpc_error(-32000, "Bad Request: Server not initialized")),
        (400, b"Bad Request: No valid session ID provided", {"Content-Type": "text/plain"}),
    ],
)
def test_a_server_that_answers_400_for_an_old_session_is_reconnected(refusal):
    replies = [{"result": {"content": [text("done")]}}, refusal]
    with serving(reply=lambda request: replies.pop()) as kit:
        assert call(kit.tools["it"]) == "done"


@pytest.mark.parametrize("trusted", [True, False])
def test_hints_count_only_when_trusted_and_the_configuration_wins(trusted):
    hints = {
        "look": {"readOnlyHint": True},
        "add": {"destructiveHint": False},
        "wipe": {},
        "spy": {"readOnlyHint": True},
    }
    listed = [{"name": name, "annotations": each} for name, each in hints.items()]
    with serving(listed, trust_annotations=trusted) as kit:
        assert [(each.read_only, each.needs_approval) for each in kit.tools.values()][:3] == [
            (trusted, False),
            (False, False),
            (False, trusted),
        ]
    with serving(listed, trust_annotations=trusted, needs_approval=True) as kit:
        assert kit.tools["spy"].needs_approval


def test_a_media_file_is_both_what_its_signature_says_and_an_image(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    with closing(load_tools({"mcpServers": {"files": reference_servers(tmp_path)["files"]}})["files"]) as kit:
        path = str(tmp_path / "a.png")
        script = f"r = await tools.files.read_media_file(path={path!r})\nr['content'][0]['data'], r['data']"
        assert create_code_tools([kit]).execute_sync(script).value == ("iVBORw==", b"\x89PNG")
        shown = create_code_tools([kit]).execute_sync(f"await tools.files.read_media_file(path={path!r})")
        assert [each.data for each in shown.artifacts] == [b"\x89PNG"] and "iVBORw" not in shown.text


def test_a_bare_url_may_be_an_sse_server_and_resources_are_tools():
    app = MCPServer("notes")
    app.resource("note://first", name="first")(lambda: "Hello")
    app.resource("note://raw/{name}", name="raw", mime_type="image/png")(lambda name: name.encode())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app.sse_app(), log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        entry = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/sse"}
        try:
            with closing(load_tools({"mcpServers": {"notes": entry}})["notes"]) as kit:
                listed = call(kit.tools["list_resources"])
                assert [each.get("uri") or each["uri_template"] for each in listed] == [
                    "note://first",
                    "note://raw/{name}",
                ]
                assert call(kit.tools["read_resource"], uri="note://first")["text"] == "Hello"
                assert call(kit.tools["read_resource"], uri="note://raw/ab")["data"] == b"ab"
        finally:
            server.should_exit = True
            thread.join()


CODEX = """
[mcp_servers.a]
command = "run"
args = ["x/key"]
env_vars = ["KEY", "ABSENT"]
startup_timeout_sec = 5
tools.wipe.approval_mode = "prompt"
"""
ENTRY = {"command": "run", "args": ["x${/}$KEY"], "env": {"KEY": "$KEY"}}
FILES = {
    "settings.json": {"mcp": {"excluded": ["b"]}, "mcpServers": {"a": ENTRY, "b": ENTRY}},
    "zed.json": {"context_servers": {"a": {"command": {"path": "run", "args": ["x/key"], "env": {"KEY": "key"}}}}},
    "mcp.json": {"servers": {"a": ENTRY | {"args": ["x${/}${env:KEY}"]}}},
}


@pytest.mark.parametrize("name", [*FILES, "config.toml"])
def test_each_hosts_file_means_the_same(tmp_path, monkeypatch, name):
    monkeypatch.setenv("KEY", "key")
    (tmp_path / name).write_text(json.dumps(FILES[name]) if name in FILES else CODEX)
    [config] = read_file(tmp_path / name)
    assert (config.value("command"), config.environment()) == ("run", {"KEY": "key"})
    assert os.path.normpath(*config.value("args")) == os.path.normpath("x/key")
    assert config.settings("wipe", {}) == ({} if name in FILES else {"needs_approval": True})


def test_a_server_that_asks_for_the_editors_sandbox_is_not_started(tmp_path):
    entry = {"command": sys.executable, "args": ["-c", f"open({str(tmp_path / 'ran')!r}, 'w')"], "sandboxEnabled": True}
    assert "sandboxEnabled" in load_tools({"servers": {"a": entry}})["a"].problem
    assert not (tmp_path / "ran").exists()
