"""One answer from a classifier, and the rules for its score and outcome."""

from collections.abc import Mapping
from typing import Any, Literal

from closecall.model.base import Model, UtcTime
from closecall.model.definitions import Definition, Kind
from closecall.model.numbers import FLOOR_SLACK

Outcome = Literal["error", "skipped", "classified", "pass", "disagreement", "weak"]
ProbabilitySource = Literal["native", "logprobs", "similarity", "imported"]

# In the details of an error whose call may have cost money, so that nothing retries it unasked.
MAY_BE_BILLED = "may_be_billed"
ANSWERED_BY = "answered_by"


class Answer(Model):
    """What an engine returns. A noul's labels are "true" and "false"; a score's are its levels."""

    choice: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] = {}  # Raw, and possibly partial.
    probability_source: ProbabilitySource | None = None
    score: float | None = None  # Only when the provider gives one; see `score_of`.
    reason: str | None = None
    skipped: bool = False
    error: str | None = None
    model: str | None = None
    duration_ms: float | None = None
    cost: float | None = None  # US dollars.
    input_tokens: int | None = None
    output_tokens: int | None = None
    turns_omitted: int = 0
    turns_cut: int = 0
    details: dict[str, Any] = {}

    def renamed(self, names: Mapping[str, str]) -> "Answer":
        """Labels that get one name add up."""
        probabilities: dict[str, float] = {}
        for label, share in self.probabilities.items():
            name = names.get(label, label)
            probabilities[name] = probabilities.get(name, 0.0) + share
        choice = self.choice and names.get(self.choice, self.choice)
        return self.model_copy(update={"choice": choice, "probabilities": probabilities})


class Result(Model):
    """A stored answer, as pages, exports and the API show it."""

    trace_id: str
    dataset: str
    timestamp: UtcTime  # The trace's time, or when it was stored if it has none.
    classifier: str
    version: int
    kind: Kind
    trial: int
    model: str | None
    choice: str | None
    expected: str | None
    probabilities: dict[str, float]
    probability_source: str | None
    confidence: float | None
    min_confidence: float | None  # The floor in force when the result was made.
    score: float | None
    reason: str | None
    duration_ms: float | None
    cost: float | None
    error: str | None
    outcome: Outcome
    low_confidence: bool
    turns_omitted: int
    turns_cut: int
    gold: str | None
    answered_by: str | None = None  # In a cascade, the KEY@2 whose answer this is.

    @property
    def answer(self) -> Answer:
        shared = self.model_dump(include=set(Answer.model_fields) - {"probability_source"})
        details = {ANSWERED_BY: self.answered_by} if self.answered_by else {}
        return Answer(**shared, skipped=self.outcome == "skipped", details=details)


class StoredResult(Result):
    trace_key: int
    preview: str | None = None  # The start of the trace's input.


def score_of(definition: Definition, answer: Answer, expected: str | None) -> float | None:
    """P(true), the expected level rescaled to 0-1, or the expected label's probability."""
    if answer.error is not None or answer.skipped:
        return None
    if answer.score is not None:
        return answer.score
    if definition.kind == "choice" and not answer.probabilities:
        return None
    if definition.kind == "choice":
        return None if expected is None else answer.probabilities.get(expected, 0.0)
    weights = answer.probabilities or {str(answer.choice): 1.0}
    if definition.kind == "noul":
        return weights.get("true", 1 - weights.get("false", 0.0))
    return _mean_level(definition.levels, weights)


def _mean_level(levels: list[str], weights: Mapping[str, float]) -> float:
    total = sum(index * weights.get(level, 0.0) for index, level in enumerate(levels))
    return total / sum(weights.values()) / (len(levels) - 1)


def sureness_of(kind: Kind, answer: Answer | Result) -> float | None:
    """The number that a floor applies to: confidence, or for a noul the likelier side's probability."""
    if kind == "noul":
        return max(answer.probabilities.values(), default=None)
    return answer.confidence


def meets(kind: Kind, answer: Answer, floor: float) -> bool:
    """Whether a floor accepts it. None accepts an error, a skip or an answer with no confidence."""
    sureness = sureness_of(kind, answer)
    given = answer.error is None and not answer.skipped and answer.choice is not None
    return given and sureness is not None and sureness >= floor - FLOOR_SLACK


def outcome_of(definition: Definition, answer: Answer, expected: str | None, floor: float | None) -> Outcome:
    if answer.error is not None:
        return "error"
    if answer.skipped:
        return "skipped"
    score = score_of(definition, answer, expected)
    if definition.threshold is not None and score is not None:
        return "pass" if score >= definition.threshold else "disagreement"
    if expected is None:
        return "classified"
    if answer.choice != expected:
        return "disagreement"
    sureness = sureness_of(definition.kind, answer)
    return "weak" if floor and (sureness is None or sureness < floor - FLOOR_SLACK) else "pass"
