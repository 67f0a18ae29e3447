"""What is followed over time: trends, alerts and true rates."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from closecall.model.base import Displayed, Model, Rows, UtcTime
from closecall.model.results import ResultFilter
from closecall.model.samples import ScopeSummary
from closecall.model.values import counted, decimal, duration, percent

Metric = Literal[
    "score",
    "label_share",
    "pass_rate",
    "low_confidence",
    "error_share",
    "turns",
    "tool_calls",
    "tool_errors",
    "duration_ms",
    "tool_share",
]
Count = Literal["turns", "tool_calls", "tool_errors", "duration_ms"]

METRIC_NAMES: dict[Metric, str] = {
    "score": "Mean score",
    "label_share": "Label share",
    "pass_rate": "Pass rate",
    "low_confidence": "Low confidence",
    "error_share": "Errors",
    "turns": "Turns",
    "tool_calls": "Tool calls",
    "tool_errors": "Tool errors",
    "duration_ms": "Duration",
    "tool_share": "Tool called",
}
SHARES: tuple[Metric, ...] = ("label_share", "pass_rate", "low_confidence", "error_share", "tool_share")
# Counted from the trace itself, with no model call.
TRACE_METRICS: tuple[Metric, ...] = ("turns", "tool_calls", "tool_errors", "duration_ms", "tool_share")

_PHRASES: dict[Metric, str] = {
    "score": "mean score",
    "label_share": "share of “{}”",
    "pass_rate": "pass rate",
    "low_confidence": "low-confidence share",
    "error_share": "error share",
    "turns": "mean number of turns",
    "tool_calls": "mean number of tool calls",
    "tool_errors": "mean number of tool errors",
    "duration_ms": "mean duration",
    "tool_share": "share that called “{}”",
}


class Figure(Model):
    metric: Metric
    subject: str | None = None  # The label of a label share, or the tool of a tool share.

    @model_validator(mode="after")
    def _check(self) -> Self:
        if ("{}" in _PHRASES[self.metric]) != bool(self.subject):
            raise ValueError("label_share needs a label and tool_share a tool; no other figure takes either")
        return self

    @property
    def phrase(self) -> str:
        return _PHRASES[self.metric].format(self.subject)

    def written(self, value: float | None) -> str:
        if self.metric in SHARES:
            return percent(value)
        return duration(value) if self.metric == "duration_ms" else decimal(value)

    def counted_in(self, scope: ResultFilter) -> ResultFilter:
        """The results that a share counts, or for the pass rate those that it lacks. For a mean, all."""
        narrower: dict[Metric, dict[str, object]] = {
            "label_share": {"labels": [self.subject]},
            "pass_rate": {"outcomes": ["disagreement", "weak", "error"]},
            "low_confidence": {"low_confidence": True},
            "error_share": {"outcomes": ["error"]},
            "tool_share": {"tool": self.subject},
            "tool_errors": {"min_tool_errors": scope.min_tool_errors or 1},
        }
        return scope.but(**narrower.get(self.metric, {}))


class Mean(NamedTuple):
    """A sum, and the number of results that it is over."""

    total: float = 0
    over: int = 0

    @property
    def value(self) -> float | None:
        return self.total / self.over if self.over else None

    def plus(self, other: "Mean") -> "Mean":
        return Mean(self.total + other.total, self.over + other.over)


class Grouping(Model):
    by: Count | Literal["metadata", "tool"]
    name: str = ""  # The metadata key or the tool.


# Where each group of a count begins.
BANDS: dict[Count, tuple[int, ...]] = {
    "turns": (0, 3, 6, 11, 21),
    "tool_calls": (0, 1, 3, 6, 11),
    "tool_errors": (0, 1, 2),
    "duration_ms": (0, 1_000, 5_000, 15_000, 60_000),
}


class TrendCell(Model):
    """The results of one version, group, time bucket and resolved model."""

    version: int | None  # Its id. None when traces are counted without a classifier.
    group: str | None
    start: UtcTime | None
    model: str | None  # Told apart only within a time bucket.
    results: int
    means: list[Mean]  # One for each figure that was asked for.


class Extent(Model):
    first: UtcTime
    last: UtcTime
    results: int  # For each version, on average.
    is_timed: bool  # False when no trace has a time of its own, only that of its import.


class LabelCount(Model):
    start: UtcTime | None
    label: str
    results: int


Direction = Literal["above", "below"]
Delivery = Literal["no_webhook", "waiting", "delivered", "given_up"]
FloorTrouble = Literal["floor_status", "floor_broken", "sample_overdue"]

MAX_WINDOW_MINUTES = 366 * 24 * 60
TROUBLE_NAMES: dict[FloorTrouble, str] = {
    "floor_status": "The floor needs attention",
    "floor_broken": "The floor is broken",
    "sample_overdue": "A sample of the watch is overdue",
}


_CLEARED: dict[FloorTrouble, str] = {
    "floor_status": "the floor no longer needs attention",
    "floor_broken": "the floor is no longer broken",
    "sample_overdue": "no sample is overdue",
}
_CONSEQUENCES = {
    "doubtful": "The floor still accepts answers, and more labels will settle whether it should",
    "stale": "Most of its proof was withdrawn, so every trace goes to review",
    "broken": "Labels show that it misses its target, so the answers that it covers go to review",
}


class Reading(NamedTuple):
    """What a rule finds at one moment."""

    ref: str  # The version that was measured.
    mean: Mean
    breached: bool | None  # None when there is too little to tell.
    state: str | None = None  # For `floor_status`: the status, or `other_model`.


class Destination(NamedTuple):
    """Where to look into an alert."""

    page: Literal["results", "calibrate", "review"]
    query: Mapping[str, str | list[str]]
    action: str


class Rule(Model):
    """An alert rule on one figure of a classifier.

    It watches the version in production, or with no floor the newest, unless `classifier` is KEY@2.
    """

    classifier: str
    dataset: str | None = None
    figure: Figure
    direction: Direction
    threshold: float = Field(ge=0, allow_inf_nan=False)
    window_minutes: int = Field(ge=1, le=MAX_WINDOW_MINUTES)
    min_count: int = Field(ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_fraction = self.figure.metric in (*SHARES, "score")
        if is_fraction and self.threshold > 1:
            raise ValueError("the threshold is from 0 to 1; write 20% or 0.2")
        if (self.direction, self.threshold) == ("below", 0) or (
            is_fraction and (self.direction, self.threshold) == ("above", 1)
        ):
            raise ValueError(
                f"nothing is ever {self.condition}, so this rule could not fire; move the threshold"
            )
        return self

    @property
    def condition(self) -> str:
        return f"{self.direction} {self.figure.written(self.threshold)}"

    @property
    def window(self) -> str:
        """Reads well after "the last"."""
        units = (("day", 1440), ("hour", 60), ("minute", 1))
        unit, minutes = next(unit for unit in units if self.window_minutes % unit[1] == 0)
        return unit if self.window_minutes == minutes else counted(self.window_minutes // minutes, unit)

    @property
    def subject(self) -> str:
        return f"{self.classifier} in {self.dataset}" if self.dataset else self.classifier

    @property
    def watched(self) -> str:
        return f"{self.figure.phrase} {self.condition}, last {self.window}"

    @property
    def description(self) -> str:
        return (
            f"{self.subject}: {self.figure.phrase} {self.condition} over the last {self.window}, "
            f"on at least {counted(self.min_count, 'result')}"
        )

    def is_breached(self, mean: Mean) -> bool | None:
        """None when there are too few results to tell. A figure exactly at the threshold is fine."""
        if mean.value is None or mean.over < self.min_count:
            return None
        gap = round(mean.value - self.threshold, 9)  # A mean of many 0.7s is not quite 0.7.
        return gap > 0 if self.direction == "above" else gap < 0

    def scope(self, ref: str, until: UtcTime) -> ResultFilter:
        since = until - timedelta(minutes=self.window_minutes)
        return ResultFilter(classifier=ref, dataset=self.dataset, since=since, until=until)

    def written(self, mean: Mean) -> str:
        return self.figure.written(mean.value)

    def finding(self, event: "AlertEvent") -> str:
        verdict = self.condition if event.firing else f"no longer {self.condition}"
        return (
            f"{self.subject}: the {self.figure.phrase} is {self.figure.written(event.value)}, {verdict} "
            f"({counted(event.results, 'result')} in the last {self.window})."
        )

    def headline(self, event: "AlertEvent") -> tuple[str, str]:
        """What happened when it fired, and what was measured then."""
        measured = f"It was {self.figure.written(event.value)} over {counted(event.results, 'result')}"
        return f"{self.subject}: the {self.figure.phrase} went {self.condition}", measured

    def destination(self, event: "AlertEvent") -> Destination:
        """The results that pushed the figure the wrong way, where those can be named."""
        scope = self.scope(event.ref, event.created_at)
        blames_counted = (self.direction == "above") != (self.figure.metric == "pass_rate")
        behind = self.figure.counted_in(scope) if event.firing and blames_counted else scope
        return Destination("results", behind.as_query(), "Open the traces")


class FloorRule(Model):
    """An alert rule on a classifier's floor, or on the samples that check it. It has no threshold to set."""

    classifier: str
    trouble: FloorTrouble

    @property
    def subject(self) -> str:
        return self.classifier

    @property
    def watched(self) -> str:
        return TROUBLE_NAMES[self.trouble].lower()

    @property
    def description(self) -> str:
        return f"{self.classifier}: whether {self.watched}"

    def written(self, mean: Mean) -> str:
        if self.trouble == "sample_overdue":
            return f"{mean.total:,.0f} overdue"
        return f"{percent(mean.value)} wrong" if mean.over else "no new labels"

    def finding(self, event: "AlertEvent") -> str:
        if event.firing:
            return "{}. {}.".format(*self.headline(event))
        return f"{self.classifier}: {_CLEARED[self.trouble]}."

    def headline(self, event: "AlertEvent") -> tuple[str, str]:
        if event.state == "other_model":
            measured = f"{counted(event.results, 'trace')} went to review for that reason within a day"
            return f"{self.classifier}: answers come from another model than the floor's", measured
        if event.state:
            return f"{self.classifier}: the floor is {event.state}", _CONSEQUENCES[event.state]
        measured = f"{counted(event.results, 'sample was', 'samples were')} still open a period late"
        if self.trouble == "floor_broken":
            measured = f"{percent(event.value)} of {counted(event.results, 'accepted result')} with a label were wrong"
        return f"{self.classifier}: {self.watched}", measured

    def destination(self, event: "AlertEvent") -> Destination:
        if self.trouble != "sample_overdue":
            step = "Check the floor" if event.state == "doubtful" else "Choose a new floor"
            return Destination("calibrate", {"classifier": self.classifier}, step)
        return Destination("review", {"classifier": self.classifier, "queue": "sample"}, "Label it")


AnyRule = Rule | FloorRule


class AlertEvent(Model):
    """A rule began to fire, or cleared."""

    id: int
    rule: int
    firing: bool
    ref: str  # The version that was measured.
    value: float
    results: int
    state: str | None = None
    created_at: UtcTime
    delivery: Delivery
    attempts: int
    failure: str | None  # Why the last attempt to deliver it failed.


class Alert(Model):
    id: int
    rule: AnyRule
    secret: str | None  # The name under which the secrets file holds its webhook.
    dashboard_url: str | None
    paused: bool  # It is not checked, and sends nothing.
    last_event: AlertEvent | None
    failure: str | None  # Of its oldest message that is still waiting, else of its last.

    @property
    def firing(self) -> bool:
        return not self.paused and self.last_event is not None and self.last_event.firing


class AlertStatus(Model):
    """A rule as the command line prints it."""

    id: int
    rule: str
    firing: bool
    paused: bool
    value: float | None
    written: str  # The value in its unit, as the rule gives its threshold.
    results: int
    webhook: bool
    failure: str | None


class AlertList(Model):
    alerts: list[AlertStatus]


AttentionKind = Literal[
    "broken",
    "stale",
    "doubtful",
    "unchecked",
    "other_model",
    "overdue",
    "firing",
    "undelivered",
    "live",
    "run",
    "link",
]


class Attention(Model):
    """One thing that waits for a person."""

    kind: AttentionKind
    classifier: str | None = None
    id: int | None = Field(default=None, description="The sample, alert or run that it is about.")
    what: str
    why: str
    next: str = Field(description="The next step, in the words of the door that was asked.")


class Status(Model):
    attention: list[Attention]  # Empty when all is well.


class LabelRate(Model):
    label: str
    shown: float  # The share of results that chose it.
    estimate: float | None  # The share that truly are it. None without a sample.
    interval: tuple[float, float] | None


class Shift(Model):
    """In the share of results that chose a label."""

    label: str
    before: float
    after: float


class Changes(Model):
    """The period from `since` to `until`, against the one as long before it."""

    since: UtcTime
    until: UtcTime
    shifts: list[Shift]  # Those too large for chance, the largest first.


class Rates(Displayed):
    classifier: str
    version: int
    model: str | None
    summary: str
    scope: ScopeSummary | None  # What the labels speak for. The shares are of its results.
    uncovered: int
    results: int
    left_out: list[str]
    labels: list[LabelRate]  # The commonest first.
    covered: list[LabelRate] = []  # The rates within `scope`, if that is too small a part to speak for all.
    changes: Changes | None = None  # None without results in both periods.
    labels_needed: int | None = None  # With no estimate: the size of a sample that would give one.
    open_sample: int | None = None  # Or one that is under way.

    def _rows(self) -> Rows:
        return [one.model_dump() for one in self.labels]
