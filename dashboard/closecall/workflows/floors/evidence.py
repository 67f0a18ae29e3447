"""What a floor is chosen from: one version's counts at every floor, and how often its labels were looked at."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closecall.model.catalog import Version
from closecall.model.errors import NotFoundError
from closecall.model.grading import FloorCounts, Grading, Kept
from closecall.model.numbers import counted, percent
from closecall.model.samples import Sample
from closecall.stats.floors import GRID, at_or_above
from closecall.stats.intervals import Counts
from closecall.store.classifiers.catalog import find_version
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import count_by_floor, count_kept, resolved_models
from closecall.store.samples import list_samples

SCALES = {
    "choice": "the confidence that the engine reported",
    "noul": "the probability of the likelier side",
    "score": "the confidence in the most probable level",
}

_TRAFFIC_DAYS = 28
_NEARLY_NOTHING_KEPT = 0.25


class Curves(NamedTuple):
    """What each floor of the grid keeps."""

    results: Counts
    labelled: Counts
    wrong: Counts


@dataclass(frozen=True)
class FloorEffect:
    """What one floor does, to all answers or to those with one label."""

    kept: Kept
    below: Kept

    @property
    def right_but_failed(self) -> int:
        return self.below.labelled - self.below.wrong


@dataclass(frozen=True)
class Evidence:
    grading: Grading
    models: list[str | None]  # Every resolved model of the version, the latest first.
    counts: FloorCounts
    rounds: int
    open_sample: Sample | None  # While there is one, a floor is provisional.

    @property
    def version(self) -> Version:
        return self.grading.version

    @property
    def graded(self) -> int:
        return self.counts.tally.graded

    @cached_property
    def by_label(self) -> dict[str, Counts]:
        """For each chosen label, three rows: the results, labelled and wrong that each floor keeps."""
        per_step: dict[str, Counts] = defaultdict(lambda: np.zeros((3, len(GRID)), dtype=np.int64))
        for label, step, *counts in self.counts.cells:
            if step is not None:
                per_step[label][:, step] += counts
        return {label: at_or_above(counts) for label, counts in per_step.items()}

    @cached_property
    def curves(self) -> Curves:
        """The same three rows for all labels together."""
        return Curves(*sum(self.by_label.values(), np.zeros((3, len(GRID)), dtype=np.int64)))

    @property
    def with_confidence(self) -> int:
        return int(self.curves.results[0])

    @property
    def labels_used(self) -> int:
        return int(self.curves.labelled[0])

    @cached_property
    def everything(self) -> Kept:
        """All graded answers, with or without a confidence."""
        cells = self.counts.cells
        return _kept(self.graded, sum(cell.labelled for cell in cells), sum(cell.wrong for cell in cells))

    @property
    def no_confidence(self) -> int:
        return self.graded - self.with_confidence

    @cached_property
    def weekly_traces(self) -> float | None:
        """The rate over the last four weeks of traffic. Unknown without times on at least two days."""
        per_day = self.counts.per_day
        if len(per_day) < 2 or sum(per_day.values()) < self.graded / 2:
            return None
        last = max(per_day)
        days = min((last - min(per_day)).days + 1, _TRAFFIC_DAYS)
        return 7 * sum(count for day, count in per_day.items() if (last - day).days < days) / days

    def effect(self, step: int, label: str | None = None) -> FloorEffect:
        rows = self.curves if label is None else self.by_label[label]
        return FloorEffect(_kept(*(row[step] for row in rows)), _kept(*(row[0] - row[step] for row in rows)))

    def per_week(self, results: int) -> float | None:
        return None if self.weekly_traces is None else self.weekly_traces * results / self.graded

    def too_high_warning(self, floor: float) -> str | None:
        results = self.curves.results
        kept = int(results[np.searchsorted(GRID, floor)])
        if kept >= _NEARLY_NOTHING_KEPT * results[0]:
            return None
        usual = GRID[np.flatnonzero(results >= results[0] / 2)[-1]]
        return (
            f"A floor of {floor:g} is above this model's usual confidence, about {usual:.2f}. "
            f"It would fail {percent(1 - kept / results[0])} of results."
        )

    @property
    def left_out(self) -> list[str]:
        """Everything that the figures do not cover, so that nothing is dropped silently."""
        tally = self.counts.tally
        parts = [
            (self.counts.targeted_labels, "targeted label", ", not drawn at random"),
            (tally.errors, "error", ""),
            (tally.skipped, "skipped trace", ""),
            (tally.scores_only, "bare score", " with no label"),
            (tally.other_models, "result", " from another resolved model"),
            (tally.trained_on, "result", " on traces that this version learned from"),
            (tally.repeats, "repeated trial", ", as each trace counts once"),
        ]
        return [counted(count, noun) + why for count, noun, why in parts if count]


def find_grading(
    store: Store, ref: str, dataset: str | None = None, model: str | None = None
) -> tuple[Grading, list[str | None]]:
    """Resolved models are never pooled. The default is the one that answered last."""
    version = find_version(store, ref)
    models = resolved_models(store, version, dataset)
    if model is not None and model not in models:
        known = ", ".join(name for name in models if name) or "none that is named"
        raise NotFoundError(f"{version.ref} has no answer from {model}. Its models are: {known}.")
    return Grading(version=version, model=model or next(iter(models), None), dataset=dataset), models


def load_evidence(store: Store, ref: str, dataset: str | None = None, model: str | None = None) -> Evidence:
    with store.hold():
        return evidence_for(store, *find_grading(store, ref, dataset, model))


def evidence_for(store: Store, grading: Grading, models: list[str | None]) -> Evidence:
    dataset = grading.dataset
    with store.hold():
        counts = count_by_floor(store, grading)
        version = grading.version
        samples = [sample for sample in list_samples(store, version.question) if sample.representative]
        own = [sample for sample in samples if sample.version == version.id]
        rounds = max(1, len(own) + _had_labels_before(store, grading, counts, own))
    # A sample drawn for another version feeds this one's labels too, once someone starts on it.
    unfinished = [
        sample
        for sample in [*own, *(sample for sample in samples if sample.labelled)]
        if not sample.complete and (None in (dataset, sample.dataset) or dataset == sample.dataset)
    ]
    return Evidence(grading, models, counts, rounds, next(iter(unfinished), None))


def stale_reason(grading: Grading) -> str | None:
    """Why the classifier's floor does not belong to this version and resolved model, if it does not."""
    version, floor = grading.version, grading.version.classifier.floor
    if floor is None:
        return None
    if floor.version not in (None, version.number):
        change = f"version {floor.version}, and this is version {version.number}"
    elif floor.model and grading.model and floor.model != grading.model:
        change = f"{floor.model}, and these answers come from {grading.model}"
    else:
        return None
    return f"The floor of {floor.value:g} is stale: it was chosen on {change}. Calibrate again."


def _had_labels_before(store: Store, grading: Grading, counts: FloorCounts, own: list[Sample]) -> bool:
    """Labels that were there before the first draw, such as imported ones, were a look of their own."""
    if not own:
        return False
    newer = count_kept(store, grading, None, since=min(sample.created_at for sample in own))
    return newer.labelled < sum(cell.labelled for cell in counts.cells)


def _kept(results: int, labelled: int, wrong: int) -> Kept:
    return Kept(results=int(results), labelled=int(labelled), wrong=int(wrong))
