"""A configuration's entries of every kind, their safeguards, and the manual's own file through a real MCP host."""

import asyncio
import json
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from mcp import Client, StdioServerParameters

from codetools import DefinitionError, create_code_tools, load_tools
from codetools.integrations.mcp.config import read_servers
from support.commands import codetools
from support.mcp_servers import reference_servers
from support.serving import ROOT, dead_url, serve, stub, until

API = {
    "openapi": "3.1.0",
    "paths": {"/me": {"get": {"operationId": "me"}, "post": {"operationId": "edit"}}, "/q": {"post": {}}},
}
LISTING = [{"name": "add", "read_only": True}, {"name": "text.echo", "toolkit": "text", "guidelines": "Be brief."}]


def answer(seen):
    if seen.headers["Authorization"] != "Bearer the-real-key":
        return 401, {}
    routes = {"/openapi.json": API, "/tools": LISTING, "/tools/invoke": {"result": seen.body}}
    return 200, routes.get(seen.path, {"name": "Ann"})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "the-real-key")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("Hello")
    (tmp_path / "api.json").write_text(json.dumps(API))
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("CREATE TABLE t (n INT); INSERT INTO t VALUES (7), (8);")
    return tmp_path


def load(folder, beside=None, **entries):
    (folder / "servers.json").write_text(json.dumps({"mcpServers": entries} | (beside or {})))
    return load_tools(folder / "servers.json")


def test_every_kind_works_with_paths_from_the_files_folder_and_keys_from_the_environment(folder):
    keyed = {"headers": {"Authorization": "Bearer ${KEY}"}}
    with stub(answer) as server:
        kits = load(
            folder,
            fetched={"openapi": f"{server.url}/openapi.json"} | keyed,
            saved={"openapi": "api.json", "base_url": server.url} | keyed,
            desk={"service": server.url} | keyed,
            db={"sql": "sqlite:///shop.db"},
            docs={"files": "docs"},
        )
        result = create_code_tools(kits).execute_sync("""
[(await tools.fetched.me()).name, (await tools.saved.me()).name, (await tools.desk["text.echo"]()).tool,
 await tools.db.select("SELECT sum(n) AS n FROM t"), await tools.docs.read("a.txt")]
""")
    assert result.value == ["Ann", "Ann", "text.echo", [{"n": 15}], "Hello"], result.text
    assert "Be brief." in kits["desk"].guidelines and kits["db"].tools["write"].needs_approval


def test_a_source_that_is_down_slow_or_odd_spoils_no_other_and_shows_no_secret(folder):
    release = threading.Event()
    with dead_url() as dead, stub(lambda seen: release.wait() and (200, API)) as slow:
        broken = {
            "cannot be fetched": {"openapi": f"{dead}/openapi.json?key=${{KEY}}"},
            "cannot be reached": {"service": dead},
            "startup_seconds": {"openapi": f"{slow.url}/openapi.json", "startup_seconds": 0.1},
            "no SQLite file": {"sql": "sqlite:///absent.db"},
            "check the URL": {"sql": f"postgresql://ann:${{KEY}}@{dead[7:]}/shop"},
            "not a folder": {"files": "absent"},
            "ABSENT is not set": {"files": "${ABSENT}"},
            "did you mean 'needs_approval'": {"files": "docs", "needs_aproval": True},
            "has no meaning beside": {"files": "docs", "command": "x"},
            "write it as an object": "docs",
        }
        kits = load(folder, docs={"files": "docs"}, **broken)
        assert kits["docs"].tools
        for words in broken:
            assert not kits[words].tools and words in kits[words].problem and "real-key" not in kits[words].problem
            kits[words].close()
        release.set()


def test_an_api_that_comes_back_gets_its_tools(folder):
    replies = [(200, API), (503, b"")]
    with stub(lambda seen: replies.pop()) as server:
        kit = load(folder, api={"openapi": f"{server.url}/openapi.json"})["api"]
        tools = create_code_tools([kit])
        assert "503" in kit.problem
        until(lambda: not kit.problem)
    assert "api.me" in tools


def test_settings_hold_for_every_kind_and_read_only_leaves_writes_out(folder):
    api = {"openapi": "api.json", "base_url": "http://127.0.0.1"}
    kits = load(
        folder,
        {"max_runs": 3, "excludeTools": ["delete"]},
        db={"sql": "sqlite:///shop.db", "read_only": True, "timeout": 2, "max_rows": 1},
        docs={"files": "docs", "max_runs": 1, "exclude": ["read_*"], "retries": 2},
        api=api | {"read_only": True, "tools": {"post_q": {"read_only": True}}},
    )
    assert [list(kit.tools) for kit in kits.values()] == [
        ["schema", "select"],
        ["list_files", "search", "read", "write"],
        ["me", "post_q"],
    ]
    select, read, write = kits["db"].tools["select"], kits["docs"].tools["read"], kits["docs"].tools["write"]
    assert (select.max_runs, select.timeout, read.max_runs, read.retries, write.retries) == (3, 2, 1, 2, 0)
    assert "More than 1 rows" in create_code_tools(kits).execute_sync("await tools.db.select('SELECT * FROM t')").text


def config(folder, entry, key="mcpServers", **beside):
    [found] = read_servers({key: {"s": {"command": "x"} | entry}} | beside, folder)
    return found


@pytest.mark.parametrize(
    ("entry", "seconds"),
    [
        ({"timeout": 30}, 30),
        ({"timeout": 30000}, 30),
        ({"timeout": 3600, "autoApprove": []}, 3600),
        ({"tool_timeout_sec": 1200}, 1200),
        ({"requestTimeoutMs": 500}, 0.5),
    ],
)
def test_each_hosts_timeout_is_honoured(folder, entry, seconds):
    assert config(folder, entry).settings("a", {}) == {"timeout": seconds}


def test_safeguards_beside_the_servers_are_honoured(folder):
    assert config(folder, {}, needsApproval=True, timeout=5).settings("a", {}) == {"needs_approval": True, "timeout": 5}
    claude = config(folder, {}, permissions={"deny": ["mcp__s__wipe", "Bash", "mcp__t"], "ask": ["mcp__s__pay"]})
    assert claude.offered(["wipe", "pay"]) == ["pay"] and claude.settings("pay", {}) == {"needs_approval": True}
    gemini = config(folder, {"excludeTools": ["drop"]}, tools={"exclude": ["wipe"]}, allowedTools=["ShellTool"])
    assert gemini.offered(["drop", "wipe", "pay"]) == ["pay"]
    assert config(folder, {"deniedTools": ["a"]}, disallowedTools=["b"]).offered(["a", "b", "c"]) == ["c"]


@pytest.mark.parametrize(
    ("entry", "beside"),
    [
        ({"sse_read_timeout": 5}, {}),
        ({"timeout": "5s"}, {}),
        ({}, {"require_approval": "always"}),
        ({}, {"max_run": 1}),
        ({"deny": ["wipe"]}, {}),
        ({"toolFilter": {"exclude": ["wipe"]}}, {}),
        ({"approval": "always"}, {}),
        ({"rate-limit": 1}, {}),
        ({"max_rows": 1}, {}),
        ({}, {"max_rows": 1}),
        ({}, {"limits": {"max_calls": 1}}),
        ({}, {"exlude": ["wipe"]}),
        ({}, {"read_only": True}),
        ({}, {"tools": {"pay": {"needs_approval": True}}}),
    ],
)
def test_a_safeguard_that_cannot_be_honoured_is_refused(folder, entry, beside):
    with pytest.raises(DefinitionError, match=next(iter(entry | beside))):
        config(folder, entry, **beside)


def test_other_hosts_keys_are_no_mistake(folder):
    keys = {"source": "custom", "description": "", "trust": True, "name": "s", "dev": {}, "icon": "", "settings": {}}
    cursor = config(folder, keys | {"auth": {"CLIENT_ID": "abc", "CLIENT_SECRET": "a-long-secret"}})
    assert cursor.value("oauth")["CLIENT_ID"] == "abc"
    assert cursor.secrets(in_error=False).hide("abc a-long-secret") == "abc [hidden]"


def test_results_lose_an_entrys_credentials_and_keep_its_other_values(folder):
    env = {"DATABASE_URL": "postgresql://ann:pass%2Fw0rd@db/a", "PGURL": "pg://postgres:postgres@db"}
    env |= {"GOOGLE_APPLICATION_CREDENTIALS": str(folder), "AUTH_URL": "https://sign.example.com", "ZONE": "eu-west-1"}
    found = config(folder, {"args": ["--api-key", "first-secret", "--token=second-secret"], "env": env})
    kept = ["postgres", str(folder), "https://sign.example.com", "eu-west-1"]
    lost = ["first-secret", "second-secret", "pass%2Fw0rd", "pass/w0rd"]
    assert found.secrets(in_error=False).hide(kept + lost) == kept + ["[hidden]"] * 4


def test_a_command_goes_on_without_a_source_that_is_down(folder):
    load(folder, docs={"files": "docs"})
    with dead_url() as dead:
        sources = "--tools", f"{dead}/openapi.json", "--tools", folder / "servers.json"
        done = codetools("call", "docs.read", '{"path": "a.txt"}', *sources)
    assert "Hello" in done.stdout and "a source is left out" in done.stderr


def test_a_server_sends_its_own_token_to_no_service_that_it_loads(folder):
    with stub(lambda seen: (200, LISTING)) as other:
        (folder / "mine.py").write_text(f"import codetools\ntools = codetools.load_tools('{other.url}/a')['add']")
        load(folder, desk={"service": other.url})
        with serve(folder, "--tools", "mine.py:tools", "--tools", "servers.json"):
            assert [seen.headers["Authorization"] for seen in other.seen] == [None] * 3


def test_the_manual_takes_a_newcomer_from_a_file_to_a_working_host(folder):
    page = (ROOT / "docs/mcp-server.md").read_text()
    servers, host = (json.loads(each) for each in re.findall(r"```json\n(.*?)```", page, re.DOTALL)[:2])
    [script] = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    subprocess.run(["git", "init", "-q", folder], check=True)
    installed = reference_servers(folder)
    with stub(answer) as api:
        for name in "git", "time":  # in the place of uvx, which would download them
            assert servers["mcpServers"][name]["args"][0] == f"mcp-server-{name}"
            servers["mcpServers"][name] |= installed[name]
        (folder / "servers.json").write_text(json.dumps(servers).replace("https://shop.example.com", api.url))
        entry = host["mcpServers"]["codetools"]
        words = [each.replace("/path/to", str(folder)) for each in entry["args"]]
        environment = dict.fromkeys(entry["env"], "the-real-key")
        program = StdioServerParameters(command=sys.executable, args=["-m", "codetools", *words], env=environment)

        async def converse():
            async with Client(program) as client:
                return await client.call_tool("execute_tools", {"code": script.replace("/path/to/repo", str(folder))})

        reply = asyncio.run(converse()).content[0].text
    assert all(words in reply for words in ("Ann", "Asia/Tokyo", "shop.db")), reply
