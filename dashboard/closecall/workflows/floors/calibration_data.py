"""The results and labels that a floor is chosen from, and what each possible floor does to them."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closecall.model.classifiers import Version
from closecall.model.definitions import listed
from closecall.model.floors import Calibration, FloorInForce, LabelCounts, OnLabelled, ResultCounts
from closecall.model.samples import FrozenScope, GradingTarget, Sample, Scope, ScopePrefix
from closecall.model.values import counted, percent
from closecall.stats.floors import GRID
from closecall.stats.intervals import Counts, Flags
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import tally_results
from closecall.store.samples.surveys import count_changed, on_labelled, unmatched_gold
from closecall.workflows.floors.in_force import floor_in_force
from closecall.workflows.proofs.choosing import (
    FEWEST_LABELS,
    ChosenSets,
    LabelledSetChooser,
    older_gold_notes,
    picked_notes,
    version_grading,
)
from closecall.workflows.proofs.floor_tests import count_labels
from closecall.workflows.proofs.labelled_sets import LabelledSet, by_floor
from closecall.workflows.proofs.status import since_last_break
from closecall.workflows.samples.progress import sample_to_continue
from closecall.workflows.samples.starting import left_to_draw

SCALES = {
    "choice": "the confidence that the engine reported",
    "noul": "the probability of the likelier side",
    "score": "the confidence in the most probable level",
}

_TRAFFIC_DAYS = 28
_FEWEST_UNMATCHED = 5
_NEARLY_NOTHING_KEPT = 0.25


@dataclass(frozen=True)
class CalibrationData:
    """One version's results in a scope, with the labelled sets that may speak for them."""

    store: Store
    grading: GradingTarget
    scope: Scope
    models: list[str | None]  # Every resolved model of the version, the latest first.
    chooser: LabelledSetChooser
    floor: FloorInForce
    since_break: bool  # Traffic from before a break is left out.

    @property
    def version(self) -> Version:
        return self.grading.versions[0]

    @property
    def model(self) -> str | None:
        return self.grading.model

    @property
    def named_sample(self) -> int | None:
        """The sample that the user asked for by its id."""
        named = self.chooser.named
        return named.sample.id if named and named.sample else None

    @property
    def has_unlabelled(self) -> bool:
        """Whether a new sample with a goal would have anything to ask for."""
        return left_to_draw(self.chooser, 1) > 0

    def left_to_sample(self, most: int) -> int:
        """Count the traces that a new sample of a fixed size could ask for, up to `most`."""
        return 0 if self.label_matches else left_to_draw(self.chooser, most, is_sized=True)

    @cached_property
    def label_matches(self) -> dict[str, str]:
        """Each gold label with its commonest answer, if none of them is a label of this version."""
        labelled, right = self.on_labelled.labelled, self.on_labelled.right
        is_suspect = self.version.kind == "choice" and labelled >= _FEWEST_UNMATCHED and not right
        return unmatched_gold(self.store, self.grading) if is_suspect else {}

    @property
    def names_differ(self) -> str | None:
        if not (matches := self.label_matches):
            return None
        pairs = listed([f"{gold} into {choice}" for gold, choice in matches.items()], 5)
        return (
            f"The gold labels have other names than the labels of {self.version.key}, so no answer can be graded. "
            f"If they mean the same, merge them. The likeliest matches are {pairs}."
        )

    @property
    def unused_notes(self) -> list[str]:
        """Sentences on the stored answers and labels that an estimate cannot use."""
        return picked_notes(self.chooser) + older_gold_notes(self.chooser)

    @property
    def changed_notes(self) -> list[str]:
        """A sentence on the traces whose text has changed, which may differ from the rest in just that way."""
        changed = count_changed(self.store, self.version, self.chooser.asked)
        left_out = f"It leaves out {counted(changed, 'trace')} whose text has changed"
        return (
            [f"{left_out}. Classify and label {'it' if changed == 1 else 'them'} again."] if changed else []
        )

    def narrowed_to(self, labelled_set: LabelledSet) -> "CalibrationData":
        """Return the same data with one set speaking for its own scope, however little of the whole that is."""
        chooser = copy(self.chooser)
        chooser.named, chooser.candidates = labelled_set, [labelled_set]
        return replace(self, chooser=chooser)

    @property
    def open_sample(self) -> Sample | None:
        """The sample of a fixed size that is under way on these results."""
        return sample_to_continue(self.chooser)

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
        """The sets that can estimate accuracy. A sample with a goal labels only confident answers, so it cannot."""
        if self.label_matches:
            return ChosenSets([], None, None)
        return self.chooser.choose(LabelledSet.labelled_prefix, FEWEST_LABELS)

    @property
    def stale(self) -> str | None:
        """Why the floor in force does not accept these answers, if it is stale or is for other answers."""
        floor = self.floor
        if floor.version not in (None, self.version.number):
            return (
                f"The {floor.name} in force was chosen on version {floor.version}, which stays in production."
            )
        if floor.model and self.model and floor.model != self.model:
            return f"The {floor.name} in force was chosen on {floor.model}, not on {self.model}."
        return floor.reason if floor.status == "stale" else None

    @cached_property
    def weekly_traces(self) -> float | None:
        """Traces a week over the last four weeks, or None without times on at least two days."""
        per_day = self.counts.per_day
        if len(per_day) < 2 or sum(per_day.values()) < self.graded / 2:
            return None
        last = max(per_day)
        days = min((last - min(per_day)).days + 1, _TRAFFIC_DAYS)
        return 7 * sum(count for day, count in per_day.items() if (last - day).days < days) / days

    @property
    def left_out(self) -> list[str]:
        """Phrases for the results that no figure covers, so that nothing is dropped silently."""
        tally = self.counts.tally
        parts = [
            (tally.errors, "error", ""),
            (tally.skipped, "skipped trace", ""),
            (tally.scores_only, "result", " with a score and no label"),
            (tally.other_models, "result", " from another model"),
            (tally.trained_on, "result", " on traces that this version learned from, or could have"),
            (tally.picked, "answer", " asked for because of another answer"),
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
    not_fitted: bool = False,
    among: list[int] | None = None,
    share: float = 1,
) -> CalibrationData:
    """Gather a version's results and labels. `for_a_floor` leaves out traffic from before a break.

    `among` keeps only the traces that these versions were all asked about. `share` scales the level of its tests.
    """
    scope = scope or Scope()
    with store.hold():
        grading, models = version_grading(store, ref, FrozenScope.of(scope), model)
        floor, asked = floor_in_force(store, ref), FrozenScope.of(scope)
        if for_a_floor:
            asked = asked.within(since_last_break(store, grading.question))
        chooser = LabelledSetChooser(
            store, grading, asked.but(asked_of=among or []), sample, not_fitted, share
        )
        return CalibrationData(store, grading, scope, models, chooser, floor, asked != FrozenScope.of(scope))


class Curves(NamedTuple):
    """The results, labels and wrong answers that each floor from 0 to 1 keeps."""

    results: Counts
    labelled: Counts
    wrong: Counts


class FloorEffect(NamedTuple):
    """What one floor does, to all answers or to those with one label."""

    accepted: int
    to_review: int
    kept: LabelCounts
    below: LabelCounts
    right: int  # The right answers on both sides of the floor, among the labels that `below` is counted from.

    @property
    def right_but_failed(self) -> int:
        return self.below.labelled - self.below.wrong


@dataclass(frozen=True)
class FloorCurves:
    """What every floor does on one labelled set. It reads nothing more from the store."""

    data: CalibrationData
    chosen: LabelledSet | None  # With none, there are results and no labels.

    @property
    def labelled_set(self) -> LabelledSet:
        return self.chosen or self.data.chooser.whole

    @property
    def population(self) -> int:
        return self.labelled_set.population

    @property
    def results_by_label(self) -> Counter[str]:
        return self.labelled_set.results_by_label

    @property
    def vouched_draw(self) -> int | None:
        """The id of the imported draw that these labels come from, if the user said that they were random."""
        sample = self.chosen and self.chosen.sample
        return sample.id if sample and sample.kind == "draw" else None

    def labelled_prefix(self, floor_percent: int | None = None) -> Flags:
        """Return the labels that count for the results that this floor keeps, or for all results."""
        source = self.labelled_set
        prefix = source.labelled_prefix(self._kept_by(floor_percent)) & ~source.rows.unresolved
        too_few = floor_percent is None and not source.is_fixed and source.rows.count(prefix) < FEWEST_LABELS
        return prefix & (self.chosen is not None and not too_few)

    def _kept_by(self, floor_percent: int | None) -> Flags | bool:
        return floor_percent is None or self.labelled_set.rows.floor_percent >= floor_percent

    def graded(self, floor_percent: int | None = None) -> ScopePrefix:
        """Describe `labelled_prefix` so that a link or a query can select the same results."""
        source = self.labelled_set
        end = source.end(self._kept_by(floor_percent)) if self.labelled_prefix(floor_percent).any() else 0
        return ScopePrefix(model=self.data.model, bounds=source.bounds, end_rank=end)

    @cached_property
    def by_own_prefix(self) -> Curves:
        """Each floor's counts, from the labelled prefix of the results that the floor keeps."""
        rows = self.labelled_set.rows
        counts = [
            (rows.count(prefix), rows.count(prefix & rows.wrong))
            for prefix in map(self.labelled_prefix, range(len(GRID)))
        ]
        return Curves(self.labelled_set.results, *np.array(counts).T)

    @cached_property
    def by_common_prefix(self) -> Curves:
        """Each floor's counts from one shared prefix, so that floors can be compared with each other."""
        rows, prefix = self.labelled_set.rows, self.labelled_prefix()
        labelled, wrong = (
            by_floor(rows.floor_percent, rows.weight * which) for which in (prefix, prefix & rows.wrong)
        )
        return Curves(self.labelled_set.results, labelled, wrong)

    def effect(self, floor_percent: int) -> FloorEffect:
        _, labelled, wrong = (int(curve[0]) for curve in self.by_common_prefix)
        accepted, labelled_above, wrong_above = (int(curve[floor_percent]) for curve in self.by_common_prefix)
        kept = LabelCounts(*(int(curve[floor_percent]) for curve in self.by_own_prefix[1:]))
        below = LabelCounts(labelled - labelled_above, wrong - wrong_above)
        return FloorEffect(
            accepted, int(self.labelled_set.results[0]) - accepted, kept, below, labelled - wrong
        )

    def by_label(self, floor_percent: int) -> dict[str, FloorEffect]:
        rows, cells = self.labelled_set.rows, self.labelled_set.cells
        above, ranked = (
            self.labelled_prefix(floor_percent),
            self.labelled_prefix() & (rows.floor_percent >= 0),
        )
        effects = {}
        for choice in np.unique(cells.choice[cells.floor_percent >= 0]).tolist():
            mine, results = rows.choice == choice, cells.results * (cells.choice == choice)
            accepted = int(results[cells.floor_percent >= floor_percent].sum())
            effects[str(self.labelled_set.survey.names[choice])] = FloorEffect(
                accepted,
                int(results[cells.floor_percent >= 0].sum()) - accepted,
                count_labels(self.labelled_set, mine & above),
                count_labels(self.labelled_set, mine & ranked & (rows.floor_percent < floor_percent)),
                rows.count(mine & ranked & ~rows.wrong),
            )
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
            f"It would send {percent(1 - kept / results[0])} of results to review."
        )


@dataclass(frozen=True)
class Recommendation:
    calibration: Calibration
    curves: FloorCurves
