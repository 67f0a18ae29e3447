"""One trace in production: what is asked of `decide`, and what it answers."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from closecall.model.base import Displayed, Model, Probability, Rows
from closecall.model.floors import FloorStatus
from closecall.model.limits import MAX_LABELS
from closecall.model.review import Identifier
from closecall.model.traces import DEFAULT_DATASET
from closecall.model.values import TypedTime


class GivenAnswer(Model):
    """An answer that the caller already has. A decision model's answer object fits as it is."""

    model_config = ConfigDict(extra="ignore")

    choice: str | bool | None = None
    confidence: Probability | None = None
    probabilities: dict[str, Probability] = Field(default={}, max_length=MAX_LABELS)
    noul: Probability | None = Field(default=None, description="For a noul, the probability of true.")
    model: Identifier | None = Field(default=None, description="Default: the one that answered last.")
    error: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choice is None and self.noul is None and not self.probabilities and not self.error:
            raise ValueError("give its choice, its probabilities, a noul's probability of true, or an error")
        if sum(self.probabilities.values()) > 1.05:
            raise ValueError("its probabilities add up to more than 1")
        return self


class DecisionRequest(Model):
    classifier: str
    input: str | None = None
    output: str | None = None
    messages: list[dict[str, Any]] = Field(default=[], description="In any format that `import` reads.")
    metadata: dict[str, Any] = {}
    trace_id: Identifier | None = Field(
        default=None, description="With one, a repeat gives the stored answer."
    )
    dataset: Identifier = DEFAULT_DATASET
    timestamp: TypedTime | None = Field(default=None, description="Default: now.")
    answer: GivenAnswer | None = Field(default=None, description="With one, no model is asked.")


class Decision(Displayed):
    action: Literal["accept", "review"]
    summary: str  # Why.
    trace_id: str
    dataset: str
    classifier: str
    version: int
    choice: str | None
    confidence: float | None
    probabilities: dict[str, float]
    model: str | None
    answered_by: str | None
    error: str | None
    floor: float | None  # For this answer's label.
    status: FloorStatus | None  # The floor's.

    def _rows(self) -> Rows:
        return self._fields("action", "choice", "confidence", "floor", "status")
