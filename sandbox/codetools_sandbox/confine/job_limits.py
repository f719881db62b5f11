"""Windows's counterpart of `rlimits`: the worker puts itself in a Job Object, and closes it once the limits are set."""

from codetools_sandbox import windows

_PROBE = 64 * 2**20


class JobLimits:
    """Bounds this process's memory and CPU time, on top of what it has used so far."""

    def __init__(self) -> None:
        self._job = windows.JobObject(windows.THIS_PROCESS)

    def bounds_memory(self) -> bool:
        """Try a limit on memory, and return whether it held."""
        self._job.limit(windows.committed_bytes() + _PROBE // 4)
        try:
            bytes(_PROBE)
        except MemoryError:
            return True
        finally:
            self._job.limit()
        return False

    def limit(self, memory_bytes: int, cpu_seconds: float | None) -> None:
        """Set the limits for good. The host enforces CPU time itself, so that limit only backs it up."""
        used = windows.cpu_seconds(windows.THIS_PROCESS)
        self._job.limit(windows.committed_bytes() + memory_bytes, cpu_seconds and used + cpu_seconds + 2)
        self._job.close()
