"""Ranks documents made of weighted fields against a query: BM25F over stems, forgiving of slips."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

from codetools.discovery.english import FILLER, LIGHT
from codetools.discovery.values import separate_values
from codetools.discovery.vocabulary import Vocabulary
from codetools.text.words import is_unspaced, runs, words

MAX_QUERY_CHARS = 2000
_MAX_QUERY_WORDS = 96
_TERSE_WORDS = 6

_SATURATION = 1.8  # BM25's k1
_FILLER_WEIGHT = 0.05
_FRAGMENT_WEIGHT = 0.3  # a number, a letter, or one character of an unspaced script
_LIGHT_WEIGHT = 0.4
_VALUE_WEIGHT = 0.4
_FADE = 0.015  # for each word: a request states its aim first, and its details later
_REPEAT_GAIN = 0.3
_TITLE_GAIN = 0.4

# A common term nominates only its best documents, so the cost of a query levels off as the collection grows.
_NOMINEES = 400
_FINALISTS = 40

Concept = tuple[float, dict[str, float]]


@dataclass(frozen=True)
class Field:
    """One part of every document.

    `length_penalty` is BM25's b. A `title` names its document, which gains as the query covers more of the title.
    """

    weight: float = 1.0
    length_penalty: float = 0.75
    title: bool = False


class Ranker:
    """An index over documents, each a sequence with one text for each field. Safe to query from many threads."""

    def __init__(self, fields: Sequence[Field], documents: Iterable[Sequence[str]]) -> None:
        self._vocabulary = Vocabulary()
        self._frequencies: dict[str, dict[int, float]] = {}
        self._impacts: dict[str, tuple[dict[int, float], list[int]]] = {}
        self._titles: dict[int, list[str]] = {}
        rows = list(documents)
        self._size = len(rows)
        learn = cache(self._vocabulary.learn)
        for column, field in enumerate(fields):
            self._add_field(field, [row[column] for row in rows], learn)
        self._vocabulary.seal()

    def _add_field(self, field: Field, texts: list[str], learn: Callable[[str], list[str]]) -> None:
        terms_of = {text: Counter(chain.from_iterable(map(learn, runs(text)))) for text in dict.fromkeys(texts)}
        lengths = [terms_of[text].total() for text in texts if terms_of[text]]
        average = sum(lengths) / len(lengths) if lengths else 1
        for document, text in enumerate(texts):
            if not (terms := terms_of[text]):
                continue
            unit = field.weight / (1 - field.length_penalty + field.length_penalty * terms.total() / average)
            for term, count in terms.items():
                if (postings := self._frequencies.get(term)) is None:
                    postings = self._frequencies[term] = {}
                postings[document] = postings.get(document, 0.0) + count * unit
            if field.title:
                self._titles[document] = [self._vocabulary.stem(word) for word in words(text)]

    def rank(self, query: str, limit: int = 5, among: set[int] | None = None) -> list[tuple[int, float]]:
        """(position of the document, score), best first. Ties keep the documents' order. `among` hides all others."""
        concepts = self._concepts(query[:MAX_QUERY_CHARS])
        meant = [(weight, readings) for weight, readings in concepts if weight > 2 * _FILLER_WEIGHT]
        rough: dict[int, float] = {}
        # Filler adjusts the order, but finds nothing unless the query has no other words.
        for weight, readings in meant or concepts:
            for document, score in self._best_readings(
                readings, max(limit, _NOMINEES) if among is None else among
            ).items():
                rough[document] = rough.get(document, 0.0) + weight * score
        finalists = heapq.nlargest(max(limit, _FINALISTS), rough, key=rough.__getitem__)
        scores = self._exact_scores(concepts, set(finalists))
        return sorted(scores.items(), key=lambda item: (-item[1], item[0]))[: max(limit, 0)]

    def coverage(self, query: str, document: int) -> float:
        """The share of the query, from 0 to 1, that a document holds in some reading."""
        concepts = self._concepts(query[:MAX_QUERY_CHARS])
        held = sum(weight for weight, terms in concepts if any(document in self._frequencies[term] for term in terms))
        return held / sum(weight for weight, _ in concepts) if held else 0.0

    def _concepts(self, query: str) -> list[Concept]:
        """For each thing that the query says, its weight and the terms that it may be indexed under."""
        said, values = separate_values(query)
        spoken = words(said)
        terse = sum(word not in FILLER for word in spoken) <= _TERSE_WORDS
        weights = {word: _weight(word, count, terse=terse) for word, count in Counter(spoken).items()}
        for word in words(values):
            weights.setdefault(word, _VALUE_WEIGHT * _weight(word, 1, terse=terse))
        concepts = []
        for place, (word, weight) in enumerate(list(weights.items())[:_MAX_QUERY_WORDS]):
            weight /= 1 + _FADE * place
            concepts.append((weight, self._capped(word, self._vocabulary.readings(word, terse=terse))))
            if len(halves := self._vocabulary.halves(word)) > 1:
                concepts += [(weight / 2, {self._vocabulary.stem(half): 1.0}) for half in halves]
        for first, second in dict.fromkeys(pairwise(spoken[:_MAX_QUERY_WORDS])):
            joined = self._vocabulary.stem(first + second)
            if joined in self._frequencies and not is_unspaced(first) and len(joined) > len(first) + 1:
                concepts.append((0.5, {joined: 1.0}))
        return concepts

    def _capped(self, word: str, readings: dict[str, float]) -> dict[str, float]:
        """Keeps a rare relative from outscoring the common word that was asked for."""
        if (term := self._vocabulary.stem(word)) not in readings:
            return readings
        ceiling = self._rarity(term)
        return {other: belief * min(1.0, ceiling / self._rarity(other)) for other, belief in readings.items()}

    def _rarity(self, term: str) -> float:
        count = len(self._frequencies[term])
        return math.log(1 + (self._size - count + 0.5) / (count + 0.5))

    def _impact(self, term: str) -> tuple[dict[int, float], list[int]]:
        """The term's score in each document, and those documents best first. Threads that race write the same."""
        if (impact := self._impacts.get(term)) is None:
            scale = self._rarity(term) * (_SATURATION + 1)
            scores = {doc: scale * count / (count + _SATURATION) for doc, count in self._frequencies[term].items()}
            impact = self._impacts[term] = scores, sorted(scores, key=scores.__getitem__, reverse=True)
        return impact

    def _best_readings(self, readings: dict[str, float], among: int | set[int]) -> dict[int, float]:
        """One concept's score in the given documents, or in each term's best `among`. Only its best reading counts."""
        best: dict[int, float] = {}
        for term, belief in readings.items():
            scores, ordered = self._impact(term)
            for document in ordered[:among] if isinstance(among, int) else scores.keys() & among:
                if (score := belief * scores[document]) > best.get(document, 0.0):
                    best[document] = score
        return best

    def _exact_scores(self, concepts: list[Concept], documents: set[int]) -> dict[int, float]:
        scores = dict.fromkeys(documents, 0.0)
        beliefs: dict[str, float] = {}
        for weight, readings in concepts:
            for document, score in self._best_readings(readings, documents).items():
                scores[document] += weight * score
            for term, belief in readings.items():
                beliefs[term] = max(belief, beliefs.get(term, 0.0))
        for document in documents:
            if title := self._titles.get(document):
                covered = sum(beliefs.get(term, 0.0) for term in title) / len(title)
                scores[document] *= 1 + _TITLE_GAIN * covered**2
        return scores


def _weight(word: str, count: int, *, terse: bool) -> float:
    if word in FILLER:
        return _FILLER_WEIGHT
    if word in LIGHT and not terse:
        return _LIGHT_WEIGHT
    return (_FRAGMENT_WEIGHT if len(word) == 1 or word.isdigit() else 1.0) * (1 + _REPEAT_GAIN * math.log(count))
