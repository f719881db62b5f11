"""`discover_tools` and `execute_tools`: their definitions, their arguments, and the answer to a search."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from codetools.api import descriptions
from codetools.api.scope import Scope
from codetools.errors import ToolError
from codetools.tools.tool import Tool

_SCHEMAS = {"discover_tools": descriptions.DISCOVER_SCHEMA, "execute_tools": descriptions.EXECUTE_SCHEMA}
_TYPES = {"string": (str, "a string"), "integer": (int, "an integer"), "array": (list, "a list")}
_LONGEST_SEARCH_REPLY = 8000


def define(name: str, scope: Scope, call: Callable[[str, Any], Awaitable[str]]) -> Tool:
    """Give a meta-tool whose calls go to `call`."""
    description = descriptions.DISCOVER
    if name == "execute_tools":
        session, packages = scope.session is not None, scope.shared.settings.packages
        description = descriptions.execute_description(
            scope.catalog(),
            session=session,
            packages=packages,
            inputs=scope.described_inputs,
            seals=scope.shared.settings.seal,
            files=scope.uploads(),
        )
    tool = Tool(lambda arguments: None, name=name, description=description, input_schema=_SCHEMAS[name])
    return tool.routed(partial(call, name))


def read_arguments(name: str, arguments: Any) -> dict[str, Any]:
    """Check a meta-tool's arguments. Strict modes send null for what they leave out, and Gemini numbers as floats."""
    if not isinstance(arguments, Mapping):
        raise ToolError("Invalid arguments: they must be an object, with names as keys", kind="arguments")
    schema, given = _SCHEMAS[name], {key: value for key, value in arguments.items() if value is not None}
    if type(limit := given.get("limit")) in (float, str) and str(limit).removesuffix(".0").isdecimal():
        given["limit"] = int(float(str(limit)[:9]))
    if isinstance(given.get("again"), str):
        given["again"] = [given["again"]] if given["again"] else []
    types = {key: _TYPES[each["type"]] for key, each in schema["properties"].items()}
    faults = [f"{key} is missing" for key in schema["required"] if key not in given]
    faults += [f"{key!r:.40} is not one of {', '.join(types)}" for key in given if key not in types]
    faults += [
        f"{key} must be {types[key][1]}, not {type(value).__name__}"
        for key, value in given.items()
        if key in types and type(value) is not types[key][0]
    ]
    if faults:
        raise ToolError(f"Invalid arguments for {name}: {'; '.join(faults[:5])}.", kind="arguments")
    return given


async def search(scope: Scope, query: str, limit: int | None = None) -> str:
    """Give what `discover_tools` says."""
    from codetools_sandbox.host.tasks import in_thread

    scope.shared.warm_up()
    catalog, max_chars = scope.catalog(), min(scope.shared.settings.limits.max_output_chars, _LONGEST_SEARCH_REPLY)
    with scope.searching(query):
        reply = await in_thread(lambda: catalog.index.reply(query, limit, max_chars, scope.observed))
    down = [
        f"# The toolkit {name} is not available: {kit.problem}" for name, kit in catalog.kits.items() if kit.problem
    ]
    return "\n".join([*down, reply])
