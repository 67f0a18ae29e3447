"""The results of comparing classifiers. Their fields are the keys that `compare` and `leaderboard` print."""

from typing import Literal, NamedTuple

from closecall.model.base import Displayed, Model, Rows
from closecall.model.floors import Gate, NoFloor
from closecall.model.samples import ScopeSummary

# A label of None means that the trace was skipped.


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


class Usage(Model):
    mean_cost: float | None
    median_ms: float | None
    p95_ms: float | None


class PairCounts(Model):
    a: Answers
    b: Answers
    mapping: dict[str, str]
    trained_on: int  # Both answered, but a trained side cannot be graded there. These are in no cell.
    cells: list[Cell]


class LabelSet(Model):
    """A selection of labels: those in `labels` or, with `rest`, all the others."""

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


Interval = tuple[float, float]


class CascadeStep(Model):
    """This side answers, and the other takes over wherever this one is below `floor`."""

    floor: float
    passed_on: float
    gain: float | None  # Accuracy over this side's alone. It needs only the disagreements labelled.
    accuracy: float | None
    cost_per_1000: float | None
    marked: bool  # The cheapest step that is not measurably worse than the most accurate.


class Side(Model):
    name: str  # The key, or KEY@2 when both sides are versions of one classifier.
    classifier: str
    version: int
    models: list[str]
    answered: int  # Traces, including skipped ones.
    unpaired: int  # Of those, the ones that the other side did not answer.
    skipped: int  # Among the paired traces.
    errors: int
    scores_only: int
    picked: int  # Answers that are left out, since they were asked for because of another answer.
    accuracy: float | None  # On the paired traces.
    accuracy_interval: Interval | None
    cost_per_1000: float | None  # US dollars.
    seconds_per_1000: float | None  # If the traces were sent one at a time.
    repeats: Repeats | None
    cascade: list[CascadeStep]

    @property
    def ref(self) -> str:
        return f"{self.classifier}@{self.version}"


class ConfusionCell(Model):
    a: str | None  # None: the trace was skipped.
    b: str | None
    traces: int


class LabelChange(Model):
    label: str  # The gold label.
    only_a_right: int
    only_b_right: int


class PairSlice(Model):
    """The paired traces that have one value of a metadata field."""

    field: str
    value: str | None  # None: the traces that lack the field.
    results: int
    agreement: float
    labelled: int  # Of its disagreements.
    difference: float | None  # A's accuracy minus B's.
    interval: Interval | None
    better: Literal["a", "b"] | None


class SplitChange(Model):
    labels: tuple[str, str]
    before: float  # The share of results that are torn between the two.
    after: float


class EditEffect(Model):
    """From the earlier of two versions to the later, with no gold labels."""

    summary: str
    floor: float
    above_before: float  # Of the paired traces.
    above_after: float
    overlaps: list[SplitChange]


class OpenSample(Model):
    id: int
    classifier: str  # The KEY@2 on whose question it is reviewed.
    size: int | None
    labelled: int


class Comparison(Displayed):
    verdict: str
    better: Literal["a", "b"] | None
    no_verdict: Literal["not_covered", "fitted"] | None  # Why there are labels, and none can decide it.
    warnings: list[str]

    dataset: str | None
    scope: ScopeSummary | None  # What the labels speak for.
    uncovered: int
    paired: int
    agree: int
    agreement: float | None
    agreement_interval: Interval | None
    kappa: float | None

    only_a_right: int
    only_b_right: int
    p_value: float | None
    difference: float | None  # A's accuracy minus B's.
    interval: Interval | None
    confidence: float

    disagreements_labelled: int
    disagreements_to_label: int  # In the scope of the labels, or else in all that was asked about.
    labels_used: int
    labels_left_out: int  # Gold labels that lie outside the labelled start.
    labels_in_conflict: int  # Also left out: the two sides' questions have different gold labels.
    labels_needed: int | None  # Disagreements to review next, if it is undecided and any are left.
    open_sample: OpenSample | None  # A sample that is under way, and would go on with this.
    trained_on: int  # Traces left out of every figure, because one side learned from them.

    mapping: dict[str, str]
    a: Side
    b: Side
    by_label: list[LabelChange]
    confusion: list[ConfusionCell]
    slices: list[PairSlice] = []
    edit: EditEffect | None = None  # When both are versions of one classifier.
    gate: Gate | None = None  # With `fail_if_worse`.

    @property
    def disagree(self) -> int:
        return self.paired - self.agree

    def _sentence(self) -> str:
        return " ".join([self.verdict, *self.warnings])

    def _rows(self) -> Rows:
        shown = {"name", "answered", "errors", "accuracy", "accuracy_interval", "cost_per_1000"}
        return [one.model_dump() for one in self.slices] or [
            side.model_dump(include=shown) for side in (self.a, self.b)
        ]


class LeaderboardRow(Model):
    classifier: str  # KEY@2.
    model: str | None
    in_race: bool = True  # The first row is not proven to be more accurate.
    accuracy: float | None  # Errors count as wrong.
    accuracy_interval: Interval | None
    labelled: int
    errors: int
    floor: float | None
    no_floor: NoFloor | None
    coverage: float | None  # The share of traces that the floor accepts.
    cost_per_1000: float | None  # US dollars.
    whole_cost_per_1000: float | None  # With people, who review everything if there is no floor.
    latency_median_ms: float | None
    latency_p95_ms: float | None


class Leaderboard(Displayed):
    summary: str
    question: str
    winner: str | None  # It is more accurate than each other row.
    rows: list[LeaderboardRow]  # The most accurate first.
    traces: int  # Those that every row was asked about.
    max_error: float
    review_cost: float | None
    scope: ScopeSummary | None  # What the labels speak for.
    labels_needed: int | None  # The size of the next sample, if one would help and traces are left.
    open_sample: int | None
    applied: str | None = None  # The row whose floor was put in force.
    notes: list[str]

    def _rows(self) -> Rows:
        return [row.model_dump() for row in self.rows]
