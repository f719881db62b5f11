"""`authenticate`, decisions and idempotency keys over HTTP."""

import runpy
from pathlib import Path

import pytest
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient

from codetools import create_code_tools
from codetools.runs.entries import VERSION, Opened
from codetools.runs.journal import Journal
from codetools.service import create_app
from support.effects import Shop

REFUND = {"code": "await tools.refund(1)"}


@pytest.fixture
def desk():
    shop = Shop()
    tools = shop.tools()

    async def authenticate(request):
        if (name := request.headers.get("authorization", "").removeprefix("Bearer ")) == "banned":
            raise HTTPException(403, "Go away.")
        return {"ann": tools.scoped("ann"), "bob": tools.scoped("bob", exclude=["refund"]), "odd": "odd"}.get(name)

    app = create_app(tools, token="agent", operator_token="boss", authenticate=authenticate)
    shop.wrapper, shop.client = (
        tools,
        lambda name: TestClient(app, "http://localhost", headers={"Authorization": f"Bearer {name}"}),
    )
    return shop


def test_a_caller_sees_only_its_own_tools_and_runs(desk):
    ann, bob, boss = map(desk.client, ("ann", "bob", "boss"))
    run = ann.post("/runs", json=REFUND).json()
    assert (ann.get("/caller").json(), run["owner"]) == ({"role": "owner", "owner": "ann"}, "ann")
    assert [[tool["name"] for tool in each.get("/tools").json()] for each in (ann, bob)] == [
        ["write", "refund"],
        ["write"],
    ]
    assert "refund" not in bob.get("/tools/search?query=refund").text
    assert [len(each.get("/runs").json()) for each in (ann, bob, boss)] == [1, 0, 1]
    assert [len(each.get("/runs?owner=ann").json()) for each in (ann, bob, boss)] == [1, 0, 1]
    assert [each.get(f"/runs/{run['run_id']}").status_code for each in (ann, bob, boss)] == [200, 404, 200]
    yes = {"decisions": {run["pending"][0]["id"]: True}}
    assert [each.post(f"/runs/{run['run_id']}/resume", json=yes).status_code for each in (ann, bob)] == [403, 403]
    assert desk.made == []


@pytest.mark.parametrize(("name", "status"), [("agent", 401), ("nobody", 401), ("banned", 403), ("odd", 500)])
def test_a_caller_with_no_scope_gets_nothing(desk, name, status):
    assert desk.client(name).get("/tools").status_code == status


def test_authenticate_needs_no_token_and_an_empty_one_is_no_operator(monkeypatch):
    monkeypatch.delenv("CODETOOLS_TOKEN", raising=False)
    client = TestClient(create_app(create_code_tools([]), authenticate=lambda request: None), "http://localhost")
    assert [client.get("/runs", headers=each).status_code for each in ({}, {"Authorization": "Bearer "})] == [401, 401]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/runs", {"code": "await tools.write(1)"}),
        ("/tools/invoke", {"tool": "write", "parameters": {"n": 1}}),
        ("/tools/invoke", {"tool": "execute_tools", "parameters": {"code": "await tools.write(1)"}}),
    ],
)
def test_an_idempotency_key_is_honoured_for_each_caller_apart(desk, path, body):
    sent = [("ann", "k"), ("ann", '"k"'), ("bob", "k"), ("ann", "other")]
    replies = [desk.client(name).post(path, json=body, headers={"Idempotency-Key": key}).json() for name, key in sent]
    assert (replies[0], len(desk.made)) == (replies[1], 3)
    assert desk.client("ann").post(path, json=body, headers={"Idempotency-Key": ""}).status_code == 422


def test_the_operator_edits_and_gives_reasons(desk):
    code = "import asyncio\nawait asyncio.gather(tools.refund(1), tools.refund(2), return_exceptions=True)"
    run = desk.client("ann").post("/runs", json={"code": code}).json()
    one, two = (call["id"] for call in run["pending"])

    def decide(decisions):
        return desk.client("boss").post(f"/runs/{run['run_id']}/resume", json={"decisions": decisions})

    for wrong in {"approved": True, "arguments": {"order": "x"}}, {"approved": False, "arguments": {}}, {"by": "kim"}:
        assert decide({two: True, one: wrong}).status_code == 422
    done = decide(
        {one: {"approved": True, "arguments": {"order": 9}, "by": "kim"}, two: {"approved": False, "reason": "No."}}
    ).json()
    assert (desk.made, done["calls"][0]["decision"]["by"], "Reason: No." in done["text"]) == (["refund 9"], "kim", True)


def test_runs_are_paged_and_one_with_no_host_says_so_and_goes_on(desk):
    boss = desk.client("boss")
    with Journal(desk.wrapper.store, "orphan") as journal:
        journal.add(Opened(VERSION, "await tools.write(5)"))
        journal.write()
        assert boss.get("/runs/orphan").json()["interrupted"] is False
    boss.post("/runs", json={"code": "1"})
    assert [(run["run_id"], run["interrupted"]) for run in boss.get("/runs?offset=1&limit=5").json()] == [
        ("orphan", True)
    ]
    assert (boss.post("/runs/orphan/resume", json={}).json()["ok"], desk.made) == (True, [5])


def test_the_support_desk_example_redacts_and_makes_the_edited_refund(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/support_desk.py"), run_name="__main__")
    said = capsys.readouterr().out
    assert '"card": "**** **** **** 4242", "refunded": 50' in said and "5555" not in said and "out for delivery" in said
