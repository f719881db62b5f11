"""Gives packages, from memory, the few files that they need, such as fonts and time zones."""

import builtins
import errno
import io
import os
import zoneinfo
from pathlib import Path
from typing import Any

from codetools_sandbox.worker import channel

_ADVICE = "Scripts have no files. Read from and write to io.BytesIO or io.StringIO"

_kept: dict[str, bytes] = {}
_real_open = io.open


def keep(path: Path) -> None:
    """Read a file now, for workers to open later."""
    _kept[str(path)] = _kept[str(path.resolve())] = path.read_bytes()


def install() -> None:
    vars(builtins)["open"] = vars(io)["open"] = _open
    vars(os.path)["isfile"] = vars(os.path)["exists"] = lambda path: str(path) in _kept
    zoneinfo.reset_tzpath([])
    vars(vars(zoneinfo)["_common"])["load_tzdata"] = zone  # where zoneinfo looks when its path has no such file


def _open(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    """Open a kept file. Any other is left to the kernel, whose refusal then gains a remedy."""
    if mode == "rb" and (data := _kept.get(str(file))) is not None:
        vars(stream := io.BytesIO(data))["name"] = str(file)
        return stream
    try:
        return _real_open(file, mode, *arguments, **options)
    except PermissionError:
        raise PermissionError(errno.EPERM, _ADVICE, str(file)) from None


def zone(key: str) -> io.BytesIO:
    """Get a time zone's file from the host."""
    if (data := channel.ask("zone", key[:100])) is None:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(data)
