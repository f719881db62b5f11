"""What packages have in place of a disk: the script's own folder, and the installed files that the host serves.

Each function of `os` and `io` here first tries the real one. That works while the fork server loads, and from then on
the kernel refuses it.
"""

import builtins
import errno
import io
import os
import posixpath
import stat
import sys
import zoneinfo
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, Self

from codetools_sandbox import installed
from codetools_sandbox.worker import abort, channel, files, output
from codetools_sandbox.worker.files import FOLDER, folder

# Libraries look at these to learn what machine they are on, and do as well without.
_PROBED = ("/dev/", "/etc/localtime", "/etc/mime.types", "/proc/", "/sys/")

served: dict[str, str] = {}
folders: dict[str, set[str]] = {}  # the names in each folder that has served files

_kept: dict[str, bytes] = {}
_withheld: set[str] = set()
_missed: set[str] = set()


def install(records: Iterable[str]) -> None:
    """Replace the functions that look at files. It comes before the packages' imports, which may keep them."""
    served.update(installed.readable(records))
    for path in served:
        _enter(path)
    vars(builtins)["open"] = vars(io)["open"] = vars(sys.modules["_io"])["open"] = _after_refusal(io.open, _open)
    for name, function in _OF_OS.items():
        vars(os)[name] = _after_refusal(vars(os)[name], function)
    vars(os)["getcwd"] = lambda: FOLDER
    zoneinfo.reset_tzpath([])
    vars(zoneinfo)["TZPATH"] = (installed.ZONES,)  # for other libraries, since its own C code has the real `open`
    vars(vars(zoneinfo)["_common"])["load_tzdata"] = zone  # where it looks when its path has no such file


def keep(path: Path) -> None:
    """Read a file now, for workers to open later even if the host does not serve it."""
    data = path.read_bytes()
    for each in map(str, (path, path.resolve())):
        _kept[each] = data
        _enter(each)


def _enter(path: str) -> None:
    """List a file in its folder, and that folder in those above it."""
    parent, _, name = path.rpartition("/")
    while name and name not in folders.setdefault(parent or "/", set()):
        folders[parent or "/"].add(name)
        parent, _, name = parent.rpartition("/")


def withhold_the_rest(package: str) -> None:
    """Note what a package's folder has beside its served files, so that none of that is ever said to be absent."""
    for parent, names, file_names in os.walk(package):
        known = folders.get(parent, ())
        _withheld.update(f"{parent}/{name}" for name in (*names, *file_names) if name not in known)
        names[:] = [name for name in names if name in known]


def zone(key: str) -> io.BytesIO:
    """Get a time zone's file from the host."""
    if (data := channel.ask("zone", key[:100])) is None:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(data)


def _after_refusal(real: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(real, assigned=("__name__", "__qualname__"))
    def either(*arguments: Any, **keywords: Any) -> Any:
        try:
            return real(*arguments, **keywords)
        except PermissionError:
            pass
        return stand_in(*arguments, **keywords)

    return staticmethod(either)  # as a builtin, it must not become a method of a class that keeps it


@lru_cache(4)
def _fetch(path: str) -> bytes | None:
    return channel.ask("file", path)  # type: ignore[no-any-return]


def _installed(path: str) -> bytes | None:
    """Return the content of a file that is not the script's own, or None if there is none."""
    whole = files.absolute(path)
    if whole in _kept:
        return _kept[whole]
    if whole in served or whole.startswith(f"{installed.ZONES}/"):
        data = _fetch(whole[:4096])
        if data is not None or whole not in served:
            return data
    elif _withheld.isdisjoint(map(str, (whole, *Path(whole).parents))):
        _note_absence(whole)
        return None
    if whole.endswith((".py", ".pyc")):  # only a traceback or a warning wants these, for a line to show
        return None
    abort.refuse(
        f"A package needs the file {whole}, which a script cannot have",
        "Only the plain files that an installed distribution lists are served, and none of an editable install.",
    )


def _note_absence(path: str) -> None:
    """Say that a file elsewhere on the machine was looked for, since a library may quietly do without it."""
    is_elsewhere = not path.startswith((f"{FOLDER}/", *_PROBED, *sys.path)) and "/zoneinfo/" not in path
    if is_elsewhere and path not in _missed and path not in folders and not path.endswith((".py", ".pyc")):
        _missed.add(path)
        output.print_(f"Warning: {path} was looked for, and a script has none of the machine's files.")


def _raw(path: str, mode: str) -> files.RawFile:
    is_own = files.name_in_folder(path) in folder.contents
    if not is_own and set(mode) <= set("rbt") and (data := _installed(path)) is not None:
        return files.RawFile(path, mode, io.BytesIO(data))
    return folder.raw(path, mode)


def _open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    return files.stream(_raw, file, mode, buffering, encoding, errors, newline)


def _absent(path: str) -> OSError:
    return FileNotFoundError(errno.ENOENT, f"No such file or directory ({folder.listing()})", path)


def _stat(path: Any, **_: Any) -> os.stat_result:
    """Describe a file by its kind and size alone, so that every replay is told the same."""
    path = files.path_of(path)
    name = files.name_in_folder(path)
    if path and (files.absolute(path) in folders or files.absolute(path) in (FOLDER, installed.ZONES)):
        return _status(stat.S_IFDIR | 0o755, 0)
    data = folder.contents[name].getvalue() if name in folder.contents else _installed(path)
    if data is None:
        raise _absent(path)
    return _status(stat.S_IFREG | 0o644, len(data))


def _status(mode: int, size: int) -> os.stat_result:
    return os.stat_result((mode, 0, 0, 1, 0, 0, size, 0, 0, 0, 0.0, 0.0, 0.0, 0, 0, 0))


def _listdir(path: Any = ".") -> list[str]:
    whole = files.absolute(files.path_of(path))
    if whole == FOLDER:
        return list(folder.contents)
    if whole not in folders:
        _installed(whole)
        raise _absent(whole)
    return sorted(folders[whole])


class _Entry:
    """Stands for an `os.DirEntry`."""

    def __init__(self, parent: str, name: str) -> None:
        self.name = name
        self.path = posixpath.join(parent, name)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: Any) -> bool:
        return files.absolute(self.path) in folders

    def is_file(self, **_: Any) -> bool:
        return not self.is_dir()

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **_: Any) -> os.stat_result:
        return _stat(self.path)


class _Entries(Iterator[_Entry]):
    """Stands for what `os.scandir` returns."""

    def __init__(self, path: Any = ".") -> None:
        self._entries = iter([_Entry(files.path_of(path), name) for name in _listdir(path)])

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Do nothing, since nothing is open."""

    close = __exit__


def _remove(path: Any, **_: Any) -> None:
    name = files.name_in_folder(files.path_of(path))
    if name not in folder.contents:
        raise _absent(files.path_of(path))
    del folder.contents[name]


_OF_OS: dict[str, Callable[..., Any]] = {
    "stat": _stat,
    "lstat": _stat,
    "remove": _remove,
    "unlink": _remove,
    "listdir": _listdir,
    "scandir": _Entries,
}
