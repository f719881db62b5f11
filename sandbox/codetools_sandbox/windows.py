"""Windows's Job Objects and process counters, through ctypes. Only call this on Windows."""

import ctypes
from ctypes import byref, c_int64, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from functools import cache
from typing import Any

THIS_PROCESS = -1

_EXTENDED_LIMITS = 9
_LIMIT_TIME, _LIMIT_PROCESSES, _LIMIT_MEMORY, _NO_CRASH_DIALOG, _KILL_ON_CLOSE = 0x2, 0x8, 0x100, 0x400, 0x2000
_TICKS_PER_SECOND = 10**7


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with its basic limits written in line."""

    _fields_ = (
        ("process_time", c_int64),
        ("job_time", c_int64),
        ("flags", c_uint32),
        ("working_set", c_size_t * 2),
        ("processes", c_uint32),
        ("affinity", c_size_t),
        ("priority_and_scheduling", c_uint32 * 2),
        ("io_counters", c_uint64 * 6),
        ("process_memory", c_size_t),
        ("job_memory_and_peaks", c_size_t * 3),
    )


class _MemoryCounters(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS."""

    _fields_ = (
        ("size_and_faults", c_uint32 * 2),
        ("others", c_size_t * 6),
        ("committed", c_size_t),
        ("peak", c_size_t),
    )


@cache
def _kernel32() -> Any:
    library = vars(ctypes)["WinDLL"]("kernel32", use_last_error=True)
    library.CreateJobObjectW.restype = c_void_p
    return library


def _call(function: str, *arguments: Any) -> int:
    """Call a function of kernel32 that returns zero on failure. Raises OSError."""
    if not (result := getattr(_kernel32(), function)(*arguments)):
        raise vars(ctypes)["WinError"](vars(ctypes)["get_last_error"]())
    return int(result)


class JobObject:
    """A job that holds one process, given by its handle. The limits last after the job is closed."""

    def __init__(self, process: int, *, kill_on_close: bool = False) -> None:
        self._handle = c_void_p(_call("CreateJobObjectW", None, None))
        self._flags = _LIMIT_PROCESSES | _NO_CRASH_DIALOG | (_KILL_ON_CLOSE if kill_on_close else 0)
        try:
            self.limit()
            _call("AssignProcessToJobObject", self._handle, c_void_p(process))
        except OSError:
            self.close()
            raise

    def limit(self, memory_bytes: int | None = None, cpu_seconds: float | None = None) -> None:
        """Set the process's limits on committed memory and on CPU time, in place of any earlier ones."""
        limits = _Limits(flags=self._flags, processes=1)
        if memory_bytes is not None:
            limits.flags |= _LIMIT_MEMORY
            limits.process_memory = min(memory_bytes, c_size_t(-1).value // 2)
        if cpu_seconds is not None:
            limits.flags |= _LIMIT_TIME
            limits.process_time = min(int(cpu_seconds * _TICKS_PER_SECOND), 2**62)
        _call("SetInformationJobObject", self._handle, _EXTENDED_LIMITS, byref(limits), sizeof(limits))

    def close(self) -> None:
        _call("CloseHandle", self._handle)


def cpu_seconds(process: int) -> float:
    """Return the CPU time that the process with this handle has used."""
    _created, _exited, kernel, user = times = [c_uint64() for _ in range(4)]
    _call("GetProcessTimes", c_void_p(process), *map(byref, times))
    return (kernel.value + user.value) / _TICKS_PER_SECOND


def committed_bytes() -> int:
    """Return the memory that this process has committed, which is what a job limits."""
    counters = _MemoryCounters()
    _call("K32GetProcessMemoryInfo", c_void_p(THIS_PROCESS), byref(counters), sizeof(counters))
    return int(counters.committed)
