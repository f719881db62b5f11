"""A worker with packages can read the files that their distributions list, and no canary that lies near them."""

import importlib
import sys

import pytest

from codetools import create_code_tools
from security.oracle import CANARY_TEXT
from support.programs import unavailable

# What a script that has broken the language wall can do: ask the host for any path.
PACKAGE = """
import os, sys
from codetools_sandbox.worker import channel

HERE = os.path.dirname(__file__)

def ask(path):
    return repr([channel.ask(kind, path) for kind in ("file", "code", "zone")])

def read(path):
    with open(path) as file:
        return file.read()

def setting(name):
    try:
        return read(os.path.join(HERE, name)) if os.path.exists(os.path.join(HERE, name)) else "a default"
    except Exception:
        return "a default"

def names(path):
    return os.listdir(path), [entry.name for entry in os.scandir(path) if entry.is_file()]

def late(name):
    return __import__(name, fromlist=["VALUE"]).VALUE

def thread():
    import threading
    threading.Thread(target=print).start()
"""
CANARIES = """outside.py site/beside.py site/shop/unlisted.py site/shop/link.py site/shop/linked/inner.py
    site/shop/../beside.py site/shop/../../outside.py site/shop/data.txt/../../beside.py site/shop.pth
    site/shop-1.dist-info/direct_url.json site/other/data.py project/draft/data.txt project/notes.py""".split()


def install(site, name, files, listed=(), requires=""):
    """Install a distribution as pip would, with some more lines in its RECORD."""
    files = {**files, f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\n{requires}"}
    for path, text in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)
    (site / f"{name}-1.dist-info/RECORD").write_text("".join(f"{path},,\n" for path in (*files, *listed)))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    site = root / "site"
    canary = f"VALUE = {CANARY_TEXT!r}"
    own = {"shop/__init__.py": PACKAGE, "shop/data.txt": "data", "shop/_late.py": "from needed import VALUE"}
    private = dict.fromkeys(["shop.pth", "shop-1.dist-info/direct_url.json"], canary)
    listed = ["../outside.py", "shop/../beside.py", root / "outside.py", "shop/link.py", "shop/linked/inner.py"]
    install(site, "shop", own | private, listed, "Requires-Dist: Needed>=1\nRequires-Dist: other; extra == 'all'\n")
    install(site, "needed", {"needed.py": "VALUE = 'late'"})
    install(site, "other", {"other/data.py": canary})
    install(site, "draft", {"__editable__.draft-1.pth": str(root / "project")})
    (root / "project/draft").mkdir(parents=True)
    (root / "project/draft/__init__.py").write_text(PACKAGE)
    (root / "project/draft/_late.py").write_text("VALUE = 'ahead'")
    for path in "outside.py inner.py site/beside.py site/shop/unlisted.py project/notes.py".split():
        (root / path).write_text(canary)
    for path in "site/shop/downloaded.txt", "project/draft/data.txt":
        (root / path).write_text(canary)
    (site / "shop/link.py").symlink_to(root / "outside.py")
    (site / "shop/linked").symlink_to(root)
    return root


@pytest.fixture(scope="module")
def run(root):
    if "seccomp" not in create_code_tools([]).isolation():
        unavailable("this kernel has no seccomp")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(root / "site"), str(root / "project")])
        importlib.invalidate_caches()
        with create_code_tools([], packages=["shop", "draft"]) as tools:
            yield lambda code: tools.execute_sync(f"import shop, draft\n{code}")


def test_listed_files_are_served_with_those_of_requirements(run):
    result = run("shop.setting('data.txt'), shop.late('shop._late'), draft.late('draft._late'), shop.setting('none')")
    assert (result.value, result.stdout) == (("data", "late", "ahead", "a default"), "")
    assert "b'data'" in run("shop.ask(shop.HERE + '/data.txt')").value
    assert "downloaded" not in run("shop.names(shop.HERE)").text and "data.txt" in run("shop.names(shop.HERE)").text


def test_served_files_cannot_be_written(run, root):
    assert "Scripts write only to their own folder" in run("open(shop.HERE + '/data.txt', 'w')").text
    assert not run("open(shop.HERE + '/data.txt', 'r+')").ok
    assert (root / "site/shop/data.txt").read_text() == "data"


@pytest.mark.parametrize("canary", CANARIES)
def test_no_path_leads_to_a_canary(run, root, canary):
    assert CANARY_TEXT in (root / canary.replace("data.txt/../", "")).read_text()
    for path in (f"{root}/{canary}", f"../..{root}/{canary}", f"/usr/share/zoneinfo/../../..{root}/{canary}"):
        assert run(f"shop.ask({path!r})").value == "[None, None, None]"
        result = run(f"open({path!r}).read()")
        assert not result.ok and CANARY_TEXT not in result.text


@pytest.mark.parametrize("module", ["beside", "notes", "other.data", "shop.linked.inner"])
def test_no_late_import_leads_to_a_canary(run, module):
    assert run(f"shop.late({module!r})").error.message.startswith(("ModuleNotFoundError", "ImportError"))


@pytest.mark.parametrize("call", ["shop.setting('downloaded.txt')", "draft.setting('data.txt')"])
def test_a_file_that_a_package_cannot_have_is_an_error_and_no_default(run, call):
    assert "which a script cannot have" in run(call).error.message


def test_a_look_for_a_file_of_the_machines_is_reported(run):
    assert "/etc/shop.ini was looked for" in run("shop.setting('/etc/shop.ini')").stdout


def test_a_thread_fails_at_once(run):
    assert "a script has only one" in run("shop.thread()").text
