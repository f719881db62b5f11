"""The `tools` proxy, and the calls that go through it to the host."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from codetools_sandbox import wire
from codetools_sandbox.frames import CALL, CANCEL, LOG, TURN, Job, frame
from codetools_sandbox.handles import PLACEHOLDER, PLACEHOLDER_MARK
from codetools_sandbox.language.rules import FILENAME, is_dunder
from codetools_sandbox.payloads import Slices, unpack
from codetools_sandbox.values import CannotCross, simplify
from codetools_sandbox.worker import abort, channel, origins, repeatable, stand_ins

_PLAIN_TURN = frame(TURN, b"")
_BATCH = 16  # calls are sent in batches of this many, so that the host starts on them while more are being made


# Where a call was made. Finding its line takes as long as the code is long, so that is left until it is needed.
Place = tuple[CodeType, int]


def line_of(place: Place) -> int:
    """Return the script's line at this place, or zero for a place outside the script."""
    code, offset = place
    if code.co_filename != FILENAME:
        return 0
    return next((line or 0 for start, end, line in code.co_lines() if start <= offset < end), 0)


class ToolError(Exception):
    """A tool call failed. `tool` names it, and `kind` says how."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.tool: str | None = None
        self.kind = "tool"


ToolError.__module__ = "builtins"


class Tools:
    """A name on the way to a tool: `tools`, `tools.git`, `tools.git.git_log`. Only the host knows which exist."""

    __slots__ = ("__parts__",)
    __module__ = "builtins"

    def __init__(self, parts: tuple[str, ...] = ()) -> None:
        self.__parts__ = parts

    def __getattr__(self, name: str) -> Any:
        if is_dunder(name):
            if name == "__name__" and self.__parts__:
                return self.__parts__[-1]
            raise AttributeError(name)
        return Tools((*self.__parts__, name))

    def __getitem__(self, name: str) -> "Tools":
        if not isinstance(name, str):
            raise TypeError(f"a tool's name is a string, not {type(name).__name__}")
        return Tools((*self.__parts__, str.__str__(name)))

    def __contains__(self, name: str) -> bool:
        return isinstance(name, str) and bool(channel.ask("has", (*self.__parts__, name[:1000])))

    def __iter__(self) -> Iterator[str]:
        raise TypeError("tools cannot be listed from a script; use discover_tools")

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        caller = sys._getframe(1)
        place = caller.f_code, caller.f_lasti
        call = dispatcher.call(self.__parts__, arguments, keywords, place)
        dispatcher.unawaited[call] = self, place
        return call

    def __eq__(self, other: object) -> bool:
        return self.__parts__ == other.__parts__ if type(other) is Tools else NotImplemented

    def __hash__(self) -> int:
        return hash(self.__parts__)

    def __await__(self) -> Any:
        raise TypeError(f"{self!r} is a tool; call it: await {self!r}(...)")

    def __repr__(self) -> str:
        return "tools" + "".join(f".{part}" if part.isidentifier() else f"[{part!r}]" for part in self.__parts__)


class Future(asyncio.Future[Any]):
    """The outcome of the call with this `number`."""

    __slots__ = ("job", "number")
    job: Job | None  # the one that made the call, until the call is withdrawn
    number: int

    def cancel(self, msg: Any = None) -> bool:
        if not self.done():
            dispatcher.withdraw(self)
        return super().cancel(msg)


class Dispatcher:
    """Sends one script's calls to the host, hands out their results, and tracks the calls not yet awaited."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.has_loop = True
        self.forgotten: tuple[str, int] | None = None  # other work that was made and never started, and its line
        self.abandoned: tuple[str, int] | None = None  # what is said of a task that the script left, and its line
        self.given_up: set[Any] = set()  # unstarted work that a cancelled task held
        self.unawaited_gathers: list[tuple[Any, int]] = []
        self.broken_lines: set[int] = set()  # those that made a call which failed or was cancelled
        self.latest: Any = None
        self.unawaited: dict[Any, tuple[Tools, Place]] = {}  # calls not yet started or handed to a task
        self.failed_calls: dict[int, tuple[int, ToolError]] = {}  # by the id() of the error
        self.begun: dict[int, Slices] = {}  # long results of which only a part has come
        self._waiting: dict[int, Future] = {}
        self._unsent: list[bytes] = []
        self._count = 0
        self._passes_cancels_on = True

    def begin(self, job: Job) -> None:
        Dispatcher.__init__(self, job)

    def end(self) -> None:
        """Tell the host of no more cancellations, which it would take for the next script's."""
        self._passes_cancels_on = False

    def call(self, path: tuple[str, ...], arguments: tuple[Any, ...], keywords: dict[str, Any], place: Place) -> Any:
        async def tool_call() -> Any:
            self.unawaited.pop(coroutine, None)
            job = self.job
            number = self._start(path, arguments, keywords)
            try:
                if not self.has_loop:  # nothing else could run meanwhile, so it simply waits
                    return _open(self._take_turn(None, False)[0][1], number)
                future = self._waiting[number] = Future()
                future.job = job
                future.number = number
                try:
                    outcome = await future
                except BaseException:  # its task may be cancelled after the outcome has come
                    self.withdraw(future)
                    raise
                return _open(outcome, number)
            except BaseException:
                if job is self.job and line_of(place):
                    self.broken_lines.add(line_of(place))
                raise

        coroutine: Any = tool_call()
        coroutine.__qualname__ = ".".join(("tools", *path))
        return coroutine

    def withdraw(self, future: Future) -> None:
        """Stop waiting for a call, and tell the host in its place among the script's requests."""
        if future.job is not self.job:  # an earlier script may have left it, and its number is then another's
            return
        future.job = None
        self._waiting.pop(future.number, None)
        if self._passes_cancels_on:
            self._unsent.append(frame(CANCEL, wire.encode(future.number)))

    def _start(self, *call: Any) -> int:
        if abort.pending:
            raise abort.pending
        if self._count >= self.job.max_calls:
            abort.exceed("max_calls")
        try:
            body = pack(call)
        except CannotCross as error:
            del error.steps[-1:]
            raise TypeError(f"Cannot send this to {Tools(call[0])!r}: {error.describe('arguments')}") from None
        if repeatable.clock.is_ahead and PLACEHOLDER_MARK[0].encode() in body:
            stand_ins.end_look_ahead("the script passes on the result of a call that is not made yet")
        self._unsent.append(frame(CALL, body))
        if len(self._unsent) >= _BATCH:
            channel.send(self.take_unsent())
        self._count, self.latest = self._count + 1, None
        return self._count - 1

    def has_called(self) -> bool:
        return self._count > 0

    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def is_busy(self) -> bool:
        return bool(self._waiting or self._unsent)

    def exchange(self, timeout: float | None, will_move: bool) -> None:
        """Hand over the new calls, and wait for some to settle. `will_move` says that the script only sleeps."""
        for number, outcome in self._take_turn(timeout, will_move):
            if (future := self._waiting.pop(number, None)) and not future.done():
                future.set_result(outcome)
            else:
                self.begun.pop(number, None)

    def _take_turn(self, timeout: float | None, will_move: bool) -> Any:
        turn = _PLAIN_TURN if timeout is None else frame(TURN, wire.encode((timeout, will_move)))
        channel.send(self.take_unsent() + turn)
        while type((answer := channel.receive(soon=True))[0]) is int:
            number, piece = answer
            (self.begun.get(number) or self.begun.setdefault(number, Slices())).add(piece)
        settled, paused_for = answer
        if paused_for:
            repeatable.clock.skip(paused_for)
        return settled

    def take_unsent(self) -> bytes:
        """Return the frames that the host has yet to get, and after them the news of the clock and of draws."""
        frames = self._unsent
        self._unsent = []
        if news := repeatable.take_news():
            frames.append(frame(LOG, wire.encode(news)))
        return b"".join(frames)

    @contextmanager
    def letting_calls_finish(self) -> Iterator[None]:
        """Keep cancellations from the host meanwhile, so that the calls of the tasks that a script leaves are made."""
        before, self._passes_cancels_on = self._passes_cancels_on, False
        try:
            yield
        finally:
            self._passes_cancels_on = before


dispatcher = Dispatcher(Job("", 0))


def _open(outcome: bytes | tuple[str, str, str], number: int) -> Any:
    begun = dispatcher.begun.pop(number, None)
    if outcome == PLACEHOLDER:
        repeatable.clock.is_ahead = True
        return stand_ins.Placeholder()
    if isinstance(outcome, bytes):
        # Held until the next call, so that freeing the last result does not come between the script and its answer.
        dispatcher.latest = unpack(outcome, begun)
        if dispatcher.job.has_stand_ins:
            dispatcher.latest = stand_ins.with_sealed(dispatcher.latest)
        if origins.is_tracking:
            origins.add(dispatcher.latest)
        return dispatcher.latest
    error = ToolError(outcome[0])
    error.kind, error.tool = outcome[1:]
    dispatcher.failed_calls[id(error)] = number, error
    raise error


converters: dict[type, Callable[[Any], Any]] = {}  # for packages' values that leave in another form, such as a figure


def _outgoing(value: Any) -> Any:
    if type(value) in (stand_ins.Sealed, stand_ins.Placeholder):
        return repr(value)
    for kind, convert in converters.items():
        if isinstance(value, kind):
            return convert(value)
    # What gather(return_exceptions=True) gives should not be lost for the sake of one error in it.
    return f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else simplify(value)


def pack(value: Any) -> bytes:
    try:
        return wire.encode(value, dispatcher.job.transfer_bytes, _outgoing)
    except wire.TooLarge:
        abort.exceed("max_transfer_mb")
