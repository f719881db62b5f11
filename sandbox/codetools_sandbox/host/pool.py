"""Keeps a few workers forked and confined ahead of need. It holds only sockets, so it belongs to no event loop."""

import atexit
import contextlib
import marshal
import math
import os
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from codetools_sandbox.frames import HEADER, HELLO, JOB, frame
from codetools_sandbox.host.launcher import NO_SIGNAL, ForkServer, Spawner

if TYPE_CHECKING:
    from codetools_sandbox.host.library import Library

SPARES = 4
LINGER_SECONDS = 3.0
_WAKE_UP = frame(JOB, marshal.dumps(None))

busy: set[object] = set()  # the runs that have a worker now


class Worker:
    """A process that runs one script or one session. `pid` and `protections` are known once it has said hello."""

    def __init__(
        self, launcher: ForkServer | Spawner, on_close: Callable[["Worker"], None], library: "Library | None"
    ) -> None:
        self.library = library
        self._launcher, self._on_close = launcher, on_close
        self.pid: int | None = None
        self.protections: frozenset[str] = frozenset()
        self.closed = False
        self.scripts = 0  # how many it has been given
        self.socket, self._theirs = socket.socketpair()
        try:
            with self._theirs:
                launcher.launch(self._theirs)
        except BaseException:
            self.socket.close()
            raise
        self.socket.setblocking(False)

    def read_hello(self, body: bytes) -> None:
        """Take in the worker's hello. It is sent before any script is read, so it can be believed."""
        from codetools_sandbox import wire  # not at the top, which is on the way to starting the fork server

        self.pid, protections = wire.decode(body)
        self.protections = frozenset(protections)

    def wake(self) -> None:
        """Wake a waiting worker while its job is being got ready, since an idle core takes as long to wake."""
        with contextlib.suppress(OSError):  # whoever sends the job will find that it has died
            self.socket.send(_WAKE_UP, NO_SIGNAL)

    def is_alone(self) -> bool:
        """Whether no other script is running in this process, for which waiting by spinning would be a loss."""
        return len(busy) <= 1

    def is_waiting(self) -> bool:
        """Say whether the process lives, and has sent nothing that is unread."""
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def cpu_seconds(self) -> float | None:
        """Return the worker's CPU time as the kernel counts it, or None where it will not say."""
        try:
            return self._launcher.cpu_seconds(self._theirs, self.pid) if self.pid else None
        except OSError:
            return None

    def cause_of_death(self) -> str:
        """Say why the worker died, if that is known. It may block for a second."""
        return self._launcher.cause_of_death(self._theirs, self.pid)

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        if self.pid is None:
            with contextlib.suppress(Exception):
                self.socket.shutdown(socket.SHUT_RD)  # a worker that says hello after this exits by itself
                if len(data := self.socket.recv(4096)) > HEADER.size and data[4] == HELLO:
                    self.read_hello(data[HEADER.size : HEADER.size + HEADER.unpack_from(data)[0]])
        self.kill()
        self.socket.close()
        self._on_close(self)

    def kill(self) -> None:
        """End the process, and leave the socket for its owner to close."""
        self._launcher.kill(self._theirs, self.pid)


class Pool:
    """Hands out workers. `prelude` is Python that they run before they are confined, for tests to take a wall away.

    `library` serves them their packages' files.
    """

    def __init__(
        self, prelude: str = "", *, forks: bool = hasattr(os, "fork"), library: "Library | None" = None
    ) -> None:
        self._library = library
        self._prelude = prelude
        self._kind = ForkServer if forks else Spawner
        self._most_spares = SPARES if forks else 1  # without fork, each is a whole interpreter
        self._lock = threading.RLock()
        self._launcher: ForkServer | Spawner | None = None
        self._spares: deque[Worker] = deque()
        self._taken: weakref.WeakSet[Worker] = weakref.WeakSet()
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._is_abandoned = False  # the last user has left, and none has come since
        self._stopped_at = -math.inf
        self._lingers = False
        self._timer: threading.Timer | None = None
        _pools.add(self)

    def take(self, user: object) -> Worker:
        """Return a worker that has seen no script. Raises OSError if no process can be started."""
        with self._lock:
            self._users.add(user)
            self._is_abandoned = False
            worker = self._spares.popleft() if self._spares else self._launch()
            self._taken.add(worker)
            return worker

    def prepare(self, user: object) -> None:
        """Start a worker without waiting for it. The processes last until `user` and all others have left."""
        with self._lock, contextlib.suppress(OSError):  # take() will report it
            self._users.add(user)
            self._is_abandoned = False
            if not self._spares:
                self._spares.append(self._launch())

    def wake_next(self) -> None:
        """Wake the worker that `take` will give."""
        with self._lock:
            if self._spares:
                self._spares[0].wake()

    def refill(self) -> None:
        """Start spare workers. Call it when a script has ended, so that forking does not compete with the script."""
        if len(busy) >= SPARES:
            return  # in a burst, a spare would only be forked ahead of a worker that someone is waiting for
        with self._lock, contextlib.suppress(OSError):  # take() will report it
            while self._launcher and len(self._spares) < self._most_spares:
                self._spares.append(self._launch())

    def discard_spares(self) -> None:
        """Close the spare workers, which are likely to be dead once one has been found so."""
        with self._lock:
            while self._spares:
                self._spares.pop().close()

    def leave(self, user: object) -> None:
        """Stop the processes if this was the last user, once the running scripts have ended.

        A pool that had to be started again right after such a stop waits `LINGER_SECONDS` before the next one, so that
        a program which makes and closes a wrapper for each request keeps its fork server.
        """
        with self._lock:
            self._users.discard(user)
            self._is_abandoned = not self._users
            self._stop_if_unused(self._lingers)

    def close(self) -> None:
        """Stop every process now, running scripts included. The next `take` starts them again."""
        with self._lock:
            self.discard_spares()
            for worker in list(self._taken):
                with contextlib.suppress(OSError):
                    worker.socket.shutdown(socket.SHUT_WR)  # its owner, who may be reading, closes it
                if not worker.closed:
                    worker.kill()
            if self._launcher:
                self._launcher.close()
                self._launcher = None

    def _release(self, worker: Worker) -> None:
        with self._lock:
            if worker in self._taken:
                self._taken.discard(worker)
                self._stop_if_unused(self._lingers)

    def _stop_if_unused(self, later: bool) -> None:
        with self._lock:
            if not self._is_abandoned or self._taken or not self._launcher:
                return
            if self._timer:
                self._timer.cancel()
            if later:
                self._timer = threading.Timer(LINGER_SECONDS, self._stop_if_unused, [False])
                self._timer.daemon = True
                self._timer.start()
            else:
                self.close()
                self._stopped_at = time.monotonic()

    def _launch(self) -> Worker:
        if self._launcher:
            try:
                return Worker(self._launcher, self._release, self._library)
            except ConnectionError:
                self._launcher.close()
                self._launcher = None
        self._lingers = time.monotonic() - self._stopped_at < LINGER_SECONDS
        self._launcher = self._kind(self._prelude)
        return Worker(self._launcher, self._release, self._library)

    def _disown(self) -> None:
        for worker in (*self._spares, *self._taken):
            worker.closed = True
            worker.socket.close()
        if self._launcher:
            self._launcher.disown()
        self._lock, self._launcher, self._timer = threading.RLock(), None, None
        self._spares.clear()
        self._taken.clear()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
shared = Pool()  # a worker knows nothing of tools, so every wrapper in the process can use the same ones


def _for_each_pool(method: Callable[[Pool], None]) -> None:
    for pool in _pools:
        method(pool)


atexit.register(_for_each_pool, Pool.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _for_each_pool(Pool._disown))
