"""Reads text as editors and shells really save it."""

import codecs
import os
from pathlib import Path

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class NotText(ValueError):
    """Bytes that are not text in an encoding that can be told for certain."""


def read_text(path: str | os.PathLike[str]) -> str:
    """As `decode_text`, for a file. Raises `NotText`, which names the file, or `OSError`."""
    try:
        return decode_text(Path(path).read_bytes())
    except NotText as error:
        raise NotText(f"{os.fspath(path)}: {error}") from None


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, without its byte order mark and with every line ending made a newline.

    Legacy code pages cannot be told apart, so they raise `NotText` rather than being guessed.
    """
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise NotText(
            f"line {line} is not {encoding.upper()} (byte {data[error.start]:#04x}); save the file as UTF-8"
        ) from None
    if "\0" in text:
        raise NotText("it holds NUL bytes, so it is not text; save the file as UTF-8")
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a NUL beside each ASCII character, nearly always on the same side.
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) > 4 * min(even, odd) and max(even, odd) >= min(len(data), 4096) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"
