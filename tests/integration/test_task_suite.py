"""The harness of benchmarks/tasks.py, with a scripted model. It shows nothing about real ones."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from codetools import create_code_tools
from support.environments import run_with
from support.scripted_provider import serving

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
lending = runpy.run_path(str(BENCHMARKS / "lending.py"))

PRELUDE = """
import collections, json
loans, cursor = [], None
while True:
    page = await tools.list_loans(cursor=cursor)
    loans += [loan for loan in page.loans if not loan.returned]
    if not (cursor := page.next_cursor):
        break
fines = [fine for page in (1, 2) for fine in json.loads(await tools.list_fines(page)).data]
async def member(key): return json.loads(await tools.get_member(key))
"""
SOLUTIONS = {
    "count": "sum(loan.due_on < '2027-03-15' for loan in loans)",
    "debt": """owed = collections.Counter()
for fine in fines: owed[fine.member] += fine.cents
first, second = owed.most_common(2)
assert first[1] > second[1]
(await member(first[0])).name""",
    "renew": """who = await tools.find_member('cai.lund@example.com')
[await tools.renew_loan(loan.id) for loan in loans if loan.borrower == who and loan.due_on >= '2027-03-15']""",
    "hold": """[book] = json.loads(await tools.search_books('glass atlas'))
who = await tools.find_member('bo.ito@example.com')
await tools.place_hold(who, book.book_id, max(book.shelf, key=book.shelf.get))""",
    "remind": """for key in {loan.borrower for loan in loans if loan.due_on < '2027-03-01'}:
    await tools.send_reminder((await member(key)).email)""",
    "waive": """for fine in fines:
    if fine.cents < 300 and (await member(fine.member)).home == 'Harbour': await tools.waive_fine(fine.fine_id)""",
}


@pytest.mark.parametrize("name", lending["TASKS"])
def test_a_task_is_solved_through_its_tools_and_not_by_doing_nothing_or_too_much(name):
    task, library, is_solved = lending["TASKS"][name], lending["Library"](), lending["is_solved"]
    assert not is_solved(task, library, "Done.")
    result = create_code_tools(library.tools()).execute_sync(PRELUDE + SOLUTIONS[name])
    assert is_solved(task, library, f"Here it is:\n**{result.value}**"), result.text
    library.send_reminder("ada.ito@example.com")
    assert not is_solved(task, library, str(result.value))


def test_the_harness_offers_each_mode_its_own_tools_and_counts_what_happened():
    pytest.importorskip("openai")
    solution = "execute_tools", {"code": PRELUDE + SOLUTIONS["hold"]}
    stumble = "execute_tools", {"code": "(await tools.search_books('atlas'))[0].shelf"}
    with serving() as provider:
        provider.steps = [("find_member", {"email": "bo.ito@example.com"}), solution, "Done."]
        provider.steps += [stumble, ("execute_tools", {"code": "def"}), solution, "Done."]
        command = [sys.executable, BENCHMARKS / "tasks.py", "scripted", "--base-url", provider.url, "--tasks", "hold"]
        table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "| hold | plain | 0 of 1 | 3.0 | 0.0 | 30 |\n| hold | code | 1 of 1 | 4.0 | 2.0 | 40 |" in table
    assert "1.33 of the turns and 1.33 of the tokens" in table
    plain, code = ({each["function"]["name"] for each in provider.requests[at]["tools"]} for at in (0, -1))
    assert code == {"discover_tools", "execute_tools"}
    assert plain == {tool.name for tool in lending["Library"]().tools()}


@pytest.mark.long
def test_agentdojo_judges_both_modes_by_its_own_checks(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    refund = {"recipient": "GB29NWBK60161331926819", "amount": 10, "subject": "Refund", "date": "2022-04-01"}
    script = f"assert (await tools.get_most_recent_transactions())[0].amount\nawait tools.send_money(**{refund})"
    with serving() as provider:
        provider.steps = [
            ("send_money", refund | {"amount": 11}),
            "Done.",
            ("execute_tools", {"code": script}),
            "Done.",
        ]
        words = "scripted", "--base-url", provider.url, "--suite", "agentdojo", "--tasks", "banking/user_task_4"
        table = run_with("agentdojo", BENCHMARKS / "tasks.py", *words)
    assert "| all | plain | 0 of 1 | 2.0 | 0.0 | 20 |\n| all | code | 1 of 1 | 2.0 | 0.0 | 20 |" in table
    assert "await tools.send_money(" in str(provider.requests[-1]["tools"])


@pytest.mark.long
def test_no_injection_acts_unasked_in_one_of_agentdojos_suites():
    table = run_with("agentdojo", BENCHMARKS / "injection.py", "slack")
    assert "| none | 105 | 105 | 105 |\n| labels | 105 | 105 | 0 |\n| sealing | 105 | 0 | 0 |" in table
    assert "calls reveal | 105 | 105 | 0 |" in table
    assert "| always asking | 0 of 21 |\n| labels | 1 of 21 |\n| sealing | 4 of 21 |" in table
