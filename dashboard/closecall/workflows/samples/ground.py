"""A frozen scope with the labels along its order: what an estimate stands on."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from closecall.model.definitions import listed
from closecall.model.samples import CONFIDENCE, LEVELS, Bounds, Covered, StoredSample, Subject, Test
from closecall.model.values import counted
from closecall.stats.floors import GRID, at_or_above
from closecall.stats.intervals import Counts, Flags, Reals
from closecall.stats.running import Order
from closecall.store.engine.sql import Store
from closecall.store.samples.surveys import Survey, survey

# A complete set was fixed in advance if one import gave this much of it. The rest are corrections.
_ONE_IMPORT = 0.95


@dataclass(frozen=True)
class Rows:
    """The columns of `Survey.rows`."""

    trace: Counts
    place: Reals
    choice: Counts
    step: Counts
    other_step: Counts
    needed: Flags
    open: Flags
    gold: Counts
    hole: Flags
    wrong: Flags
    other_wrong: Flags
    reviewer: NDArray[Any]
    given_at: Reals
    sample: Counts
    picked: Flags
    first: Flags
    weight: Counts

    def count(self, which: Flags) -> int:
        return int(self.weight[which].sum())


@dataclass(frozen=True)
class Cells:
    """The columns of `Survey.cells`."""

    choice: Counts
    step: Counts
    other_step: Counts
    needed: Flags
    results: Counts


def _columns(table: Any) -> dict[str, Any]:
    return {name: table[name].to_numpy() for name in table.schema.names}


def by_floor(steps: Counts, weights: Counts) -> Counts:
    """How much of the weight each floor of the grid keeps."""
    return at_or_above(np.bincount(steps[steps >= 0], weights[steps >= 0], len(GRID)).astype(np.int64))


@dataclass(frozen=True, eq=False)
class Ground:
    """It is read from the store when first used."""

    store: Store
    subject: Subject
    bounds: Bounds
    planned: Test
    through: float = 1  # Where the labels end that were fixed in advance.
    sample: StoredSample | None = None
    ahead: int = 1
    share: float = 1  # Of the level, where several claims must hold together.

    @cached_property
    def survey(self) -> Survey:
        climbs = self.subject.referee is not None or (self.sample is not None and self.sample.kind == "floor")
        by_step = self.ahead == 1 or climbs
        return survey(self.store, self.subject, self.bounds, self.ahead, by_step)

    @cached_property
    def rows(self) -> Rows:
        return Rows(**_columns(self.survey.rows))

    @cached_property
    def cells(self) -> Cells:
        return Cells(**_columns(self.survey.cells))

    @property
    def population(self) -> int:
        return int(self.cells.results.sum())

    @cached_property
    def results(self) -> Counts:
        """How many results each floor keeps."""
        return by_floor(self.cells.step, self.cells.results)

    @cached_property
    def test(self) -> Test:
        rows = self.rows
        if self.bounds.complete:
            given = rows.needed & ~rows.open
            imports = np.bincount(np.unique(rows.given_at[given], return_inverse=True)[1], rows.weight[given])
            return "exact" if imports.max(initial=0) >= _ONE_IMPORT * imports.sum() else "added"
        unfinished = (rows.open & rows.needed & (rows.place < self.through)).any()
        return "added" if self.planned == "exact" and unfinished else self.planned

    @property
    def is_fixed(self) -> bool:
        """It has all the labels that it was meant to have."""
        rows = self.rows
        sized = self.sample is not None and self.sample.size is not None
        return self.bounds.complete or (sized and not (rows.open & (rows.place < self.through)).any())

    @property
    def level(self) -> float:
        return LEVELS[self.test] * self.share

    @property
    def confidence(self) -> float:
        return CONFIDENCE[self.test]

    def end(self, among: Flags | bool = True) -> float:
        """Where the labelled start of these rows' units ends."""
        limit = min(self.survey.horizon, self.through if self.test == "exact" else 1)
        return float(self.rows.place[self.rows.open & among].min(initial=limit))

    def start(self, among: Flags | bool = True) -> Flags:
        """Those of these rows that are a random draw from their units, holes included."""
        rows = self.rows
        return ~rows.open & among & (rows.place < self.end(among))

    def above(self, step: int) -> Flags:
        return self.start(self.rows.step >= step)

    @cached_property
    def order(self) -> Order:
        rows, size = self.rows, int(np.searchsorted(self.rows.place, self.survey.cut))
        return Order(
            rows.step[:size], rows.open[:size], rows.wrong[:size], rows.hole[:size], rows.first[:size]
        )

    def by_choice(self, labels: Counts, weights: Counts) -> Counter[str]:
        """The weights added up by the label's name."""
        distinct, at = np.unique(labels, return_inverse=True)
        sums = zip(distinct.tolist(), np.bincount(at, weights).tolist(), strict=True)
        return Counter({str(self.survey.names[label]): int(total) for label, total in sums})

    def covered(self, used: Flags) -> Covered:
        """`used` are the rows that a statement rests on."""
        rows, found = self.rows, self.survey
        by: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        labelled = used & ~rows.hole
        for name, weight in zip(
            rows.reviewer[labelled].tolist(), rows.weight[labelled].tolist(), strict=True
        ):
            by[spellings.setdefault(name.lower(), name or "imported")] += weight
        metadata = {key: value for scope in self.bounds.filters for key, value in scope.metadata.items()}
        return Covered(
            text=f"{self._extent(metadata)}, by {_whose(by)}{self._source()}",
            sample=self.sample and self.sample.id,
            datasets=found.datasets,
            since=found.since,
            until=found.until,
            metadata=metadata,
            results=self.population,
            labels=by.total(),
            labelled_by=dict(by.most_common()),
            holes=rows.count(used & rows.hole),
        )

    def _extent(self, metadata: dict[str, str]) -> str:
        found, bounds = self.survey, self.bounds
        noun = "result" if len(self.subject.versions) == 1 else "trace"
        words = [f"the {counted(self.population, noun)} in {listed(found.datasets, 3)}"]
        if metadata:
            words.append("with " + " and ".join(f"{key} = {value}" for key, value in metadata.items()))
        if found.since and found.until:
            words.append(("" if found.timed else "stored ") + period(found.since, found.until))
        if bounds.only and bounds.only.batches:
            words.append("that are fully labelled")
        elif bounds.stored_after:
            words.append(f"that came after {bounds.stored_after:%Y-%m-%d %H:%M} UTC")
        return " ".join(words)

    def _source(self) -> str:
        if self.sample is None:
            return ""
        return (
            " that you said were drawn at random"
            if self.sample.kind == "draw"
            else f" (sample {self.sample.id})"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class OneLabel(Ground):
    """The answers of a ground that chose one label. An open unit may be of any, so it ends the start of each."""

    whole: Ground
    choice: int

    @cached_property
    def survey(self) -> Survey:
        found, rows = self.whole.survey, self.whole.rows
        own = {
            "cells": found.cells.filter(self.whole.cells.choice == self.choice),
            "rows": found.rows.filter((rows.choice == self.choice) | rows.open),
        }
        return found.model_copy(update=own)

    @cached_property
    def test(self) -> Test:
        return self.whole.test


def by_label(ground: Ground, share: float = 1) -> dict[str, OneLabel]:
    """For each label that was chosen with a confidence."""
    fields = ground.store, ground.subject, ground.bounds, ground.planned, ground.through, ground.sample
    return {
        str(ground.survey.names[choice]): OneLabel(*fields, share=share, whole=ground, choice=choice)
        for choice in np.unique(ground.cells.choice[ground.cells.step >= 0]).tolist()
    }


def period(first: datetime, last: datetime) -> str:
    return (
        f"on {last:%Y-%m-%d}" if first.date() == last.date() else f"from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
    )


def _whose(by: Counter[str]) -> str:
    reviewers = [name for name, _ in by.most_common() if name != "imported"]
    if not reviewers:
        return counted(by.total(), "imported label")
    imported = f" and {by['imported']:,} imported" if by["imported"] else ""
    return f"{counted(by.total() - by['imported'], 'label')} from {listed(reviewers, 3)}{imported}"
