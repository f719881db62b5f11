"""The "did you mean" for names."""

from collections.abc import Iterable

from codetools.discovery.words import squash, words

_LONGEST = 200  # edit distance is quadratic, and a script chooses the word
_CLOSE = 0.66


def nearest(word: str, candidates: Iterable[str], limit: int = 3) -> list[str]:
    """The candidates that `word` may be a slip for, best first: another case, a typo, swapped or missing words."""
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


def _abridges(short: list[str], full: list[str]) -> bool:
    """Whether each of the short name's words is, or begins, one of the full name's: `temp`, `max_temperature`."""
    return len("".join(short)) > 1 and all(
        any(other == part or (len(part) >= 3 and other.startswith(part)) for other in full) for part in short
    )
