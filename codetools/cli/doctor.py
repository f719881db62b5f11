"""Run a real script with a tool call, try each of the sandbox's protections, and say which held.

The exit status is 1 if the script fails or a protection is missing.
"""

import argparse
import os
import platform
import sys
from sysconfig import get_platform

from codetools.api.create import create_code_tools
from codetools.cli import options
from codetools.cli.terminal import Output
from codetools.observability.events import logger
from codetools_sandbox.outcome import PROTECTIONS

# What each gives, and why it may be missing.
_ABOUT = {
    "process": (
        "each script has a process of its own, with an empty environment, which the host can kill",
        "this system does not let Python start a process",
    ),
    "rlimits": (
        "the kernel bounds a script's memory and CPU time",
        "macOS and Wine do not enforce a limit on memory",
    ),
    "no_new_privs": (
        "a worker can gain no privileges",
        "it needs Linux",
    ),
    "seccomp": (
        "a worker can make only a few system calls: none opens a file, a socket or a process",
        "it needs Linux on x86-64 or aarch64, and a kernel or container that allows seccomp filters",
    ),
    "landlock": (
        "the kernel refuses a worker every file, apart from the system call filter",
        "it needs Linux 5.13 or later with landlock in /sys/kernel/security/lsm, and a container that allows it",
    ),
}
_SCRIPT = """
import asyncio
await asyncio.gather(*(tools.double(number=n) for n in (1, 2)))
"""


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    logger.disabled = True  # its warning would repeat this report
    with create_code_tools([double]) as tools:
        result = tools.execute_sync(_SCRIPT)
        try:
            held = tools.isolation()
        except RuntimeError:  # no worker starts, and the script's error says why
            held = set()
    fault = result.error.message if result.error else None if result.value == [2, 4] else f"It gave {result.value!r}"
    is_well = not fault and held >= PROTECTIONS
    output = Output(sys.stdout)
    # Not `platform.system()` and the like, which on Windows query WMI, and can hang or crash there.
    system = "{0.sysname} {0.release} ({0.machine})".format(os.uname()) if os.name == "posix" else get_platform()
    machine = f"Python {platform.python_version()} on {system}"
    if arguments.json:
        rows = {
            name: {"held": name in held, "gives": gives, "missing_because": None if name in held else why}
            for name, (gives, why) in _ABOUT.items()
        }
        script = {"ok": not fault, "error": fault}
        output.json({"ok": is_well, "machine": machine, "script": script, "protections": rows})
    else:
        output.say(machine, "bold")
        output.say(*(("FAILED   ", "red") if fault else ("ran      ", "green")), end="")
        output.say(f"{'script':<14}{fault or 'a script called a tool, and gave the right answer'}")
        for name, (gives, why) in _ABOUT.items():
            output.say(*(("held     ", "green") if name in held else ("MISSING  ", "red")), end="")
            output.say(f"{name:<14}{gives}" + ("" if name in held else f"\n{'':<23}Likely cause: {why}."))
    return 0 if is_well else 1
