"""Runs of classifiers over stored traces, live deployments, and the calls that they pay for."""

from typing import Annotated, Literal

from pydantic import Field, computed_field, field_validator

from closecall.model.base import Model, UtcTime
from closecall.model.classifiers import Version
from closecall.model.connections import Estimate
from closecall.model.results import TraceFilter
from closecall.model.values import TypedShare

Purpose = Literal["run", "live", "test", "suite", "decide", "suggest"]
# refused: the provider turned it away, or was never reached, so it costs nothing.
# unanswered: it left, and no reply came back. The provider may have done the work and billed it.
CallState = Literal["sent", "billed", "refused", "unanswered"]


class Call(Model):
    """One request to a provider. It holds nothing of the trace, so it stays when the trace is deleted."""

    id: str
    purpose: Purpose
    run: int | None
    classifiers: list[str]  # They share its cost equally.
    connection: str
    model: str
    sent_at: UtcTime
    state: CallState
    cost: float | None  # US dollars: the bill, or until there is one our estimate. None without a price.


class Bill(Model):
    calls: int = 0  # Those that a model answered.
    cost: float | None = None  # Of those with a known price. None if there are none.
    unpriced: int = 0
    unanswered: int = 0
    may_be_billed: float | None = None  # Our estimate for the unanswered ones.

    @property
    def at_most(self) -> float:
        """What counts against a cap."""
        return (self.cost or 0.0) + (self.may_be_billed or 0.0)


class Spending(Bill):
    connection: str
    purpose: Purpose


MAX_TRIALS = 20

Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=10**12)]
# capped: it reached its spending cap. interrupted: its process ended first. failed: it could not go on.
RunStatus = Literal["running", "finished", "cancelled", "capped", "interrupted", "failed"]


class RunRequest(Model):
    classifiers: list[str] = Field(min_length=1)  # KEY or KEY@2.
    traces: TraceFilter = TraceFilter()
    sample: Count | None = None  # A random draw from the matching traces; the same one each time.
    limit: Count | None = None  # At most this many of those that still need an answer.
    trials: int = Field(default=1, ge=1, le=MAX_TRIALS)
    only_failed: bool = False
    max_cost: Dollars | None = None
    connection: str | None = None


class Pending(Model):
    """The traces that a request still has to ask about."""

    keys: list[int]
    answers: int  # One for each trace, version and trial.
    matching: int = 0  # With those that are already answered.
    without_text: int = 0


class RunPlan(Model):
    request: RunRequest
    versions: list[Version]
    # The ids of those that another model answered. Starting publishes their heirs.
    superseded: list[int] = []
    going_back: dict[int, str] = {}  # For some of those, the KEY@2 that already holds this model's answers.
    chosen: list[int] | None = None  # The traces' keys, if they were given and not filtered.
    pending: Pending
    estimate: Estimate
    models: list[str]  # In words: where the questions go.
    warnings: list[str]

    @property
    def refs(self) -> list[str]:
        """The versions that will hold the answers."""
        return [
            self.going_back.get(v.id, f"{v.key}@{v.number + 1}") if v.id in self.superseded else v.ref
            for v in self.versions
        ]


class Run(Bill):
    id: int
    request: RunRequest
    versions: list[str]  # As KEY@2.
    status: RunStatus
    message: str | None  # Why it stopped early, or else what a cascade saved.
    notes: list[str]
    total: int
    answered: int
    errors: int
    waiting: str | None = None  # Why a running run is sending nothing.
    cancelling: bool = False  # It waits for the calls under way.
    created_at: UtcTime
    finished_at: UtcTime | None

    @property
    def done(self) -> int:
        return self.answered + self.errors

    @property
    def resumable(self) -> bool:
        return self.status in ("cancelled", "interrupted", "failed") and self.answered < self.total

    def covers(self, request: RunRequest, versions: list[str]) -> bool:
        """Whether it set out to answer all that this request asks of these versions."""
        own = self.request
        return (
            (own.traces, own.sample, own.limit, own.only_failed)
            == (request.traces, request.sample, None, False)
            and own.trials >= request.trials
            and set(versions) <= set(self.versions)
        )


class Stability(Model):
    """Over the traces that were answered in two trials or more."""

    traces: int
    changed: int  # Those whose label was not the same in every trial.

    @property
    def share(self) -> float | None:
        return 1 - self.changed / self.traces if self.traces else None


class LiveSettings(Model):
    sample_rate: TypedShare = 1.0
    daily_cap: Dollars | None = None  # For each UTC day.
    dataset: str | None = None
    connection: str | None = None  # Default: the classifier's own, or the one that it would run on now.

    @field_validator("sample_rate")
    @classmethod
    def _check_share(cls, share: float) -> float:
        if not share:
            raise ValueError("a share of 0 would score no trace. Give more, or pause it")
        return share


class Deployment(LiveSettings):
    classifier: str
    paused: bool
    problem: str | None  # Why it is holding back, until `retry_at`.
    retry_at: UtcTime | None
    deployed_at: UtcTime
    scored_today: int
    errors_today: int
    failure: str | None  # The commonest error, while most of its latest results are errors.
    today: Bill

    @computed_field  # type: ignore[prop-decorator]
    @property
    def spent_today(self) -> float | None:
        """None when the price is unknown."""
        return None if self.today.unpriced else self.today.cost or 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> Literal["live", "paused", "waiting", "failing"]:
        return (
            "paused" if self.paused else "waiting" if self.problem else "failing" if self.failure else "live"
        )
