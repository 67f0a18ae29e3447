"""Drawing the random samples whose labels estimates may use."""

from closecall.model.catalog import Version
from closecall.model.errors import InputError
from closecall.model.samples import MAX_SAMPLE_SIZE, Sample
from closecall.store import samples
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import resolved_models

DEFAULT_SAMPLE_SIZE = 200


def draw_random_sample(
    store: Store, version: Version, size: int, dataset: str | None = None, model: str | None = None
) -> Sample:
    """Draw `size` traces that have no representative label yet, or all of them if there are fewer.

    Traces with a targeted label are drawn like any other, since leaving out the hard cases that
    people chose to review would flatter the model. Only one resolved model's traces are drawn, by default
    the latest's, since an estimate could not use the others.
    """
    if not 1 <= size <= MAX_SAMPLE_SIZE:
        raise InputError(f"A sample has between 1 and {MAX_SAMPLE_SIZE:,} traces, not {size:,}.")
    with store.hold():
        model = model or next(iter(resolved_models(store, version, dataset)), None)
        keys, population = samples.pick_at_random(store, version, size, dataset, model)
        if not keys:
            place = "" if dataset is None else f" in {dataset}"
            raise InputError(
                f"There is nothing to draw: {version.ref} has answered no trace{place} that still lacks a "
                "representative label. Import or classify more traces first."
            )
        return samples.create_sample(store, version, keys, population, dataset)


def discard_sample(store: Store, sample: int) -> None:
    samples.discard_sample(store, sample)
