"""The sandbox's processes start, stop and die in the open, on every platform and under every kind of host."""

import ctypes
import socket
import subprocess
import sys

import pytest

from codetools import Limits, create_code_tools
from codetools_sandbox.host import launcher, pool
from security import walls
from security.walls import CAN_FORK
from support.processes import eventually, is_alive

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")
needs_fork = pytest.mark.skipif(not CAN_FORK, reason="there is no fork server here")
every_launcher = pytest.mark.parametrize("forks", [True, False][not CAN_FORK :])
FAULT = "def fault(*_): raise LookupError('planted')\n"


def host(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    return done.stdout.split()


@every_launcher
@pytest.mark.parametrize(
    ("prelude", "words"),
    [
        ("import planted", "could not start: ModuleNotFoundError: No module named 'planted'"),
        ("import os; os._exit(7)", "could not start: it exited with code 7"),
        (f"{FAULT}server.Confinement.lock_worker = fault", "failed: LookupError: planted"),
        (f"{FAULT}server.Interpreter._conclude = fault", "failed: LookupError: planted"),
        ("import os\nserver.Confinement.limit = lambda *_: os._exit(9)", "died: it exited with code 9"),
    ],
    ids=["import", "exit at the start", "confinement", "script", "exit"],
)
def test_a_worker_that_dies_says_why(forks, prelude, words):
    with walls.wrapper(prelude, forks=forks) as tools:
        result = tools.execute_sync("1")
    assert (result.error.kind, words in result.text) == ("crash", True), result.text


@needs_fork
@every_launcher
def test_a_worker_that_is_ended_by_a_signal_names_it(forks):
    with walls.wrapper(
        "import ctypes\nserver.Confinement.limit = lambda *_: ctypes.string_at(0)", forks=forks
    ) as tools:
        assert "SIGSEGV" in tools.execute_sync("1").error.message


@needs_fork
def test_a_fork_server_that_fails_says_why():
    with walls.wrapper(f"{FAULT}server._fork = fault") as tools:
        assert "LookupError: planted" in tools.execute_sync("1").error.message
    with walls.wrapper("import os\ndef fork(): raise BlockingIOError(11, 'planted')\nos.fork = fork") as tools:
        assert "planted" in tools.execute_sync("1").error.message


def test_a_python_that_has_not_been_audited_runs_no_script(monkeypatch):
    monkeypatch.setattr(launcher, "AUDITED", ((3, 1), (3, 2)))
    with walls.wrapper("") as tools:
        assert "audited on CPython 3.1 to 3.2, and this is cpython 3.1" in tools.execute_sync("1").text


@needs_fork
def test_where_a_socket_in_flight_can_be_lost_it_stays_open_until_the_server_has_it(monkeypatch, tmp_path):
    monkeypatch.setattr(launcher, "_NEEDS_ACKNOWLEDGEMENT", True)
    server = launcher.ForkServer(f"import time; time.sleep(0.2); open({str(tmp_path / 'up')!r}, 'w').close()")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        server.launch(theirs)
        assert (tmp_path / "up").exists()
        server.close()
    with walls.wrapper("") as tools, walls.wrapper("import planted") as broken:
        assert [tools.execute_sync("1").value for _ in range(8)] == [1] * 8
        assert "No module named 'planted'" in broken.execute_sync("1").text


@needs_fork
def test_a_dead_fork_server_does_not_kill_a_host_that_has_sigpipe_at_its_default():
    program = """
import signal, socket
from codetools_sandbox.host.launcher import ForkServer
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
server, (ours, theirs) = ForkServer("import os; os._exit(3)"), socket.socketpair()
try:
    while True: server.launch(theirs)
except ConnectionError:
    try: server.launch(theirs)
    except ConnectionError: print("survived")
"""
    assert host(program) == ["survived"]


def test_a_wrapper_for_each_request_keeps_its_processes_and_they_stop_after_the_last():
    program = """
import sys, time
from codetools import create_code_tools
from codetools_sandbox.host import pool
launchers = set()
pool.LINGER_SECONDS = 60
for n in range(6):
    with create_code_tools({}) as tools:
        assert tools.execute_sync("1").ok
        launchers.add(pool.shared._launcher)
        pool.LINGER_SECONDS = 0.1 if n == 5 else 60
while pool.shared._launcher:
    time.sleep(0.01)
print(len(launchers))
"""
    assert host(program) == ["2"]


def test_closing_a_wrapper_lets_a_running_script_finish_and_then_stops_the_processes(tmp_path):
    program = f"""
from codetools import create_code_tools
from codetools_sandbox.host import pool
def leave() -> None:
    tools.close()
tools = create_code_tools([leave], store={str(tmp_path / "runs.db")!r})
print(tools.execute_sync("await tools.leave()\\nawait tools.leave()\\n'finished'").value, pool.shared._launcher)
"""
    assert host(program) == ["finished", "None"]


@pytest.mark.skipif(UNDER_WINE, reason="Wine neither tells another process's CPU time nor enforces a job's limit")
def test_cpu_time_is_bounded_and_waiting_is_not_counted():
    tools = create_code_tools({}, limits=Limits(cpu_seconds=0.5, wall_seconds=60))
    assert "Limits(cpu_seconds=" in tools.execute_sync("while True: pass").text
    assert tools.execute_sync("import time\ntime.sleep(1)\n1").value == 1


def test_memory_is_bounded_exactly_where_isolation_says_so():
    tools = create_code_tools({}, limits=Limits(memory_mb=50))
    assert tools.execute_sync("len(bytes(200 * 2**20))").ok == ("rlimits" not in tools.isolation())


@pytest.mark.skipif(sys.platform != "win32", reason="tests/unit/wrapper/test_hosts.py shows it for a fork server")
def test_on_windows_a_busy_worker_ends_with_its_host():
    import _winapi

    program = """
from codetools import Limits, create_code_tools
from codetools_sandbox.host import pool
tell = lambda event: event.kind == "output" and print(next(iter(pool.shared._taken)).pid, flush=True)
create_code_tools({}, limits=Limits(cpu_seconds=100), on_event=tell).execute_sync("print()\\nwhile True: pass")
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        worker = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, int(process.stdout.readline()))
        assert _winapi.WaitForSingleObject(worker, 0) == _winapi.WAIT_TIMEOUT
        process.kill()
    assert _winapi.WaitForSingleObject(worker, 20_000) == _winapi.WAIT_OBJECT_0


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for the worker in /proc")
def test_a_kept_worker_ends_when_idle_even_if_it_was_woken_for_nothing():
    pids = []

    def note() -> None:
        pids.extend(worker.pid for worker in pool.busy)

    with walls.wrapper("server._KEPT_SECONDS = 1", [note], reuse_workers=True) as tools:
        assert tools.execute_sync("await tools.note()").ok and not tools.execute_sync("").ok
        assert eventually(lambda: not is_alive(pids[0]))
