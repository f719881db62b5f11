"""Which installed files a worker with packages may read. The host and the fork server each work it out from here.

They are the standard library's modules, and the files that some distributions' `RECORD`s list. So a file that is merely
beside a package is not among them, nor is the source of an editable install, nor anything that a link leads to.
"""

import csv
import os
import sys
from collections.abc import Iterable, Iterator

ZONES = "/usr/share/zoneinfo"  # where libraries look for time zones, wherever the host really has them

_METADATA = ("METADATA", "entry_points.txt")  # not direct_url.json, which may hold a password
_NOT_FOR_WORKERS = ("idlelib", "lib2to3", "test", "tkinter", "turtledemo")


def readable(records: Iterable[str]) -> dict[str, str]:
    """Return each file that may be read, with the folder that it is installed in. `records` are `RECORD`s' paths."""
    standard = os.path.dirname(os.__file__)
    found = dict.fromkeys(_standard_modules(standard), standard)
    for record in records:
        found.update(dict.fromkeys(recorded(record), os.path.dirname(os.path.dirname(record))))
    return found


def recorded(record: str) -> Iterator[str]:
    """Yield the files that a `RECORD` lists as part of its packages."""
    root = os.path.dirname(os.path.dirname(record))
    with open(record, newline="", encoding="utf-8", errors="replace") as rows:
        for name, *_ in filter(None, csv.reader(rows)):
            parts = name.split("/")
            is_elsewhere = not {"", ".", "..", "__pycache__"}.isdisjoint(parts)
            is_private = parts[0].endswith(".dist-info") and parts[-1] not in _METADATA
            if not (is_elsewhere or is_private or name.endswith(".pth") or name.startswith("__editable__")):
                yield f"{root}/{name}"


def _standard_modules(standard: str) -> Iterator[str]:
    for name in sorted(sys.stdlib_module_names.difference(_NOT_FOR_WORKERS)):
        if os.path.isfile(module := f"{standard}/{name}.py"):
            yield module
        for folder, _, files in os.walk(f"{standard}/{name}"):
            yield from (f"{folder}/{each}" for each in files if each.endswith(".py"))


def is_in_place(path: str, root: str) -> bool:
    """Say whether a listed path is a plain file, with no link between it and the folder that it is installed in."""
    return os.path.realpath(path) == os.path.realpath(root) + path.removeprefix(root) and os.path.isfile(path)
