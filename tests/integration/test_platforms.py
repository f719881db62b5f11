"""What a user does first, with nothing that is particular to one operating system."""

import asyncio
import json
import subprocess
import sys

from codetools import Tool, create_code_tools
from codetools.runs.stores import open_store

TOOLS = '''
from codetools import Tool

def greet(name: str) -> str:
    """Greet someone."""
    return f"Hello, {name}"

tools = {"greet": greet, "guarded": Tool(greet, needs_approval=True)}
'''


def python(*words, cwd=None, stdin=""):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, encoding="utf-8", timeout=200)


def test_scripts_and_a_session_run_on_asyncios_default_loop():
    async def double(n: int) -> int:
        await asyncio.sleep(0.01)
        return 2 * n

    async def main():
        tools = create_code_tools({"double": double, "negate": lambda n: -n})
        results = await asyncio.gather(*(tools.execute(f"await tools.negate(await tools.double({n}))") for n in (1, 2)))
        async with tools.session() as session:
            await session.execute("from zoneinfo import ZoneInfo\nkept = await tools.double(21)")
            last = await session.execute("kept, ZoneInfo('Europe/Oslo').key")
        return [result.value for result in (*results, last)]

    assert asyncio.run(main()) == [-2, -4, (42, "Europe/Oslo")]


def test_a_claim_in_sqlite_keeps_another_process_out_until_it_is_released(tmp_path):
    store = open_store(str(path := tmp_path / "runs.db"))
    program = (
        "import sys\nfrom codetools.runs.stores import open_store\nprint(bool(open_store(sys.argv[1]).claim('a')))"
    )
    claim = store.claim("a")
    assert python("-c", program, path).stdout.strip() == "False"
    claim.release()
    assert python("-c", program, path).stdout.strip() == "True"


def test_a_run_that_paused_in_sqlite_is_resumed_by_another_wrapper(tmp_path):
    def wrapper():
        return create_code_tools({"pay": Tool(lambda n: n, needs_approval=True)}, store=str(tmp_path / "runs.db"))

    paused = wrapper().execute_sync("await tools.pay(3) + 1")
    assert asyncio.run(wrapper().resume(paused.run_id, {paused.pending[0].id: True})).value == 4


def test_the_command_line_runs_searches_and_keeps_text_whole(tmp_path):
    (tmp_path / "mine.py").write_text(TOOLS)
    (tmp_path / "script.py").write_text("await tools.greet('Åse 李')", encoding="utf-8")

    def codetools(*words, stdin=""):
        return python("-m", "codetools", *words, cwd=tmp_path, stdin=stdin)

    tools = ["--tools", f"{tmp_path / 'mine.py'}:tools"]
    assert "Hello, Åse 李" in codetools("run", "script.py", *tools).stdout
    assert "Hello, Åse 李" in codetools("run", "-", *tools, stdin="await tools.greet('Åse 李')").stdout
    assert "Hello, 李" in codetools("repl", *tools, stdin="name = '李'\nawait tools.greet(name)\n").stdout
    assert "Greet someone" in codetools("search", "greet", *tools).stdout
    assert json.loads(codetools("doctor", "--json").stdout)["script"] == {"ok": True, "error": None}
