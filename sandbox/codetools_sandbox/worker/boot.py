"""The first thing that a fork server runs, before the imports that it prepares for."""

import atexit
import ctypes
import functools
import gc
import os
import sys


def boot() -> None:
    gc.disable()  # until the imports are done and frozen
    if sys.platform == "linux":
        _take_arenas_from_malloc()
    _forgo_typed_caches()
    if sys.version_info < (3, 12):
        _fix_hash_of_none()
    from codetools_sandbox.worker import lean  # only now, since all of the above bears on imports

    lean.load()


def _take_arenas_from_malloc() -> None:
    """As CPython does where there is no mmap, so that small objects get the heap's huge pages too.

    The arenas that exist already hold the interpreter's own objects, and would be freed only by an orderly exit.
    """
    atexit.register(os._exit, 1)
    raw = (ctypes.c_void_p * 5)()  # context, malloc, calloc, realloc, free
    ctypes.pythonapi.PyMem_GetAllocator(0, raw)
    ctypes.pythonapi.PyObject_SetArenaAllocator((ctypes.c_void_p * 3)(raw[0], raw[1], raw[4]))


def _forgo_typed_caches() -> None:
    """Their keys hold each argument's real class, and a script that can steer a hash can be compared with one."""
    real = functools.lru_cache
    vars(functools)["lru_cache"] = lambda maxsize=128, typed=False: real(
        0 if typed and not callable(maxsize) else maxsize
    )


def _fix_hash_of_none() -> None:
    """Before Python 3.12 it is an address, so a set that holds None would change its order in a replay.

    The type's hash slot, its sixteenth word, gets a function that ignores its argument and returns zero.
    """
    size = ctypes.sizeof(ctypes.c_void_p)
    slot, inherited = (ctypes.c_void_p.from_address(id(kind) + 15 * size) for kind in (type(None), object))
    if slot.value == inherited.value and not hasattr(sys, "getobjects"):
        slot.value = ctypes.cast(ctypes.pythonapi.PyThread_get_stacksize, ctypes.c_void_p).value
