"""The labels of sized samples, period by period."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from closecall.model.classifiers import Version
from closecall.model.samples import Bounds, Period, Scope, StoredSample, Subject
from closecall.stats.intervals import Counts, Flags, share_interval
from closecall.store.engine.sql import Store
from closecall.store.samples.stored import list_samples
from closecall.store.samples.surveys import period_labels
from closecall.workflows.samples.choosing import Grounds, graded_subject
from closecall.workflows.samples.ground import Ground

_MOST_PERIODS = 104


@dataclass(frozen=True)
class Labels:
    """In time order."""

    sample: Counts
    trace: Counts
    time: NDArray[np.datetime64]
    kept: Flags
    wrong: Flags
    hole: Flags

    def where(self, which: Any) -> "Labels":
        return Labels(**{name: column[which] for name, column in vars(self).items()})

    def kept_once(self) -> "Labels":
        """Those at or above the floor, without the repeats of samples that overlap."""
        kept = self.where(self.kept)
        return kept.where(np.sort(np.unique(kept.trace, return_index=True)[1]))


def labels_by_period(store: Store, subject: Subject, asked: Bounds, floor: float) -> Labels:
    samples = [one for one in list_samples(store, [subject.question]) if _is_plain(one, asked)][
        -_MOST_PERIODS:
    ]
    if not samples:
        return Labels(*(np.array([], kind) for kind in (int, int, "datetime64[us]", bool, bool, bool)))
    narrowed = [sample.model_copy(update={"bounds": sample.bounds.within(asked)}) for sample in samples]
    table = period_labels(store, subject, narrowed, floor)
    return Labels(**{name: table[name].to_numpy() for name in table.schema.names})


def _is_plain(sample: StoredSample, asked: Bounds) -> bool:
    sliced = any(scope.metadata and scope not in asked.filters for scope in sample.bounds.filters)
    return sample.kind == "sized" and sample.other is None and not sliced


def watched_ground(grounds: Grounds) -> Ground | None:
    """The latest finished periods of a watch that follow one another, as one scope in one order."""
    store, subject, asked = grounds.store, grounds.subject, grounds.asked
    periods = [one for one in list_samples(store, [subject.question]) if one.watch and _is_plain(one, asked)]
    periods = [one for one in periods if one.watch == periods[-1].watch][-_MOST_PERIODS:]
    if not periods:
        return None
    labelled = Counter(period_labels(store, subject, periods, 0)["sample"].to_pylist())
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
    ground = Ground(store, subject, bounds.within(asked), "added")
    return ground if ground.population else None


def watched_periods(store: Store, version: Version, dataset: str | None = None) -> list[Period]:
    """What each finished period of this version's watches found, oldest first."""
    with store.hold():
        samples = [
            sample
            for sample in list_samples(store, [version.question])
            if sample.watch and sample.classifier == version.ref
            if dataset is None or any(scope.dataset == dataset for scope in sample.bounds.filters)
        ][-_MOST_PERIODS:]
        if not samples:
            return []
        subject, _ = graded_subject(store, version.ref, Bounds())
        floor = version.classifier.floor
        table = period_labels(store, subject.judged(), samples, floor.value if floor else 0)
    labels = Labels(**{name: table[name].to_numpy() for name in table.schema.names})
    found = [(sample, labels.where(labels.sample == sample.id)) for sample in samples]
    return [
        _period(sample, own) for sample, own in found if len(own.hole) == sample.reach and not own.hole.all()
    ]


def _period(sample: StoredSample, labels: Labels) -> Period:
    def tally(these: Labels) -> tuple[int, int, int]:
        return int((~these.hole).sum()), int(these.wrong.sum()), int(these.hole.sum())

    labelled, wrong, holes = tally(labels)
    kept_labelled, kept_wrong, kept_holes = tally(labels.where(labels.kept))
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
