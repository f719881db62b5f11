"""A call to one tool from outside any script, through the same gate."""

import math
import os
from collections.abc import Mapping
from typing import Any

from codetools.errors import ToolError
from codetools.execution.gate import Gate
from codetools.execution.quota import Tally
from codetools.execution.settings import Settings
from codetools.runs.record import Record
from codetools.tools.arguments import as_held, private_copy, snapshot
from codetools.tools.catalog import Catalog
from codetools_sandbox import wire
from codetools_sandbox.host.messages import Request

_IMPORTS = {
    "datetime.": "import datetime",
    "zoneinfo.": "import zoneinfo",
    "Decimal(": "from decimal import Decimal",
    "UUID(": "from uuid import UUID",
    "inf": "from math import inf",
    "nan": "from math import nan",
}


class MustPause(Exception):
    """The call awaits a person. Only a script can be paused and resumed, so here is one that makes it."""

    def __init__(self, name: str, arguments: Any) -> None:
        try:
            call = f"await tools[{name!r}](**{wire.decode(wire.encode(arguments, convert=_storable))!r})"
        except ValueError as error:
            raise ToolError(
                f"The call was not made: it needs approval, and a paused run cannot hold its arguments ({error}). "
                "Pass plain values, or give the wrapper an approve function.",
                kind="arguments",
            ) from None
        self.script = "\n".join([*(line for sign, line in _IMPORTS.items() if sign in call), call])


def _storable(value: Any) -> Any:
    if hasattr(value, "get_secret_value"):  # the tool would be given its mask
        raise ValueError(f"one is a {type(value).__name__}")
    return as_held(value)


async def call_directly(
    catalog: Catalog, settings: Settings, tally: Tally | None, name: str, arguments: Any, *, approved: bool
) -> Any:
    """The tool's result as it gave it. Raises `ToolError` or `MustPause`."""
    if not isinstance(arguments, Mapping) or not all(isinstance(key, str) for key in arguments):
        raise ToolError("Invalid arguments: they must be an object, with names as keys", kind="arguments")
    gate = Gate(catalog, settings, Record(os.urandom(8).hex()), None, tally)
    gate.observer = settings.watchers.observer()
    keywords = dict(arguments)
    if (tool := catalog.tools.get(catalog.find((name,)) or "")) and tool.needs_approval:
        keywords = private_copy(keywords)  # the caller's may change while a person thinks
    step = gate.request(Request((name,), (), keywords, snapshot(((name,), (), keywords))), approved=approved)
    try:
        while gate.active:
            await gate.wait(math.inf)
        if gate.parked:
            gate.observer = None
            raise MustPause(step.tool, keywords)
    finally:
        gate.close()
    if step.error:
        raise ToolError(step.error[0], kind=step.error[1]) from gate.value
    return gate.value
