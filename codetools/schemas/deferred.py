"""A schema that is put together when it is first needed."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from codetools.schemas.references import Schema


class Deferred(Mapping[str, Any]):
    """Stands for a schema that its source repairs itself, and that shares its definitions with many others.

    `outline` is the top of it, without `$defs`. Its defaults are shown and never filled in: they are a remote server's
    to apply, and one that was sent with a partial update would overwrite what is stored. A `Decimal` stays one
    where the schema takes a number, so that its digits can be sent. Inside the argument `keeps_nulls`, so does a None.
    """

    def __init__(
        self, build: Callable[[], Schema], outline: Schema | None = None, keeps_nulls: str | None = None
    ) -> None:
        self._build = build
        self.outline = outline or {}
        self.keeps_nulls = keeps_nulls

    @cached_property
    def schema(self) -> Schema:
        return self._build()

    def __getitem__(self, key: str) -> Any:
        return self.schema[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.schema)

    def __len__(self) -> int:
        return len(self.schema)

    def __bool__(self) -> bool:
        return True
