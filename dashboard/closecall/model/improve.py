"""Sending less to review: what was learned from labels, what it gains, and what else could help."""

from typing import Literal

from closecall.model.base import Displayed, Model, Rows
from closecall.model.definitions import Evidence

SUFFIX = "_learned"
GoalStatus = Literal["met", "needs_labels", "out_of_reach"]


class LearnedModel(Model):
    """What a learned or trained version needs to answer. It holds no trace's text or vector."""

    arrays: str = ""  # For a learned version: a NumPy archive, in base 64.
    examples: list[dict[str, str]] = []  # For a trained one: each fold's summed vectors, by label.
    taught_by: int
    source_models: list[str | None] = []  # The resolved model of each source.
    evidence: list[Evidence] = []  # What it reads of a trace. Empty if it reads no text.


class Step(Model):
    """Something that could lower the share that goes to review."""

    kind: Literal["learn", "switch", "merge", "describe", "loosen", "more_traces"]
    title: str
    summary: str
    review_share: float | None = None  # With every trace labelled. None where the labels cannot tell.
    is_estimate: bool = True
    classifier: str | None = None  # To switch to, or to learn with.
    labels: tuple[str, str] | None = None
    max_error: float | None = None


class Outlook(Model):
    """Whether a target error and a review budget can be met together."""

    goal: GoalStatus
    summary: str
    labels_needed: int | None = None
    best_review_share: float | None = None  # An estimate, for when every trace has a label.
    steps: list[Step] = []  # The most helpful first.


class Standing(Model):
    accuracy: float | None
    floor: float | None  # The lowest that is proven.
    coverage: float  # The share of results that it accepts, which is 0 with no floor.


class Correction(Model):
    """One kind of change that a learned classifier makes to its source's answers."""

    said: str
    becomes: str
    changed: int
    labelled: int  # Of the changed answers, those that have a gold label.
    right: int
    summary: str
    traces: list[str]  # The ids of a few on which reviewers said so.


class Improvement(Displayed):
    """A learned classifier against its source. Its field names are public."""

    classifier: str
    source: str
    others: list[str]
    summary: str
    taught_by: int
    max_error: float
    confidence: float | None
    labels_used: int  # The random labels behind `before` and `after`.
    fixed: int | None
    broken: int | None
    before: Standing | None  # None where too few labels were drawn at random to tell.
    after: Standing | None
    accepts_more: bool
    goal: GoalStatus | None  # With a review budget.
    labels_needed: int | None = None
    open_sample: int | None = None
    new_labels: int  # Gold labels that have come since it learned.
    applied: bool = False
    corrections: list[Correction]
    notes: list[str]

    def _rows(self) -> Rows:
        sides = {self.source: self.before, self.classifier: self.after}
        return [{"classifier": name, **side.model_dump()} for name, side in sides.items() if side]
