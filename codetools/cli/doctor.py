"""Start a real worker, try each of the sandbox's protections in it, and say which held.

The exit status is 1 if any is missing.
"""

import argparse
import platform
import sys

from codetools.api.create import create_code_tools
from codetools.cli import options
from codetools.cli.terminal import Output, complain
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
        "macOS and Windows do not enforce a limit on address space",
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    output = Output(sys.stdout)
    logger.disabled = True  # its warning would repeat this report
    with create_code_tools({}) as tools:
        try:
            held = tools.isolation()
        except RuntimeError as error:
            complain(str(error))
            held = set()
    machine = f"Python {platform.python_version()} on {platform.system()} {platform.release()} ({platform.machine()})"
    rows = {
        name: {"held": name in held, "gives": gives, "missing_because": None if name in held else why}
        for name, (gives, why) in _ABOUT.items()
    }
    if arguments.json:
        output.json({"ok": held >= PROTECTIONS, "machine": machine, "protections": rows})
    else:
        output.say(machine, "bold")
        for name, (gives, why) in _ABOUT.items():
            output.say(*(("held     ", "green") if name in held else ("MISSING  ", "red")), end="")
            output.say(f"{name:<14}{gives}" + ("" if name in held else f"\n{'':<23}Likely cause: {why}."))
    return 0 if held >= PROTECTIONS else 1
