"""Reads text as editors and shells really save it."""

import json
import os
from pathlib import Path


class NotText(ValueError):
    """Bytes that are not text in an encoding that can be told for certain."""


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a file as `decode_text` does. Raises `NotText`, which names the file, or `OSError`."""
    try:
        return decode_text(Path(path).read_bytes())
    except NotText as error:
        raise NotText(f"{os.fspath(path)}: {error}") from None


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, without its byte order mark and with every line ending made a newline.

    Legacy code pages cannot be told apart, so they raise `NotText` rather than being guessed.
    """
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise NotText(
            f"line {line} is not {error.encoding.upper()} (byte {error.object[error.start]:#04x}); "
            "save the file as UTF-8"
        ) from None
    if "\0" in text:
        raise NotText("it holds NUL bytes, so it is not text; save the file as UTF-8")
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
