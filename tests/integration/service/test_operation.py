"""Starting, limiting, stopping, mounting and replicating the service."""

import asyncio
import re
import signal
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from codetools import DefinitionError, ToolError, Toolkit, load_tools
from codetools.service import AgentConfig, create_app
from support.calling import failure
from support.serving import TOKEN, TOOLS, command, serve, until


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def test_with_no_token_and_no_tools_it_prints_a_token_and_serves_an_empty_list(tmp_path, monkeypatch):
    with serve(tmp_path, CODETOOLS_TOKEN="") as service:
        token = re.search(r"CODETOOLS_TOKEN=(\S{32})", service.printed)[1]
        assert service.url.startswith("http://127.0.0.1:")
        assert service.http.get("/tools").status_code == 401
        assert service.http.get("/tools", headers=bearing(token)).json() == []
        monkeypatch.setenv("CODETOOLS_TOKEN", token)
        assert load_tools(service.url) == {}


def test_with_no_operators_token_it_makes_one_and_only_that_approves(tmp_path):
    with serve(tmp_path, "--tools", TOOLS, CODETOOLS_OPERATOR_TOKEN="") as service:
        made = re.search(r"Console: \S+/#token=(\S{32})", service.printed)[1]
        paused = service.invoke("pay", text="once").json()["error"]
        path, body = f"/runs/{paused['run_id']}/resume", {"decisions": {paused["pending"][0]["id"]: True}}
        assert (service.http.post(path, json=body).status_code, service.effects()) == (403, [])
        assert service.http.post(path, json=body, headers=bearing(made)).json()["value"] == "recorded once"


def test_a_given_token_is_not_printed_and_a_port_in_use_is_a_usage_error(service, tmp_path):
    assert TOKEN not in service.printed
    done = command(tmp_path, "serve", "--port", service.url.rpartition(":")[2])
    assert done.returncode == 2 and "--port" in done.stderr


def test_a_full_queue_gives_429_and_sigterm_finishes_what_was_accepted(tmp_path):
    options = "--tools", TOOLS, "--max-active", "1", "--max-queue", "1"
    with ThreadPoolExecutor() as threads, serve(tmp_path, *options) as service:
        first = threads.submit(service.invoke, "hold", name="first")
        until(service.effects)
        rivals = [threads.submit(service.invoke, "record", text="second") for _ in range(2)]
        [refused], [queued] = wait(rivals, return_when=FIRST_COMPLETED)
        assert (refused.result().status_code, refused.result().headers["retry-after"]) == (429, "1")
        assert service.http.get("/health").is_success

        service.process.send_signal(signal.SIGTERM)
        with pytest.raises(httpx.TransportError):
            until(lambda: not service.http.get("/health").is_success)
        (tmp_path / "release").touch()
        assert [first.result().json(), queued.result().json()] == [{"result": "first"}, {"result": "recorded second"}]
        assert service.process.wait() == 0
        assert service.effects() == ["first", "second"]


def test_a_slow_tool_times_out_a_crash_is_unknown_and_a_dead_service_made_no_call(tmp_path, monkeypatch):
    monkeypatch.setenv("CODETOOLS_TOKEN", TOKEN)
    with serve(tmp_path, "--tools", TOOLS, "--limit", "tool_seconds=0.5") as service:
        tools = load_tools(service.url)
        assert service.invoke("hold", name="slow").status_code == 504
        assert failure(tools["hold"], name="slow").kind == "timeout"
        assert failure(tools["crash"]).kind == "unknown"
        service.process.wait()
        dead = failure(tools["add"], a=1)
        assert (type(dead), dead.kind) == (ToolError, "tool") and "was not made" in str(dead)
        assert service.effects() == ["slow", "slow", "crash"]


def test_replicas_share_paused_runs_and_only_the_operator_decides_them(tmp_path, postgres_url):
    options, env = ("--tools", TOOLS, "--store", postgres_url), {"CODETOOLS_OPERATOR_TOKEN": "operator"}
    with serve(tmp_path, *options, **env) as one, serve(tmp_path, *options, **env) as two:
        assert one.http.get("/tools").headers["etag"] == two.http.get("/tools").headers["etag"]
        run = one.http.post("/runs", json={"code": "await tools.record('before')\nawait tools.pay('after')"}).json()
        one.process.kill()
        path, body = f"/runs/{run['run_id']}", {"decisions": {run["pending"][0]["id"]: True}}
        refused = two.http.post(f"{path}/resume", json=body), two.http.get("/runs"), two.http.put("/config", json={})
        assert [reply.status_code for reply in refused] == [403] * 3
        paused = two.http.get("/runs?status=paused", headers=bearing("operator")).json()
        assert (run["run_id"], ["pay"]) in [(each["run_id"], each["tools"]) for each in paused]
        assert two.http.post(f"{path}/resume", json=body, headers=bearing("operator")).json()["ok"]
        assert two.http.get(path).json()["value"] == "recorded after"
        assert two.effects() == ["before", "after"]


def test_a_mounted_app_knows_its_path_and_follows_a_live_toolkit(tmp_path):
    kit = Toolkit("kit", {"one": lambda: 1})
    app = create_app([kit], token="t", hosts=["*.example"], config=tmp_path / "agent.json")
    transport = httpx.ASGITransport(Starlette(routes=[Mount("/inner", app)]))

    async def use():
        async with httpx.AsyncClient(transport=transport, base_url="https://a.example/inner") as http:
            http.headers.update(bearing("t"))
            assert (await http.get("/openapi.json")).json()["servers"] == [{"url": "/inner"}]
            assert "<title>codetools" in (await http.get("/")).text
            await http.put("/config", json={"model": "m", "tools": [{"name": "kit.one"}]})
            etag = (await http.get("/tools")).headers["etag"]
            kit.tools = Toolkit("kit", {"two": lambda: 2}).tools
            return (await http.get("/tools", headers={"If-None-Match": etag})).json()

    assert [tool["name"] for tool in asyncio.run(use())] == ["kit.two"]
    assert AgentConfig.load(tmp_path / "agent.json").tools[0].source == "https://a.example/inner"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"token": " "}, "needs a token"),
        ({"token": "é"}, "ASCII"),
        ({"token": "t", "operator_token": "t"}, "the same"),
        ({"token": "t", "max_active": 0}, "max_active"),
    ],
)
def test_an_app_that_cannot_work_is_refused(settings, words):
    with pytest.raises(DefinitionError, match=words):
        create_app({}, **settings)
