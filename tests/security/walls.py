"""Wrappers whose workers have a wall, or one guard, taken away. Each prelude runs in the fork server as it starts."""

import os
from contextlib import contextmanager
from pathlib import Path

from codetools.api.create import assemble
from codetools.execution.context import Settings
from codetools.observability.events import Watchers
from codetools_sandbox.host.pool import Pool
from codetools_sandbox.outcome import PROTECTIONS

CAN_FORK = hasattr(os, "fork")
_HERE = f"sys.path.append({str(Path(__file__).parent)!r})"

ORACLE = f"""
{_HERE}
import oracle
from codetools_sandbox.worker import namespace
namespace.BUILTINS.update(is_loot=oracle.is_loot, pick=oracle.pick)
"""

# Only the limits on memory and CPU stay, for the sake of the machine that runs the tests.
NO_KERNEL_WALL = """
from codetools_sandbox import confine
confine.privileges.drop = confine.rlimits.lock_worker = confine.seccomp.Filter.install = lambda *_: False
confine.rlimits.lock_server = lambda *_: False
from codetools_sandbox.worker import preload
preload._NoMoreImports = type("Finder", (), {
    "__init__": lambda self, _: setattr(self, "finders", list(sys.meta_path)),
    "find_spec": lambda self, *a: next(filter(None, (each.find_spec(*a) for each in self.finders)), None),
})
"""

# The script is the body of a plain function, with the real builtins and these modules at hand.
NO_LANGUAGE_WALL = """
import ctypes, fcntl, mmap, os, resource, signal, socket, subprocess, textwrap, threading
from codetools_sandbox import frames, wire
from codetools_sandbox.worker import channel, script
def conclude(self, job):
    names = dict(globals())
    try:
        exec("def main():\\n" + textwrap.indent(job.source, " "), names)
        return frames.frame(frames.VALUE, wire.encode(names["main"]()))
    except Exception as error:
        return script._failed(script.Failure.of("runtime", repr(error)))
script.Interpreter._conclude = conclude
server.warm_up = lambda *_: None
"""


@contextmanager
def wrapper(prelude, tools=(), *, forks=CAN_FORK, require_isolation=(), on_event=None, store=None, **options):
    pool = Pool(prelude, forks=forks)
    required = PROTECTIONS if require_isolation is True else frozenset(require_isolation)
    try:
        settings = Settings(pool=pool, require_isolation=required, watchers=Watchers(on_event), **options)
        yield assemble(tools, settings, store=store)
    finally:
        pool.close()
