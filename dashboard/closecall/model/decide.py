"""One trace in production: what is asked of `decide`, and what it answers."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from closecall.model.base import Displayed, Model, Probability, Rows
from closecall.model.classifiers import Floor, FloorStatus, Version
from closecall.model.limits import MAX_LABELS
from closecall.model.results import REFUSED_AS, Answer, meets, sureness_of
from closecall.model.review import Identifier
from closecall.model.traces import DEFAULT_DATASET
from closecall.model.values import TypedTime

DEFAULT_TIMEOUT_SECONDS = 10
# The most calls to models that one process waits for at a time. Past that, `decide` answers at once.
MOST_WAITING = 64
# Why a trace goes to review. The first four mean that there was no answer to judge.
Reason = Literal[
    "error",
    "skipped",
    "timeout",
    "busy",
    "no_floor",
    "broken",
    "stale",
    "other_model",
    "new_label",
    "no_confidence",
    "below_floor",
]
# A repeat of a trace id is tried again after these.
UNANSWERED: tuple[Reason, ...] = ("error", "timeout", "busy")
# In a cascade's answer, the model of its last classifier, if that one answered.
LAST_STAGE_MODEL = "last_stage_model"


def reason_to_review(floor: Floor | None, version: Version, answer: Answer, dataset: str) -> Reason | None:
    """Return the first reason not to accept an answer, or None to accept it. Its labels go by today's names.

    This is the one rule of `decide`, and of each stage of a cascade.
    """
    if answer.error is not None:
        refused: Reason = answer.details.get(REFUSED_AS, "error")
        return refused
    if answer.skipped or answer.choice is None:
        return "skipped"
    if floor is None:
        return "no_floor"
    if (status := floor.status_for(answer.choice, dataset)) == "broken" or status == "stale":
        return status
    if floor.ref != version.ref or not _is_from_the_floors_model(floor, answer):
        return "other_model"
    if floor.is_calibrated and answer.choice not in floor.known_labels:
        return "new_label"
    if sureness_of(version.kind, answer) is None:
        return "no_confidence"
    return None if meets(version.kind, answer, floor.at(answer.choice)) else "below_floor"


def _is_from_the_floors_model(floor: Floor, answer: Answer) -> bool:
    """A floor that was set by hand before any answer came knows no model, and takes its version's."""
    last_stage = floor.evidence.get(LAST_STAGE_MODEL)
    if last_stage and answer.details.get(LAST_STAGE_MODEL, last_stage) != last_stage:
        return False
    return answer.model == floor.model or (floor.model is None and not floor.is_calibrated)


class GivenAnswer(Model):
    """An answer that the caller already has. A decision model's answer object fits as it is."""

    model_config = ConfigDict(extra="ignore")

    choice: str | bool | None = None
    confidence: Probability | None = None
    probabilities: dict[str, Probability] = Field(default={}, max_length=MAX_LABELS)
    noul: Probability | None = Field(default=None, description="For a noul, the probability of true.")
    model: Identifier | None = Field(default=None, description="Default: the floor's.")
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
        default=None, description="With one, a repeat gives the stored decision."
    )
    dataset: Identifier = DEFAULT_DATASET
    timestamp: TypedTime | None = Field(default=None, description="Default: now.")
    answer: GivenAnswer | None = Field(default=None, description="With one, no model is asked.")
    answers: dict[str, GivenAnswer] = Field(
        default={}, description="By key, those of the classifiers that it is made of."
    )
    timeout: float = Field(
        default=DEFAULT_TIMEOUT_SECONDS, gt=0, le=600, description="Seconds to wait for the model."
    )


class Decision(Displayed):
    action: Literal["accept", "review"]
    reason: Reason | None  # None when it is accepted.
    summary: str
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
    status: FloorStatus | None  # The floor's, for this label in this dataset.
    floor_id: int | None
    final_label: str | None  # A person's label if there is one, or else the accepted choice.
    decided_by: str | None  # That person's name, or `floor`.

    def _rows(self) -> Rows:
        return self._fields("action", "reason", "choice", "confidence", "floor", "status")
