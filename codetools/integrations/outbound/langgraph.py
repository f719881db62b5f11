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
from codetools.integrations.outbound.calls import DENIED, denied, kept_call, resume
from codetools.integrations.verdicts import read_verdict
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
                return denied(given.reason if isinstance(given, Deny) else None)
            if isinstance(given, Approve) and given.arguments is not None:
                return DENIED._replace(text="Error: The call was not made: a kept tool's call cannot be edited here.")
            reply = await self._step("approved", partial(call, approved=True, seen=reply.pending[0]["arguments"]))
        return reply

    def _ask(self, reply: Reply) -> dict[str, Answer]:
        """Interrupt until an answer decides at least one of the calls."""
        ids = [call["id"] for call in reply.pending]
        wanted = "a dict from each pending call's id to True or False" + ", or one bool for all" * self._alone
        question = {"run_id": reply.run_id, "pending": list(reply.pending), **reply.outlook, "resume_with": wanted}
        while True:
            given = interrupt(question)
            try:
                return self._read(given, ids)
            except ValueError as error:
                question = question | {"error": str(error)}

    def _read(self, given: object, ids: list[str]) -> dict[str, Answer]:
        """Return the decisions in a resume's value. Raises `ValueError` if it has none, or one that is wrong."""
        if isinstance(given, Answer) and self._alone:
            if isinstance(given, Approve) and len(ids) > 1 and (given.more or given.arguments is not None):
                raise ValueError("An edit or a standing approval is for one call; give it under that call's id.")
            return dict.fromkeys(ids, given)
        if not isinstance(given, dict) or all(given.get(key) is None for key in ids):
            raise ValueError("The answer names none of the pending calls; give a dict with their ids as keys.")
        return {key: _as_answer(given[key]) for key in ids if given.get(key) is not None}

    async def _step(self, label: str, work: Callable[[], Awaitable[Reply]]) -> Reply:
        async def step() -> list[Any]:
            reply = await work()
            rest = [dict(reply.outlook)] if reply.pending else map(asdict, reply.images)
            return [reply.text, reply.failed, reply.run_id, list(reply.pending), *rest]

        as_task: Any = task(name=f"codetools {self._id} {label}")
        if self._blocking:
            kept = as_task(lambda: run_sync(step))().result()
        else:
            kept = await as_task(step)()
        text, failed, run_id, pending, *rest = kept
        if pending:
            return Reply(text, failed, run_id, pending, outlook=dict(*rest))
        return Reply(text, failed, run_id, artifacts=[Artifact(**each) for each in rest])


def _as_answer(given: object) -> Answer:
    """Read one call's decision, which is a dict if it came as JSON. Raises `ValueError`."""
    if isinstance(given, Answer):
        return given
    return read_verdict(given if isinstance(given, dict) else {"approved": given})
