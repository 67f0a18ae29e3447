"""Which labels' shares moved most against the period before. It needs no gold labels."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np

from closecall.model.base import now
from closecall.model.filters import ResultFilter
from closecall.model.rates import Changes, Shift
from closecall.stats.intervals import LEVEL
from closecall.stats.rates import shift_p_values
from closecall.stats.slices import holm
from closecall.store.monitoring.trends import label_counts
from closecall.workflows.floors.evidence import Evidence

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
