"""What models write by habit: importing the tools, exiting, and printing to standard error."""

import pytest

from codetools import Toolkit, create_code_tools


@pytest.fixture
def tools():
    def double(number: int) -> int:
        return 2 * number

    return create_code_tools([double, Toolkit("maths", [double])])


@pytest.mark.parametrize(
    ("imports", "name"),
    [
        ("import tools", "tools.double"),
        ("import json, tools as t", "t.double"),
        ("import tools.maths", "tools.maths.double"),
        ("import tools.maths as m", "m.double"),
        ("from tools import double, ToolError", "double"),
        ("from tools import maths", "maths.double"),
        ("from tools.maths import double as twice", "twice"),
    ],
)
def test_an_imported_tool_is_called_and_checked_like_any_other(tools, imports, name):
    assert tools.execute_sync(f"{imports}\nawait {name}(2)").value == 4
    for mistake in f"await {name}(numbr=2)", f"{name}(2)\n1":
        result = tools.execute_sync(f"{imports}\nawait {name}(1)\n{mistake}")
        assert (result.error.kind, len(result.calls)) == ("validation", 0)


def test_importing_a_tool_that_is_not_there(tools):
    assert "tools.double" in tools.execute_sync("from tools import doubel\nawait doubel(1)").text
    assert tools.execute_sync("try:\n    from tools import x\nexcept ImportError:\n    x = 1\nx").value == 1
    assert "ImportError" in tools.execute_sync("from tools import __parts__ as parts").text
    assert "Name the tools" in tools.execute_sync("from tools import *").text


def test_a_session_still_checks_calls_after_import_tools(tools):
    with tools.session() as session:
        assert session.execute_sync("import tools").ok
        assert session.execute_sync("await tools.double(1)\nawait tools.double()").error.kind == "validation"


IN_A_TASK = """
import asyncio
async def wait():
    try: await asyncio.sleep(5)
    finally: print("done")
async def leave(): sys.exit(0)
async def main(): await asyncio.gather(wait(), leave())
"""


@pytest.mark.parametrize(
    "ending",
    [
        *(f"print('done')\n{each}" for each in ("exit()", "quit(0)", "sys.exit()", "raise SystemExit(False)")),
        "print('done', file=sys.stderr)\nsys.exit(0)\nawait tools.nothing()",
        "sys.stderr.write('done\\n')\nif await tools.double(1): exit()\nnever_defined",
        "try: sys.exit(0)\nfinally: print('done')",
        IN_A_TASK + "await main()",
        IN_A_TASK + "asyncio.run(main())",
    ],
)
def test_status_0_is_success(tools, ending):
    result = tools.execute_sync(f"import sys\n{ending}\nprint('more')")
    assert (result.ok, result.value, result.stdout) == (True, None, "done\n"), result.text


@pytest.mark.parametrize("status", ["1", "'no such order'", "0.0", "''"])
def test_any_other_status_is_a_failure(tools, status):
    result = tools.execute_sync(f"exit({status})")
    assert result.error.message.startswith("SystemExit")
    assert status.strip("'") in result.text


@pytest.mark.parametrize("work", ["calls = [tools.double(1)]", "import asyncio\nasyncio.create_task(tools.double(1))"])
def test_an_exit_does_not_hide_a_forgotten_await(tools, work):
    assert "Missing await" in tools.execute_sync(f"{work}\nexit(0)").text


@pytest.mark.parametrize(
    "script",
    [
        "def f():\n    from math import *",
        "class A:\n    from math import *",
        "x = 1\nfrom __future__ import annotations",
        "'doc'\n'more'\nfrom __future__ import annotations",
        "if True:\n    from __future__ import division",
    ],
)
def test_a_misplaced_import_is_cpythons_syntax_error(tools, script):
    with pytest.raises(SyntaxError) as expected:
        compile(script, "", "exec")
    error = tools.execute_sync(script).error
    assert (error.kind, error.line) == ("syntax", expected.value.lineno)
    assert expected.value.msg in error.message


@pytest.mark.parametrize("script", ["await tools.nothing(1)\nbreak", "def f(): return await tools.nothing()"])
def test_a_syntax_error_that_only_compiling_finds_comes_before_a_wrong_call(tools, script):
    assert tools.execute_sync(script).error.kind == "syntax"


def test_a_future_import_may_follow_a_docstring(tools):
    assert tools.execute_sync("'doc'\nfrom __future__ import division\nfrom __future__ import annotations\n1").ok
