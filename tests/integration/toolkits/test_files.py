import os

import pytest

from codetools import create_code_tools
from codetools.errors import DefinitionError
from codetools.toolkits.files import files_toolkit
from support.calling import call, failure

UNATTENDED = {name: {"needs_approval": False} for name in ("write", "delete")}


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "root").mkdir()
    (outside := tmp_path / "root-other").mkdir()
    (outside / "secret").write_text("pen")
    (root / "notes.txt").write_text("one\r\nRed Pen", "utf-16")
    links = {
        "inner": "notes.txt",
        "file": outside / "secret",
        "folder": outside,
        "new": outside / "new",
        "loop": "loop",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    return root


def test_files_are_listed_searched_read_written_and_deleted(root):
    tools = files_toolkit(root, settings=UNATTENDED).tools
    assert call(tools["write"], path="a/b.bin", content=b"\xffpen") == 4
    assert call(tools["read_bytes"], path="a/b.bin") == b"\xffpen"
    assert [each["path"] for each in call(tools["list_files"])] == ["inner", "notes.txt", "a/b.bin"]
    assert call(tools["list_files"], pattern="**/*.bin") == [{"path": "a/b.bin", "size": 4}]
    call(tools["delete"], path="inner")
    assert call(tools["search"], text="pen") == [{"path": "notes.txt", "line": 2, "text": "Red Pen"}]


def test_changes_need_approval(root):
    tools = files_toolkit(root).tools
    assert failure(tools["write"], path="notes.txt", content="").kind == "denied"
    assert failure(tools["delete"], path="notes.txt").kind == "denied"
    assert call(tools["read"], path="inner") == "one\nRed Pen"


@pytest.mark.parametrize(
    "path", ["../root-other/secret", "{}-other/secret", "file", "folder/secret", "new", "loop/../folder/secret", ".."]
)
def test_no_path_leads_out(root, path):
    tools, path = files_toolkit(root, settings=UNATTENDED).tools, path.format(root)
    assert failure(tools["read"], path=path).kind == "denied"
    assert failure(tools["list_files"], folder=path).kind == "denied"
    assert failure(tools["write"], path=path, content="x").kind == "denied"
    assert failure(tools["delete"], path=path).kind == "denied"
    assert [each.read_text() for each in root.with_name("root-other").iterdir()] == ["pen"]


def test_a_write_keeps_the_mode_and_does_not_pass_through_a_hard_link(root):
    (secret := root.with_name("root-other") / "secret").chmod(0o600)
    (root / "twin").hardlink_to(secret)
    call(files_toolkit(root, settings=UNATTENDED).tools["write"], path="twin", content="new")
    assert (secret.read_text(), (root / "twin").stat().st_mode & 0o777) == ("pen", 0o600)


@pytest.mark.parametrize(
    ("path", "words"),
    [("absent", "No such file"), ("pipe", "not a regular"), ("notes.txt", "over the limit"), ("a\0", "embedded null")],
)
def test_a_failure_gives_its_cause_and_not_the_root(root, path, words):
    os.mkfifo(root / "pipe")
    message = str(failure(files_toolkit(root, max_bytes=5).tools["read"], path=path))
    assert words in message
    assert str(root) not in message


def test_a_missing_root_and_too_many_results_are_errors(root):
    with pytest.raises(DefinitionError, match="not a folder"):
        files_toolkit(root / "absent")
    assert "narrow" in str(failure(files_toolkit(root, max_results=1).tools["list_files"]))


@pytest.mark.parametrize("pattern", ["b/*.csv", "./b/*", "a/b/*.csv", "*.csv"])
def test_a_pattern_may_start_at_the_folder_or_at_the_root(root, pattern):
    tools = files_toolkit(root, settings=UNATTENDED).tools
    assert "names a folder" in str(failure(tools["write"], path="a/", content=""))
    call(tools["write"], path="a/b/c.csv", content="")
    assert call(tools["list_files"], folder="a", pattern=pattern) == [{"path": "a/b/c.csv", "size": 0}]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"root": None}, "not a folder"),
        ({"root": "~no-such-user/notes"}, "not a folder"),
        ({"max_results": 1e3}, "whole number"),
        ({"max_bytes": -1}, "1 or more"),
        ({"settings": {"needs_approval": False}}, "settings by tool"),
    ],
)
def test_a_bad_option_is_reported_at_once(root, options, words):
    with pytest.raises(DefinitionError, match=words):
        files_toolkit(**{"root": root} | options)


def test_a_search_names_the_files_that_it_skipped_text_first(tmp_path):
    for name in [*(f"{n}.png" for n in range(6)), "people.csv"]:
        (tmp_path / name).write_bytes("Zoë,Oslo".encode("cp1252"))
    (tmp_path / "a.txt").write_text("Oslo")
    result = create_code_tools([files_toolkit(tmp_path)]).execute_sync("len(await tools.files.search('oslo'))")
    assert result.value == 1 and "people.csv, 0.png, 1.png, 2.png, 3.png and 2 more" in result.text
