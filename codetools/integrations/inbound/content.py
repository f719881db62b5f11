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
    """Return a block with its content decoded. Its other fields stay, since it may be a record of the tool's own."""
    match block:
        case {"type": "image" | "file", "mime_type": str(kind), "base64": str(data)}:
            field, url = "base64", f"data:{kind};base64,{data}"
        case {"type": "file", "source_type": "base64", "mime_type": str(kind), "data": str(data)}:
            field, url = "source_type", f"data:{kind};base64,{data}"
        case {"type": "image" | "document", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            field, url = "source", f"data:{kind};base64,{data}"
        case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
            field = "image_url"
        case {"type": "image", "url": str(url)}:
            field = "url"
        case _:
            return None
    content = from_data_url(url, block.get("name") or block.get("filename") or block.get("title"))
    return content and {key: value for key, value in block.items() if key != field} | content
