"""Writes text and values that others chose into Python source, so that they stay text and values."""

import keyword
import math
import re
import unicodedata

_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)\.(?= [^a-z])|[。！？]")


def one_line(text: object, limit: int | None = None) -> str:
    """Printable text with no line break of any kind, cut to `limit` characters with a mark."""
    line = " ".join(text.split()) if isinstance(text, str) else ""
    if not line.isprintable():
        line = "".join(filter(str.isprintable, line))
    return line if limit is None or len(line) <= limit else line[: max(limit - 3, 0)].rstrip() + "..."


def first_sentence(text: str, limit: int) -> str:
    paragraph = one_line(text.strip()[: 8 * limit].split("\n\n")[0])
    end = _SENTENCE_END.search(paragraph)
    return one_line(paragraph[: end.end()] if end else paragraph, limit)


def docstring(text: str) -> str:
    """Give a docstring at one level of indentation, keeping the text's lines and dropping its blank ones."""
    lines = [line.replace("\\", "\\\\") for line in map(one_line, text.splitlines()) if line]
    body = "\n    ".join(lines).replace('"""', '""\\"')
    return f'    """{body}{" " if body.endswith(chr(34)) else ""}"""'


def literal(value: object, depth: int = 0) -> str:
    """Give Python source for a JSON value. Anything else is `...`."""
    match value:
        case str():
            source = str.__repr__(value)
            return source if '"' in value or "'" in value else f'"{source[1:-1]}"'
        case None | bool():
            return repr(value)
        case int() if value.bit_length() < 1000:
            return int.__repr__(value)
        case float() if math.isfinite(value):
            return float.__repr__(value)
        case list() | tuple() if depth < 8:
            return f"[{', '.join(literal(item, depth + 1) for item in value)}]"
        case dict() if depth < 8:
            pairs = (f"{literal(key, depth + 1)}: {literal(item, depth + 1)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    return "..."


def is_name(text: str) -> bool:
    """Tell whether `f(text=1)` passes exactly this key. Python normalises identifiers and mangles `__names`."""
    return (
        text.isidentifier()
        and not keyword.iskeyword(text)
        and not text.startswith("__")
        and unicodedata.is_normalized("NFKC", text)
    )


def to_name(text: str) -> str:
    name = "".join(char if f"_{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", text))
    if keyword.iskeyword(name):
        return f"{name}_"
    return name if is_name(name) else f"tool_{name}"
