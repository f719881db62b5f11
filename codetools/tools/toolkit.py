"""`Toolkit`, and reading a collection of tools and toolkits."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.schemas.problems import brief
from codetools.tools.definitions import is_one_tool, read_definition
from codetools.tools.tool import Tool


class Toolkit:
    """A group of tools, called as `tools.<name>.<tool>(...)`, with guidelines that discovery shows beside them.

    A toolkit whose list can change assigns a new mapping to `tools`, and never edits the old one. While it cannot be
    used, `problem` says why.

    Args:
        name: What scripts call the group.
        tools: A mapping of names to tools, or tools that carry their names, in any shape that a tool may have.
        guidelines: Advice for the model, which a search shows beside these tools.

    Raises:
        DefinitionError: A tool cannot work as written, two have one name, or one is itself a toolkit.
    """

    def __init__(self, name: str, tools: Mapping[str, object] | Iterable[object], guidelines: str = "") -> None:
        if not isinstance(name, str) or not name:
            raise DefinitionError(f"A toolkit's name must be a non-empty string, not {name!r}.")
        self.name = name
        self.guidelines = guidelines
        self.problem: str | None = None
        try:
            members = read_tools(tools)
        except DefinitionError as error:
            raise DefinitionError(f"Toolkit {name!r}: {error}") from None
        self.tools: Mapping[str, Tool] = {key: each for key, each in members.items() if isinstance(each, Tool)}
        if nested := members.keys() - self.tools.keys():
            raise DefinitionError(f"Toolkit {name!r} holds the toolkit {min(nested)!r}; put the two side by side.")

    def __repr__(self) -> str:
        return f"<Toolkit {self.name}: {', '.join(self.tools)}>"


# Readers of other libraries' objects, which the integrations add. Each gives None for an object that is not its own.
ADAPTERS: list[Callable[[Any], Tool | Toolkit | None]] = []


def read_tools(tools: Any) -> dict[str, Tool | Toolkit]:
    """Read a mapping of names to tools, an iterable of tools that carry their names, or one toolkit.

    A mapping's key wins over the name in the definition. A toolkit is kept as it is, because it may be live.
    """
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(tools, Toolkit):
        pairs = [(None, tools)]
    elif (adapted := _adapt(tools)) is not None:
        pairs = [(None, adapted)]
    elif isinstance(tools, str | bytes) or is_one_tool(tools):
        remedy = "pass it to load_tools() first" if isinstance(tools, str) else "put a single tool in a list"
        raise DefinitionError(f"Expected a mapping of names to tools or a list of tools, got {brief(tools)}; {remedy}.")
    elif isinstance(tools, Mapping):
        if unusable := [key for key in tools if not isinstance(key, str) or not key]:
            raise DefinitionError(f"A tool's name must be a non-empty string, not {unusable[0]!r}.")
        pairs = tools.items()
    else:
        pairs = ((None, definition) for definition in tools)

    found: dict[str, Tool | Toolkit] = {}
    for position, (key, definition) in enumerate(pairs):
        tool = _read_tool(definition, key)
        if not (name := key or tool.name):
            raise DefinitionError(f"The tool at position {position} has no name; give it one, or pass a mapping.")
        if name in found:
            raise DefinitionError(f"Two tools are named {name!r}; rename one, or put them in separate toolkits.")
        found[name] = tool
    return found


def _adapt(definition: Any) -> Tool | Toolkit | None:
    for adapter in ADAPTERS:
        if (adapted := adapter(definition)) is not None:
            return adapted
    return None


def _read_tool(definition: Any, key: str | None) -> Tool | Toolkit:
    if (adapted := _adapt(definition)) is not None:
        definition = adapted
    if isinstance(definition, Toolkit):
        return definition
    if isinstance(definition, Tool):
        return definition if key in (None, definition.name) else definition.replace(name=key)
    return read_definition(definition, key)
