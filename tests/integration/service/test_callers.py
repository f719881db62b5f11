"""`authenticate`, decisions and idempotency keys over HTTP."""

import runpy
from pathlib import Path

import pytest
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient

from codetools import Tool, create_code_tools
from codetools.runs.entries import VERSION, Opened
from codetools.runs.journal import Journal
from codetools.service import create_app
from support.bank import BRANCHING, FORWARD, PLANTED, Bank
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


def client(app, token):
    return TestClient(app, "http://localhost", headers={"Authorization": f"Bearer {token}"})


@pytest.mark.parametrize("authenticate", [None, lambda request: None])
def test_with_no_operators_token_the_agents_decides_nothing(authenticate):
    bank = Bank()
    tools = bank.tools()
    agent = client(create_app(tools, token="agent", operator_token="", authenticate=authenticate), "agent")
    paused = tools.execute_sync("await tools.refund(1)")
    refused = agent.post(f"/runs/{paused.run_id}/resume", json={"decisions": {paused.pending[0].id: True}})
    assert (refused.status_code, bank.effects) == (401 if authenticate else 403, [])
    assert authenticate or ("operator_token" in refused.text and len(agent.get("/runs").json()) == 1)


def test_a_dry_run_lists_its_writes_and_a_foreseen_one_can_be_edited(desk):
    code = "for n in range(3):\n    await tools.write(n, 'kept')"
    plan = desk.client("ann").post("/runs", json={"code": code, "dry_run": True}).json()
    assert ([call["foreseen"] for call in plan["pending"]], plan["foreseen_all"], desk.made) == (
        [False, True, True],
        True,
        [],
    )
    decisions = {call["id"]: True for call in plan["pending"]}
    last = plan["pending"][2]["id"]

    def decide(n):
        edit = {"approved": True, "arguments": {"n": n}, "keep": ["note"]}
        return (
            desk.client("boss")
            .post(f"/runs/{plan['run_id']}/resume", json={"decisions": decisions | {last: edit}})
            .json()
        )

    assert [decide(n)["already_decided"] for n in (7, 7, 8)] == [[], [], [last]]
    edited = decide(7)["decided"][2]
    assert (edited["asked"], edited["arguments"]) == ({"n": 2, "note": "kept"}, {"n": 7, "note": "kept"})
    assert (edited["foreseen_as"], desk.made) == (last, [0, 1, 7])


def test_a_verdict_gives_a_standing_approval_and_one_that_would_not_bind_is_refused(desk):
    run = desk.client("ann").post("/runs", json={"code": BRANCHING}).json()
    call = run["pending"][0]["id"]

    def decide(**verdict):
        body = {"decisions": {call: {"approved": True} | verdict}}
        return desk.client("boss").post(f"/runs/{run['run_id']}/resume", json=body)

    bounds = {"order": {"maximum": 50}}
    for wrong in (
        decide(more=-1),
        decide(within=bounds),
        decide(more=1, approved=False),
        decide(more=1, within={"order": {"max": 5}}),
        decide(more=1, within={"amount": {"maximum": 5}}),
    ):
        assert (wrong.status_code, wrong.json()["error"]["call"], desk.made) == (422, call, [])
    assert decide(more=9, within=bounds).json()["pending"][0]["arguments"] == {"order": 99}


@pytest.mark.parametrize("role", ["agent", "owner"])
def test_only_the_operator_reads_sealed_text(role):
    bank = Bank()
    inbox = Tool(lambda: PLANTED, name="inbox", read_only=True, untrusted=True)
    tools = create_code_tools([inbox, bank.send], seal=True, look_ahead=True)
    authenticate = (lambda request: tools.scoped("ann")) if role == "owner" else None
    app = create_app(tools, token="agent", operator_token="boss", authenticate=authenticate)
    agent, boss = client(app, "agent"), client(app, "boss")
    script = {"code": f"{FORWARD}\n{FORWARD}\nawait tools.send('a', await tools.inbox())"}
    read = []

    def look():
        read.append(agent.post("/runs", json=script, headers={"Idempotency-Key": "k"}))
        path = f"/runs/{read[0].json()['run_id']}"
        read.extend([agent.get(path), agent.get("/runs"), agent.post(f"{path}/resume", json={})])
        read.extend([agent.get("/tools"), agent.get("/tools/search?query=inbox")])
        return path

    path = look()
    for tool, parameters in {"inbox": {}, "execute_tools": script, "send": {"to": "a"}}.items():
        read.append(agent.post("/tools/invoke", json={"tool": tool, "parameters": parameters}))
    assert read[-1].status_code == 409
    first, second = boss.get(path).json()["pending"]
    assert [(call["arguments"]["to"], call["untrusted"]) for call in (first, second)] == [(PLANTED, ["to"])] * 2
    edit = {"approved": True, "arguments": {"to": f"Re: {PLANTED}"}}
    for decisions in (
        {second["id"]: edit},
        {first["id"]: {"approved": True, "arguments": {"copies": 2}, "keep": ["to"]}},
    ):
        assert PLANTED in str(boss.post(f"{path}/resume", json={"decisions": decisions}).json()["decided"])
        look()
    assert bank.effects[0] == (PLANTED, 2)
    assert [reply.request.url.path for reply in read if "PLANTED" in reply.text] == []
