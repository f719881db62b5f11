"""The fork server: it loads everything once, never sees a script, and forks a worker for each socket it is sent."""

import gc
import os
import pickle
import signal
import socket
import sys
from typing import NoReturn

from codetools_sandbox import wire
from codetools_sandbox.confine import Confinement
from codetools_sandbox.frames import HELLO, REPLY, Job, frame
from codetools_sandbox.limits import Limits
from codetools_sandbox.worker import channel, namespace, preload
from codetools_sandbox.worker.script import Interpreter

# Takes the common paths once, so that a worker has its own copy of their pages before a caller is waiting.
_REHEARSAL = """
import asyncio
rows = [await tools.find(id=n, name="a") for n in range(2)]
first, second = await asyncio.gather(tools.get({"id": rows[0]["id"]}), tools.get(id=rows[1].id + 1))
print(f"{first.name}".upper())
return {"total": sum(row["id"] for row in rows), "names": [second.name]}
"""
_ANSWER = frame(REPLY, pickle.dumps(([(n, b"P" + pickle.dumps({"id": n, "name": "a"})) for n in range(4)], 0.0)))
_LIMITS = Limits()


class _Understudy:
    """Plays the host during a rehearsal."""

    def sendall(self, data: bytes) -> None:
        pass

    def recv(self, size: int) -> bytes:
        return _ANSWER


def _rehearse() -> None:
    channel.attach(_Understudy())  # type: ignore[arg-type]
    Interpreter().run(Job(_REHEARSAL, 0), _LIMITS)


def _prepare() -> Confinement:
    confinement = Confinement()
    preload.forget_environment()
    namespace.install()
    preload.preload()
    _rehearse()
    confinement.lock_server()
    sys.stdin = sys.stdout = sys.stderr = None
    os.closerange(0, 3)
    gc.freeze()
    gc.enable()
    return confinement


def serve(descriptor: int) -> NoReturn:
    control = socket.socket(fileno=descriptor)
    confinement = _prepare()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the workers
    try:
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            try:
                if os.fork() == 0:
                    control.close()
                    _work(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptors[0]), confinement)
            except OSError:
                pass  # the host finds the channel closed, and asks again
            os.close(descriptors[0])
    finally:
        os.killpg(0, signal.SIGKILL)  # the host has gone, and the workers go with it
        os._exit(0)


def serve_one(descriptor: int | None) -> NoReturn:
    """Where there is no fork, the host starts an interpreter for each worker. Windows shares the socket on stdin."""
    end = socket.socket(fileno=descriptor) if descriptor else vars(socket)["fromshare"](sys.stdin.buffer.read())
    end.setblocking(True)
    _work(end, _prepare())


def _work(end: socket.socket, confinement: Confinement) -> NoReturn:
    try:
        hello = frame(HELLO, wire.encode((os.getpid(), confinement.lock_worker())))
        channel.attach(end)
        channel.send(hello)
        if not channel.has_input():
            _rehearse()
            channel.attach(end)
        interpreter = Interpreter()
        job, limits = channel.receive()
        confinement.limit(limits.memory_mb, None if job.session else limits.cpu_seconds)
        interpreter.run(job, limits)
        while job.session:
            interpreter.run(*channel.receive())
    finally:
        os._exit(0)
