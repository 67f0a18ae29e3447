"""Which results a statement is about: as a user asks, as it is frozen, and as it is told."""

from typing import Any, NamedTuple, Self

from closecall.model.base import Model, UtcTime
from closecall.model.catalog import Version
from closecall.model.filters import Metadata
from closecall.model.times import TypedTime


class Scope(Model):
    """What a user asks about."""

    dataset: str | None = None
    since: TypedTime | None = None  # Inclusive.
    until: TypedTime | None = None  # Exclusive.
    metadata: Metadata = {}

    @property
    def scope(self) -> "Scope":
        """Without the other fields of a request that has these."""
        return Scope(**{name: getattr(self, name) for name in Scope.model_fields})


class Parts(Model):
    """Whole datasets, and the traces that were stored together at each of some moments."""

    datasets: list[str] = []
    batches: list[UtcTime] = []


class Draw(NamedTuple):
    """Labels that the user vouched for as random. They take the earliest places in their pool."""

    sample: int
    share: float  # Of the pool.


class Bounds(Model):
    """A set of results, and their order. With `last_key` and `stored_by` it is frozen: nothing joins it."""

    filters: list[Scope] = []
    last_key: int | None = None
    stored_by: dict[int, UtcTime] = {}  # For the results of these versions. Others may answer later.
    stored_after: UtcTime | None = None
    only: Parts | None = None
    without: Parts | None = None
    pool: int | None = None  # Only the traces that this draw was made from.
    draws: list[Draw] = []
    after: float = 0  # Earlier places are passed over.
    complete: bool = False  # All but a few are labelled, and those count as holes.

    @classmethod
    def of(cls, scope: Scope | None) -> Self:
        return cls(filters=[] if scope is None or scope == Scope() else [scope])

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def within(self, asked: "Bounds") -> Self:
        return self.but(
            filters=[*self.filters, *(scope for scope in asked.filters if scope not in self.filters)],
            last_key=min((key for key in (self.last_key, asked.last_key) if key is not None), default=None),
            stored_by=asked.stored_by | self.stored_by,
            stored_after=max(filter(None, (self.stored_after, asked.stored_after)), default=None),
        )


class Subject(Model):
    """What is graded: a version's answers from one resolved model, two versions' pairs, or traces alone."""

    question: str
    version: Version | None = None
    model: str | None = None
    other: Version | None = None
    referee: Version | None = None  # Its answers stand in for gold labels.
    mapping: dict[str, str] | None = None  # Stands in for the pair's stored label map.
    # For floors by label: what they accept counts as sure, and the rest as having no confidence.
    accepted_only: bool = False

    def judged(self) -> Self:
        """So that one floor selects what the floor in force accepts."""
        floor = self.version and self.version.classifier.floor
        return self.model_copy(update={"accepted_only": bool(floor and floor.by_label)})

    @property
    def versions(self) -> list[Version]:
        return [version for version in (self.version, self.other) if version]

    @property
    def questions(self) -> list[str]:
        return list(dict.fromkeys([self.question, *(version.question for version in self.versions)]))


class Graded(Model):
    """The answers behind an estimate, for a link to them. Only labels placed before `through` are read."""

    model: str | None = None
    bounds: Bounds = Bounds()
    through: float = 1


class Covered(Model):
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
    holes: int  # Skipped, or in dispute.
