"""Everything that a script is given: its builtins, the hooks that compiled code calls, and the module facades."""

import builtins
import collections
import copy
import dataclasses
import datetime
import enum
import functools
import importlib
import sys
import typing
from collections.abc import Collection
from types import FunctionType
from typing import Any

from codetools_sandbox import values
from codetools_sandbox.language import rules
from codetools_sandbox.language.modules import IMPORT_HINT, MODULES, cpython_lacks
from codetools_sandbox.language.validator import missing_member
from codetools_sandbox.worker import (
    abort,
    annotations,
    classes,
    facades,
    files,
    formatting,
    guards,
    kinds,
    output,
    patterns,
    proxy,
    repeatable,
    stand_ins,
    unawaited,
)
from codetools_sandbox.worker.naming import in_place_of, named_like


class Module:
    """Holds the listed members of a real module, and no way back to it."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, member: str) -> Any:
        if rules.is_dunder(member):
            raise AttributeError(member)
        if hasattr(sys.modules[self.__name__], member):
            abort.refuse(*missing_member(self.__name__, member, MEMBERS[self.__name__])[:2])
        raise AttributeError(f"module {self.__name__!r} has no attribute {member!r}")

    def __repr__(self) -> str:
        return f"<module {self.__name__!r}>"


Module.__name__ = Module.__qualname__ = "module"
Module.__module__ = "builtins"


def _facade(name: str) -> Module:
    real, facade = importlib.import_module(name), Module(name)
    for member in MODULES[name].split():
        if member.endswith("*"):
            member = member[:-1]
            setattr(facade, member, in_place_of(getattr(real, member), facades.MEMBERS[f"{name}.{member}"]))
        elif hasattr(real, member):
            setattr(facade, member, getattr(real, member))
    return facade


FACADES = {name: _facade(name) for name in MODULES}
for _name, _child in FACADES.items():
    if "." in _name:
        setattr(FACADES[_name.partition(".")[0]], _name.partition(".")[2], _child)
MEMBERS: dict[str, Collection[str]] = {name: frozenset(vars(facade)) - {"__name__"} for name, facade in FACADES.items()}


_TOOLS = proxy.Tools()

imported: set[str] = set()  # the modules that scripts have asked for


def _module(name: str) -> Module | proxy.Tools:
    if name not in FACADES:
        if (parts := name.split("."))[0] == "tools":
            return functools.reduce(_tool, parts[1:], _TOOLS)
        abort.refuse(f"Forbidden import: {name}", IMPORT_HINT)
    imported.add(name)
    if name in ("random", "statistics"):
        repeatable.seed_once()
    return FACADES[name]


def _tool(group: proxy.Tools, name: str) -> proxy.Tools:
    if name not in group:
        raise ImportError(f"cannot import name {name!r} from {repr(group)!r}: there is no such tool", name=repr(group))
    return group[name]


def _member(module: Module | proxy.Tools, name: str) -> Any:
    if isinstance(module, proxy.Tools):
        return proxy.ToolError if module is _TOOLS and name == "ToolError" else _tool(module, name)
    if name not in vars(module):
        if cpython_lacks(home := module.__name__, name):
            raise ImportError(f"cannot import name {name!r} from {home!r} (unknown location)", name=home)
        abort.refuse(*missing_member(home, name, MEMBERS[home])[:2])
    return guards.read(module, name)


def _withheld(name: str) -> Any:
    """Make a builtin that refuses when called. The validator lets the name by in a script that binds it anywhere."""
    return lambda *_, **__: abort.refuse(f"Forbidden identifier: {name}", rules.WITHHELD_BUILTINS[name])


def _already_imported(name: str, *_: Any, **__: Any) -> None:
    """Be the script's `__import__`, which C code calls (for _strptime, say) before it looks in sys.modules."""
    if name not in sys.modules:
        abort.refuse(f"Forbidden import: {name}")


_GUARDED = {
    "classmethod": facades.ClassMethod,
    "delattr": facades.delattr_,
    "getattr": facades.getattr_,
    "hasattr": facades.hasattr_,
    "id": repeatable.identity,
    "open": files.open_,
    "print": output.print_,
    "setattr": facades.setattr_,
}

BUILTINS: dict[str, Any] = {
    **{name: getattr(builtins, name) for name in rules.PLAIN_BUILTINS},
    **{name: each for name, each in vars(builtins).items() if kinds.is_class(each) and issubclass(each, BaseException)},
    **{name: _withheld(name) for name in rules.WITHHELD_BUILTINS},
    **{name: in_place_of(getattr(builtins, name), each) for name, each in _GUARDED.items()},
    **dict.fromkeys(("exit", "quit"), in_place_of(sys.exit, facades.exit_)),
    "type": kinds.TYPE,
    "MemoryError": type("MemoryError", (Exception,), {"__module__": "builtins"}),  # the real one is a limit
    "ToolError": proxy.ToolError,
    "tools": _TOOLS,
    "__build_class__": classes.build_class,
    "__import__": _already_imported,
    "<read>": guards.read,
    "<method>": guards.method,
    "<write>": guards.write,
    "<update>": guards.update,
    "<class>": kinds.class_of,
    "<module>": _module,
    "<member>": _member,
    "<dropped>": unawaited.watch,
    "<pattern>": patterns.Pattern,
    "<made>": stand_ins.made,
    "<converted>": stand_ins.converted,
    "<applied>": stand_ins.applied,
    "<modulo>": stand_ins.modulo,
    "<assigned to>": stand_ins.assigned_to,
    "<looked into>": stand_ins.looked_into,
    "<joined>": stand_ins.joined,
    "<looked at>": stand_ins.looked_at,
    "<compared>": stand_ins.compared,
    "<fatal>": abort.FATAL,
    "<reraise>": abort.reraise,
    **{f"<{kind.__name__}>": kind for kind in (type, dict, list, set, str)},
}


def install() -> None:
    """Connect the guards. It changes the standard library too, so it is for a worker's process alone."""
    handed_out = [each for name, each in BUILTINS.items() if name[0] != "<"]
    handed_out += [each for facade in FACADES.values() for each in vars(facade).values()]
    kinds.public.update(filter(kinds.is_class, handed_out))
    classes.TYPE_MARKERS.update({id(FACADES[name]): sys.modules[name] for name in ("dataclasses", "typing")})
    guards.OPEN_TYPES.update((Module, proxy.Tools, facades.EventLoop, output.Stream))
    guards.OPEN_TYPES.update((stand_ins.Sealed, stand_ins.Placeholder))
    guards.REPLACED.update(
        {
            (str, "format"): named_like(str.format, formatting.format_),
            (str, "format_map"): named_like(str.format_map, formatting.format_map),
            (datetime.date, "today"): classmethod(named_like(datetime.date.today, facades.today)),
            (datetime.datetime, "now"): classmethod(named_like(datetime.datetime.now, facades.now)),
            (datetime.datetime, "utcnow"): classmethod(named_like(vars(datetime.datetime)["utcnow"], facades.utcnow)),
        }
    )
    # Calling a class reaches these with no attribute read: Enum("Name", ...) and NamedTuple("Name", ...).
    type.__setattr__(enum.EnumType, "_create_", classes.create_enum)
    vars(collections)["namedtuple"] = classes.namedtuple
    type.__setattr__(dataclasses.Field, "__setattr__", classes.set_on_field)
    vars(copy)["_reconstruct"] = facades.reconstruct
    vars(vars(typing)["Type"])["__origin__"] = kinds.TYPE  # aliases hand over their origin when compared or copied
    # From Python 3.12, a member that is named like an inherited attribute reads that attribute by its name.
    redirect = vars(enum.property)["__get__"]
    guarded = FunctionType(redirect.__code__, vars(enum) | {"getattr": guards.read}, argdefs=redirect.__defaults__)
    type.__setattr__(enum.property, "__get__", guarded)
    annotations.forbid_evaluating_annotations()
    annotations.forbid_evaluating_signatures()
    values.load_zone = facades.ZoneInfo


def forget_import_of_tools(variables: dict[str, Any]) -> None:
    """Undo a session's `import tools`. Calls are not checked before a run while `tools` is a script's variable."""
    if variables.get("tools") is _TOOLS:
        del variables["tools"]


def new_globals() -> dict[str, Any]:
    return {"__name__": "__main__", "__builtins__": BUILTINS}
