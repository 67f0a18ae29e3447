"""What a classifier asks, and the rules that a definition must meet."""

import hashlib
import json
import re
from typing import Any, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from closecall.model.base import Model, Probability

Kind = Literal["choice", "noul", "score"]
Engine = Literal["auto", "decisions", "llm", "local"]
Evidence = Literal["input", "output", "messages", "metadata"]

KEY_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")
NOUL_LABELS = ("true", "false")
NO_MATCH = "none"
FAILURE_MODE_QUESTION = "failure_mode"
ISSUE_CLASS_KEY = "issue_class"


class Definition(Model):
    key: str
    name: str | None = None
    kind: Kind = "choice"
    prompt: str
    question: str | None = None  # Whose gold labels it shares. Default: its own key.

    options: dict[str, str | None] = {}  # choice: label to description, in order.
    criteria: dict[str, str] = {}  # noul: descriptions of "true" and "false".
    levels: list[str] = []  # score: worst first.
    taxonomy: bool = False  # Read the options from the failure modes on every run.
    allow_no_match: bool = False  # A trace that fits no option is skipped.

    evidence: list[Evidence] | None = None
    engine: Engine = "auto"
    model: str | None = None
    connection: str | None = None
    reason: bool = False  # A judge: a chat model that also writes a reason.

    expect: str | None = None
    threshold: Probability | None = None  # A judge passes at or above this score.
    min_confidence: Probability | None = Field(
        default=None, validation_alias=AliasChoices("min_confidence", "minConfidence")
    )
    timeout_ms: int = Field(
        default=30_000, ge=1, le=300_000, validation_alias=AliasChoices("timeout_ms", "timeoutMs")
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not KEY_PATTERN.fullmatch(self.key):
            raise ValueError("key: use lower-case letters, digits, _ and -, such as refund_topic")
        return self

    @property
    def labels(self) -> dict[str, str | None]:
        """Label to description, in the order that probabilities are stored."""
        if self.kind == "noul":
            return {side: self.criteria.get(side) for side in NOUL_LABELS}
        if self.kind == "score":
            return dict.fromkeys(self.levels)
        return self.options

    @property
    def question_key(self) -> str:
        return self.question or (FAILURE_MODE_QUESTION if self.taxonomy else self.key)

    @property
    def evidence_used(self) -> list[Evidence]:
        if self.evidence:
            return self.evidence
        return ["input", "output"] if self.expect is not None else ["messages"]

    @property
    def fingerprint(self) -> str:
        """Changes exactly when an edit makes a new version."""
        parts: list[Any] = [self.kind, self.prompt, list(self.labels.items()), self.allow_no_match]
        parts += [sorted(self.evidence_used), self.engine, self.model, self.reason]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
