"""`tools.runs`, and the events that one caller hears."""

import threading
import time
from datetime import UTC, datetime

import anyio
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from codetools import CallContext, DefinitionError, Deny, Tool
from support.effects import all_of, statuses


def test_get_only_reads_and_only_within_the_scope(shop, store):
    tools = shop.tools(store=store)
    paused = tools.scoped("alice").execute_sync("await tools.refund(1)")
    assert tools.runs.get(paused.run_id).pending == tools.scoped("alice").runs.get(paused.run_id).pending != []
    for method in (tools.scoped("bob").runs.get, tools.scoped("bob").runs.cancel):
        with pytest.raises(LookupError):
            method(paused.run_id)


def test_a_cancelled_pause_fails_and_frees_its_session(shop, store):
    tools = shop.tools(store=store)
    session = tools.session()
    paused = session.execute_sync("await tools.refund(1)")
    shop.tools(store=tools.store).runs.cancel(paused.run_id)
    assert "was cancelled" in tools.resume_sync(paused.run_id, all_of(paused)).error.message
    assert session.execute_sync("1").ok and shop.made == []


@pytest.mark.parametrize("then", ["await tools.write(n)", "await tools.look()", "time.sleep(1)", "sum(range(10**9))"])
def test_a_script_cannot_catch_its_cancellation(shop, store, then):
    def cancel(context: CallContext) -> None:
        shop.tools(store=tools.store).runs.cancel(context.run_id)
        time.sleep(0.3)  # a write that is under way runs to its end

    tools = shop.tools(cancel, Tool(lambda: shop.made.append("look"), name="look", read_only=True), store=store)
    code = f"import time\nawait tools.cancel()\nfor n in range(100):\n    try: {then}\n    except BaseException: pass"
    result = tools.execute_sync(code)
    assert "was cancelled" in result.error.message and (statuses(result)[0], shop.made) == ("ok", [])


@pytest.mark.anyio
async def test_a_run_can_be_cancelled_by_the_id_in_its_first_event(shop, store):
    tools = shop.tools(store=store)
    mine = tools.scoped("me", on_event=lambda event: event.kind == "script_started" and mine.runs.cancel(event.run_id))
    with anyio.fail_after(10):
        assert "was cancelled" in (await mine.execute("import time\ntime.sleep(100)")).text


def test_calls_lists_writes_and_decisions_in_order(shop, store):
    tools = shop.tools(Tool(lambda: 1, name="look", read_only=True), store=store)
    alice = tools.scoped("alice")
    paused = alice.execute_sync("await tools.look()\nawait tools.write(1)\nawait tools.refund(2)")
    between = datetime.now(UTC)
    tools.scoped("bob").call_sync("write", {"n": 3})
    tools.resume_sync(paused.run_id, {paused.pending[0].id: Deny(by="kim")})
    alice.execute_sync("await tools.write(1)", retry_of=paused.run_id)
    listed = [(call.owner, call.tool, call.status) for call in tools.runs.calls()]
    assert listed == [("alice", "write", "ok"), ("bob", "write", "ok"), ("alice", "refund", "denied")]
    [denied] = alice.runs.calls(since=between)
    assert (denied.run_id, denied.decision.by, denied.at > between) == (paused.run_id, "kim", True)
    assert alice.runs.calls(owner="bob") == [] != tools.runs.calls(owner="bob")


@pytest.mark.parametrize("at", [0, 1], ids=["just before its pause", "while it looks ahead"])
def test_a_cancelled_run_does_not_pause_or_read_on(shop, store, at):
    reads = []

    def look(context: CallContext, n: int) -> None:
        reads.append(n)
        if n == at:
            chat.runs.cancel(context.run_id)

    chat = shop.tools(Tool(look, read_only=True), look_ahead=bool(at), store=store).session()
    result = chat.execute_sync("for n in range(5):\n    await tools.look(n)\n    await tools.refund(n)")
    assert "cancelled" in result.error.message and reads[-1] == at and not result.pending
    assert chat.execute_sync("1").ok


def test_forget_leaves_neither_observed_keys_nor_what_exposed_a_session(shop, store):
    tools = shop.tools(Tool(lambda: {"diagnosis": 1}, name="profile", read_only=True), store=store)
    chat = tools.scoped("alice").session(id="chat")
    chat.execute_sync("await tools.profile()")
    chat.expose("diagnosis.pdf")
    tools.runs.forget("alice")
    [call] = chat.execute_sync("await tools.write(1)").pending
    assert "diagnosis" not in call.why + chat.call_sync("discover_tools", {"query": "profile"})


def test_forget_cancels_and_deletes_one_owners_runs_and_sessions(shop, store):
    started = threading.Event()
    tools = shop.tools(Tool(started.set, name="start"), store=store)
    for owner in ("alice", "bob"):
        tools.scoped(owner).session(id="chat").execute_sync(f"name = {owner!r}")
        tools.scoped(owner).execute_sync("await tools.refund(1)")
    code = "import time\nawait tools.start()\ntime.sleep(100)"
    running = threading.Thread(target=tools.scoped("alice").execute_sync, args=[code])
    running.start()
    started.wait(10)
    with pytest.raises(DefinitionError, match="unscoped"):
        tools.scoped("alice").runs.forget("alice")
    assert tools.runs.forget("alice") == 3
    running.join()
    assert {run.owner for run in tools.store.runs()} == {"bob"}
    assert not tools.scoped("alice").session(id="chat").execute_sync("name").ok
    assert tools.scoped("bob").session(id="chat").execute_sync("name").value == "bob"


@pytest.mark.anyio
async def test_each_caller_hears_of_its_own_progress_and_searches_on_its_own_loop(shop):
    def export(context: CallContext) -> None:
        context.progress("120 of 900")

    heard, everything, provider, spans = [], [], TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    tools = shop.tools(export, on_event=everything.append, tracer_provider=provider)
    mine = tools.scoped("alice", on_event=lambda event: heard.append((event.kind, event.text, threading.get_ident())))
    await mine.call("discover_tools", {"query": "export"})
    await mine.call("export")
    await tools.scoped("bob").call("export")
    kinds = [("search", "export"), ("call_started", None), ("progress", "120 of 900"), ("call_ended", None)]
    assert heard == [(*each, threading.get_ident()) for each in kinds] and len(everything) == 7
    owners = [(span.name.split()[1], span.attributes["codetools.owner"]) for span in spans.get_finished_spans()]
    assert owners == [("discover_tools", "alice"), ("export", "alice"), ("export", "bob")]
