"""`middleware`, and a tool's `timeout`, `concurrency`, `rate` and `retries`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from codetools import CallContext, DefinitionError, Limits, Tool, ToolError, create_code_tools
from support.effects import all_of, statuses


def gathered(call, count):
    return f"import asyncio\nawait asyncio.gather(*[tools.{call} for n in range({count})], return_exceptions=True)"


@pytest.mark.anyio
async def test_middleware_nests_runs_after_approval_and_is_not_run_by_a_replay_or_a_retry(shop, store):
    log = []

    def layer(name):
        async def middleware(call, context, proceed):
            log.append((name, call.tool, context.owner, call.decision and call.decision.approved))
            call.arguments.clear()
            return f"{name}({await proceed()})"

        return middleware

    tools = shop.tools(store=store, middleware=[layer("outer"), layer("inner")]).scoped("ann")
    code = "print(await tools.write(7), await tools.refund(1))\n1 / 0"
    paused = await tools.execute(code)
    assert len(log) == 2
    failed = await tools.resume(paused.run_id, all_of(paused))
    retried = await tools.execute(code, retry_of=failed.run_id)
    assert failed.stdout == retried.stdout == "outer(inner(1)) outer(inner(refunded 1))\n"
    assert (log[2:], shop.made) == (
        [("outer", "refund", "ann", True), ("inner", "refund", "ann", True)],
        [7, "refund 1"],
    )
    assert await tools.invoke("write", {"n": 8}) == "outer(inner(3))"


async def hide_errors(call, context, proceed):
    try:
        return await proceed()
    except Exception:
        raise ToolError("Something went wrong.") from None


@pytest.mark.parametrize(("error", "status", "calls"), [(ValueError, "error", 2), (TimeoutError, "unknown", 1)])
def test_a_reworded_error_hides_its_details_and_not_its_doubt(tmp_path, error, status, calls):
    made = []

    def pay():
        made.append(1)
        raise error("the customer's address")

    tools = create_code_tools([pay], middleware=[hide_errors], store=tmp_path / "runs.db")
    failed = tools.execute_sync("await tools.pay()")
    tools.execute_sync("await tools.pay()", retry_of=failed.run_id)
    assert (statuses(failed), len(made)) == ([status], calls)
    assert "address" not in failed.text + str(failed.as_dict()) + str(tools.store.read(failed.run_id))


def test_a_write_whose_middleware_then_fails_is_not_made_again(shop):
    async def broken(call, context, proceed):
        return (await proceed()).nothing

    tools = shop.tools(middleware=[broken])
    tools.execute_sync("await tools.write(1)", retry_of=tools.execute_sync("await tools.write(1)").run_id)
    assert shop.made == [1]


@pytest.mark.parametrize(("read_only", "made"), [(False, [1]), (True, [1, 1])])
def test_middleware_can_repeat_a_read_and_not_a_write(shop, read_only, made):
    async def twice(call, context, proceed):
        await proceed()
        return await proceed()

    result = shop.tools(write={"read_only": read_only}, middleware=[twice]).execute_sync("await tools.write(1)")
    assert (result.ok, result.calls[0].completed, shop.made) == (read_only, True, made)


@pytest.mark.anyio
async def test_middleware_can_answer_by_itself_and_cannot_call_the_tool_afterwards(shop):
    later = []

    async def cached(call, context, proceed):
        later.append(proceed)
        return "cached"

    assert (await shop.tools(middleware=[cached]).execute("await tools.write(1)")).value == "cached"
    with pytest.raises(ToolError, match="was not made"):
        await later[0]()
    assert shop.made == []


def test_middleware_that_hangs_runs_out_of_time(shop):
    tools = shop.tools(middleware=[lambda *_: anyio.sleep_forever()], limits=Limits(tool_seconds=0.1))
    assert (statuses(tools.execute_sync("await tools.write(1)")), shop.made) == (["error"], [])


class Exclusive:
    """Fails if it is entered twice at once, as a database session does."""

    def __init__(self):
        self.lock, self.order = threading.Lock(), []

    def write(self, n: int, seconds: float = 0.01) -> None:
        assert self.lock.acquire(blocking=False)
        time.sleep(seconds)
        self.order.append(n)
        self.lock.release()


def test_concurrency_holds_across_scripts_scopes_and_event_loops_and_waiting_is_not_timed():
    session = Exclusive()
    tools = create_code_tools([Tool(session.write, concurrency=1, timeout=1)])

    def run(n):
        return anyio.run(
            tools.scoped(str(n)).execute, gathered("write(n, 0.03)", 12), backend=["asyncio", "trio"][n % 2]
        )

    with ThreadPoolExecutor(4) as threads:
        assert [statuses(result) for result in threads.map(run, range(4))] == [["ok"] * 12] * 4


@pytest.mark.anyio
async def test_calls_wait_in_the_scripts_order_and_behind_one_that_timed_out():
    session = Exclusive()
    tools = create_code_tools([Tool(session.write, concurrency=1, timeout=0.3)])
    result = await tools.execute(gathered("write(n, 0.6 * (n == 0))", 6))
    assert (statuses(result), session.order) == (["unknown", *["ok"] * 5], list(range(6)))
    assert "the tool's timeout" in result.calls[0].error


def test_a_tools_timeout_may_be_longer_than_the_limit():
    tools = create_code_tools({"nap": Tool(lambda: time.sleep(0.3), timeout=30)}, limits=Limits(tool_seconds=0.05))
    assert tools.execute_sync("await tools.nap()").ok


@pytest.mark.anyio
async def test_a_rate_holds_across_scopes_and_waiting_is_not_timed():
    starts = []

    async def fetch() -> None:
        starts.append(time.monotonic())

    tools, began = create_code_tools([Tool(fetch, rate="4/s", timeout=0.5)]), time.monotonic()
    for owner in "ab":
        assert statuses(await tools.scoped(owner).execute(gathered("fetch()", 3))) == ["ok"] * 3
    assert starts[4] - began >= 1


@pytest.mark.anyio
@pytest.mark.parametrize(("retries", "status"), [(2, "ok"), (1, "error")])
async def test_a_read_is_tried_again_inside_its_middleware_after_an_error_or_a_timeout(retries, status):
    attempts, passes = [], []

    async def fetch() -> int:
        attempts.append(1)
        await anyio.sleep(60 * (len(attempts) == 1))
        return 1 // (len(attempts) - 2)

    tool = Tool(fetch, read_only=True, retries=retries, timeout=0.1)
    tools = create_code_tools([tool], middleware=[lambda call, context, proceed: passes.append(1) or proceed()])
    assert (statuses(await tools.execute("await tools.fetch()")), len(attempts), passes) == ([status], retries + 1, [1])


@pytest.mark.parametrize(
    "setting",
    [
        {"retries": 1},
        {"rate": "5"},
        {"rate": "0/s"},
        {"rate": "5/ms"},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"concurrency": 0},
    ],
    ids=str,
)
def test_a_setting_that_cannot_work_is_refused(setting):
    with pytest.raises(DefinitionError, match=f"{next(iter(setting))} is .*; make it"):
        Tool(lambda: 1, name="write", **setting)


def test_a_schema_that_is_not_enforced_is_still_shown():
    tools = create_code_tools({"odd": Tool(lambda: "text", output_schema={"type": "integer"}, validate_output=False)})
    assert (tools.execute_sync("await tools.odd()").value, "-> int" in tools.discover("odd")[0].signature) == (
        "text",
        True,
    )


@pytest.mark.parametrize(("error", "status", "calls"), [(ValueError, "ok", 2), (TimeoutError, "unknown", 1)])
def test_a_value_in_the_place_of_an_error_does_not_make_the_write_complete(error, status, calls):
    made = []

    def pay():
        made.append(1)
        raise error

    async def fall_back(call, context, proceed):
        try:
            return await proceed()
        except error:
            return "fallback"

    tools = create_code_tools([pay], middleware=[fall_back])
    result = tools.execute_sync("await tools.pay()")
    retry = tools.execute_sync("try: await tools.pay()\nexcept ToolError: pass", retry_of=result.run_id)
    assert (result.value, statuses(result), len(made)) == ("fallback", [status], calls)
    assert ("may have had their effect" in retry.text) == (status == "unknown")


def test_a_write_that_was_made_is_never_called_denied(shop):
    async def too_late(call, context, proceed):
        raise ToolError(f"Not {await proceed()}.", kind="denied")

    assert statuses(shop.tools(middleware=[too_late]).execute_sync("await tools.write(1)")) == ["error"]


def test_each_attempt_gets_the_same_arguments_and_a_second_wrapper_adds_none():
    seen = []

    def fetch(context: CallContext, ids: list[int]) -> None:
        seen.append((context.owner, ids.pop()))
        raise OSError

    inner = create_code_tools([Tool(fetch, read_only=True, retries=1)])
    create_code_tools([inner["fetch"]]).scoped("ann").execute_sync("await tools.fetch([1, 2])")
    assert seen == [("ann", 2)] * 2
