"""The fork server: it loads everything once, never sees a script, and forks a worker for each socket it is sent."""

import contextlib
import gc
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections import deque
from typing import NoReturn

from codetools_sandbox import wire
from codetools_sandbox.confine import Confinement
from codetools_sandbox.frames import ACKNOWLEDGE_AND_FORK, CRASHED, EXIT_CODE, HELLO, REQUEST, Job, frame
from codetools_sandbox.worker import channel, namespace, output, preload
from codetools_sandbox.worker.reuse import Cleaner
from codetools_sandbox.worker.script import Interpreter
from codetools_sandbox.worker.warm_up import warm_up

_SERVER_WARM_UPS = 9  # enough for the interpreter to specialise the code, which each worker would otherwise do again
_MOST_COLD_FORKS = 12
_IDLE_SECONDS = 0.03  # a worker that is wanted sooner than this is under load, where warming up only adds work
_KEPT_SECONDS = 60  # how long a reusable worker waits for another script

_exit_codes: deque[tuple[int, int]] = deque(maxlen=256)  # with each worker's pid


def _prepare() -> tuple[Confinement, Interpreter]:
    confinement = Confinement()
    preload.forget_environment()
    namespace.install()
    preload.preload()
    confinement.lock_server()
    sys.stdin, sys.stdout, sys.stderr = None, output.STDOUT, None  # a library, such as pprint, prints for the script
    os.closerange(0, 2)  # standard error stays, for the host to read if the server fails
    gc.freeze()
    gc.enable()
    gc.set_threshold(50_000)  # a tool's rows are not garbage, and looking through them again and again is slow
    return confinement, Interpreter()


def serve(descriptor: int) -> NoReturn:
    """Answer the requests on this control socket, until the host closes it."""
    control = _blocking(socket.socket(fileno=descriptor))
    confinement, interpreter = _prepare()
    signal.signal(signal.SIGCHLD, _reap)
    forks, is_warm = 0, False
    try:
        while (received := socket.recv_fds(control, REQUEST.size, 1))[0]:
            request, pid = REQUEST.unpack(received[0])
            if request == ACKNOWLEDGE_AND_FORK:
                control.sendall(b"\0")
            with _blocking(socket.socket(fileno=received[1][0])) as end:
                if request == EXIT_CODE:
                    _tell_exit_code(end, pid)
                elif _fork(end) == 0:
                    control.close()
                    _exit_codes.clear()
                    _work(end, confinement, interpreter)
            forks += 1
            # Not at the start, so that the first script does not wait for it: when first idle, or soon regardless.
            if not is_warm and (forks > _MOST_COLD_FORKS or not select.select([control], [], [], _IDLE_SECONDS)[0]):
                is_warm = True
                with contextlib.suppress(Exception):  # a worker will meet the same fault, and can report it
                    warm_up(_SERVER_WARM_UPS)
                gc.freeze()
    except BaseException as error:
        os.write(2, _describe(error))
    finally:
        os.killpg(0, signal.SIGKILL)  # the host has gone, and the workers go with it
        os._exit(0)


def _blocking(end: socket.socket) -> socket.socket:
    """Make a socket from the host block, which under gevent or a default timeout it would not."""
    end.setblocking(True)
    return end


def _fork(end: socket.socket) -> int | None:
    """Fork, or tell the host on this channel why that failed."""
    try:
        return os.fork()
    except OSError as error:
        _report(end, error)
        return None


def _reap(*_: object) -> None:
    """Collect the workers that have exited, and keep the latest exit codes."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _exit_codes.append((ended[0], os.waitstatus_to_exitcode(ended[1])))


def _tell_exit_code(end: socket.socket, pid: int) -> None:
    """Write a worker's exit code, if it has one within a moment: its socket closes just before it can be reaped."""
    for _ in range(50):
        if (code := dict(_exit_codes.copy()).get(pid)) is not None:
            with contextlib.suppress(OSError):
                end.sendall(b"%d" % code)
            return
        time.sleep(0.002)


def _report(end: socket.socket, error: BaseException) -> None:
    """Tell the host of a fault in the sandbox itself."""
    with contextlib.suppress(Exception):
        end.sendall(frame(CRASHED, _describe(error)))


def _describe(error: BaseException) -> bytes:
    *_, (last, line) = traceback.walk_tb(error.__traceback__)
    text = f"{type(error).__name__}: {error} ({os.path.basename(last.f_code.co_filename)}, line {line})"
    return text[:2000].encode(errors="replace")


def serve_one(descriptor: int | None) -> NoReturn:
    """Be the one worker of this interpreter, where there is no fork. Windows shares the socket on stdin."""
    end = socket.socket(fileno=descriptor) if descriptor else vars(socket)["fromshare"](sys.stdin.buffer.read())
    _work(_blocking(end), *_prepare())


def _next_job(within: float | None = None) -> Job:
    """Wait for a job. A worker that has run one waits only `within` so long, and polls first: another often follows."""
    fields = channel.receive(soon=within is not None, within=within)
    while fields is None:  # a job is on its way
        fields = channel.receive(soon=True, within=within)
    return Job(*fields)


def _work(end: socket.socket, confinement: Confinement, interpreter: Interpreter) -> NoReturn:
    """Confine this process, say hello, and run one script, one session, or one owner's scripts."""
    try:
        os.close(2)
        hello = frame(HELLO, wire.encode((os.getpid(), confinement.lock_worker())))
        channel.attach(end)
        channel.send(hello)
        if not channel.has_input(_IDLE_SECONDS):
            warm_up()
            channel.attach(end)
        job = _next_job()
        confinement.limit(job.memory_mb, None if job.session or job.reusable else job.cpu_seconds)
        cleaner = Cleaner() if job.reusable else None
        interpreter.run(job)
        while cleaner:  # a host whose job finds this worker gone gives it to another
            if not cleaner.clean(interpreter.variables):
                os._exit(0)
            (interpreter := Interpreter()).run(_next_job(_KEPT_SECONDS))
        while job.session:
            interpreter.run(_next_job())
        channel.receive()  # the host ends this once its caller has the result, so that the exit does not delay that
    except BaseException as error:
        _report(end, error)
    finally:
        os._exit(0)
