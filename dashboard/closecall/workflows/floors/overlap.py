"""Pairs of labels that split a classifier's probability, and what to do about each."""

from closecall.model.definitions import Description
from closecall.model.floors import Overlap, SplitAnswer
from closecall.stats.calibration import Split, rank_splits
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import count_splits, list_splits
from closecall.workflows.floors.calibration_data import CalibrationData

_MOST_PAIRS = 10
_EXAMPLES = 4
_MERGE_FROM_SHARE = 0.25
_MERGE_FROM_ANSWERS = 10


def overlapping_labels(store: Store, data: CalibrationData) -> list[Overlap]:
    """Return the pairs that are split most often. With two labels every unsure answer is split, so none are."""
    version = data.version
    if len(version.distinct_labels) < 3:
        return []
    whole = data.chooser.whole
    wins = whole.results_by_label
    splits = count_splits(store, version, data.grading.model, whole.bounds)
    overlaps = []
    for split in rank_splits(splits, wins)[:_MOST_PAIRS]:
        first, second = (
            Description.read(version.descriptions.get(label)).in_words or None for label in split.labels
        )
        overlaps.append(
            Overlap(
                labels=split.labels,
                descriptions=(first, second),
                split=split.answers,
                share=split.share,
                advice=_advice(split, levels=version.kind == "score", sample_view=bool(first and second)),
            )
        )
    return overlaps


def closest_calls(data: CalibrationData, pair: tuple[str, str]) -> list[SplitAnswer]:
    """Return a few of the answers that are most evenly split between two labels."""
    return list_splits(data.store, data.version, data.model, data.chooser.asked, pair, _EXAMPLES)


def _advice(split: Split, *, levels: bool, sample_view: bool) -> str:
    if levels:
        return (
            "Sharpen: give each level a fact that the other lacks, or merge them if you act the same on both."
        )
    if split.share >= _MERGE_FROM_SHARE and split.answers >= _MERGE_FROM_ANSWERS:
        return (
            "Merge them, unless you act differently on each. If you do, say in both definitions which wins."
        )
    if sample_view:
        return "Sharpen: say in each definition what belongs to the other. Merge if you act the same on both."
    return "Sharpen: describe both labels, and say what tells them apart. Merge if you act the same on both."
