"""`str.format` and `str.format_map`, with the attributes in their fields read through the guard."""

from _string import formatter_field_name_split, formatter_parser  # type: ignore[import-not-found]
from functools import lru_cache
from itertools import count
from typing import Any

from codetools_sandbox.worker.guards import read
from codetools_sandbox.worker.stand_ins import CONVERSIONS, converted


def format_(template: str, /, *arguments: Any, **keywords: Any) -> str:
    if not _needs_guards(template := str.__str__(template)):
        return template.format(*arguments, **keywords)
    return _Renderer(arguments, keywords).render(template)


def format_map(template: str, mapping: Any, /) -> str:
    if not _needs_guards(template := str.__str__(template)):
        return template.format_map(mapping)
    return _Renderer(None, mapping).render(template)


@lru_cache(maxsize=256)
def _needs_guards(template: str) -> bool:
    """Say whether a field reads an attribute, or could cut the text of a sealed value."""
    try:
        fields = [each[1:] for each in formatter_parser(template) if each[1] is not None]
    except ValueError:
        return True  # the renderer raises the same error, after the same fields
    return any("." in field or (conversion and spec) or _needs_guards(spec) for field, spec, conversion in fields)


class _Renderer:
    def __init__(self, arguments: tuple[Any, ...] | None, mapping: Any) -> None:
        self._arguments, self._mapping = arguments, mapping
        self._positions = count()
        self._automatic: bool | None = None

    def render(self, template: str, depth: int = 0) -> str:
        if depth > 1:
            raise ValueError("Max string recursion exceeded")
        pieces = []
        for literal, field, spec, conversion in formatter_parser(template):
            pieces.append(literal)
            if field is None:
                continue
            first, steps = formatter_field_name_split(field)
            value = self._mapping[first] if type(first) is str and first else self._positional(first)
            for is_attribute, step in steps:
                value = read(value, step) if is_attribute else value[step]
            if conversion:
                if conversion not in CONVERSIONS:
                    raise ValueError(f"Unknown conversion specifier {conversion}")
                value = converted(value, conversion)
            pieces.append(format(value, self.render(spec, depth + 1) if "{" in spec else spec))
        return "".join(pieces)

    def _positional(self, first: Any) -> Any:
        if self._automatic not in (None, automatic := first == ""):
            styles = ["automatic field numbering", "manual field specification"]
            raise ValueError(f"cannot switch from {styles[automatic]} to {styles[not automatic]}")
        self._automatic = automatic
        if self._arguments is None:
            raise ValueError("Format string contains positional fields")
        if (position := next(self._positions) if automatic else first) >= len(self._arguments):
            raise IndexError(f"Replacement index {position} out of range for positional args tuple")
        return self._arguments[position]
