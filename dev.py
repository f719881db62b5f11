"""Sets up .venv and runs one job in it, on a machine that has only Python.

python3 dev.py demo                the whole idea on a built-in shop
python3 dev.py test [PYTEST...]    the tests
python3 dev.py matrix [OPTION...]  the tests on each Python, at the lowest versions, and under Wine
python3 dev.py bench [OPTION...]   the race against Monty
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
UV = "uv>=0.11"  # the first with --system-certs
JOBS = {
    "demo": (".", ["-m", "codetools", "demo"]),
    "test": (".[test]", ["-m", "pytest", "-n", "auto", "--maxprocesses", "4"]),
    "matrix": (UV, [".ci/matrix.py"]),
    "bench": (".[bench]", ["benchmarks/race.py"]),
}


def install(requirement):
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + requirement.encode()).hexdigest()
    stamp = ROOT / ".venv" / f"installed-{digest[:16]}"
    if stamp.exists():
        return
    print(f"Installing {requirement} into .venv", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    uv = [PYTHON, "-m", "uv", "--system-certs", "pip", "install", "--quiet", "--python", PYTHON]
    # uv is far quicker with the extras, but it does not read pip's configuration, so pip is the fallback.
    words = ["--editable", requirement] if requirement.startswith(".") else [requirement]
    by_uv = "[" in requirement and not call(*pip, UV) and not call(*uv, *words)
    if not by_uv and call(*pip, *words):
        sys.exit("The installation failed; the messages above say why.")
    stamp.touch()


def call(*command):
    return subprocess.call(command, cwd=ROOT)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    if not (3, 11) <= sys.version_info[:2] <= (3, 15):
        sys.exit(f"codetools needs Python 3.11 to 3.15, and this is {sys.version.split()[0]}.")
    # Containers often set this, and uv installs no bytecode, so each Python that a test starts would compile it all.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    requirement, arguments = JOBS[sys.argv[1]]
    install(requirement)
    sys.exit(call(PYTHON, *arguments, *sys.argv[2:]))
