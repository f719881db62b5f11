"""Gives a new worker its own copy of the pages that any script will write, in one system call and ahead of need.

Reference counts make even the shortest script write some 600 pages that it shares with the fork server. Left to fault
one at a time, while a caller waits, they cost more than the script does. Linux only; elsewhere this does nothing.
"""

import contextlib
import os
import signal
import struct
from collections.abc import Callable

from codetools_sandbox.confine import kernel

_MOST = 1024  # pages that one call can name
_PRESENT_AND_UNSHARED = 0x81  # in the top byte of a pagemap entry


class Pages:
    def __init__(self) -> None:
        """Opens what `learn` will read, so it must be made before files are out of reach."""
        self._files: list[int] = []
        self._vector, self._count = b"", 0
        with contextlib.suppress(OSError):
            for name in ("maps", "pagemap"):
                self._files.append(os.open(f"/proc/self/{name}", os.O_RDONLY))

    def learn(self, fork: Callable[[], int], work: Callable[[], None]) -> None:
        """While a child shares every page, those that `work` writes are the ones that stop being shared."""
        with contextlib.suppress(OSError, ValueError):
            maps, pagemap = self._files
            size, regions = os.sysconf("SC_PAGE_SIZE"), _writable_regions(maps)
            if (child := fork()) == 0:
                os.closerange(0, 1024)
                signal.alarm(5)
                signal.pause()
            if child > 0:
                work()
                tables = [os.pread(pagemap, (end - start) // size * 8, start // size * 8) for start, end in regions]
                os.kill(child, signal.SIGKILL)
                written = [
                    start + number * size
                    for (start, _), table in zip(regions, tables, strict=True)
                    for number, flags in enumerate(table[7::8])
                    if flags & _PRESENT_AND_UNSHARED == _PRESENT_AND_UNSHARED
                ][:_MOST]
                self._vector, self._count = b"".join(struct.pack("PN", each, 1) for each in written), len(written)
        self.close()

    def claim(self) -> None:
        """Copy one byte of each page onto itself. It does not matter if the kernel refuses."""
        if self._count:
            kernel.call("process_vm_writev", os.getpid(), self._vector, self._count, self._vector, self._count, 0)

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop())


def _writable_regions(maps: int) -> list[tuple[int, int]]:
    lines = b"".join(iter(lambda: os.read(maps, 65536), b"")).splitlines()
    spans = (line.split()[0].split(b"-") for line in lines if line.split()[1] == b"rw-p")
    return [(int(start, 16), int(end, 16)) for start, end in spans]
