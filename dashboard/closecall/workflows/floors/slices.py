"""A version's accuracy in each slice of the traffic, and the slices that are worse by more than chance."""

import math

import numpy as np

from closecall.model.floors import LabelCounts, Slice
from closecall.model.samples import FrozenScope, Scope
from closecall.stats.intervals import LEVEL, holm, share_interval, worse_p_value
from closecall.store.engine.sql import Store
from closecall.store.samples.slices import SliceLabels, slice_labels, slice_sizes
from closecall.store.samples.surveys import count_units
from closecall.workflows.floors.calibration_data import FloorCurves, load_calibration_data
from closecall.workflows.proofs.floor_tests import count_labels
from closecall.workflows.proofs.labelled_sets import LabelledSet

MOST_SLICES = 200
# A smaller slice could never stand out, and trying it would only raise the bar for the others.
_FEWEST_TRIED = 3
_MOST_WEAK = 5

Key = tuple[str, str | None]  # A field and its value.


def slices_by(curves: FloorCurves, field: str) -> list[Slice]:
    """Return a slice for each value of a metadata field: the worse ones first, and then the largest."""
    labelled_set = curves.labelled_set
    sizes = slice_sizes(labelled_set.store, labelled_set.grading, labelled_set.bounds, field, MOST_SLICES)
    found = _graded(curves, field)
    for value, size in sizes.items():
        unlabelled = Slice(field=field, value=value, results=0)
        found[field, value] = found.get((field, value), unlabelled).model_copy(
            update={"results": size.results}
        )
    shown = [one for one in found.values() if one.value in sizes]
    shown += [_sized(labelled_set, one) for one in found.values() if one.worse and one.value not in sizes]
    return sorted(shown, key=lambda one: (not one.worse, -one.results))


def weak_slices(curves: FloorCurves) -> list[Slice]:
    """Return the slices that are worse than the rest, over all metadata fields, the least accurate first."""
    weak = [one for one in _graded(curves, None).values() if one.worse and one.value is not None]
    ranked = sorted(weak, key=lambda one: (one.accuracy_interval or (0, 1))[1])
    return [_sized(curves.labelled_set, one) for one in ranked[:_MOST_WEAK]]


def bounds_of(labelled_set: LabelledSet, one: Slice) -> FrozenScope:
    return labelled_set.bounds.within(FrozenScope.of(Scope(metadata={one.field: one.value or ""})))


def _sized(labelled_set: LabelledSet, one: Slice) -> Slice:
    return one.model_copy(
        update={
            "results": count_units(labelled_set.store, labelled_set.grading, bounds_of(labelled_set, one))
        }
    )


def _graded(curves: FloorCurves, field: str | None) -> dict[Key, Slice]:
    if (labelled_set := curves.chosen) is None:
        return {}
    rows, prefix = labelled_set.rows, labelled_set.labelled_prefix()
    labels = slice_labels(
        labelled_set.store, labelled_set.grading, labelled_set.bounds, labelled_set.end(), field
    )
    everything, once = count_labels(labelled_set, prefix), count_labels(labelled_set, prefix & rows.first)
    texts = once.labelled + once.unresolved
    tried = [one for one in labels if _FEWEST_TRIED <= one.texts < texts]
    p_values = np.array([_p_value(one.wrong_texts, one.texts, _rest_once(once, one)) for one in tried])
    worse = {one for one, is_worse in zip(tried, holm(p_values, labelled_set.level), strict=True) if is_worse}
    found = {
        (one.field, one.value): _slice(
            (one.field, one.value),
            LabelCounts(one.labelled, one.wrong, one.holes),
            one.texts,
            _rest(everything, one),
            one in worse,
        )
        for one in labels
    }
    before = {(one.field, one.value): one for one in labels}
    followed = {key: own for key, own in _own_samples(curves).items() if field in (None, key[0])}
    for key, own in followed.items():
        # The labels that made it look bad cannot also confirm it.
        later = own.labelled_prefix() & (own.rows.rank >= labelled_set.end())
        first, earlier = (
            count_labels(own, later & own.rows.first),
            before.get(key) or SliceLabels(*key, *[0] * 8),
        )
        count = first.labelled + first.unresolved
        is_worse = earlier in worse or _p_value(first.wrong, count, _rest_once(once, earlier)) <= LEVEL / len(
            followed
        )
        if first.labelled > earlier.labelled or (is_worse and earlier not in worse):
            found[key] = _slice(key, count_labels(own, later), count, _rest(everything, earlier), is_worse)
            found[key] = found[key].model_copy(update={"sample": own.sample and own.sample.id})
    return found


def _own_samples(curves: FloorCurves) -> dict[Key, LabelledSet]:
    """Return the newest fixed-size sample of each slice that has one."""
    chooser = curves.data.chooser
    found: dict[Key, LabelledSet] = {}
    for sample in chooser.samples:
        own = {pair for scope in sample.bounds.filters for pair in scope.metadata.items()}
        own -= set(curves.data.scope.metadata.items())
        if sample.kind == "sized" and sample.other is None and len(own) == 1:
            found[own.pop()] = chooser.set_of(sample)
    return found


def _rest(everything: LabelCounts, one: SliceLabels) -> LabelCounts:
    return LabelCounts(
        everything.labelled - one.labelled, everything.wrong - one.wrong, everything.unresolved - one.holes
    )


def _rest_once(once: LabelCounts, one: SliceLabels) -> LabelCounts:
    return LabelCounts(
        once.labelled - one.texts + one.hole_texts,
        once.wrong - one.wrong_texts,
        once.unresolved - one.hole_texts,
    )


def _p_value(wrong: int, count: int, rest: LabelCounts) -> float:
    """Test whether a slice is worse. Unresolved traces count as right in the slice, and as wrong in the rest."""
    if min(rest) < 0 or not count:
        return math.inf
    return worse_p_value(wrong, count, rest.wrong + rest.unresolved, rest.labelled + rest.unresolved)


def _slice(key: Key, own: LabelCounts, texts: int, rest: LabelCounts, worse: bool) -> Slice:
    return Slice(
        field=key[0],
        value=key[1],
        results=0,
        labelled=own.labelled,
        accuracy=1 - own.wrong / own.labelled if own.labelled else None,
        accuracy_interval=share_interval(own.labelled - own.wrong, own.labelled, own.unresolved, texts),
        rest_accuracy=1 - rest.wrong / rest.labelled if rest.labelled > 0 else None,
        worse=worse,
    )


def commonest_values(store: Store, ref: str, scope: Scope, field: str) -> list[Slice]:
    """Return a field's commonest values among a version's results, whether or not any label covers them."""
    whole = load_calibration_data(store, ref, scope).chooser.whole
    sizes = slice_sizes(store, whole.grading, whole.bounds, field, MOST_SLICES)
    return [Slice(field=field, value=value, results=size.results) for value, size in sizes.items()]
