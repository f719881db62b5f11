"""Makes a call's frozen value: from a request, from a person's edit, or again from a journal."""

from collections.abc import Sequence
from functools import partial

from codetools.runs.record import CallRecord, arguments_of
from codetools.tools.arguments import Frozen, freeze, restore
from codetools.tools.catalog import Catalog, bind
from codetools.tools.contract import Arguments
from codetools.tools.tool import Tool
from codetools_sandbox import wire
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import Threads

LARGE_REQUEST = 10_000  # bytes; anything longer is validated in a thread, so that the event loop goes on


def sent_for(call: CallRecord, tool: Tool) -> Arguments:
    """Give a recorded call's arguments before validation: a person's if they edited it, and else the request's."""
    if call.decided and call.decided.edit:
        edit: Arguments = wire.decode(call.decided.edit[0])
        return edit
    return bind(tool, *wire.decode(call.request)[1:])


class Validator:
    """Validates in this process. Each method raises `ToolError` for arguments that do not fit."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    async def foresee(self, catalog: Catalog, requests: Sequence[Request]) -> None:
        """Take note of requests that are about to come, for a validator that does better with them together."""

    async def freeze(self, name: str, tool: Tool, sent: Arguments, size: int = 0) -> Frozen:
        """Validate new arguments, which came in a request of `size` bytes."""
        return freeze(tool, sent) if size < LARGE_REQUEST else await self._threads.run(partial(freeze, tool, sent))

    async def restore(self, call: CallRecord, tool: Tool, *, legacy: bool) -> Frozen:
        """Give the value that is recorded for a call."""
        work = partial(restore, tool, sent_for(call, tool), arguments_of(call), legacy=legacy)
        return work() if len(call.request) < LARGE_REQUEST else await self._threads.run(work)
