"""Finds the indexed terms that a query's word may stand for: its stem, relatives, completions and corrections."""

import threading
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, takewhile

from codetools.discovery.english import FILLER, SYNONYMS
from codetools.text.words import is_unspaced, split_run

# How far each kind of reading is believed, where the word itself is 1.
_REPAIR = 0.8
_RELATIVE = 0.5
_SYNONYM = 0.75
_DOUBT = 0.3  # applies to a completion or correction of a word that is itself in the index

_MAX_COMPLETIONS = 24
_MAX_WORD = 40


class Vocabulary:
    """Every word of the documents and its term (the stem). Call `learn` for all of them, then `seal`, then query."""

    def __init__(self) -> None:
        import snowballstemmer  # type: ignore[import-untyped]

        self._stemmer = snowballstemmer.stemmer("english")
        self._stemmer.maxCacheSize = 0  # each word comes once, and PyStemmer's cache costs more than its stemming
        self._stemming = threading.Lock()  # a stemmer keeps state between calls
        self._term_of: dict[str, str] = {}
        self._terms: set[str] = set()
        self._sorted_words: list[str] = []
        self._words_by_length: dict[int, list[str]] = {}
        self._synonyms: dict[str, list[str]] = {}

    def learn(self, run: str) -> list[str]:
        """Give the terms of one run of letters. `YouTube` is `you`, `tube` and also `youtube`."""
        parts = split_run(run)
        if len(parts) > 1 and not is_unspaced(run):
            parts.append("".join(parts))
        return [self._term_of.get(part) or self._term_of.setdefault(part, self.stem(part)) for part in parts]

    def seal(self) -> None:
        self._terms = set(self._term_of.values())
        self._sorted_words = sorted(word for word in self._term_of if word.isalpha() and word not in FILLER)
        for word in self._sorted_words:
            self._words_by_length.setdefault(len(word), []).append(word)
        for group in SYNONYMS:
            terms = [self.stem(word) for word in group]
            for term in terms:
                self._synonyms.setdefault(term, []).extend(other for other in terms if other in self._terms)

    def stem(self, word: str) -> str:
        with self._stemming:
            return str(self._stemmer.stemWord(word))

    def readings(self, word: str, *, terse: bool) -> dict[str, float]:
        """Indexed terms with a belief in each.

        In a `terse` query every word is meant to match. In a sentence, most unknown words are values, not slips.
        """
        term = self.stem(word)
        known = term in self._terms
        found = [(term, 1.0)] if known else []
        if word.isalpha() and len(word) <= _MAX_WORD and not is_unspaced(word):
            if word not in FILLER:
                found += [(other, _SYNONYM) for other in self._synonyms.get(term, ())]
                found += [(other, _RELATIVE) for other in self._relatives(word, term)]
            if terse:
                belief = _REPAIR * (_DOUBT if known else 1)
                found += [(other, belief) for other in self._completions(word)]
                found += [(other, belief) for other in self._corrections(word, shortest=3)]
            elif not known and word not in FILLER:
                found += [(other, _RELATIVE) for other in self._corrections(word, shortest=6)]
        return dict(sorted(found, key=lambda reading: reading[1]))  # the strongest belief in a term is kept

    def halves(self, word: str) -> list[str]:
        """Give an unknown compound as two known words (`filename`), or else the word alone."""
        if 6 <= len(word) <= _MAX_WORD and self.stem(word) not in self._terms:
            for cut in range(len(word) - 3, 2, -1):
                if word[:cut] in self._term_of and word[cut:] in self._term_of:
                    return [word[:cut], word[cut:]]
        return [word]

    def _relatives(self, word: str, term: str) -> Iterator[str]:
        """Kin that a stemmer keeps apart: `crypto` and `cryptocurrency`, `analyze` and `analysis`."""
        if len(term) >= 5:
            yield from self._completions(term[: max(5, len(term) - 2)])
        for end in range(5, len(word)):
            if word[:end] in self._term_of:
                yield self._term_of[word[:end]]

    def _completions(self, prefix: str) -> list[str]:
        if len(prefix) < 3:
            return []
        start = bisect_left(self._sorted_words, prefix)
        following = self._sorted_words[start : start + 8 * _MAX_COMPLETIONS]
        longer = sorted(takewhile(lambda word: word.startswith(prefix), following), key=len)
        return [self._term_of[word] for word in islice(longer, _MAX_COMPLETIONS)]

    def _corrections(self, word: str, shortest: int) -> list[str]:
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        if len(word) < shortest:
            return []
        edits = 1 if len(word) < shortest + 5 else 2
        close = [
            (distance, other)
            for length in range(len(word) - edits, len(word) + edits + 1)
            for other, distance, _ in process.extract(
                word, self._words_by_length.get(length, []), scorer=OSA.distance, score_cutoff=edits, limit=8
            )
            if distance
        ]
        fewest = min(close, default=(0, ""))[0]
        return [self._term_of[other] for distance, other in close if distance == fewest]
