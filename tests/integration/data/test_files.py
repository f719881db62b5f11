"""Uploads are read by name, and the files that a script writes come back as artifacts."""

import ast
import contextlib
import io

import pytest

from codetools import Limits, Tool, create_code_tools
from support.serving import command

UPLOADS = {"a.txt": b"one\r\ntwo\nthr\xc3\xa9e", "b.csv": b"x,y\n1,2\n"}
AS_ON_A_DISK = r"""
open("a.txt").read()
list(open("./a.txt", newline=""))
open("a.txt", encoding="latin-1").readlines()
open("a.txt", encoding="ascii").read()
open("a.txt", encoding="ascii", errors="replace").read()
f = open("a.txt", "rb"); f.seek(-3, 2), f.read(), f.tell(), f.name, f.mode, f.readable(), f.writable()
f = open("a.txt", "rb", 0); f.seek(99), f.read(2), f.seek(1), f.read(2), f.seek(-9, 1)
f = open("a.txt", encoding="utf-8"); f.readline(), f.newlines, f.encoding, f.mode, repr(f)
f = open("a.txt"); f.close(); f.read()
open("a.txt").write("x")
open("a.txt", "a").read()
open("a.txt", "a").write("more")
f = open("a.txt", "a+"); f.seek(0); f.write("!"); f.seek(0); f.read()
f = open("a.txt", "r+b"); f.write(b"ONE"); f.truncate(30), f.tell(), f.read(), f.mode
f = open("a.txt", "w+b"); f.seek(3); f.write(b"x"); f.seek(0); f.read(), f.mode
f = open("new.txt", "w"); f.write("left open"); open("new.txt").read()
f = open("new.txt", "w", 1); print("a", 1, file=f); open("new.txt").read()
open("new.txt", "x", encoding="utf-16", newline="\r\n").write("é\n")
open("empty", "wb").close()
open("a.txt", "x")
open("none.txt")
open("none.txt", "r+")
open("folder/new.txt", "w")
open("a.txt", "rw")
open("a.txt", "rbt")
open("a.txt", "rb", encoding="utf-8")
open("a.txt", "r", 0)
open("a\0")
open("")
open(None)
open("new.txt", "w").write(b"x")
import csv; list(csv.DictReader(open("b.csv")))
import json; json.dump({"a": 1}, f := open("o.json", "w")); f.close(); json.load(open("o.json"))
""".strip().splitlines()


def written(result):
    return {each.name: each.data for each in result.artifacts}


@pytest.fixture(scope="module")
def tools():
    with create_code_tools([]) as tools:
        yield tools


@pytest.mark.parametrize("line", AS_ON_A_DISK)
def test_open_does_what_it_does_on_a_disk(tools, line, tmp_path, monkeypatch):
    *before, last = map(ast.unparse, ast.parse(line).body)
    body = "; ".join([*before, f"print(repr({last}))"])
    code = f"try:\n    {body}\nexcept Exception as error:\n    print(type(error).__name__)"
    monkeypatch.chdir(tmp_path)
    for name, data in UPLOADS.items():
        (tmp_path / name).write_bytes(data)
    with contextlib.redirect_stdout(io.StringIO()) as outside:
        exec(code, names := {})
    names.clear()
    result = tools.execute_sync(code, files=UPLOADS)
    assert (result.error, result.stdout) == (None, outside.getvalue())
    on_disk = {each.name: each.read_bytes() for each in tmp_path.iterdir()}
    assert written(result) == dict(on_disk.items() - UPLOADS.items())


@pytest.mark.parametrize("reuse", [False, True])
def test_only_a_run_that_is_given_files_has_open(reuse):
    with create_code_tools([], reuse_workers=reuse) as tools:
        assert tools.execute_sync("open('a.txt').read(3)", files=UPLOADS).value == "one"
        assert tools.execute_sync("open('a.txt')").error.kind == "validation"
        assert "Forbidden identifier: open" in tools.execute_sync("if 0: open = 1\nopen('a.txt')").text
        assert "the script has no files" in tools.execute_sync("open('a.txt')", files={}).text


def test_the_model_is_told_what_was_written_and_what_can_be_read(tools):
    result = tools.execute_sync("open('r.csv', 'w').write('a,b')\nopen('data/b.csv')", files=UPLOADS)
    assert [(each.name, each.mime_type) for each in result.artifacts] == [("r.csv", "text/csv")]
    assert "r.csv (3 bytes)" in result.text and "files are 'a.txt', 'b.csv', 'r.csv'" in result.text


def test_a_file_that_is_written_and_returned_is_one_artifact(tools):
    code = "open('r', 'w').write('x')\n{'type': 'file', 'name': 'r', 'mime_type': 'text/plain', 'data': 'x'}"
    assert [each.name for each in tools.execute_sync(code, files={}).artifacts] == ["r"]


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("open('a', 'wb').write(bytes(2 * 2**20))", "max_transfer_mb"),
        ("f = open('a', 'wb')\nwhile True: f.write(bytes(2**20))", "memory_mb"),
        ("for n in range(1001): open(str(n), 'w')", "at most 1,000 files"),
    ],
)
def test_files_are_within_the_limits(code, limit):
    result = create_code_tools([], limits=Limits(max_transfer_mb=1, memory_mb=64)).execute_sync(code, files={})
    assert (result.error.kind, result.artifacts) == ("limit", []) and limit in result.text


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([b"x"], "make it a dict"),
        ({"a": "text"}, "Give its bytes"),
        *(({name: b""}, "with no folder") for name in ("../a", "a/b", "..", "", "a\nb", 1)),
        ({"a": bytes(2**19), "b": bytes(2**20)}, "max_transfer_mb"),
    ],
)
def test_bad_files_are_refused_before_anything_runs(files, words):
    tools = create_code_tools([], limits=Limits(max_transfer_mb=1))
    with pytest.raises((TypeError, ValueError), match=words):
        tools.execute_sync("1", files=files)
    with pytest.raises((TypeError, ValueError), match=words):
        tools.session(files=files)


def test_a_retry_a_resume_and_a_key_all_keep_the_files(tmp_path):
    def host():
        return create_code_tools([Tool(lambda: 1, name="send", needs_approval=True)], store=tmp_path / "runs.db")

    failed = host().execute_sync("1 / 0", files=UPLOADS)
    code = "f = open('b.csv', 'a')\nf.write('3,')\nf.write(str(await tools.send()))"
    paused = host().execute_sync(code, retry_of=failed.run_id)
    done = host().resume_sync(paused.run_id, {paused.pending[0].id: True})
    assert written(done) == written(host().runs.get(done.run_id)) == {"b.csv": b"x,y\n1,2\n3,1"}
    ids = [host().execute_sync("1", idempotency_key="k", files={"a": data}).run_id for data in (b"1", b"1", b"2")]
    assert ids[0] == ids[1] != ids[2]


def test_files_last_in_a_stored_session_whichever_host_runs_it(tmp_path):
    def chat(**options):
        return create_code_tools([], store=tmp_path / "runs.db").session(id="chat", **options)

    first = chat(files=UPLOADS)
    assert written(first.execute_sync("open('b.csv', 'a').write('3,4')")) == {"b.csv": b"x,y\n1,2\n3,4"}
    assert "late.txt" not in first["execute_tools"].description
    chat().add_file("late.txt", b"early")
    assert "'b.csv' (8 bytes), 'late.txt' (5 bytes)" in first["execute_tools"].description
    assert first.execute_sync("seen = open('late.txt').read()\nseen").value == "early"
    chat().add_file("late.txt", b"late")
    result = chat(files=UPLOADS).execute_sync("seen, open('late.txt').read(), open('b.csv').read()[-3:]")
    assert (result.value, result.artifacts, result.notes) == (("early", "late", "3,4"), [], [])


def test_an_upload_outlasts_a_script_that_is_stopped():
    with create_code_tools([], limits=Limits(max_transfer_mb=1)).session() as chat:
        assert chat.execute_sync("open('a')").error.kind == "validation"
        chat.add_file("a", b"kept")
        assert chat.execute_sync("open('a', 'wb').write(bytes(2**21))").error.kind == "limit"
        assert chat.execute_sync("open('a').read()").value == "kept"
        with pytest.raises(ValueError, match="max_transfer_mb"):
            chat.add_file("b", bytes(2**20))


def test_run_brings_files_by_their_names(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("text")
    (tmp_path / "script.py").write_text("open('b.txt', 'w').write(open('a.txt').read().upper())")
    assert command(tmp_path, "run", "script.py", "--file", "in/a.txt", "--artifacts", "out").returncode == 0
    assert (tmp_path / "out/b.txt").read_text() == "TEXT"
    assert "Cannot read in" in command(tmp_path, "run", "script.py", "--file", "in").stderr
    assert "Two files" in command(tmp_path, "run", "script.py", "--file", "in/a.txt", "--file", "a.txt").stderr
