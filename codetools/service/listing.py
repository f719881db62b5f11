"""The body of `GET /tools`."""

import hashlib
import json
from typing import Any

from codetools.results.json_form import jsonable
from codetools.schemas.references import resolve
from codetools.tools.catalog import Catalog


class Listing:
    """It is built once for each state of the catalog, and replicas with the same tools give the same `etag`."""

    def __init__(self, catalog: Catalog) -> None:
        self.body = json.dumps([jsonable(_entry(catalog, name)) for name in catalog.tools]).encode()
        self.etag = f'"{hashlib.sha256(self.body).hexdigest()[:32]}"'


def _entry(catalog: Catalog, name: str) -> dict[str, Any]:
    entry = catalog.entry(name)
    return {
        "name": name,
        "description": entry.description,
        "parameters": short_form(entry.input_schema),
        "input_schema": entry.input_schema,
        "output_schema": entry.output_schema,
        "call": entry.call,
        "toolkit": entry.toolkit,
        "guidelines": entry.guidelines,
        "needs_approval": entry.needs_approval,
        "read_only": catalog.tools[name].read_only,
    }


def short_form(schema: dict[str, Any]) -> dict[str, str]:
    """Each parameter's JSON type, such as "string" or "integer|string". That it may be null is left out."""
    kinds = {name: dict.fromkeys(_types(each, schema)) for name, each in schema.get("properties", {}).items()}
    return {
        name: "any" if "any" in types else "|".join(each for each in types if each != "null") or "null"
        for name, types in kinds.items()
    }


def _types(node: Any, root: dict[str, Any], depth: int = 0) -> list[str]:
    if not isinstance(node, dict) or depth > 4:
        return ["any"]
    if named := node.get("type"):
        return [named] if isinstance(named, str) else list(named)
    branches = node.get("anyOf") or node.get("oneOf") or node.get("allOf", [])[:1]
    if "$ref" in node:
        branches = [resolve(root, node["$ref"])]
    return [each for branch in branches for each in _types(branch, root, depth + 1)] or ["any"]
