"""The text that the model reads after a script."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from codetools.results.artifacts import Artifact
from codetools.results.clip import clip, clip_text, clip_value
from codetools.results.images import for_a_model

if TYPE_CHECKING:
    from codetools.results.call import Call
    from codetools.results.result import Background, Result

LISTED = 12

_READ_ON = "The whole value is in the variable `_`. Slice or filter it in your next script."
_IN_DOUBT = "A call that may have had its effect raises in a retry, so leave it out if you find that it did. "


def reply(
    result: "Result",
    value: Any,
    pending: Sequence["Call"],
    background: "Background",
    budget: int,
    files: Sequence[Artifact],
) -> str:
    """Write the reply, with `value` for the script's own. `files` are the artifacts that are not in it."""
    parts = [*_attached(files), *result.notes, *edits(result.calls), *for_a_model(result.artifacts)[1]]
    if result.error:
        parts.insert(0, clip_text(result.error.detail or result.error.message, budget // 2))
        parts += _effects(result, background)
    elif not result.ok:
        parts.insert(0, _pause(result, pending))
    else:
        parts += _loose_ends(result.calls, background)
    room = budget - sum(len(part) + 2 for part in parts)
    if result.ok:
        parts[:0] = _success(result, value, room, in_session=background.in_session)
    elif result.stdout and room > 60:
        parts.insert(1, f"Output so far:\n{clip_text(result.stdout.rstrip(), room - 20)}")
    return clip("\n\n".join(parts), budget)


def _success(result: "Result", value: Any, room: int, *, in_session: bool) -> list[str]:
    """Write the script's value and output."""
    if result.value is None and result.artifacts and not result.stdout.strip():
        return []
    if result.value is None:
        return [clip_text(result.stdout.rstrip(), room) if result.stdout.strip() else _silence(result.calls)]
    room -= (len(_READ_ON) + 2) * in_session + 24 * bool(result.stdout)
    shown = clip(value, max(room - min(len(result.stdout), room // 3), 0))
    advice = [_READ_ON] * (in_session and "[truncated" in shown)
    if not result.stdout:
        if type(value) in (list, tuple) and 0 < len(value) <= len(result.calls) and all(each is None for each in value):
            writes = [call for call in result.calls if call.completed and not call.read_only]
            advice += _section("The script succeeded. These calls completed, so do not repeat them:", writes)
        return [shown, *advice]
    return [f"Output:\n{clip_text(result.stdout.rstrip(), room - len(shown))}", f"Result:\n{shown}", *advice]


def _attached(files: Sequence[Artifact]) -> list[str]:
    listed = ", ".join(f"{each.name} ({len(each.data):,} bytes)" for each in files)
    return [f"Charts and files for the user: {clip_text(listed, 1000)}"] if files else []


def edits(calls: Sequence["Call"]) -> list[str]:
    """Tell of the calls whose arguments a person has replaced, which the script cannot see."""
    title = "A person changed these calls' arguments, and approved them as shown here:"
    return _section(title, [call for call in calls if call.edited])


def _silence(calls: Sequence["Call"]) -> str:
    """List the calls of a script that gave nothing, or the model would run it again, writes and all, to print."""
    opening = "The script finished with no value and no output"
    advice = "Use return or print to see a result."
    done = [call for call in calls if call.completed]
    if not done:
        return f"{opening}, and {'no call completed' if calls else 'made no tool call'}. {advice}"
    if all(call.read_only for call in done):
        return listing(f"{opening}. {advice}\n\nThese calls completed:", done)
    return listing("The script succeeded, and returned nothing. These calls completed, so do not repeat them:", done)


def _effects(result: "Result", background: "Background") -> list[str]:
    """List what a failed script has done, and say how to go on."""
    done = [call for call in result.calls if call.completed]
    unknown = [call for call in result.calls if call.status == "unknown" and not call.reused]
    parts = _section("These calls completed:", done)
    parts += _section("These calls were started and may have had their effect; check before you repeat them:", unknown)
    denied = [call for call in result.calls if call.status == "denied" and call.decision]
    parts += _section("These calls were denied. Do not send them again unless the user asks:", denied)
    parts += _unmatched(background)
    has_written = any(background.unmatched) or any(not call.read_only for call in (*done, *unknown))
    if not result.calls and not has_written and result.error and result.error.kind in ("syntax", "validation"):
        parts.append("Nothing ran.")
    elif not background.retry_with:
        parts += ["A new script would make them again."] * has_written
    elif has_written:
        parts.append(
            "In a retry, a call with the same arguments as a completed one gets its recorded result, and is not made "
            'again. Only if a tool must be called anew, as for a fresh status, add again=["name"]. '
            f"{_IN_DOUBT * any(not call.read_only for call in unknown)}"
            f'Send the corrected script with retry_of="{background.retry_with}".'
        )
    else:
        parts.append(f"Run id: {background.retry_with}.")
    return parts


def _unmatched(background: "Background") -> list[str]:
    titles = "Earlier runs made these calls, which stand:", "These earlier calls may have had their effect:"
    groups = zip(titles, background.unmatched, strict=True)
    return ["\n- ".join([title, *lines]) for title, lines in groups if lines]


def _pause(result: "Result", pending: Sequence["Call"]) -> str:
    done = _section("These calls completed:", [call for call in result.calls if call.completed])
    unmade = [call for call in pending if call.started is None]
    if started := [call for call in pending if call.started is not None]:
        title = f"Run {result.run_id} has not finished. These calls were started, and may have had their effect:"
        return "\n\n".join([listing(title, started), *_section("These calls have not been made:", unmade), *done])
    title = f"Run {result.run_id} is paused. These calls await a person's approval, and have not been made:"
    advice = "You cannot approve them. Do not send them again: tell the user, and the run goes on once they decide."
    reasons = [f"{why}." for why in dict.fromkeys(call.why for call in unmade) if why][:LISTED]
    return "\n\n".join(["\n".join([listing(title, unmade), *reasons]), *done, advice])


def _loose_ends(calls: Sequence["Call"], background: "Background") -> list[str]:
    """List what a script that succeeded may have passed over in silence."""
    unknown = [call for call in calls if call.status == "unknown" and not call.reused]
    skipped = background.skipped()
    parts = _section("These calls were started and may have had their effect:", unknown)
    parts += _section("These calls were not made:", [c for c in calls if c.id in skipped or c.status == "denied"])
    if reused := Counter(call.tool for call in calls if call.reused):
        called = Counter(call.tool for call in calls)
        names = ", ".join(_share(tool, count, called[tool]) for tool, count in reused.items())
        parts.append(
            f"Recorded results were reused, with no new call, for: {clip_text(names, 400)}. "
            "Only if you need all of a tool's calls made again, with their effects, "
            f'send the script with retry_of="{background.retry_with}" and again=["{next(iter(reused))}"].'
        )
    return parts + _unmatched(background)


def _share(tool: str, reused: int, called: int) -> str:
    return f"{reused} of the {called} calls to {tool}" if reused < called else tool + f" x{reused}" * (reused > 1)


def _section(title: str, calls: Sequence["Call"]) -> list[str]:
    return [listing(title, calls)] if calls else []


def listing(title: str, calls: Sequence["Call"]) -> str:
    """Write a title and a line for each call, or for the first and the last of many."""
    if len(calls) <= LISTED:
        return "\n".join([title, *map(_item, calls)])
    counts: dict[str, int] = {}
    for call in calls[LISTED - 3 : -3]:
        counts[call.tool] = counts.get(call.tool, 0) + 1
    middle = ", ".join(f"{count} to {tool}" for tool, count in counts.items())
    head, tail = (list(map(_item, part)) for part in (calls[: LISTED - 3], calls[-3:]))
    return "\n".join([title, *head, f"- and {clip_text(middle, 400)}, then", *tail])


def _item(call: "Call") -> str:
    reason = call.decision and call.decision.reason
    return f"- {written(call)}" + ", reused" * call.reused + (f", denied: {clip_value(reason, 500)}" if reason else "")


def written(call: "Call", width: int = 200) -> str:
    arguments = ", ".join(
        f"{name!s:.60}={clip_value(value, width)}" for name, value in list(call.arguments.items())[:20]
    )
    return f"{call.tool}({arguments if len(arguments) <= width else arguments[:width] + '...'})"
