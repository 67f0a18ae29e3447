"""What `report`, `calibrate` and `recheck` answer. Their field names are public."""

from datetime import date
from typing import Literal, NamedTuple

from closecall.model.base import Displayed, Model, Rows, UtcTime
from closecall.model.classifiers import Break, FloorStatus, floor_name
from closecall.model.definitions import Kind
from closecall.model.improve import GoalStatus, Step
from closecall.model.samples import FrozenScope, ScopeSummary
from closecall.model.values import MISSING

# met and missed are shown by the labels. undecided has an estimate that allows either, and no_estimate has none.
GateStatus = Literal["met", "missed", "undecided", "no_estimate"]


class Gate(Model):
    status: GateStatus
    passed: bool | None  # None without an estimate: it neither passes nor fails.
    summary: str

    def __bool__(self) -> bool:
        return bool(self.passed)


# Probabilities are counted in (i / 30, (i + 1) / 30], which add up to both 10 and 15 equal bins.
FINE_BINS = 30

# An answer is split between two labels when they hold most of its probability and the second has a
# real part of it. An answer that is spread over many labels is unsure, but says nothing about a pair.
SPLIT_TOGETHER = 0.75
SPLIT_RUNNER_UP = 0.2


class ResultTally(Model):
    """What became of a version's results. The other fields add up to `results`."""

    results: int
    errors: int = 0
    skipped: int = 0
    scores_only: int = 0  # A bare score has no label to grade.
    other_models: int = 0
    trained_on: int = 0
    picked: int = 0  # Asked for because of another answer.
    repeats: int
    graded: int


class LabelCounts(NamedTuple):
    """How the labels on some answers came out."""

    labelled: int
    wrong: int
    unresolved: int = 0  # Skipped, or in dispute. These are not among `labelled`.


class ResultCounts(Model):
    tally: ResultTally
    per_day: dict[date, int]  # Only traces that came with a time.


class GradeCounts(Model):
    """The answers in a labelled start."""

    by_probability: list[tuple[int, int, int, float]]  # Fine bin, count, right, sum of probabilities.
    by_confidence: list[tuple[int, int]]  # Right and wrong at each confidence, lowest first.
    by_gold: dict[str, int]
    squared_error: float
    from_confidence: int  # Answers with no probability, whose confidence stood in.


class DistributionScores(Model):
    full_brier: float | None
    log_loss: float | None


class SplitAnswer(Model):
    trace_id: str
    dataset: str
    preview: str | None
    probabilities: tuple[float, float]  # Of the pair's first and second label.


Interval = tuple[float, float]
NoFloor = Literal[
    "no_results",
    "no_confidence",
    "too_few_labels",
    "names_differ",
    "out_of_reach",
    "not_covered",
    "fitted",
]
RecheckStatus = Literal["holds", "broken", "undecided"]


def floor_in_words(floor: float | None, status: FloorStatus | None, by_label: bool) -> str:
    if floor is None or status is None:
        return MISSING
    return f"{'by label' if by_label else f'{floor:g}'}, {status.replace('_', ' ')}"


def _label_rows(floors: dict[str, float | None]) -> Rows:
    return [{"label": label, "floor": floor} for label, floor in floors.items()]


class ReliabilityBin(Model):
    """Labelled answers whose probability is above `low` and at most `high`."""

    low: float
    high: float
    labelled: int
    right: int
    mean_probability: float


class LabelFigures(Model):
    label: str
    results: int  # Answers with this label.
    labelled: int  # Those of them that have a gold label.
    right: int
    gold: int  # Answers whose gold label this is.
    precision: float | None
    recall: float | None


class Slice(Model):
    """The results whose traces have one value of a metadata field."""

    field: str
    value: str | None  # None: the traces that lack the field.
    results: int
    labelled: int = 0
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    rest_accuracy: float | None = None
    worse: bool = False  # Than the rest, by more than chance, allowing for how many slices were tried.
    sample: int | None = None  # The slice's own sample, if its figures come from that.

    @property
    def name(self) -> str:
        return f"no {self.field}" if self.value is None else f"{self.field} = {self.value}"


class OnLabelled(Model):
    """Over every gold label, however its trace was chosen. It is no estimate."""

    labelled: int
    right: int


class Report(Displayed):
    classifier: str
    version: int
    kind: Kind
    model: str | None
    dataset: str | None
    summary: str
    scope: ScopeSummary | None  # What the labels speak for.
    uncovered: int
    on_labelled: OnLabelled

    results: int
    errors: int
    skipped: int
    graded: int  # One answer for each trace, from `model`.
    no_confidence: int
    labelled: int
    labels_left_out: int
    left_out: list[str]

    accuracy: float | None
    accuracy_interval: Interval | None
    scale: Literal["probability", "confidence", "mixed"] | None  # What ECE and Brier come from.
    ece: float | None
    ece_15: float | None
    brier: float | None
    full_brier: float | None = None
    log_loss: float | None = None
    auroc: float | None

    floor: float | None  # With none, every answer is kept.
    floor_is_by_label: bool
    stale: str | None  # Why the stored floor is stale, if it is.
    kept: int
    kept_labelled: int
    wrong: int

    labels: list[LabelFigures]
    reliability: list[ReliabilityBin]
    slices: list[Slice] = []
    # If no gold label is one of its labels: each gold label, and the answer that it most often has.
    label_matches: dict[str, str] = {}
    gate: Gate | None = None  # With `min_accuracy`.
    covered: "Report | None" = (
        None  # The figures within `scope`, if that is too small a part to speak for all.
    )

    def _rows(self) -> Rows:
        return [one.model_dump() for one in self.slices or self.labels]


class FloorFinding(Model):
    """The part of a calibration that depends on its goal: the floor, or why there is none."""

    summary: str
    scope: ScopeSummary | None = None  # What the labels speak for.
    uncovered: int = 0
    floor: float | None = None  # None when nothing can be promised. With `by_label`, the highest of those.
    by_label: dict[str, float | None] = {}  # None: every result with that label goes to review.
    threshold: float | None = None  # For recall: the least probability of the label that is flagged.
    flagged: float | None = None  # The share of results that meet the threshold.
    max_error: float | None = None  # The target, or the bound that a review budget reaches.
    coverage: float | None = None
    to_review: int | None = None
    reviews_per_week: float | None = None
    kept_labelled: int | None = None
    wrong: int | None = None
    saved_per_1000: float | None = None  # Against asking the dearer classifier about every trace.

    no_floor: NoFloor | None = None
    labels_needed: int | None = None  # How many more.
    needs_traces: bool = False  # Too few texts are left to give that many labels.
    lowest_error: float | None = None  # The least target that these labels can prove.


class Calibration(FloorFinding, Displayed):
    classifier: str
    version: int
    model: str | None
    dataset: str | None
    scale: str  # What the floor applies to, in words.
    confidence: float

    # Against another classifier, whose answers are the labels. `wrong` then counts where the two differ.
    agrees_with: str | None = None
    calls: int | None = None  # The calls made to that classifier just now.
    cost: float | None = None  # What those calls cost, in US dollars.

    # With a target error and a review budget together.
    goal: GoalStatus | None = None
    best_review_share: float | None = None  # An estimate, for when every trace has a label.
    steps: list[Step] = []  # What could lower review, the most helpful first.

    open_sample: int | None = None  # A sample that is under way, and would go on with this.
    labels_used: int
    labels_left_out: int
    notes: list[str]
    method: list[str] = []  # How it was worked out, for those who ask.
    stale: str | None  # Why the floor in force is stale, if it is.
    applied: bool = False
    replaces: str | None = None  # Once applied: the floor that was in force before, in words.

    def _rows(self) -> Rows:
        answer = ("floor", "max_error", "coverage") if self.threshold is None else ("threshold", "flagged")
        return _label_rows(self.by_label) or self._fields(*answer, "confidence", "labels_used", "applied")


class Recheck(Displayed):
    classifier: str
    version: int
    model: str | None
    summary: str
    status: RecheckStatus
    floor: float
    floor_status: FloorStatus | None
    max_error: float
    stale: str | None
    overdue: list[int]  # Samples of a watch that were not labelled within their period.
    scope: ScopeSummary | None
    uncovered: int
    kept_labelled: int
    wrong: int
    interval: Interval | None  # Of the error at or above the floor.

    def _rows(self) -> Rows:
        return self._fields("status", "floor", "max_error", "kept_labelled", "wrong", "interval")


class Doubt(Model):
    """Labels that look worse than a floor's target, but could be bad luck."""

    traffic: FrozenScope  # More labels here settle it.
    labelled: int
    accepted: int  # The results in that traffic that could be labelled, with those that are.
    later: FrozenScope  # Labels that prove the floor again here settle it too.


class Assessment(Model):
    """A floor's status apart from its breaks, with the figures behind it."""

    status: FloorStatus
    reason: str | None = None
    doubt: Doubt | None = None
    checked_at: UtcTime | None = None  # When accepted answers were last labelled.
    checked_until: UtcTime | None = None  # The time of the latest trace that those labels speak for.
    basis: str = ""  # A digest of the labels that it was worked out from.


class FoundBreak(Break):
    """A break that is about to be stored, with the labels behind it."""

    traces: list[int]
    is_wrong: list[bool]


class FloorInForce(Displayed):
    """A floor as users read it: the one in force, or one from the history."""

    classifier: str
    id: int | None = None
    version: int | None = None  # The version that it puts in production.
    model: str | None = None
    in_force: bool = False
    floor: float | None = None
    status: FloorStatus | None = None
    summary: str
    reason: str | None = None  # Why it is doubtful, stale or broken.
    broken_labels: list[str] = []  # A break that stops only these leaves the other labels' floors working.
    broken_datasets: list[str] = []
    scope: ScopeSummary | None = None  # What it was proven for.
    by_label: dict[str, float | None] = {}
    max_error: float | None = None
    agrees_with: str | None = None  # Then its bound is on differing from that one, and `max_error` is None.
    confidence: float | None = None
    checked_at: UtcTime | None = None  # When accepted answers were last labelled.
    needs_check: bool = False  # A month of traffic has come since.
    set_at: UtcTime | None = None
    applied_by: str | None = None
    restored_from: int | None = None
    replaces: str | None = None  # Just after a change: the floor that was in force before, in words.

    @property
    def name(self) -> str:
        return floor_name(self.floor or 0, bool(self.by_label))

    @property
    def written(self) -> str:
        return MISSING if self.floor is None else "By label" if self.by_label else f"{self.floor:g}"

    def _rows(self) -> Rows:
        return _label_rows(self.by_label) or self._fields("floor", "status", "max_error", "confidence")


class Overlap(Model):
    labels: tuple[str, str]
    descriptions: tuple[str | None, str | None]
    split: int  # Answers that are torn between the two.
    share: float  # Of the answers that went to either.
    advice: str
