"""Reads the labels of fixed-size samples period by period, for the watch and for trends."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from closecall.model.classifiers import Version
from closecall.model.floors import LabelCounts
from closecall.model.samples import FrozenScope, GradingTarget, Period, Scope, StoredSample
from closecall.stats.intervals import Counts, Flags, share_interval
from closecall.store.engine.sql import Store
from closecall.store.samples.stored import list_samples
from closecall.store.samples.surveys import period_labels
from closecall.workflows.proofs.choosing import LabelledSetChooser, version_grading
from closecall.workflows.proofs.labelled_sets import LabelledSet

_MOST_PERIODS = 104


@dataclass(frozen=True)
class PeriodLabels:
    """The labels of several samples, in the time order of their traces."""

    sample: Counts
    trace: Counts
    time: NDArray[np.datetime64]
    choice: Counts
    kept: Flags
    wrong: Flags
    unresolved: Flags

    @property
    def counts(self) -> LabelCounts:
        return LabelCounts(int((~self.unresolved).sum()), int(self.wrong.sum()), int(self.unresolved.sum()))

    def where(self, which: Any) -> "PeriodLabels":
        return PeriodLabels(**{name: column[which] for name, column in vars(self).items()})

    def kept_once(self) -> "PeriodLabels":
        """Return the labels at or above the floor, each trace once even where samples overlap."""
        kept = self.where(self.kept)
        return kept.where(np.sort(np.unique(kept.trace, return_index=True)[1]))


def labels_by_period(store: Store, grading: GradingTarget, asked: FrozenScope, floor: float) -> PeriodLabels:
    samples = [one for one in list_samples(store, [grading.question]) if _is_plain(one, asked)][
        -_MOST_PERIODS:
    ]
    if not samples:
        return PeriodLabels(
            *(np.array([], kind) for kind in (int, int, "datetime64[us]", int, bool, bool, bool))
        )
    narrowed = [sample.model_copy(update={"bounds": sample.bounds.within(asked)}) for sample in samples]
    table = period_labels(store, grading, narrowed, floor)
    return PeriodLabels(**{name: table[name].to_numpy() for name in table.schema.names})


def _is_plain(sample: StoredSample, asked: FrozenScope) -> bool:
    sliced = any(scope.metadata and scope not in asked.filters for scope in sample.bounds.filters)
    return sample.kind == "sized" and sample.other is None and not sliced


def watched_set(chooser: LabelledSetChooser) -> LabelledSet | None:
    """Join a watch's latest unbroken run of finished periods into one labelled set."""
    store, grading, asked = chooser.store, chooser.grading, chooser.asked
    periods = [one for one in list_samples(store, [grading.question]) if one.watch and _is_plain(one, asked)]
    periods = [one for one in periods if one.watch == periods[-1].watch][-_MOST_PERIODS:]
    if not periods:
        return None
    labelled = Counter(period_labels(store, grading, periods, 0)["sample"].to_pylist())
    runs = groupby(reversed(periods), lambda one: labelled[one.id] >= (one.reach or 0))
    finished = next((list(run) for is_finished, run in runs if is_finished), None)
    if not finished:
        return None
    windows = [one.bounds.filters[-1] for one in finished]
    span = Scope(
        since=min(w.since for w in windows if w.since), until=max(w.until for w in windows if w.until)
    )
    bounds = finished[0].bounds.but(
        filters=[*finished[-1].bounds.filters[:-1], span], stored_after=finished[-1].bounds.stored_after
    )
    labelled_set = LabelledSet(store, grading, bounds.within(asked), "added")
    return labelled_set if labelled_set.population else None


def watched_periods(store: Store, version: Version, dataset: str | None = None) -> list[Period]:
    """Return what each finished period of this version's watches found, oldest first."""
    with store.hold():
        samples = [
            sample
            for sample in list_samples(store, [version.question])
            if sample.watch and sample.classifier == version.ref
            if dataset is None or any(scope.dataset == dataset for scope in sample.bounds.filters)
        ][-_MOST_PERIODS:]
        if not samples:
            return []
        grading, _ = version_grading(store, version.ref, FrozenScope())
        floor = version.classifier.floor
        table = period_labels(store, grading.as_accepted(), samples, floor.value if floor else 0)
    labels = PeriodLabels(**{name: table[name].to_numpy() for name in table.schema.names})
    found = [(sample, labels.where(labels.sample == sample.id)) for sample in samples]
    return [
        _period(sample, own)
        for sample, own in found
        if len(own.unresolved) == sample.reach and not own.unresolved.all()
    ]


def _period(sample: StoredSample, labels: PeriodLabels) -> Period:
    labelled, wrong, holes = labels.counts
    kept_labelled, kept_wrong, kept_holes = labels.where(labels.kept).counts
    window = sample.bounds.filters[-1]
    assert window.since and window.until
    return Period(
        sample=sample.id,
        since=window.since,
        until=window.until,
        labelled=labelled,
        accuracy=1 - wrong / labelled,
        accuracy_interval=share_interval(labelled - wrong, labelled, holes),
        kept_labelled=kept_labelled,
        wrong=kept_wrong,
        error_interval=share_interval(kept_wrong, kept_labelled, kept_holes),
    )
