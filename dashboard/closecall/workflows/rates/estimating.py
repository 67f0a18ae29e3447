"""Each label's true share, corrected for the classifier's mistakes."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np

from closecall.model.base import now
from closecall.model.monitoring import Changes, LabelRate, Rates, Shift
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope
from closecall.model.values import counted, percent
from closecall.stats.intervals import LEVEL, holm
from closecall.stats.rates import Part, shift_p_values, true_rate
from closecall.store.engine.sql import Store
from closecall.store.monitoring.trends import label_counts
from closecall.workflows.floors.evidence import Evidence, load_evidence
from closecall.workflows.samples.choosing import FEWEST_LABELS
from closecall.workflows.samples.ground import Ground
from closecall.workflows.samples.periods import watched_ground
from closecall.workflows.samples.wording import holes_note, scope_sentence


def rates(
    store: Store, ref: str, scope: Scope | None = None, model: str | None = None, sample: int | None = None
) -> Rates:
    with store.hold():
        evidence = load_evidence(store, ref, scope, model, sample)
        return rates_on(evidence).model_copy(update={"changes": changes_in(evidence)})


def rates_on(evidence: Evidence) -> Rates:
    ground = _ground(evidence)
    speaking = ground or evidence.for_accuracy.partial
    covered = speaking.covered(speaking.start()) if speaking else None
    uncovered, labels = evidence.grounds.uncovered(speaking), _label_rates(evidence, ground)
    if ground and covered:
        words = [_headline(evidence, labels), scope_sentence(covered, uncovered)]
        words += [holes_note(covered.holes, "narrow the intervals")] if covered.holes else []
    elif evidence.graded:
        words = [
            f"These are the classifier's own shares of {counted(evidence.graded, 'result')}, mistakes included."
        ]
        words += [f"The labels speak only for {covered.text}."] if covered else []
        words.append("Label a sample to see the true ones.")
    else:
        words = [f"{evidence.version.ref} gave no label here, so there are no rates."]
    return Rates(
        classifier=evidence.version.key,
        version=evidence.version.number,
        model=evidence.subject.model,
        summary=" ".join(words),
        scope=covered,
        uncovered=uncovered,
        results=(ground or evidence.grounds.whole).population,
        left_out=evidence.left_out,
        labels=labels,
    )


def _ground(evidence: Evidence) -> Ground | None:
    """A sample or a labelled set, or the latest weeks of a watch if they cover more."""
    grounds, found = evidence.grounds, list(evidence.for_accuracy.grounds)
    watched = None if grounds.picked else watched_ground(grounds)
    if (
        watched
        and watched.rows.count(watched.start()) >= FEWEST_LABELS
        and not grounds.is_outnumbered(watched)
    ):
        found.append(watched)
    return max(found, key=lambda ground: (ground.survey.until, ground.population), default=None)


def _label_rates(evidence: Evidence, ground: Ground | None) -> list[LabelRate]:
    counted_on = ground or evidence.grounds.whole
    total, rows, start = counted_on.population, counted_on.rows, counted_on.start() & (ground is not None)
    if not total:
        return []
    chose = counted_on.by_choice(counted_on.cells.choice, counted_on.cells.results)
    known = start & ~rows.hole
    labelled, right, holes = (
        counted_on.by_choice(rows.choice[these], rows.weight[these])
        for these in (known, known & ~rows.wrong, start & rows.hole)
    )
    gold = counted_on.by_choice(rows.gold[known], rows.weight[known])
    worth = rows.count(start & rows.first) / max(rows.count(start), 1)
    # Answers that may have been fitted to these labels say too little about the rest, so the labels stand alone.
    alone = ground is not None and evidence.grounds.is_fitted(ground, start)
    found = []
    for label in dict.fromkeys([*evidence.version.distinct_labels, *chose, *gold]):
        everything = Part(total, labelled.total(), gold[label], holes.total())
        own = Part(chose[label], labelled[label], right[label], holes[label])
        rest = Part(*(whole - part for whole, part in zip(everything, own, strict=True)))
        estimate, interval = (
            true_rate([everything] if alone else [own, rest], worth) if ground else (None, None)
        )
        found.append(LabelRate(label=label, shown=chose[label] / total, estimate=estimate, interval=interval))
    return sorted(found, key=lambda rate: (-(rate.estimate or 0), -rate.shown, rate.label))


def _headline(evidence: Evidence, labels: list[LabelRate]) -> str:
    """Of the label that the classifier misstates most, if any, and else of the commonest."""

    def outside(rate: LabelRate) -> float:
        low, high = rate.interval or (0, 1)
        return max(low - rate.shown, rate.shown - high, 0)

    rate = max(labels, key=outside)
    low, high = rate.interval or (0, 1)
    return (
        f"About {percent(rate.estimate)} of results are truly {rate.label} ({percent(low)} to {percent(high)}), "
        f"where {evidence.version.key} says {percent(rate.shown)}."
    )


_WEEK = timedelta(days=7)


def latest_period(evidence: Evidence) -> tuple[datetime, datetime] | None:
    """The one asked about. With no start, the last week of traffic, or the later half of less than a fortnight."""
    scope, found = evidence.scope, evidence.grounds.whole.survey
    if found.since is None or found.until is None:
        return None
    last = found.until + timedelta(microseconds=1)
    if scope.since:
        return scope.since, scope.until or max(now(), last)
    return (last - min(_WEEK, (last - found.since) / 2), last) if found.timed else None


def period_before(since: datetime, until: datetime) -> tuple[datetime, datetime] | None:
    """As long, unless that would start before the calendar does."""
    length = until - since
    return None if length > since.replace(tzinfo=None) - datetime.min else (since - length, since)


def changes_in(evidence: Evidence) -> Changes | None:
    period = latest_period(evidence)
    if period is None or (earlier := period_before(*period)) is None:
        return None
    since, until = period
    before, after = _chosen(evidence, *earlier), _chosen(evidence, *period)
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


def _chosen(evidence: Evidence, since: datetime, until: datetime) -> Counter[str]:
    wanted = ResultFilter(**evidence.scope.model_dump() | {"since": since, "until": until})
    counts: Counter[str] = Counter()
    for row in label_counts(evidence.store, wanted, evidence.version):
        counts[row.label] += row.results
    return counts
