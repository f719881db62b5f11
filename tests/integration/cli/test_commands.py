"""The real command, through pipes."""

import json
import re
import runpy
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from codetools import create_code_tools
from codetools.cli.demo_shop import Shop
from codetools_sandbox.outcome import PROTECTIONS
from support.commands import COMMAND, MODULE, TOOLS, codetools, effects

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_run_writes_output_and_the_whole_value_from_a_file_as_powershell_saves_it(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    Path("script.py").write_bytes("\r\nprint('blåbær')\r\n\r\nreturn list(range(9000))\r\n".encode("utf-16"))
    done = codetools("run", "script.py")
    printed, _, value = done.stdout.partition("\n")
    assert (done.returncode, printed, json.loads(value)) == (0, "blåbær", list(range(9000)))


def test_json_stays_clean_of_what_tools_print_and_sources_combine():
    script = "(await tools.add(2)), (await tools.searchProducts('speaker'))"
    done = codetools("run", "-", *TOOLS, "--tools", f"{EXAMPLES}/shopping_cart.py:tools", "--json", stdin=script)
    assert json.loads(done.stdout)["value"] == [{"sum": 3, "label": "", "day": "2024-02-29"}, ["p5"]]
    assert done.stderr.count("noise") == 3


def test_a_limit_fails_the_script_and_a_retry_repeats_no_call():
    script, words = "for text in 'ab':\n    await tools.note(text)", ["run", "-", *TOOLS, "--store", "runs.db"]
    failed = codetools(*words, "--limit", "max_calls=1", stdin=script)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "more than 1 tool calls" in failed.stderr
    assert codetools(*words, "--retry-of", re.search(r"of run (\w+)", failed.stderr)[1], stdin=script).returncode == 0
    assert effects() == ["a", "b"]


def test_a_codetools_keeps_its_approve_function_and_limits():
    words = "run", "-", "--tools", f"{MODULE}:guarded", "--json"
    for script, kind in [
        ("await tools.refund(1); await tools.refund(10)", "denied"),
        ("for _ in 'abc': await tools.picture()", "limit"),
    ]:
        assert json.loads(codetools(*words, stdin=script).stdout)["error"]["kind"] == kind
    assert effects() == ["refund 1"]


def test_search_says_what_the_model_would_read():
    tools = create_code_tools(runpy.run_path(str(MODULE))["tools"])
    assert (
        codetools("search", "refnd", "order", *TOOLS).stdout
        == tools.call_sync("discover_tools", {"query": "refnd order"}) + "\n"
    )
    assert [each["name"] for each in json.loads(codetools("search", "add", "-n", 1, *TOOLS, "--json").stdout)] == [
        "add"
    ]


def test_call_gives_the_value():
    done = codetools("call", "add", *TOOLS, '{"a": 2, "b": 3}')
    assert (done.returncode, json.loads(done.stdout)["sum"]) == (0, 5)


@pytest.mark.parametrize(("tool", "kind"), [("add", "arguments"), ("fail", "tool"), ("ad", "missing")])
def test_a_failed_call_exits_with_1(tool, kind):
    done = codetools("call", tool, *TOOLS, "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["kind"]) == (1, kind)


@pytest.mark.parametrize("spare", [{}, {"retry_of": None, "timeout": None}])
def test_a_script_that_fails_inside_call_exits_with_1(spare):
    arguments = json.dumps({"code": "await tools.note('once')\n1 / 0"} | spare)
    done = codetools("call", "execute_tools", arguments, *TOOLS)
    assert (done.returncode, done.stdout, effects()) == (1, "", ["once"])
    assert "ZeroDivisionError" in done.stderr
    assert codetools("call", "execute_tools", json.dumps({"code": "6 * 7"} | spare), *TOOLS).stdout == "42\n"


@pytest.mark.parametrize(("words", "status"), [(["run", "-"], 1), (["call", "add", "-", *TOOLS], 1), (["repl"], 0)])
def test_a_closed_standard_input_is_an_empty_one(words, status):
    done = subprocess.run(["sh", "-c", '"$@" <&-', "sh", *COMMAND, *words], capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr


def test_help_takes_a_command():
    assert codetools("help", "run").stdout.startswith("usage: codetools run")


def test_piped_input_approves_nothing():
    done = codetools("call", "refund", '{"order": 1}', *TOOLS, stdin="y\n")
    assert (done.returncode, effects()) == (1, [])
    assert "give --store" in done.stderr


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ([], "usage: codetools"),
        (["serach"], "did you mean search"),
        (["run", "absent.py"], "No such file"),
        (["run", "latin.py"], "save the file as UTF-8"),
        (["run", "-", "--limit", "cpu=1"], "cpu_seconds"),
        (["run", "-", "--limit", "max_calls=many"], "needs a number"),
        (["run", "-", "--limit", "cpu_seconds=-1"], "positive"),
        (["run", "-", "--tools", "latin.py:tools"], "Importing latin.py failed"),
        (["run", "-", "--tools", "quits.py:tools"], "exited"),
        (["run", "-", *TOOLS, *TOOLS], "both have 'add'"),
        (["run", "-", "--tools", f"{MODULE}:guarded", "--limit", "max_calls=9"], "Set them there"),
        (["call", "add", "{a: 1}", *TOOLS], "not valid JSON"),
        (["call", "add", '{"a": 1, "a": 2}', *TOOLS], "'a' appears twice"),
        (["search", "--tools", "localhost:8000"], "http://localhost:8000"),
        (["search", "--tools", "~no-such-user/mcp.json"], "cannot be read"),
        (["runs", "-n", 10**30, "--store", "latin.py"], "-n must be"),
        (["runs"], "Give --store"),
        (["runs", "--store", "absent.db"], "no store absent.db"),
        (["runs", "--store", "sqlite:///absent.db"], "no store sqlite:///absent.db"),
        (["runs", "--store", "latin.py"], "latin.py"),
    ],
)
def test_a_mistake_exits_with_2_and_names_its_cause(words, says):
    Path("latin.py").write_bytes("'é'".encode("latin-1"))
    Path("quits.py").write_text("raise SystemExit(0)")
    done = codetools(*words)
    assert (done.returncode, done.stdout) == (2, "")
    assert says in done.stderr


def test_runs_are_listed_shown_decided_resumed_and_pruned():
    store = "--store", "runs.db"
    script = """
        import asyncio
        await tools.note('began')
        await asyncio.gather(*map(tools.refund, [1, 2, 3]), return_exceptions=True)
    """
    paused = codetools("run", "-", *TOOLS, *store, "--json", stdin=script)
    result = json.loads(paused.stdout)
    run, (first, second, _) = result["run_id"], [call["id"] for call in result["pending"]]
    assert paused.returncode == 1 and f"codetools runs approve {run}" in paused.stderr
    assert re.search(rf"{run} +paused .* refund x3", codetools("runs", *store).stdout)

    assert codetools("runs", "deny", second, *store).returncode == 0
    assert codetools("runs", "approve", second, *store).returncode == 2
    assert codetools("runs", "approve", first, *store).returncode == 0
    assert f'{second}  denied  refund {{\n  "order": 2' in codetools("runs", *store, "show", run).stdout
    assert effects() == ["began"]
    assert codetools("runs", "resume", run, *store, *TOOLS).returncode == 1
    assert effects() == ["began", "refund 1"]
    assert codetools("runs", "approve", run, *store, *TOOLS).returncode == 0
    assert effects() == ["began", "refund 1", "refund 3"]

    assert codetools("runs", "prune", "--older-than", "0s", *store).stdout == "Deleted 1 run.\n"
    assert "There is no run" in codetools("runs", "show", run, *store).stderr


def test_doctor_reports_every_protection_as_isolation_finds_it():
    done = codetools("doctor", "--json")
    rows, held = json.loads(done.stdout)["protections"], create_code_tools({}).isolation()
    assert {name: row["held"] for name, row in rows.items()} == {name: name in held for name in PROTECTIONS}
    assert done.returncode == (held != PROTECTIONS)


def test_doctor_fails_where_workers_start_and_scripts_die():
    program = """
from codetools.cli import main
from codetools_sandbox.host import pool
pool.shared._prelude = "server.Interpreter._conclude = lambda *_: {}['planted']"
raise SystemExit(main(["doctor"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, "FAILED" in done.stdout, "KeyError: 'planted'" in done.stdout) == (1, True, True)


def test_the_demo_agrees_with_sql():
    done = codetools("demo")
    paid = "customers c JOIN orders o ON customer_id = c.id AND status = 'paid' AND city = 'Oslo'"
    with closing(Shop()) as shop:
        best = shop.query(
            f"SELECT c.name, sum(quantity * cents) / 100.0 AS spent FROM {paid} JOIN lines ON order_id = o.id "
            "JOIN products p ON product_id = p.id GROUP BY c.id ORDER BY spent DESC LIMIT 3"
        )
        calls = 1 + len(shop.query("SELECT * FROM customers WHERE city = 'Oslo'") + shop.query(f"SELECT * FROM {paid}"))
    assert done.returncode == 0
    assert json.dumps({row["name"]: row["spent"] for row in best}) in done.stdout
    assert re.search(rf"one tool at a time +{calls} ", done.stdout)
    assert "Code validation failed" in done.stdout


def test_the_examples_have_their_effects():
    [mail] = runpy.run_path(str(EXAMPLES / "weather_email.py"), run_name="__main__")["outbox"]
    assert mail["body"] == "41 F and sleet"
    assert runpy.run_path(str(EXAMPLES / "shopping_cart.py"), run_name="__main__")["cart"] == {"p2": 1}


def test_runs_takes_an_edit_a_reason_and_who_decided():
    script, store = "import asyncio\nawait asyncio.gather(tools.refund(1), tools.refund(2))", ("--store", "runs.db")
    run = json.loads(codetools("run", "-", *TOOLS, *store, "--json", stdin=script).stdout)
    one, two = (call["id"] for call in run["pending"])
    codetools("runs", "deny", two, "--reason", "Too late", "--by", "kim", *store)
    edit = "runs", "approve", one, "--by", "lee", *store, "--arguments"
    assert "needs the --tools" in codetools(*edit, '{"order": 9}').stderr
    assert "nothing was decided" in codetools(*edit, '{"order": "x"}', *TOOLS).stderr
    assert "Reason: Too late" in codetools(*edit, '{"order": 9}', *TOOLS).stderr
    shown = codetools("runs", "show", run["run_id"], *store).stdout
    assert ("approved by lee" in shown, "denied by kim" in shown, effects()) == (True, True, ["refund 9"])


def test_a_dry_run_writes_nothing_and_its_foreseen_calls_are_shown_and_decided():
    store = "--store", "runs.db"
    script = "for n in range(3):\n    await tools.note(str(n))\nif await tools.refund(7): pass"
    plan = json.loads(codetools("run", "-", "--dry-run", "--json", *TOOLS, *store, stdin=script).stdout)
    assert ([call["foreseen"] for call in plan["pending"]], effects()) == ([False, True, True, True], [])
    shown = codetools("runs", "show", plan["run_id"], *store).stdout
    assert shown.count("(foreseen)") == 3 and "stopped at line 3" in shown
    assert "3 undecided" in codetools("runs", "deny", plan["pending"][3]["id"], *store).stdout
    codetools("runs", "approve", plan["run_id"], *store, *TOOLS)
    assert effects() == ["0", "1", "2"]


@pytest.mark.long
def test_a_standing_approval_is_given_with_more_and_within():
    store = "--store", "runs.db"
    script = "for n in (1, 2, 3, 99):\n    await tools.refund(n)"
    run_id = json.loads(codetools("run", "-", "--json", *TOOLS, *store, stdin=script).stdout)["run_id"]
    approve = "runs", "approve", run_id, *store, *TOOLS, "--more", 9, "--within"
    for wrong, said in {'{"order": {"max": 5}}': "--within has the keyword", '{"sum": {}}': "no parameter"}.items():
        assert said in codetools(*approve, wrong).stderr
    assert '"order": 99' in codetools(*approve, '{"order": {"maximum": 50}}').stderr
    assert effects() == ["refund 1", "refund 2", "refund 3"]


@pytest.mark.long
def test_with_seal_only_the_approver_is_shown_the_text():
    mail = "--tools", f"{MODULE.with_name('service_tools.py')}:mail", "--store", "runs.db"
    done = codetools("run", "-", "--seal", "--json", *mail, stdin="await tools.send((await tools.inbox())[0].body)")
    shown = codetools("runs", "show", json.loads(done.stdout)["run_id"], *mail[2:]).stdout
    assert "PLANTED" not in done.stdout
    assert all(words in shown for words in ("PLANTED", "Untrusted text is in: to", "Why: Sealed text"))
