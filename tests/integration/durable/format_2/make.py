"""Made runs.db, which holds an owner's runs in format 2: a chain of retries with an edit, and two that are paused.

Later releases must open that very file, so do not make it again: give a new format a folder of its own.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from codetools import Approve, CallContext, Deny, Tool, create_code_tools

REFUNDS = (
    "import asyncio\nawait asyncio.gather(tools.refund(amount=500), tools.refund(amount=900), return_exceptions=True)\n"
)


def wrap(store, effects):
    def refund(context: CallContext, amount):
        effects.append((context.owner, amount))
        return amount

    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
    return create_code_tools(
        {"refund": Tool(refund, input_schema=schema, needs_approval=True), "wipe": lambda: 0}, store=store
    )


if __name__ == "__main__":
    path = Path(__file__).with_name("runs.db")
    if path.exists():
        sys.exit(f"{path.name} exists, and is meant to stay as it is.")
    with wrap(path, []) as made:
        alice = made.scoped("alice", exclude=["wipe"])
        first = alice.execute_sync(REFUNDS + "1 / 0")
        one, two = (call.id for call in first.pending)
        made.resume_sync(first.run_id, {one: Approve({"amount": 50}, by="kim"), two: Deny("Too much", by="kim")})
        second = alice.execute_sync("await tools.refund(amount=7)\n1 / 0", retry_of=first.run_id)
        made.resume_sync(second.run_id, {second.pending[0].id: True})
        alice.execute_sync("await tools.refund(amount=8), 'wipe' in tools")
        made.scoped("bob").call_sync("refund", {"amount": 9})
    with closing(sqlite3.connect(path)) as database:
        database.execute("VACUUM")
    path.with_name("runs.db-lock").unlink()
