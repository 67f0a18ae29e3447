"""How accurate and how well calibrated one version is, by the labels that may speak for its results."""

from collections import Counter

import numpy as np

from closecall.model.floors import (
    FINE_BINS,
    Gate,
    GradeCounts,
    LabelCounts,
    LabelFigures,
    ReliabilityBin,
    Report,
)
from closecall.model.samples import Scope, ScopeSummary
from closecall.model.values import counted, exact_percent, parse_share, percent, read_floor
from closecall.stats.calibration import auroc, expected_calibration_error
from closecall.stats.intervals import Counts, Reals, share_interval
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import count_grades, count_kept, score_distributions
from closecall.workflows.floors.calibration_data import CalibrationData, FloorCurves, load_calibration_data
from closecall.workflows.floors.slices import slices_by
from closecall.workflows.proofs.choosing import FEWEST_LABELS, holes_note, scope_sentence, unused_label_notes
from closecall.workflows.proofs.floor_tests import count_labels
from closecall.workflows.proofs.labelled_sets import LabelledSet


def accuracy_gate(found: Report, least: float, failed: float, predates_edit: bool) -> Gate:
    """Hold a report's accuracy to a limit. `failed` is the share of calls that gave an error, which count as wrong."""
    name, limit = f"{found.classifier}@{found.version}", exact_percent(least)
    if 1 - failed < least:
        summary = (
            f"Failed: {name} gave an error on {percent(failed)} of its traces, so it cannot reach {limit}."
        )
        return Gate(status="missed", passed=False, summary=summary)
    if found.accuracy is None or found.accuracy_interval is None:
        summary = f"Not checked: {name} has no estimate of accuracy to hold against {limit}. Label a sample."
        return Gate(status="no_estimate", passed=None, summary=summary)
    low, high = (end * (1 - failed) for end in found.accuracy_interval)
    span = f"{percent(low)} to {percent(high)}"
    span += f" with {counted(found.errors, 'error')} counted as wrong" if found.errors else ""
    if high < least:
        summary = f"Failed: the accuracy of {name} is {span}, which is below {limit}."
        return Gate(status="missed", passed=False, summary=summary)
    if low < least and found.labelled < FEWEST_LABELS:
        summary = f"Not checked: with {counted(found.labelled, 'label')}, the accuracy of {name} is {span}. Label more."
        return Gate(status="no_estimate", passed=None, summary=summary)
    if low < least:
        why = f"It is {span}, so it may be either side. More labels narrow that."
    elif predates_edit:
        why = "It was edited after they were given. Label a new sample."
    else:
        summary = f"Passed: the accuracy of {name} is {span}, which is at least {limit}."
        return Gate(status="met", passed=True, summary=summary)
    summary = f"Not passed: the labels do not show that the accuracy of {name} is at least {limit}. {why}"
    return Gate(status="undecided", passed=False, summary=summary)


def report(
    store: Store,
    ref: str,
    scope: Scope | None = None,
    floor: float | str | None = None,
    model: str | None = None,
    sample: int | None = None,
    by: str | None = None,
    min_accuracy: float | str | None = None,
) -> Report:
    """Report accuracy and calibration. `kept` and `wrong` are counted at `floor`, or else at the stored floor."""
    value = read_floor(floor)
    least = None if min_accuracy is None else parse_share(min_accuracy, "an accuracy", "0.95 or 95%")
    with store.hold():
        data = load_calibration_data(store, ref, scope, model, sample)
        graded = accuracy_curves(data).graded()
        scores = score_distributions(store, data.grading, graded.bounds, graded.end_rank)
        slices = [] if by is None else slices_by(accuracy_curves(data), by)
        found = report_on(store, data, value).model_copy(update=scores.model_dump() | {"slices": slices})
        if found.accuracy is None and (part := data.for_accuracy.partial):
            found = found.but(covered=report_on(store, data.narrowed_to(part), value))
        if least is None:
            return found
        labelled_set = accuracy_curves(data).chosen
        predates_edit = labelled_set is not None and data.chooser.predates_edit(
            labelled_set, labelled_set.labelled_prefix()
        )
        tally = data.counts.tally
        failed = tally.errors / max(tally.results - tally.picked, 1)
        return found.but(gate=accuracy_gate(found, least, failed, predates_edit))


def accuracy_curves(data: CalibrationData) -> FloorCurves:
    return FloorCurves(data, next(iter(data.for_accuracy.usable), None))


def report_on(store: Store, data: CalibrationData, floor: float | None = None) -> Report:
    """Build a report without `full_brier` and `log_loss`, which are slow and which no page shows."""
    version, tally, curves = data.version, data.counts.tally, accuracy_curves(data)
    labelled_set, graded = curves.labelled_set, curves.graded()
    prefix = labelled_set.labelled_prefix() & (curves.chosen is not None)
    labelled, wrong, _ = count_labels(labelled_set, prefix)
    grading = data.grading
    if floor is None and version.classifier.floor:
        floor, grading = version.classifier.floor.value, grading.as_accepted()
    accepted, kept = data.graded, LabelCounts(labelled, wrong)
    if floor is not None:
        accepted, _ = count_kept(store, grading, data.chooser.asked, floor, 0)
        _, kept = count_kept(store, grading, graded.bounds, floor, graded.end_rank)
    grades = count_grades(store, data.grading, graded.bounds, graded.end_rank)
    claims = sum(count for _, count, _, _ in grades.by_probability)
    by_confidence = np.array(grades.by_confidence, dtype=np.int64).reshape(-1, 2)
    speaking = curves.chosen or data.for_accuracy.partial
    if data.label_matches:  # The labels still have a scope, although they grade nothing.
        speaking = next(iter(data.chooser.choose(LabelledSet.labelled_prefix, FEWEST_LABELS).usable), None)
    scope_summary = speaking.summarise(speaking.labelled_prefix()) if speaking else None
    interval = _accuracy_interval(labelled_set) if curves.chosen else None
    return Report(
        classifier=version.key,
        version=version.number,
        kind=version.kind,
        model=data.grading.model,
        dataset=data.scope.dataset,
        summary=_summary(curves, scope_summary),
        scope=scope_summary,
        uncovered=data.chooser.uncovered(speaking),
        on_labelled=data.on_labelled,
        results=tally.results,
        errors=tally.errors,
        skipped=tally.skipped,
        graded=tally.graded,
        no_confidence=data.no_confidence,
        labelled=labelled,
        labels_left_out=max(data.on_labelled.labelled - labelled, 0),
        left_out=data.left_out,
        accuracy=_share(labelled - wrong, labelled),
        accuracy_interval=interval,
        scale=None
        if not claims
        else "probability"
        if not grades.from_confidence
        else "confidence"
        if grades.from_confidence == claims
        else "mixed",
        ece=expected_calibration_error(*_binned(grades, 10)),
        ece_15=expected_calibration_error(*_binned(grades, 15)),
        brier=_share(grades.squared_error, claims),
        auroc=auroc(by_confidence[:, 0], by_confidence[:, 1]),
        floor=floor,
        floor_is_by_label=grading.accepted_only,
        stale=data.stale,
        kept=accepted,
        kept_labelled=kept.labelled,
        wrong=kept.wrong,
        labels=_label_figures(curves, grades),
        reliability=_reliability(grades, 10),
        label_matches=data.label_matches,
    )


def _accuracy_interval(labelled_set: LabelledSet) -> tuple[float, float] | None:
    prefix = labelled_set.labelled_prefix()
    labelled, wrong, holes = count_labels(labelled_set, prefix)
    return share_interval(
        labelled - wrong, labelled, holes, labelled_set.rows.count(prefix & labelled_set.rows.first)
    )


def _right_on(labelled_set: LabelledSet, scope_summary: ScopeSummary) -> str:
    """Say on what share of results a set's answers are right. With many holes, only the range is known."""
    labelled, wrong, _ = count_labels(labelled_set, labelled_set.labelled_prefix())
    low, high = map(percent, _accuracy_interval(labelled_set) or (0, 1))
    if scope_summary.has_many_holes:
        return f"right on between {low} and {high} of results"
    return f"right on {percent(1 - wrong / labelled)} of results ({low} to {high})"


def _summary(curves: FloorCurves, scope_summary: ScopeSummary | None) -> str:
    data, labelled_set = curves.data, curves.chosen
    if scope_summary and labelled_set:
        words = [
            f"{data.version.ref} is {_right_on(labelled_set, scope_summary)}.",
            scope_sentence(scope_summary, data.chooser.uncovered(labelled_set)),
            *unused_label_notes(max(data.on_labelled.labelled - scope_summary.labels, 0)),
            *data.changed_notes,
        ]
        if scope_summary.holes:
            words.append(holes_note(scope_summary.holes, "narrow the range", scope_summary.hole_ids))
        if data.chooser.predates_edit(labelled_set, labelled_set.labelled_prefix()):
            words.append("It was edited after these labels were given, so it may do worse on other traces.")
        return " ".join(words)
    if not data.graded and data.unused_notes:
        return " ".join(["No estimate yet.", *data.unused_notes])
    words = [f"No estimate yet for these {counted(data.graded, 'result')}."]
    if data.names_differ:
        return f"{words[0]} {data.names_differ}"
    if scope_summary and (part := data.for_accuracy.partial):
        words.append(
            f"The labels cover only {scope_summary.text}. There it is {_right_on(part, scope_summary)}."
        )
    elif (given := data.on_labelled.labelled) and not data.unused_notes:
        words.append(
            f"It is right on {data.on_labelled.right:,} of {given:,} with a gold label, which need not be typical."
        )
    return " ".join([*words, *data.unused_notes, "To measure its accuracy, label a random sample."])


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def _binned(grades: GradeCounts, bins: int) -> tuple[Counts, Counts, Reals]:
    sums = np.zeros((3, bins))
    for index, *counts in grades.by_probability:
        sums[:, min(index * bins // FINE_BINS, bins - 1)] += counts
    return sums[0].astype(np.int64), sums[1].astype(np.int64), sums[2]


def _reliability(grades: GradeCounts, bins: int) -> list[ReliabilityBin]:
    return [
        ReliabilityBin(
            low=index / bins,
            high=(index + 1) / bins,
            labelled=count,
            right=right,
            mean_probability=claimed / count,
        )
        for index, (count, right, claimed) in enumerate(zip(*_binned(grades, bins), strict=True))
        if count
    ]


def _label_figures(curves: FloorCurves, grades: GradeCounts) -> list[LabelFigures]:
    """Return precision and recall for each label that was chosen or given as gold, the most chosen first."""
    whole, rows, prefix = curves.data.chooser.whole, curves.labelled_set.rows, curves.labelled_prefix()
    results = whole.results_by_label
    labelled, right = (
        whole.by_choice(rows.choice[these], rows.weight[these]) for these in (prefix, prefix & ~rows.wrong)
    )
    gold = Counter(grades.by_gold)
    return [
        LabelFigures(
            label=label,
            results=results[label],
            labelled=labelled[label],
            right=right[label],
            gold=gold[label],
            precision=_share(right[label], labelled[label]),
            recall=_share(right[label], gold[label]),
        )
        for label in sorted({*results, *gold}, key=lambda label: (-results[label], label))
    ]
