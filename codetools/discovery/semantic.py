"""Blends the likeness of embeddings into a ranking by words."""

import importlib.util
import os
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from codetools.discovery.english import FILLER, LIGHT
from codetools.discovery.ranker import MAX_QUERY_CHARS, Ranker
from codetools.discovery.values import separate_values
from codetools.errors import DefinitionError
from codetools.extras import install_command
from codetools.text.chinese import gloss
from codetools.text.words import is_unspaced, words

Embed = bool | str | os.PathLike[str] | Callable[[list[str]], Any] | None

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

# Words decide more as their best match holds more of the query: a name or a typo means little to a model.
_WORDS_SHARE = 0.4
_COVERED_SHARE = 0.4
_GIST_SHARE = 0.4  # a model is swayed by a request's courtesies and values, so it also reads the query without them
_CANDIDATES = 50


def check_embed(embed: object) -> None:
    """Refuses a setting that cannot work, at wrap time and without loading anything."""
    if embed is None or embed is False:
        return
    if not (embed is True or callable(embed) or isinstance(embed, str | os.PathLike)):
        raise DefinitionError(
            f"embed is a {type(embed).__name__}. Give True, a model's name or folder, or a function of a list of texts."
        )
    needed = ["numpy"] if callable(embed) else ["numpy", "onnxruntime", "tokenizers", "huggingface_hub"]
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise DefinitionError(f"Search with embed needs {', '.join(missing)}. Run: {install_command('semantic')}")


class SemanticRanker:
    """Ranks by words and by meaning together. `passages` holds a text for each of the documents."""

    def __init__(self, by_words: Ranker, passages: Sequence[str], embed: Embed) -> None:
        from codetools.discovery.vectors import cached_vectors, unit_vectors

        self._by_words = by_words
        texts = list(map(_glossed, passages))
        if callable(embed):
            function = embed
            self._vectors = unit_vectors(function, texts)
        else:
            from codetools.discovery.onnx_model import load_model

            source = Path(embed) if isinstance(embed, os.PathLike) else embed
            function = model = load_model(source if isinstance(source, str | Path) else DEFAULT_MODEL)
            self._vectors = cached_vectors(model, texts, model.fingerprint)

        @lru_cache(maxsize=256)
        def query_vector(query: str) -> Any:
            whole, gist = unit_vectors(function, [_glossed(query), _gist(query) or query])
            return (1 - _GIST_SHARE) * whole + _GIST_SHARE * gist

        self._query_vector = query_vector

    def rank(
        self, query: str, limit: int = 5, among: set[int] | None = None, *, is_excerpt: bool = False
    ) -> list[tuple[int, float]]:
        """(position of the document, score), best first."""
        query = query[:MAX_QUERY_CHARS]
        by_words = self._by_words.rank(query, max(limit, _CANDIDATES), among, is_excerpt=is_excerpt)
        covered = self._by_words.coverage(query, by_words[0][0]) if by_words else 0.0
        share = _WORDS_SHARE + _COVERED_SHARE * covered**2
        positions = range(len(self._vectors)) if among is None else sorted(among)
        likeness = (self._vectors if among is None else self._vectors[positions]) @ self._query_vector(query)
        # Models differ in the range of their cosines, so only the distance above the crowd is used.
        middle = likeness.mean() if len(likeness) > 1 else 0.0
        scores = (1 - share) * (likeness - middle) / max(likeness.max() - middle, 1e-6)
        for position, score in by_words:
            at = bisect_left(positions, position)
            scores[at] = max(scores[at], 0) + share * score / by_words[0][1]
        best = (-scores).argsort(kind="stable")[: max(limit, 0)]
        return [(positions[at], float(scores[at])) for at in best if scores[at] > 0]


def _glossed(text: str) -> str:
    """Small models read only English."""
    return " ".join([*dict.fromkeys(gloss(text)), text])


def _gist(query: str) -> str:
    said = words(separate_values(query)[0])
    return " ".join(
        word for word in said if not (word in FILLER or word in LIGHT or word.isdigit() or is_unspaced(word))
    )
