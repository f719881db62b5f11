"""Reads JSON from outside, a request or a file, into a model, and says in plain words what is wrong with it."""

import json
import re
from typing import Any, NoReturn, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from codetools.schemas.problems import shorten

# What the character at a syntax error gives away.
_CAUSES = {"": "it ends too soon", "`": "remove the Markdown fence"}
_CAUSES |= dict.fromkeys("/#", "JSON has no comments") | dict.fromkeys("'“”", 'quotes must be the plain "')


class Unreadable(ValueError):
    """The message names the place and the fault, and never repeats a value, which may be a secret."""


class Document(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def read(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Unreadable("; ".join(map(_fault, error.errors()[:5]))) from None


def parse(text: str | bytes) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse)
    except json.JSONDecodeError as error:
        cause = _CAUSES.get(error.doc[error.pos : error.pos + 1], error.msg)
        if re.search(r",\s*$", error.doc[: error.pos][-200:]) and error.doc.startswith(("}", "]"), error.pos):
            cause = "a comma comes before the closing bracket"
        raise Unreadable(f"it is not JSON at line {error.lineno}, column {error.colno} ({cause})") from None
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    except ValueError as error:
        raise Unreadable(f"it is not JSON ({shorten(str(error), 120)})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r:.60} appears twice in one object")
    return found


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"JSON has no {word}")


def _fault(fault: Any) -> str:
    place = shorten("".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in fault["loc"]).lstrip("."), 100)
    words = {
        "missing": "is missing",
        "extra_forbidden": "is not a known key",
        "model_type": "should be an object",
        "dict_type": "should be an object",
        "string_too_short": "is empty",
    }
    said = words.get(fault["type"]) or fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{place or 'it'} {said}"
