"""Results that are declared in Python: their JSON Schema, and the types in which they reach a script."""

import contextlib
import datetime as dt
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import PydanticUserError, TypeAdapter

from codetools.schemas.arrival import ARRIVES_AS, KEYS, PythonResult
from codetools.schemas.iterables import unrolled
from codetools.schemas.references import Schema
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
        """Count a field as required, since an instance has every field, those with defaults too."""
        if field["type"] == "typed-dict-field" or field.get("serialization_exclude_if"):
            return super().field_is_required(field, total)
        return True

    def default_schema(self, schema: Any) -> Schema:
        """Leave the default out. It says nothing of a result, and its JSON form would suggest the wrong type."""
        return self.generate_inner(schema["schema"])

    def ser_schema(self, schema: Any) -> Schema | None:
        """Skip a serializer that is only for JSON, since a model crosses as `model_dump()` gives it."""
        only_for_json = schema.get("when_used", "always").startswith("json")
        return None if only_for_json else super().ser_schema(schema)


_BY_OWN_CLASS: TypeAdapter[Any] = TypeAdapter(Any)


class TypedResult(Typed):
    """Validates results, and lets through only the fields that the declared type has."""

    def __init__(self, annotation: Any) -> None:
        super().__init__(annotation, "serialization")

    def _validated(self, value: Any) -> Any:
        valid = self.adapter.validate_python(value, from_attributes=True)
        if self._kinds.isdisjoint(("model", "dataclass", "generator")):
            return valid
        # An instance of a subclass is valid as it is, and would cross with every field of its own class.
        declared = self.adapter.dump_python(valid, by_alias=True, warnings=False)
        if "generator" in self._kinds:
            return unrolled(declared)
        with contextlib.suppress(TypeError, ValueError):  # from a value that cannot be compared, such as an array
            if declared == _BY_OWN_CLASS.dump_python(valid, by_alias=True, warnings=False):
                return valid
        return declared

    def schema(self) -> Schema:
        described = PythonResult(super().schema())
        try:
            described.arriving = self.adapter.json_schema(mode="serialization", schema_generator=_ArrivalDescriber)
        except PydanticUserError:  # a class that only its JSON serializer describes
            return super().schema()
        return described
