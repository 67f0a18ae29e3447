"""Label probabilities from a chat completion's per-token log probabilities."""

import math
import re
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, Field, ValidationError

_LABEL_VALUE = re.compile(rb'"label"\s*:\s*"((?:[^"\\]|\\.)*)"')


class _Candidate(BaseModel):
    token: str
    logprob: float = Field(le=1e-3)
    raw: list[int] | None = Field(default=None, alias="bytes")

    @property
    def text(self) -> bytes:
        # A token can be part of a character, which only its bytes can spell.
        return bytes(byte % 256 for byte in self.raw) if self.raw else self.token.encode(errors="replace")

    @property
    def probability(self) -> float:
        return min(1.0, math.exp(self.logprob))


class _Token(_Candidate):
    top_logprobs: list[_Candidate] | None = None


class _Logprobs(BaseModel):
    content: list[_Token]


def code_probabilities(logprobs: Any, codes: Collection[str], chosen: str) -> dict[str, float]:
    """The raw probability of each one-token code at the label's place. Empty if it cannot be told."""
    found = _label_tokens(logprobs)
    if not found:
        return {}
    token, lead = found[0]

    def code_of(candidate: _Candidate) -> str:
        # The code may be fused with the punctuation around it.
        return candidate.text.removeprefix(lead).decode(errors="replace").strip(' \n"},')

    if code_of(token) != chosen:
        return {}
    shares: dict[str, float] = {}
    for candidate in {
        candidate.text: candidate for candidate in [*(token.top_logprobs or []), token]
    }.values():
        if (code := code_of(candidate)) in codes:
            shares[code] = shares.get(code, 0.0) + candidate.probability
    return shares if any(shares.values()) else {}


def label_probability(logprobs: Any) -> float | None:
    """The probability of a label that is spelled out: the product over its tokens."""
    found = _label_tokens(logprobs)
    return math.prod(token.probability for token, _ in found) if found else None


def _label_tokens(logprobs: Any) -> list[tuple[_Token, bytes]]:
    """The tokens that overlap the label's value, each with the part of it that precedes the value."""
    try:
        tokens = _Logprobs.model_validate(logprobs).content
    except ValidationError:
        return []
    # The last one, since a reasoning model may draft its answer first.
    values = list(_LABEL_VALUE.finditer(b"".join(token.text for token in tokens)))
    if not values:
        return []
    start, end = values[-1].span(1)
    found, offset = [], 0
    for token in tokens:
        if offset < end and offset + len(token.text) > start:
            found.append((token, token.text[: max(0, start - offset)]))
        offset += len(token.text)
    return found
