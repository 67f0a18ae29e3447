"""Tests a floor against the labels on the answers that it accepts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC
from typing import NamedTuple

import numpy as np

from closecall.model.classifiers import Floor
from closecall.model.floors import LabelCounts
from closecall.model.samples import FrozenScope, GradingTarget, Scope, ScopeSummary
from closecall.model.values import percent, period
from closecall.stats.floors import percent_at
from closecall.stats.intervals import LEVEL, Counts, Flags, chance_of_at_least
from closecall.stats.running import drift
from closecall.store.engine.sql import Store
from closecall.store.floors.records import agreement_checks
from closecall.store.samples.stored import find_sample
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import FEWEST_LABELS, LabelledSetChooser
from closecall.workflows.proofs.labelled_sets import LabelledSet, by_label
from closecall.workflows.proofs.periods import labels_by_period

# Labels keep coming and are looked at again and again, so a break takes ten times the evidence that a doubt does.
DOUBT_LEVEL, BREAK_LEVEL = LEVEL, 0.005
# Fewer labels than this on some traffic do not count as having checked it.
FEWEST_FOR_A_CHECK = 10
_NEWEST = 12


class Finding(NamedTuple):
    """What one set of labels says about a floor, or about one label's floor."""

    label: str | None
    counts: LabelCounts
    p_value: float  # The chance of this many mistakes from a floor that meets its target.
    source: LabelledSet  # The traffic that the labels were drawn from.
    traces: Counts
    is_wrong: Flags
    scope: ScopeSummary | None = None  # None for the watch's periods taken together.
    watched: str = ""  # Those periods, in words.

    def in_words(self, floor: Floor) -> str:
        labelled, wrong, _ = self.counts
        answers = "accepted results" if self.label is None else f"accepted results of {self.label}"
        fault = f"differ from {floor.agrees_with}" if floor.agrees_with else "are wrong"
        return f"{wrong:,} of {labelled:,} {answers} {fault} ({percent(wrong / labelled)})"

    @property
    def described(self) -> str:
        return self.scope.text if self.scope else self.watched


def floor_percents(floor: Floor) -> dict[str | None, int]:
    """Return each label's floor in hundredths, or the one floor under None. Labels that have none are left out."""
    if not floor.by_label:
        return {None: percent_at(floor.value)}
    return {label: percent_at(own) for label, own in floor.by_label.items() if own is not None}


@dataclass(frozen=True)
class FloorRecheck:
    """Everything that the labels in some traffic say about a floor."""

    store: Store
    floor: Floor
    target: float
    grading: GradingTarget
    traffic: FrozenScope

    def findings(self, also: list[FrozenScope], watched: FrozenScope) -> list[Finding]:
        """Test every sample and fully labelled set, the prefixes of the scopes in `also`, and the watch."""
        chooser = self._chooser()
        prefixes = [
            self._prefix_of(bounds.within(chooser.asked).but(draws=bounds.draws or chooser.asked.draws))
            for bounds in also
        ]
        sets = [*self._planned_sets(chooser), *(one for one in prefixes if not _is_mostly_picked(one))]
        found = [finding for one in sets if one.population for finding in self._test(one)]
        return found + list(self._watch(chooser.asked.within(watched)))

    def confirmation(self) -> Finding | None:
        """Return labels that prove the floor again for this traffic, if there are any."""
        chooser, percents = self._chooser(), floor_percents(self.floor)
        for candidate in [*self._planned_sets(chooser), self._prefix_of(chooser.asked)]:
            if not candidate.population or _is_mostly_picked(candidate):
                continue
            parts = by_label(candidate, 1 / len(percents)) if self.floor.by_label else {}
            tested = [
                (candidate if label is None else parts.get(label), at) for label, at in percents.items()
            ]
            used = candidate.prefix_above(max(percents.values()))
            if (
                all(part and floor_tests.passes_at(part, at, self.target) for part, at in tested)
                and not chooser.covers_too_little(candidate)
                and not chooser.predates_edit(candidate, used)
            ):
                return max(self._test(candidate), key=lambda finding: finding.counts.labelled)
        return None

    def _chooser(self) -> LabelledSetChooser:
        return LabelledSetChooser(self.store, self.grading, self.traffic)

    def _prefix_of(self, bounds: FrozenScope) -> LabelledSet:
        return LabelledSet(self.store, self.grading, bounds, "added")

    def _planned_sets(self, chooser: LabelledSetChooser) -> list[LabelledSet]:
        if self.grading.referee:
            checks = agreement_checks(self.store, self.grading)[-_NEWEST:]
            return [self._prefix_of(bounds.within(chooser.asked)) for bounds in reversed(checks)]
        # A sample of one slice may have been started because that slice looked bad.
        wide = [
            one
            for one in chooser.candidates
            if all(scope in self.traffic.filters or not scope.metadata for scope in one.bounds.filters)
        ]
        # Each fully labelled file is tested alone too, so that good ones around it cannot hide a bad one.
        files = [one for one in chooser.complete_parts if one.units >= FEWEST_LABELS] if wide else []
        alone = (chooser.asked.but(only=chooser.parts_of([one]), complete=True) for one in files[-_NEWEST:])
        known = [one.bounds for one in wide]
        return wide + [
            LabelledSet(self.store, self.grading, one, "exact") for one in alone if one not in known
        ]

    def _test(self, planned: LabelledSet) -> Iterator[Finding]:
        """Read the prefix as far as it now goes, so that more labels on the same traffic can lift a doubt."""
        source, percents = replace(planned, planned="added", end_rank=1), floor_percents(self.floor)
        rows, names = source.rows, source.survey.names
        for label, floor_percent in percents.items():
            used = _longest_prefix(source, floor_percent)
            # With no sample behind them, a few labels may be on examples that someone chose to send in.
            is_planned = source.sample or source.bounds.complete or self.grading.referee
            is_few = not is_planned and rows.count(used) < FEWEST_LABELS
            if is_few and rows.count(used) < FEWEST_FOR_A_CHECK:
                continue
            if label is not None:
                used &= np.isin(rows.choice, [choice for choice, name in names.items() if name == label])
            counts = floor_tests.count_labels(source, used)
            if counts.labelled:
                # Copies of one text are one piece of evidence.
                once = floor_tests.count_labels(source, used & rows.first)
                chance = max(self._p_value(counts), self._p_value(once), BREAK_LEVEL * is_few)
                known = used & ~rows.unresolved & (rows.trace > 0)
                yield Finding(
                    label,
                    counts,
                    chance,
                    source,
                    rows.trace[known],
                    rows.wrong[known],
                    source.summarise(used),
                )

    def _p_value(self, counts: LabelCounts) -> float:
        """Unresolved traces count as right here, so they never break a floor. Floors by label share the level."""
        chance = chance_of_at_least(counts.wrong, counts.labelled + counts.unresolved, self.target)
        return chance * len(floor_percents(self.floor))

    def _watch(self, traffic: FrozenScope) -> Iterator[Finding]:
        """Test the fixed-size samples together in time order, and alone each one that looks bad."""
        if self.grading.referee:
            return
        grading, percents = self.grading.as_accepted(), floor_percents(self.floor)
        periods = labels_by_period(self.store, grading, traffic, self.floor.value).kept_once()
        for label in percents:
            ids = [one for one, name in self.floor.label_ids.items() if name == label]
            own = periods if label is None else periods.where(np.isin(periods.choice, ids))
            for sample in np.unique(own.sample).tolist():
                if self._p_value(own.where(own.sample == sample).counts) < DOUBT_LEVEL:
                    stored = find_sample(self.store, sample)
                    alone = replace(self._prefix_of(stored.bounds.within(traffic)), sample=stored)
                    yield from (found for found in self._test(alone) if found.label == label)
            known = own.where(~own.unresolved)
            if not len(known.trace):
                continue
            alarm = drift(known.wrong, self.target, len(percents))
            shown = known.where(slice(alarm[0], alarm[1] + 1)) if alarm else own
            # An alarm that starts within the first sample's first week cannot tell that the trouble began later.
            began_later = alarm and (
                shown.sample[0] != known.sample[0] or shown.time[0] - known.time[0] > np.timedelta64(7, "D")
            )
            since = Scope(since=shown.time[0].item().replace(tzinfo=UTC)) if began_later else None
            source = self._prefix_of(traffic.within(FrozenScope.of(since)))
            words = f"the traffic {period(shown.time[0].item(), shown.time[-1].item())}, checked at random"
            yield Finding(
                label, shown.counts, 0 if alarm else 1, source, shown.trace, shown.wrong, None, words
            )


def _longest_prefix(source: LabelledSet, floor_percent: int) -> Flags:
    """Return the labelled prefix at this floor, or at a higher one if that holds twice as many labels.

    A sample with a goal labels the surest answers first. If even those miss the target, the floor does.
    """
    own = source.prefix_above(floor_percent)
    higher = [rung for rung in floor_tests.ladder_of(source, LEVEL).rungs if rung > floor_percent]
    longest = max((source.prefix_above(rung) for rung in higher), key=source.rows.count, default=own)
    return longest if source.rows.count(longest) > 2 * source.rows.count(own) else own


def _is_mostly_picked(source: LabelledSet) -> bool:
    given = ~source.rows.unlabelled
    return source.sample is None and 2 * source.rows.count(given & source.rows.picked) > source.rows.count(
        given
    )
