"""The kernel wall. Each protection is applied and then tried, and is reported only if it held."""

import sys

from codetools_sandbox.confine import landlock, privileges, rlimits, seccomp
from codetools_sandbox.confine.job_limits import JobLimits


class Confinement:
    """Applies the protections: most of them once in the fork server, so that each worker has little left to do."""

    def __init__(self) -> None:
        self._held = {"process"}
        self._baseline = 0
        self._bounds_memory = False
        self._filter = seccomp.Filter() if sys.platform == "linux" else None
        self._job = JobLimits() if sys.platform == "win32" else None

    def lock_server(self) -> None:
        """Apply what every worker inherits: no files, no privileges, no core dumps."""
        if sys.platform != "win32":
            self._baseline = rlimits.address_space()
            self._bounds_memory = rlimits.lock_server(self._baseline)
        if sys.platform == "linux" and privileges.drop():
            self._held.add("no_new_privs")
            if landlock.restrict():
                self._held.add("landlock")

    def lock_worker(self) -> list[str]:
        """Forbid new descriptors, processes and nearly all system calls. Returns the protections that held."""
        if self._job.bounds_memory() if self._job else rlimits.lock_worker() and self._bounds_memory:
            self._held.add("rlimits")
        if self._filter and self._filter.install():
            self._held.add("seccomp")
        return sorted(self._held)

    def limit(self, memory_mb: float, cpu_seconds: float | None) -> None:
        """Apply a job's limits, once. A session gets none on CPU time, since each of its scripts has its own."""
        if self._job:
            self._job.limit(int(memory_mb * 2**20), cpu_seconds)
        else:
            rlimits.limit(self._baseline + int(memory_mb * 2**20), cpu_seconds)
