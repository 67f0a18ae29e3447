"""Random samples of two classifiers' disagreements: drawing one, and which of them a verdict may use."""

from dataclasses import dataclass

from closecall.model.catalog import Version
from closecall.model.errors import ConflictError, InputError
from closecall.model.numbers import counted
from closecall.model.samples import MAX_SAMPLE_SIZE, Sample
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.labels import question_labels
from closecall.store.compare.label_maps import label_map
from closecall.store.compare.pairs import paired_datasets, pick_disagreements
from closecall.store.engine.sql import Store
from closecall.store.samples import create_sample, list_samples


@dataclass(frozen=True)
class PairSamples:
    usable: list[Sample]  # Random among the disagreements that are being compared.
    drawn: int  # All the samples of this pair's disagreements: each was a look.
    of_traffic: list[Sample]  # Drawn from all of one side's traces. They feed the representative labels.

    def rounds(self, has_representative_labels: bool) -> int:
        return max(1, self.drawn + max(len(self.of_traffic), has_representative_labels))

    @property
    def unfinished(self) -> Sample | None:
        started = [sample for sample in self.of_traffic if sample.labelled]
        return next((sample for sample in [*self.usable, *started] if not sample.complete), None)

    @property
    def drawn_from(self) -> int | None:
        """How many disagreements there were at the latest draw."""
        return self.usable[-1].details.get("disagreements") if self.usable else None


def pair_samples(
    store: Store, a: Version, b: Version, dataset: str | None, mapping: dict[str, str] | None = None
) -> PairSamples:
    questions = {a.question, b.question}
    samples = sorted(
        (sample for question in questions for sample in list_samples(store, question)),
        key=lambda sample: sample.id,
    )
    own = [sample for sample in samples if {sample.version, sample.other_version} == {a.id, b.id}]
    traffic = [
        sample
        for sample in samples
        if sample.representative
        and sample.version in (a.id, b.id)
        and (None in (dataset, sample.dataset) or dataset == sample.dataset)
    ]
    if not own:
        return PairSamples([], 0, traffic)
    read_as = label_map(store, a, b) if mapping is None else mapping
    labels = {label for question in questions for label in question_labels(store, question)}
    compared = [dataset]
    if dataset is None and any(sample.dataset is not None for sample in own):
        compared = [*paired_datasets(store, a, b)]

    def covers_every_disagreement(sample: Sample) -> bool:
        # Labels that were mapped together at the draw, and no longer are, differ where it never looked.
        return (sample.dataset is None or [sample.dataset] == compared) and all(
            read_as.get(label, label) == read_as.get(other, other)
            for label, other in sample.details.get("label_map", {}).items()
            if {label, other} <= labels
        )

    return PairSamples(list(filter(covers_every_disagreement, own)), len(own), traffic)


def draw_disagreements(store: Store, a: str, b: str, size: int, dataset: str | None = None) -> Sample:
    """Draws from the disagreements that lack a usable label. They are reviewed on A's question."""
    if not 1 <= size <= MAX_SAMPLE_SIZE:
        raise InputError(f"A sample holds from 1 to {MAX_SAMPLE_SIZE:,} traces.")
    with store.hold():
        first, second = find_version(store, a), find_version(store, b)
        earlier = pair_samples(store, first, second, dataset).usable
        for sample in earlier:
            if not sample.complete:
                raise ConflictError(
                    f"Sample {sample.id} has {counted(sample.remaining, 'trace')} to go. Finish it first."
                )
        draw = pick_disagreements(store, first, second, dataset, size, [sample.id for sample in earlier])
        if not draw.keys:
            raise InputError(f"{a} and {b} have no disagreement left to label. Run both on more traces.")
        details = {"disagreements": draw.disagreements, "label_map": label_map(store, first, second)}
        return create_sample(store, first, draw.keys, draw.unlabelled, dataset, second, details)
