"""A script's files: one folder in the worker's memory, with the uploads and whatever scripts have written.

The `open` here makes no system call, and knows no other file. It stacks CPython's own buffers and text layer on a file
in memory, so modes, encodings and newlines are as they are on a disk.
"""

import errno
import io
import operator
import os
import posixpath
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakValueDictionary

from codetools_sandbox import wire
from codetools_sandbox.frames import FILE, MOST_FILES, frame
from codetools_sandbox.language.rules import WITHHELD_BUILTINS
from codetools_sandbox.worker import abort, channel

FOLDER = "/tmp"  # what the folder is called, since that is where scripts write when they give a whole path

_MOST_LISTED = 20


class Folder:
    """The files of one script or one session.

    Attributes:
        is_given: Whether scripts have `open`, which they do once a run has been given files.
    """

    def __init__(self) -> None:
        self.is_given = False
        self.contents: dict[str, io.BytesIO] = {}
        self._before: dict[str, bytes | None] = {}  # what each file held before this script first wrote to it
        self._streams: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._opened = 0
        self._given = 0  # this script's files and charts

    def begin(self, uploads: Mapping[str, bytes] | None) -> None:
        """Take in the uploads that come with a script."""
        self._given = 0
        if uploads is not None:
            self.is_given = True
            self.contents.update({name: io.BytesIO(data) for name, data in uploads.items()})

    def end(self) -> None:
        """Send the files that the script has written or changed, even those that it left open."""
        for stream in list(self._streams.values()) if self._opened else ():
            try:
                stream.flush()
            except ValueError:  # it is closed, or a library has detached it
                continue
        changed = self._before
        self._before = {}
        for name, before in changed.items():
            if name in self.contents and self.contents[name].getvalue() != before:
                _send(name, self.contents[name].getvalue())

    def show(self, name: str, data: bytes) -> None:
        """Send a chart, which is no file of the folder. The host names one that has only a suffix, such as ".png"."""
        self._count()
        _send(name, data)

    def changing(self, name: str) -> None:
        """Note that a file is about to be made or changed."""
        if name not in self._before:
            self._count()
            self._before[name] = self.contents[name].getvalue() if name in self.contents else None

    def _count(self) -> None:
        self._given += 1
        if self._given > MOST_FILES:
            abort.fail("limit", f"A script can give at most {MOST_FILES:,} files and charts", "Make fewer.")

    def raw(self, path: str, mode: str) -> "RawFile":
        """Open a file with no buffer. Raises `OSError`."""
        name = name_in_folder(path)
        if name is None and "r" not in mode:
            advice = f"Scripts write only to their own folder. Use a plain name, such as {posixpath.basename(path)!r}"
            raise FileNotFoundError(errno.ENOENT, advice, path)
        if name is None or ("r" in mode and name not in self.contents):
            raise FileNotFoundError(errno.ENOENT, f"No such file or directory ({self.listing()})", path)
        if "x" in mode and name in self.contents:
            raise FileExistsError(errno.EEXIST, "File exists", path)
        if "w" in mode or name not in self.contents:
            self.changing(name)
            self.contents.setdefault(name, io.BytesIO()).truncate(0)
        return RawFile(path, mode, self.contents[name], lambda: self.changing(name))

    def watch(self, stream: Any) -> Any:
        """Return the stream, which will be flushed when the script ends."""
        self._opened += 1
        self._streams[self._opened] = stream
        return stream

    def listing(self) -> str:
        names = [repr(name) for name in self.contents]
        more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
        return f"the script's files are {', '.join(names[:_MOST_LISTED])}{more}" if names else "the script has no files"


class RawFile(io.RawIOBase):
    """One opening of a file in memory, with a position of its own, as `io.FileIO` is of a file on a disk."""

    def __init__(self, name: str, mode: str, content: io.BytesIO, before_change: Callable[[], None] = tuple) -> None:  # type: ignore[assignment]
        self.name = name
        letter = "r" if "w" in mode and "+" in mode else next(each for each in mode if each in "rwxa")
        self.mode = f"{letter}b{'+' * ('+' in mode)}"
        self._content = content
        self._before_change = before_change
        self._position = content.seek(0, os.SEEK_END) if "a" in mode else 0

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return self.mode != "rb"

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._here(self.readable(), "reading").readinto(buffer)
        self._position += count
        return count

    def readall(self) -> bytes:
        data = self._here(self.readable(), "reading").read()
        self._position += len(data)
        return data

    def write(self, data: Any) -> int:
        content = self._to_change()
        if "a" in self.mode:
            content.seek(0, os.SEEK_END)
        count = content.write(data)
        self._position = content.tell()
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = self._here().seek(0, whence) + operator.index(offset)
        if position < 0:
            raise OSError(errno.EINVAL, "Invalid argument")
        self._position = position
        return position

    def truncate(self, size: int | None = None) -> int:
        content = self._to_change()
        size = content.truncate(size)
        content.write(bytes(size - content.seek(0, os.SEEK_END)))
        return size

    def _to_change(self) -> io.BytesIO:
        content = self._here(self.writable(), "writing")
        self._before_change()
        return content

    def _here(self, is_allowed: bool = True, purpose: str = "") -> io.BytesIO:
        """Return the content, at this opening's position."""
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not is_allowed:
            raise io.UnsupportedOperation(f"File not open for {purpose}")
        self._content.seek(self._position)
        return self._content


folder = Folder()


def _send(name: str, data: bytes) -> None:
    if not abort.pending:
        channel.send(frame(FILE, wire.encode((name, data))))


def path_of(file: Any) -> str:
    """Return a path as plain text. Raises as `open` does, and `OSError` for any descriptor."""
    if isinstance(file, int):
        raise OSError(errno.EBADF, "Bad file descriptor")
    given = os.fspath(file)
    path = str.__str__(given) if isinstance(given, str) else bytes.decode(given, errors="surrogateescape")
    if "\0" in path:
        raise ValueError("embedded null byte")
    return path


def absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join(FOLDER, path))


def name_in_folder(path: str) -> str | None:
    """Return the name that a path has in the folder, or None if it leads elsewhere."""
    parent, name = posixpath.split(absolute(path))
    return name if parent == FOLDER and not path.endswith("/") else None


def open_(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    """Be the script's `open`. The validator lets the name by in a script that binds it anywhere."""
    if not folder.is_given:
        abort.refuse("Forbidden identifier: open", WITHHELD_BUILTINS["open"])
    if opener is not None or not closefd:
        abort.refuse("Forbidden call: open() with opener or closefd", "A script's files have no descriptors.")
    return stream(folder.raw, file, mode, buffering, encoding, errors, newline)


def stream(
    raw: Callable[[str, str], RawFile],
    file: Any,
    mode: str,
    buffering: int,
    encoding: str | None,
    errors: str | None,
    newline: str | None,
) -> Any:
    """Do as `open` does, on the file that `raw` opens."""
    path = path_of(file)
    mode = _checked(mode, encoding=encoding, errors=errors, newline=newline)
    buffering = operator.index(buffering)
    if buffering == 0 and "b" not in mode:
        raise ValueError("can't have unbuffered text I/O")
    opened: Any = raw(path, mode)
    if buffering == 0:
        return opened
    kind = io.BufferedRandom if "+" in mode else io.BufferedReader if "r" in mode else io.BufferedWriter
    opened = kind(opened, buffering if buffering > 1 else io.DEFAULT_BUFFER_SIZE)
    if "b" not in mode:
        encoding = "utf-8" if encoding is None else encoding
        opened = io.TextIOWrapper(opened, encoding, errors, newline, line_buffering=buffering == 1)
        opened.mode = mode
    return folder.watch(opened) if opened.writable() else opened


def _checked(mode: object, **text_options: object) -> str:
    """Return a mode as plain text, or raise what CPython's `open` would."""
    if not isinstance(mode, str):
        raise TypeError(f"open() argument 'mode' must be str, not {type(mode).__name__}")
    mode = str.__str__(mode)
    letters = set(mode)
    if len(letters) < len(mode) or not letters <= set("rwxabt+"):
        raise ValueError(f"invalid mode: {mode!r}")
    if {"b", "t"} <= letters:
        raise ValueError("can't have text and binary mode at once")
    if len(letters & set("rwxa")) != 1:
        raise ValueError("must have exactly one of create/read/write/append mode")
    for option, value in text_options.items():
        if "b" in letters and value is not None:
            raise ValueError(f"binary mode doesn't take {'a' if option == 'newline' else 'an'} {option} argument")
    return mode
