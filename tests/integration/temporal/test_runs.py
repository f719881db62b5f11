"""`connect` against Temporal's real development server, with workers in this process."""

import asyncio
import base64
import datetime
import uuid
from typing import Annotated

import pytest
from pydantic import Field, SecretStr
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

from codetools import ApprovalRequired, Approve, CallContext, DefinitionError, Deny, Limits, Tool, ToolError, Toolkit
from codetools.temporal import connect
from support.effects import all_of, statuses
from support.temporal_server import with_storage

pytestmark = pytest.mark.anyio
here_and_there = pytest.mark.parametrize("there", [False, True], ids=["one queue", "a queue of its own"])


def placed(cluster, tools, there, **options):
    return cluster([], tools, **options) if there else cluster(tools, **options)


async def activities(cluster, run_id):
    events = (await cluster.client.get_workflow_handle(run_id).fetch_history()).events
    scheduled = [each.activity_task_scheduled_event_attributes for each in events]
    return [each for each in scheduled if each.activity_id.startswith("call-")]


async def test_a_script_uses_the_tools_of_two_queues_under_their_own_names(cluster, queue, shop):
    def due(day: datetime.date, days: int = 30) -> datetime.date:
        """When an invoice is due."""
        return day + datetime.timedelta(days)

    tools = await cluster(shop.definitions(), [Toolkit("billing", [Tool(due, read_only=True)])])
    assert "-> date" in tools.discover("invoice")[0].signature
    assert [each["function"]["name"] for each in tools.for_openai()][:3] == ["write", "refund", "billing_due"]
    result = await tools.execute("print(await tools.write(7))\nawait tools.billing.due('2027-01-01')")
    assert (result.value, result.stdout) == (datetime.date(2027, 1, 31), "1\n")
    made = [
        (a.activity_type.name, a.task_queue.name, a.retry_policy.maximum_attempts)
        for a in await activities(cluster, result.run_id)
    ]
    assert made == [("write", queue, 1), ("billing.due", f"{queue}-b", 3)]
    assert "Did you mean" in (await tools.execute("await tools.wrte(1)")).text
    assert await asyncio.to_thread(tools.call_sync, "write", {"n": 8}) == "2"


@here_and_there
async def test_what_is_decided_runs_as_it_was_shown_and_no_retry_repeats_it(cluster, there):
    paid = []

    def pay(amount: int, key: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)]) -> int:
        paid.append({"amount": amount, "key": key})
        return amount

    tools = await placed(cluster, [Tool(pay, needs_approval=lambda given: given["amount"] > 1)], there)
    paused = await tools.execute(
        "import asyncio\nawait asyncio.gather(*map(tools.pay, range(1, 5)), return_exceptions=True)\n1 / 0"
    )
    two, three, four = (call.id for call in paused.pending)
    with pytest.raises(ValueError, match="amount"):
        await tools.resume(paused.run_id, {two: Approve({"amount": "x"})})
    with pytest.raises(LookupError, match="never asked"):
        await tools.resume(paused.run_id, {"other": True})
    assert "awaits a person" in (await tools.execute("1", retry_of=paused.run_id)).text
    assert len((await tools.resume(paused.run_id, {two: True})).pending) == 2
    decisions = {three: Approve({"amount": 30}, by="kim"), four: Deny("No")}
    failed, again = await asyncio.gather(*(tools.resume(paused.run_id, decisions) for _ in "12"))
    assert (statuses(failed), failed.as_dict()) == (["ok", "ok", "ok", "denied"], again.as_dict())
    assert paid == [call.arguments for call in failed.calls[:3]] and paid[1] == paused.pending[0].arguments
    for extra in 0, 0:
        retry = await tools.execute(f"[await tools.pay(str(n)) for n in (1, 2, 3, {extra})]", retry_of=failed.run_id)
        assert (retry.value, len(paid)) == ([1, 2, 30, 0], 4)


async def test_of_retries_that_race_only_one_makes_the_write(cluster, shop):
    tools = await cluster(shop.definitions())
    failed = await tools.execute("1 / 0")
    results = await asyncio.gather(*(tools.execute("await tools.write(1)", retry_of=failed.run_id) for _ in range(3)))
    assert all(result.value == 1 or "still running" in result.text for result in results)
    assert [(await tools.execute("await tools.write(1)", retry_of=each.run_id)).value for each in results] == [1] * 3


@here_and_there
async def test_scopes_keys_middleware_and_data(cluster, there):
    made = []

    def whoami(context: CallContext) -> list:
        made.append(context.owner)
        return [context.owner, context.data, context.call_id]

    async def tag(call, context, proceed):
        return [*await proceed(), call.decision.by]

    given = [Tool(whoami, needs_approval=True), Tool(lambda: 1, name="wipe")]
    tools = await placed(cluster, given, there, middleware=[tag], load_data=str.upper)
    ann, bob = tools.scoped("ann", exclude=["wipe"]), tools.scoped("bob")
    code = "await tools.whoami(), 'wipe' in tools"
    first, same, other = [await each.execute(code, idempotency_key="k") for each in (ann, ann, bob)]
    assert first.run_id == same.run_id != other.run_id
    with pytest.raises(LookupError):
        await bob.resume(first.run_id, all_of(first))
    assert "There is no run" in (await bob.execute("1", retry_of=first.run_id)).text
    done = await tools.resume(first.run_id, {first.pending[0].id: Approve(by="kim")})
    assert (
        done.value
        == (await ann.execute(code, idempotency_key="k")).value
        == (["ann", "ANN", first.pending[0].id, "kim"], False)
    )
    for _ in range(100):
        if listed := await asyncio.to_thread(bob.store.runs, "paused"):
            break
        await asyncio.sleep(0.1)
    assert ([run.run_id for run in listed], made) == ([other.run_id], ["ann"])


@here_and_there
async def test_kept_tools_pause_and_count_across_an_agent_run(cluster, shop, there):
    tools = await placed(
        cluster, shop.definitions(write={"max_runs": 1, "run_key": lambda given: given["n"] % 2}), there
    )
    with pytest.raises(ApprovalRequired) as caught:
        await tools.invoke("refund", {"order": 1})
    assert (await tools.resume(caught.value.result.run_id, all_of(caught.value.result))).value == "refunded 1"
    with tools.agent_run():
        await asyncio.gather(*(tools.call("execute_tools", {"code": f"await tools.write({n})"}) for n in (2, 2, 3)))
        assert "only 1 time" in await tools.call("write", {"n": 4})
    assert sorted(shop.made[1:]) == [2, 3]
    with pytest.raises(ToolError, match="secret"):
        await tools.invoke("write", {"n": SecretStr("1")})


async def test_what_is_not_supported_is_refused(cluster, shop):
    tools = await cluster(shop.definitions())
    with pytest.raises(ValueError, match="are too large"):
        await tools.execute("x", inputs={"x": "x" * 10**6})
    for attempt in lambda: tools.session(on_event=print), tools.isolation, lambda: tools.scoped("a", data=1):
        with pytest.raises(DefinitionError, match="on Temporal"):
            attempt()
    with pytest.raises(DefinitionError, match="No worker of the task queue 'nobody'"):
        await connect(cluster.client, "nobody", timeout=1)
    with pytest.raises(LookupError):
        await tools.resume("absent")


async def test_a_tools_failures_keep_their_meaning_and_its_settings_hold(cluster):
    attempts = []

    async def flaky() -> int:
        attempts.append(1)
        return 1 // (len(attempts) - 1)

    given = [
        Tool(flaky, read_only=True, retries=1),
        Tool(lambda: asyncio.sleep(60), name="hang", timeout=0.5),
        Tool(lambda: 1 / 0, name="fail"),
    ]
    code = "import asyncio\nawait asyncio.gather(tools.flaky(), tools.hang(), tools.fail(), return_exceptions=True)"
    assert statuses(await (await cluster(given)).execute(code)) == ["ok", "unknown", "error"]


@pytest.mark.parametrize("approved", [False, True])
async def test_a_write_that_no_worker_takes_is_known_not_to_have_been_made(cluster, shop, approved):
    tools = await cluster([], shop.definitions(), limits=Limits(tool_seconds=2))
    paused = approved and await tools.execute("await tools.refund(1)")
    await cluster.workers.pop().__aexit__()
    result = await (tools.resume(paused.run_id, all_of(paused)) if paused else tools.execute("await tools.write(1)"))
    assert (statuses(result), result.calls[0].started, shop.made) == (["error"], None, [])
    assert "not made" in result.error.message


async def test_a_workflow_that_is_terminated_still_tells_what_it_did(cluster, shop):
    async def hang(context: CallContext) -> None:
        await cluster.client.get_workflow_handle(context.run_id).terminate(reason="by hand")

    tools = await cluster([*shop.definitions(), hang])
    ended = await tools.execute("await tools.write(1)\nawait tools.hang()")
    assert (statuses(ended), "terminated: by hand" in ended.text) == (["ok", "unknown"], True)
    assert ((await tools.execute("await tools.write(1)", retry_of=ended.run_id)).value, shop.made) == (1, [1])


async def test_max_concurrency_calls_run_at_once(cluster):
    everyone = asyncio.Barrier(32)
    tools = await cluster({"meet": lambda: everyone.wait()})
    result = await tools.execute("import asyncio\nsorted(await asyncio.gather(*[tools.meet() for _ in range(32)]))")
    assert result.value == list(range(32))


@pytest.mark.long
async def test_a_script_makes_two_thousand_calls(cluster, shop):
    tools = await cluster(shop.definitions())
    result = await tools.execute("import asyncio\nlen(await asyncio.gather(*map(tools.write, range(2000))))")
    assert (result.value, sorted(shop.made)) == (2000, list(range(2000)))


@pytest.mark.parametrize("has_storage", [False, True])
async def test_a_large_result_needs_external_storage_and_is_never_made_again(cluster, tmp_path, has_storage):
    made = []
    tools = await cluster(
        {"export": lambda: made.append(1) or "x" * 30_000_000}, converter=has_storage and with_storage(tmp_path)
    )
    code = "(await tools.export())[:3_000_000]"
    first = await tools.execute(code)
    for result in first, await tools.execute(code, retry_of=first.run_id):
        assert result.value == "x" * 3_000_000 if has_storage else "external storage" in result.error.message
    assert made == [1]


async def test_a_value_beyond_one_payload_needs_no_storage_and_such_arguments_are_refused(cluster, shop):
    result = await (await cluster(shop.definitions())).execute(
        "big = 'x' * 3_000_000\ntry: await tools.write(1, big)\nexcept ToolError as error: return str(error), big"
    )
    assert ("not made" in result.value[0], len(result.value[1]), shop.made) == (True, 3_000_000, [])


class Base64(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(data=base64.b64encode(each.SerializeToString())) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(base64.b64decode(each.data)) for each in payloads]


@pytest.mark.parametrize(("codec", "size"), [(None, 1_700_000), (Base64(), 850_000)], ids=["plain", "with a codec"])
async def test_sizes_on_either_side_of_one_payload(cluster, codec, size):
    tools = await cluster({"twice": lambda text: text * 2}, converter=DataConverter(payload_codec=codec))
    result = await tools.execute(f"await tools.twice('x' * {size})")
    assert (statuses(result), "It ran, but its result is too large" in result.text) == (["error"], True)


async def test_a_secret_is_masked_on_another_queue_and_cannot_be_edited_in(cluster):
    def log_in(password: SecretStr) -> None: ...

    tools = await cluster([], [Tool(log_in, name="peek", read_only=True), Tool(log_in, needs_approval=True)])
    paused = await tools.execute("await tools.peek('hunter2')\nawait tools.log_in('old')")
    assert "hunter2" not in str(paused.calls[0].arguments)
    with pytest.raises(ValueError, match="secret"):
        await tools.resume(paused.run_id, {paused.pending[0].id: Approve({"password": SecretStr("new")})})
