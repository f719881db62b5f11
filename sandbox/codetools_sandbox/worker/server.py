"""The fork server: it loads everything once, never sees a script, and forks a worker for each socket it is sent."""

import contextlib
import gc
import os
import select
import signal
import socket
import sys
from typing import NoReturn

from codetools_sandbox import wire
from codetools_sandbox.confine import Confinement
from codetools_sandbox.frames import HELLO, Job, frame
from codetools_sandbox.worker import channel, namespace, preload
from codetools_sandbox.worker.script import Interpreter
from codetools_sandbox.worker.warm_up import warm_up

_SERVER_WARM_UPS = 9  # enough for the interpreter to specialise the code, which each worker would otherwise do again
_MOST_COLD_FORKS = 12
_IDLE_SECONDS = 0.03  # a worker that is wanted sooner than this is under load, where warming up only adds work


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


def serve(descriptor: int) -> NoReturn:
    """Fork a worker for each socket that arrives on this control socket, until the host closes it."""
    control = socket.socket(fileno=descriptor)
    confinement, interpreter = _prepare()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the workers
    forks, is_warm = 0, False
    try:
        while received := socket.recv_fds(control, 1, 1)[1]:
            # If the fork fails, the host finds the channel closed, and asks again.
            with socket.socket(fileno=received[0]) as end, contextlib.suppress(OSError):
                if os.fork() == 0:
                    control.close()
                    _work(end, confinement, interpreter)
            forks += 1
            # Not at the start, so that the first script does not wait for it: when first idle, or soon regardless.
            if not is_warm and (forks > _MOST_COLD_FORKS or not select.select([control], [], [], _IDLE_SECONDS)[0]):
                is_warm = True
                warm_up(_SERVER_WARM_UPS)
                gc.freeze()
    finally:
        os.killpg(0, signal.SIGKILL)  # the host has gone, and the workers go with it
        os._exit(0)


def serve_one(descriptor: int | None) -> NoReturn:
    """Be the one worker of this interpreter, where there is no fork. Windows shares the socket on stdin."""
    end = socket.socket(fileno=descriptor) if descriptor else vars(socket)["fromshare"](sys.stdin.buffer.read())
    end.setblocking(True)
    _work(end, *_prepare())


def _work(end: socket.socket, confinement: Confinement, interpreter: Interpreter) -> NoReturn:
    """Confine this process, say hello, and run one script or one session."""
    try:
        hello = frame(HELLO, wire.encode((os.getpid(), confinement.lock_worker())))
        channel.attach(end)
        channel.send(hello)
        if not channel.has_input(_IDLE_SECONDS):
            warm_up()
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
