"""Chooses the sample, or fully labelled set, that answers a question about some results."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from closecall.model.errors import InputError, NotFoundError, Remedy
from closecall.model.samples import (
    COMPLETE_SHARE,
    CONFIDENCE,
    IMPORTED_SHARE,
    DatasetsAndBatches,
    FrozenScope,
    GradingTarget,
    Scope,
    ScopeSummary,
    StoredSample,
)
from closecall.model.values import counted, dollars, exact_percent
from closecall.stats.intervals import Flags
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.labels import new_options
from closecall.store.compare.counts import count_picked
from closecall.store.compare.label_maps import label_map
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import mean_cost, resolved_models
from closecall.store.samples.stored import edited_at, find_sample, list_samples
from closecall.store.samples.surveys import (
    Batch,
    count_units,
    freeze,
    labelled_batches,
    labels_by_sample,
    last_labels,
)
from closecall.workflows.proofs.labelled_sets import LabelledSet

# Fewer labels than this are no estimate, unless their number was fixed in advance.
FEWEST_LABELS = 30
# Labels that an edit could have been fitted to spoil an estimate when they are more of it than this.
_FITTED_SHARE = 0.1
_NEWEST = 12
RANDOM_RUN = 300  # The traces to ask a classifier about, when its answers so far were picked.


class ChosenSets(NamedTuple):
    usable: list[LabelledSet]  # The sets that can answer, newest first.
    partial: LabelledSet | None  # The newest that was passed over because it covers too little.
    fitted: LabelledSet | None  # The newest that was passed over because its labels predate an edit.


def version_grading(
    store: Store, ref: str, bounds: FrozenScope, model: str | None = None
) -> tuple[GradingTarget, list[str | None]]:
    """Return what to grade for one version, and every model that answered for it.

    Answers from different models are never pooled. The default model is the one that answered last.
    """
    version = find_version(store, ref)
    models = resolved_models(store, version, bounds)
    if model is not None and model not in models:
        known = ", ".join(name for name in models if name) or "none that is named"
        raise NotFoundError(f"{version.ref} has no answer from {model}. Its models are: {known}.")
    return GradingTarget(
        question=version.question, version=version, model=model or next(iter(models), None)
    ), models


def pair_grading(store: Store, a: str, b: str, mapping: dict[str, str] | None = None) -> GradingTarget:
    """Return what to grade when two versions are compared trace by trace."""
    first = find_version(store, a)
    return GradingTarget(
        question=first.question, version=first, other=find_version(store, b), mapping=mapping
    )


def sample_grading(store: Store, sample: StoredSample) -> GradingTarget:
    """Return what a sample was started to grade."""
    version, other = (ref and find_version(store, ref) for ref in (sample.classifier, sample.other))
    return GradingTarget(
        question=sample.question, version=version or None, other=other or None, model=sample.model
    )


def with_gaps(store: Store, grading: GradingTarget, sample: StoredSample) -> FrozenScope:
    """Return a sample's scope. If it is closed, or a sheet nearly filled it, earlier blanks are unresolved."""
    (given, together), size = labels_by_sample(store).get(sample.id, (0, 0)), sample.size or math.inf
    if not 0 < given < size or not (sample.closed_at or together >= IMPORTED_SHARE * size):
        return sample.bounds
    # What a goal or a comparison never asked for is no blank.
    is_own = {version.ref for version in grading.versions} == {sample.classifier, sample.other} - {None}
    if (not is_own and (sample.size is None or sample.other)) or (
        grading.accepted_only and sample.kind == "floor"
    ):
        return sample.bounds
    return sample.bounds.but(gaps=last_labels(store, grading, sample))


class LabelledSetChooser:
    """Holds every labelled set that could speak for the results in `asked`, and chooses among them.

    With `sample`, only that sample speaks. With `not_fitted`, labels that came before an edit count as any others do.
    `share` is the part of the allowed chance of error that each set is tested at.
    """

    def __init__(
        self,
        store: Store,
        grading: GradingTarget,
        asked: FrozenScope,
        sample: int | None = None,
        not_fitted: bool = False,
        share: float = 1,
    ) -> None:
        self._not_fitted, self._share = not_fitted, share
        self.store, self.grading = store, grading
        self.asked = freeze(store, grading, asked)
        # The prefix of the whole scope is a last resort, as when labels came from another database.
        self.whole = LabelledSet(store, grading, self.asked, "added", share=share)
        self.named = None if sample is None else self.set_of(self._named(sample))

    @cached_property
    def samples(self) -> list[StoredSample]:
        """The latest samples that apply, oldest first. A watch's small samples are left to the watch."""
        after = self.asked.stored_after
        return [
            sample
            for sample in list_samples(self.store, self.grading.questions)
            if sample.every is None and self._serves(sample) and (after is None or sample.created_at > after)
        ][-_NEWEST:]

    @cached_property
    def candidates(self) -> list[LabelledSet]:
        """The samples and fully labelled sets that apply, newest first."""
        if self.named:
            return [self.named]
        if self.whole.rows.unlabelled.all():
            return []
        dated = [*((sample.created_at, self.set_of(sample)) for sample in self.samples), *self._complete]
        return [labelled_set for _, labelled_set in sorted(dated, key=lambda pair: pair[0])][::-1]

    def choose(
        self, prefix_of: Callable[[LabelledSet], Flags], fewest: int = 1, most: int = 1, proof: bool = False
    ) -> ChosenSets:
        """Return up to `most` sets that have at least `fewest` labels and cover enough of the results.

        `prefix_of` gives the rows that the question needs. A `proof` may not rest on labels that predate an edit.
        """
        usable: list[LabelledSet] = []
        partial = fitted = None
        for labelled_set in [*self.candidates, *([] if self.named else [self.whole])]:
            if len(usable) == most or (usable and labelled_set is self.whole):
                break
            prefix = prefix_of(labelled_set) if labelled_set.population else None
            if prefix is None or not self._is_enough(labelled_set, prefix, fewest):
                continue
            if self.covers_too_little(labelled_set):
                partial = partial or labelled_set
            elif proof and self.predates_edit(labelled_set, prefix):
                fitted = fitted or labelled_set
            elif not (usable and _is_overtaken(labelled_set, prefix, usable[0], prefix_of(usable[0]))):
                usable.append(labelled_set)
        return ChosenSets(usable, partial, fitted)

    def uncovered(self, labelled_set: LabelledSet | None) -> int:
        """Return how many of the results asked about lie outside this set."""
        return self.whole.population - (labelled_set.population if labelled_set else 0)

    def covers_too_little(self, labelled_set: LabelledSet) -> bool:
        """Whether the set omits more results than it covers, ignoring those that are merely older."""
        rest = self.uncovered(labelled_set)
        return (
            not self.named
            and rest > labelled_set.population
            and rest - self._older(labelled_set) > labelled_set.population
        )

    @cached_property
    def edited(self) -> dict[str, datetime]:
        """When each version's wording was last edited, by KEY@2."""
        versions = [] if self._not_fitted else self.grading.versions
        return {v.ref: moment for v in versions if (moment := edited_at(self.store, v))}

    def predates_edit(self, labelled_set: LabelledSet, prefix: Flags) -> bool:
        """Whether enough of these labels came before an edit that the edit could have been fitted to them."""
        # A sample that was started for an edited version began past the labels that came before it.
        sample = labelled_set.sample
        own = (sample.classifier, sample.other) if sample and not sample.relabels else ()
        edits = [moment.timestamp() for ref, moment in self.edited.items() if ref not in own]
        rows = labelled_set.rows
        return bool(edits) and rows.count(prefix & (rows.given_at < max(edits))) > _FITTED_SHARE * rows.count(
            prefix
        )

    def _is_enough(self, labelled_set: LabelledSet, prefix: Flags, fewest: int) -> bool:
        """Whether the prefix is long enough. With no sample behind it, most of it must not be hand-picked."""
        rows = labelled_set.rows
        labelled = rows.count(prefix & ~rows.unresolved)
        if labelled_set is self.whole:
            return labelled >= FEWEST_LABELS and 2 * rows.count(prefix & rows.picked) < labelled
        return labelled >= (1 if labelled_set.is_fixed else fewest)

    def _older(self, labelled_set: LabelledSet) -> int:
        """Count the results that are like this set's, but came before them."""
        bounds, found = labelled_set.bounds, labelled_set.survey
        alike = self.asked.but(
            filters=[*self.asked.filters, *(Scope(**vars(s) | {"since": None}) for s in bounds.filters)]
        )
        if bounds.only or bounds.pool:
            alike = alike.but(only=DatasetsAndBatches(datasets=found.datasets))
        first = found.since if found.timed else None
        since = max((scope.since for scope in bounds.filters if scope.since), default=None)
        if not (first or since or bounds.stored_after):
            return 0
        return count_units(self.store, self.grading, alike, first, since, bounds.stored_after)

    def set_of(self, sample: StoredSample) -> LabelledSet:
        """Return a sample's labelled set, narrowed to the results asked about."""
        bounds = with_gaps(self.store, self.grading, sample).within(self.asked)
        return LabelledSet(
            self.store, self.grading, bounds, sample.test, sample.end_rank, sample, share=self._share
        )

    def _named(self, sample_id: int) -> StoredSample:
        sample = find_sample(self.store, sample_id)
        listing = Remedy("To list the samples", command="samples")
        if sample.kind == "watch":
            raise InputError(
                f"Sample {sample_id} is a watch. Name the sample of one of its periods.", listing
            )
        if sample.question not in ("", *self.grading.questions) or not self._serves(sample):
            raise InputError(f"Sample {sample_id} was drawn for another question or comparison.", listing)
        return sample

    def _serves(self, sample: StoredSample) -> bool:
        """Whether the sample applies. A draw from two versions' disagreements is random among those alone."""
        if sample.other is None or sample.bounds.pool is None:
            return True
        grading = self.grading
        if {version.ref for version in grading.versions} != {sample.classifier, sample.other}:
            return False
        mapping = label_map(self.store, *grading.versions) if grading.mapping is None else grading.mapping
        return sample.mapping.items() <= mapping.items()

    @cached_property
    def complete_parts(self) -> list[Batch]:
        """The batches that are fully labelled: all of them, whole datasets, or traces that were stored together."""
        batches = labelled_batches(self.store, self.grading, self.asked)
        if _is_complete(batches):
            return batches
        datasets, together = defaultdict(list), defaultdict(list)
        for batch in batches:
            datasets[batch.dataset].append(batch)
        whole = [batch for group in datasets.values() if _is_complete(group) for batch in group]
        for batch in batches:
            if batch.added and not _is_complete(datasets[batch.dataset]):
                together[batch.added].append(batch)
        large = (group for group in together.values() if sum(batch.units for batch in group) >= FEWEST_LABELS)
        return whole + [batch for group in large if _is_complete(group) for batch in group]

    def parts_of(self, batches: list[Batch]) -> DatasetsAndBatches | None:
        """Name these batches for a scope, or return None if they are everything that was asked about."""
        if sum(batch.units for batch in batches) == self.whole.population:
            return None
        sizes: dict[str, int] = defaultdict(int)
        for batch in batches:
            sizes[batch.dataset] += batch.units
        whole = [name for name, size in sizes.items() if size == self.whole.survey.sizes[name]]
        return DatasetsAndBatches(
            datasets=whole, batches=sorted({b.added for b in batches if b.added and b.dataset not in whole})
        )

    @cached_property
    def _complete(self) -> list[tuple[datetime, LabelledSet]]:
        """The fully labelled results as one dated set, with the largest and latest round of labels as sets too."""
        rounds = defaultdict(list)
        for batch in self.complete_parts:
            if batch.given_at:
                rounds[batch.given_at].append(batch)
        if not rounds:
            return []
        latest, largest = max(rounds), max(rounds, key=lambda at: sum(batch.units for batch in rounds[at]))
        alone = [
            (at, rounds[at])
            for at in sorted({largest, latest})
            if len(rounds) > 1 and _is_complete(rounds[at])
        ]
        return [
            (
                at,
                LabelledSet(
                    self.store,
                    self.grading,
                    self.asked.but(only=self.parts_of(part), complete=True),
                    "exact",
                    share=self._share,
                ),
            )
            for at, part in [*alone, (latest, self.complete_parts)]
        ]


def _is_overtaken(older: LabelledSet, prefix: Flags, newest: LabelledSet, newest_prefix: Flags) -> bool:
    """Whether an older set gives way to one with more labels on more traffic. An exact proof never does."""
    has_fewer = older.rows.count(prefix) < newest.rows.count(newest_prefix)
    return older.test != "exact" and older.population < newest.population and has_fewer


def _is_complete(batches: list[Batch]) -> bool:
    """Whether these batches are fully labelled. Traces that were hand-picked are no scope of their own."""
    labelled, needed = sum(batch.labelled for batch in batches), sum(batch.needed for batch in batches)
    came_labelled = all(batch.labelled - batch.sampled >= IMPORTED_SHARE * batch.needed for batch in batches)
    is_full = labelled >= COMPLETE_SHARE * needed or came_labelled
    return is_full and 2 * sum(batch.picked for batch in batches) < labelled


def scope_sentence(scope_summary: ScopeSummary, uncovered: int = 0) -> str:
    results, _, labels = scope_summary.text.rpartition(", based on ")
    rest = f" It does not cover the other {uncovered:,}, which may differ." if uncovered else ""
    return f"Based on {labels}, for {results}.{rest}"


def unused_label_notes(labels: int) -> list[str]:
    if not labels:
        return []
    return [
        f"{counted(labels, 'other label is', 'other labels are')} not part of the same random sample, and so not "
        "in this estimate. Improve can still learn from such labels."
    ]


def confidence_notes(confidence: float | None) -> list[str]:
    """Say why a proof has less than the usual confidence, if it has."""
    if confidence != CONFIDENCE["added"]:
        return []
    return [
        f"The proof is a little less sure than usual: {exact_percent(confidence)} confidence, "
        f"not {exact_percent(CONFIDENCE['exact'])}, because its labels did not come from one finished sample."
    ]


def holes_note(holes: int, gain: str | None = None, ids: Sequence[str] = ()) -> str:
    """Say how many traces are unresolved, and which. `gain` is what labelling them could achieve."""
    named = f" ({', '.join(ids[:5])}{', …' * (holes > len(ids[:5]))})" if ids else ""
    found = f"{counted(holes, 'trace was', 'traces were')} skipped, left blank or disputed{named}"
    if gain is None:
        return f"{found}, which counts against a proof."
    return f"{found}. Label {'it' if holes == 1 else f'these {holes:,}'} to {gain}."


def fitted_reason(chooser: LabelledSetChooser) -> str:
    return (
        f"{' and '.join(chooser.edited)} was written after you saw these labels, so it may look better on them "
        "than it is. Label new traces to check, or say that the labels played no part in the edit."
    )


def picked_notes(chooser: LabelledSetChooser) -> list[str]:
    """Say which answers are left out because another answer chose their traces, and what typical ones would cost."""
    notes = []
    for version in chooser.grading.versions:
        if picked := count_picked(chooser.store, version, chooser.asked):
            cost = mean_cost(chooser.store, version)
            offer = f" Run {version.key} on a random sample of {RANDOM_RUN} traces"
            offer += f" (at most about {dollars(RANDOM_RUN * cost)})." if cost else "."
            notes.append(
                f"{counted(picked, 'answer')} of {version.key} {'is' if picked == 1 else 'are'} left out, since "
                "another classifier's confidence chose which traces it was asked about."
                + offer
                * (chooser.whole.population < RANDOM_RUN / 2)
            )
    return notes


def older_gold_notes(chooser: LabelledSetChooser) -> list[str]:
    """Say which gold labels are asked for again, because an option did not exist when they were given."""
    grading = chooser.grading
    return [
        f"{counted(option.asked_again, 'gold label was', 'gold labels were')} given before the option "
        f"{option.label} existed, and must be given again."
        for question in grading.questions
        for option in new_options(chooser.store, question)
        if option.asked_again and any(option.label in version.labels for version in grading.versions)
    ]
