"""Takes what a script wants out of an MCP tool's result."""

import base64
import json
from typing import Any

from codetools.errors import ToolError


def payload(result: Any, schema: dict[str, Any] | None) -> Any:
    """The structured content, else the content: nothing, one value or a list. `schema` is the tool's output schema."""
    if result.is_error:
        texts = [block.text for block in result.content if block.type == "text"]
        raise ToolError("\n".join(texts) or "The tool reported a failure.")
    structured = result.structured_content
    # Structured content cannot hold bytes, so where there are any it is not the whole result.
    if structured is not None and not any(block.type in ("image", "audio") for block in result.content):
        wrapped = isinstance(structured, dict) and structured.keys() == {"result"} and (not schema or _wraps(schema))
        return structured["result"] if wrapped else structured
    values = [_value(block) for block in result.content]
    return values if len(values) > 1 else values[0] if values else None


def payload_schema(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    """The schema of what `payload` gives."""
    if not schema or not _wraps(schema):
        return schema
    inner = schema["properties"]["result"]
    return inner | {"$defs": schema.get("$defs", {})} if isinstance(inner, dict) else None


def _wraps(schema: dict[str, Any]) -> bool:
    """Is this how the server SDKs put a value that is not an object into one?"""
    return isinstance(schema.get("properties"), dict) and schema["properties"].keys() == {"result"}


def _value(block: Any) -> Any:
    if block.type == "text":
        return _parsed(block.text)
    if block.type in ("image", "audio"):
        return {"type": block.type, "mime_type": block.mime_type, "data": base64.b64decode(block.data)}
    if block.type == "resource":
        held = block.resource
        body = {"text": held.text} if hasattr(held, "text") else {"data": base64.b64decode(held.blob)}
        return {"type": "resource", "uri": str(held.uri), "mime_type": held.mime_type} | body
    return block.model_dump(mode="json", exclude_none=True)


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text)
        # The version "1.10" and the commit "12e45" are also JSON, but nobody wrote them as numbers.
        return value if isinstance(value, dict | list) or json.dumps(value, allow_nan=False) == text else text
    except (ValueError, RecursionError):
        return text
