"""Any number of locks between processes, as single bytes of one empty file. The kernel frees a dead process's."""

import errno
import io
import os
import struct
import sys
import weakref
from pathlib import Path

from codetools.runs.stores.forks import ForkSafe


class LockFile(ForkSafe):
    """Get it from `lock_file`. The kernel tells processes apart, and this one object tells threads apart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: io.FileIO | None = None
        self._held: set[int] = set()
        super().__init__()

    def acquire(self, number: int) -> bool:
        with self.mutex:
            if number in self._held:
                return False
            if self._file is None:
                self._file = io.FileIO(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+")
            try:
                _set_lock(self._file.fileno(), number, locked=True)
                self._held.add(number)
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EAGAIN, 0):  # Wine sets none
                    raise
            finally:
                self._close_if_idle()
            return number in self._held

    def release(self, number: int) -> None:
        with self.mutex:
            self._held.remove(number)
            if self._file is not None:
                _set_lock(self._file.fileno(), number, locked=False)
            self._close_if_idle()

    def is_in_place(self) -> bool:
        """False once the file was deleted or replaced, after which its locks keep nobody out."""
        with self.mutex:
            try:
                return self._file is not None and os.path.samestat(os.fstat(self._file.fileno()), self._path.stat())
            except OSError:
                return False

    def in_child(self) -> None:
        self._held.clear()
        self._close_if_idle()

    def _close_if_idle(self) -> None:
        if self._file is not None and not self._held:
            self._file.close()
            self._file = None


_sharing = ForkSafe()
_shared: weakref.WeakValueDictionary[Path, LockFile] = weakref.WeakValueDictionary()


def lock_file(path: Path) -> LockFile:
    """This process's one `LockFile` for a resolved path. The file is made by the first lock."""
    fresh = LockFile(path)
    with _sharing.mutex:
        return _shared.setdefault(path, fresh)


def _set_lock(descriptor: int, offset: int, *, locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, offset >> 20, os.SEEK_SET)  # NTFS refuses to seek much further
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    elif sys.platform == "linux":
        import fcntl

        # Unlike a plain POSIX lock, this kind survives when other code in the process opens and closes the file.
        request = struct.pack("hhqqi4x", fcntl.F_WRLCK if locked else fcntl.F_UNLCK, os.SEEK_SET, offset, 1, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
    else:
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)
