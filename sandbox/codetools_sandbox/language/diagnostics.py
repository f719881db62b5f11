"""Shows a place in a script: its line, with a caret beneath."""

from unicodedata import combining, east_asian_width

from codetools_sandbox.outcome import Span

_WIDTH = 160


def excerpt(source: str, span: Span) -> str:
    """Return the span's line and a line of carets, or nothing if the span is not in the source."""
    from asttokens import LineNumbers

    number, start, end_number, end = span
    lines = source.split("\n")
    if not 1 <= number <= len(lines):
        return ""
    line = lines[number - 1].encode("utf-8", "replace").decode()
    columns = LineNumbers(line)
    start = columns.from_utf8_col(1, start)
    end = columns.from_utf8_col(1, end) if end_number == number else len(line)
    left = max(0, start - _WIDTH // 2) if len(line) > _WIDTH else 0
    shown = "".join(char if char.isprintable() else " " for char in line[left : left + _WIDTH])
    before, marked = shown[: start - left], shown[start - left : max(end, start) - left]
    gutter = f"  {number} | "
    return f"{gutter}{shown}\n{' ' * (len(gutter) - 2)}| {' ' * _cells(before)}{'^' * max(1, _cells(marked))}"


def _cells(text: str) -> int:
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)
