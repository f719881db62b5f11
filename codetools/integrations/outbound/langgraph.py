"""Answers a call in a graph that has checkpoints, and asks for approvals with `interrupt`.

A resumed graph enters the tool again from the top. So each step is a `task`, whose reply the checkpoint keeps, and a
script that has begun is only ever resumed from its journal.
"""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from langgraph.func import task
from langgraph.types import interrupt

from codetools.api.replies import Reply, answer
from codetools.api.scope import Scope
from codetools.api.sync import run_sync
from codetools.integrations.outbound.calls import DENIED, kept_call, resume
from codetools.results.artifacts import Artifact
from codetools.results.call import Answer, Approve, Deny
from codetools.tools.catalog import META_TOOLS


class Interruptible:
    """One tool call. `alone` says that the model made no other beside it, so that a bare yes can only mean this one."""

    def __init__(self, scope: Scope, call_id: str, key: str, blocking: bool, alone: bool) -> None:
        self._scope, self._blocking, self._alone = scope, blocking, alone
        self._id = call_id
        self._key = key  # tasks are matched by the order of their calls, which threads that share a node do not keep

    async def answer(self, name: str, arguments: dict[str, Any]) -> Reply:
        if name not in META_TOOLS:
            return await self._kept(name, arguments)
        reply = await self._step("start", partial(answer, self._scope, name, arguments, key=self._key))
        while reply.pending and reply.run_id:
            label = f"resume {reply.pending[0]['id']}"
            reply = await self._step(label, partial(resume, self._scope, reply.run_id, self._ask(reply)))
        return reply

    async def _kept(self, name: str, arguments: dict[str, Any]) -> Reply:
        call = partial(kept_call, self._scope, name, arguments, self._key, self._id)
        reply = await self._step("start", call)
        while reply.pending:
            given = self._ask(reply)[self._id]
            if given is False or isinstance(given, Deny):
                reason = given.reason if isinstance(given, Deny) else None
                return DENIED._replace(text=f"{DENIED.text} Reason: {reason}") if reason else DENIED
            if isinstance(given, Approve) and given.arguments is not None:
                return DENIED._replace(text="Error: The call was not made: a kept tool's call cannot be edited here.")
            reply = await self._step("approved", partial(call, approved=True, seen=reply.pending[0]["arguments"]))
        return reply

    def _ask(self, reply: Reply) -> dict[str, Answer]:
        """Interrupt until an answer decides at least one of the calls."""
        ids = [call["id"] for call in reply.pending]
        wanted = "a dict from each pending call's id to True or False" + ", or one bool for all" * self._alone
        while True:
            given = interrupt({"run_id": reply.run_id, "pending": list(reply.pending), "resume_with": wanted})
            if isinstance(given, Answer) and self._alone:
                return dict.fromkeys(ids, given)
            if isinstance(given, dict) and (
                known := {key: given[key] for key in ids if isinstance(given.get(key), Answer)}
            ):
                return known

    async def _step(self, label: str, work: Callable[[], Awaitable[Reply]]) -> Reply:
        async def step() -> list[Any]:
            reply = await work()
            return [reply.text, reply.failed, reply.run_id, list(reply.pending), *map(asdict, reply.images)]

        as_task: Any = task(name=f"codetools {self._id} {label}")
        if self._blocking:
            kept = as_task(lambda: run_sync(step))().result()
        else:
            kept = await as_task(step)()
        text, failed, run_id, pending, *images = kept
        return Reply(text, failed, run_id, pending, artifacts=[Artifact(**each) for each in images])
