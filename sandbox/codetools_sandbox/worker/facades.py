"""The guarded or repeatable forms of builtins and of the module members that `language.modules` marks."""

import abc
import asyncio
import copy
import datetime
import functools
import io
import operator
import time
import typing
import zoneinfo
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

from codetools_sandbox.worker import channel, classes, guards, kinds, origins, output, repeatable
from codetools_sandbox.worker.abort import refuse
from codetools_sandbox.worker.guards import exact
from codetools_sandbox.worker.naming import BuiltIn
from codetools_sandbox.worker.proxy import Tools, dispatcher
from codetools_sandbox.worker.stand_ins import looked_at

_ABSENT = object()


def getattr_(target: Any, name: str, default: Any = _ABSENT, /) -> Any:
    name = exact(name)
    if default is _ABSENT:
        return guards.read(target, name)
    looked_at(target)
    if type(target) is Tools and not name.startswith("__") and name not in target:
        return default
    if _is_own_dict(target):
        return guards.method(target, name) if hasattr(target, name) else default
    try:
        return guards.read(target, name)
    except AttributeError:
        return default


def hasattr_(target: Any, name: str, /) -> bool:
    """Answer as CPython does, which gives away no value, but also see the keys of a tool's result."""
    name = exact(name)
    if type(target) is Tools and not name.startswith("__"):
        return name in target
    return hasattr(looked_at(target), name) or (origins.is_from_a_tool(target) and name in target)


def _is_own_dict(target: Any) -> bool:
    kind = type(target)
    return issubclass(kind, dict) and not kinds.is_script_class(kind) and not origins.is_from_a_tool(target)


def setattr_(target: Any, name: str, value: Any, /) -> None:
    setattr(guards.write(target, name := exact(name)), name, value)


def delattr_(target: Any, name: str, /) -> None:
    delattr(guards.write(target, name := exact(name)), name)


def exit_(code: Any = None) -> NoReturn:
    raise SystemExit(code)


def attrgetter(first: str, /, *others: str) -> Any:
    names = [exact(name) for name in (first, *others)]
    paths = [name.split(".") for name in names]

    def get(target: Any) -> Any:
        values = tuple(functools.reduce(guards.read, path, target) for path in paths)
        return values if others else values[0]

    return BuiltIn(get, operator.attrgetter(*names))


def methodcaller(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    real = operator.methodcaller(name := exact(name), *arguments, **keywords)
    return BuiltIn(lambda target: guards.method(target, name)(*arguments, **keywords), real)


def update_wrapper(wrapper: Any, wrapped: Any, assigned: Any = None, updated: Any = None) -> Any:
    if assigned is not None or updated is not None:
        refuse("Forbidden argument: wraps cannot be told which attributes to copy", "Leave out assigned and updated.")
    own = kinds.is_script_class(type(wrapper)) or kinds.is_script_function(wrapper)
    if not own:
        refuse("wraps can change only the script's own functions")
    for name in ("__name__", "__qualname__", "__doc__"):
        if type(text := getattr(wrapped, name, None)) is str:
            setattr(wrapper, name, text)
    if kinds.is_script_function(wrapped):
        vars(wrapper).update(vars(wrapped))
    return wrapper


def wraps(wrapped: Any, assigned: Any = None, updated: Any = None) -> Callable[[Any], Any]:
    return functools.partial(update_wrapper, wrapped=wrapped, assigned=assigned, updated=updated)


def deepcopy(x: Any, memo: Any = None) -> Any:
    if memo is not None:  # it would fill up with the insides of what is copied
        refuse("Forbidden argument: deepcopy's memo", "Leave it out.")
    return copy.deepcopy(x)


def reconstruct(original: Any, memo: Any, maker: Any, arguments: Any, *rest: Any, **options: Any) -> Any:
    """Replaces the last step of copy, which finds a method again by its function's name: one that a script can set."""
    return _reconstruct(original, memo, guards.method if maker is getattr else maker, arguments, *rest, **options)


_reconstruct = vars(copy)["_reconstruct"]


def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    if typed:  # its keys hold the real class of each argument, and are compared with the script's own objects
        refuse("Forbidden argument: lru_cache's typed", "Leave it out.")
    return functools.lru_cache(maxsize)


class ClassMethod(classmethod):  # type: ignore[type-arg]
    """A `classmethod` that wraps any callable object, whose `__eq__` would be handed another method's function."""

    def __init__(self, function: Any, /) -> None:
        plain = type(function) in (FunctionType, property, _CACHED)
        super().__init__(function if plain else lambda *arguments, **keywords: function(*arguments, **keywords))


_CACHED = type(functools.cache(len))


def run(main: Any, *, debug: Any = None) -> Any:
    if not asyncio.iscoroutine(main):
        raise ValueError(f"a coroutine was expected, got {main!r}")
    return typing.cast(Any, asyncio.get_running_loop()).run(main)


def as_completed(fs: Any, *, timeout: float | None = None) -> Any:
    """Start the tasks in the order given, for a replay. The real one starts them in the order of their addresses."""
    return asyncio.as_completed([asyncio.ensure_future(each) for each in dict.fromkeys(fs)], timeout=timeout)


class EventLoop:
    __slots__ = ()
    __module__ = "asyncio"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(asyncio.AbstractEventLoop, name):
            raise AttributeError(f"the event loop has no attribute {name!r}")
        refuse(f"Forbidden attribute: the event loop's {name}", "Tool calls are async already: await or gather them.")

    @staticmethod
    def time() -> float:
        return monotonic()

    @staticmethod
    def create_task(coro: Any, *, name: str | None = None) -> Any:
        return asyncio.create_task(coro, name=name)

    @staticmethod
    def run_until_complete(future: Any) -> Any:
        async def wait() -> Any:
            return await future

        return typing.cast(Any, asyncio.get_running_loop()).run(wait(), tidy=False)


def wall() -> float:
    return repeatable.clock.time_ns() / 1e9


def monotonic_ns() -> int:
    repeatable.clock.note_reading()
    return repeatable.clock.monotonic_ns()


def monotonic() -> float:
    return monotonic_ns() / 1e9


def sleep(seconds: float, /) -> None:
    if not (seconds if isinstance(seconds, float) else operator.index(seconds)) >= 0:
        raise ValueError("sleep length must be non-negative")
    repeatable.clock.sleep(seconds, has_calls=dispatcher.is_waiting())


def now(kind: Any, tz: datetime.tzinfo | None = None) -> Any:
    return kind.fromtimestamp(wall(), tz)


def today(kind: Any) -> Any:
    return kind.fromtimestamp(wall())


def utcnow(kind: Any) -> Any:
    return now(kind, datetime.UTC).replace(tzinfo=None)


class ZoneInfo(zoneinfo.ZoneInfo):
    """A time zone that gets its data from the host, since a worker has no files."""

    def __new__(cls, key: str) -> Any:
        return _zone(exact(key))

    def __repr__(self) -> str:
        return f"zoneinfo.ZoneInfo(key={self.key!r})"

    def __reduce__(self) -> Any:
        return ZoneInfo, (self.key,)


@functools.cache
def _zone(key: str) -> Any:
    if (data := channel.ask("zone", key[:100])) is None:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return ZoneInfo.from_file(io.BytesIO(data), key)


_LOOP = EventLoop()

MEMBERS: dict[str, Any] = {
    "abc.ABCMeta": kinds.opaque(abc.ABCMeta),
    "asyncio.Future": kinds.opaque(asyncio.Future),
    "asyncio.Task": kinds.opaque(asyncio.Task),
    "asyncio.as_completed": as_completed,
    "asyncio.get_event_loop": lambda: _LOOP,
    "asyncio.get_running_loop": lambda: _LOOP,
    "asyncio.iscoroutinefunction": lambda func: type(func) is Tools or asyncio.iscoroutinefunction(func),
    "asyncio.run": run,
    "collections.namedtuple": classes.namedtuple,
    "copy.deepcopy": deepcopy,
    "dataclasses.dataclass": classes.dataclass,
    "functools.lru_cache": lru_cache,
    "functools.total_ordering": classes.total_ordering,
    "functools.update_wrapper": update_wrapper,
    "functools.wraps": wraps,
    "operator.attrgetter": attrgetter,
    "operator.methodcaller": methodcaller,
    "random.Random": repeatable.Random,
    "random.seed": repeatable.seed,
    "sys.stderr": output.STDERR,
    "sys.stdout": output.STDOUT,
    "time.asctime": lambda moment=None, /: time.asctime(moment or time.localtime(wall())),
    "time.ctime": lambda seconds=None, /: time.ctime(wall() if seconds is None else seconds),
    "time.gmtime": lambda seconds=None, /: time.gmtime(wall() if seconds is None else seconds),
    "time.localtime": lambda seconds=None, /: time.localtime(wall() if seconds is None else seconds),
    "time.monotonic": monotonic,
    "time.monotonic_ns": monotonic_ns,
    "time.perf_counter": monotonic,
    "time.perf_counter_ns": monotonic_ns,
    "time.sleep": sleep,
    "time.strftime": lambda form, moment=None, /: time.strftime(form, moment or time.localtime(wall())),
    "time.time": wall,
    "time.time_ns": lambda: repeatable.clock.time_ns(),
    "uuid.uuid4": repeatable.uuid4,
    "zoneinfo.ZoneInfo": ZoneInfo,
    "zoneinfo.available_timezones": lambda: set(channel.ask("zones")),
}
