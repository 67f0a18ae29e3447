"""Which sample, or fully labelled set, answers a question about some results."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from closecall.model.errors import InputError, NotFoundError, Remedy
from closecall.model.samples import COMPLETE_SHARE, Bounds, Parts, Scope, StoredSample, Subject
from closecall.stats.intervals import Flags
from closecall.store.classifiers.catalog import find_version
from closecall.store.compare.label_maps import label_map
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import resolved_models
from closecall.store.samples.stored import edited_at, find_sample, list_samples
from closecall.store.samples.surveys import Batch, count_units, freeze, labelled_batches
from closecall.workflows.samples.ground import Ground

# Fewer labels than this are no estimate, unless their number was fixed in advance.
FEWEST_LABELS = 30
# Labels that an edit could have been fitted to spoil an estimate when they are more of it than this.
_FITTED_SHARE = 0.1
_NEWEST = 12


class Choice(NamedTuple):
    grounds: list[Ground]  # Those that can answer, the newest first.
    partial: Ground | None  # The newest that was passed over because it covers too little.
    fitted: Ground | None  # The same, because its labels came before an edit.


def graded_subject(
    store: Store, ref: str, bounds: Bounds, model: str | None = None
) -> tuple[Subject, list[str | None]]:
    """Resolved models are never pooled. The default is the one that answered last. All are listed beside it."""
    version = find_version(store, ref)
    models = resolved_models(store, version, bounds)
    if model is not None and model not in models:
        known = ", ".join(name for name in models if name) or "none that is named"
        raise NotFoundError(f"{version.ref} has no answer from {model}. Its models are: {known}.")
    return Subject(
        question=version.question, version=version, model=model or next(iter(models), None)
    ), models


def paired_subject(store: Store, a: str, b: str, mapping: dict[str, str] | None = None) -> Subject:
    first = find_version(store, a)
    return Subject(question=first.question, version=first, other=find_version(store, b), mapping=mapping)


def own_subject(store: Store, sample: StoredSample) -> Subject:
    version, other = (ref and find_version(store, ref) for ref in (sample.classifier, sample.other))
    return Subject(question=sample.question, version=version or None, other=other or None, model=sample.model)


class Grounds:
    """Everything that could speak for the results in `asked`. With `sample`, only that one does."""

    def __init__(self, store: Store, subject: Subject, asked: Bounds, sample: int | None = None) -> None:
        self.store, self.subject = store, subject
        self.asked = freeze(store, subject, asked)
        # Its labelled start is a last resort, as when labels came from another database.
        self.whole = Ground(store, subject, self.asked, "added")
        self.picked = None if sample is None else self.of(self._named(sample))

    @cached_property
    def samples(self) -> list[StoredSample]:
        """The latest, oldest first. A watch's small samples are for the watch."""
        after = self.asked.stored_after
        return [
            sample
            for sample in list_samples(self.store, self.subject.questions)
            if sample.every is None and self._serves(sample) and (after is None or sample.created_at > after)
        ][-_NEWEST:]

    @cached_property
    def candidates(self) -> list[Ground]:
        """The newest first."""
        if self.picked:
            return [self.picked]
        if self.whole.rows.open.all():
            return []
        dated = [*((sample.created_at, self.of(sample)) for sample in self.samples), *self._complete]
        return [ground for _, ground in sorted(dated, key=lambda pair: pair[0])][::-1]

    def choose(
        self, start_of: Callable[[Ground], Flags], fewest: int = 1, most: int = 1, proof: bool = False
    ) -> Choice:
        """`start_of` gives the rows that the question needs. A `proof` may not rest on fitted labels."""
        grounds: list[Ground] = []
        partial = fitted = None
        for ground in [*self.candidates, *([] if self.picked else [self.whole])]:
            if len(grounds) == most or (grounds and ground is self.whole):
                break
            start = start_of(ground) if ground.population else None
            if start is None or not self._is_enough(ground, start, fewest):
                continue
            if self.is_outnumbered(ground):
                partial = partial or ground
            elif proof and self.is_fitted(ground, start):
                fitted = fitted or ground
            elif not (grounds and _is_overtaken(ground, start, grounds[0], start_of(grounds[0]))):
                grounds.append(ground)
        return Choice(grounds, partial, fitted)

    def uncovered(self, ground: Ground | None) -> int:
        return self.whole.population - (ground.population if ground else 0)

    def is_outnumbered(self, ground: Ground) -> bool:
        """By the results that it leaves out, once those that are merely older are set aside."""
        rest = self.uncovered(ground)
        return not self.picked and rest > ground.population and rest - self._older(ground) > ground.population

    @cached_property
    def edited(self) -> dict[str, datetime]:
        """When each side's wording was last edited, by KEY@2."""
        return {v.ref: moment for v in self.subject.versions if (moment := edited_at(self.store, v))}

    def is_fitted(self, ground: Ground, start: Flags) -> bool:
        # A sample that was started for an edited version began past the labels that came before it.
        own = (ground.sample.classifier, ground.sample.other) if ground.sample else ()
        edits = [moment.timestamp() for ref, moment in self.edited.items() if ref not in own]
        rows = ground.rows
        return bool(edits) and rows.count(start & (rows.given_at < max(edits))) > _FITTED_SHARE * rows.count(
            start
        )

    def _is_enough(self, ground: Ground, start: Flags, fewest: int) -> bool:
        rows = ground.rows
        labelled = rows.count(start & ~rows.hole)
        if ground is self.whole:
            return labelled >= FEWEST_LABELS and 2 * rows.count(start & rows.picked) < labelled
        return labelled >= (1 if ground.is_fixed else fewest)

    def _older(self, ground: Ground) -> int:
        """Of the same kind as its results, but before them."""
        bounds, found = ground.bounds, ground.survey
        alike = self.asked.but(
            filters=[*self.asked.filters, *(Scope(**vars(s) | {"since": None}) for s in bounds.filters)]
        )
        if bounds.only or bounds.pool:
            alike = alike.but(only=Parts(datasets=found.datasets))
        first = found.since if found.timed else None
        since = max((scope.since for scope in bounds.filters if scope.since), default=None)
        if not (first or since or bounds.stored_after):
            return 0
        return count_units(self.store, self.subject, alike, first, since, bounds.stored_after)

    def of(self, sample: StoredSample) -> Ground:
        bounds = sample.bounds.within(self.asked)
        return Ground(self.store, self.subject, bounds, sample.test, sample.through, sample)

    def _named(self, sample_id: int) -> StoredSample:
        sample = find_sample(self.store, sample_id)
        listing = Remedy("To list the samples", command="samples")
        if sample.kind == "watch":
            raise InputError(
                f"Sample {sample_id} is a watch. Name the sample of one of its periods.", listing
            )
        if sample.question not in ("", *self.subject.questions) or not self._serves(sample):
            raise InputError(f"Sample {sample_id} was drawn for another question or comparison.", listing)
        return sample

    def _serves(self, sample: StoredSample) -> bool:
        """A draw from two versions' disagreements is random among those alone, and under that label map."""
        if sample.other is None or sample.bounds.pool is None:
            return True
        subject = self.subject
        if {version.ref for version in subject.versions} != {sample.classifier, sample.other}:
            return False
        mapping = label_map(self.store, *subject.versions) if subject.mapping is None else subject.mapping
        return sample.mapping.items() <= mapping.items()

    @cached_property
    def complete_parts(self) -> list[Batch]:
        """The batches of all that is fully labelled: everything, whole datasets, or traces stored together."""
        batches = labelled_batches(self.store, self.subject, self.asked)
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

    def parts_of(self, batches: list[Batch]) -> Parts | None:
        """None if they are all that was asked about."""
        if sum(batch.units for batch in batches) == self.whole.population:
            return None
        sizes: dict[str, int] = defaultdict(int)
        for batch in batches:
            sizes[batch.dataset] += batch.units
        whole = [name for name, size in sizes.items() if size == self.whole.survey.sizes[name]]
        return Parts(
            datasets=whole, batches=sorted({b.added for b in batches if b.added and b.dataset not in whole})
        )

    @cached_property
    def _complete(self) -> list[tuple[datetime, Ground]]:
        """All of it together. If it was labelled in several goes, also its largest and its latest."""
        goes = defaultdict(list)
        for batch in self.complete_parts:
            if batch.given_at:
                goes[batch.given_at].append(batch)
        if not goes:
            return []
        latest, largest = max(goes), max(goes, key=lambda at: sum(batch.units for batch in goes[at]))
        alone = [
            (at, goes[at]) for at in sorted({largest, latest}) if len(goes) > 1 and _is_complete(goes[at])
        ]
        return [
            (
                at,
                Ground(
                    self.store, self.subject, self.asked.but(only=self.parts_of(part), complete=True), "exact"
                ),
            )
            for at, part in [*alone, (latest, self.complete_parts)]
        ]


def _is_overtaken(older: Ground, start: Flags, newest: Ground, newest_start: Flags) -> bool:
    """With more labels on more of the traffic, the newest has the last word. Only an exact test's proof stands."""
    has_fewer = older.rows.count(start) < newest.rows.count(newest_start)
    return older.test != "exact" and older.population < newest.population and has_fewer


def _is_complete(batches: list[Batch]) -> bool:
    """A set that the user said was hand-picked is no scope of its own, however many labels it has."""
    labelled, needed = sum(batch.labelled for batch in batches), sum(batch.needed for batch in batches)
    return labelled >= COMPLETE_SHARE * needed and 2 * sum(batch.picked for batch in batches) < labelled
