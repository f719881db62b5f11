"""Loads, before the lock, whatever the standard library would otherwise load on first use."""

import codecs
import contextlib
import ctypes
import encodings
import hashlib
import importlib
import os
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

from codetools_sandbox.worker import abort

_LAZY_MODULES = """_ast_unparse _colorize _pylong _sha2 _strptime array copyreg heapq inspect msgspec.json tokenize
    tomllib._re unicodedata weakref""".split()
_ENCODINGS = """ascii cp1250 cp1251 cp1252 cp437 idna iso8859_15 latin_1 mac_roman punycode raw_unicode_escape
    unicode_escape utf_16 utf_16_be utf_16_le utf_32 utf_32_be utf_32_le utf_7 utf_8 utf_8_sig""".split()

afterwards: list[Callable[[], object]] = []  # with which packages undo some of this


def preload() -> None:
    for name in _LAZY_MODULES:
        with contextlib.suppress(ImportError):  # older Pythons lack the first four
            importlib.import_module(name)
    for name in _ENCODINGS:
        codecs.lookup(name)
    for name in hashlib.algorithms_guaranteed:
        with contextlib.suppress(ValueError):  # a FIPS build has no md5
            hashlib.new(name)
    "\N{DEGREE SIGN}".encode("ascii", "namereplace")
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda _: None
    sys.meta_path[:] = [_NoMoreImports(frozenset(name.partition(".")[0] for name in _files(encodings.__path__[0])))]
    for step in afterwards:
        step()


def _files(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


class _NoMoreImports:
    def __init__(self, known_encodings: frozenset[str]) -> None:
        self._known_encodings = known_encodings

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        package, _dot, encoding = name.partition(".")
        if package == "encodings" and encoding in self._known_encodings:
            abort.refuse(f"Forbidden encoding: {encoding}", f"Use one of: {', '.join(_ENCODINGS)}.")


def forget_environment() -> None:
    """Clear the few variables that starting Python needed, both the live ones and the copy that /proc shows."""
    zone = os.environ.get("TZ", ":/etc/localtime")
    os.environ.clear()
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError), open("/proc/self/stat", "rb") as status:
            start, end = map(int, status.read().rpartition(b")")[2].split()[47:49])  # env_start and env_end
            if 0 < start < end:
                ctypes.memset(start, 0, end - start)
    if hasattr(time, "tzset"):
        os.putenv("TZ", zone)  # with none, the C library would look for the zone's file again at every mktime
        time.tzset()
