"""Remembers that a session has read untrusted text, and has its writes approved from then on."""

import copy
import inspect
from typing import Any

from codetools.execution.context import RunContext
from codetools.runs.entries import Guard, Requested
from codetools.runs.journal import Note, is_durable
from codetools.runs.machine import STRAY
from codetools.runs.record import Record
from codetools.runs.stores import Store
from codetools.runs.stores.interface import LASTING_NOTE
from codetools.tools.arguments import private_copy
from codetools.tools.contract import Arguments
from codetools.tools.tool import Tool
from codetools.tools.untrusted import Reveal


def why_exposed(store: Store, context: RunContext) -> str | None:
    """Say why this caller's model may have read untrusted text, if it may. Raises `StoreError`."""
    if context.session and Note(store, context.session.key, "exposed").read():
        return str(Note(store, context.session.key, "why").read() or "Untrusted text has been read in this session")
    if not context.whole.has_untrusted:
        return None
    if context.session is None:
        return "The run is in no session, so nobody knows what its model has read"
    if context.session.is_named and not is_durable(store):
        return "The session is kept only in memory, so nobody knows what its model has read before"
    return None


def expose(store: Store, session_key: str, owner: str | None, why: str) -> None:
    """Mark a session as exposed, for good. The first reason stands while the session does. Raises `StoreError`."""
    Note(store, session_key, "why").write(why, owner)
    Note(store, session_key, "exposed").write(True, None, LASTING_NOTE)


def with_guard(entry: Requested, tool: Tool, record: Record) -> Requested:
    """Note in a request whether it needs approval whatever its tool's rule says, and whether it exposes its run."""
    if tool.untrusted or entry.sealed:
        entry = entry._replace(exposes=not record.opened.seals or isinstance(tool, Reveal))
    if stray := [name for name in entry.sealed if name not in tool.takes_untrusted]:
        return entry._replace(guard="always", why=f"{STRAY} {', '.join(map(repr, stray))}, which does not expect any")
    if record.exposed and (tool.sends or not tool.read_only):
        entry = entry._replace(guard="exposed", why=record.exposed)
    if record.opened.dry_run and entry.kind in ("write", "idempotent"):
        entry = entry._replace(guard="always")
    return entry


def guarded(tool: Tool, guard: Guard | None) -> Tool:
    """Return the tool with the rule for approval that it has under this guard."""
    if guard is None:
        return tool

    async def is_unsafe(arguments: Arguments) -> bool:
        if tool.safe_when is None or await _answer(tool.safe_when, private_copy(arguments)) is not True:
            return True
        return bool(await _answer(tool.needs_approval, arguments))

    changed = copy.copy(tool)
    changed.needs_approval = True if guard == "always" else is_unsafe
    changed.guard = guard
    changed.unguarded = tool
    return changed


async def _answer(rule: Any, arguments: Arguments) -> Any:
    answer = rule(arguments) if callable(rule) else rule
    return await answer if inspect.isawaitable(answer) else answer
