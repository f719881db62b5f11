"""Finds the tools for a whole task: one for each of its steps, and those that yield the ids which they need.

Each step shares its belief among its matches, by their scores. A match passes some of its belief on to the tools that
could supply its ids. The tools are then ranked by how likely it is that some step needs them.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from codetools.discovery.english import ACTIONS, FILLER, LIGHT
from codetools.discovery.entry import Entry
from codetools.discovery.ranker import Ranker
from codetools.discovery.roles import Need, Role, role_of
from codetools.discovery.semantic import SemanticRanker
from codetools.text.words import words

Scores = dict[int, float]  # by a tool's position

_BETWEEN_STEPS = re.compile(
    r"[.?!:]\s|[,;](?!\d)|[\n，；。、→]|[-=]>|\s(?:and|then|after|before|also|plus|[&+/|>]|\(?\d\))\s", re.IGNORECASE
)
_QUESTION = re.compile(r"\W*(wh(at|ich|o|ose|en|ere)|how|is|are|does|did|(give|tell|show) me)\b", re.IGNORECASE)
_PROPER_NAME = re.compile(r"[a-z,] [A-Z][a-z]|(?<!\w)[\"'“]\w")
_MOST_PARTS = 15  # as many tools as a reply names
_SHOWN = 5
_CANDIDATES = 30
_MOST_SUPPLIERS = 200

# The belief in a step: the query as a whole, or words that no step's best match has in its title. A part has up to 1.
_WHOLE = 0.8
_WHOLE_OF_SEVERAL = 0.4  # its best match may join the verb of one part to the noun of another
_UNMET = 0.5
_UNMET_ROUNDS = 3
_RIVAL = 0.6  # the most for a step that has only the score of its best match to show
_CONTEXT = 0.3  # how much the whole query counts in a step, so that "start it" knows what "it" is
_LEADER = 0.8  # the least share of a sure step's best match, however many are nearly as good
_SHARPNESS = 4  # a match's share of a step goes by this power of its score

# Factors on a score, for how the tool's action agrees with the step's.
_SAME_VERB = 1.15
_OTHER_ACTION = 0.8
_UNASKED_DELETE = 0.8
_OWN = 1.25  # a step says "my", and the tool acts on its caller's things

# The share of a match's belief that goes to the suppliers of its last id, of an earlier one, and of a name.
_LAST_ID = 0.8
_OUTER_ID = 0.5
_LAST_NAME = 0.2
_FAINT = 0.03  # a match with less belief needs nothing
_LIKELY = 0.3  # a tool that creates a thing supplies it only if it has this much belief already
_SUPPLY_ROUNDS = 2  # a supplier may need an id too

# How well a tool supplies a thing, where 1 is the list of that very collection or a search for such things.
_AS_SUBJECT = 0.6
_IN_TITLE = 0.4
_IN_SCHEMA = 0.25
_ONLY_ONE = 0.5
_FURTHER_NEED = 0.4
_SEARCH_FOR_A_NAME = 1.4
_RELEVANCE = 1.5


class StepRanker:
    """Ranks tools for a query that may have several steps. Safe to query from many threads."""

    def __init__(self, entries: Sequence[Entry], by_words: Ranker, ranker: Ranker | SemanticRanker) -> None:
        self._entries = entries
        self._by_words = by_words
        self._ranker = ranker
        self._role = cache(lambda position: role_of(entries[position], by_words.stem))

    def rank(self, query: str, limit: int, among: set[int] | None) -> list[tuple[int, float]]:
        """Return (position, belief), best first. The first is never a mere supplier. `among` hides all other tools."""
        beliefs: Scores = {}
        leaders = []
        for weight, scores in self._steps(query, max(limit, _CANDIDATES), among):
            shares = _shares(scores, _SHARPNESS)
            leader = _best(scores)
            leaders.append(leader)
            _add(beliefs, shares | {leader: max(shares[leader], _LEADER * weight**2)}, weight)
        if not beliefs:
            return []
        best = _best(beliefs)
        has_name = _PROPER_NAME.search(query) is not None
        needing = beliefs
        for _ in range(_SUPPLY_ROUNDS):
            needing = self._suppliers(needing, beliefs, among, has_name=has_name)
            _add(beliefs, needing, 1.0)
        beliefs[best] = 1.0
        # However doubtful a step is, its best match comes next after those that are shown.
        next_place = 0.99 * min(heapq.nlargest(_SHOWN, beliefs.values()))
        beliefs |= {leader: max(beliefs[leader], next_place) for leader in leaders}
        return heapq.nsmallest(limit, beliefs.items(), key=lambda item: (-item[1], item[0]))

    def _steps(self, query: str, count: int, among: set[int] | None) -> Iterator[tuple[float, Scores]]:
        """Yield the belief in each step, and its matches."""
        parts = _parts(query)[:_MOST_PARTS]
        whole = dict(self._ranker.rank(query, count * max(len(parts), 1), among))
        if not whole:
            return
        as_one_step = self._by_action(query, whole)
        leaders = [_best(as_one_step)]

        def step(text: str, wording: str, most: float) -> Iterator[tuple[float, Scores]]:
            """Believe a step as far as its best match rivals the query's, or is an action that the query spells out."""
            own = dict(self._ranker.rank(text, count, among, is_excerpt=True))
            if own:
                scores = self._by_action(wording, {at: own[at] + _CONTEXT * whole.get(at, 0.0) for at in own})
                leader = _best(scores)
                leaders.append(leader)
                share = self._by_words.title_share(query, leader) if self._role(leader).action else 0.0
                strength = min(1.0, max(own.values()) / max(whole.values()))
                yield most * max(_RIVAL * strength**3, share**2), scores

        steps = [found for part in parts if len(parts) > 1 for found in step(part, part, 1.0)]
        is_divided = sum(weight > _RIVAL for weight, _ in steps) > 1
        yield (_WHOLE_OF_SEVERAL if is_divided else _WHOLE), as_one_step
        yield from steps
        tried = {""}
        for _ in range(_UNMET_ROUNDS):
            unmet = " ".join(_meant(self._by_words.unmet(query, leaders)))
            if unmet in tried:
                break
            tried.add(unmet)
            yield from step(unmet, query, _UNMET)

    def _by_action(self, wording: str, scores: Scores) -> Scores:
        """Favour the tools that do what the first word of each part asks for. A question asks to read."""
        verbs = [] if _QUESTION.match(wording) else [_meant(part)[0] for part in _parts(wording)]
        stems = set(map(self._by_words.stem, verbs))
        asked = {ACTIONS[verb] for verb in verbs if verb in ACTIONS} if verbs else {"read"}
        spoken_of = {ACTIONS[word] for word in words(wording) if word in ACTIONS}
        own = _OWN if "my" in words(wording) else 1.0
        factors = {at: _agreement(self._role(at), stems, asked, spoken_of) for at in scores}
        return {at: score * factors[at] * (own if self._role(at).is_own else 1.0) for at, score in scores.items()}

    def _suppliers(self, needing: Scores, beliefs: Scores, among: set[int] | None, *, has_name: bool) -> Scores:
        """Return the belief that the tools in `needing` pass on to the suppliers of their ids, in their toolkits."""
        wanted: defaultdict[tuple[Need, frozenset[str], str | None], float] = defaultdict(float)
        for position, belief in needing.items():
            needs = self._role(position).needs if belief > _FAINT else ()
            known = frozenset(thing for need in needs for thing in need.things)
            for need in needs:
                wanted[need, known, self._entries[position].toolkit] += belief * _urgency(need, need is needs[-1])
        passed: Scores = {}
        for (need, known, toolkit), belief in wanted.items():
            holders = {at for thing in need.things for at in self._by_words.holding(thing, _MOST_SUPPLIERS, among)}
            fits = {}
            for at in sorted(at for at in holders if self._entries[at].toolkit == toolkit):
                role = self._role(at)
                relevance = beliefs.get(at, 0.0)
                can_supply = role.action == "read" or (role.action == "create" and relevance > _LIKELY)
                if can_supply and (fit := _fit(role, need, known, has_name=has_name)):
                    fits[at] = fit * (1 + _RELEVANCE * relevance**0.5)
            _add(passed, _shares(fits, 2), min(1.0, belief) * min(1.0, max(fits.values(), default=0.0)))
        return passed


def _parts(query: str) -> list[str]:
    return [part for part in _BETWEEN_STEPS.split(query) if _meant(part)]


def _meant(text: str) -> list[str]:
    return [word for word in words(text) if word not in FILLER and word not in LIGHT]


def _agreement(role: Role, stems: set[str], asked: set[str], spoken_of: set[str]) -> float:
    if role.verb in stems or role.action in asked - {"read"}:
        return _SAME_VERB
    if role.action is None or role.action in asked | spoken_of:
        return 1.0
    factor = _OTHER_ACTION if asked else 1.0
    return factor * _UNASKED_DELETE if role.action == "delete" else factor


def _urgency(need: Need, is_last: bool) -> float:
    if need.is_opaque:
        return _LAST_ID if is_last else _OUTER_ID
    return _LAST_NAME if is_last else 0.0


def _fit(role: Role, need: Need, known: frozenset[str], *, has_name: bool) -> float:
    """Say how well a tool supplies a need. `known` has the things that the tool in need must be given anyway."""
    if any(own.things & need.things for own in role.needs):
        return 0.0
    fit = _closeness(role, need) * _FURTHER_NEED ** sum(known.isdisjoint(own.things) for own in role.needs)
    if role.searches and has_name:
        return fit * _SEARCH_FOR_A_NAME
    return fit if role.lists or role.action == "create" else fit * _ONLY_ONE


def _closeness(role: Role, need: Need) -> float:
    if role.path is not None and role.path == need.collection:
        return 1.0
    if role.searches and need.things & (role.subject or role.title | role.keys):
        return 1.0
    tiers = (role.subject, _AS_SUBJECT), (role.title, _IN_TITLE), (role.keys, _IN_SCHEMA)
    return next((fit for stems, fit in tiers if stems & need.things), 0.0)


def _best(scores: Scores) -> int:
    return min(scores, key=lambda position: (-scores[position], position))


def _shares(scores: Scores, sharpness: int) -> Scores:
    total = sum(score**sharpness for score in scores.values()) or 1.0
    return {at: score**sharpness / total for at, score in scores.items()}


def _add(beliefs: Scores, more: Scores, weight: float) -> None:
    """Add beliefs as the chances of independent events add, so that none passes 1."""
    for at, belief in more.items():
        before = beliefs.get(at, 0.0)
        beliefs[at] = before + (1 - before) * weight * belief
