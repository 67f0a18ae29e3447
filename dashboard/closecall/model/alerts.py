"""Alert rules, and what they have found."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from closecall.model.base import Model, UtcTime
from closecall.model.filters import ResultFilter
from closecall.model.numbers import counted
from closecall.model.trends import SHARES, Figure, Mean

Direction = Literal["above", "below"]
Delivery = Literal["no_webhook", "waiting", "delivered", "given_up"]

MAX_WINDOW_MINUTES = 366 * 24 * 60


class Rule(Model):
    """It watches the classifier's newest version with results, unless `classifier` is KEY@2."""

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


class AlertEvent(Model):
    """A rule began to fire, or cleared."""

    id: int
    rule: int
    firing: bool
    ref: str  # The version that was measured.
    value: float
    results: int
    created_at: UtcTime
    delivery: Delivery
    attempts: int
    failure: str | None  # Why the last attempt to deliver it failed.


class Alert(Model):
    id: int
    rule: Rule
    secret: str | None  # The name under which the secrets file holds its webhook.
    dashboard_url: str | None
    paused: bool  # It is not checked, and sends nothing.
    last_event: AlertEvent | None
    failure: str | None  # Of its oldest message that is still waiting, else of its last.

    @property
    def firing(self) -> bool:
        return not self.paused and self.last_event is not None and self.last_event.firing

    def sentence(self, event: AlertEvent) -> str:
        rule = self.rule
        verdict = rule.condition if event.firing else f"no longer {rule.condition}"
        return (
            f"{rule.subject}: the {rule.figure.phrase} is {rule.figure.written(event.value)}, {verdict} "
            f"({counted(event.results, 'result')} in the last {rule.window})."
        )

    def results_behind(self, event: AlertEvent) -> ResultFilter:
        """The results that pushed the figure the wrong way, where those can be named."""
        scope, figure = self.rule.scope(event.ref, event.created_at), self.rule.figure
        blames_counted = (self.rule.direction == "above") != (figure.metric == "pass_rate")
        return figure.counted_in(scope) if event.firing and blames_counted else scope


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
