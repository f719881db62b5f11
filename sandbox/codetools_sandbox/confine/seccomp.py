"""The system calls that a worker may make. Any other fails with EPERM.

The filter is a few dozen BPF instructions, built here: the bindings to libseccomp need a C library that many machines
lack, and would add to each worker's start.
"""

import ctypes
import errno
import os
import struct
import sys

from codetools_sandbox.confine import kernel

# Numbers on x86-64 and on aarch64. Nothing here opens, connects, creates, signals or looks at anything else.
ALLOWED = {
    "recvfrom": (45, 207),  # the channel
    "sendto": (44, 206),
    "pselect6": (270, 72),  # sleeping, while watching the channel
    "select": (23, None),
    "brk": (12, 214),  # memory
    "munmap": (11, 215),
    "mremap": (25, 216),
    "futex": (202, 98),  # locks within the process
    "sched_yield": (24, 124),
    "getpid": (39, 172),
    "gettid": (186, 178),
    "gettimeofday": (96, 169),
    "clock_gettime": (228, 113),
    "rt_sigreturn": (15, 139),
    "restart_syscall": (219, 128),
    "exit": (60, 93),
    "exit_group": (231, 94),
}
_NOT_EXECUTABLE = {"mmap": (9, 222), "mprotect": (10, 226)}  # allowed without PROT_EXEC
_OWN_PROCESS = {"prlimit64": (302, 261)}  # allowed for pid 0, which can only lower its own limits

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _THIRD_ARGUMENT = 0, 4, 16, 32
_ALLOW, _DENY, _KILL = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x80000000
_PROT_EXEC, _SET_SECCOMP, _MODE_FILTER = 4, 22, 2


def _program(column: int, architecture: int) -> list[tuple[int, int, int, int]]:
    """Build the filter, as instructions: (operation, how many to skip if true, and if false, operand)."""
    allow, deny = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _DENY)
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _KILL)]
    program.append((_LOAD, 0, 0, _NUMBER))
    for both in _NOT_EXECUTABLE.values():
        test = (_LOAD, 0, 0, _THIRD_ARGUMENT), (_IF_ANY_BIT, 1, 0, _PROT_EXEC)
        program += [(_IF_EQUAL, 0, 4, both[column]), *test, allow, deny]
    for both in _OWN_PROCESS.values():
        test = (_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, 1, 0)
        program += [(_IF_EQUAL, 0, 4, both[column]), *test, allow, deny]
    numbers = [number for each in ALLOWED.values() if (number := each[column]) is not None]
    program += [(_IF_EQUAL, len(numbers) - at, 0, number) for at, number in enumerate(numbers)]
    return [*program, deny, allow]


class Filter:
    def __init__(self) -> None:
        self._header = None
        if (known := _ARCHITECTURES.get(os.uname().machine)) and sys.maxsize > 2**32:
            program = _program(*known)
            self._code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
            self._header = struct.pack("HP", len(program), ctypes.addressof(self._code))

    def install(self) -> bool:
        """Install the filter. Returns whether a harmless call that is not on the list now fails."""
        return self._header is not None and kernel.prctl(_SET_SECCOMP, _MODE_FILTER, self._header) == 0 > os.getppid()
