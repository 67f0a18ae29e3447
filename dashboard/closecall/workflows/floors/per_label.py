"""A floor for each label, proven so that they all hold together."""

import math
from typing import Any

from closecall.model.definitions import listed
from closecall.model.values import counted, percent
from closecall.stats.floors import GRID
from closecall.stats.running import labels_to_pass
from closecall.workflows.floors import proof
from closecall.workflows.floors.evidence import Evidence
from closecall.workflows.floors.wording import about, exact_percent
from closecall.workflows.samples.ground import Ground, by_label


def per_label_finding(evidence: Evidence, ground: Ground | None, target: float) -> dict[str, Any]:
    """Fields of a `Calibration`. A label that is not proven gets None, and all of it goes to review."""
    labels = evidence.version.distinct_labels
    if ground is None:
        return {"by_label": dict.fromkeys(labels), **_none_proven(evidence.grounds.whole, target, 0)}
    tested = _tested(ground, target)
    parts = by_label(ground, 1 / max(len(tested), 1))
    steps = {label: step for label in tested if (step := proof.proven_step(parts[label], target)) is not None}
    floors = {
        label: GRID[steps[label]] if label in steps else None for label in dict.fromkeys([*labels, *parts])
    }
    if not steps:
        return {"by_label": floors, **_none_proven(ground, target, ground.rows.count(ground.start()))}
    accepted = sum(int(parts[label].results[step]) for label, step in steps.items())
    kept = [proof.seen(parts[label], parts[label].above(step)) for label, step in steps.items()]
    summary = (
        f"Set a floor for each label: {percent(accepted / ground.population)} of results are accepted, and at most "
        f"{exact_percent(target)} of each label's are wrong "
        f"({exact_percent(ground.confidence)} confidence for all together)."
    )
    if unproven := [label for label in parts if label not in steps]:
        summary += f" All results of {listed(unproven, 3)} go to review, where the labels prove no floor."
    return {
        "summary": summary,
        "floor": GRID[max(steps.values())],
        "by_label": floors,
        "coverage": accepted / ground.population,
        "to_review": int(ground.results[0]) - accepted,
        "kept_labelled": sum(one.labelled for one in kept),
        "wrong": sum(one.wrong for one in kept),
    }


def _tested(ground: Ground, target: float) -> list[str]:
    """As many as could each pass at an equal part of the level. Whether a label was right plays no part.

    Labels that are still growing must not change the choice, so there it goes by the number of results.
    """
    sizes = {
        label: part.rows.count(part.start()) if ground.test == "exact" else int(part.results[0])
        for label, part in by_label(ground).items()
    }
    ranked = sorted(sizes, key=lambda label: (-sizes[label], label))
    could_pass = (
        count
        for count, label in enumerate(ranked, 1)
        if sizes[label] >= _fewest(ground, target, ground.level / count)
    )
    return ranked[: max(could_pass, default=0)]


def _fewest(ground: Ground, target: float, level: float) -> int:
    if ground.test != "exact":
        return int(labels_to_pass(target, level, 0)[0])
    return math.ceil(math.log(level) / math.log1p(-target))


def _none_proven(ground: Ground, target: float, labelled: int) -> dict[str, Any]:
    parts = by_label(ground)
    each = int(labels_to_pass(target, 0.025 / max(len(parts), 1), 1)[1])
    commonest = max(int(part.results[0]) for part in parts.values()) / ground.population
    needed = about(max(each / commonest - labelled, each))
    return {
        "no_floor": "too_few_labels",
        "labels_needed": needed,
        "summary": (
            f"No floors yet. A target of {exact_percent(target)} takes about {about(each):,} labels on each label's "
            f"answers, nearly all right. The commonest needs about {counted(needed, 'more label')} in all. "
            "One floor for every label takes far fewer."
        ),
    }
