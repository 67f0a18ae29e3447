"""Two versions' answers, paired by trace: the counts that a comparison works from.

A label of None means that the trace was skipped.
"""

from typing import Literal, NamedTuple

from closecall.model.base import Model


class Cell(NamedTuple):
    a: str | None
    b: str | None
    traces: int


class Repeats(Model):
    """Later trials of a trace, against its first answer."""

    trials: int
    changed: int


class Answers(Model):
    """What one version made of its traces."""

    answered: int
    errors: int  # Traces with an error and no answer.
    scores_only: int  # Traces with a bare score, which has no label to compare.
    models: list[str]
    mean_cost: float | None
    mean_duration_ms: float | None
    repeats: Repeats | None


class PairCounts(Model):
    a: Answers
    b: Answers
    mapping: dict[str, str]
    trained_on: int  # Both answered, but a trained side cannot be graded there. These are in no cell.
    cells: list[Cell]


class LabelSet(Model):
    """These labels, or with `rest` all the others."""

    labels: list[str | None]
    rest: bool = False


class PairFilter(Model):
    a: LabelSet | None = None
    b: LabelSet | None = None
    disagreements_only: bool = True
    right: Literal["a", "b"] | None = None  # This side gave the gold label, however that was chosen.


class PairedTrace(NamedTuple):
    key: int
    a_trial: int
    b_trial: int
    of: int  # How many traces match.
