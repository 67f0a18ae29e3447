"""Samples: a frozen scope, worked through in the traces' random order up to a size or a goal."""

from typing import Literal

from pydantic import Field

from closecall.model.base import Model, UtcTime
from closecall.model.scopes import Bounds, Scope

MAX_SAMPLE_SIZE = 100_000
COMPLETE_SHARE = 0.99  # With this much labelled, a scope needs no sample.
SKIP_MARK = "?"  # As a sheet's label.

# A `watch` asks for nothing itself: it starts a `sized` sample for each period. A `draw` came in a file.
SampleKind = Literal["sized", "floor", "verdict", "watch", "draw"]
# `exact` is for labels fixed in advance, `running` may be looked at after every label, and `added` is the
# running test for labels that add to some that had the exact one.
Test = Literal["exact", "running", "added"]
# `waiting`: nothing is left but traces that were skipped or are in dispute.
SampleState = Literal["open", "waiting", "done", "hopeless", "closed"]

LEVELS: dict[Test, float] = {"exact": 0.05, "running": 0.05, "added": 0.025}
CONFIDENCE: dict[Test, float] = {"exact": 0.95, "running": 0.95, "added": 0.925}


class SampleRequest(Scope):
    classifier: str = Field(description="KEY or KEY@2, or a question that no classifier has answered yet.")
    size: int | None = Field(default=None, description="How many traces to label.")
    max_error: float | str | None = Field(default=None, description="Instead, label until a floor is proven.")
    against: str | None = Field(default=None, description="Instead, label until one of two is proven better.")
    every: str | None = Field(
        default=None, description="With `size`: a fresh sample each period, such as 7d."
    )
    model: str | None = Field(default=None, description="The resolved model. Default: the latest.")


class Plan(Model):
    """What is fixed when a sample starts."""

    kind: SampleKind
    question: str
    model: str | None = None
    bounds: Bounds
    population: int  # The results in `bounds` then. Once there are fewer, the sample is closed.
    test: Test = "exact"
    size: int | None = None  # How many it asks for.
    through: float = 1  # It ends before this place.
    reach: int | None = None  # How many traces lie before that, with those that had a label.
    max_error: float | None = None
    every: float | None = None  # Seconds.
    mapping: dict[str, str] = {}  # The pair's label map then.
    shared: bool = False  # Later samples keep the order that its draw made.
    failed_tries: int = 0  # The samples just before it that proved no floor.


class StoredSample(Plan):
    id: int
    classifier: str | None  # As KEY@2, as is `other`.
    other: str | None
    watch: int | None
    closed_at: UtcTime | None
    created_at: UtcTime


class Sample(Model):
    """A sample and how far it has come. Its field names are public."""

    id: int
    kind: SampleKind
    classifier: str | None
    against: str | None
    question: str
    dataset: str | None
    name: str
    population: int
    size: int | None
    max_error: float | None
    every: str | None
    watch: int | None  # The watch that started it.

    state: SampleState
    summary: str
    labelled: int  # Of the traces that it asked for.
    remaining: int  # With a goal, the fewest that the next step takes.
    holes: int  # Skipped, or in dispute.
    floor: float | None = None  # Proven so far.
    better: str | None = None
    overdue: bool = False
    created_at: UtcTime

    @property
    def is_open(self) -> bool:
        return self.state in ("open", "waiting")


class SheetRow(Model):
    """A trace to label blind. Filled in, it is a row for an import."""

    trace_id: str
    dataset: str
    question: str
    sample: int
    input: str | None
    output: str | None
    label: str | None = None
    reviewer: str | None = None


class Period(Model):
    """What one of a watch's samples found."""

    sample: int
    since: UtcTime
    until: UtcTime
    labelled: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    kept_labelled: int
    wrong: int
    error_interval: tuple[float, float] | None  # At or above the floor.
