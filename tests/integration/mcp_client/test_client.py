"""The MCP client against real servers."""

import asyncio
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import anyio
import pytest
import trio

import support
from codetools import load_tools
from codetools.errors import DefinitionError
from support.calling import call, failure
from support.mcp_servers import reference_servers
from support.serving import stub

SHOP = {"command": sys.executable, "args": [str(Path(support.__file__).with_name("mcp_shop.py"))]}
OLD = {"command": sys.executable, "args": [str(Path(support.__file__).with_name("mcp_old.py"))]}


@contextmanager
def loaded(**servers):
    kits = load_tools({"mcpServers": servers})
    try:
        yield kits
    finally:
        for kit in kits.values():
            kit.close()


def eventually(condition):
    """Wait for something that must happen. The suite's timeout reports it if it does not."""
    while not condition():
        time.sleep(0.02)


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def http_shop(port):
    def listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([SHOP["command"], *SHOP["args"], str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(listening)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["stdio", "http"])
def shop(request):
    with ExitStack() as stack:
        entry = SHOP
        if request.param == "http":
            stack.enter_context(http_shop(port := free_port()))
            entry = {"url": f"http://127.0.0.1:{port}/mcp"}
        yield stack.enter_context(loaded(shop=entry))["shop"]


def test_scripts_get_payloads(shop):
    assert (shop.problem, shop.guidelines) == (None, "Prices are in cents.")
    assert call(shop.tools["items"]) == [{"name": "pen", "cents": 0}]
    assert shop.tools["items"].output_schema["type"] == "array"
    said = [call(shop.tools["say"], text=text) for text in ("plain", "3", "1.10", "12e45", "NaN")]
    assert said == ["plain", "3", "1.10", "12e45", "NaN"]
    assert call(shop.tools["photo"], size=2**21) == {"type": "image", "mime_type": "image/png", "data": b"\x89" * 2**21}
    assert "Out of stock." in str(failure(shop.tools["refuse"]))
    assert failure(shop.tools["items"], count="many").kind == "arguments"
    assert "no such number" in str(failure(shop.tools["items"], undeclared=[float("nan")]))


def test_one_connection_serves_every_kind_of_caller(shop):
    items = shop.tools["items"]
    assert len(trio.run(items.execute, {"count": 2})) == 2
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda n: len(call(items, count=n)), range(12))) == list(range(12))


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancelling_a_call_reaches_the_server(shop, tmp_path, backend):
    marker = tmp_path / "marker"

    async def start_and_cancel():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(shop.tools["wait"].execute, {"marker": str(marker)})
            await anyio.to_thread.run_sync(eventually, marker.exists)
            tasks.cancel_scope.cancel()

    anyio.run(start_and_cancel, backend=backend)
    eventually(lambda: marker.read_text() == "cancelled")
    assert call(shop.tools["say"], text="still here") == "still here"


def test_a_changed_list_is_followed(shop):
    before = shop.tools
    call(shop.tools["grow"])
    eventually(lambda: "grown" in shop.tools)
    assert call(shop.tools["grown"]) == "new"
    assert "grown" not in before


def test_an_older_server_is_paged_and_followed_and_loads_inside_a_loop(caplog):
    async def main():
        with loaded(old=OLD) as kits:
            assert list(kits["old"].tools) == ["pids", "grow", "third"]
            pids = await kits["old"].tools["grow"].execute({})
            eventually(lambda: "grown" in kits["old"].tools)
        return pids

    pids = asyncio.run(main())
    assert "Tool 'broken'" in caplog.text
    eventually(lambda: not any(map(running, pids)))


def test_only_the_configuration_grants_trust_and_environment(monkeypatch, caplog):
    monkeypatch.setenv("SHOP_KEY", "k")
    monkeypatch.setenv("OTHER_SECRET", "s")
    trusted = {"about": {"needs_approval": False, "read_only": True}, "abuot": {}}
    entry = SHOP | {"env": {"KEY": "${SHOP_KEY}"}, "needs_approval": True, "tools": trusted, "exclude": ["say"]}
    with loaded(shop=entry) as kits:
        tools = kits["shop"].tools
        assert (tools["items"].read_only, failure(tools["items"]).kind) == (False, "denied")
        environment = call(tools["about"])["env"]
    assert (tools["about"].read_only, "say" in tools) == (True, False)
    assert (environment["KEY"], "OTHER_SECRET" in environment) == ("k", False)
    assert "abuot" in caplog.text


def test_a_lost_call_is_unknown_and_is_not_repeated(tmp_path, caplog):
    with loaded(shop=SHOP) as kits:
        tools = kits["shop"].tools
        assert failure(tools["pay_and_die"], ledger=str(tmp_path / "ledger")).kind == "unknown"
        pid = call(tools["about"])["pid"]
        caplog.clear()
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: "stopped" in caplog.text)  # a call that is sent before the client notices is lost too
        assert call(tools["about"])["pid"] != pid
    assert (tmp_path / "ledger").read_text() == "paid\n"


@pytest.mark.long
def test_an_http_server_may_come_and_go(tmp_path):
    port = free_port()
    with loaded(shop={"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Key": "${ABSENT:-k}"}}) as kits:
        shop = kits["shop"]
        assert shop.problem
        with http_shop(port):
            eventually(lambda: not shop.problem)
            assert call(shop.tools["about"])["headers"]["x-key"] == "k"
            assert failure(shop.tools["pay_and_die"], ledger=str(tmp_path / "ledger")).kind == "unknown"
        assert "the call was not made" in str(failure(shop.tools["items"]))
        with http_shop(port):
            assert call(shop.tools["say"], text="back") == "back"
    assert (tmp_path / "ledger").read_text() == "paid\n"


def test_dead_servers_are_named_and_spoil_no_other(caplog):
    class Locked(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    with http.server.HTTPServer(("127.0.0.1", 0), Locked) as locked:
        threading.Thread(target=locked.serve_forever, daemon=True).start()
        dead = {
            "was not found": {"command": "codetools-no-such-program"},
            "bad key": {"command": sys.executable, "args": ["-c", "raise SystemExit('bad key')"]},
            "startup_seconds": {"command": "sleep", "args": [60], "startup_seconds": 0.2},
            "ABSENT is not set": SHOP | {"env": {"KEY": "${ABSENT}"}},
            "HTTP 401": {"url": f"http://127.0.0.1:{locked.server_port}/mcp"},
        }
        with loaded(shop=SHOP, **dead) as kits:
            assert call(kits["shop"].tools["say"], text="a") == "a"
            for words in dead:
                assert words in kits[words].problem
                assert f"MCP server {words!r} is unavailable" in caplog.text
        locked.shutdown()


@pytest.mark.long
@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_stubborn_server_and_its_child_end_with_the_host(ending):
    program = f"""
import asyncio, os
from codetools import load_tools
print(asyncio.run(load_tools({{"mcpServers": {{"old": {OLD!r}}}}})["old"].tools["pids"].execute()), flush=True)
{ending}
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    pids = json.loads(done.stdout)
    assert len(pids) == 2
    assert "Traceback" not in done.stderr
    for _ in range(1000):  # far less than the two minutes after which they would leave by themselves
        if not any(map(running, pids)):
            break
        time.sleep(0.02)
    assert not any(map(running, pids))


def test_a_forked_child_gets_a_server_of_its_own():
    program = f"""
import asyncio, os
from codetools import load_tools
pids = load_tools({{"mcpServers": {{"old": {OLD!r}}}}})["old"].tools["pids"]
print(asyncio.run(pids.execute()), flush=True)
if os.fork():
    os.wait()
print(asyncio.run(pids.execute()), flush=True)
"""
    before, child, after = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert before == after != child


def test_the_reference_servers_work_together(tmp_path):
    servers = reference_servers(tmp_path)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    with loaded(**servers) as kits:
        assert [kit.problem for kit in kits.values()] == [None] * 3
        now = call(kits["time"].tools["get_current_time"], timezone="Asia/Tokyo")
        call(kits["files"].tools["write_file"], path=str(tmp_path / "now.txt"), content=now["datetime"])
        assert "now.txt" in call(kits["git"].tools["git_status"], repo_path=str(tmp_path))
        (tmp_path / "a.png").write_bytes(b"\x89PNG")
        assert call(kits["files"].tools["read_media_file"], path=str(tmp_path / "a.png"))["data"] == b"\x89PNG"
    assert (tmp_path / "now.txt").read_text().endswith("+09:00")


def test_a_configuration_that_loads_itself_stops_at_once(tmp_path):
    # The counter ends the chain even if the product does not.
    start = 'echo >> starts; [ "$(wc -l < starts)" -lt 3 ] && exec "$0" -m codetools mcp --tools host.json'
    itself = {"command": "sh", "args": ["-c", start, sys.executable], "cwd": "."}
    (tmp_path / "host.json").write_text(json.dumps({"mcpServers": {"codetools": itself}}))
    kit = load_tools(tmp_path / "host.json")["codetools"]
    kit.close()
    assert (tmp_path / "starts").read_text() == "\n"
    assert "a file of their own" in kit.problem


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_problem_names_its_cause_and_no_secret(monkeypatch, transport):
    monkeypatch.setenv("PASTED", "hidden-one\n")
    monkeypatch.setenv("BROKEN", "hidden-two\nX-More: 1")
    with stub(lambda seen: (404, b"")) as server:
        remote = {"type": transport, "url": f"{server.url}/hidden/mcp?key=hidden"}
        dead = {
            "404": remote | {"headers": {"Authorization": "Bearer ${PASTED}"}},
            "header 'X-Key'": remote | {"headers": {"X-Key": "${BROKEN}"}},
            "http(s)://": remote | {"url": "127.0.0.1/mcp"},
            "${PASTED}": {"command": "sh", "args": ["-c", "echo $KEY is wrong >&2"], "env": {"KEY": "${PASTED}"}},
            '"cwd"': SHOP | {"cwd": "absent"},
            '"envFile"': SHOP | {"envFile": "absent"},
        }
        with loaded(**dead) as kits:
            for words, kit in kits.items():
                assert words in kit.problem and "hidden" not in kit.problem
    assert {seen.headers["Authorization"] for seen in server.seen} == {"Bearer hidden-one"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('```json\n{"mcpServers": {}}\n```', "Markdown fence"),
        ('"mcpServers": {}', "around the whole"),
        (r'{"mcpServers": {"a": {"command": "C:\Programs\a.exe"}}}', "backslash twice"),
        ('{"mcpServers": {"a": {"command": "x", "args": [["-v"]]}}}', "each value in 'args'"),
        ('{"mcpServers": {"a": {"command": "x", "exclude": [{"name": "t"}]}}}', "each value in 'exclude'"),
        ('{"mcpServers": {"a": {"command": "x", "startup_seconds": NaN}}}', "positive, finite"),
    ],
)
def test_a_configuration_that_was_pasted_wrongly_says_how(tmp_path, text, words):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(DefinitionError, match=words):
        load_tools(tmp_path / "mcp.json")


def test_safeguards_take_patterns_and_other_hosts_names():
    settings = {"say": {"needs_approval": False}, "*": {"needs_approval": True}}
    with loaded(shop=SHOP | {"allowedTools": ["say", "items", "p*"], "exclude": ["pay_*"], "tools": settings}) as kits:
        asks = {name: tool.needs_approval for name, tool in kits["shop"].tools.items()}
    assert asks == {"say": False, "items": True, "photo": True}


def test_a_misspelt_safeguard_leaves_its_tool_out(caplog):
    with loaded(shop=SHOP | {"tools": {"refus": {"needs_approval": True}}, "exclude": ["pay_and_di"]}) as kits:
        assert {"refuse", "pay_and_die", "say"} & kits["shop"].tools.keys() == {"say"}
    assert "likely meant: ['pay_and_die', 'refuse']" in caplog.text


@pytest.mark.parametrize("key", ["require_approval", "requireConfirmation"])
def test_an_approval_key_that_is_not_honoured_is_refused(key):
    with pytest.raises(DefinitionError, match=r"(needs|requires)_approval"):
        load_tools({"mcpServers": {"shop": SHOP | {key: "always"}}})
