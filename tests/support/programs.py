"""Find the outside programs that a test needs."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "codetools-tests"

LIBRARIES = "PIL dateutil docx openpyxl plotly scipy seaborn sklearn statsmodels".split()  # that scripts can have


def need(name: str) -> str:
    """The path of a program. Without it the test is skipped, or fails under CODETOOLS_REQUIRE_PROGRAMS=1."""
    # Debian keeps database servers off an ordinary user's PATH.
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    places = [str(CACHE / "programs" / "bin"), os.environ.get("PATH", os.defpath), "/usr/sbin", *map(str, postgres)]
    return shutil.which(name, path=os.pathsep.join(places)) or unavailable(f"{name} is not installed")


def unavailable(reason: str) -> NoReturn:
    """Skip the test, unless this run must not skip."""
    if os.environ.get("CODETOOLS_REQUIRE_PROGRAMS") == "1":
        pytest.fail(f"{reason}, and CODETOOLS_REQUIRE_PROGRAMS=1 forbids skipping", pytrace=False)
    pytest.skip(reason)
