"""The bounds of a standing approval: a JSON Schema for each of some parameters, read so that they fail closed."""

import math
from collections.abc import Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.schemas.meaning import JsonForm
from codetools.schemas.validator import Validator

# JSON Schema lets a keyword pass any value of another type, so that "1000" is within a maximum of 50. Here it does not.
_TYPE_OF = {
    **dict.fromkeys("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf".split(), "number"),
    **dict.fromkeys("pattern minLength maxLength".split(), "string"),
    **dict.fromkeys("items minItems maxItems uniqueItems".split(), "array"),
    **dict.fromkeys("properties required additionalProperties".split(), "object"),
}
_OTHERS = ("type", "enum", "const", "anyOf", "allOf", "not", "title", "description")


class _ForBounds(JsonForm):
    def decimal(self, value: Any) -> Any:
        return self.scalar(float(value))

    def scalar(self, value: Any) -> Any:
        return None if type(value) is float and not math.isfinite(value) else super().scalar(value)


class Bounds:
    """Says whether a call's arguments are within bounds. Raises `ValueError` for bounds that would not bind."""

    def __init__(self, within: Mapping[str, Any]) -> None:
        schema = _strict({"properties": _ForBounds().convert(dict(within)), "required": list(within)})
        try:
            self._validator = Validator(schema)
        except DefinitionError as error:
            raise ValueError(f"within cannot be used: {error}.") from None

    def hold(self, arguments: Mapping[str, Any]) -> bool:
        bounded = {name: arguments[name] for name in self._validator.root["required"] if name in arguments}
        return self._validator.accepts(self._validator.root, _ForBounds().convert(bounded))


def _strict(schema: Any, *, is_negated: bool = False) -> Any:
    if isinstance(schema, bool):
        return schema
    if not isinstance(schema, dict):
        raise ValueError(f'within has {schema!r:.80}; give each parameter a JSON Schema, such as {{"maximum": 50}}.')
    if unknown := schema.keys() - _TYPE_OF.keys() - set(_OTHERS):
        raise ValueError(f"within has the keyword {min(unknown)!r}; use {', '.join([*_TYPE_OF, *_OTHERS[:-2]])}.")
    strict = dict(schema)
    for key, part in schema.items():
        if key in ("items", "additionalProperties", "not"):
            strict[key] = _strict(part, is_negated=is_negated != (key == "not"))
        elif key in ("anyOf", "allOf") and isinstance(part, list):
            strict[key] = [_strict(each, is_negated=is_negated) for each in part]
        elif key == "properties" and isinstance(part, dict):
            strict[key] = {name: _strict(each, is_negated=is_negated) for name, each in part.items()}
    if "type" not in schema and not is_negated and (types := {_TYPE_OF[key] for key in schema if key in _TYPE_OF}):
        strict["type"] = sorted(types)
    return strict
