"""What a trained version learned, as the text that its details hold."""

import base64
from collections.abc import Mapping

import numpy as np

from closecall.engines.local_embedding import Vector

# Half precision is ample for a direction, and halves what every list of versions carries.
_STORED = np.dtype("<f2")


def encode_examples(examples: Mapping[str, Vector]) -> dict[str, str]:
    return {
        label: base64.b64encode(sums.astype(_STORED).tobytes()).decode() for label, sums in examples.items()
    }


def decode_examples(encoded: Mapping[str, str]) -> dict[str, Vector]:
    return {
        label: np.frombuffer(base64.b64decode(text), _STORED).astype(np.float32)
        for label, text in encoded.items()
    }
