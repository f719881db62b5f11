"""Changes to the interpreter that safety, replay and quick forks need, made before the fork server's other imports."""

import ctypes
import functools
import gc
import importlib
import os
import sys


def boot() -> None:
    gc.disable()  # until the imports are done and frozen
    _disable_typed_caches()
    if sys.version_info < (3, 12):
        _fix_hash_of_none()
    if hasattr(os, "register_at_fork"):
        _import_asyncio_lightly()


def _disable_typed_caches() -> None:
    """Make the standard library's `lru_cache(typed=True)` cache nothing.

    Its keys hold each argument's real class, and a script's object with a chosen hash would be compared with one.
    """
    real = functools.lru_cache
    vars(functools)["lru_cache"] = lambda maxsize=128, typed=False: real(
        0 if typed and not callable(maxsize) else maxsize
    )


def _fix_hash_of_none() -> None:
    """Make `hash(None)` a constant, as it is from Python 3.12, so that a set with None has the same order in a replay.

    The type's hash slot, its sixteenth word, gets a function that ignores its argument and returns zero.
    """
    size = ctypes.sizeof(ctypes.c_void_p)
    slot, inherited = (ctypes.c_void_p.from_address(id(kind) + 15 * size) for kind in (type(None), object))
    if slot.value == inherited.value and not hasattr(sys, "getobjects"):
        slot.value = ctypes.cast(ctypes.pythonapi.PyThread_get_stacksize, ctypes.c_void_p).value


def _import_asyncio_lightly() -> None:
    """Import asyncio with no TLS library and no handlers for a fork, both of which would slow every fork.

    The handlers, its own and those of `threading` and `logging`, mend what other threads and a running loop leave
    behind. The fork server runs neither.
    """
    modules: dict[str, object] = vars(sys)["modules"]
    register = os.register_at_fork
    modules["ssl"], vars(os)["register_at_fork"] = None, lambda **_: None
    importlib.import_module("asyncio")
    del modules["ssl"]
    vars(os)["register_at_fork"] = register
