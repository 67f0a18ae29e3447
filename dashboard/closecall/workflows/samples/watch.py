"""A watch: a fresh sized sample of each period's traffic."""

from datetime import datetime, timedelta
from itertools import groupby, pairwise

from closecall.model.base import now
from closecall.model.classifiers import parse_reference
from closecall.model.samples import (
    FrozenScope,
    GradingTarget,
    Plan,
    Sample,
    SampleProgress,
    Scope,
    StoredSample,
)
from closecall.model.values import counted, written_duration
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import answered_datasets
from closecall.store.floors.records import floor_grading
from closecall.store.samples.stored import add_periods, list_samples
from closecall.store.samples.surveys import count_units, freeze, reach, survey
from closecall.workflows.proofs.choosing import version_grading
from closecall.workflows.samples.progress import SampleTracker, sample_view

_MOST_AT_ONCE = 8
# Traffic that comes in weekly files ends a little short of a week after the last.
_NEARLY = 0.9
_TICK = timedelta(microseconds=1)

_EACH = {"1d": "each day", "7d": "each week"}


def start_due_periods(store: Store) -> None:
    """Start a sample for each watch whose period has passed and has new traffic."""
    with store.hold():
        samples = list_samples(store)
        for watch in samples:
            if watch.kind == "watch" and watch.classifier and not watch.closed_at:
                _start_periods(
                    store, watch, next((one for one in reversed(samples) if one.watch == watch.id), None)
                )


def periods_of(store: Store, watch: StoredSample) -> list[StoredSample]:
    return [sample for sample in list_samples(store, [watch.question]) if sample.watch == watch.id]


def open_periods(store: Store, watch: StoredSample) -> list[SampleTracker]:
    """Return a watch's open samples, oldest first. Once a period is finished, earlier open ones are dropped."""
    found: list[SampleTracker] = []
    for _, together in groupby(
        reversed(periods_of(store, watch)[-2 * _MOST_AT_ONCE :]), lambda one: one.bounds.stored_by
    ):
        periods = [SampleTracker(store, stored) for stored in together]
        found += [progress for progress in periods if progress.sample.state == "open"]
        if any(progress.sample.state != "open" for progress in periods):
            break
    return found[::-1]


def watches_of(store: Store, key: str) -> list[StoredSample]:
    return [
        sample
        for sample in list_samples(store)
        if sample.kind == "watch"
        and not sample.closed_at
        and parse_reference(sample.classifier or "").key == key
    ]


def overdue_samples(store: Store, key: str) -> list[int]:
    """Return the samples of this classifier's watches that were not labelled within one period."""
    with store.hold():
        waiting = [
            progress.sample for watch in watches_of(store, key) for progress in open_periods(store, watch)
        ]
    return [sample.id for sample in waiting if sample.overdue]


def describe_watch(store: Store, watch: StoredSample) -> Sample:
    waiting = [progress.sample for progress in open_periods(store, watch)]
    remaining, every = sum(sample.remaining for sample in waiting), written_duration(watch.every or 0)
    summary = f"{counted(remaining, 'trace waits', 'traces wait')} for a label."
    if not remaining:
        summary = (
            "This watch has ended." if watch.closed_at else "Nothing to label until the next sample starts."
        )
    return sample_view(
        watch,
        sum(sample.population for sample in waiting),
        f"{watch.size:,} traces of {parse_reference(watch.classifier or '').key} {_EACH.get(every, f'every {every}')}",
        SampleProgress(
            state="closed" if watch.closed_at else "open",
            summary=summary,
            labelled=sum(sample.labelled for sample in waiting),
            remaining=remaining,
            holes=sum(sample.holes for sample in waiting),
            overdue=any(sample.overdue for sample in waiting),
        ),
    )


def _start_periods(store: Store, watch: StoredSample, last: StoredSample | None) -> None:
    """Start one watch's due samples, of the version in production. Late traces join the next period."""
    every = timedelta(seconds=watch.every or 0)
    key = parse_reference(watch.classifier or "").key
    floor = find_classifier(store, key).floor
    in_production = floor_grading(store, floor) if floor and floor.model else None
    grading = (
        in_production or version_grading(store, find_classifier(store, key).production_ref, FrozenScope())[0]
    ).but(referee=None)
    version = grading.versions[0]
    if any(scope.dataset not in (None, *answered_datasets(store, version)) for scope in watch.bounds.filters):
        return
    bounds, ended = freeze(store, grading, watch.bounds), last and last.bounds.filters[-1].until
    if last and version.id in last.bounds.stored_by:
        bounds = bounds.but(stored_after=last.bounds.stored_by[version.id])
    elif last:
        bounds = bounds.but(filters=[*bounds.filters, Scope(since=ended)])
    found = survey(store, grading, bounds)
    if found.since is None or found.until is None:
        return
    if last and ended and now() < last.created_at + every and found.until < ended + _NEARLY * every:
        return
    catching_up = last or any(scope.since for scope in watch.bounds.filters)
    first = found.since if catching_up else max(found.since, found.until - every)
    windows = _windows(first, found.until + _TICK, every)
    plans = [plan for window in windows if (plan := _period(store, watch, grading, bounds, window))]
    add_periods(store, watch.id, last.id if last else None, plans, version.id)


def _windows(first: datetime, end: datetime, every: timedelta) -> list[Scope]:
    """Cut a span into periods, counting back from its end. The oldest period takes whatever is left."""
    count = min(max(round((end - first) / every), 1), _MOST_AT_ONCE)
    edges = [first, *(end - every * back for back in reversed(range(count)))]
    return [Scope(since=since, until=until) for since, until in pairwise(edges)]


def _period(
    store: Store, watch: StoredSample, grading: GradingTarget, traffic: FrozenScope, window: Scope
) -> Plan | None:
    bounds = traffic.but(filters=[*traffic.filters, window])
    end_rank, size, units = reach(store, grading, bounds, watch.size or 1)
    if not units:
        return None
    return Plan(
        kind="sized",
        question=watch.question,
        model=grading.model,
        bounds=bounds,
        population=count_units(store, grading, bounds),
        test="exact" if size == units else "added",
        size=size,
        end_rank=end_rank,
        reach=units,
        every=watch.every,
    )
