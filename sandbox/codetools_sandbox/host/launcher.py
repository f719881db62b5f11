"""Starts workers: through a fork server, or one interpreter each where there is no fork."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from typing import Any

NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)

# What an interpreter may need in order to start. The worker forgets these too, before it reads a script.
_NEEDED_TO_START = ("DYLD_LIBRARY_PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT", "TZ")
_SETTINGS = {"PYTHONHASHSEED": "0"}  # so that a replay's sets have the same order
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
    """The user's __main__ is not run again, so it needs no guard, and a worker holds none of its state."""
    packages = (find_spec(name) for name in ("codetools_sandbox", "RestrictedPython"))
    folders = dict.fromkeys(os.path.dirname(os.path.dirname(each.origin)) for each in packages if each and each.origin)
    environment = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
    program = _PROGRAM.format(entry=entry, prelude=prelude)
    return subprocess.Popen(
        [sys.executable, "-S", "-P", "-X", "utf8", "-c", program, str(descriptor), *folders],
        env=environment | _SETTINGS,
        cwd=os.path.abspath(os.sep),
        stdout=subprocess.DEVNULL,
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


class ForkServer:
    """The control socket is also the lifeline: when it closes, the server kills its whole process group."""

    def __init__(self, prelude: str = "") -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = _start_on(theirs, "serve", prelude)

    def launch(self, end: socket.socket) -> None:
        """Raises OSError if the server has died."""
        socket.send_fds(self._control, [b"w"], [end.fileno()], NO_SIGNAL)

    def kill(self, end: socket.socket, pid: int | None) -> None:
        with contextlib.suppress(OSError):
            if pid and os.getpgid(pid) == self._process.pid:  # the id may have passed to a stranger
                os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        """Workers that are still running scripts are their owners' to end."""
        self._process.kill()
        self._process.wait()
        self._control.close()

    def disown(self) -> None:
        """After os.fork(): the server belongs to the parent."""
        self._control.close()
        self._process.returncode = 0


class Spawner:
    def __init__(self, prelude: str = "") -> None:
        self._prelude = prelude
        self._processes: dict[socket.socket, subprocess.Popen[bytes]] = {}

    def launch(self, end: socket.socket) -> None:
        if sys.platform == "win32":
            process = _start("serve_one", self._prelude, 0, stdin=subprocess.PIPE)
            assert process.stdin
            with process.stdin:
                process.stdin.write(end.share(process.pid))
        else:
            process = _start_on(end, "serve_one", self._prelude)
        self._processes[end] = process

    def kill(self, end: socket.socket, pid: int | None) -> None:
        if process := self._processes.pop(end, None):
            process.kill()
            process.wait()

    def close(self) -> None:
        pass

    def disown(self) -> None:
        for process in self._processes.values():
            process.returncode = 0
