"""System calls that Python has no function for."""

import ctypes
from functools import cache
from typing import Any


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(None)
    library.syscall.restype = ctypes.c_long
    return library


def call(function: str, *arguments: Any) -> int:
    """Call a C library function, whose result is negative on failure. Numbers are widened for variadic ones."""
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return int(getattr(_library(), function)(*widened))


def prctl(option: int, first: Any = 0, second: Any = 0) -> int:
    return call("prctl", option, first, second, 0, 0)
