"""No write is made twice, whichever run a retry names and however a call or the store has failed."""

import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial

import anyio
import httpx
import pytest

from codetools import StoreError, ToolError, create_code_tools
from support.effects import WatchedStore, all_of, statuses


def test_every_run_of_a_chain_leads_to_its_newest(shop, store):
    tools, ids = shop.tools(store=store), [None]
    for count in range(1, 6):
        named = ids[(count // 2) if count > 1 else 0]
        ids.append(tools.execute_sync(f"[await tools.write(n) for n in range({count})]\n1 / 0", retry_of=named).run_id)
    assert shop.made == list(range(5))


@pytest.mark.anyio
async def test_of_retries_that_race_only_one_runs_at_a_time(shop, store):
    tools, results = shop.tools(store=store), []
    failed = await tools.execute("1 / 0")

    async def retry():
        results.append(await tools.execute("await tools.write(1)", retry_of=failed.run_id))

    async with anyio.create_task_group() as group:
        for _ in range(4):
            group.start_soon(retry)
    assert all(result.value == 1 or "still running" in result.text for result in results)
    for result in results:  # a refused one leads back to the chain too
        assert (await tools.execute("await tools.write(1)", retry_of=result.run_id)).value == 1
    assert shop.made == [1]


def test_an_older_run_cannot_be_retried_while_its_retry_awaits_a_person(shop, store):
    tools = shop.tools(store=store)
    failed = tools.execute_sync("1 / 0")
    paused = tools.execute_sync("await tools.refund(1)", retry_of=failed.run_id)
    assert f"{paused.run_id} has not failed" in tools.execute_sync("await tools.refund(1)", retry_of=failed.run_id).text
    tools.resume_sync(paused.run_id, all_of(paused))
    assert tools.execute_sync("await tools.refund(1)", retry_of=failed.run_id).calls[0].reused


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("lasts", [1, 100])
@pytest.mark.parametrize("appends", range(5))
def test_the_advice_after_a_store_failure_is_safe_to_follow(shop, tmp_path, when, lasts, appends):
    """A write that fails `after` has been stored all the same, as when a connection is lost during a commit."""
    plan = []

    def fail(status):
        if plan and plan.pop(0):
            raise StoreError("The disk is full.")

    tools = shop.tools(store=WatchedStore(tmp_path / "runs.db", **{when: fail}))
    script = "for n in (1, 2):\n    try: await tools.write(n)\n    except ToolError: pass\n1 / 0"
    first = tools.execute_sync("await tools.write(1)\n1 / 0")
    plan += [False] * appends + [True] * lasts
    second = tools.execute_sync(script, retry_of=first.run_id)
    plan.clear()
    third = tools.execute_sync(script, retry_of=re.search(r'retry_of="(\w+)"', second.text)[1])
    assert third.error.kind == "runtime", third.text
    assert shop.made == [1, 2] or (shop.made == [1] and "may have had their effect" in third.text)


def test_a_run_that_was_never_stored_is_not_named(shop, tmp_path):
    def fail(status):
        raise StoreError("The disk is full.")

    result = shop.tools(store=WatchedStore(tmp_path / "runs.db", fail)).execute_sync("await tools.write(1)")
    assert (result.run_id in result.text, shop.made) == (False, [])


@contextmanager
def server(behaviour):
    """A port that hangs, hangs up, answers with a status, or refuses."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, held = listener.getsockname()[1], []

        def serve():
            held.append(end := listener.accept()[0])
            end.recv(65536)
            if isinstance(behaviour, int):
                end.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % behaviour)
            elif behaviour == "hangs up":
                end.close()

        if behaviour == "refuses":
            listener.close()
        else:
            threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{port}/"
        for end in held:
            end.close()


def by_httpx(url):
    httpx.post(url, timeout=0.3, trust_env=False).raise_for_status()


def by_urllib(url):
    import urllib.request

    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"", 0.3)


def by_requests(url):
    with pytest.importorskip("requests").Session() as session:
        session.trust_env = False
        session.post(url, timeout=0.3).raise_for_status()


def reworded(url):
    try:
        by_httpx(url)
    except httpx.HTTPError as error:
        raise ToolError("The payment failed.") from error


@pytest.mark.parametrize("client", [by_httpx, by_urllib, by_requests, reworded])
@pytest.mark.parametrize(
    ("behaviour", "status"),
    [("hangs", "unknown"), ("hangs up", "unknown"), (504, "unknown"), ("refuses", "error"), (400, "error")],
)
def test_a_write_is_in_doubt_exactly_if_its_request_may_have_arrived(client, behaviour, status):
    with server(behaviour) as url:
        assert statuses(create_code_tools({"pay": lambda: client(url)}).execute_sync("await tools.pay()")) == [status]


def test_a_lost_database_connection_and_a_slow_process_are_in_doubt(postgres_url):
    import psycopg

    def update(statement: str) -> None:
        with psycopg.connect(postgres_url) as connection:
            connection.execute(statement)

    def deploy() -> None:
        subprocess.run([sys.executable, "-c", "import time; time.sleep(9)"], timeout=0.1)

    tools = create_code_tools([update, deploy])
    calls = "update('SELECT pg_terminate_backend(pg_backend_pid())')", "update('SELECT 1 / 0')", "deploy()"
    assert [tools.execute_sync(f"await tools.{call}").calls[0].status for call in calls] == [
        "unknown",
        "error",
        "unknown",
    ]


@pytest.mark.anyio
async def test_a_direct_call_is_made_once_for_each_key(shop, store):
    tools = shop.tools(store=store)
    sent = [("a", {"n": 1}), ("a", {"n": 1}), ("b", {"n": 1}), ("a", {"n": 2})]
    assert [await tools.invoke("write", given, idempotency_key=key) for key, given in sent] == [1, 1, 2, 3]


@pytest.mark.parametrize("order", [("refuses", "hangs"), ("hangs", "refuses")])
def test_a_failover_is_in_doubt_if_either_request_may_have_arrived(order):
    with server(order[0]) as first, server(order[1]) as second:

        def pay():
            try:
                by_httpx(first)
            except httpx.HTTPError:
                by_httpx(second)

        assert statuses(create_code_tools([pay]).execute_sync("await tools.pay()")) == ["unknown"]


def test_a_retry_that_was_told_to_wait_can_be_sent_again_under_its_key(shop, store):
    tools = shop.tools(store=store)
    paused = tools.execute_sync("await tools.refund(1)")
    send = partial(tools.execute_sync, "await tools.write(1)", retry_of=paused.run_id, idempotency_key="k")
    assert "awaits a person" in send().text
    tools.resume_sync(paused.run_id, all_of(paused))
    assert (send().value, send().value) == (2, 2)
