"""Whether an edit made a classifier surer, and untangled its labels. It needs no gold labels."""

from collections import Counter

from closecall.model.catalog import UNCALIBRATED_FLOOR, Version
from closecall.model.compare import EditEffect, SplitChange
from closecall.model.numbers import percent
from closecall.stats.floors import step_at
from closecall.store.compare.counts import count_paired_splits
from closecall.workflows.samples.ground import Ground

_MOST_PAIRS = 5


def edit_effect(whole: Ground) -> EditEffect | None:
    a, b = whole.subject.versions
    cells, stored = whole.cells, a.classifier.floor
    if (
        a.key != b.key
        or a.id == b.id
        or max(cells.step.max(initial=-1), cells.other_step.max(initial=-1)) < 0
    ):
        return None
    floor = stored.value if stored else UNCALIBRATED_FLOOR
    sides = sorted([(a, cells.step), (b, cells.other_step)], key=lambda side: side[0].number)
    (earlier, _), (later, _) = sides
    before, after = (
        int(cells.results[steps >= step_at(floor)].sum()) / whole.population for _, steps in sides
    )
    was, now = _splits(whole, earlier, later), _splits(whole, later, earlier)
    overlaps = [
        SplitChange(labels=pair, before=was[pair] / whole.population, after=now[pair] / whole.population)
        for pair in sorted(was + now, key=lambda pair: (-max(was[pair], now[pair]), pair))[:_MOST_PAIRS]
    ]
    summary = (
        f"From version {earlier.number} to {later.number}, the share of results at or above {floor:g} went from "
        f"{percent(before)} to {percent(after)}. Surer is not the same as right: only labels can show that."
    )
    return EditEffect(summary=summary, floor=floor, above_before=before, above_after=after, overlaps=overlaps)


def _splits(whole: Ground, version: Version, other: Version) -> Counter[tuple[str, str]]:
    """With only two labels every unsure answer is split, which says nothing."""
    pairs: Counter[tuple[str, str]] = Counter()
    if len(version.distinct_labels) > 2:
        for chosen, rival, count in count_paired_splits(whole.store, version, other, whole.bounds):
            if chosen != rival:
                pairs[min(chosen, rival), max(chosen, rival)] += count
    return pairs
