"""A result for people, in a terminal or a notebook, with a timeline of its calls."""

import json
import re
from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

from codetools.results.clip import clip, clip_text, clip_value
from codetools.results.images import IMAGE_TYPES
from codetools.results.json_form import jsonable
from codetools.results.reply import written

if TYPE_CHECKING:
    from codetools.results.call import Call
    from codetools.results.result import Result

_ROWS, _BAR, _CHARS = 40, 24, 4000
_COLOURS = {"ok": "#2e8b57", "pending": "#b8860b", "unknown": "#b8860b", "error": "#d1453b", "denied": "#d1453b"}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters written out, so that a script or a tool cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def summary(result: "Result") -> str:
    count = f"{len(result.calls)} call{'s' * (len(result.calls) != 1)}"
    if result.error:
        outcome = f"{result.error.kind} error: {result.error.message.partition(chr(10))[0]:.120}"
    else:
        outcome = f"ok: {clip_value(result.value, 120)}" if result.ok else f"paused: {len(result.pending)} to approve"
    return printable(f"{outcome} ({count}, run {result.run_id})")


def timeline(result: "Result") -> str:
    lines = []
    for call, start, width in _bars(result):
        left = min(int(start * _BAR), _BAR - 1)
        bar = "" if call.started is None else " " * left + "#" * min(max(1, round(width * _BAR)), _BAR - left)
        lines.append(f"{_status(call):<7} |{bar:<{_BAR}}| {_duration(call):>9}  {_row(call, 70)}")
    return printable("\n".join([*lines, *_omitted(result)]))


def for_terminal(result: "Result") -> str:
    parts = [f"{title}:\n{text}" for title, text in _sections(result)]
    calls = [f"Calls:\n{timeline(result)}"] if result.calls else []
    return printable("\n\n".join([_heading(result), *parts, *calls]))


def for_notebook(result: "Result") -> str:
    parts = [f"<b>{escape(_heading(result))}</b>"]
    for title, text in _sections(result):
        parts.append(f'<div>{title}</div><pre style="white-space:pre-wrap">{escape(printable(text))}</pre>')
    for each in result.artifacts:  # a file is only ever a download, since it may be a script's HTML or SVG
        name, link = escape(each.name), f"data:application/octet-stream;base64,{each.base64}"
        parts += [f'<img src="{each.data_url}" alt="{name}">'] * (each.mime_type in IMAGE_TYPES)
        parts.append(f'<div><a href="{link}" download="{name}">{name}</a></div>')
    rows = [
        f'<tr><td>{_status(call)}</td><td style="width:12em"><div style="height:.7em;min-width:2px;'
        f'margin-left:{start:.1%};width:{width:.1%};background:{_COLOURS[call.status]}"></div></td>'
        f'<td>{_duration(call)}</td><td style="text-align:left">'
        f"<code>{escape(printable(_row(call, 200)))}</code></td></tr>"
        for call, start, width in _bars(result)
    ]
    return f"<div>{''.join(parts)}<table>{''.join(rows)}</table>{''.join(_omitted(result))}</div>"


def _heading(result: "Result") -> str:
    state = f"failed ({result.error.kind})" if result.error else "ok" if result.ok else "paused for approval"
    return f"Run {result.run_id}: {state}"


def _sections(result: "Result") -> Iterator[tuple[str, str]]:
    if result.stdout:
        yield "Output", clip_text(result.stdout.rstrip(), _CHARS)
    if result.error:
        yield "Error", clip_text(result.error.detail or result.error.message, _CHARS)
    elif result.value is not None:
        yield "Value", clip(result.value, _CHARS)
    yield from (("Note", note) for note in result.notes)


def _bars(result: "Result") -> Iterator[tuple["Call", float, float]]:
    """Each call with its start and length, as shares of the time from the first start to the last end."""
    spans = [(call.started, call.started + call.seconds) for call in result.calls if call.started is not None]
    first = min((start for start, _ in spans), default=0.0)
    total = max((end for _, end in spans), default=0.0) - first or 1.0
    for call in result.calls[:_ROWS]:
        yield call, ((call.started or first) - first) / total, call.seconds / total


def _omitted(result: "Result") -> list[str]:
    return [f"and {len(result.calls) - _ROWS:,} more calls"] if len(result.calls) > _ROWS else []


def _row(call: "Call", width: int) -> str:
    """Write a call on one line, so that a script cannot forge a row. One that a person may approve is never cut."""
    is_whole = call.status == "pending"
    text = f"{call.tool}({_whole_arguments(call)})" if is_whole else written(call, width)
    return text.replace("\n", "\\n")


def _whole_arguments(call: "Call") -> str:
    return ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in jsonable(call.arguments).items()
    )


def _status(call: "Call") -> str:
    return "reused" if call.reused else call.status


def _duration(call: "Call") -> str:
    return "" if call.started is None else f"{call.seconds * 1000:,.1f} ms"
