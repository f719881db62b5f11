"""The text that the model reads after a script."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from codetools.results.clip import clip, clip_text, clip_value
from codetools.results.images import for_a_model

if TYPE_CHECKING:
    from codetools.results.call import Call
    from codetools.results.result import Result

_LISTED = 12

NOT_REACHED = "The script ended before the call was made."


def reply(result: "Result", value: Any, earlier: Sequence["Call"], retry_with: str, budget: int) -> str:
    """Write the reply, with `value` for the script's own.

    `earlier` holds the calls that runs before this one made, and that this one did not come to. `retry_with` is the
    run that a retry should name, which is empty if none was stored.
    """
    parts = [*result.notes, *edits(result.calls), *for_a_model(result.artifacts)[1]]
    if result.error:
        parts.insert(0, clip_text(result.error.detail or result.error.message, budget // 2))
        parts += _effects(result, earlier, retry_with)
    elif not result.ok:
        parts.insert(0, _pause(result))
    else:
        parts += _loose_ends([*(call for call in earlier if call.status == "unknown"), *result.calls])
    room = budget - sum(len(part) + 2 for part in parts)
    if not result.ok:
        if result.stdout and room > 60:
            parts.insert(1, f"Output so far:\n{clip_text(result.stdout.rstrip(), room - 20)}")
    elif result.stdout and result.value is not None:
        value = clip(value, max(room - 24 - min(len(result.stdout), room // 3), 0))
        parts[:0] = f"Output:\n{clip_text(result.stdout.rstrip(), room - 24 - len(value))}", f"Result:\n{value}"
    elif result.stdout.strip():
        parts.insert(0, clip_text(result.stdout.rstrip(), room))
    elif result.value is not None:
        parts.insert(0, clip(value, room))
    else:
        parts.insert(0, _silence(result.calls))
    return clip("\n\n".join(parts), budget)


def edits(calls: Sequence["Call"]) -> list[str]:
    """Tell of the calls whose arguments a person has replaced, which the script cannot see."""
    edited = [call for call in calls if call.edited]
    return (
        [_listing("A person changed these calls' arguments, and approved them as shown here:", edited)]
        if edited
        else []
    )


def _silence(calls: Sequence["Call"]) -> str:
    """List the calls of a script that gave nothing, or the model would run it again, writes and all, to print."""
    opening, advice = "The script finished with no value and no output", "Use return or print to see a result."
    if not (done := [call for call in calls if call.completed]):
        return f"{opening}, and {'no call completed' if calls else 'made no tool call'}. {advice}"
    warning = "" if all(call.read_only for call in done) else ", and a new script would make them again"
    return _listing(f"{opening}. {advice}\n\nThese calls completed{warning}:", done)


def _effects(result: "Result", earlier: Sequence["Call"], retry_with: str) -> list[str]:
    calls = [*earlier, *result.calls]
    done = [call for call in calls if call.completed]
    unknown = [call for call in calls if call.status == "unknown"]
    parts = []
    if done:
        parts.append(_listing("These calls completed:", done))
    if unknown:
        parts.append(
            _listing("These calls were started and may have had their effect; check before you repeat them:", unknown)
        )
    has_written = any(not call.read_only for call in (*done, *unknown))
    if not retry_with:
        parts += ["A new script would make them again."] * has_written
    elif has_written:
        parts.append(
            "In a retry, a call with the same arguments as a completed one gets its recorded result, and is not made "
            f'again. Send the corrected script with retry_of="{retry_with}".'
        )
    elif not calls and result.error and result.error.kind in ("syntax", "validation"):
        parts.append("Nothing ran.")
    else:
        parts.append(f"Run id: {retry_with}.")
    return parts


def _pause(result: "Result") -> str:
    waiting = _listing(
        f"Run {result.run_id} is paused. These calls await a person's approval, and have not been made:", result.pending
    )
    done = [call for call in result.calls if call.completed]
    return "\n\n".join(
        [
            waiting,
            *([_listing("These calls completed:", done)] if done else []),
            "You cannot approve them. Do not send them again: tell the user, and the run goes on once they decide.",
        ]
    )


def _loose_ends(calls: Sequence["Call"]) -> list[str]:
    """List what a script that succeeded may have passed over in silence."""
    groups = {
        "These calls were started and may have had their effect:": [c for c in calls if c.status == "unknown"],
        "These calls were not made:": [c for c in calls if c.status == "denied" or c.error == NOT_REACHED],
    }
    return [_listing(title, group) for title, group in groups.items() if group]


def _listing(title: str, calls: Sequence["Call"]) -> str:
    if len(calls) <= _LISTED:
        return "\n".join([title, *map(_item, calls)])
    counts: dict[str, int] = {}
    for call in calls[_LISTED - 3 : -3]:
        counts[call.tool] = counts.get(call.tool, 0) + 1
    middle = ", ".join(f"{count} to {tool}" for tool, count in counts.items())
    head, tail = (list(map(_item, part)) for part in (calls[: _LISTED - 3], calls[-3:]))
    return "\n".join([title, *head, f"- and {clip_text(middle, 400)}, then", *tail])


def _item(call: "Call") -> str:
    reason = call.decision and call.decision.reason
    return f"- {written(call)}" + (f", denied: {clip_value(reason, 500)}" if reason else "")


def written(call: "Call", width: int = 200) -> str:
    arguments = ", ".join(
        f"{name!s:.60}={clip_value(value, width)}" for name, value in list(call.arguments.items())[:20]
    )
    return f"{call.tool}({arguments if len(arguments) <= width else arguments[:width] + '...'})"
