"""Reads JSON from outside, a request or a file, into a model, and says in plain words what is wrong with it."""

import json
from typing import Any, NoReturn, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from codetools.integrations.json_faults import cause, without_repeats
from codetools.schemas.problems import shorten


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
        return json.loads(text, object_pairs_hook=without_repeats, parse_constant=_refuse)
    except json.JSONDecodeError as error:
        raise Unreadable(f"it is not JSON at line {error.lineno}, column {error.colno} ({cause(error)})") from None
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    except ValueError as error:
        raise Unreadable(f"it is not JSON ({shorten(str(error), 120)})") from None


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
