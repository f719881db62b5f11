"""Ranks documents made of weighted fields against a query: BM25F over stems, forgiving of slips."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, islice, pairwise

from codetools.discovery.english import ACTIONS, FILLER, LIGHT
from codetools.discovery.values import separate_values
from codetools.discovery.vocabulary import Vocabulary
from codetools.text.words import is_unspaced, runs, squash, words

MAX_QUERY_CHARS = 2000
_MAX_QUERY_WORDS = 96
_SNAKE_CASE = re.compile(r"\b[^\W_]+(?:_[^\W_]+)+")
_TERSE_WORDS = 6
_TITLE_WORDS = 6  # a longer text is prose, and no title

_SATURATION = 1.3  # BM25's k1
_FILLER_WEIGHT = 0.05
_FRAGMENT_WEIGHT = 0.3  # a number, a letter, or one character of an unspaced script
_LIGHT_WEIGHT = 0.4
_VERB_WEIGHT = 0.7  # an API that seldom says "remove" still removes things, so the noun must decide
_VALUE_WEIGHT = 0.4
_FADE = 0.015  # for each word: a request states its aim first, and its details later
_REPEAT_GAIN = 0.3
_TITLE_GAIN = 0.4
_INCIDENTAL_SHARE = 0.3

# A common term nominates only its best documents, so the cost of a query levels off as the collection grows.
_NOMINEES = 400
_FINALISTS = 40
_STEMS_KEPT = 50_000

Concept = tuple[float, dict[str, float]]


@dataclass(frozen=True)
class Field:
    """One part of every document.

    `length_penalty` is BM25's b. A `title` names its document, which gains as the query covers more of the title.
    An `incidental` field, such as a schema, repeats words that are not its document's subject. Each counts once there,
    and does little to make the word common.
    """

    weight: float = 1.0
    length_penalty: float = 0.75
    title: bool = False
    incidental: bool = False


class Ranker:
    """An index over documents, each a sequence with one text for each field. Safe to query from many threads."""

    def __init__(self, fields: Sequence[Field], documents: Iterable[Sequence[str]]) -> None:
        self._vocabulary = Vocabulary()
        self._frequencies: dict[str, dict[int, float]] = {}
        self._impacts: dict[str, tuple[dict[int, float], list[int]]] = {}
        self._titles: dict[int, list[list[str]]] = {}
        self._subjects: dict[str, set[int]] = {}  # the documents that have a term in a field that is not incidental
        self._stem = lru_cache(_STEMS_KEPT)(self._vocabulary.stem)
        self._readings = lru_cache(2 * _MAX_QUERY_WORDS)(self._capped_readings)  # the steps of a query share its words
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
                postings[document] = postings.get(document, 0.0) + (unit if field.incidental else count * unit)
                if not field.incidental:
                    self._subjects.setdefault(term, set()).add(document)
            title = [word for word in words(text) if word not in FILLER] if field.title else []
            if 0 < len(title) <= _TITLE_WORDS:
                self._titles.setdefault(document, []).append(list(map(self.stem, title)))

    def stem(self, word: str) -> str:
        """Return the term under which a word is indexed."""
        return self._stem(word)

    def holding(self, term: str, limit: int, among: set[int] | None = None) -> list[int]:
        """Return the documents that have a term, best first."""
        ordered = self._impact(term)[1] if term in self._frequencies else []
        return list(islice((document for document in ordered if among is None or document in among), limit))

    def unmet(self, query: str, documents: Iterable[int]) -> str:
        """Return the words of a query that some document is about, but that no title of these documents has."""
        held = {term for document in documents for title in self._titles.get(document, ()) for term in title}
        said = words(separate_values(query[:MAX_QUERY_CHARS])[0])
        terms = {word: self.stem(word) for word in said}
        return " ".join(word for word, term in terms.items() if term in self._subjects and term not in held)

    def title_share(self, query: str, document: int) -> float:
        """Return the largest share of one of a document's titles, from 0 to 1, that a query says."""
        return self._title_share(_beliefs(self._concepts(query[:MAX_QUERY_CHARS])), document)

    def _title_share(self, beliefs: dict[str, float], document: int) -> float:
        titles = self._titles.get(document, ())
        return max((sum(beliefs.get(term, 0.0) for term in title) / len(title) for title in titles), default=0.0)

    def rank(
        self, query: str, limit: int = 5, among: set[int] | None = None, *, is_excerpt: bool = False
    ) -> list[tuple[int, float]]:
        """(position of the document, score), best first. Ties keep the documents' order. `among` hides all others.

        A query that `is_excerpt` of a longer one is read as a sentence, however short it is.
        """
        concepts = self._concepts(query[:MAX_QUERY_CHARS], is_excerpt)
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

    def _concepts(self, query: str, is_excerpt: bool = False) -> list[Concept]:
        """For each thing that the query says, its weight and the terms that it may be indexed under."""
        said, values = separate_values(query)
        spoken = words(said)
        terse = not is_excerpt and sum(word not in FILLER for word in spoken) <= _TERSE_WORDS
        weights = {word: _weight(word, count, terse=terse) for word, count in Counter(spoken).items()}
        for word in words(values):
            weights.setdefault(word, _VALUE_WEIGHT * _weight(word, 1, terse=terse))
        concepts = []
        for place, (word, weight) in enumerate(list(weights.items())[:_MAX_QUERY_WORDS]):
            weight /= 1 + _FADE * place
            concepts.append((weight, self._readings(word, terse)))
            if len(halves := self._vocabulary.halves(word)) > 1:
                concepts += [(weight / 2, {self._vocabulary.stem(half): 1.0}) for half in halves]
        for name in dict.fromkeys(_SNAKE_CASE.findall(said)):
            if (term := self.stem(squash(name))) in self._frequencies:
                concepts.append((1.0, {term: 1.0}))
        for first, second in dict.fromkeys(pairwise(spoken[:_MAX_QUERY_WORDS])):
            joined = self._vocabulary.stem(first + second)
            if joined in self._frequencies and not is_unspaced(first) and len(joined) > len(first) + 1:
                concepts.append((0.5, {joined: 1.0}))
        return concepts

    def _capped_readings(self, word: str, terse: bool) -> dict[str, float]:
        """Return a word's readings, so that no rare relative outscores the common word that was asked for."""
        readings = self._vocabulary.readings(word, terse=terse)
        if (term := self._vocabulary.stem(word)) not in readings:
            return readings
        ceiling = self._rarity(term)
        return {other: belief * min(1.0, ceiling / self._rarity(other)) for other, belief in readings.items()}

    def _rarity(self, term: str) -> float:
        subjects = len(self._subjects.get(term, ()))
        count = subjects + _INCIDENTAL_SHARE * (len(self._frequencies[term]) - subjects)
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
        for weight, readings in concepts:
            for document, score in self._best_readings(readings, documents).items():
                scores[document] += weight * score
        beliefs = _beliefs(concepts)
        for document in documents:
            scores[document] *= 1 + _TITLE_GAIN * self._title_share(beliefs, document) ** 2
        return scores


def _beliefs(concepts: list[Concept]) -> dict[str, float]:
    """Return the strongest belief in each term that the concepts may stand for."""
    readings = [reading for _, terms in concepts for reading in terms.items()]
    return dict(sorted(readings, key=lambda reading: reading[1]))


def _weight(word: str, count: int, *, terse: bool) -> float:
    if word in FILLER:
        return _FILLER_WEIGHT
    if word in LIGHT and not terse:
        return _LIGHT_WEIGHT
    if word in ACTIONS and word not in LIGHT:
        return _VERB_WEIGHT
    return (_FRAGMENT_WEIGHT if len(word) == 1 or word.isdigit() else 1.0) * (1 + _REPEAT_GAIN * math.log(count))
