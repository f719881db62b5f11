"""A replica for the tests of stored sessions. As a program, it answers one JSON order from each line of its input."""

import json
import os
import signal
import sys

from codetools import Limits, Tool, create_code_tools


def wrap(store, effects, packages=()):
    def write(n: int) -> int:
        with open(effects, "a") as file:
            file.write(f"{n}\n")
        return n * 2

    def die() -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    rows = Tool(lambda: [{"kind": "ab"[n % 2], "n": n} for n in range(500)], name="rows", read_only=True)
    pay = Tool(write, name="pay", needs_approval=True)
    return create_code_tools([write, die, rows, pay], store=store, packages=packages, limits=Limits(max_calls=20))


def carry_out(tools, order):
    """Run a script in the session, or approve a paused run, and return what a test compares."""
    if "code" in order:
        result = tools.scoped("alice").session(id="chat").execute_sync(order["code"])
    else:
        result = tools.resume_sync(order["run_id"], {call.id: True for call in tools.runs.get(order["run_id"]).pending})
    calls = [[call.tool, call.arguments, call.status] for call in result.calls]
    return {"run_id": result.run_id, "seen": [result.status, repr(result.value), result.stdout, result.notes, calls]}


if __name__ == "__main__":
    replica = wrap(sys.argv[1], sys.argv[2], sys.argv[3:])
    for line in sys.stdin:
        print(json.dumps(carry_out(replica, json.loads(line))), flush=True)
