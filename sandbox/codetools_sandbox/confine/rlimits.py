"""POSIX resource limits. Soft and hard limits are set together, so a worker cannot raise them again."""

import contextlib
import math
import os
import sys

if sys.platform != "win32":
    import resource

_PROBE = 64 * 2**20


def address_space() -> int:
    """Return the bytes mapped now, on top of which a script gets its allowance, or zero where that is unknown."""
    try:
        with open("/proc/self/statm") as numbers:
            return int(numbers.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def lock_server(baseline: int) -> bool:
    """Forbid core dumps and file writes. Returns whether this kernel enforces a limit on address space."""
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, 0)
    before = resource.getrlimit(resource.RLIMIT_AS)
    try:
        resource.setrlimit(resource.RLIMIT_AS, (baseline + _PROBE // 4, before[1]))
        bytes(_PROBE)
    except MemoryError:
        return baseline > 0
    except (OSError, ValueError):
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    return False


def lock_worker() -> bool:
    """Forbid new processes and descriptors. Returns whether making a descriptor now fails."""
    _lower(resource.RLIMIT_NPROC, 0)
    _lower(resource.RLIMIT_NOFILE, 0)
    try:
        for descriptor in os.pipe():
            os.close(descriptor)
    except OSError:
        return True
    return False


def limit(address_bytes: int, cpu_seconds: float | None) -> None:
    """Bound memory and CPU time. The host enforces CPU time itself, so that limit only backs it up."""
    if sys.platform == "linux":
        _lower(resource.RLIMIT_AS, address_bytes)
    if cpu_seconds is not None:
        _lower(resource.RLIMIT_CPU, math.ceil(cpu_seconds) + 2)


def _lower(which: int, value: int) -> None:
    with contextlib.suppress(OSError, ValueError, OverflowError):  # the limit in force is lower already
        resource.setrlimit(which, (value, value))
