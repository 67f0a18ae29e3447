"""The built-in engine's model: where its two files come from, and text to vectors."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from closecall.model.errors import InputError, Remedy

MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
FOLDER_VARIABLE = "CLOSECALL_MODEL_DIR"

_TOKENIZER, _NETWORK = "tokenizer.json", "onnx/model_quantized.onnx"
# What a trained version learned makes sense only to this very model.
_DIGESTS = {
    _TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    _NETWORK: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}
_FETCH_COMMAND = f"hf download {MODEL} {_TOKENIZER} {_NETWORK} --revision {REVISION} --local-dir FOLDER"

_START, _END = 101, 102
_WINDOW = 254  # Tokens between the start and end marks.
_LONGEST_TEXT = 20_000  # Characters. Far more than the window holds, and quick to tokenise.

Vector = NDArray[np.float32]


def unit(vector: Vector) -> Vector:
    return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


@dataclass(frozen=True)
class Embedded:
    vector: Vector
    texts_read: int  # Counted from the first; the last of them may have been cut.
    cut: bool


class Embedder:
    def __init__(self, tokenizer_file: Path, network_file: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read at import.
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        tokenizer.truncation = tokenizer.padding = None  # The file cuts and pads to 128.
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # More threads gain little on one short text, and spin on cores that the dashboard needs.
        options.intra_op_num_threads = 1
        self._network = onnxruntime.InferenceSession(network_file, options, ["CPUExecutionProvider"])

    def embed(self, *texts: str) -> Embedded:
        """One unit vector for the texts joined, as far as they fit.

        Never batched: with int8 weights a text's vector depends on its neighbours in a batch.
        """
        tokens: list[int] = []
        read = 0
        while read < len(texts) and len(tokens) < _WINDOW:
            text = texts[read][:_LONGEST_TEXT].encode(errors="replace").decode()
            tokens += self._tokenizer.encode(text).ids[1:-1]
            read += 1
        ids = np.array([[_START, *tokens[:_WINDOW], _END]], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (token_vectors,) = self._network.run(None, inputs)[0]
        return Embedded(unit(token_vectors.mean(axis=0)), read, cut=len(tokens) > _WINDOW)


def load_embedder(model_dir: Path | str | None = None) -> Embedder:
    """From the folder if one is named, else from the Hugging Face cache, downloading on first use."""
    folder = model_dir or os.environ.get(FOLDER_VARIABLE)
    return _load(Path(folder).expanduser().resolve() if folder else None)


@cache
def _load(folder: Path | None) -> Embedder:
    return Embedder(*(_find(folder, name) if folder else _download(name) for name in _DIGESTS))


def _find(folder: Path, name: str) -> Path:
    advice = f"Fill the folder with `{_FETCH_COMMAND}`."
    path = folder / name if (folder / name).is_file() else folder / Path(name).name
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(
            f"Cannot read {name} in the model folder {folder} ({error.strerror}). {advice}"
        ) from None
    if digest != _DIGESTS[name]:
        raise InputError(f"{path} is damaged, or belongs to another model than {MODEL}. {advice}")
    return path


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        # With a pinned revision, a cached file is found without any request.
        return Path(hf_hub_download(MODEL, name, revision=REVISION, token=False))
    except Exception as error:  # The hub passes on whatever its HTTP and transfer libraries raise.
        raise InputError(
            f"The built-in classifier's model (23 MB) could not be downloaded ({type(error).__name__}). "
            f"Check the network and try again. To work offline, run `{_FETCH_COMMAND}` on another machine, "
            f"copy the folder here, and name it in {FOLDER_VARIABLE}.",
            Remedy("To name it just this once", option="model_dir", value="FOLDER"),
        ) from None
