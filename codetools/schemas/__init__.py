"""What a tool accepts and returns, however its author wrote that down.

A `Shape` comes from a function's signature (`signature`), a model class (`typed`) or JSON Schema (`declared`). Each
describes itself as JSON Schema and validates arguments. pydantic and jsonschema-rs load when first needed.
"""

from typing import Any, Protocol

from codetools.schemas.repair import normalize

__all__ = ["Shape", "normalize"]


class Shape(Protocol):
    parameters: tuple[str, ...]
    required: frozenset[str]
    accepts_extra: bool

    def schema(self) -> dict[str, Any]:
        """JSON Schema for the arguments. The caller must not change it."""

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Give a new dict with defaults applied, or raise `Invalid`."""

    def rejects(self, name: str, value: Any) -> str | None:
        """Say why `validate` is sure to refuse this value, without running any of the user's code."""
