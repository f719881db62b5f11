"""Instruments that the benchmarks share. They read Linux's /proc."""

import asyncio
import time
from pathlib import Path


def _megabytes(pid, field):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def resident_mb(pid="self"):
    return _megabytes(pid, "Rss")


def proportional_mb(pid):
    """Reading a worker's needs root, since it is not dumpable."""
    return _megabytes(pid, "Pss")


class StallMeter:
    """The longest that a task which sleeps for a millisecond at a time is kept waiting beyond that."""

    longest = 0.0

    async def __aenter__(self):
        self._task = asyncio.create_task(self._tick())
        await asyncio.sleep(0)
        return self

    async def __aexit__(self, *_):
        await asyncio.sleep(0.003)
        self._task.cancel()

    async def _tick(self):
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.001)
            self.longest = max(self.longest, time.perf_counter() - began - 0.001)
