"""Starts workers: through a fork server, or one interpreter each where there is no fork."""

import array
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from typing import Any

from codetools_sandbox.frames import ACKNOWLEDGE_AND_FORK, EXIT_CODE, FORK, REQUEST

if sys.platform == "win32":
    from codetools_sandbox import windows

# The language wall is a set of tables about one interpreter's syntax, builtins and library. SECURITY.md says what to
# check before a version is added here.
AUDITED = ((3, 11), (3, 12), (3, 13), (3, 14), (3, 15))

NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)

# What an interpreter may need in order to start. The worker forgets these too, before it reads a script.
_NEEDED_TO_START = ("DYLD_LIBRARY_PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT", "TZ")
_SETTINGS = {
    "PYTHONHASHSEED": "0",  # so that a replay's sets have the same order
    "PYTHON_JIT": "0",  # a worker can have no executable memory
}
# macOS may discard a socket that its sender closes while it is still on its way to another process.
_NEEDS_ACKNOWLEDGEMENT = sys.platform == "darwin"
_PROGRAM = """\
import sys
sys.path += sys.argv[2:]
from codetools_sandbox.worker.boot import boot
boot()
from codetools_sandbox.worker import server
{prelude}
server.{entry}(int(sys.argv[1]))
"""


def _start(entry: str, prelude: str, descriptor: int, **options: Any) -> subprocess.Popen[bytes]:
    """Start an interpreter that runs only the sandbox, and none of the user's __main__. Raises OSError."""
    if sys.implementation.name != "cpython" or sys.version_info[:2] not in AUDITED:
        first, last, this = ("%d.%d" % each for each in (AUDITED[0], AUDITED[-1], sys.version_info[:2]))  # noqa: UP031
        raise OSError(
            f"it has been audited on CPython {first} to {last}, and this is {sys.implementation.name} {this}. "
            "Use one of those, or a newer codetools."
        )
    # A venv's python.exe only starts the real one, which would get neither the socket nor the Job Object.
    executable = getattr(sys, "_base_executable", sys.executable) if sys.platform == "win32" else sys.executable
    packages = (find_spec(name) for name in ("codetools_sandbox", "RestrictedPython", "msgspec"))
    folders = dict.fromkeys(os.path.dirname(os.path.dirname(each.origin)) for each in packages if each and each.origin)
    environment = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
    program = _PROGRAM.format(entry=entry, prelude=prelude)
    return subprocess.Popen(
        [executable, "-S", "-P", "-X", "utf8", "-c", program, str(descriptor), *folders],
        env=environment | _SETTINGS,
        cwd=os.path.abspath(os.sep),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,  # read if it fails; a worker closes its own copy before it is confined
        **options,
    )


def _start_on(end: socket.socket, entry: str, prelude: str) -> subprocess.Popen[bytes]:
    import fcntl

    descriptor = fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3)  # clear of the standard three, even if they are closed
    try:
        return _start(
            entry, prelude, descriptor, pass_fds=[descriptor], stdin=subprocess.DEVNULL, start_new_session=True
        )
    finally:
        os.close(descriptor)


def _describe_exit(code: int | None, errors: bytes = b"") -> str:
    """Say why a process ended, from the last line of its standard error or else from its exit code."""
    if lines := errors.decode(errors="replace").strip().splitlines():
        return lines[-1][:2000]
    if code is None:
        return ""
    if code >= 0:
        return f"it exited with code {code if code < 256 else hex(code)}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"it was ended by {name}" + (", as when the machine runs out of memory" if name == "SIGKILL" else "")


def _cpu_seconds(pid: int) -> float | None:
    return time.clock_gettime(~pid << 3 | 2) if sys.platform == "linux" else None  # the id of clock_getcpuclockid(3)


class ForkServer:
    """Starts workers by asking one server to fork. When its control socket closes, the server kills them all."""

    def __init__(self, prelude: str = "") -> None:
        self._control, theirs = socket.socketpair()
        self._control.setblocking(True)
        try:
            with theirs:
                self._process = _start_on(theirs, "serve", prelude)
        except BaseException:
            self._control.close()
            raise
        assert self._process.stderr
        self._stderr, self._errors = self._process.stderr, b""
        os.set_blocking(self._stderr.fileno(), False)

    def launch(self, end: socket.socket) -> None:
        """Have a worker forked on this end of a channel. Raises ConnectionError if the server has died."""
        try:
            self._request(ACKNOWLEDGE_AND_FORK if _NEEDS_ACKNOWLEDGEMENT else FORK, end)
            if _NEEDS_ACKNOWLEDGEMENT and not self._control.recv(1):
                raise ConnectionError
        except ConnectionError:
            raise ConnectionError(self.cause_of_death(end, None) or "its fork server died") from None

    def cpu_seconds(self, end: socket.socket, pid: int) -> float | None:
        """Return a worker's CPU time, or None where the kernel will not say."""
        return _cpu_seconds(pid)

    def cause_of_death(self, end: socket.socket, pid: int | None) -> str:
        """Say why a worker died, or with no pid why the server did, if that is known. It may block for a second."""
        if not pid:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.2)
            return _describe_exit(self._process.returncode, self._read_errors())
        with contextlib.suppress(OSError, ValueError):
            ours, theirs = socket.socketpair()
            with ours, theirs:
                ours.settimeout(0.5)
                self._request(EXIT_CODE, theirs, pid)
                return _describe_exit(int(ours.recv(32)))
        return ""

    def kill(self, end: socket.socket, pid: int | None) -> None:
        with contextlib.suppress(OSError):
            if pid and os.getpgid(pid) == self._process.pid:  # the id may have passed to a stranger
                os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        """Stop the server. Workers that are still running scripts are their owners' to end."""
        self._process.kill()
        self._process.wait()
        self._read_errors()  # a worker's owner may yet ask
        self.disown()

    def disown(self) -> None:
        """Let go of the server without stopping it, as the child of a fork must."""
        self._control.close()
        self._stderr.close()
        self._process.returncode = self._process.returncode or 0

    def _read_errors(self) -> bytes:
        with contextlib.suppress(OSError, ValueError):  # there is no more yet, or the pipe has been closed
            self._errors += os.read(self._stderr.fileno(), 65536)
        return self._errors

    def _request(self, request: int, end: socket.socket, pid: int = 0) -> None:
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [end.fileno()])
        self._control.sendmsg([REQUEST.pack(request, pid)], [rights], NO_SIGNAL)  # socket.send_fds drops its flags


class Spawner:
    """Starts an interpreter for each worker. On Windows, a Job Object ends it when the host ends."""

    def __init__(self, prelude: str = "") -> None:
        self._prelude = prelude
        self._processes: dict[socket.socket, tuple[subprocess.Popen[bytes], contextlib.ExitStack]] = {}

    def launch(self, end: socket.socket) -> None:
        """Start a worker on this end of a channel. Raises OSError."""
        with contextlib.ExitStack() as cleanup:
            if sys.platform == "win32":
                # With no console, the user's Ctrl-C does not reach it.
                process = _start(
                    "serve_one", self._prelude, 0, stdin=subprocess.PIPE, creationflags=subprocess.DETACHED_PROCESS
                )
            else:
                process = _start_on(end, "serve_one", self._prelude)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            if sys.platform == "win32":
                cleanup.callback(windows.JobObject(process._handle, kill_on_close=True).close)
                with process.stdin:
                    process.stdin.write(end.share(process.pid))
            self._processes[end] = process, cleanup.pop_all()

    def cpu_seconds(self, end: socket.socket, pid: int) -> float | None:
        """Return a worker's CPU time, or None where the kernel will not say."""
        if sys.platform == "win32" and (entry := self._processes.get(end)):
            return windows.cpu_seconds(entry[0]._handle)
        return _cpu_seconds(pid)

    def cause_of_death(self, end: socket.socket, pid: int | None) -> str:
        """Say why a worker died, if that is known. It may block for a second."""
        with contextlib.suppress(KeyError, OSError, ValueError, subprocess.TimeoutExpired):
            process = self._processes[end][0]
            return _describe_exit(process.wait(1), process.stderr.read() if process.stderr else b"")
        return ""

    def kill(self, end: socket.socket, pid: int | None) -> None:
        if entry := self._processes.pop(end, None):
            entry[1].close()

    def close(self) -> None:
        """Do nothing, since there is no server to stop."""

    def disown(self) -> None:
        """Let go of the workers without stopping them, as the child of a fork must."""
        for process, _ in self._processes.values():
            process.returncode = 0
