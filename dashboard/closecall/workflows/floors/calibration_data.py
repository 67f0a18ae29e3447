"""What a floor is chosen from: one version's results in a scope, and the labels that may speak for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closecall.model.classifiers import Version
from closecall.model.floors import Calibration, Kept, OnLabelled, ResultCounts
from closecall.model.samples import FrozenScope, GradingTarget, Scope, ScopePrefix
from closecall.model.values import counted, percent
from closecall.stats.floors import GRID
from closecall.stats.intervals import Counts, Flags
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import tally_results
from closecall.store.samples.surveys import on_labelled
from closecall.workflows.floors.in_force import Standing, stale_reason, standing_of
from closecall.workflows.proofs.choosing import FEWEST_LABELS, ChosenSets, LabelledSetChooser, version_grading
from closecall.workflows.proofs.labelled_sets import LabelledSet, by_floor

SCALES = {
    "choice": "the confidence that the engine reported",
    "noul": "the probability of the likelier side",
    "score": "the confidence in the most probable level",
}

_TRAFFIC_DAYS = 28
_NEARLY_NOTHING_KEPT = 0.25


@dataclass(frozen=True)
class CalibrationData:
    store: Store
    grading: GradingTarget
    scope: Scope
    models: list[str | None]  # Every resolved model of the version, the latest first.
    chooser: LabelledSetChooser
    standing: Standing
    since_break: bool  # Only the traffic since the floor in force broke is looked at.

    @property
    def version(self) -> Version:
        return self.grading.versions[0]

    @property
    def graded(self) -> int:
        return self.chooser.whole.population

    @property
    def with_confidence(self) -> int:
        return int(self.chooser.whole.results[0])

    @property
    def no_confidence(self) -> int:
        return self.graded - self.with_confidence

    @cached_property
    def counts(self) -> ResultCounts:
        return tally_results(self.store, self.version, self.grading.model, self.chooser.asked, self.graded)

    @cached_property
    def on_labelled(self) -> OnLabelled:
        return on_labelled(self.store, self.grading, self.chooser.asked)[0]

    @cached_property
    def for_accuracy(self) -> ChosenSets:
        """A sample with a goal labels only what its goal needs, so this takes the start of the whole scope."""
        return self.chooser.choose(LabelledSet.labelled_prefix, FEWEST_LABELS)

    @property
    def stale(self) -> str | None:
        floor = self.standing.floor
        return stale_reason(self.grading) or (floor.reason if floor.status == "stale" else None)

    @cached_property
    def weekly_traces(self) -> float | None:
        """The rate over the last four weeks of traffic. Unknown without times on at least two days."""
        per_day = self.counts.per_day
        if len(per_day) < 2 or sum(per_day.values()) < self.graded / 2:
            return None
        last = max(per_day)
        days = min((last - min(per_day)).days + 1, _TRAFFIC_DAYS)
        return 7 * sum(count for day, count in per_day.items() if (last - day).days < days) / days

    @property
    def left_out(self) -> list[str]:
        """The results that no figure covers, so that nothing is dropped silently."""
        tally = self.counts.tally
        parts = [
            (tally.errors, "error", ""),
            (tally.skipped, "skipped trace", ""),
            (tally.scores_only, "bare score", " with no label"),
            (tally.other_models, "result", " from another resolved model"),
            (tally.trained_on, "result", " on traces that this version learned from, or could have"),
            (tally.repeats, "repeated trial", ", as each trace counts once"),
        ]
        return [counted(count, noun) + why for count, noun, why in parts if count]


def load_calibration_data(
    store: Store,
    ref: str,
    scope: Scope | None = None,
    model: str | None = None,
    sample: int | None = None,
    for_a_floor: bool = False,
) -> CalibrationData:
    """`for_a_floor`: once the floor in force is broken, the next is chosen on the traffic that broke it."""
    scope = scope or Scope()
    with store.hold():
        grading, models = version_grading(store, ref, FrozenScope.of(scope), model)
        standing = standing_of(store, grading.versions[0].key)
        asked = standing.looking_at(scope) if for_a_floor and sample is None else FrozenScope.of(scope)
        chooser = LabelledSetChooser(store, grading, asked, sample)
        return CalibrationData(
            store, grading, scope, models, chooser, standing, asked != FrozenScope.of(scope)
        )


class Curves(NamedTuple):
    """What each floor of the grid keeps."""

    results: Counts
    labelled: Counts
    wrong: Counts


class FloorEffect(NamedTuple):
    """What one floor does, to all answers or to those with one label."""

    kept: Kept
    below: Kept
    right: int  # Of the labels that `below` is counted from, on both sides of the floor.

    @property
    def right_but_failed(self) -> int:
        return self.below.labelled - self.below.wrong


@dataclass(frozen=True)
class FloorCurves:
    """What every floor does on one ground. It reads nothing more from the store."""

    data: CalibrationData
    chosen: LabelledSet | None  # With none, there are results and no labels.

    @property
    def labelled_set(self) -> LabelledSet:
        return self.chosen or self.data.chooser.whole

    def labelled_prefix(self, floor_percent: int | None = None) -> Flags:
        """The labels that speak for what this floor keeps, or for everything."""
        labelled_set = self.labelled_set
        prefix = (
            labelled_set.labelled_prefix()
            if floor_percent is None
            else labelled_set.prefix_above(floor_percent)
        ) & ~labelled_set.rows.unresolved
        too_few = (
            floor_percent is None
            and not labelled_set.is_fixed
            and labelled_set.rows.count(prefix) < FEWEST_LABELS
        )
        return prefix & (self.chosen is not None and not too_few)

    def graded(self, floor_percent: int | None = None) -> ScopePrefix:
        """The same, for a link."""
        labelled_set = self.labelled_set
        end = (
            labelled_set.end(
                True if floor_percent is None else labelled_set.rows.floor_percent >= floor_percent
            )
            if self.labelled_prefix(floor_percent).any()
            else 0
        )
        return ScopePrefix(model=labelled_set.grading.model, bounds=labelled_set.bounds, end_rank=end)

    @cached_property
    def by_own_prefix(self) -> Curves:
        """Each floor by its own labelled start."""
        rows = self.labelled_set.rows
        counts = [
            (rows.count(prefix), rows.count(prefix & rows.wrong))
            for prefix in map(self.labelled_prefix, range(len(GRID)))
        ]
        return Curves(self.labelled_set.results, *np.array(counts).T)

    @cached_property
    def by_common_prefix(self) -> Curves:
        """Every floor by the same labels, so that they can be told apart."""
        rows, prefix = self.labelled_set.rows, self.labelled_prefix()
        labelled, wrong = (
            by_floor(rows.floor_percent, rows.weight * which) for which in (prefix, prefix & rows.wrong)
        )
        return Curves(self.labelled_set.results, labelled, wrong)

    def effect(self, floor_percent: int) -> FloorEffect:
        results, labelled, wrong = self.by_common_prefix
        return FloorEffect(
            _kept(*(curve[floor_percent] for curve in self.by_own_prefix)),
            _kept(*(curve[0] - curve[floor_percent] for curve in (results, labelled, wrong))),
            int(labelled[0] - wrong[0]),
        )

    def by_label(self, floor_percent: int) -> dict[str, FloorEffect]:
        rows, cells, names = self.labelled_set.rows, self.labelled_set.cells, self.labelled_set.survey.names
        above, ranked = (
            self.labelled_prefix(floor_percent),
            self.labelled_prefix() & (rows.floor_percent >= 0),
        )
        below = ranked & (rows.floor_percent < floor_percent)
        effects = {}
        for choice in np.unique(cells.choice[cells.floor_percent >= 0]).tolist():
            mine, results = (
                rows.choice == choice,
                cells.results * (cells.choice == choice) * (cells.floor_percent >= 0),
            )
            kept, failed = (
                _kept(results[which].sum(), rows.count(mine & prefix), rows.count(mine & prefix & rows.wrong))
                for which, prefix in (
                    (cells.floor_percent >= floor_percent, above),
                    (cells.floor_percent < floor_percent, below),
                )
            )
            effects[str(names[choice])] = FloorEffect(kept, failed, rows.count(mine & ranked & ~rows.wrong))
        return effects

    def per_week(self, results: int) -> float | None:
        weekly = self.data.weekly_traces
        return None if weekly is None else weekly * results / self.labelled_set.population

    def too_high_warning(self, floor: float) -> str | None:
        results = self.labelled_set.results
        kept = int(results[np.searchsorted(GRID, floor)])
        if kept >= _NEARLY_NOTHING_KEPT * results[0]:
            return None
        usual = GRID[np.flatnonzero(results >= results[0] / 2)[-1]]
        return (
            f"A floor of {floor:g} is above this model's usual confidence, about {usual:.2f}. "
            f"It would fail {percent(1 - kept / results[0])} of results."
        )


@dataclass(frozen=True)
class Recommendation:
    calibration: Calibration
    curves: FloorCurves


def _kept(results: int, labelled: int, wrong: int) -> Kept:
    return Kept(results=int(results), labelled=int(labelled), wrong=int(wrong))
