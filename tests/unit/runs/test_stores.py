"""One contract for the three stores, then what only the two databases, or only one store, must do."""

import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from codetools.runs.stores import MemoryStore, StoreError, open_store

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

durable = pytest.mark.parametrize("where", ["sqlite", "postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("where", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("where", ["postgres"], indirect=True)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def where(request, tmp_path):
    if request.param == "memory":
        return MemoryStore()
    if request.param == "sqlite":
        return str(tmp_path / "runs.db")
    server, schema = request.getfixturevalue("postgres_url"), f"store_{uuid.uuid4().hex}"
    tamper(server, f"CREATE SCHEMA {schema}")
    return f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}&application_name={schema}"


@pytest.fixture
def store(where):
    with closing(open_store(where)) as opened:
        yield opened


def tamper(where, statement):
    """Runs SQL behind the store's back."""
    with closing(psycopg.connect(where) if "://" in where else sqlite3.connect(where)) as connection:
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
        return rows


def put(store, run_id, status="finished", entries=(b"entry",)):
    claim = store.claim(run_id)
    claim.append(entries, status)
    claim.release()


def ids(store, **options):
    return [run.run_id for run in store.runs(**options)]


def claim_soon(store, run_id):
    """A server learns of its client's death a moment after the client's parent does."""
    deadline = time.monotonic() + 20
    while (claim := store.claim(run_id)) is None and time.monotonic() < deadline:
        time.sleep(0.01)
    return claim


@contextmanager
def process(where, program):
    """A second process with `store` open. It is killed on the way out."""
    head = "import os, sys\nfrom codetools.runs.stores import open_store\nstore = open_store(sys.argv[1])\n"
    command = [sys.executable, "-u", "-c", head + program, where]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def in_forks(work, count=1):
    children = [multiprocessing.get_context("fork").Process(target=work, daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    return [child.exitcode for child in children]


# Every store


def test_entries_come_back_in_order_across_claims(store):
    entries = [b"", bytes(range(256)), b"x" * 2**20]
    put(store, "run", "paused", entries)
    put(store, "run", "finished", [b"last"])
    assert store.read("run") == [*entries, b"last"]


def test_a_run_exists_from_its_first_append(store):
    claim = store.claim("run")
    assert store.read("run") is None
    claim.append([], "running")
    assert store.read("run") == []


@pytest.mark.parametrize("run_id", ["", "a\0b", "\ud800", "x" * 5000], ids=["empty", "nul", "surrogate", "long"])
def test_an_id_that_cannot_be_stored_is_unknown(store, run_id):
    assert store.read(run_id) is None
    with pytest.raises(ValueError, match="printable"):
        put(store, run_id)


def test_a_refused_append_leaves_nothing(store):
    claim = store.claim("run")
    with pytest.raises(TypeError, match="bytes"):
        claim.append([b"good", "bad"], "running")
    with pytest.raises(ValueError, match="running, paused, finished"):
        claim.append([b"good"], "done")
    assert store.read("run") is None


def test_one_thread_of_many_gets_the_claim_and_another_can_release_it(store, where):
    with closing(open_store(where)) as second, ThreadPoolExecutor(8) as pool:
        [claim] = filter(None, pool.map(lambda each: each.claim("run"), [store, second] * 16))
        claim.release()
        assert store.claim("run")


def test_a_released_claim_neither_writes_nor_frees_its_successor(store):
    old = store.claim("run")
    old.release()
    assert store.claim("run")
    old.release()
    assert store.claim("run") is None
    with pytest.raises(StoreError, match="released"):
        old.append([b"late"], "running")


def test_threads_keep_their_runs_apart(store):
    names = [f"run{number}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: put(store, name, entries=[name.encode()] * 3), names))
    assert [store.read(name) for name in names] == [[name.encode()] * 3 for name in names]


def test_runs_are_listed_newest_first(store):
    for run_id in "bca":
        put(store, run_id, "paused")
    put(store, "b", "finished")
    assert (ids(store), ids(store, status="paused"), ids(store, limit=1)) == (["a", "c", "b"], ["a", "c"], ["a"])
    [run] = store.runs("finished")
    assert run.created < run.updated <= time.time()


def test_pruning_spares_young_unfinished_and_claimed_runs(store):
    for run_id, status in {"done": "finished", "paused": "paused", "dead": "running", "held": "paused"}.items():
        put(store, run_id, status)
    store.claim("held")
    assert [store.prune(3600, paused=True), store.prune(0), store.prune(0, paused=True)] == [0, 1, 2]
    assert (ids(store), store.read("done")) == (["held"], None)
    with pytest.raises(ValueError, match="0 or more"):
        store.prune(-1)


def test_closing_releases_claims_and_keeps_runs(store):
    store.claim("run").append([b"entry"], "paused")
    store.close()
    assert store.claim("run")
    assert store.read("run") == [b"entry"]


def test_a_forked_child_uses_the_store_but_not_its_parents_claim(store):
    claim = store.claim("parent")
    claim.append([b"before"], "running")

    def child():
        with pytest.raises(StoreError, match="parent process"):
            claim.append([b"child"], "running")
        claim.release()
        assert isinstance(store, MemoryStore) or store.claim("parent") is None
        put(store, "child")
        assert store.read("child") == [b"entry"]
        store.close()

    assert in_forks(child) == [0]
    claim.append([b"after"], "finished")
    assert store.read("parent") == [b"before", b"after"]


def test_forking_while_other_threads_write(store):
    with ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(put, store, f"run{number}") for number in range(150)]
        assert in_forks(lambda: put(store, f"child{os.getpid()}"), 4) == [0] * 4
    assert [write.exception() for write in writes] == [None] * 150


def test_hundreds_of_claims_take_a_few_descriptors(store):
    before = len(os.listdir("/dev/fd"))
    assert all(store.claim(f"run{number}") for number in range(600))
    assert len(os.listdir("/dev/fd")) - before <= 4


# Both databases


@durable
def test_a_killed_holder_frees_its_claim_though_its_fork_lives(store, where):
    program = """
store.claim("run").append([b"kept"], "running")
if os.fork() == 0:
    print("forked")
sys.stdin.read()
"""
    with process(where, program) as holder:
        assert holder.stdout.readline() == "forked\n"
        assert store.claim("run") is None
        assert store.prune(0, paused=True) == 0
        holder.kill()
        assert holder.wait() == -signal.SIGKILL
        assert claim_soon(store, "run")
        assert store.read("run") == [b"kept"]


@durable
def test_a_kill_loses_no_finished_append_and_leaves_no_half_of_one(store, where):
    program = """
claim = store.claim("run")
while True:
    claim.append([b"a" * 9000, b"b", b"c"], "running")
    os.write(1, b".")
"""
    with process(where, program) as writer:
        reported = writer.stdout.read(20)
        writer.kill()
        reported += writer.stdout.read()
    assert claim_soon(store, "run")
    assert store.read("run") in [[b"a" * 9000, b"b", b"c"] * (len(reported) + extra) for extra in (0, 1)]


@durable
def test_processes_create_one_store_at_once_and_take_turns(where):
    start = multiprocessing.get_context("fork").Barrier(8)

    def count():
        start.wait()
        store = open_store(where)
        for _ in range(5):
            claim = claim_soon(store, "run")
            claim.append([b"%d" % len(store.read("run") or [])], "running")
            claim.release()

    assert in_forks(count, 8) == [0] * 8
    assert open_store(where).read("run") == [b"%d" % number for number in range(40)]


@durable
@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE codetools_entries SET body = checksum WHERE number = 1",
        "UPDATE codetools_entries SET number = 9 WHERE number = 0",
        "DELETE FROM codetools_entries WHERE number = 2",
        "DELETE FROM codetools_runs",
    ],
)
def test_a_damaged_run_is_refused(store, where, damage):
    put(store, "run", entries=[b"a", b"b", b"c"])
    tamper(where, damage)
    with pytest.raises(StoreError, match=r"Run run .* is damaged"):
        store.read("run")


@durable
def test_a_damaged_time_is_refused(store, where):
    put(store, "run", entries=[b"a"])
    tamper(where, "UPDATE codetools_runs SET updated = 1e300")
    with pytest.raises(StoreError, match="damaged"):
        store.runs()


@durable
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE codetools_format SET version = 4", "newer format 4.*Upgrade"),
        ("DROP TABLE codetools_format", "not a codetools store"),
        ("DROP TABLE codetools_entries", "damaged"),
    ],
)
def test_another_format_is_refused_on_opening(where, change, message):
    open_store(where).close()
    tamper(where, change)
    with pytest.raises(StoreError, match=message):
        open_store(where)


# SQLite


@on_sqlite
@pytest.mark.parametrize("kind", ["text", "one byte", "cut short", "overwritten", "foreign", "newer"])
def test_a_refused_file_is_left_untouched(where, tmp_path, kind):
    file = tmp_path / "runs.db"
    if kind == "foreign":
        tamper(where, "CREATE TABLE customers (name)")
    else:
        with closing(open_store(where)) as store:
            put(store, "run", entries=[b"x" * 500] * 100)
        whole = file.read_bytes()
        broken = {
            "text": b"name,total\n" * 99,
            "one byte": b"\n",
            "cut short": whole[:-8192],
            "overwritten": whole[:-8192] + b"\xff" * 8192,
        }
        if kind in broken:
            file.write_bytes(broken[kind])
        else:
            tamper(where, "UPDATE codetools_format SET version = 4")
    before = {path: (path.read_bytes(), path.stat().st_mode) for path in tmp_path.iterdir()}
    with pytest.raises(StoreError, match=r"runs\.db"):
        open_store(where)
    assert {path: (path.read_bytes(), path.stat().st_mode) for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("exists", [False, True])
def test_there_are_four_files_and_only_their_owner_reads_them(tmp_path, exists):
    if exists:
        (tmp_path / "runs.db").touch(0o644)
    with closing(open_store(f"sqlite:///{tmp_path}/runs.db")) as store:
        for number in range(20):
            put(store, f"run{number}")
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["runs.db", "runs.db-wal", "runs.db-shm", "runs.db-lock"], 0o600)


@on_sqlite
@pytest.mark.skipif(sys.platform != "linux", reason="needs open file description locks")
def test_a_claim_holds_through_a_symlink_and_a_read_of_the_lock_file(store, tmp_path):
    assert store.claim("run")
    (tmp_path / "runs.db-lock").read_bytes()
    (tmp_path / "link").symlink_to("runs.db")
    with process(str(tmp_path / "link"), "print(store.claim('run'))") as other:
        assert other.stdout.read() == "None\n"


@on_sqlite
@pytest.mark.parametrize("suffix", ["", "-lock"])
def test_an_append_fails_once_a_file_is_deleted(store, where, suffix):
    claim = store.claim("run")
    os.remove(where + suffix)
    with pytest.raises(StoreError, match="was deleted"):
        claim.append([b"entry"], "running")


# PostgreSQL


@on_postgres
def test_a_claim_whose_connection_was_lost_cannot_write(store, where):
    lost = store.claim("run")
    lost.append([b"first"], "running")
    tamper(
        where,
        """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
        WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()""",
    )
    with pytest.raises(StoreError, match="was lost"):
        lost.append([b"stale"], "running")
    successor = store.claim("run")
    with pytest.raises(StoreError, match="was lost"):
        lost.append([b"stale"], "running")
    lost.release()
    assert open_store(where).claim("run") is None
    successor.append([b"second"], "finished")
    assert store.read("run") == [b"first", b"second"]


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2", "hunter2/x", "hunter2%zz"])
def test_no_error_shows_the_password(tmp_path, password):
    for scheme in ("postgresql", "postgres", "mysql"):
        with pytest.raises(StoreError) as caught:
            open_store(f"{scheme}://me:{password}@/db?host={tmp_path}")
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


# Memory


def test_past_max_runs_only_finished_runs_that_nobody_holds_are_forgotten():
    store = MemoryStore(max_runs=3)
    store.claim("held").append([], "finished")
    put(store, "paused", "paused")
    put(store, "old")
    put(store, "new")
    assert ids(store) == ["new", "paused", "held"]
    for number in range(3):
        put(store, f"p{number}", "paused")
    assert ids(store) == ["p2", "p1", "p0", "paused", "held"]


def test_past_max_bytes_a_paused_run_stays_and_the_next_run_is_refused():
    store = MemoryStore(max_bytes=10_000)
    put(store, "paused", "paused", [b"x" * 4000])
    for run_id in "ab":
        put(store, run_id, entries=[b"x" * 4000])
    assert (ids(store), store.refusal(None)) == (["b", "paused"], None)
    put(store, "huge", "paused", [b"x" * 50_000])
    assert ids(store) == ["huge", "paused"]
    assert "max_bytes" in store.refusal(None)


# Opening


@pytest.mark.parametrize("place", ["redis://cache", "sqlite://runs.db", "", ":memory:", "dbname=runs", ".", 7])
def test_what_is_not_a_store_is_refused(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="a file's path"):
        open_store(place)
    assert list(tmp_path.iterdir()) == []


def test_drivers_load_on_need_and_a_missing_one_names_its_extra():
    program = """
import sys
from codetools.runs.stores import open_store
print(sorted({"sqlite3", "psycopg"} & set(sys.modules)))
sys.modules["psycopg"] = None
open_store("postgresql:///runs")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "pip install 'psycopg[binary]>=" in done.stderr
