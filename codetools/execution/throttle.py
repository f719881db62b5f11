"""Holds a tool to its `concurrency` and its `rate`, across every event loop and thread that uses a wrapper."""

from collections import deque
from time import monotonic

import anyio

from codetools.execution.invocation import Lease
from codetools.tools.rate import parse_rate
from codetools_sandbox.host.tasks import Slots


class Throttle:
    """Calls pass in the order in which they came. The limiters on PyPI each belong to one asyncio loop, or poll."""

    def __init__(self, concurrency: int | None, rate: str | None) -> None:
        self._slots = Slots(concurrency or 2**31)
        self._calls, self._period = parse_rate(rate) or (0, 0.0)
        self._starts: deque[float] = deque()  # of the calls in the last period
        self._turn = Slots(1)

    async def acquire(self) -> Lease:
        """Wait until one more call may start, and give its slot."""
        await self._slots.acquire()
        lease = Lease(self._slots)
        try:
            if self._calls:
                await self._pace()
        except BaseException:
            lease.release()
            raise
        return lease

    async def _pace(self) -> None:
        async with self._turn:
            while self._starts:
                if (wait := self._starts[0] + self._period - monotonic()) <= 0:
                    self._starts.popleft()
                elif len(self._starts) >= self._calls:
                    await anyio.sleep(wait)
                else:
                    break
            self._starts.append(monotonic())
