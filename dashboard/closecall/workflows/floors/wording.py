"""Figures and their meanings as the command, the page and the report all put them."""

from typing import NamedTuple

from closecall.model.floors import Report, Slice
from closecall.model.values import MISSING, about, counted, decimal, percent
from closecall.stats.intervals import LEVEL, upper_bound, wilson
from closecall.workflows.floors.calibration_data import FloorCurves

_SOURCES = {
    "probability": "the probability of the chosen label",
    "confidence": "confidence, since there are no probabilities",
    "mixed": "the probability of the chosen label, or confidence where there is none",
}
PRECISION, RECALL = "Right when chosen", "True cases found"


class Figure(NamedTuple):
    name: str
    value: str
    note: str
    meaning: str


def interval_of(part: int, whole: int) -> str:
    ends = wilson(part, whole)
    return MISSING if ends is None else f"{ends[0] * 100:.1f}–{percent(ends[1])}"


def rate_with_interval(part: int, whole: int) -> str:
    return f"{percent(part / whole)} ({interval_of(part, whole)})" if whole else MISSING


def wrong_with_bound(wrong: int, labelled: int) -> str:
    """Word the wrong answers with a one-sided bound, which for a recommended floor is never above its target."""
    return f"{wrong:,} wrong in {labelled:,}; up to {percent(upper_bound(wrong, labelled, LEVEL))}"


def definition_line(floor: float) -> str:
    return f"minConfidence: {floor:g}"


def scope_of(classifier: str, version: int, model: str | None, dataset: str | None) -> str:
    parts = [f"{classifier}@{version}", model, "all datasets" if dataset is None else f"dataset {dataset}"]
    return " · ".join(filter(None, parts))


def headline_figures(report: Report) -> list[Figure]:
    ends = report.accuracy_interval
    spread = f"{ends[0] * 100:.1f}–{percent(ends[1])}, " if ends else ""
    accuracy, note = percent(report.accuracy), spread + counted(report.labelled, "label")
    if ends and report.scope and report.scope.has_many_holes:
        accuracy = f"{ends[0] * 100:.0f}–{percent(ends[1], 0)}"
        note = f"{counted(report.labelled, 'label')}, {report.scope.holes:,} skipped"
    return [
        Figure(
            "Accuracy",
            accuracy,
            note,
            "The share of labelled answers that are right, and the range where the true share very likely lies.",
        ),
        Figure(
            "Confidence is off by",
            MISSING if report.ece is None else f"{report.ece * 100:.1f} points",
            "on average; 0 is best",
            "The gap between how sure the classifier says it is and how often it is really right.",
        ),
        Figure(
            "Surer when right",
            percent(report.auroc, 0),
            "of the time; 50% is chance",
            "How often a right answer is more confident than a wrong one. A floor helps only if this is high.",
        ),
    ]


def report_method(report: Report) -> list[str]:
    """Give the headline figures again under the names that statisticians use."""
    if report.scale is None:
        return ["The figures on confidence need labelled results with a probability or a confidence."]
    return [
        f"“Confidence is off by” is the expected calibration error (ECE), {decimal(report.ece, 4)}. The Brier score "
        f"is {decimal(report.brier, 4)}. Both come from {_SOURCES[report.scale]}.",
        f"“Surer when right” is the AUROC, {decimal(report.auroc, 3)}.",
        f"“{PRECISION}” is precision, and “{RECALL}” is recall. Ranges are 95% intervals.",
    ]


def effect_figures(curves: FloorCurves, floor_percent: int) -> list[Figure]:
    effect, graded = curves.effect(floor_percent), curves.population
    accepted, to_review, kept, _, right = effect
    weekly = curves.per_week(to_review)
    return [
        Figure(
            "Accepted",
            percent(accepted / graded),
            f"{accepted:,} of {graded:,}",
            "Results at or above the floor.",
        ),
        Figure(
            "Wrong if accepted",
            percent(kept.wrong / kept.labelled if kept.labelled else None),
            wrong_with_bound(kept.wrong, kept.labelled) if kept.labelled else "no labels here",
            "The mistakes among the accepted answers that have a random label, and how high the true share "
            "could be. Only the recommended "
            "floor carries a promise: one picked by eye tends to look better than it is.",
        ),
        Figure(
            "Sent to review",
            percent(to_review / graded),
            counted(to_review, "result") + (f"; {about(weekly):,} a week" if weekly else ""),
            "Results below the floor. The weekly rate comes from the last four weeks of traces.",
        ),
        Figure(
            "Right but reviewed",
            percent(effect.right_but_failed / right if right else None),
            f"{effect.right_but_failed:,} of {right:,} right answers" if right else "no right labels",
            "The share of right answers that this floor would send to review anyway, among those with a label.",
        ),
    ]


def label_floor(floor: float | None) -> str:
    return "Always to review" if floor is None else f"{floor:g}" if floor else "0, accepts all"


def slice_accuracy(one: Slice) -> str:
    low, high = one.accuracy_interval or (0, 1)
    return (
        f"Right on {percent(one.accuracy)} ({percent(low)} to {percent(high)}) of "
        f"{counted(one.labelled, 'labelled trace')}, "
        f"against {percent(one.rest_accuracy)} elsewhere."
    )
