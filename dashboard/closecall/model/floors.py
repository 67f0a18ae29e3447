"""What `report`, `calibrate` and `recheck` answer. Their field names are public."""

from typing import Literal

from closecall.model.base import Model
from closecall.model.definitions import Kind

Interval = tuple[float, float]
NoFloor = Literal["no_results", "no_confidence", "too_few_labels", "out_of_reach"]
RecheckStatus = Literal["holds", "broken", "undecided"]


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


class Report(Model):
    classifier: str
    version: int
    kind: Kind
    model: str | None
    dataset: str | None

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
    stale: str | None  # Why the stored floor is stale, if it is.
    kept: int
    kept_labelled: int
    wrong: int

    labels: list[LabelFigures]
    reliability: list[ReliabilityBin]


class Calibration(Model):
    classifier: str
    version: int
    model: str | None
    dataset: str | None
    scale: str  # What the floor applies to, in words.

    summary: str
    floor: float | None = None  # None when nothing can be promised.
    max_error: float | None  # The target, or the bound that a review budget reaches.
    confidence: float  # Over all rounds.
    rounds: int
    provisional: bool
    coverage: float | None = None
    to_review: int | None = None
    reviews_per_week: float | None = None
    kept_labelled: int | None = None
    wrong: int | None = None

    no_floor: NoFloor | None = None
    labels_needed: int | None = None  # How many more.
    lowest_error: float | None = None  # The least target that these labels can prove.

    labels_used: int
    labels_left_out: int
    notes: list[str]
    stale: str | None  # Why the floor in force is stale, if it is.
    applied: bool = False


class Recheck(Model):
    classifier: str
    version: int
    model: str | None
    summary: str
    status: RecheckStatus
    floor: float
    max_error: float
    stale: str | None
    kept_labelled: int
    wrong: int


class Overlap(Model):
    labels: tuple[str, str]
    descriptions: tuple[str | None, str | None]
    split: int  # Answers that are torn between the two.
    share: float  # Of the answers that went to either.
    advice: str
