"""A calibration as one HTML file. It holds figures, labels and definitions, and no trace text."""

from closecall.model.floors import Calibration, Overlap, Report
from closecall.model.numbers import percent
from closecall.reports.floors import charts
from closecall.reports.page import Metric, Section, Table, render_report
from closecall.store.engine.sql import Store
from closecall.workflows.floors import wording
from closecall.workflows.floors.evidence import Evidence
from closecall.workflows.floors.overlap import overlapping_labels
from closecall.workflows.floors.report import report_on

_METHOD = (
    "The floor is chosen by Learn then Test (arXiv 2110.01052). Floors are tested from high to low with exact "
    "binomial tests, starting at those that accept 30% and 60% of results. For a review budget the floor comes "
    "from confidences alone, and its error has an exact one-sided bound, as in the chart. "
    "Other intervals are 95% Wilson intervals.",
    "The promise holds for this version and resolved model, on traffic like the labelled traces, and takes the "
    "gold labels as true. It covers accepted results together, not each label. Only representative labels "
    "count: imported ones that were not marked as targeted, and those given blind in a random sample.",
)


def calibration_html(store: Store, evidence: Evidence, calibration: Calibration) -> str:
    with store.hold():
        report = report_on(store, evidence, calibration.floor)
        overlaps = overlapping_labels(store, evidence)
    step = None if calibration.floor is None else round(calibration.floor * 100)
    sections = [Section("What this rests on", calibration.notes)]
    if calibration.labels_used:
        figure = charts.error_against_coverage(evidence, step, calibration.max_error)
        sections.append(Section("Error against coverage", figure=figure))
    if evidence.with_confidence:
        sections.append(Section("Confidence", figure=charts.right_against_wrong(evidence, step)))
    if report.labelled:
        sections += [_quality(report), _labels(report, evidence, step)]
    if overlaps:
        sections.append(_overlaps(overlaps))
    return render_report(
        title=f"Calibration of {evidence.version.classifier.name}",
        scope=wording.scope_of(report.classifier, report.version, report.model, report.dataset),
        headline=calibration.summary,
        warnings=[calibration.stale] if calibration.stale else [],
        metrics=[] if step is None else _effect(evidence, step),
        sections=[*sections, Section("Method and limits", _METHOD)],
    )


def _effect(evidence: Evidence, step: int) -> list[Metric]:
    return [Metric(*figure[:3]) for figure in wording.effect_figures(evidence, step)]


def _quality(report: Report) -> Section:
    return Section(
        "Does it know when it is right?",
        [wording.figures_source(report)],
        [Metric(*figure[:3]) for figure in wording.headline_figures(report)],
        charts.reliability_diagram(report.reliability, report.scale) if report.reliability else None,
    )


def _labels(report: Report, evidence: Evidence, step: int | None) -> Section:
    rows = []
    for label in report.labels:
        precision = wording.rate_with_interval(label.right, label.labelled)
        row = [
            label.label,
            f"{label.results:,}",
            precision,
            wording.rate_with_interval(label.right, label.gold),
        ]
        if step is not None:
            known = label.label in evidence.by_label
            row.append(
                percent(evidence.effect(step, label.label).kept.results / label.results if known else None)
            )
        rows.append(row)
    headers = ["Label", "Results", "Precision", "Recall", *([] if step is None else ["Accepted"])]
    return Section("Each label", table=Table(headers, rows))


def _overlaps(overlaps: list[Overlap]) -> Section:
    worst = overlaps[0]
    definitions = [
        f"{name}: {text}" for name, text in zip(worst.labels, worst.descriptions, strict=True) if text
    ]
    return Section(
        "Overlapping labels",
        [f"The model is most often torn between {' and '.join(worst.labels)}. {worst.advice}", *definitions],
        table=Table(
            ["Label", "Other label", "Split results", "Share of theirs"],
            [[*overlap.labels, f"{overlap.split:,}", percent(overlap.share)] for overlap in overlaps],
            text_columns=2,
        ),
    )
