"""Recognises the values in a query. `/tmp/report.csv` says "file path" about the tool, and little about reports."""

import re

_MAX_TOKEN = 200  # these patterns see one short token at a time, which bounds their backtracking
_KINDS = tuple(
    (re.compile(pattern), kind)
    for pattern, kind in (
        (r"(https?://|www\.)\S+", "url"),
        (r"[\w.+-]+@[\w-]+(\.[\w-]+)+", "email"),
        (r"(~|\.{1,2}|[A-Za-z]:)?[/\\][\w.-]+[/\\.]\S+", "file path"),
        (r"\d{1,3}(\.\d{1,3}){3}", "ip address"),
        (r"\d{4}[-/.]\d\d?[-/.]\d\d?(T\S+)?|\d\d?[-/.]\d\d?[-/.]\d{4}", "date"),
        (r"(?i)(mon|tues|wednes|thurs|fri|satur|sun)day|tomorrow|yesterday", "date"),
        (r"(?i)january|february|march|april|june|july|august|september|october|november|december", "date"),
        (r"(?i)\d\d?:\d\d(:\d\d)?([ap]m)?|\d\d?[ap]m", "time"),
        (r"[$€£¥]\d[\d,.]*", "amount"),
    )
)


def separate_values(query: str) -> tuple[str, str]:
    """Give the query with each value replaced by the name of its kind, and the values themselves."""
    said, values = [], []
    for token in query.split():
        bare = token[:_MAX_TOKEN].strip("\"'`()<>[],;?!").rstrip(".:")
        kind = next((kind for pattern, kind in _KINDS if pattern.fullmatch(bare)), None)
        said.append(kind or token)
        if kind:
            values.append(token)
    return " ".join(said), " ".join(values)
