"""Turns the images and files in an SDK tool's result into the dicts that scripts know, and that become artifacts."""

import base64
import re
from types import GeneratorType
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
    """Convert the images and files in a result that is LangChain's, Anthropic's or OpenAI's content blocks."""
    if type(result) in (list, tuple):
        return type(result)(_from_block(each) or each for each in result)
    if isinstance(result, GeneratorType):
        return (_from_block(each) or each for each in result)
    return result


def _from_block(block: Any) -> dict[str, Any] | None:
    match block:
        case (
            {"type": "image" | "file", "mime_type": str(kind), "base64": str(data)}
            | {"type": "file", "source_type": "base64", "mime_type": str(kind), "data": str(data)}
            | {"type": "image" | "document", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}}
        ):
            return from_data_url(f"data:{kind};base64,{data}", block.get("filename") or block.get("title"))
        case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
            return from_data_url(url)
        case {"type": "image", "url": str(url)}:
            return from_data_url(url)
    return None
