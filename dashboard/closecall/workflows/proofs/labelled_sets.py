"""A frozen scope with its labels in random order, from which every estimate reads its labelled prefix."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from closecall.model.definitions import listed
from closecall.model.samples import (
    CONFIDENCE,
    LEVELS,
    FrozenScope,
    GradingTarget,
    ScopePrefix,
    ScopeSummary,
    StoredSample,
    Test,
)
from closecall.model.values import counted, period
from closecall.stats.floors import GRID, at_or_above
from closecall.stats.intervals import Counts, Flags, Reals
from closecall.stats.running import Order
from closecall.store.data.traces import trace_ids
from closecall.store.engine.sql import Store
from closecall.store.improve import learnings
from closecall.store.samples.surveys import Survey, survey

# A fully labelled scope was fixed in advance if one import gave this share of its labels.
# The rest are corrections.
_ONE_IMPORT = 0.95


@dataclass(frozen=True)
class LabelColumns:
    """The scope's labelled results and its next unlabelled ones, in rank order, as one array for each column."""

    trace: Counts  # The trace's key, or -1 for a row that only counts or marks a gap.
    rank: Reals
    choice: Counts
    floor_percent: Counts  # The highest floor that the answer meets, or -1 with no confidence.
    other_floor_percent: Counts  # The same for the second of two versions.
    needed: Flags  # False where two versions agree, since a label there cannot tell them apart.
    unlabelled: Flags
    gold: Counts
    unresolved: Flags  # Skipped, left blank or in dispute.
    wrong: Flags
    other_wrong: Flags
    reviewer: NDArray[Any]
    given_at: Reals
    sample: Counts
    picked: Flags  # The user said that someone chose this trace for labelling.
    first: Flags  # No earlier row has the same text.
    weight: Counts  # How many results the row stands for.

    def count(self, which: Flags) -> int:
        return int(self.weight[which].sum())


@dataclass(frozen=True)
class ResultColumns:
    """How many results the scope holds, for each chosen label and each confidence."""

    choice: Counts
    floor_percent: Counts
    other_floor_percent: Counts
    needed: Flags
    results: Counts


def _columns(table: Any) -> dict[str, Any]:
    return {name: table[name].to_numpy() for name in table.schema.names}


def by_floor(floor_percents: Counts, weights: Counts) -> Counts:
    """Return how much of the weight each floor from 0 to 1 keeps, in hundredths."""
    return at_or_above(
        np.bincount(floor_percents[floor_percents >= 0], weights[floor_percents >= 0], len(GRID)).astype(
            np.int64
        )
    )


@dataclass(frozen=True, eq=False)
class LabelledSet:
    """One frozen scope and the labels given in it. The store is read on first use."""

    store: Store
    grading: GradingTarget
    bounds: FrozenScope
    planned: Test  # The test that was chosen when the sample started.
    end_rank: float = 1  # Where the labels end that were fixed in advance.
    sample: StoredSample | None = None
    ahead: int = 1  # How many unlabelled traces to list, for handing out.
    share: float = 1  # Its part of the allowed chance of error, where several claims must hold together.

    @cached_property
    def survey(self) -> Survey:
        climbs = self.grading.referee is not None or (self.sample is not None and self.sample.kind == "floor")
        by_floor_percent = self.ahead == 1 or climbs
        return survey(self.store, self.grading, self.bounds, self.ahead, by_floor_percent)

    @cached_property
    def rows(self) -> LabelColumns:
        return LabelColumns(**_columns(self.survey.rows))

    @cached_property
    def cells(self) -> ResultColumns:
        return ResultColumns(**_columns(self.survey.cells))

    @property
    def population(self) -> int:
        return int(self.cells.results.sum())

    @cached_property
    def results(self) -> Counts:
        """How many results each floor keeps."""
        return by_floor(self.cells.floor_percent, self.cells.results)

    @cached_property
    def test(self) -> Test:
        """The test that is valid for these labels, given how they were gathered."""
        rows = self.rows
        if self.bounds.complete:
            given = rows.needed & ~rows.unlabelled
            imports = np.bincount(np.unique(rows.given_at[given], return_inverse=True)[1], rows.weight[given])
            return "exact" if imports.max(initial=0) >= _ONE_IMPORT * imports.sum() else "added"
        unfinished = (rows.unlabelled & rows.needed & (rows.rank < self.end_rank)).any()
        return "added" if self.planned == "exact" and unfinished else self.planned

    @property
    def is_fixed(self) -> bool:
        """Whether the number of labels was fixed in advance, and all of them have been given."""
        rows = self.rows
        sized = self.sample is not None and self.sample.size is not None
        return self.bounds.complete or (sized and not (rows.unlabelled & (rows.rank < self.end_rank)).any())

    @cached_property
    def tries(self) -> int:
        """How many versions have been learned from any of these labels, if a learned version is being graded."""
        if not any(version.uses_folds for version in self.grading.versions):
            return 0
        first_label = self.rows.given_at[self.rows.given_at > 0].min(initial=np.inf)
        made = learnings(self.store, self.grading.question)
        return max(sum(one.created_at.timestamp() > first_label for one in made), 1)

    @property
    def level(self) -> float:
        """The chance of error that a test may take. Folds lean on each other, so a learned version gets half."""
        return LEVELS[self.test] * self.share / (2 * self.tries or 1)

    @property
    def confidence(self) -> float:
        return CONFIDENCE[self.test]

    def end(self, among: Flags | bool = True) -> float:
        """Return the rank of the first unlabelled trace among these rows, where their labelled prefix ends."""
        limit = min(self.survey.horizon, self.end_rank if self.test == "exact" else 1)
        return float(self.rows.rank[self.rows.unlabelled & among].min(initial=limit))

    def labelled_prefix(self, among: Flags | bool = True) -> Flags:
        """Return the rows before the first unlabelled trace in the random order, unresolved ones included."""
        rows = self.rows
        return ~rows.unlabelled & among & (rows.rank < self.end(among))

    def prefix_above(self, floor_percent: int) -> Flags:
        """Return the labelled prefix of the results that this floor accepts."""
        return self.labelled_prefix(self.rows.floor_percent >= floor_percent)

    @cached_property
    def order(self) -> Order:
        """The rows in the form that the running test takes."""
        rows, size = self.rows, int(np.searchsorted(self.rows.rank, self.survey.cut))
        return Order(
            rows.floor_percent[:size],
            rows.unlabelled[:size],
            rows.wrong[:size],
            rows.unresolved[:size],
            rows.first[:size],
        )

    @property
    def results_by_label(self) -> Counter[str]:
        return self.by_choice(self.cells.choice, self.cells.results)

    def by_choice(self, labels: Counts, weights: Counts) -> Counter[str]:
        """Add up the weights by the name of each row's label."""
        distinct, at = np.unique(labels, return_inverse=True)
        sums = zip(distinct.tolist(), np.bincount(at, weights).tolist(), strict=True)
        return Counter({str(self.survey.names[label]): int(total) for label, total in sums})

    @property
    def last_label_at(self) -> datetime:
        return datetime.fromtimestamp(self.rows.given_at.max(initial=0), UTC)

    def as_proof(self) -> ScopePrefix:
        return ScopePrefix(
            bounds=self.bounds,
            test=self.planned,
            end_rank=self.end_rank,
            population=self.population,
            share=self.level / LEVELS[self.test],
        )

    def summarise(self, used: Flags) -> ScopeSummary:
        """Describe the scope, and who gave the labels in the rows `used`."""
        rows, found = self.rows, self.survey
        by: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        labelled = used & ~rows.unresolved
        for name, weight in zip(
            rows.reviewer[labelled].tolist(), rows.weight[labelled].tolist(), strict=True
        ):
            by[spellings.setdefault(name.lower(), name or "imported")] += weight
        holes = rows.trace[used & rows.unresolved][:20].tolist()
        metadata = {key: value for scope in self.bounds.filters for key, value in scope.metadata.items()}
        return ScopeSummary(
            text=f"{self._extent(metadata)}, based on {_whose(by, self._noun)}{self._source(labelled)}",
            sample=self.sample and self.sample.id,
            datasets=found.datasets,
            since=found.since,
            until=found.until,
            metadata=metadata,
            results=self.population,
            labels=by.total(),
            labelled_by=dict(by.most_common()),
            holes=rows.count(used & rows.unresolved),
            hole_ids=trace_ids(self.store, holes) if holes else [],
        )

    def _extent(self, metadata: dict[str, str]) -> str:
        found, bounds = self.survey, self.bounds
        noun = "result" if len(self.grading.versions) == 1 else "trace"
        how_many = f"the {counted(self.population, noun)}"
        if bounds.stored_after and not (bounds.only and bounds.only.batches):
            how_many = f"{self.population:,} of the {noun}s"  # Others from the same days may be left out.
        words = [f"{how_many} in {listed(found.datasets, 3)}"]
        if metadata:
            words.append("with " + " and ".join(f"{key} = {value}" for key, value in metadata.items()))
        if found.since and found.until:
            words.append(("" if found.timed else "added ") + period(found.since, found.until))
        if len(bounds.asked_of) > 1:
            words.append(f"on traces that all {len(bounds.asked_of)} classifiers were asked about")
        if bounds.only and bounds.only.batches:
            words.append("that are fully labelled")
        return " ".join(words)

    @property
    def _noun(self) -> str:
        is_drawn_here = not self.bounds.complete and not (self.sample and self.sample.kind == "draw")
        return "random label" if is_drawn_here and not self.grading.referee else "label"

    def _source(self, labelled: Flags) -> str:
        if self.sample is None:
            return ""
        if self.sample.kind == "draw":
            return " that you said were drawn at random"
        # A sample reuses the labels that were there, so it may have few of its own.
        is_mostly_own = 2 * self.rows.count(
            labelled & (self.rows.sample == self.sample.id)
        ) >= self.rows.count(labelled)
        return f" (sample {self.sample.id}{'' if is_mostly_own else ', which reuses other labels'})"


@dataclass(frozen=True, eq=False, kw_only=True)
class OneLabelSet(LabelledSet):
    """The answers in a labelled set that chose one label.

    An unlabelled row does not say which label it chose, so it ends the prefix of every label.
    """

    whole: LabelledSet
    choice: int

    @cached_property
    def survey(self) -> Survey:
        found, rows = self.whole.survey, self.whole.rows
        own = {
            "cells": found.cells.filter(self.whole.cells.choice == self.choice),
            "rows": found.rows.filter((rows.choice == self.choice) | rows.unlabelled),
        }
        return found.model_copy(update=own)

    @cached_property
    def test(self) -> Test:
        return self.whole.test

    @cached_property
    def tries(self) -> int:
        return self.whole.tries


def by_label(labelled_set: LabelledSet, share: float = 1) -> dict[str, OneLabelSet]:
    """Split a labelled set by chosen label. Each part is tested at `share` of the level."""
    fields = (
        labelled_set.store,
        labelled_set.grading,
        labelled_set.bounds,
        labelled_set.planned,
        labelled_set.end_rank,
        labelled_set.sample,
    )
    return {
        str(labelled_set.survey.names[choice]): OneLabelSet(
            *fields, share=share, whole=labelled_set, choice=choice
        )
        for choice in np.unique(labelled_set.cells.choice[labelled_set.cells.floor_percent >= 0]).tolist()
    }


def _whose(by: Counter[str], noun: str) -> str:
    reviewers = [name for name, _ in by.most_common() if name != "imported"]
    if not reviewers:
        return counted(by.total(), noun.replace("label", "imported label"))
    imported = f" and {by['imported']:,} imported" if by["imported"] else ""
    return f"{counted(by.total() - by['imported'], noun)} from {listed(reviewers, 3)}{imported}"
