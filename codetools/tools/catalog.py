"""The tools that scripts can reach: their names, how a script spells each, and how values become arguments."""

import keyword
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from codetools.errors import DefinitionError, ToolError
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit
from codetools_sandbox.language.rules import INTERNAL_ATTRIBUTES

if TYPE_CHECKING:
    from codetools.discovery import Entry, Index

META_TOOLS = ("discover_tools", "execute_tools")


def identifier_form(name: str) -> str:
    if not name.isidentifier() or not name.isascii():
        name = "".join(char if f"a{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", name))
        name = name if name.isidentifier() else f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


class _Names:
    """The names at one level. A name as it was given wins over another's identifier form."""

    def __init__(self, names: Iterable[str]) -> None:
        self.given = dict.fromkeys(names)

    @cached_property
    def _forms(self) -> dict[str, list[str]]:
        forms: dict[str, list[str]] = {}
        for name in self.given:
            forms.setdefault(identifier_form(name), []).append(name)
        return forms

    def candidates(self, word: str) -> list[str]:
        return [word] if word in self.given else self._forms.get(word, [])

    def spelling(self, name: str) -> str:
        form = identifier_form(name)
        if self.candidates(form) == [name] and not form.startswith("__") and form not in INTERNAL_ATTRIBUTES:
            return f".{form}"
        return f'["{name}"]' if name.isprintable() and not set(name) & set('"\\') else f"[{name!r}]"


class Catalog:
    """A snapshot: a run keeps the one that it began with, even if a live toolkit changes meanwhile."""

    def __init__(self, given: Mapping[str, Tool | Toolkit], embed: Any = None, *, strict: bool = True) -> None:
        self._given, self._embed = given, embed
        self.kits = {name: kit for name, kit in given.items() if isinstance(kit, Toolkit)}
        self._members = {name: kit.tools for name, kit in self.kits.items()}
        self._top = _Names(given)
        self._inner = {name: _Names(members) for name, members in self._members.items()}
        self._homes: dict[str, tuple[str, str]] = {}
        self.tools: dict[str, Tool] = {}
        for name, each in given.items():
            if name in META_TOOLS:
                raise DefinitionError(f"{name!r} is the name of a meta-tool that codetools adds; rename yours.")
            if isinstance(each, Tool):
                self.tools[name] = each
            for member, tool in self._members.get(name, {}).items():
                if (full := f"{name}.{member}") not in given and full not in self.tools:
                    self.tools[full], self._homes[full] = tool, (name, member)
                elif strict:
                    raise DefinitionError(f"Two tools are named {full!r}; rename the tool or the toolkit.")

    def refreshed(self) -> "Catalog":
        if all(kit.tools is self._members[name] for name, kit in self.kits.items()):
            return self
        return Catalog(self._given, self._embed, strict=False)

    @cached_property
    def may_ask(self) -> bool:
        return any(tool.needs_approval for tool in self.tools.values())

    @cached_property
    def index(self) -> "Index":
        from codetools.discovery import Index

        return Index(map(self.entry, self.tools), embed=self._embed)

    def entry(self, name: str) -> "Entry":
        from codetools.discovery import Entry

        tool, kit = self.tools[name], self.toolkit_of(name)
        guidelines = self.kits[kit].guidelines if kit else ""
        schemas = tool.input_schema, tool.output_schema
        return Entry(name, self.spelling(name), tool.description, *schemas, kit, guidelines, bool(tool.needs_approval))

    def spelling(self, name: str) -> str:
        """How a script writes this tool, such as `tools.git.git_log` or `tools["a-b"]`."""
        if home := self._homes.get(name):
            return f"tools{self._top.spelling(home[0])}{self._inner[home[0]].spelling(home[1])}"
        return f"tools{self._top.spelling(name)}"

    def toolkit_of(self, name: str) -> str | None:
        return self._homes[name][0] if name in self._homes else None

    def has(self, path: tuple[str, ...]) -> bool:
        return len(self._candidates(path)) == 1

    def resolve(self, path: tuple[str, ...]) -> str:
        """The name of the tool that a script means. Raises `ToolError(kind="missing")`."""
        if (name := self.find(path)) is None:
            raise ToolError(" ".join(self.unknown(path)), kind="missing")
        return name

    def find(self, path: tuple[str, ...]) -> str | None:
        found = self._candidates(path)
        return found[0] if len(found) == 1 and found[0] in self.tools else None

    def unknown(self, path: tuple[str, ...]) -> tuple[str, str]:
        """Why the path is no tool, and what to write instead."""
        written, found = ".".join(("tools", *path))[:200], self._candidates(path)
        if len(found) > 1:
            return f"Ambiguous tool: {written}.", f"Write {' or '.join(map(self.spelling, found))}."
        kit = next((name for name in self._top.candidates(path[0]) if name in self.kits), None) if path else None
        if kit and (problem := self.kits[kit].problem):
            return f"The toolkit {kit} is not available.", problem
        if found or not path:
            members = [self.spelling(name) for name in self.tools if not kit or self.toolkit_of(name) == kit]
            return f"{written} is not a tool but a group of them.", f"Call one, such as {', '.join(members[:5])}."
        if path[-1] in META_TOOLS:
            return f"Unknown tool: {written}.", f"{path[-1]} is for you to call, and is not available inside a script."
        if close := self.nearest(path):
            return f"Unknown tool: {written}.", f"Did you mean {' or '.join(map(self.spelling, close))}?"
        if 0 < len(self.tools) <= 15:
            return f"Unknown tool: {written}.", f"The tools are: {', '.join(map(self.spelling, self.tools))}."
        return f"Unknown tool: {written}.", "Find the right one with discover_tools."

    def nearest(self, path: tuple[str, ...]) -> list[str]:
        from codetools.discovery import nearest

        same = [name for name, (_, member) in self._homes.items() if path and identifier_form(member) == path[-1]]
        return same[:3] or nearest(".".join(path), self.tools)

    def _candidates(self, path: tuple[str, ...]) -> list[str]:
        if (joined := ".".join(path)) in self.tools:
            return [joined]
        first = self._top.candidates(path[0]) if path else []
        if len(path) == 2 and len(first) == 1 and first[0] in self._inner:
            return [f"{first[0]}.{member}" for member in self._inner[first[0]].candidates(path[1])]
        return first if len(path) == 1 else []


def is_argument_dict(tool: Tool, value: dict[Any, Any]) -> bool:
    """A lone dict is the arguments, unless it cannot be and would do as the first parameter's value."""
    contract = tool.contract
    if not all(type(key) is str for key in value):
        return False
    if not contract.parameters or any(key in contract.parameters for key in value):
        return True
    could_be_arguments = (contract.accepts_extra or not value) and not contract.required
    return could_be_arguments or contract.rejects(contract.parameters[0], value) is not None


def bind(tool: Tool, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """One dict of arguments from a call in any of its forms. Raises `ToolError(kind="arguments")`."""
    if not positional:
        return keywords
    names = tool.contract.parameters
    if len(positional) == 1 and type(positional[0]) is dict and is_argument_dict(tool, positional[0]):
        given: dict[str, Any] = positional[0]
    elif len(positional) > len(names):
        takes = f"it takes {', '.join(names)}" if names else "it takes none"
        raise ToolError(f"Invalid arguments: {len(positional)} positional values, but {takes}", kind="arguments")
    else:
        given = dict(zip(names, positional, strict=False))
    if twice := given.keys() & keywords.keys():
        raise ToolError(f"Invalid arguments: {min(twice)} is given twice", kind="arguments")
    return given | keywords
