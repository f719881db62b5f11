"""The tools that scripts can reach: their names, how a script spells each, and how values become arguments."""

import keyword
import unicodedata
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from codetools.errors import DefinitionError, ToolError
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit
from codetools_sandbox.language.rules import INTERNAL_ATTRIBUTES

if TYPE_CHECKING:
    from codetools.discovery import Embed, Entry, Index

META_TOOLS = ("discover_tools", "execute_tools")
_VIEWS_KEPT = 256

Filter = tuple[tuple[str, ...] | None, tuple[str, ...]]  # patterns for `only`, if there are any, and for `exclude`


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
    """The tools at one moment. A run keeps the catalog that it began with, even if a live toolkit changes meanwhile."""

    def __init__(
        self,
        given: Mapping[str, Tool | Toolkit],
        embed: "Embed" = None,
        *,
        parse_json: bool = False,
        strict: bool = True,
        view_of: "tuple[Catalog, tuple[Filter, ...]] | None" = None,
    ) -> None:
        """Without `strict`, a clash of names hides the later tool. `view_of` is for `narrowed`."""
        self.given, self._embed, self._view_of = given, embed, view_of
        self.parse_json = parse_json
        self._views = lru_cache(_VIEWS_KEPT)(self._view)
        self.kits = {name: kit for name, kit in given.items() if isinstance(kit, Toolkit)}
        self._members = {name: kit.tools for name, kit in self.kits.items()}
        if view_of:
            given = self._hide(*view_of)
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
        if view_of:
            self.tools = {name: view_of[0].tools[name] for name in self.tools}
        elif parse_json:
            self.tools = {name: tool.parsing_json() for name, tool in self.tools.items()}

    def refreshed(self) -> "Catalog":
        """Give the catalog as the live toolkits are now, which is this one if none has changed."""
        if self._view_of:
            return self._view_of[0].refreshed().narrowed(self._view_of[1])
        if all(kit.tools is self._members[name] for name, kit in self.kits.items()):
            return self
        return Catalog(self.given, self._embed, parse_json=self.parse_json, strict=False)

    def narrowed(self, filters: tuple[Filter, ...]) -> "Catalog":
        """Give the catalog of the tools that pass every filter. It shares this one's index, and names no other tool."""
        return self._views(filters) if filters else self

    def _view(self, filters: tuple[Filter, ...]) -> "Catalog":
        return Catalog(self.given, strict=False, view_of=(self, filters))

    def _hide(self, whole: "Catalog", filters: tuple[Filter, ...]) -> Mapping[str, Tool | Toolkit]:
        """Drop the members and toolkits that do not pass, and give the tools and toolkits that are left."""
        self._members = {
            kit: {name: tool for name, tool in members.items() if _passes(filters, f"{kit}.{name}", kit)}
            for kit, members in whole._members.items()
        }
        for kit, members in whole._members.items():
            if not self._members[kit] and (members or not _passes(filters, kit)):
                del self._members[kit], self.kits[kit]
        return {
            name: each
            for name, each in self.given.items()
            if (name in self.kits if isinstance(each, Toolkit) else _passes(filters, name))
        }

    @cached_property
    def may_ask(self) -> bool:
        """Whether any call can need approval."""
        return self.has_untrusted or any(tool.needs_approval for tool in self.tools.values())

    @cached_property
    def has_untrusted(self) -> bool:
        """Whether any of the wrapper's tools gives untrusted text, even one that this view hides."""
        if self._view_of:
            return self._view_of[0].has_untrusted
        return any(tool.untrusted for tool in self.tools.values())

    @cached_property
    def index(self) -> "Index":
        from codetools.discovery import Index

        if self._view_of:
            return self._view_of[0].index.within(self.tools)
        return Index(map(self.entry, self.tools), embed=self._embed)

    def entry(self, name: str) -> "Entry":
        from codetools.discovery import Entry

        tool, kit = self.tools[name], self.toolkit_of(name)
        guidelines = self.kits[kit].guidelines if kit else ""
        rest = tool.input_schema, tool.output_schema, kit, guidelines, bool(tool.needs_approval), tool.examples
        return Entry(name, self.spelling(name), tool.description, *rest)

    def spelling(self, name: str) -> str:
        """Say how a script writes this tool, such as `tools.git.git_log` or `tools["a-b"]`."""
        if home := self._homes.get(name):
            return f"tools{self._top.spelling(home[0])}{self._inner[home[0]].spelling(home[1])}"
        return f"tools{self._top.spelling(name)}"

    def toolkit_of(self, name: str) -> str | None:
        return self._homes[name][0] if name in self._homes else None

    def check_names(self, option: str, names: Iterable[str]) -> None:
        """Raise `DefinitionError` for a name in an option that is no tool or toolkit, nor in a toolkit that is down."""
        for name in names:
            is_down = any(kit.problem and str(name).startswith(f"{key}.") for key, kit in self.kits.items())
            if name not in self.tools and name not in self.kits and not is_down:
                close = self.nearest((str(name),))
                advice = f"did you mean {close[0]!r}?" if close else "name a tool or a toolkit."
                raise DefinitionError(f"{option} names {name!r}, which is not among the tools; {advice}")

    def has(self, path: tuple[str, ...]) -> bool:
        return len(self._candidates(path)) == 1

    def resolve(self, path: tuple[str, ...]) -> str:
        """Give the name of the tool that a script means. Raises `ToolError(kind="missing")`."""
        if (name := self.find(path)) is None:
            raise ToolError(" ".join(self.unknown(path)), kind="missing")
        return name

    def find(self, path: tuple[str, ...]) -> str | None:
        found = self._candidates(path)
        return found[0] if len(found) == 1 and found[0] in self.tools else None

    def unknown(self, path: tuple[str, ...]) -> tuple[str, str]:
        """Say why the path is no tool, and what to write instead."""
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


def _passes(filters: tuple[Filter, ...], *names: str) -> bool:
    """Say whether every filter lets a tool by. `names` are its own and its toolkit's."""

    def matches(patterns: tuple[str, ...]) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns for name in names)

    return all((only is None or matches(only)) and not matches(exclude) for only, exclude in filters)


def is_argument_dict(tool: Tool, value: dict[Any, Any]) -> bool:
    """Say whether a lone dict is the arguments. It is, unless it cannot be and would do as the first of them."""
    contract = tool.contract
    if not all(type(key) is str for key in value):
        return False
    if not contract.parameters or any(key in contract.parameters for key in value):
        return True
    could_be_arguments = (contract.accepts_extra or not value) and not contract.required
    return could_be_arguments or contract.rejects(contract.parameters[0], value) is not None


def bind(tool: Tool, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """Make one dict of arguments from a call in any of its forms. Raises `ToolError(kind="arguments")`."""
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
