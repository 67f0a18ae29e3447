"""A calibration as one HTML file. It holds figures, labels and definitions, and no trace text."""

from closecall.model.floors import Overlap, Report
from closecall.model.values import percent
from closecall.reports.floors import charts
from closecall.reports.page import Metric, Section, Table, render_report
from closecall.store.engine.sql import Store
from closecall.workflows.floors import wording
from closecall.workflows.floors.calibration_data import FloorCurves, Recommendation
from closecall.workflows.floors.overlap import overlapping_labels
from closecall.workflows.floors.report import report_on

_METHOD = (
    "A label counts only if its trace was picked at random, or if every trace has one. Labels "
    "that were fixed in advance get exact binomial tests, from high floors to low (Learn then Test, arXiv "
    "2110.01052). Others get a running test that holds whenever one stops. For a review budget the floor comes "
    "from confidences alone. Other intervals are 95% Wilson intervals.",
    "The promise holds for this version and resolved model, on traffic like the results that it names, and takes "
    "the gold labels as true. One floor covers the accepted results together, not each label.",
)


def calibration_html(store: Store, found: Recommendation) -> str:
    calibration, curves, data = found.calibration, found.curves, found.curves.data
    with store.hold():
        report = report_on(store, data)
        overlaps = overlapping_labels(store, data)
    step = None if calibration.floor is None or calibration.by_label else round(calibration.floor * 100)
    sections = [Section("What this rests on", [*calibration.notes, *calibration.method])]
    if calibration.by_label and calibration.floor is not None:
        rows = [[label, wording.label_floor(floor)] for label, floor in calibration.by_label.items()]
        sections.append(Section("A floor for each label", table=Table(["Label", "Floor"], rows)))
    if calibration.labels_used:
        figure = charts.error_against_coverage(curves, step, calibration.max_error)
        sections.append(Section("Mistakes at each floor", figure=figure))
    if data.with_confidence:
        sections.append(Section("Confidence", figure=charts.right_against_wrong(curves, step)))
    if report.labelled:
        sections += [_quality(report), _labels(report, curves, step)]
    if overlaps:
        sections.append(_overlaps(overlaps))
    return render_report(
        title=f"Calibration of {data.version.classifier.name}",
        scope=wording.scope_of(report.classifier, report.version, report.model, report.dataset),
        headline=calibration.summary,
        warnings=[calibration.stale] if calibration.stale else [],
        metrics=[] if step is None else _effect(curves, step),
        sections=[*sections, Section("Method and limits", _METHOD)],
    )


def _effect(curves: FloorCurves, step: int) -> list[Metric]:
    return [Metric(*figure[:3]) for figure in wording.effect_figures(curves, step)]


def _quality(report: Report) -> Section:
    return Section(
        "Does it know when it is right?",
        [report.summary, *wording.report_method(report)],
        [Metric(*figure[:3]) for figure in wording.headline_figures(report)],
        charts.reliability_diagram(report.reliability, report.scale) if report.reliability else None,
    )


def _labels(report: Report, curves: FloorCurves, step: int | None) -> Section:
    rows, effects = [], curves.by_label(step or 0)
    for label in report.labels:
        precision = wording.rate_with_interval(label.right, label.labelled)
        row = [
            label.label,
            f"{label.results:,}",
            precision,
            wording.rate_with_interval(label.right, label.gold),
        ]
        if step is not None:
            effect = effects.get(label.label)
            row.append(percent(effect.accepted / (effect.accepted + effect.to_review) if effect else None))
        rows.append(row)
    headers = ["Label", "Results", wording.PRECISION, wording.RECALL, *([] if step is None else ["Accepted"])]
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
            ["Label", "Other label", "Could not choose on", "Share of results with either label"],
            [[*overlap.labels, f"{overlap.split:,}", percent(overlap.share)] for overlap in overlaps],
            text_columns=2,
        ),
    )
