"""Each label's true share, corrected for the classifier's mistakes."""

import math
from collections import Counter
from datetime import datetime, timedelta

import numpy as np

from closecall.model.base import now
from closecall.model.definitions import FAILURE_MODE_QUESTION, NO_MATCH
from closecall.model.monitoring import Changes, LabelRate, Rates, Shift
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope, ScopeSummary
from closecall.model.values import counted, whole_percent
from closecall.stats.intervals import LEVEL, holm
from closecall.stats.rates import Part, shift_p_values, true_rate
from closecall.store.engine.sql import Store
from closecall.store.monitoring.trends import label_counts
from closecall.workflows.floors.calibration_data import CalibrationData, load_calibration_data
from closecall.workflows.proofs.choosing import FEWEST_LABELS, holes_note, scope_sentence
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.proofs.periods import watched_set
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE


def rates(
    store: Store, ref: str, scope: Scope | None = None, model: str | None = None, sample: int | None = None
) -> Rates:
    with store.hold():
        data = load_calibration_data(store, ref, scope, model, sample)
        found = rates_on(data).but(changes=changes_in(data))
        if not found.labels or found.labels[0].estimate is not None:
            return found
        under_way, size = data.open_sample, data.left_to_sample(DEFAULT_SAMPLE_SIZE)
        return found.but(open_sample=under_way and under_way.id, labels_needed=size or None)


def rates_on(data: CalibrationData) -> Rates:
    labelled_set = _set_for_rates(data)
    speaking = labelled_set or data.for_accuracy.partial
    scope_summary = speaking.summarise(speaking.labelled_prefix()) if speaking else None
    uncovered, labels = data.chooser.uncovered(speaking), _label_rates(data, labelled_set)
    covered: list[LabelRate] = []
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
            f"This is how often {data.version.key} gave each label on {counted(data.graded, 'trace')}, "
            "mistakes included."
        ]
        if scope_summary:
            words = [f"There are no true rates yet for these {counted(data.graded, 'trace')}."]
            covered = _label_rates(data, speaking)
            there = _headline(data, covered, scope_summary)
            words.append(f"The labels cover only {scope_summary.text}. There, {there[0].lower()}{there[1:]}")
        words += [*data.unused_notes, data.names_differ or "Label a random sample to see the true rates."]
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
        covered=covered,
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
    """Say how often anything fails, which label is the commonest, and which the classifier misstates most."""
    is_range_only, said, ranked = scope_summary.has_many_holes, [], labels

    def share(estimate: float | None, low: float, high: float) -> str:
        ends = "{}% to {}%".format(*_rounded_outwards(low, high))
        if is_range_only:
            return f"{ends} of traces"
        return f"about {whole_percent(estimate or 0)} of traces ({ends})"

    fine = next((one for one in labels if one.label == NO_MATCH), None)
    if data.version.question == FAILURE_MODE_QUESTION and fine and fine.interval:
        failing = share(1 - (fine.estimate or 0), 1 - fine.interval[1], 1 - fine.interval[0])
        said, ranked = [f"A failure happens in {failing}."], [one for one in labels if one is not fine]
    if ranked and ranked[0].estimate:
        first, (low, high) = ranked[0], ranked[0].interval or (0, 1)
        is_clear = all((one.interval or (0, 1))[1] < low for one in ranked[1:])
        noun = "failure" if said else "label"
        which = f"The commonest {noun}" if is_clear else f"One of the commonest {noun}s"
        said.append(f"{which} is {first.label}, in {share(first.estimate, low, high)}.")
    misstated = [one for one in labels if one.interval and not _is_within(one.shown, *one.interval)]
    worst = max(misstated, key=lambda one: abs((one.estimate or 0) - one.shown), default=None)
    if worst and worst.interval:
        said.append(
            f"{data.version.key} gives the label {worst.label} to {whole_percent(worst.shown)}, "
            f"but it really fits {share(worst.estimate, *worst.interval)}."
        )
    return " ".join(said)


def _rounded_outwards(low: float, high: float) -> tuple[int, int]:
    return math.floor(low * 100 + 1e-9), math.ceil(high * 100 - 1e-9)


def _is_within(share: float, low: float, high: float) -> bool:
    """Whether a share lies in a range as the headline writes both, in whole percentages."""
    least, most = _rounded_outwards(low, high)
    return least <= int(share * 100 + 0.5) <= most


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
