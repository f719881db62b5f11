"""Blends the likeness of embeddings into a ranking by words."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from codetools.discovery.ranker import MAX_QUERY_CHARS, Ranker
from codetools.errors import DefinitionError

Embed = bool | str | os.PathLike[str] | Callable[[list[str]], Any] | None

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_WORDS_SHARE = 0.3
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
        raise DefinitionError(f"Search with embed needs {', '.join(missing)}. Install llm-codetools[semantic].")


class SemanticRanker:
    """Ranks by words and by meaning together. `passages` holds one text for each of the ranker's documents."""

    def __init__(self, by_words: "Ranker | SemanticRanker", passages: Sequence[str], embed: Embed) -> None:
        from codetools.discovery.vectors import cached_vectors, unit_vectors

        self._by_words = by_words
        if callable(embed):
            function = embed
            self._vectors = unit_vectors(function, list(passages))
        else:
            from codetools.discovery.onnx_model import load_model

            function = model = load_model(embed if isinstance(embed, str | os.PathLike) else DEFAULT_MODEL)
            self._vectors = cached_vectors(model, list(passages), model.fingerprint)
        self._query_vector = lru_cache(maxsize=256)(lambda query: unit_vectors(function, [query])[0])

    def rank(self, query: str, limit: int = 5) -> list[tuple[int, float]]:
        """(position of the document, score), best first."""
        query = query[:MAX_QUERY_CHARS]
        likeness = self._vectors @ self._query_vector(query)
        # Models differ in the range of their cosines, so only the distance above the crowd is used.
        middle = likeness.mean()
        scores = (1 - _WORDS_SHARE) * (likeness - middle) / max(likeness.max() - middle, 1e-6)
        by_words = self._by_words.rank(query, max(limit, _CANDIDATES))
        for position, score in by_words:
            scores[position] = max(scores[position], 0) + _WORDS_SHARE * score / by_words[0][1]
        best = (-scores).argsort(kind="stable")[: max(limit, 0)]
        return [(int(position), float(scores[position])) for position in best if scores[position] > 0]
