"""Reads queries such as `get.*user` or `weather|email`. No regex engine sees them: a pattern is literals in order."""

import re
from dataclasses import dataclass

from codetools.text.words import squash

_MAX_ALTERNATIVES = 12
_MAX_CHARS = 300

_OPERATOR = re.compile(r"[|*^]|\.[+?]|\$$|\\[wdsb]")
_FLAGS = re.compile(r"\(\?[a-z]{1,6}\)|(?<=\()\?:")
_GROUP = re.compile(r"\(([^()]*)\)")
_GAP = re.compile(r"\\[a-zA-Z]|\[[^\[\]]*\]|\{[\d,]*\}|[*+?^$()]")


@dataclass(frozen=True)
class Alternative:
    """One branch of a pattern: literals that must appear in this order."""

    text: str
    literals: tuple[str, ...]
    at_start: bool
    at_end: bool

    def matches(self, squashed_name: str) -> bool:
        if self.at_start and not squashed_name.startswith(self.literals[0]):
            return False
        position = 0
        for literal in self.literals:
            if (position := squashed_name.find(literal, position)) < 0:
                return False
            position += len(literal)
        return not self.at_end or squashed_name.endswith(self.literals[-1])


def alternatives(query: str) -> list[Alternative]:
    """Give the branches of a pattern, or none if the query is plain words."""
    if len(query) > _MAX_CHARS or not _OPERATOR.search(query):
        return []
    branches = _branches(_FLAGS.sub("", query))
    if any(len(branch.split()) > 4 for branch in branches):  # a sentence that happens to hold a `*`
        return []
    found = []
    for branch in branches:
        pieces = _GAP.split(branch)
        if literals := tuple(filter(None, map(squash, pieces))):
            found.append(Alternative(" ".join(pieces), literals, branch.startswith("^"), branch.endswith("$")))
    return found


def _branches(pattern: str) -> list[str]:
    """Multiplies out the groups, innermost first, up to a fixed number of branches."""
    variants = [pattern]
    for _ in range(_MAX_ALTERNATIVES):
        variants = list(dict.fromkeys(new for old in variants for new in _open_group(old)))[:_MAX_ALTERNATIVES]
    branches = (branch.strip() for variant in variants for branch in variant.split("|"))
    return list(dict.fromkeys(branches))[:_MAX_ALTERNATIVES]


def _open_group(pattern: str) -> list[str]:
    if (group := _GROUP.search(pattern)) is None:
        return [pattern]
    return [f"{pattern[: group.start()]} {choice} {pattern[group.end() :]}" for choice in group[1].split("|")]
