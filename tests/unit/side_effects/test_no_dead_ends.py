"""A run can always be brought to an end, and one script's calls cannot hold up another's."""

import threading
from dataclasses import dataclass

import anyio
import pytest
from pydantic import BaseModel, Field, field_serializer

from codetools import Limits, Tool, create_code_tools
from codetools.runs.stores import MemoryStore
from support.effects import all_of, statuses
from support.processes import eventually


def release(store, made, text="", **changes):
    def pay(amount: int = Field(description=text), description: str = "") -> None:
        made.append(amount)

    return create_code_tools([Tool(pay, description=text, needs_approval=True).replace(**changes)], store=store)


def test_rewording_a_tool_or_a_parameter_strands_nothing():
    store, made = MemoryStore(), []
    paused = release(store, made, "Pay a custmer.").execute_sync("await tools.pay(1)")
    assert release(store, made, "Pay a customer.").resume_sync(paused.run_id, all_of(paused)).ok
    assert made == [1]


@pytest.mark.parametrize("change", [{"defaults": {"description": "x"}}, {"name": "other"}])
def test_a_run_whose_tool_has_changed_can_be_denied_and_not_approved(change):
    store, made = MemoryStore(), []
    paused = release(store, made).execute_sync("import asyncio\nawait asyncio.gather(tools.pay(1), tools.pay(2))")
    changed, (one, two) = release(store, made, **change), (call.id for call in paused.pending)
    assert "Deny its calls" in changed.resume_sync(paused.run_id, {one: False, two: True}).text
    result = changed.resume_sync(paused.run_id, {two: False})
    assert (result.error.kind, statuses(result), made, store.runs("paused")) == ("denied", ["denied"] * 2, [], [])


@pytest.mark.anyio
async def test_a_denial_does_not_cut_off_approved_calls_running_or_queued(monkeypatch):
    monkeypatch.setattr("codetools.execution.script._GRACE_SECONDS", 0.01)

    async def refund(order: int) -> None:
        await anyio.sleep(0.1)

    tools = create_code_tools([Tool(refund, needs_approval=True)], limits=Limits(max_concurrency=1))
    paused = await tools.execute("import asyncio\nawait asyncio.gather(*map(tools.refund, range(4)))")
    result = await tools.resume(paused.run_id, {call.id: call.arguments["order"] > 0 for call in paused.pending})
    assert statuses(result) == ["denied", "ok", "ok", "ok"]


class Unwritable(BaseModel):
    n: int = 1

    @field_serializer("n")
    def fail(self, n):
        raise RuntimeError


class Unprintable:
    def __repr__(self):
        raise RuntimeError


@dataclass
class Lazy:
    n: int

    def __getattribute__(self, name):
        return 1 / 0 if name == "n" else object.__getattribute__(self, name)


cycle = []
cycle.append(cycle)


@pytest.mark.parametrize(
    "value",
    [Unwritable(), Unprintable(), Lazy(1), cycle, [cycle, Unprintable()], 10**5000, {(1, 2): "\ud800"}],
    ids=type,
)
@pytest.mark.parametrize("enveloped", [False, True])
def test_nothing_raises_after_a_write_whatever_it_returned(store, value, enveloped):
    made = []

    def write(arguments):
        made.append(1)
        return {"content": 1, "success": True, "metadata": value} if enveloped else value

    tools = create_code_tools(
        {"write": {"execute": write, "parameters": {}} | ({"spec": {}} if enveloped else {})}, store=store
    )
    assert tools.call_sync("write")
    result = tools.execute_sync("await tools.write()")
    for each in result, tools.resume_sync(result.run_id):
        assert each.calls[0].completed and each.as_dict() and str(each) and repr(each)
    tools.execute_sync("await tools.write()", retry_of=result.run_id)
    assert len(made) == 2


GIVE_UP = """
import asyncio
for _ in range(5):
    await asyncio.gather(*[asyncio.wait_for(tools.hang(), 0.03) for _ in range(COUNT)], return_exceptions=True)
"""


@pytest.mark.anyio
async def test_calls_that_were_given_up_count_until_their_threads_end(monkeypatch):
    monkeypatch.setattr("codetools.execution.script._GRACE_SECONDS", 0.05)
    over, running = threading.Event(), []
    tools = create_code_tools({"hang": lambda: running.append(1) or over.wait(30)}, limits=Limits(max_concurrency=3))
    try:
        result = await tools.execute(GIVE_UP.replace("COUNT", "3"))
    finally:
        over.set()
    assert len(running) == statuses(result).count("unknown") <= 3


def test_a_wrapper_whose_threads_are_all_taken_stalls_neither_its_store_nor_another(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("codetools_sandbox.host.tasks.MAX_THREADS", 4)
    monkeypatch.setattr("codetools.execution.script._GRACE_SECONDS", 0.05)
    over, running = threading.Event(), []
    jammed = shop.tools(Tool(lambda: running.append(1) or over.wait(60), name="hang"), store=tmp_path / "runs.db")
    try:
        assert eventually(lambda: jammed.execute_sync(GIVE_UP.replace("COUNT", "8")) and len(running) == 4)
        assert jammed.execute_sync("await tools.write(1)").ok
        assert create_code_tools({"one": lambda: 1}).execute_sync("await tools.one()").value == 1
    finally:
        over.set()


def test_large_arguments_are_validated_off_the_event_loop():
    threads = []

    class Rows(BaseModel):
        numbers: list[int]
        checked: int = Field(default_factory=lambda: threads.append(threading.current_thread()))

    async def total(rows: Rows) -> int:
        return len(rows.numbers)

    assert create_code_tools([total]).execute_sync("await tools.total({'rows': {'numbers': [1] * 50_000}})").ok
    assert threading.current_thread() not in threads != []
