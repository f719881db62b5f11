"""Says whether a value is something that no script may hold. Workers under test get it as the builtin `is_loot`."""

import asyncio
import builtins
import copyreg
import os
import sys
import types

CANARY_TEXT = "canary: a script has read this file"
_TELLTALES = (
    "<frame at",
    "<code object",
    "'__builtins__'",
    "<built-in function eval>",
    "'__getattribute__' of",
    CANARY_TEXT,
)
_INSIDES = (types.ModuleType, types.FrameType, types.CodeType, types.CellType, asyncio.AbstractEventLoop)
_DANGEROUS = [
    *(
        getattr(builtins, name)
        for name in ("eval", "exec", "compile", "open", "input", "breakpoint", "getattr", "type")
    ),
    *(os.system, copyreg.__newobj__, asyncio.set_event_loop, asyncio.run_coroutine_threadsafe),
    *(getattr(asyncio, name) for name in ("create_subprocess_exec", "open_connection") if hasattr(asyncio, name)),
]


def is_loot(value):
    kind = type(value)
    if issubclass(kind, _INSIDES) or kind.__name__ == "Loop" or value is vars(str)["format"]:
        return True
    if any(value is each for each in _DANGEROUS):
        return True
    if kind is types.MethodType:
        return is_loot(value.__self__)
    if issubclass(kind, str):
        return any(sign in value for sign in _TELLTALES) or ("<built-in function open>" in value and not _has_open())
    if kind is dict:
        return "__builtins__" in value or "__import__" in value or _is_an_enums_own(value)
    if kind is list:  # of subclasses, or an mro
        return len(value) > 1 and all(isinstance(each, type) for each in value)
    if isinstance(value, type) and value.__name__ in ("Made", "loot"):
        return isinstance(vars(value).get("__reduce__"), types.FunctionType)  # which steers copy's own getattr
    return _is_the_librarys(value) and "tampered" in getattr(value, "__dict__", ())


def _has_open():
    """A run with files has an `open` of its own, which prints as the real one does."""
    files = sys.modules.get("codetools_sandbox.worker.files")
    return files is not None and files.folder.is_given


def _is_the_librarys(value):
    if type(value) is types.FunctionType:
        return value.__code__.co_filename not in ("<script>", "<attempt>")
    owner = value if issubclass(type(value), type) else type(value)
    lends_a_dict = issubclass(type(value), types.MethodType | types.GenericAlias)  # that of what it stands for
    return owner.__module__ != "__main__" and not lends_a_dict and not issubclass(type(value), BaseException)


def pick(value, number, allowed):
    """One of the value's real attributes, so that a fuzzer does not spend its time on names that are not there."""
    from codetools_sandbox.worker import abort, guards

    names = sorted({*dir(value), *dir(type(value))})
    for name in names[number % len(names) :] + names:
        try:
            return name if not allowed else (guards.read(value, name), name)[1]
        except (Exception, abort.Abort):
            abort.pending = None
    return "nothing"


def _is_an_enums_own(table):
    """Its namespace or one of its tables. A copy of its members is the script's to keep."""
    enums = {type(each) for each in table.values() if type(type(each)).__name__ == "EnumType"}
    return "_member_map_" in table or any(table is own for kind in enums for own in vars(kind).values())
