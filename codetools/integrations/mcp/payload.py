"""Takes what a script wants out of an MCP tool's result."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from codetools.errors import ToolError
from codetools.schemas.json_text import parsed

# The key under which a structured result carries whatever else the server sent.
EXTRA = "extra_content"

# A server, or a proxy before it, has only words with which to say that it stopped waiting for its own work.
_GAVE_UP = re.compile(
    r"(?i)timed[ _-]?out|\w+timeout(error|exception)?\b"
    r"|\btime-?out(error|exception)?\b(?!\W*(must|should|is req|input))"
    r"|deadline[ _]exceeded|\b(status|http|error|code)\W{1,4}5(?!01)\d\d\b|bad gateway|connection (reset|lost|closed)"
)


def reported(message: str) -> ToolError:
    """Return the error for a failure that a server has reported. After a timeout, its work may have gone on."""
    if _GAVE_UP.search(message[:5000]):
        return ToolError(f"{message.rstrip('.')}. The call may have taken effect.", kind="unknown")
    return ToolError(message)


def payload(
    result: Any, schema: dict[str, Any] | None, note: Callable[[str], None], remarks: Sequence[str] = ()
) -> Any:
    """Give the structured content, or else the content: nothing, one value or a list. Raises `ToolError`.

    `schema` is the tool's output schema. `remarks` is further text that must reach the model. It goes to `note`,
    with any other content, where the value is no dict and so has no room for it.
    """
    structured = result.structured_content
    wrapped = isinstance(structured, dict) and structured.keys() == {"result"} and (not schema or _wraps(schema))
    value = structured["result"] if wrapped else structured
    # Server SDKs repeat a list as one block for each item.
    by_item = (
        isinstance(value, list)
        and len(value) == len(result.content)
        and all(map(_repeats, result.content, value, value))
    )
    others = [
        block for block in result.content if structured is None or not (by_item or _repeats(block, structured, value))
    ]
    if result.is_error:
        texts = [_in_words(block) for block in result.content]
        if structured and not any(block.type == "text" and _json(block.text) == structured for block in result.content):
            texts += [json.dumps(structured, ensure_ascii=False)] * (not isinstance(value, str) or value not in texts)
        raise ToolError("\n".join([*texts, *remarks]) or "The tool reported a failure.")
    has_media = any(block.type in ("image", "audio") for block in others)
    if structured is None or (has_media and (not isinstance(value, dict) or (not schema and len(result.content) > 1))):
        values = [*map(_value, result.content), *remarks]
        values += [value] * (isinstance(value, dict) and value not in values)
        return values if len(values) > 1 else values[0] if values else None
    extra: list[Any] = [*map(_value, others), *remarks]
    if not extra or not isinstance(value, dict):
        for text in [*map(_in_words, others), *remarks]:
            note(text)
        return value
    if has_media and len(extra) == 1 and value.keys().isdisjoint(extra[0]):
        return value | extra[0]  # both what the signature promises, and an image as scripts know it
    return value | {EXTRA + "_" * (EXTRA in value): extra}


def payload_schema(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    """Give the schema of what `payload` gives, but for the keys that it may add."""
    if not schema or not _wraps(schema):
        return schema
    inner = schema["properties"]["result"]
    definitions: dict[str, Any] = {"$defs": {}} | {
        key: schema[key] for key in ("$defs", "definitions") if key in schema
    }
    return inner | definitions if isinstance(inner, dict) else None


def resource_value(held: Any) -> dict[str, Any]:
    """Give a resource's contents as a script gets them."""
    body = {"text": held.text} if hasattr(held, "text") else {"data": base64.b64decode(held.blob)}
    return {"type": "resource", "uri": str(held.uri), "mime_type": held.mime_type} | body


def _repeats(block: Any, structured: Any, value: Any) -> bool:
    """Tell whether a block is only the copy of the structured content that servers add for older clients."""
    if block.type != "text":
        return False
    parts = value.values() if isinstance(value, dict) else ()
    readings = block.text, _json(block.text)
    return not block.text or any(each in readings for each in chain((structured, value), parts))


def _in_words(block: Any) -> str:
    """Put a block into words."""
    if block.type == "text":
        return str(block.text)
    held = getattr(block, "resource", block)
    return " ".join(
        str(each) for each in (f"[{block.type}]", getattr(held, "uri", ""), getattr(held, "text", "")) if each
    )


def _wraps(schema: dict[str, Any]) -> bool:
    """Tell whether this is how the server SDKs put a value that is not an object into one."""
    return isinstance(schema.get("properties"), dict) and schema["properties"].keys() == {"result"}


def _value(block: Any) -> Any:
    if block.type == "text":
        return parsed(block.text)
    if block.type in ("image", "audio"):
        return {"type": block.type, "mime_type": block.mime_type, "data": base64.b64decode(block.data)}
    if block.type == "resource":
        return resource_value(block.resource)
    return block.model_dump(mode="json", exclude_none=True)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
