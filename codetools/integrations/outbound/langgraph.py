"""Asks for approvals with LangGraph's `interrupt`.

A resumed graph enters the tool again from the top. So each step is a `task`, whose reply the checkpoint keeps, and a
script that has begun is only ever carried on from its journal.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from langgraph.func import task
from langgraph.types import interrupt

from codetools.api.sync import run_sync
from codetools.integrations.outbound.calls import Reply, answer, carry_on, to_be_approved
from codetools.results.json_form import jsonable

if TYPE_CHECKING:
    from codetools.api.wrapper import CodeTools


class Interruptible:
    """One tool call. `alone` says that the model made no other beside it, so that a bare yes can only mean this one."""

    def __init__(self, tools: "CodeTools", runtime: Any, blocking: bool, alone: bool) -> None:
        self._tools, self._blocking, self._alone = tools, blocking, alone
        self._id: str = runtime.tool_call_id
        # Tasks are matched by the order of their calls, which threads that share a node do not keep.
        place = runtime.config["configurable"]
        self._key = f"langgraph {place.get('thread_id')} {place.get('checkpoint_ns')} {self._id}"

    async def answer(self, name: str, arguments: dict[str, Any]) -> Reply:
        shown = await to_be_approved(self._tools, name, arguments)
        if asks := shown is not None:
            call = {"id": self._id, "tool": name, "arguments": jsonable(shown)}
            if not self._ask(Reply("", pending=[call]))[self._id]:
                return Reply("Error: The call was denied, and was not made.", failed=True)
        reply = await self._step("start", self._start, name, arguments, asks)
        while reply.pending:
            label = f"resume {reply.pending[0]['id']}"
            reply = await self._step(label, carry_on, self._tools, reply.run_id, self._ask(reply))
        return reply

    async def _start(self, name: str, arguments: dict[str, Any], approved: bool) -> Reply:
        return await answer(self._tools, name, arguments, approved=approved, key=self._key)

    def _ask(self, reply: Reply) -> dict[str, bool]:
        """Until an answer decides at least one of the calls."""
        ids = [call["id"] for call in reply.pending]
        wanted = "a dict from each pending call's id to True or False" + ", or one bool for all" * self._alone
        while True:
            given = interrupt({"run_id": reply.run_id, "pending": list(reply.pending), "resume_with": wanted})
            if type(given) is bool and self._alone:
                return dict.fromkeys(ids, given)
            if isinstance(given, dict) and (known := {key: given[key] for key in ids if type(given.get(key)) is bool}):
                return known

    async def _step(self, label: str, function: Callable[..., Awaitable[Reply]], *arguments: Any) -> Reply:
        async def step() -> list[Any]:
            reply = await function(*arguments)
            return [reply.text, reply.failed, reply.run_id, list(reply.pending)]

        as_task: Any = task(name=f"codetools {self._id} {label}")
        if self._blocking:
            return Reply(*as_task(lambda: run_sync(step))().result())
        return Reply(*await as_task(step)())
