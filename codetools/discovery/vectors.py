"""Gets checked unit vectors from an embedding function, and keeps them on disk between runs."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codetools.errors import DefinitionError

Matrix = NDArray[np.float32]

_FORMAT = 1  # in the file's name, so that two releases can share a cache folder
_MAX_KEPT = 40_000
_BATCH = 256  # within what hosted embedding APIs take in one request


def unit_vectors(embed: Callable[[list[str]], Any], texts: list[str]) -> Matrix:
    """Give a row of length 1 for each text, so that a dot product is a cosine."""
    answers = [embed(texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH)]
    remedy = (
        "embed must be a plain (not async) function that returns one vector of numbers for each text, all one size."
    )
    try:
        vectors = np.array([row for answer in answers for row in answer], dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise DefinitionError(remedy) from error
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise DefinitionError(remedy)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


def cached_vectors(embed: Callable[[list[str]], Any], texts: list[str], fingerprint: str) -> Matrix:
    """Do as `unit_vectors`, but embed only the texts that the model with this fingerprint has not seen."""
    path = _folder() / f"vectors-v{_FORMAT}-{fingerprint}.npy"
    kept = _read(path)
    keys = [hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32].encode() for text in texts]
    if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in kept}:
        kept.update(zip(missing, unit_vectors(embed, list(missing.values())), strict=True))
        for key in keys:  # the oldest are dropped first, and these are in use
            kept[key] = kept.pop(key)
        _write(path, list(kept.items())[-max(_MAX_KEPT, len(keys)) :])
    return np.stack([kept[key] for key in keys])


def _folder() -> Path:
    if chosen := os.environ.get("CODETOOLS_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "codetools"


def _read(path: Path) -> dict[bytes, Matrix]:
    """Read the cache. A file that is absent or damaged is an empty cache."""
    try:
        records = np.load(path, allow_pickle=False)
        return dict(zip(records["key"].tolist(), records["vector"], strict=True))
    except (OSError, ValueError, EOFError, IndexError, KeyError):
        return {}


def _write(path: Path, rows: list[tuple[bytes, Matrix]]) -> None:
    """Atomic, for processes that share the folder. Search goes on without a cache where none can be written."""
    records = np.array(rows, dtype=[("key", "S32"), ("vector", np.float32, rows[0][1].shape)])
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.save(Path(scratch, path.name), records, allow_pickle=False)
            os.replace(Path(scratch, path.name), path)
