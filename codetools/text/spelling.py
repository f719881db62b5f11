"""Finds the name that was meant: `nearest` for advice, and `typo_of` and `lookalike` where a refusal rests on it."""

from collections.abc import Iterable

from codetools.text.words import squash, words

_LONGEST = 200  # edit distance is quadratic, and a script chooses the word
_CLOSE = 0.66
_SHORTEST_TYPO = 5  # between shorter names, one letter makes another word: "date", "data"


def nearest(word: str, candidates: Iterable[str], limit: int = 3) -> list[str]:
    """List the candidates that `word` may be a slip for, best first: another case, a typo, swapped or missing words."""
    from rapidfuzz.distance import OSA

    word = word[:_LONGEST]
    letters, parts = squash(word), sorted(words(word))
    if not letters:
        return []
    scored = []
    for candidate in dict.fromkeys(candidates):
        other_letters, other_parts = squash(candidate[:_LONGEST]), sorted(words(candidate[:_LONGEST]))
        score = max(
            OSA.normalized_similarity(letters, other_letters),
            0.98 * OSA.normalized_similarity("".join(parts), "".join(other_parts)),
        )
        if _abridges(parts, other_parts) or _abridges(other_parts, parts):
            score = max(score, _CLOSE + 0.25 * score)
        if score >= _CLOSE:
            scored.append((-score, candidate))
    return [candidate for _, candidate in sorted(scored)[: max(limit, 0)]]


def typo_of(word: str, names: Iterable[str]) -> list[str]:
    """List the one name, if any, that differs from `word` only in case, in punctuation or by one mistyped letter."""
    from rapidfuzz.distance import OSA

    if not (letters := squash(word[:200])):
        return []
    others = {squash(name): name for name in names}
    if letters in others:
        return [others[letters]]
    return [
        name
        for other, name in others.items()
        if max(len(letters), len(other)) >= _SHORTEST_TYPO
        and OSA.distance(letters, other, score_cutoff=1) == 1
        and [*filter(str.isdigit, letters)] == [*filter(str.isdigit, other)]
    ][:1]


def lookalike(word: str, names: Iterable[str], similarity: float = 0.85) -> str | None:
    """Give the name that shares the most letters with `word`, in order, if it shares at least this part of them."""
    from rapidfuzz import process
    from rapidfuzz.distance import Indel

    best = process.extractOne(word[:_LONGEST], sorted(names), scorer=Indel.normalized_similarity)
    return best[0] if best and best[1] >= similarity else None


def _abridges(short: list[str], full: list[str]) -> bool:
    """Tell whether each word of the short name is, or begins, one of the full name: `temp`, `max_temperature`."""
    return len("".join(short)) > 1 and all(
        any(other == part or (len(part) >= 3 and other.startswith(part)) for other in full) for part in short
    )
