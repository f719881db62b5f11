"""Runs a sentence-embedding model in ONNX form, from a folder or the Hugging Face hub."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer

from codetools.discovery.vectors import Matrix
from codetools.errors import DefinitionError

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256
_BATCH = 16


class OnnxModel:
    """A function from texts to the mean of their token vectors. `fingerprint` changes when the model's files do."""

    def __init__(self, weights: Path, tokenizer_file: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin between queries, on the host application's cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        # From tokenizers 1.0, only the compiled form encodes.
        self._tokenizer: Any = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime) for path in (weights, tokenizer_file)]
        self.fingerprint = hashlib.sha256(ascii(files).encode()).hexdigest()[:24]

    def __call__(self, texts: list[str]) -> Matrix:
        tokens = [self._tokens(text) for text in texts]
        order = sorted(range(len(texts)), key=lambda i: len(tokens[i]))  # like lengths together waste least on padding
        batches = [self._run([tokens[i] for i in order[at : at + _BATCH]]) for at in range(0, len(order), _BATCH)]
        return np.concatenate(batches)[np.argsort(order)]

    def _tokens(self, text: str) -> list[int]:
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode())  # it refuses lone surrogates
        ids = [token for token, real in zip(encoding.ids, encoding.attention_mask, strict=True) if real]
        return ids if len(ids) <= _MAX_TOKENS else [*ids[: _MAX_TOKENS - 1], ids[-1]]

    def _run(self, batch: list[list[int]]) -> Matrix:
        ids = np.zeros((len(batch), max(map(len, batch))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        if output.ndim == 3:  # some exports pool for themselves
            output = (output * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
        return np.asarray(output, dtype=np.float32)


@lru_cache(maxsize=4)
def load_model(source: str | Path) -> OnnxModel:
    """The model in a folder, or under a hub name. Catalogs that name the same model share it."""
    folder = Path(source).expanduser()
    if isinstance(source, str) and not folder.is_dir():
        return OnnxModel(_from_hub(source, _WEIGHTS), _from_hub(source, ("tokenizer.json",)))
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / "tokenizer.json").is_file():
        raise DefinitionError(f"The model folder {folder} needs tokenizer.json, and {' or '.join(_WEIGHTS)}.")
    return OnnxModel(weights, folder / "tokenizer.json")


def _from_hub(repository: str, names: tuple[str, ...]) -> Path:
    from huggingface_hub import hf_hub_download

    failure = None
    for offline in (True, False):  # a model that is already here costs no request
        for name in names:
            try:
                return Path(hf_hub_download(repository, name, local_files_only=offline))
            except Exception as error:  # the hub's errors and those of its HTTP client share no parent
                failure = error
    raise DefinitionError(
        f"Could not get {names[0]} of the model {repository!r}: {failure}\n"
        "Give embed the hub name of an ONNX model, a folder that holds one, or a function."
    ) from failure
