"""The form in which an MCP host's user decides a pause: a box for each call, and a standing approval for each tool."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mcp import types

from codetools.api.replies import Reply
from codetools.results.call import Answer, Approve
from codetools.results.display import printable

_WHICH = "which"
_TICKED = "the ticked calls"
_ALL = "all the calls"
_MOST_LATER_CALLS = 1_000_000


def question(reply: Reply) -> types.ElicitRequestFormParams:
    """Write the form for a paused run. Unless the run has looked ahead, it has only a box for each call."""
    calls = reply.pending
    has_ended = reply.outlook["foreseen_all"]
    has_stopped = bool(reply.outlook["notes"]) and not has_ended
    lines = ["A script wants to make these calls. Tick each one that you approve.", *reply.outlook["notes"]]
    fields: dict[str, Any] = {}
    if has_ended:
        lines.append("Looking ahead came to the script's end.")
    if "already_decided" in reply.outlook:
        lines.append("Your last answer came too late for some calls, and an earlier one stands.")
    if "error" in reply.outlook:
        lines.append(reply.outlook["error"])
    if len(calls) > 1 and (has_ended or has_stopped):
        fields[_WHICH] = {"type": "string", "title": "Approve", "enum": [_TICKED, _ALL], "default": _TICKED}
    for number, call in enumerate(calls, 1):
        title = printable(f"{number}. {call['tool']} {json.dumps(call['arguments'], ensure_ascii=False)}")
        box = {"type": "boolean", "title": title, "default": False}
        marks = _marks(call)
        fields[call["id"]] = box | {"description": marks} if marks else box
        lines.append(f"{title} {marks}".rstrip())
    if has_stopped:
        last_of_each_tool = {call["tool"]: (number, call) for number, call in enumerate(calls, 1)}
        for number, call in last_of_each_tool.values():
            fields.update(_standing_fields(number, call))
    schema = {"type": "object", "properties": fields}
    return types.ElicitRequestFormParams(message="\n".join(map(printable, lines)), requested_schema=schema)


def _marks(call: Mapping[str, Any]) -> str:
    marks = []
    if call.get("foreseen"):
        marks.append("(foreseen)")
    if "untrusted" in call:
        marks.append(f"(untrusted text in {', '.join(call['untrusted'])})")
    if "why" in call:
        marks.append(f"{call['why']}.")
    return printable(" ".join(marks))


def _standing_fields(number: int, call: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    title = printable(f"With call {number}, also approve so many later calls of {call['tool']}")
    yield f"{call['id']}.more", {"type": "integer", "title": title, "minimum": 0, "maximum": _MOST_LATER_CALLS}
    for name, value in call["arguments"].items():
        if _is_number(value) or (isinstance(value, str) and value.replace(".", "", 1).isdecimal()):  # a Decimal
            title = printable(f"Only those whose {name} is at most")
            yield f"{call['id']}.maximum.{name}", {"type": "number", "title": title}


def decisions(given: Any, ids: Sequence[str]) -> dict[str, Answer]:
    """Read a filled form. Declining denies every call. Dismissing it decides nothing, and the run stays paused."""
    if not isinstance(given, types.ElicitResult) or given.action == "cancel":
        return {}
    if given.action != "accept":
        return dict.fromkeys(ids, False)
    content = given.content or {}
    approves_all = content.get(_WHICH) == _ALL
    return {each: (approves_all or content.get(each) is True) and _approval(each, content) for each in ids}


def _approval(call_id: str, content: Mapping[str, Any]) -> Answer:
    """Return a call's approval. It is for that call alone if its count or one of its bounds is not a fit number."""
    more: Any = content.get(f"{call_id}.more")
    if not _is_number(more) or not 1 <= more <= _MOST_LATER_CALLS:
        return True
    prefix = f"{call_id}.maximum."
    filled = {key: value for key, value in content.items() if key.startswith(prefix) and value not in (None, "")}
    if not all(map(_is_number, filled.values())):
        return True
    within = {key.removeprefix(prefix): {"maximum": value} for key, value in filled.items()}
    return Approve(more=int(more), within=within or None)


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))
