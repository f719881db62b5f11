"""A host whose effects are lines in a file, and which can kill itself at any step.

As a program it reads one JSON order from each line of its input and carries it out in a forked child, and answers with
the child's result and exit code. The children borrow this process's imports and fork server, to spare each their start.
"""

import asyncio
import faulthandler
import gc
import itertools
import json
import os
import signal
import sys
import tempfile
import threading
import traceback

from codetools import Limits, Tool, create_code_tools
from codetools_sandbox.host import pool
from support.effects import WatchedStore

TWENTY = """
import asyncio
await tools.note(text="began")
results = await asyncio.gather(*[tools.refund(order=n) for n in range(20)], return_exceptions=True)
await tools.note(text="ended")
return [each for each in results if isinstance(each, str)]
"""


def decisions(run_id):
    """Fifteen and five. The first call is the note."""
    return {f"{run_id}-{order + 2}": order % 4 != 3 for order in range(20)}


def wrap(store, effects, step=lambda *_: None, **settings):
    def effect(line):
        step()
        with open(effects, "a") as file:
            file.write(f"{line}\n")
        step()
        return line

    async def note(text: str) -> str:
        return effect(text)

    async def refund(order: int) -> str:
        await asyncio.sleep(0)
        return effect(f"refund {order}")

    tools = [note, Tool(refund, needs_approval=True)]
    return create_code_tools(tools, store=WatchedStore(store, step, step), **settings)


def carry_out(store, effects, code=None, run_id=None, decided=None, die_at=None, start_with=None, concurrency=32):
    steps = itertools.count()

    def step(*_):
        if next(steps) == die_at:
            os.kill(os.getpid(), signal.SIGKILL)

    tools = wrap(store, effects, step, limits=Limits(max_concurrency=concurrency))
    if start_with:  # a named pipe, which opens once both ends have come to it
        open(*start_with).close()
    result = tools.execute_sync(code) if code else tools.resume_sync(run_id, decided)
    if result.pending and die_at is not None:
        result = tools.resume_sync(result.run_id, decisions(result.run_id))
    return result.as_dict()


def main():
    import codetools.runs.stores.postgres  # noqa: F401

    pool.SPARES = 0
    with tempfile.TemporaryDirectory() as folder:
        carry_out(f"{folder}/runs.db", f"{folder}/effects", TWENTY, die_at=-1)
    pool.shared.discard_spares()
    pool._pools.clear()  # or a child would disown the fork server
    gc.collect()
    gc.freeze()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()  # a child must not inherit a lock that one of them holds
    for line in sys.stdin:
        if not (pid := os.fork()):
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                print(json.dumps(carry_out(**json.loads(line))), end="", flush=True)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print(f"\t{os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}", flush=True)


if __name__ == "__main__":
    main()
