"""Each caller's own credentials, against a real HTTP service, PostgreSQL and MCP servers."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing

import psycopg
import pytest
import sqlalchemy
from fastapi import FastAPI, Request
from mcp.server.mcpserver import Context, MCPServer

from codetools import DefinitionError, ToolError, create_code_tools, load_tools
from codetools.integrations import owners
from codetools.integrations.mcp import client
from codetools.toolkits import openapi_toolkit, sql_toolkit
from support import mcp_whoami
from support.serving import hosted, stub, until

OWNERS = [f"user{n}" for n in range(20)]
STDIO = {"command": sys.executable, "args": [mcp_whoami.__file__], "env": {"API_TOKEN": "secret-of-lister"}}
UNATTENDED = {"*": {"needs_approval": False}}
ME = {"openapi": "3.1.0", "paths": {"/me": {"post": {"operationId": "me"}}}}


def bearer(context):
    return {"Authorization": f"Bearer {context.data}"}


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture(scope="module")
def roles(postgres_url):
    """Gives the URL of an owner's role."""
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE owners")
        for owner in OWNERS:
            admin.execute(f"CREATE ROLE {owner} LOGIN")
    with psycopg.connect(postgres_url.replace("/postgres?", "/owners?"), autocommit=True) as admin:
        admin.execute("CREATE TABLE log (who text DEFAULT current_user); GRANT ALL ON log TO PUBLIC")
    return lambda owner: postgres_url.replace("postgres@/postgres", f"{owner}@/owners")


def test_twenty_owners_at_once_are_each_themselves_also_when_resumed_on_another_replica(roles, tmp_path):
    app, ports = FastAPI(), {}

    @app.get("/me", operation_id="read")
    @app.post("/me", operation_id="write")
    async def me(request: Request):
        user = request.headers["Authorization"].rpartition("-")[2]
        ports.setdefault(request.client.port, set()).add(user)
        return user

    async def credentials(server, context):
        return {"headers": bearer(context)}

    script = """
import asyncio
async def reads():
    api, [row], mcp = await asyncio.gather(
        tools.api.read(), tools.sql.select("SELECT current_user::text AS who"), tools.app.whoami()
    )
    return [api, row.who, mcp.user]
before = await reads()
api, sql = await asyncio.gather(tools.api.write(), tools.sql.write("INSERT INTO log DEFAULT VALUES RETURNING who"))
[*before, api, sql.rows[0].who, *await reads()]
"""

    def replica():
        entry = {"url": f"{mcp_url}/mcp", "headers": {"authorization": "Bearer secret-of-lister"}}
        servers = load_tools({"mcpServers": {"app": entry}}, credentials=credentials)
        api = openapi_toolkit(app.openapi(), base_url=api_url, headers=bearer)
        kits = [api, sql_toolkit(lambda context: roles(context.owner)), servers["app"]]
        return create_code_tools(kits, store=tmp_path / "runs.db", load_data="secret-of-{}".format), servers["app"]

    async def main():
        paused = await asyncio.gather(*(first.scoped(owner).execute(script) for owner in OWNERS))
        assert [each.status for each in paused] == ["paused"] * 20, paused[0].text
        yes = [second.resume(each.run_id, {call.id: True for call in each.pending}) for each in paused]
        return await asyncio.gather(*yes)

    with hosted(app) as api_url, hosted(mcp_whoami.server.streamable_http_app()) as mcp_url:
        (first, one), (second, other) = replica(), replica()
        with first, second, closing(one), closing(other):
            results = asyncio.run(main())
    assert [each.value for each in results] == [[owner] * 8 for owner in OWNERS], [each.error for each in results]
    assert all(len(users) == 1 for users in ports.values())
    with psycopg.connect(roles("user0")) as connection:
        assert sorted(who for [who] in connection.execute("SELECT who FROM log")) == sorted(OWNERS)


@pytest.mark.long
def test_server_processes_are_each_owners_own_bounded_renewed_and_closed_when_idle(monkeypatch):
    monkeypatch.setattr(client, "_MOST_OWNERS", 2)
    monkeypatch.setattr(owners, "_SWEEP_SECONDS", 0.05)
    monkeypatch.setenv("HOSTS_OWN", "not for a caller")
    servers = load_tools({"mcpServers": {"app": STDIO}}, credentials=lambda _, call: {"env": {"API_TOKEN": call.data}})
    tools = create_code_tools(servers)

    def whoami(owner, token=None):
        return tools.scoped(owner, data=token or f"secret-of-{owner}").execute_sync("await tools.app.whoami()").value

    with closing(servers["app"]):
        alice, bob, again = whoami("alice"), whoami("bob"), whoami("alice")
        assert (alice["user"], bob["user"], alice["token"]) == ("alice", "bob", "[hidden]")
        assert alice["pid"] == again["pid"] != bob["pid"]
        carol = whoami("carol")
        assert [is_running(each["pid"]) for each in (alice, bob, carol)] == [True, False, True]
        renewed = whoami("alice", "${HOSTS_OWN}")
        assert renewed["length"] == len("${HOSTS_OWN}") and not is_running(alice["pid"])
        monkeypatch.setattr(owners, "_IDLE_SECONDS", 0)
        until(lambda: not is_running(carol["pid"]) and not is_running(renewed["pid"]))


def test_a_caller_waits_while_every_place_is_in_use():
    events = []

    async def close(value):
        events.append(f"closed {value}")

    async def use(kept, owner):
        async with kept.use(owner, lambda: events.append(f"made {owner}") or owner):
            await asyncio.sleep(0.05)
            events.append(f"used {owner}")

    async def main():
        kept = owners.PerOwner(close, most=1)
        await asyncio.gather(use(kept, "a"), use(kept, "b"))

    asyncio.run(main())
    assert events == ["made a", "used a", "closed a", "made b", "used b"]


def test_a_result_or_a_resource_does_not_show_the_entrys_token():
    servers = load_tools({"mcpServers": {"app": STDIO}})
    with closing(servers["app"]):
        script = "(await tools.app.whoami()).token, (await tools.app.read_resource('who://me')).text"
        assert create_code_tools(servers).execute_sync(script).value == ("[hidden]", "[hidden]")


def raising(error):
    def function(*_):
        raise error

    return function


@pytest.mark.parametrize(
    "function",
    [
        raising(TimeoutError("the vault at vault-password is slow")),
        raising(ToolError("Sign in first.", kind="unknown")),
        lambda *_: None,
        lambda *_: {"X-Key": None},
        lambda *_: {"env": {"KEY": "for a command"}},
        lambda *_: {"headers": {"X-Key": "a\nb"}},
    ],
)
def test_a_function_that_fails_makes_no_call_and_leaves_no_doubt(function):
    with stub(lambda seen: (200, [{"name": "me"}] if seen.path == "/tools" else ME)) as server:
        entries = {"remote": {"service": server.url}, "listed": {"openapi": f"{server.url}/api.json"} | UNATTENDED["*"]}
        kits = [
            openapi_toolkit(ME, base_url=server.url, headers=function, settings=UNATTENDED),
            sql_toolkit(function, settings=UNATTENDED),
            *load_tools({"mcpServers": entries}, credentials=function).values(),
        ]
        tools = create_code_tools(kits)
        for call in "api.me()", "sql.write('DROP TABLE a')", "remote.me()", "listed.me()":
            result = tools.scoped("alice").execute_sync(f"await tools.{call}")
            assert "no credentials" in result.text and "vault-password" not in result.text
            assert result.calls[0].status == "error"
    assert sorted(seen.path for seen in server.seen) == ["/api.json", "/tools"]


def test_credentials_are_refused_where_they_would_be_ignored():
    with pytest.raises(DefinitionError, match="for a configuration"):
        load_tools(ME | {"servers": [{"url": "http://127.0.0.1"}]}, credentials=lambda server, context: {})


def test_a_callers_superuser_is_refused(postgres_url):
    tools = create_code_tools([sql_toolkit(lambda context: postgres_url)])
    assert "allow_superuser" in tools.execute_sync("await tools.sql.select('SELECT 1')").text


@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "engine"])
def test_a_session_s_state_reaches_no_select_and_no_other_owner(request, tmp_path, kind):
    if kind == "postgresql":
        database = request.getfixturevalue("roles")("user0")
    else:
        with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
            connection.execute("CREATE TABLE log (who TEXT)")
        database = f"sqlite:///{tmp_path / 'a.db'}"
    given = sqlalchemy.create_engine(database) if kind == "engine" else database
    tools = create_code_tools([sql_toolkit(given, settings=UNATTENDED)])
    shadow = "await tools.sql.write('CREATE TEMP TABLE log AS SELECT 1 AS shadow')\n"
    for scope in tools, tools.scoped("alice"), tools.scoped("bob"):
        result = scope.execute_sync(f"{shadow}await tools.sql.select('SELECT who FROM log LIMIT 0')")
        assert result.value == [], result.text


def test_a_callers_header_wins_over_a_password_in_the_url_and_progress_shows_no_secret():
    server = MCPServer("echo")

    @server.tool()
    async def whoami(context: Context) -> str:
        headers = context.request_context.request.headers
        await context.report_progress(1, message=f"{headers['X-Key']} {headers['Authorization']}")
        return headers["Authorization"].rpartition("-")[2]

    events = []
    with hosted(server.streamable_http_app()) as url:
        entry = {"url": f"{url}/mcp".replace("//", "//admin:password@"), "headers": {"X-Key": "secret-of-entry"}}
        servers = load_tools({"mcpServers": {"app": entry}}, credentials=lambda _, call: {"headers": bearer(call)})
        with closing(servers["app"]):
            tools = create_code_tools(servers).scoped("ann", data="secret-of-ann", on_event=events.append)
            assert tools.execute_sync("await tools.app.whoami()").value == "ann"
    assert [each.text for each in events if each.kind == "progress"] == ["1: [hidden] Bearer [hidden]"]


def test_an_mcp_call_takes_no_connection_that_its_server_may_be_about_to_drop():
    server = MCPServer("ports")

    @server.tool()
    def port(context: Context) -> int:
        return context.request_context.request.client.port

    with hosted(server.streamable_http_app(json_response=True)) as url:
        servers = load_tools({"mcpServers": {"app": {"url": f"{url}/mcp"}}})
        with closing(servers["app"]):
            script = "import time\nfirst = await tools.app.port()\ntime.sleep(2.2)\nfirst == await tools.app.port()"
            assert create_code_tools(servers).execute_sync(script).value is False
