"""Results that are declared in Python: their JSON Schema, and the types in which they reach a script."""

import datetime as dt
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import PydanticUserError

from codetools.schemas.arrival import ARRIVES_AS, KEYS, PythonResult
from codetools.schemas.repair import Schema
from codetools.schemas.typed import Describer, Typed

# By the names that pydantic's core schemas give them.
_SCALARS: dict[str, type] = {kind.__name__.lower(): kind for kind in (bytes, complex, Decimal, UUID)}
_SCALARS |= {kind.__name__: kind for kind in (dt.date, dt.time, dt.datetime, dt.timedelta)}
_CONTAINERS: dict[str, type] = {kind.__name__: kind for kind in (tuple, set, frozenset, dict)}


class _ArrivalDescriber(Describer):
    def generate_inner(self, schema: Any) -> Schema:
        described = super().generate_inner(schema)
        serializer = schema.get("serialization")
        if "$ref" in described or (serializer and self.ser_schema(serializer) is not None):
            return described
        if kind := _SCALARS.get(schema["type"]):
            return {key: described[key] for key in described.keys() & {"description"}} | {ARRIVES_AS: kind}
        if kind := _CONTAINERS.get(schema["type"]):
            implied = ("minItems", "maxItems") if "prefixItems" in described else ("uniqueItems",)
            described = {key: value for key, value in described.items() if key not in implied} | {ARRIVES_AS: kind}
            if "keys_schema" in schema:
                described[KEYS] = self.generate_inner(schema["keys_schema"])
        return described

    def field_is_required(self, field: Any, total: bool) -> bool:
        """An instance has every field, those with defaults too."""
        if field["type"] == "typed-dict-field" or field.get("serialization_exclude_if"):
            return super().field_is_required(field, total)
        return True

    def default_schema(self, schema: Any) -> Schema:
        """A default says nothing of a result, and its JSON form would suggest the wrong type."""
        return self.generate_inner(schema["schema"])

    def ser_schema(self, schema: Any) -> Schema | None:
        """A model crosses as `model_dump()` gives it, so a serializer that is only for JSON has no say."""
        only_for_json = schema.get("when_used", "always").startswith("json")
        return None if only_for_json else super().ser_schema(schema)


class TypedResult(Typed):
    def __init__(self, annotation: Any) -> None:
        super().__init__(annotation, "serialization")

    def schema(self) -> Schema:
        described = PythonResult(super().schema())
        try:
            described.arriving = self.adapter.json_schema(mode="serialization", schema_generator=_ArrivalDescriber)
        except PydanticUserError:  # a class that only its JSON serializer describes
            return super().schema()
        return described
