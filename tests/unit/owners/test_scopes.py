"""`scoped`, `CallContext` and `load_data`."""

import json
from typing import TYPE_CHECKING

import pytest
from pydantic import BaseModel

from codetools import CallContext, DefinitionError, StoreError, Tool, Toolkit, create_code_tools
from codetools.discovery import Ranker
from support.effects import WatchedStore, all_of

if TYPE_CHECKING:
    import codetools


def whoami(context: CallContext, suffix: str = "") -> list:
    return [context.owner, context.data, context.run_id, context.call_id + suffix]


class Query(BaseModel):
    text: str


def leading(context: CallContext, text: str, /):
    return context.owner, text


def trailing(text: str, *, context: CallContext | None = None, **others):
    return context.owner, text


def before_a_model(context: "codetools.CallContext", query: Query):
    return context.owner, query.text


@pytest.mark.parametrize("tool", [Tool(leading), Tool(trailing), Tool(before_a_model, input_schema=Query)], ids=repr)
def test_the_context_is_injected_and_cannot_be_seen_or_sent(tool):
    mine = create_code_tools({"act": tool}).scoped("alice")
    assert "context" not in str(mine["act"].input_schema) + mine["execute_tools"].description
    assert mine.execute_sync("await tools.act('x')").value == ("alice", "x")
    assert not mine.execute_sync("await tools.act(text='x', **{'context': 1})").ok


async def load(owner):
    return owner.upper()


class EmptyCache(dict):
    def __call__(self, owner):
        return owner.upper()


@pytest.mark.parametrize("load_data", [str.upper, load, EmptyCache()])
def test_data_comes_from_the_scope_or_else_from_load_data(load_data):
    tools = create_code_tools([whoami], load_data=load_data)
    for caller, expected in (
        (tools, [None, None]),
        (tools.scoped("a"), ["a", "A"]),
        (tools.scoped("a", data=0), ["a", 0]),
    ):
        for runner in caller, caller.session():
            result = runner.execute_sync("await tools.whoami()")
            assert result.value == [*expected, result.run_id, result.calls[0].id]
            assert (result.owner, json.loads(runner.call_sync("whoami"))[:2]) == (expected[0], expected)


@pytest.mark.parametrize("kind", ["script", "session", "kept"])
def test_a_run_that_the_operator_resumes_goes_on_as_its_owner(store, kind):
    tools = create_code_tools([Tool(whoami, needs_approval=True)], store=store, load_data=str.upper)
    mine = tools.scoped("alice", data="stale")
    mine = mine.session() if kind == "session" else mine
    mine.call_sync(*(("whoami", {}) if kind == "kept" else ("execute_tools", {"code": "await tools.whoami()"})))
    [run] = tools.store.runs(owner="alice")
    with pytest.raises(LookupError, match="There is no run"):
        tools.scoped("manager").resume_sync(run.run_id, {f"{run.run_id}-1": True})
    result = tools.resume_sync(run.run_id, {f"{run.run_id}-1": True})
    assert (result.value[:2], result.owner) == (["alice", "ALICE"], "alice")
    assert "There is no run" in tools.execute_sync("1", retry_of=run.run_id).text


def test_a_failure_to_load_data_loses_no_approval(store):
    accounts = {}
    tools = create_code_tools([Tool(whoami, needs_approval=True)], store=store, load_data=accounts.__getitem__)
    paused = tools.scoped("alice", data=1).execute_sync("await tools.whoami()")
    with pytest.raises(KeyError):
        tools.resume_sync(paused.run_id, all_of(paused))
    accounts["alice"] = 2
    assert tools.resume_sync(paused.run_id, all_of(paused)).value[1] == 2


def test_a_resumed_run_keeps_its_tools_and_gains_none(shop, store):
    tools = shop.tools(store=store)
    code = "await tools.refund(1)\n'write' in tools"
    paused = tools.scoped("a", exclude=["write"]).execute_sync(code)
    assert tools.resume_sync(paused.run_id, all_of(paused)).value is False
    paused = tools.scoped("a").execute_sync(code)
    assert "is gone" in tools.scoped("a", exclude=["refund"]).resume_sync(paused.run_id, all_of(paused)).text


def desk():
    crm = Toolkit("crm", {"get_order": lambda: 1, "purge_order": lambda: 2}, "Be kind.")
    vault = Toolkit("vault", {"unseal": lambda: 3}, "The vault holds keys.")
    return create_code_tools({"crm": crm, "vault": vault, "refund_order": lambda: 4, "status": lambda: 5})


@pytest.mark.parametrize(
    "choice", [{"only": ["crm.get_*", "status"]}, {"exclude": ["vault", "*.purge_*", "refund_order"]}]
)
def test_a_hidden_tool_is_named_nowhere(choice):
    mine = desk().scoped("a", **choice)
    assert list(mine.catalog) == list(mine)[:-2] == ["crm.get_order", "status"]
    said = [mine["execute_tools"].description, str(mine.for_openai())]
    said += [
        mine.call_sync("discover_tools", {"query": query})
        for query in ("", "order", "*_order", "vaul", "refnd", "keys")
    ]
    said += [
        mine.execute_sync(f"await {name}()").text
        for name in ("tools.refnd_order", "tools.crm.purg_order", "tools.crm", "tools.x", "refnd_order", "tools.unsel")
    ]
    assert [word for word in ("refund", "purge", "vault", "unseal") if word in "".join(said)] == []
    assert mine.execute_sync("['vault' in tools, 'purge_order' in tools.crm, 'crm' in tools]").value == [
        False,
        False,
        True,
    ]
    assert (
        "Unknown tool" in mine.call_sync("refund_order")
        and not mine.execute_sync("await tools['refund' + '_order']()").ok
    )


def test_scopes_share_one_index(monkeypatch):
    built, build = [], Ranker.__init__
    monkeypatch.setattr(Ranker, "__init__", lambda *given: built.append(build(*given)))
    tools = desk()
    found = [
        [match.name for match in tools.scoped("a", only=[name]).discover("order")]
        for name in ("crm.get_order", "refund*")
    ]
    assert (found, len(built)) == ([["crm.get_order"], ["refund_order"]], 1)


def test_a_scope_can_only_narrow_and_a_misspelt_name_is_refused():
    mine = desk().scoped("a", only="crm")
    assert list(mine.scoped("a", only=["*order"], exclude=["crm.get_order"]).catalog) == ["crm.purge_order"]
    for make in (
        lambda: mine.scoped("b"),
        lambda: desk().scoped(""),
        lambda: desk().scoped(7),
        lambda: desk().scoped("a", exclude=["refund"]),
    ):
        with pytest.raises(DefinitionError):
            make()


def test_a_scope_follows_a_live_toolkit():
    kit = Toolkit("kit", {"a": lambda: 1})
    mine = create_code_tools([kit]).scoped("me", exclude=["kit.secret*"])
    kit.tools = Toolkit("kit", {"b": lambda: 2, "secret": lambda: 3}).tools
    assert list(mine.catalog) == ["kit.b"]


def test_a_users_own_store_keeps_them_apart(shop, tmp_path):
    store = WatchedStore(tmp_path / "runs.db")
    tools = shop.tools(store=store)
    ids = [tools.scoped("ab"[n % 5 > 0]).execute_sync("1").run_id for n in range(11)]
    with tools.scoped("a") as mine:
        assert [(run.run_id, run.owner) for run in mine.store.runs(limit=2)] == [(ids[10], "a"), (ids[5], "a")]
        assert (mine.store.read(ids[1]), bool(mine.store.read(ids[0]))) == (None, True)
        with pytest.raises(StoreError, match="read-only"):
            mine.store.prune(0)
