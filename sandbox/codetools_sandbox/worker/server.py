"""The fork server: it loads everything once, never sees a script, and forks a worker for each socket it is sent."""

import ctypes
import gc
import marshal
import os
import pickle
import select
import signal
import sys
from _socket import socket
from typing import NoReturn

from codetools_sandbox import wire
from codetools_sandbox.confine import Confinement
from codetools_sandbox.frames import HELLO, REPLY, Job, frame
from codetools_sandbox.worker import channel, namespace, preload
from codetools_sandbox.worker.pages import Pages
from codetools_sandbox.worker.script import Interpreter

# Takes the common paths once, so that a worker has its own copy of their pages before a caller is waiting.
_REHEARSAL = """
import asyncio
rows = [await tools.find(id=n, name="a") for n in range(2)]
first, second = await asyncio.gather(tools.get({"id": rows[0]["id"]}), tools.get(id=rows[1].id + 1))
print(f"{first.name}".upper())
return {"total": sum(row["id"] for row in rows), "names": [second.name]}
"""
_SHORTEST = "found = await tools.find(id=1)\nfound['id'] + 1"
_ANSWER = frame(REPLY, marshal.dumps(([(n, b"P" + pickle.dumps({"id": n, "name": "a"})) for n in range(4)], 0.0)))
_ROOM_FOR_A_DESCRIPTOR = 64
_REHEARSALS = 9  # enough for the interpreter to specialise the code, which each worker would otherwise do again
_FORKS_UNTRAINED = 12
_AMPLE = 2**30  # megabytes or seconds: a rehearsed limit, which the job's own will lower
_LULL_SECONDS = 0.03  # a worker that is wanted sooner than this is under load, where rehearsing only adds work

# The server has one thread and no locks, so Python's after-fork work is not needed, and it doubles a fork's cost.
_fork = ctypes.PyDLL(None).fork if sys.platform == "linux" else getattr(os, "fork", int)


class _Understudy:
    """Plays the host during a rehearsal."""

    def sendall(self, data: bytes) -> None:
        pass

    def recv(self, size: int, flags: int = 0) -> bytes:
        return _ANSWER


def _rehearse(script: str = _REHEARSAL) -> None:
    channel.attach(_Understudy())  # type: ignore[arg-type]
    Interpreter().run(Job(script, 0))


def _prepare() -> tuple[Confinement, Interpreter]:
    confinement = Confinement()
    preload.forget_environment()
    namespace.install()
    preload.preload()
    confinement.lock_server()
    sys.stdin = sys.stdout = sys.stderr = None
    os.closerange(0, 3)
    gc.freeze()
    gc.enable()
    gc.set_threshold(50_000)  # a tool's rows are not garbage, and looking through them again and again is slow
    return confinement, Interpreter()


def _train(pages: Pages) -> None:
    for _ in range(_REHEARSALS):
        _rehearse()
        _rehearse(_SHORTEST)
    gc.freeze()
    pages.learn(_fork, lambda: _rehearse(_SHORTEST))


def serve(descriptor: int) -> NoReturn:
    control = socket(fileno=descriptor)
    pages = Pages()
    confinement, interpreter = _prepare()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the workers
    forks, trained, kind = 0, False, (control.family, control.type, 0)
    try:
        while ancillary := control.recvmsg(1, _ROOM_FOR_A_DESCRIPTOR)[1]:
            end = socket(*kind, int.from_bytes(ancillary[0][2][:4], sys.byteorder))
            if _fork() == 0:
                os.close(descriptor)
                pages.close()
                pages.claim()
                _work(end, confinement, interpreter)
            end.close()  # if the fork failed, the host finds the channel closed, and asks again
            forks += 1
            # Not at the start, so that the first script does not wait for it: in the first lull, or soon regardless.
            if not trained and (forks > _FORKS_UNTRAINED or not select.select([control], [], [], _LULL_SECONDS)[0]):
                trained = True
                _train(pages)
    finally:
        os.killpg(0, signal.SIGKILL)  # the host has gone, and the workers go with it
        os._exit(0)


def serve_one(descriptor: int | None) -> NoReturn:
    """Where there is no fork, the host starts an interpreter for each worker. Windows shares the socket on stdin."""
    import socket as sockets

    end = socket(fileno=descriptor) if descriptor else vars(sockets)["fromshare"](sys.stdin.buffer.read())
    end.setblocking(True)
    _work(end, *_prepare())


def _work(end: socket, confinement: Confinement, interpreter: Interpreter) -> NoReturn:
    try:
        hello = frame(HELLO, wire.encode((os.getpid(), confinement.lock_worker())))
        channel.attach(end)
        channel.send(hello)
        if not channel.has_input(_LULL_SECONDS):
            _rehearse()
            _rehearse(_SHORTEST)
            confinement.limit(_AMPLE, _AMPLE)
            channel.attach(end)
        fields = channel.receive()
        while fields is None:  # a job is on its way
            fields = channel.receive(soon=True)
        job = Job(*fields)
        confinement.limit(job.memory_mb, None if job.session else job.cpu_seconds)
        interpreter.run(job)
        while job.session:
            interpreter.run(Job(*channel.receive()))
        channel.receive()  # the host ends this once its caller has the result, so that the exit does not delay that
    finally:
        os._exit(0)
