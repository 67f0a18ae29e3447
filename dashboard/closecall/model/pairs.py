"""Two versions' answers, paired by trace: the counts that a comparison works from.

A label of None means that the trace was skipped.
"""

from typing import Literal, NamedTuple

from closecall.model.base import Model

# Where a paired trace's gold label comes from. `conflict`: the two questions have different ones.
LabelSource = Literal["none", "representative", "sample", "targeted", "conflict"]


class Cell(NamedTuple):
    a: str | None
    b: str | None
    traces: int


class Graded(NamedTuple):
    source: LabelSource
    agreed: bool
    a_right: bool
    b_right: bool
    label: str | None  # The gold label, where just one side is right.
    traces: int


class AtFloor(NamedTuple):
    floor: int  # The highest that one side's answer meets, in hundredths.
    source: LabelSource
    traces: int
    net_fixes: int  # Where only the other side is right, less where only this one is.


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
    trained_on: int  # Both answered, but one learned from the trace. These are in no count below.
    cells: list[Cell]
    graded: list[Graded]
    a_floors: list[AtFloor]
    b_floors: list[AtFloor]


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


class Draw(NamedTuple):
    keys: list[int]  # Shuffled.
    unlabelled: int  # How many they were drawn from.
    disagreements: int
