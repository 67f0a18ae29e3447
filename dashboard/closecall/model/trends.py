"""Figures that are followed over time, and the ways to split them."""

from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from closecall.model.base import Model, UtcTime
from closecall.model.filters import ResultFilter
from closecall.model.numbers import decimal, duration, percent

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
        return scope.model_copy(update=narrower.get(self.metric, {}))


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
