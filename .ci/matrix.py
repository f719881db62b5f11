"""Runs the tests in other environments, one after another. Start it with `python3 dev.py matrix`.

    3.11 ... 3.15   the unit and security tests on that Python
    lowest          the same and the providers' and service's tests, on 3.11 with every dependency at its floor
    frameworks      the agent frameworks' tests at their floors, which need newer providers than `lowest` has
    wine            the portable tests on Windows Python, in a venv, under Wine

Each environment is kept in .venv-matrix. Pythons come from conda-forge where micromamba is installed, and otherwise
from uv. `wine` needs micromamba and Wine, and before Wine 9 also mingw-w64's gcc.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv-matrix"
UV = [sys.executable, "-m", "uv", "--system-certs", "--quiet"]
RUNNERS = "gevent hypothesis jsonschema numpy pytest pytest-timeout pytest-xdist python-dotenv requests trio".split()

# Search by meaning is left to `dev.py test`: it needs a model, and onnxruntime has no wheel for every Python.
CORE = ["tests/unit", "tests/security", "--ignore=tests/unit/discovery/test_semantic.py"]
PROVIDERS = ["tests/integration/outbound/test_providers.py", "tests/integration/service/test_routes.py"]
FRAMEWORKS = ["langchain", "openai_agents", "pydantic_ai"]
# Much of the rest needs /proc, fork or signals, and under Wine every script takes a second to start.
PORTABLE = [
    "tests/integration/test_platforms.py",
    "tests/security/test_processes.py",
    "tests/unit/language/test_as_cpython.py",
]


class Target(NamedTuple):
    python: str
    tests: list[str]
    extras: str = "data,http,otel,postgres,service,sql"
    others: str = "opentelemetry-sdk"  # what the tests import beside `RUNNERS`
    resolution: str = "highest"


TARGETS = {
    **{version: Target(version, CORE) for version in ("3.11", "3.12", "3.13", "3.14", "3.15")},
    "lowest": Target(
        "3.11",
        [*CORE, *PROVIDERS, "-k", "not (openai_agents or pydantic_ai)"],
        "anthropic,data,gemini,http,openai,otel,postgres,service,sql",
        "fastapi openapi-pydantic opentelemetry-sdk",
        "lowest-direct",
    ),
    "frameworks": Target(
        "3.11",
        [f"tests/integration/{way}/test_{name}.py" for way in ("inbound", "outbound") for name in FRAMEWORKS],
        "langchain,openai-agents,pydantic-ai",
        "langchain langgraph",
        "lowest-direct",
    ),
    "wine": Target("3.12", PORTABLE, "otel,sql"),
}

# Rust's standard library takes its random bytes from this DLL, which Wine 8 lacks.
PROCESS_PRNG = """
unsigned char __stdcall SystemFunction036(void *, unsigned long);
__declspec(dllexport) int __stdcall ProcessPrng(void *data, unsigned long n) { return SystemFunction036(data, n); }
"""


def run(*words, **options):
    """Run a command, and raise if it fails. Python under Wine cannot write to a file, so it gets pipes."""
    command = list(map(str, words))
    if words[0] == "wine":
        command = ["bash", "-o", "pipefail", "-c", ': | "$@" 2>&1 | cat', "bash", *command]
    subprocess.run(command, cwd=ROOT, check=True, **options)


def conda_python(name, version, *options):
    if not (folder := HOME / name).exists():
        run("micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *options, f"python={version}")
    return folder


def install(target, *where):
    """Install the project first, so that what the tests need beside it cannot raise its dependencies."""
    project = ["--editable", f".[{target.extras}]"] if "--target" not in where else [f".[{target.extras}]"]
    run(*UV, "pip", "install", *where, "--resolution", target.resolution, *project)
    pins = HOME / "pins.txt"
    frozen = subprocess.check_output([*UV[:3], "pip", "freeze", *map(str, where[:2])], text=True).splitlines()
    pins.write_text("\n".join(line for line in frozen if "==" in line))
    run(*UV, "pip", "install", *where, "--constraint", pins, *RUNNERS, *target.others.split())


def native(name, target):
    """Return the command and the environment for the target's Python."""
    base = target.python
    if shutil.which("micromamba") and os.name != "nt":
        base = conda_python(f"python-{base}", base) / "bin/python"
    run(*UV, "venv", "--clear", "--python", base, venv := HOME / name)
    install(target, "--python", venv)
    return [venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")], os.environ


def under_wine(name, target):
    """Return the command and the environment for a venv of Windows Python."""
    base, venv, prefix = conda_python("python-windows", target.python, "--platform", "win-64"), HOME / name, HOME / "c"
    environment = os.environ | {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d",
        "WINEPATH": f"Z:{base};Z:{base}/Library/bin".replace("/", "\\"),
    }
    if not prefix.exists():
        run("wine", "winecfg", "-v", "win10", env=environment)
    if not (library := prefix / "drive_c/windows/system32/bcryptprimitives.dll").exists():
        run("x86_64-w64-mingw32-gcc", "-shared", "-o", library, "-xc", "-", input=PROCESS_PRNG.encode())
    run("wine", base / "python.exe", "-m", "venv", "--clear", "--without-pip", f"Z:{venv}", env=environment)
    platform = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", target.python]
    install(target, "--target", venv / "Lib/site-packages", *platform, "--reinstall-package", "llm-codetools")
    return ["wine", venv / "Scripts/python.exe"], environment


def passes(name, tests, corpus):
    target = TARGETS[name]
    try:
        python, environment = (under_wine if name == "wine" else native)(name, target)
        if corpus and "tests/unit" in target.tests:
            run(*python, "benchmarks/corpus.py", *corpus, env=environment)
        workers = [] if name == "wine" else ["-n", "auto", "--maxprocesses", "4"]
        run(*python, "-m", "pytest", "-q", *workers, *(tests or target.tests), env=environment)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="all of them, unless some are named")
    parser.add_argument("--tests", nargs="+", metavar="PATH", help="run these in place of each target's own")
    parser.add_argument("--corpus", nargs=1, metavar="JSONL", help="also run benchmarks/corpus.py on this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - TARGETS.keys():
        parser.error(f"no such target: {', '.join(unknown)}. Choose from {', '.join(TARGETS)}.")
    HOME.mkdir(exist_ok=True)
    outcomes = {}
    for name in arguments.targets or TARGETS:
        print(f"\n== {name}", flush=True)
        outcomes[name] = passes(name, arguments.tests, arguments.corpus)
    print(*(f"{name:<12}{'passed' if passed else 'FAILED'}" for name, passed in outcomes.items()), sep="\n")
    return 0 if all(outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
