"""Each label's true share, corrected for the classifier's mistakes."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np

from closecall.model.base import now
from closecall.model.monitoring import Changes, LabelRate, Rates, Shift
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope, ScopeSummary
from closecall.model.values import counted, percent
from closecall.stats.intervals import LEVEL, holm
from closecall.stats.rates import Part, shift_p_values, true_rate
from closecall.store.engine.sql import Store
from closecall.store.monitoring.trends import label_counts
from closecall.workflows.floors.calibration_data import CalibrationData, load_calibration_data
from closecall.workflows.proofs.choosing import FEWEST_LABELS, holes_note, scope_sentence
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.proofs.periods import watched_set


def rates(
    store: Store, ref: str, scope: Scope | None = None, model: str | None = None, sample: int | None = None
) -> Rates:
    with store.hold():
        data = load_calibration_data(store, ref, scope, model, sample)
        return rates_on(data).model_copy(update={"changes": changes_in(data)})


def rates_on(data: CalibrationData) -> Rates:
    labelled_set = _set_for_rates(data)
    speaking = labelled_set or data.for_accuracy.partial
    scope_summary = speaking.summarise(speaking.labelled_prefix()) if speaking else None
    uncovered, labels = data.chooser.uncovered(speaking), _label_rates(data, labelled_set)
    if labelled_set and scope_summary:
        words = [
            _headline(data, labels, scope_summary),
            scope_sentence(scope_summary, uncovered),
            *data.changed_notes,
        ]
        words += (
            [holes_note(scope_summary.holes, "narrow the ranges", scope_summary.hole_ids)]
            if scope_summary.holes
            else []
        )
    elif data.graded:
        words = [
            f"These are the classifier's own shares of {counted(data.graded, 'result')}, mistakes included."
        ]
        if scope_summary:
            there = _headline(data, _label_rates(data, speaking), scope_summary)
            words.append(
                f"The labels speak only for {scope_summary.text}. There, {there[0].lower()}{there[1:]}"
            )
        words += [*data.unused_notes, data.names_differ or "Label a sample to see the true ones."]
    else:
        words = [f"{data.version.ref} gave no label here, so there are no rates."]
        words = ["There are no rates yet.", *data.unused_notes] if data.unused_notes else words
    return Rates(
        classifier=data.version.key,
        version=data.version.number,
        model=data.grading.model,
        summary=" ".join(words),
        scope=scope_summary,
        uncovered=uncovered,
        results=(labelled_set or data.chooser.whole).population,
        left_out=data.left_out,
        labels=labels,
    )


def _set_for_rates(data: CalibrationData) -> LabelledSet | None:
    """Choose a sample or fully labelled set, or the latest weeks of a watch if those cover more."""
    chooser, found = data.chooser, list(data.for_accuracy.usable)
    watched = None if chooser.named or data.label_matches else watched_set(chooser)
    if (
        watched
        and watched.rows.count(watched.labelled_prefix()) >= FEWEST_LABELS
        and not chooser.covers_too_little(watched)
    ):
        found.append(watched)
    return max(
        found, key=lambda labelled_set: (labelled_set.survey.until, labelled_set.population), default=None
    )


def _label_rates(data: CalibrationData, labelled_set: LabelledSet | None) -> list[LabelRate]:
    counted_on = labelled_set or data.chooser.whole
    total, rows, prefix = (
        counted_on.population,
        counted_on.rows,
        counted_on.labelled_prefix() & (labelled_set is not None),
    )
    if not total:
        return []
    chose = counted_on.results_by_label
    known = prefix & ~rows.unresolved
    labelled, right, holes = (
        counted_on.by_choice(rows.choice[these], rows.weight[these])
        for these in (known, known & ~rows.wrong, prefix & rows.unresolved)
    )
    gold = counted_on.by_choice(rows.gold[known], rows.weight[known])
    worth = rows.count(prefix & rows.first) / max(rows.count(prefix), 1)
    # Answers that may have been fitted to these labels say too little about the rest, so the labels stand alone.
    alone = labelled_set is not None and data.chooser.predates_edit(labelled_set, prefix)
    found = []
    for label in dict.fromkeys([*data.version.distinct_labels, *chose, *gold]):
        everything = Part(total, labelled.total(), gold[label], holes.total())
        own = Part(chose[label], labelled[label], right[label], holes[label])
        rest = Part(*(whole - part for whole, part in zip(everything, own, strict=True)))
        estimate, interval = (
            true_rate([everything] if alone else [own, rest], worth) if labelled_set else (None, None)
        )
        found.append(LabelRate(label=label, shown=chose[label] / total, estimate=estimate, interval=interval))
    return sorted(found, key=lambda rate: (-(rate.estimate or 0), -rate.shown, rate.label))


def _headline(data: CalibrationData, labels: list[LabelRate], scope_summary: ScopeSummary) -> str:
    """Word the rate of the label that the classifier misstates most, or else of the commonest label."""

    def outside(rate: LabelRate) -> float:
        low, high = rate.interval or (0, 1)
        return max(low - rate.shown, rate.shown - high, 0)

    rate = max(labels, key=outside)
    low, high = rate.interval or (0, 1)
    share = f"About {percent(rate.estimate)} of results are truly {rate.label} ({percent(low)} to {percent(high)})"
    if scope_summary.has_many_holes:
        share = f"Between {percent(low)} and {percent(high)} of results are truly {rate.label}"
    return f"{share}, where {data.version.key} says {percent(rate.shown)}."


_WEEK = timedelta(days=7)


def latest_period(data: CalibrationData) -> tuple[datetime, datetime] | None:
    """Return the period asked about: by default the last week of traffic, or the later half of a shorter span."""
    scope, found = data.scope, data.chooser.whole.survey
    if found.since is None or found.until is None:
        return None
    last = found.until + timedelta(microseconds=1)
    if scope.since:
        return scope.since, scope.until or max(now(), last)
    return (last - min(_WEEK, (last - found.since) / 2), last) if found.timed else None


def period_before(since: datetime, until: datetime) -> tuple[datetime, datetime] | None:
    """Return the period of equal length just before, unless it would start before the calendar does."""
    length = until - since
    return None if length > since.replace(tzinfo=None) - datetime.min else (since - length, since)


def changes_in(data: CalibrationData) -> Changes | None:
    period = latest_period(data)
    if period is None or (earlier := period_before(*period)) is None:
        return None
    since, until = period
    before, after = _chosen(data, *earlier), _chosen(data, *period)
    if not before or not after:
        return None
    labels = sorted(before | after)
    p_values = shift_p_values(*(np.array([counts[label] for label in labels]) for counts in (before, after)))
    shifts = [
        Shift(label=label, before=before[label] / before.total(), after=after[label] / after.total())
        for label, is_real in zip(labels, holm(p_values, LEVEL), strict=True)
        if is_real
    ]
    return Changes(
        since=since, until=until, shifts=sorted(shifts, key=lambda one: -abs(one.after - one.before))
    )


def _chosen(data: CalibrationData, since: datetime, until: datetime) -> Counter[str]:
    wanted = ResultFilter(**data.scope.model_dump() | {"since": since, "until": until})
    counts: Counter[str] = Counter()
    for row in label_counts(data.store, wanted, data.version):
        counts[row.label] += row.results
    return counts
