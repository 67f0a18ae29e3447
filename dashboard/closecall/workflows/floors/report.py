"""How accurate and how well calibrated one version is, on its representative labels."""

from collections import Counter

import numpy as np

from closecall.model.floors import LabelFigures, ReliabilityBin, Report
from closecall.model.grading import FINE_BINS, GradeCounts
from closecall.stats.calibration import auroc, expected_calibration_error
from closecall.stats.intervals import Counts, Reals, wilson
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import count_grades, count_kept, score_distributions
from closecall.workflows.floors.evidence import Evidence, load_evidence, stale_reason
from closecall.workflows.floors.goal import read_floor


def report(
    store: Store,
    ref: str,
    dataset: str | None = None,
    floor: float | str | None = None,
    model: str | None = None,
) -> Report:
    """`kept` and `wrong` are counted at `floor`, or else at the stored floor."""
    value = read_floor(floor)
    with store.hold():
        evidence = load_evidence(store, ref, dataset, model)
        scores = score_distributions(store, evidence.grading)
        return report_on(store, evidence, value).model_copy(update=scores.model_dump())


def report_on(store: Store, evidence: Evidence, floor: float | None = None) -> Report:
    """Without `full_brier` and `log_loss`, which are slow and which no page shows."""
    version, grading, tally, everything = (
        evidence.version,
        evidence.grading,
        evidence.counts.tally,
        evidence.everything,
    )
    if floor is None and version.classifier.floor:
        floor = version.classifier.floor.value
    kept = everything if floor is None else count_kept(store, grading, floor)
    grades = count_grades(store, grading)
    right = everything.labelled - everything.wrong
    claims = sum(count for _, count, _, _ in grades.by_probability)
    mixed = 0 < grades.from_confidence < claims
    by_confidence = np.array(grades.by_confidence, dtype=np.int64).reshape(-1, 2)
    return Report(
        classifier=version.key,
        version=version.number,
        kind=version.kind,
        model=grading.model,
        dataset=grading.dataset,
        results=tally.results,
        errors=tally.errors,
        skipped=tally.skipped,
        graded=tally.graded,
        no_confidence=evidence.no_confidence,
        labelled=everything.labelled,
        labels_left_out=evidence.counts.targeted_labels,
        left_out=evidence.left_out,
        accuracy=_share(right, everything.labelled),
        accuracy_interval=wilson(right, everything.labelled),
        scale="mixed"
        if mixed
        else "confidence"
        if grades.from_confidence
        else "probability"
        if claims
        else None,
        ece=expected_calibration_error(*_binned(grades, 10)),
        ece_15=expected_calibration_error(*_binned(grades, 15)),
        brier=_share(grades.squared_error, claims),
        auroc=auroc(by_confidence[:, 0], by_confidence[:, 1]),
        floor=floor,
        stale=stale_reason(grading),
        kept=kept.results,
        kept_labelled=kept.labelled,
        wrong=kept.wrong,
        labels=_label_figures(evidence, grades),
        reliability=_reliability(grades, 10),
    )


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


def _label_figures(evidence: Evidence, grades: GradeCounts) -> list[LabelFigures]:
    """The most chosen first. A label that was neither chosen nor given as gold has no row."""
    results, labelled, right = Counter[str](), Counter[str](), Counter[str]()
    for label, _, answers, with_gold, wrong in evidence.counts.cells:
        results[label] += answers
        labelled[label] += with_gold
        right[label] += with_gold - wrong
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
