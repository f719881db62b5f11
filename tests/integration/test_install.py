"""What a user gets: the package installed outside the checkout, with no extra. This needs a package index."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UV = [sys.executable, "-m", "uv", "--system-certs", "--quiet"]
SDKS = "agents anthropic fastmcp google.genai httpx langchain_core mcp numpy openai opentelemetry pydantic_ai starlette"


def run(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_DIR"))}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for name in ("codetools", "sandbox"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=repository)  # by way of the sdist
    [built] = folder.glob("*.whl")
    return built


def test_the_wheel_holds_both_packages_whole_and_nothing_else(wheel, repository):
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    packages = repository / "codetools", repository / "sandbox" / "codetools_sandbox"
    assert held == {
        path.relative_to(each.parent).as_posix() for each in packages for path in each.rglob("*") if path.is_file()
    }
    assert held >= {"codetools/py.typed", "codetools_sandbox/py.typed", "codetools/service/console/index.html"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_in_a_fresh_environment(source, request, repository, tmp_path):
    requirement = request.getfixturevalue("wheel") if source == "wheel" else f"git+{repository.as_uri()}"
    programs = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(*UV, "pip", "install", "--python", "venv", requirement, cwd=tmp_path)

    assert "Code validation failed" in run(programs / "codetools", "demo", cwd=tmp_path)
    where = "import codetools, codetools_sandbox; print(codetools.__file__); print(codetools_sandbox.__file__)"
    places = run(programs / "python", "-c", where, cwd=tmp_path).splitlines()
    assert [Path(place).is_relative_to(tmp_path / "venv") for place in places] == [True, True]
    installed = json.loads(run(*UV, "pip", "list", "--python", "venv", "--format", "json", cwd=tmp_path))
    assert not {each["name"].replace("-", "_") for each in installed} & set(SDKS.split())


def test_no_sdk_is_imported_even_where_all_are_installed(tmp_path):
    program = "import sys, codetools; codetools.create_code_tools([]).execute_sync('1'); print(*sys.modules)"
    imported = set(run(sys.executable, "-c", program, cwd=tmp_path).split())
    assert "codetools" in imported
    assert not imported & set(SDKS.split())
