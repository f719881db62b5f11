"""Turns the images and files in an SDK tool's result into the dicts that scripts know, and that become artifacts."""

import base64
import re
from typing import Any

_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)


def media(mime_type: str, data: bytes, name: str | None = None) -> dict[str, Any]:
    """Return an image or a file as a script gets it."""
    kind = "image" if mime_type.startswith("image/") else "file"
    return {"type": kind, "mime_type": mime_type, "data": data} | ({"name": name} if name else {})


def from_data_url(url: str, name: str | None = None) -> dict[str, Any] | None:
    """Return what a Base64 `data:` URL holds, or None for any other text."""
    found = _DATA_URL.fullmatch(url)
    try:
        return media(found[1], base64.b64decode(found[2]), name) if found else None
    except ValueError:
        return None


def from_blocks(result: Any) -> Any:
    """Convert the image blocks in a result that is a list of LangChain's, Anthropic's or OpenAI's content blocks."""
    return [_from_block(each) or each for each in result] if type(result) is list else result


def _from_block(block: Any) -> dict[str, Any] | None:
    match block:
        case {"type": "image", "mime_type": str(kind), "base64": str(data)} | {
            "type": "image",
            "source": {"media_type": str(kind), "data": str(data)},
        }:
            return from_data_url(f"data:{kind};base64,{data}")
        case {"type": "image_url", "image_url": str(url) | {"url": str(url)}}:
            return from_data_url(url)
    return None
