"""One script's conversation with its worker, within the limits on time and size. Any bytes at all may come back."""

import codecs
import marshal
import math
from collections.abc import Awaitable, Callable
from functools import cached_property
from time import monotonic
from typing import Any, NoReturn

import anyio

from codetools_sandbox import frames, wire
from codetools_sandbox.frames import HEADER, Job
from codetools_sandbox.host import messages, zones
from codetools_sandbox.host.launcher import NO_SIGNAL
from codetools_sandbox.host.pool import Worker
from codetools_sandbox.host.tasks import checkpoint, in_thread, readable
from codetools_sandbox.host.transcript import Transcript
from codetools_sandbox.limits import Limits
from codetools_sandbox.outcome import Failure
from codetools_sandbox.spinning import Spinner

_INLINE_BYTES = 50_000  # a longer frame is decoded in a thread
_SLICE_SECONDS = 0.002  # the longest that reading goes on without letting other tasks run
_OVERHEAD_BYTES = 32 * 2**20  # for the frames that carry none of the script's data
_DOCTOR = "Run `codetools doctor` on the host."
_PLAIN_TURN = messages.Turn(None, False)
_PAYLOADS = (frames.PRINT, frames.CALL, frames.VALUE, frames.FILE)
_READERS: dict[int, Callable[[Any], messages.Message]] = {
    frames.SITES: messages.sites,
    frames.CANCEL: messages.cancelled,
    frames.LOG: messages.log,
    frames.TURN: messages.turn,
    frames.FAILED: messages.failure,
}
_EXPECTED = (*_PAYLOADS, *_READERS, frames.ASK, frames.EXCEEDED, frames.CRASHED)


class Stopped(Exception):
    """The run cannot go on, and its worker must be closed."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class WorkerStartError(Stopped):
    """The worker died before it read the script, so another can be given it."""


class Conversation:
    def __init__(self, worker: Worker, limits: Limits, transcript: Transcript) -> None:
        self.worker = worker
        self.on_output: Callable[[str], None] | None = None
        self._limits = limits
        self.transcript = transcript
        self._buffer = bytearray()
        self._at = 0
        self._spinner = Spinner()
        self._has_begun = self._expects_answer = self._job_unread = False
        self._is_compiled = False  # setting inputs and compiling may ask and print, and do nothing else
        self._payload_left, self._overhead_left = limits.transfer_bytes, _OVERHEAD_BYTES
        self._decoder = wire.Decoder(self._payload_left + 2**22)
        self.restart_clocks()

    @cached_property
    def _text(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder("utf-8")("replace")

    def restart_clocks(self) -> None:
        """Give the script the whole of its time limits from now."""
        self._cpu_before = (self.worker.pid and self.worker.cpu_seconds()) or 0.0
        self._began = self._yielded = monotonic()
        self._cpu_check = self._began + self._limits.cpu_seconds
        self.deadline = self._began + self._limits.wall_seconds  # the caller moves it on while an approval is awaited

    async def protections(self) -> frozenset[str]:
        """Wait for the worker's hello, and return the protections in force."""
        while self.worker.pid is None:
            if self._take_frame() is None and self.worker.pid is None:
                await self._receive(lambda: math.inf)
        return self.worker.protections

    def begin(self, job: Job) -> Awaitable[None]:
        self.worker.scripts += 1
        return self._send(frames.JOB, tuple(job))

    def reply(self, content: Any) -> Awaitable[None]:
        return self._send(frames.REPLY, content)

    async def next_message(self, next_look: Callable[[], float]) -> messages.Message | None:
        """Return the next message, or None once the time that `next_look` gives has passed. Raises `Stopped`.

        `next_look` is asked before each check of the time, and may move `deadline` on.
        """
        while True:
            if (taken := self._take_frame()) is None:
                if not await self._receive(next_look):
                    return None
                continue
            kind, body = taken
            if not body and kind == frames.TURN:
                return _PLAIN_TURN
            try:
                content = self._decoder.decode(body) if len(body) < _INLINE_BYTES else await self._decode_apart(body)
                if kind == frames.CALL:
                    return messages.request(content, body)
                if kind == frames.VALUE:
                    return messages.Value(content, body)
                if kind == frames.EXCEEDED:
                    self.exceed(messages.limit(content))
                if kind == frames.FILE:
                    self._keep_file(content)
                elif kind != frames.ASK:
                    return _READERS[kind](content)
                elif message := await self._answer(content):
                    return message
            except wire.Malformed as error:
                self._crash(f"The sandbox sent something that cannot be read: {error}")
            except wire.TooLarge:
                self.exceed("max_transfer_mb")

    def let_others_run(self) -> Awaitable[None]:
        self._yielded = monotonic()
        return checkpoint()

    def exceed(self, limit: str) -> NoReturn:
        raise Stopped(Failure.of("limit", self._limits.exceeded(limit)))

    def check_time(self, now: float) -> None:
        if now >= self._cpu_check:
            used = self.worker.cpu_seconds()
            left = self._limits.cpu_seconds - (0.0 if used is None else used - self._cpu_before)
            if left <= 0:
                self.exceed("cpu_seconds")
            self._cpu_check = now + max(left, 0.005)
        if now >= self.deadline:
            self.exceed("wall_seconds")

    def _take_frame(self) -> tuple[int, bytes] | None:
        """Return the next whole frame, other than a hello or output, which are dealt with here."""
        buffer = self._buffer
        while len(buffer) - self._at >= HEADER.size:
            size, kind = HEADER.unpack_from(buffer, self._at)
            start = self._at + HEADER.size
            is_hello = self.worker.pid is None and kind == frames.HELLO
            if not is_hello and (kind not in _EXPECTED or (kind == frames.SITES and self._is_compiled)):
                self._crash("The sandbox sent something that cannot be read: an unexpected frame")
            if size > (self._payload_left if kind in _PAYLOADS else self._overhead_left):
                self.exceed("max_transfer_mb")
            if len(buffer) < start + size:
                break
            self._at = start + size
            if kind in _PAYLOADS:
                self._payload_left -= size or 1
            else:
                self._overhead_left -= size + 32
            if is_hello:
                self.worker.read_hello(bytes(buffer[start : self._at]))
                self._cpu_before = self.worker.cpu_seconds() or 0.0  # starting an interpreter is not the script's time
                continue
            if kind == frames.CRASHED:
                fault = buffer[start : self._at][:2000].decode(errors="replace")
                self._crash(f"The sandbox failed: {fault}", _DOCTOR)
            self._has_begun = True
            self._is_compiled |= kind not in (frames.ASK, frames.PRINT)
            if kind != frames.PRINT:
                return kind, bytes(memoryview(buffer)[start : self._at])
            self.transcript.add(data := buffer[start : self._at])
            if self.on_output:
                self.on_output(self._text.decode(data))
        return None

    async def _receive(self, next_look: Callable[[], float]) -> bool:
        del self._buffer[: self._at]
        self._at = 0
        while True:
            until = next_look()
            self.check_time(now := monotonic())
            if now >= until:
                return False
            # An answer is often there after a spin, or after other scripts' turns. Either costs less than a wait.
            expects_answer, self._expects_answer = self._expects_answer, False
            spins = expects_answer and self.worker.is_alone()
            if now - self._yielded > _SLICE_SECONDS or (expects_answer and not spins):
                await self.let_others_run()
            try:
                data = self._spinner.receive(self.worker.socket, 65536) if spins else None
                if data is None:
                    data = self.worker.socket.recv(65536)
            except BlockingIOError:
                await readable(self.worker.socket, min(until, self.deadline, self._cpu_check) - now)
                self._yielded = monotonic()
                continue
            except OSError:  # a reset means that it died with the job unread
                await self._died(unread=True)
            if not data:
                await self._died(unread=self._job_unread or self.worker.pid is None)
            self._buffer += data
            return True

    async def _send(self, kind: int, content: Any) -> None:
        data = memoryview(frames.frame(kind, marshal.dumps(content)))
        self._expects_answer = True
        while True:
            try:
                if not (data := data[self.worker.socket.send(data, NO_SIGNAL) :]):
                    return
            except BlockingIOError:
                self.check_time(now := monotonic())
                with anyio.move_on_after(min(self.deadline, self._cpu_check) - now):
                    await anyio.wait_writable(self.worker.socket)
            except OSError:
                self._job_unread = kind == frames.JOB
                return  # it may have sent a last frame, which the next read finds

    async def _decode_apart(self, body: bytes) -> Any:
        with anyio.move_on_after(self.deadline - monotonic()):
            return await in_thread(self._decoder.decode, body)
        self.exceed("wall_seconds")

    def _keep_file(self, content: Any) -> None:
        if len(self.transcript.files) >= frames.MOST_FILES:
            raise wire.Malformed("too many files")
        self.transcript.files.append(messages.file(content))

    async def _answer(self, question: Any) -> messages.Message | None:
        match question:
            case "has", parts:
                return messages.Question(messages.path(parts))
            case "zone", str(key):
                await self.reply(await in_thread(zones.data, key))
            case ("zones",):
                await self.reply(await in_thread(zones.keys))
            case "file", str(path) if self.worker.library:
                await self.reply(await in_thread(self.worker.library.read, path))
            case "code", str(path) if self.worker.library:
                await self.reply(await in_thread(self.worker.library.code, path))
            case _:
                raise wire.Malformed("not a question")
        return None

    async def _died(self, *, unread: bool) -> NoReturn:
        """Raise `Stopped` for a worker whose channel has closed, with the cause where that is known."""
        cause = await in_thread(self.worker.cause_of_death)
        because = f": {cause}" if cause else ""
        if unread and not self._has_begun:
            raise WorkerStartError(Failure.of("crash", f"The sandbox could not start{because}", _DOCTOR))
        if "seccomp" not in self.worker.protections and monotonic() - self._began > self._limits.cpu_seconds + 1:
            self.exceed("cpu_seconds")  # where the host cannot read a worker's clock, the kernel's limit ends it
        self._crash(f"The sandbox's process died{because}")

    @staticmethod
    def _crash(message: str, hint: str = "") -> NoReturn:
        raise Stopped(Failure.of("crash", message, hint))
