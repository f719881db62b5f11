"""Runs programs in environments of their own, for libraries that are large or whose versions clash with the tests'."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_with(packages: str, *words: object) -> str:
    """Run Python with codetools and these packages installed, and return what it printed. It needs a package index."""
    uv = [sys.executable, "-m", "uv", "--system-certs", "--quiet", "run", "--isolated", "--no-project"]
    uv += ["--python", sys.executable, "--with-editable", ROOT, *(f"--with={each}" for each in packages.split())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "examples"), str(ROOT / "tests")])}
    done = subprocess.run([*uv, "python", *map(str, words)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout
