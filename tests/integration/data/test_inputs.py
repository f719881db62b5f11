"""Inputs are variables that a run keeps for a resume and a retry, and a replay draws the same numbers."""

import asyncio

import pandas as pd
import pytest

from codetools import Limits, Tool, create_code_tools

REPORT = """
import io
import matplotlib.pyplot as plt, numpy as np, pandas as pd
drawn = [np.random.rand(), np.random.default_rng().random(), upload.sample(3).n.tolist(), str(pd.Timestamp.now())]
upload.to_excel(book := io.BytesIO())
upload.plot().figure.savefig(chart := io.BytesIO(), format="svg")
await tools.send([drawn, book.getvalue(), chart.getvalue(), (await tools.fetch()).n.sum()])
return drawn
"""


def test_a_paused_run_goes_on_from_its_store_with_the_same_inputs_numbers_and_files(with_packages, tmp_path):
    sent, frame = [], pd.DataFrame({"n": range(50)})
    tools = {"send": Tool(lambda what: sent.append(what), needs_approval=True), "fetch": lambda: frame}
    with with_packages(tools, store=(store := tmp_path / "runs.db")) as first:
        paused, other = (first.execute_sync(REPORT, inputs={"upload": frame}) for _ in range(2))
    [call] = paused.pending
    assert all(
        a != b for a, b in zip(call.arguments["what"][0][:2], other.pending[0].arguments["what"][0], strict=False)
    )
    refused = create_code_tools(tools, store=store).resume_sync(paused.run_id, {call.id: True})
    assert "same packages" in refused.text and not sent
    result = with_packages(tools, store=store).resume_sync(paused.run_id, {call.id: True})
    assert (result.error, sent, result.value) == (None, [call.arguments["what"]], sent[0][0])


def test_a_retry_has_the_inputs_and_a_key_names_them(with_packages):
    tools = create_code_tools([])
    failed = tools.execute_sync("rows / 0", inputs={"rows": [1, 2]})
    assert tools.execute_sync("for n in (3,): rows += [n]\nrows", retry_of=failed.run_id).value == [1, 2, 3]
    assert "Undefined name: rows" in tools.execute_sync("rows").text
    runs = [
        with_packages().execute_sync("t.n[0]", inputs={"t": pd.DataFrame({"n": [n]})}, idempotency_key="k")
        for n in (1, 1, 2)
    ]
    assert runs[0].run_id == runs[1].run_id != runs[2].run_id and runs[2].value == 2


def test_a_session_describes_its_inputs_and_has_them_again_after_a_loss():
    tools = create_code_tools([], limits=Limits(memory_mb=50))
    with tools.session(inputs={"rows": pd.DataFrame({"city": ["Oslo"]}), "file": b"hush"}) as session:
        description = session["execute_tools"].description
        assert '- rows: [{"city": str}], 1 items\n  - file: bytes, 4 bytes' in description
        assert "Oslo" not in description and "hush" not in description
        session.execute_sync("rows.append(extra)", inputs={"extra": 1})
        assert session.execute_sync("len(rows), extra").value == (2, 1)
        session.execute_sync("bytes(10**9)")
        assert session.execute_sync("rows").value == [{"city": "Oslo"}, 1]


@pytest.mark.parametrize(
    "inputs",
    [[1], {"tools": 1}, {"__builtins__": 1}, {"<read>": 1}, {"class": 1}, {1: 1}, {"x": open}, {"x": bytes(2**21)}],
)
def test_wrong_inputs_are_refused(inputs):
    with pytest.raises((TypeError, ValueError), match="input"):
        create_code_tools([], limits=Limits(max_transfer_mb=1)).execute_sync("1", inputs=inputs)


def test_a_retry_has_the_inputs_of_the_newest_run_of_its_chain():
    tools = create_code_tools([])
    first = tools.execute_sync("who / 0", inputs={"who": "wrong"})
    tools.execute_sync("who / 0", inputs={"who": "right"}, retry_of=first.run_id)
    assert tools.execute_sync("who", retry_of=first.run_id).value == "right"


def test_a_key_takes_no_notice_of_the_order_of_sets_and_names():
    tools = create_code_tools([])
    given = {"a": {0, 8}, "b": 1}, {"b": 1, "a": {8, 0}}
    assert len({tools.execute_sync("b", inputs=each, idempotency_key="k").run_id for each in given}) == 1


def test_a_retry_does_not_send_the_same_workbook_again(with_packages):
    sent = []
    tools = with_packages({"send": lambda book: sent.append(book)})
    code = "import io, time, pandas as pd\npd.DataFrame([1]).to_excel(b := io.BytesIO())\n"
    code += "await tools.send(b.getvalue())\n"
    failed = tools.execute_sync(code + "time.sleep(1.1)\n1 / 0")
    assert tools.execute_sync(code, retry_of=failed.run_id).ok and len(sent) == 1


def test_a_retry_that_was_told_to_wait_is_told_to_send_its_inputs_again():
    async def main():
        entered, release = asyncio.Event(), asyncio.Event()

        async def slow():
            entered.set()
            await release.wait()

        tools = create_code_tools([slow])
        first = await tools.execute("1 / 0", inputs={"who": "old"})
        running = asyncio.create_task(tools.execute("await tools.slow()\n1 / 0", retry_of=first.run_id))
        await entered.wait()
        refused = await tools.execute("who", inputs={"who": "new"}, retry_of=first.run_id)
        release.set()
        await running
        assert "and its inputs" in refused.text
        await tools.execute("1 / 0", inputs={"who": "newest"}, retry_of=refused.run_id)
        return (await tools.execute("who", retry_of=refused.run_id)).value

    assert asyncio.run(main()) == "newest"
