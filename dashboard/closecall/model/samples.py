"""Scopes and samples: which results a statement is about, and which traces are labelled for it."""

from typing import Literal, NamedTuple, Self

from pydantic import ConfigDict, Field

from closecall.model.base import Model, UtcTime
from closecall.model.classifiers import Version
from closecall.model.results import Metadata
from closecall.model.values import TypedTime

MAX_SAMPLE_SIZE = 100_000
COMPLETE_SHARE = 0.99  # With this much labelled, a scope needs no sample.
IMPORTED_SHARE = 0.95  # The same, for traces that were imported together, and for the rows of one sheet.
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


class Scope(Model):
    """The results that a user asks about."""

    dataset: str | None = None
    since: TypedTime | None = None  # Inclusive.
    until: TypedTime | None = None  # Exclusive.
    metadata: Metadata = {}

    @property
    def scope(self) -> "Scope":
        """The scope alone, without the other fields of a request that extends it."""
        return Scope(**{name: getattr(self, name) for name in Scope.model_fields})


class DatasetsAndBatches(Model):
    """Whole datasets, and the traces that were stored together at each of some moments."""

    datasets: list[str] = []
    batches: list[UtcTime] = []


class Draw(NamedTuple):
    """Labels that the user vouched for as random. They take the first ranks among the traces drawn from."""

    sample: int
    share: float  # Of the pool.


class FrozenScope(Model):
    """A set of results and their random order. With `last_key` and `stored_by` set, nothing can join it."""

    filters: list[Scope] = []
    first_key: int | None = None  # Traces that were stored before this one are left out.
    last_key: int | None = None
    stored_by: dict[int, UtcTime] = {}  # For the results of these versions. Others may answer later.
    stored_after: UtcTime | None = None
    only: DatasetsAndBatches | None = None
    without: DatasetsAndBatches | None = None
    pool: int | None = None  # Only the traces that this draw was made from.
    asked_of: list[int] = []  # Only the traces that each of these versions was asked about.
    draws: list[Draw] = []
    after: float = 0  # Earlier ranks are passed over.
    complete: bool = False  # All but a few are labelled, and those count as unresolved.
    # Each is a floor in hundredths and a rank. Unlabelled traces from that floor up, before that rank, are unresolved.
    gaps: list[tuple[int, float]] = []

    @classmethod
    def of(cls, scope: Scope | None) -> Self:
        return cls(filters=[] if scope is None or scope == Scope() else [scope])

    def within(self, asked: "FrozenScope") -> Self:
        return self.but(
            filters=[*self.filters, *(scope for scope in asked.filters if scope not in self.filters)],
            last_key=min((key for key in (self.last_key, asked.last_key) if key is not None), default=None),
            first_key=max(filter(None, (self.first_key, asked.first_key)), default=None),
            asked_of=sorted({*self.asked_of, *asked.asked_of}),
            stored_by=asked.stored_by | self.stored_by,
            stored_after=max(filter(None, (self.stored_after, asked.stored_after)), default=None),
        )


class GradingTarget(Model):
    """What is graded: a version's answers from one resolved model, two versions' pairs, or traces alone."""

    question: str
    version: Version | None = None
    model: str | None = None
    other: Version | None = None
    referee: Version | None = None  # Its answers stand in for gold labels.
    mapping: dict[str, str] | None = None  # Stands in for the pair's stored label map.
    # For floors by label: what they accept counts as sure, and the rest as having no confidence.
    accepted_only: bool = False
    with_older_gold: bool = False  # Also read the labels that were given before one of its options existed.

    def as_accepted(self) -> Self:
        """Return a target on which one floor value selects exactly what the floor in force accepts."""
        floor = self.version and self.version.classifier.floor
        return self.but(accepted_only=bool(floor and floor.by_label))

    @property
    def versions(self) -> list[Version]:
        return [version for version in (self.version, self.other) if version]

    @property
    def questions(self) -> list[str]:
        return list(dict.fromkeys([self.question, *(version.question for version in self.versions)]))


class ScopePrefix(Model):
    """The answers and labels behind an estimate. A floor stores one as its proof, and a link carries one."""

    model_config = ConfigDict(serialize_by_alias=True)

    model: str | None = None
    bounds: FrozenScope = FrozenScope()
    end_rank: float = Field(default=1, alias="through")  # Only labels ranked before this are read.
    test: Test = "exact"
    population: int = 0  # How many results the scope held.
    share: float = 1  # Its part of the allowed chance of error.


class ScopeSummary(Model):
    """The results that a statement is about, and the labels that it rests on. Its field names are public."""

    text: str
    sample: int | None
    datasets: list[str]
    since: UtcTime | None  # The times of its first and last trace.
    until: UtcTime | None
    metadata: dict[str, str]
    results: int
    labels: int
    labelled_by: dict[str, int]  # By reviewer, or `imported`.
    holes: int  # Skipped, left blank or in dispute.
    hole_ids: list[str] = []  # The first twenty.

    @property
    def has_many_holes(self) -> bool:
        """Whether a single figure would mislead, so that a statement should lead with its range."""
        return self.holes > 0.05 * (self.labels + self.holes)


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

    model_config = ConfigDict(serialize_by_alias=True)

    kind: SampleKind
    question: str
    model: str | None = None
    bounds: FrozenScope
    population: int  # The results in `bounds` then. Once there are fewer, the sample is closed.
    test: Test = "exact"
    size: int | None = None  # How many it asks for.
    end_rank: float = Field(default=1, alias="through")  # The sample ends before this rank.
    reach: int | None = None  # How many traces lie before that, with those that had a label.
    max_error: float | None = None
    every: float | None = None  # Seconds.
    mapping: dict[str, str] = {}  # The pair's label map then.
    shared: bool = False  # Later samples keep the order that its draw made.
    relabels: bool = False  # It asks again about traces that had a label before an edit.
    failed_tries: int = 0  # The samples just before it that proved no floor.


class StoredSample(Plan):
    id: int
    classifier: str | None  # As KEY@2, as is `other`.
    other: str | None
    watch: int | None
    closed_at: UtcTime | None
    created_at: UtcTime


class SampleProgress(Model):
    state: SampleState
    summary: str
    labelled: int  # Of the traces that it asked for.
    remaining: int  # With a goal, the fewest that the next step takes.
    holes: int  # Skipped, or in dispute.
    floor: float | None = None  # Proven so far.
    better: str | None = None
    overdue: bool = False


class Sample(SampleProgress):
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
    allowed_labels: list[str] = []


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
