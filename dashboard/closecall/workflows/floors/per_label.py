"""A floor for each label, proven so that they all hold together."""

import math

from closecall.model.definitions import listed
from closecall.model.floors import FloorFinding
from closecall.model.values import about, counted, exact_percent, percent
from closecall.stats.floors import GRID
from closecall.stats.running import labels_to_pass
from closecall.workflows.floors.calibration_data import CalibrationData
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.labelled_sets import LabelledSet, by_label


def per_label_finding(data: CalibrationData, labelled_set: LabelledSet | None, target: float) -> FloorFinding:
    """Find a floor for each label. A label with no proven floor gets None, and always goes to review."""
    labels = data.version.distinct_labels
    if labelled_set is None:
        return _none_proven(data.chooser.whole, target, 0).but(by_label=dict.fromkeys(labels))
    tested = _tested(labelled_set, target)
    parts = by_label(labelled_set, 1 / max(len(tested), 1))
    proven = {
        label: floor_percent
        for label in tested
        if (floor_percent := floor_tests.lowest_proven_percent(parts[label], target)) is not None
    }
    floors = {
        label: GRID[proven[label]] if label in proven else None for label in dict.fromkeys([*labels, *parts])
    }
    if not proven:
        labelled = labelled_set.rows.count(labelled_set.labelled_prefix())
        return _none_proven(labelled_set, target, labelled).but(by_label=floors)
    accepted = sum(int(parts[label].results[floor_percent]) for label, floor_percent in proven.items())
    kept = [
        floor_tests.count_labels(parts[label], parts[label].prefix_above(floor_percent))
        for label, floor_percent in proven.items()
    ]
    summary = (
        f"Use a floor for each label. Together they accept {percent(accepted / labelled_set.population)} of results, "
        f"and for every label at most {exact_percent(target)} of the accepted ones are wrong "
        f"({exact_percent(labelled_set.confidence)} confidence for all together)."
    )
    if unproven := [label for label in parts if label not in proven]:
        summary += f" All results of {listed(unproven, 3)} go to review, since no floor is proven for them."
    return FloorFinding(
        summary=summary,
        floor=GRID[max(proven.values())],
        by_label=floors,
        coverage=accepted / labelled_set.population,
        to_review=int(labelled_set.results[0]) - accepted,
        kept_labelled=sum(one.labelled for one in kept),
        wrong=sum(one.wrong for one in kept),
    )


def _tested(labelled_set: LabelledSet, target: float) -> list[str]:
    """Choose the labels to test: as many as could each pass with an equal part of the level.

    Whether a label was right plays no part. While labels are still growing they must not change the choice, so
    it then goes by the number of results.
    """
    sizes = {
        label: part.rows.count(part.labelled_prefix())
        if labelled_set.test == "exact"
        else int(part.results[0])
        for label, part in by_label(labelled_set).items()
    }
    ranked = sorted(sizes, key=lambda label: (-sizes[label], label))
    could_pass = (
        count
        for count, label in enumerate(ranked, 1)
        if sizes[label] >= _fewest(labelled_set, target, labelled_set.level / count)
    )
    return ranked[: max(could_pass, default=0)]


def _fewest(labelled_set: LabelledSet, target: float, level: float) -> int:
    if labelled_set.test != "exact":
        return int(labels_to_pass(target, level, 0)[0])
    return math.ceil(math.log(level) / math.log1p(-target))


def _none_proven(labelled_set: LabelledSet, target: float, labelled: int) -> FloorFinding:
    parts = by_label(labelled_set)
    each = int(labels_to_pass(target, 0.025 / max(len(parts), 1), 1)[1])
    commonest = max(int(part.results[0]) for part in parts.values()) / labelled_set.population
    needed = about(max(each / commonest - labelled, each))
    return FloorFinding(
        no_floor="too_few_labels",
        labels_needed=needed,
        summary=(
            f"No floors yet. For at most {exact_percent(target)} wrong, a separate floor needs about {about(each):,} "
            "reviewed traces for each label, nearly all of them right. One shared floor needs far fewer. It takes "
            f"about {counted(needed, 'more label')} to get there for the commonest label."
        ),
    )
