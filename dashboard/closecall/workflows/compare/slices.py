"""A comparison in each slice of the traffic."""

from dataclasses import replace

from closecall.model.compare import PairSlice
from closecall.stats import verdict
from closecall.stats.verdict import Disagreements
from closecall.store.samples.slices import SliceLabels, slice_labels, slice_sizes
from closecall.workflows.compare.verdict import Weighed
from closecall.workflows.samples.ground import Ground

_MOST_SLICES = 50


def pair_slices(whole: Ground, weighed: Weighed | None, field: str) -> list[PairSlice]:
    """The largest first. A side is `better` in one only after allowing for how many there are."""
    ground = weighed.ground if weighed else whole
    sizes = slice_sizes(ground.store, ground.subject, ground.bounds, field, _MOST_SLICES)
    through = ground.end(ground.rows.needed) if weighed else 0
    labels = {
        one.value: one for one in slice_labels(ground.store, ground.subject, ground.bounds, through, field)
    }
    found = []
    for value, (paired, differing) in sizes.items():
        one = labels.get(value) or SliceLabels(field, value, *[0] * 8)
        # Copies of one text are worth one label.
        worth = one.texts / max(one.labelled + one.holes, 1)
        counts = (one.labelled, one.only_right, one.only_other_right, one.holes)
        counted = Disagreements(paired, differing, *counts)
        scaled = [int(count * worth) for count in counts[1:]]
        once = Disagreements(paired, differing, int(one.labelled * worth), *scaled)
        interval = better = None
        if weighed:
            interval, strict = (
                verdict.interval(once, level, ground.test != "exact")
                for level in (ground.level, ground.level / len(sizes))
            )
            better = replace(weighed, counted=counted, interval=strict).better
        found.append(
            PairSlice(
                field=field,
                value=value,
                results=paired,
                agreement=1 - differing / paired,
                labelled=one.labelled,
                difference=verdict.difference(counted) if weighed else None,
                interval=interval,
                better=better,
            )
        )
    return found
