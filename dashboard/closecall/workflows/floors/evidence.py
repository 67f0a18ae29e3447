"""What a floor is chosen from: one version's results in a scope, and the labels that may speak for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closecall.model.classifiers import Version
from closecall.model.floors import Calibration, Kept, OnLabelled, ResultCounts
from closecall.model.samples import Bounds, Graded, Scope, Subject
from closecall.model.values import counted, percent
from closecall.stats.floors import GRID
from closecall.stats.intervals import Counts, Flags
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import tally_results
from closecall.store.samples.surveys import on_labelled
from closecall.workflows.floors.in_force import Standing, stale_reason, standing_of
from closecall.workflows.samples.choosing import FEWEST_LABELS, Choice, Grounds, graded_subject
from closecall.workflows.samples.ground import Ground, by_floor

SCALES = {
    "choice": "the confidence that the engine reported",
    "noul": "the probability of the likelier side",
    "score": "the confidence in the most probable level",
}

_TRAFFIC_DAYS = 28
_NEARLY_NOTHING_KEPT = 0.25


@dataclass(frozen=True)
class Evidence:
    store: Store
    subject: Subject
    scope: Scope
    models: list[str | None]  # Every resolved model of the version, the latest first.
    grounds: Grounds
    standing: Standing
    since_break: bool  # Only the traffic since the floor in force broke is looked at.

    @property
    def version(self) -> Version:
        return self.subject.versions[0]

    @property
    def graded(self) -> int:
        return self.grounds.whole.population

    @property
    def with_confidence(self) -> int:
        return int(self.grounds.whole.results[0])

    @property
    def no_confidence(self) -> int:
        return self.graded - self.with_confidence

    @cached_property
    def counts(self) -> ResultCounts:
        return tally_results(self.store, self.version, self.subject.model, self.grounds.asked, self.graded)

    @cached_property
    def on_labelled(self) -> OnLabelled:
        return on_labelled(self.store, self.subject, self.grounds.asked)[0]

    @cached_property
    def for_accuracy(self) -> Choice:
        """A sample with a goal labels only what its goal needs, so this takes the start of the whole scope."""
        return self.grounds.choose(Ground.start, FEWEST_LABELS)

    @property
    def stale(self) -> str | None:
        floor = self.standing.floor
        return stale_reason(self.subject) or (floor.reason if floor.status == "stale" else None)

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


def load_evidence(
    store: Store,
    ref: str,
    scope: Scope | None = None,
    model: str | None = None,
    sample: int | None = None,
    for_a_floor: bool = False,
) -> Evidence:
    """`for_a_floor`: once the floor in force is broken, the next is chosen on the traffic that broke it."""
    scope = scope or Scope()
    with store.hold():
        subject, models = graded_subject(store, ref, Bounds.of(scope), model)
        standing = standing_of(store, subject.versions[0].key)
        asked = standing.looking_at(scope) if for_a_floor and sample is None else Bounds.of(scope)
        grounds = Grounds(store, subject, asked, sample)
        return Evidence(store, subject, scope, models, grounds, standing, asked != Bounds.of(scope))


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
class Floors:
    """What every floor does on one ground. It reads nothing more from the store."""

    evidence: Evidence
    chosen: Ground | None  # With none, there are results and no labels.

    @property
    def ground(self) -> Ground:
        return self.chosen or self.evidence.grounds.whole

    def start(self, step: int | None = None) -> Flags:
        """The labels that speak for what this floor keeps, or for everything."""
        ground = self.ground
        start = (ground.start() if step is None else ground.above(step)) & ~ground.rows.hole
        too_few = step is None and not ground.is_fixed and ground.rows.count(start) < FEWEST_LABELS
        return start & (self.chosen is not None and not too_few)

    def graded(self, step: int | None = None) -> Graded:
        """The same, for a link."""
        ground = self.ground
        end = ground.end(True if step is None else ground.rows.step >= step) if self.start(step).any() else 0
        return Graded(model=ground.subject.model, bounds=ground.bounds, through=end)

    @cached_property
    def curves(self) -> Curves:
        """Each floor by its own labelled start."""
        rows = self.ground.rows
        counts = [
            (rows.count(start), rows.count(start & rows.wrong)) for start in map(self.start, range(len(GRID)))
        ]
        return Curves(self.ground.results, *np.array(counts).T)

    @cached_property
    def spread(self) -> Curves:
        """Every floor by the same labels, so that they can be told apart."""
        rows, start = self.ground.rows, self.start()
        labelled, wrong = (by_floor(rows.step, rows.weight * which) for which in (start, start & rows.wrong))
        return Curves(self.ground.results, labelled, wrong)

    def effect(self, step: int) -> FloorEffect:
        results, labelled, wrong = self.spread
        return FloorEffect(
            _kept(*(curve[step] for curve in self.curves)),
            _kept(*(curve[0] - curve[step] for curve in (results, labelled, wrong))),
            int(labelled[0] - wrong[0]),
        )

    def by_label(self, step: int) -> dict[str, FloorEffect]:
        rows, cells, names = self.ground.rows, self.ground.cells, self.ground.survey.names
        above, ranked = self.start(step), self.start() & (rows.step >= 0)
        below = ranked & (rows.step < step)
        effects = {}
        for choice in np.unique(cells.choice[cells.step >= 0]).tolist():
            mine, results = (
                rows.choice == choice,
                cells.results * (cells.choice == choice) * (cells.step >= 0),
            )
            kept, failed = (
                _kept(results[which].sum(), rows.count(mine & start), rows.count(mine & start & rows.wrong))
                for which, start in ((cells.step >= step, above), (cells.step < step, below))
            )
            effects[str(names[choice])] = FloorEffect(kept, failed, rows.count(mine & ranked & ~rows.wrong))
        return effects

    def per_week(self, results: int) -> float | None:
        weekly = self.evidence.weekly_traces
        return None if weekly is None else weekly * results / self.ground.population

    def too_high_warning(self, floor: float) -> str | None:
        results = self.ground.results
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
    floors: Floors


def _kept(results: int, labelled: int, wrong: int) -> Kept:
    return Kept(results=int(results), labelled=int(labelled), wrong=int(wrong))
