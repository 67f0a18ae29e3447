"""How accurate and how well calibrated one version is, by the labels that may speak for its results."""

from collections import Counter

import numpy as np

from closecall.model.floors import FINE_BINS, Gate, GradeCounts, Kept, LabelFigures, ReliabilityBin, Report
from closecall.model.samples import Covered, Scope
from closecall.model.values import counted, parse_share, percent
from closecall.stats.calibration import auroc, expected_calibration_error
from closecall.stats.intervals import Counts, Reals, share_interval
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import count_grades, count_kept, score_distributions
from closecall.workflows.floors.evidence import Evidence, Floors, load_evidence
from closecall.workflows.floors.goal import read_floor
from closecall.workflows.floors.proof import seen
from closecall.workflows.floors.slices import slices_by
from closecall.workflows.floors.wording import exact_percent
from closecall.workflows.samples.wording import holes_note, scope_sentence


def accuracy_gate(found: Report, least: float, is_fitted: bool) -> Gate:
    name, limit = f"{found.classifier}@{found.version}", exact_percent(least)
    if found.accuracy is None or found.accuracy_interval is None:
        summary = f"Not checked: {name} has no estimate of accuracy to hold against {limit}. Label a sample."
        return Gate(status="no_estimate", passed=None, summary=summary)
    low, high = found.accuracy_interval
    span = f"{percent(low)} to {percent(high)}"
    if high < least:
        summary = f"Failed: the accuracy of {name} is {span}, which is below {limit}."
        return Gate(status="missed", passed=False, summary=summary)
    if low < least:
        why = f"It is {span}, so it may be either side. More labels narrow that."
    elif is_fitted:
        why = "It was edited after they were given. Label a new sample."
    else:
        summary = f"Passed: the accuracy of {name} is {span}, which is at least {limit}."
        if found.errors:
            summary += f" That leaves out {counted(found.errors, 'error')}."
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
    """`kept` and `wrong` are counted at `floor`, or else at the stored floor. `by` is a metadata field."""
    value = read_floor(floor)
    least = None if min_accuracy is None else parse_share(min_accuracy, "an accuracy", "0.95 or 95%")
    with store.hold():
        evidence = load_evidence(store, ref, scope, model, sample)
        graded = accuracy_floors(evidence).graded()
        scores = score_distributions(store, evidence.subject, graded.bounds, graded.through)
        slices = [] if by is None else slices_by(accuracy_floors(evidence), by)
        found = report_on(store, evidence, value).model_copy(update=scores.model_dump() | {"slices": slices})
        if least is None:
            return found
        ground = accuracy_floors(evidence).chosen
        is_fitted = ground is not None and evidence.grounds.is_fitted(ground, ground.start())
        return found.model_copy(update={"gate": accuracy_gate(found, least, is_fitted)})


def accuracy_floors(evidence: Evidence) -> Floors:
    return Floors(evidence, next(iter(evidence.for_accuracy.grounds), None))


def report_on(store: Store, evidence: Evidence, floor: float | None = None) -> Report:
    """Without `full_brier` and `log_loss`, which are slow and which no page shows."""
    version, tally, floors = evidence.version, evidence.counts.tally, accuracy_floors(evidence)
    ground, graded = floors.ground, floors.graded()
    start = ground.start() & (floors.chosen is not None)
    labelled, wrong, holes = seen(ground, start)
    subject = evidence.subject
    if floor is None and version.classifier.floor:
        floor, subject = version.classifier.floor.value, subject.judged()
    kept = Kept(results=evidence.graded, labelled=labelled, wrong=wrong)
    if floor is not None:
        everything = count_kept(store, subject, evidence.grounds.asked, floor, 0)
        kept = count_kept(store, subject, graded.bounds, floor, graded.through)
        kept = kept.model_copy(update={"results": everything.results})
    grades = count_grades(store, evidence.subject, graded.bounds, graded.through)
    claims = sum(count for _, count, _, _ in grades.by_probability)
    by_confidence = np.array(grades.by_confidence, dtype=np.int64).reshape(-1, 2)
    speaking = floors.chosen or evidence.for_accuracy.partial
    covered = speaking.covered(speaking.start()) if speaking else None
    interval = share_interval(labelled - wrong, labelled, holes, ground.rows.count(start & ground.rows.first))
    return Report(
        classifier=version.key,
        version=version.number,
        kind=version.kind,
        model=evidence.subject.model,
        dataset=evidence.scope.dataset,
        summary=_summary(floors, covered, interval),
        scope=covered,
        uncovered=evidence.grounds.uncovered(speaking),
        on_labelled=evidence.on_labelled,
        results=tally.results,
        errors=tally.errors,
        skipped=tally.skipped,
        graded=tally.graded,
        no_confidence=evidence.no_confidence,
        labelled=labelled,
        labels_left_out=max(evidence.on_labelled.labelled - labelled, 0),
        left_out=evidence.left_out,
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
        floor_is_by_label=subject.accepted_only,
        stale=evidence.stale,
        kept=kept.results,
        kept_labelled=kept.labelled,
        wrong=kept.wrong,
        labels=_label_figures(floors, grades),
        reliability=_reliability(grades, 10),
    )


def _summary(floors: Floors, covered: Covered | None, interval: tuple[float, float] | None) -> str:
    evidence = floors.evidence
    if covered and floors.chosen and interval:
        ground = floors.chosen
        labelled, wrong, holes = seen(ground, ground.start())
        words = [
            f"{evidence.version.ref} is right on {percent(1 - wrong / labelled)} of results "
            f"({percent(interval[0])} to {percent(interval[1])}).",
            scope_sentence(covered, evidence.grounds.uncovered(ground)),
        ]
        if holes:
            words.append(holes_note(holes, "narrow the interval"))
        if evidence.grounds.is_fitted(ground, ground.start()):
            words.append("It was edited after these labels were given, so it may do worse on other traces.")
        return " ".join(words)
    words = [f"No estimate yet for these {counted(evidence.graded, 'result')}."]
    if covered:
        words.append(f"The labels speak only for {covered.text}.")
    if given := evidence.on_labelled.labelled:
        words.append(
            f"It is right on {evidence.on_labelled.right:,} of {given:,} with a gold label, which need not be typical."
        )
    return " ".join([*words, "Label a sample of a fixed size to get one."])


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def _binned(grades: GradeCounts, bins: int) -> tuple[Counts, Counts, Reals]:
    sums = np.zeros((3, bins))
    for place, *counts in grades.by_probability:
        sums[:, min(place * bins // FINE_BINS, bins - 1)] += counts
    return sums[0].astype(np.int64), sums[1].astype(np.int64), sums[2]


def _reliability(grades: GradeCounts, bins: int) -> list[ReliabilityBin]:
    return [
        ReliabilityBin(
            low=place / bins,
            high=(place + 1) / bins,
            labelled=count,
            right=right,
            mean_probability=claimed / count,
        )
        for place, (count, right, claimed) in enumerate(zip(*_binned(grades, bins), strict=True))
        if count
    ]


def _label_figures(floors: Floors, grades: GradeCounts) -> list[LabelFigures]:
    """The most chosen first. A label that was neither chosen nor given as gold has no row."""
    whole, rows, start = floors.evidence.grounds.whole, floors.ground.rows, floors.start()
    results = whole.by_choice(whole.cells.choice, whole.cells.results)
    labelled, right = (
        whole.by_choice(rows.choice[these], rows.weight[these]) for these in (start, start & ~rows.wrong)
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
