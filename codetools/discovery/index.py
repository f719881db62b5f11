"""Searches a catalog of tools: exact names, then patterns, then the steps of a task."""

import copy
import heapq
import re
import threading
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace

from codetools.discovery import replies
from codetools.discovery.documents import FIELDS, document, passage, summary
from codetools.discovery.entry import Entry, Match
from codetools.discovery.patterns import Alternative, alternatives
from codetools.discovery.ranker import MAX_QUERY_CHARS, Ranker
from codetools.discovery.semantic import Embed, SemanticRanker, check_embed
from codetools.discovery.signatures import signature
from codetools.discovery.steps import StepRanker
from codetools.text.spelling import nearest
from codetools.text.words import squash

_EVERYTHING = frozenset({"", "*", "**", ".*", ".+", "^.*$"})
_THE_CATALOG = frozenset({"tools", "everything"})
_ASKING = frozenset(
    """a access all any are available can complete display do every exist full get give have here i is list me my of
    overview please s see show tell the there to use what which you your""".split()
)
_CANDIDATES = 50
_USUAL_REPLY_TOOLS = 5
_MAX_REPLY_TOOLS = 100
_NEXT_MATCHES = 10
_TOKEN = re.compile(r"[\w.-]*\w")
_JOINED_WORDS = re.compile(r"\w[_.-]\w|[a-z][A-Z]")

Observed = Callable[[str], str]  # gives the shape that a tool's results have had, or nothing


@dataclass(frozen=True)
class _Built:
    ranker: Ranker | SemanticRanker
    steps: StepRanker
    spellings: list[set[str]]
    named: dict[str, list[int]]
    summarised: dict[str, list[int]]


class Index:
    """A searchable catalog. It is built by the first search, and is safe to share between threads.

    `embed` adds search by meaning: True for the default model, a hub name, a folder, or a function from texts to
    vectors.
    """

    def __init__(self, entries: Iterable[Entry], *, embed: Embed = None) -> None:
        check_embed(embed)
        self._entries = self._visible = tuple(entries)
        self._among: set[int] | None = None  # the positions of the visible entries, in a view
        self._whole: Index | None = None
        self._embed = embed
        self._building = threading.Lock()
        self._built: _Built | None = None
        self._signatures: dict[int, str] = {}

    def within(self, names: Container[str]) -> "Index":
        """Give a view that knows only these tools, and searches them with what this index has built."""
        view = copy.copy(self)
        view._whole, view._among = self, {at for at, entry in enumerate(self._entries) if entry.name in names}
        view._visible = tuple(entry for entry in self._entries if entry.name in names)
        return view

    def search(self, query: str, limit: int = 5, observed: Observed | None = None) -> list[Match]:
        """The best matches, best first. An empty query or `*` gives the first tools of the catalog."""
        return [
            Match(self._entries[position].name, self._signature(position, observed), round(score, 4))
            for position, score in self._rank(query, limit)
        ]

    def reply(
        self, query: str, limit: int | None = None, max_chars: int = 8000, observed: Observed | None = None
    ) -> str:
        """Write what `discover_tools` says. With no `limit` it shows five tools, or all that the query names."""
        query = query[:MAX_QUERY_CHARS].strip()
        if not self._visible or self._asks_for_everything(query):
            return replies.overview(self._visible, max_chars)
        built = self._build()
        if limit is None:
            limit = max(_USUAL_REPLY_TOOLS, len(self._mentioned(built, query)))
        limit = min(max(limit, 1), _MAX_REPLY_TOOLS)
        ranked = [position for position, _ in self._rank(query, limit + _NEXT_MATCHES)]
        if not ranked:
            return replies.no_match(query, self._nearest_names(query), len(self._visible), max_chars)
        shown = [self._entry(position, observed) for position in ranked[:limit]]
        following = [self._entries[position] for position in ranked[limit:]]
        is_named = ranked[0] in self._meant(built, query)
        return replies.matches(shown, max_chars, following, self._unknown(built, query), is_named=is_named)

    def listing(self, max_chars: int) -> str:
        """Say what tools there are, in as much detail as fits. Builds no index."""
        return replies.listing(self._visible, max_chars)

    def _asks_for_everything(self, query: str) -> bool:
        """`*`, or words such as "list all tools" that are not a tool's name."""
        if query in _EVERYTHING:
            return True
        said = set(re.findall(r"[^\W_]+", query.lower()))
        if query.lower() != "all" and not (said & _THE_CATALOG and said - _THE_CATALOG <= _ASKING):
            return False
        name = squash(query)
        return not any(name in (squash(entry.name), squash(entry.short_name)) for entry in self._visible)

    def _entry(self, position: int, observed: Observed | None) -> Entry:
        entry = self._entries[position]
        return replace(entry, observed=shape) if observed and (shape := observed(entry.name)) else entry

    def _signature(self, position: int, observed: Observed | None) -> str:
        if (entry := self._entry(position, observed)).observed:
            return signature(entry)
        if position not in self._signatures:
            self._signatures[position] = signature(self._entries[position])
        return self._signatures[position]

    def _build(self) -> _Built:
        if self._whole:
            return self._whole._build()
        with self._building:
            if self._built is None:
                by_words = Ranker(FIELDS, map(document, self._entries))
                ranker: Ranker | SemanticRanker = by_words
                if self._embed is not None and self._embed is not False:
                    ranker = SemanticRanker(by_words, list(map(passage, self._entries)), self._embed)
                spellings = [{squash(entry.name), squash(entry.short_name)} for entry in self._entries]
                named: dict[str, list[int]] = {}
                summarised: dict[str, list[int]] = {}
                for position, names in enumerate(spellings):
                    if said := squash(summary(self._entries[position])):
                        summarised.setdefault(said, []).append(position)
                    for name in names:
                        named.setdefault(name, []).append(position)
                steps = StepRanker(self._entries, by_words, ranker)
                self._built = _Built(ranker, steps, spellings, named, summarised)
            return self._built

    def _rank(self, query: str, limit: int) -> list[tuple[int, float]]:
        query = query[:MAX_QUERY_CHARS].strip()
        if limit <= 0 or not self._visible:
            return []
        if self._asks_for_everything(query):
            return [(position, 0.0) for position in self._positions()[:limit]]
        built = self._build()
        scores: dict[int, float] = {}
        if branches := alternatives(query):
            for branch in branches:
                for position, score in self._rank_branch(built, branch, limit).items():
                    scores[position] = max(score, scores.get(position, 0.0))
        else:
            scores.update(built.steps.rank(query, limit, self._among))
        top = max(scores.values(), default=0.0)
        for position in self._look_up(built.summarised, query):
            scores[position] = top + 0.1 + 0.1 * scores.get(position, 0.0)
        for place, position in enumerate(self._mentioned(built, query)):
            scores[position] = top + 0.5 + 0.5 / (place + 2)
        for position in self._meant(built, query):
            entry = self._entries[position]
            if query in (entry.name, entry.call):
                scores[position] = top + 3
            elif squash(query):
                scores[position] = top + (2 if query == entry.short_name else 1)
        return heapq.nsmallest(limit, scores.items(), key=lambda item: (-item[1], item[0]))

    def _positions(self) -> Sequence[int]:
        return range(len(self._entries)) if self._among is None else sorted(self._among)

    def _meant(self, built: _Built, query: str) -> list[int]:
        """The tools whose name the query is, alone or as a call."""
        called = query.removeprefix("await ").removeprefix("tools").partition("(")[0]
        return self._look_up(built.named, query) or self._look_up(built.named, called)

    def _mentioned(self, built: _Built, query: str) -> list[int]:
        """Return the tools that the query names, in its order. A plain word is a name only in a list of names."""
        found = self._by_token(built, query)
        is_list = _is_list(found)
        names = [token for token in found if is_list or _JOINED_WORDS.search(token)]
        return list(dict.fromkeys(position for name in names for position in found[name]))

    def _unknown(self, built: _Built, query: str) -> list[str]:
        """Return the names that no tool has, if the query is a list of tools' names."""
        found = self._by_token(built, query)
        return [token for token in found if not found[token]] if any(found.values()) and _is_list(found) else []

    def _by_token(self, built: _Built, query: str) -> dict[str, list[int]]:
        """Return the tools that each word of the query is a name of."""
        tokens = [token.removeprefix("tools.") for token in _TOKEN.findall(query) if token != "and"]
        return {token: self._look_up(built.named, token) for token in tokens}

    def _look_up(self, table: dict[str, list[int]], text: str) -> list[int]:
        """Return the visible tools that a table has for some spelling of the text."""
        found = table.get(squash(text), [])
        return [at for at in found if self._among is None or at in self._among]

    def _rank_branch(self, built: _Built, branch: Alternative, limit: int) -> dict[int, float]:
        """Names that fit the pattern come first. Scores go by rank, so that the branches take turns."""
        by_words = dict(built.ranker.rank(branch.text, max(limit, _CANDIDATES), self._among))
        fitting = {position for position in self._positions() if any(map(branch.matches, built.spellings[position]))}
        order = heapq.nsmallest(
            limit,
            fitting | by_words.keys(),
            key=lambda position: (position not in fitting, -by_words.get(position, 0.0), position),
        )
        return {position: 1 / (rank + 1) for rank, position in enumerate(order)}

    def _nearest_names(self, query: str) -> list[str]:
        """Likely slips if there are any, and otherwise the least distant names, which at least show their style."""
        from rapidfuzz import fuzz, process

        names = [entry.name for entry in self._visible]
        least_distant = process.extract(query[:200], names, scorer=fuzz.ratio, processor=squash, limit=30)
        shortlist = [name for name, _, _ in least_distant]
        return nearest(query, shortlist, 5) or shortlist[:5]


def _is_list(found: dict[str, list[int]]) -> bool:
    """Say whether each word of a query is a tool's name, or is spelled like one."""
    return all(positions or _JOINED_WORDS.search(token) for token, positions in found.items())
