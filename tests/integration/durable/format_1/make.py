"""Made runs.db, which holds a paused, a failed and a finished run in format 1.

Later releases must open that very file, so do not make it again: give a new format a folder of its own.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from codetools import Tool, create_code_tools

PAUSED = """
import asyncio, datetime, decimal, random, time, uuid
stamp = f"{uuid.uuid4()} {random.random()} {datetime.datetime.now(datetime.UTC)} {list({'a', 'b', 'c', 'd'})}"
await asyncio.sleep(0.01)
notes = await asyncio.gather(tools.note(text=stamp), tools.note(text=str(time.monotonic())))
print("noted")
refunds = await asyncio.gather(tools.refund(order=1), tools.refund(order=2), return_exceptions=True)
return stamp, notes, [str(each) for each in refunds]
"""
WRITES = "notes = [await tools.note(text=text) for text in ('one', 'two')]\n"
FAILED = WRITES + "notes[2]"
FINISHED = "import decimal\nprint('hello')\nreturn {'total': decimal.Decimal('9.50'), 'note': await tools.note('done')}"


def wrap(store, effects):
    def tool(name, parameter, kind, **settings):
        def execute(arguments):
            effects.append(arguments[parameter])
            return {name: arguments[parameter]}

        schema = {"type": "object", "properties": {parameter: {"type": kind}}, "required": [parameter]}
        return Tool(execute, name=name, description=f"Make a {name}.", input_schema=schema, **settings)

    tools = [tool("note", "text", "string"), tool("refund", "order", "integer", needs_approval=True)]
    return create_code_tools(tools, store=store)


if __name__ == "__main__":
    path = Path(__file__).with_name("runs.db")
    if path.exists():
        sys.exit(f"{path.name} exists, and is meant to stay as it is.")
    with wrap(path, []) as made:
        for script in PAUSED, FAILED, FINISHED:
            made.execute_sync(script)
    with closing(sqlite3.connect(path)) as database:
        database.execute("VACUUM")
    path.with_name("runs.db-lock").unlink()
