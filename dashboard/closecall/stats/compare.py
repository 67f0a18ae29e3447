"""How far two classifiers agree, and what a cascade of the two would do."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

Label = TypeVar("Label", bound=Hashable)


def agreeing(counts: Mapping[tuple[Label, Label], int]) -> int:
    return sum(count for (first, second), count in counts.items() if first == second)


def cohens_kappa(counts: Mapping[tuple[Label, Label], int]) -> float | None:
    """Agreement beyond chance. Undefined when both sides only ever gave the same one label."""
    by_first: Counter[Label] = Counter()
    by_second: Counter[Label] = Counter()
    for (first, second), count in counts.items():
        by_first[first] += count
        by_second[second] += count
    # Whole numbers until the last step, so that swapping the sides changes no digit.
    total = by_first.total()
    by_chance = sum(count * by_second[label] for label, count in by_first.items())
    if by_chance == total * total:
        return None
    return (agreeing(counts) * total - by_chance) / (total * total - by_chance)


STEPS = 100  # Floors are i / 100.


@dataclass(frozen=True)
class Step:
    floor: float
    passed_on: float  # The share of traces that the second classifier answers.
    gain: float | None  # Accuracy over that of the first classifier alone.
    fixes: int  # Labelled traces passed on where only the second is right.
    breaks: int


def cascade(
    traces: Mapping[int, int], fixes: Mapping[int, int], breaks: Mapping[int, int], weight: float | None
) -> list[Step]:
    """One step for each floor that passes on more than the one before.

    The mappings are keyed by the highest floor, in hundredths, that the first classifier's answer meets.
    `fixes` counts labelled traces where only the second is right, and `breaks` those where only the first is.
    `weight` is the number of traces that each of those stands for; None if there are no labels.
    """
    total = sum(traces.values())
    if not total:
        return []
    steps = [Step(0.0, 0.0, None if weight is None else 0.0, 0, 0)]
    passed = fixed = broken = 0
    for met in sorted(floor for floor in traces if floor < STEPS):
        passed += traces[met]
        fixed, broken = fixed + fixes.get(met, 0), broken + breaks.get(met, 0)
        gain = None if weight is None else (fixed - broken) * weight / total
        steps.append(Step((met + 1) / STEPS, passed / total, gain, fixed, broken))
    return steps


def cheapest_of_the_best(steps: list[Step]) -> Step | None:
    """The first step that gains, and is within one standard error of the most accurate."""
    gaining = [step for step in steps if step.gain is not None and step.gain > 0]
    if not gaining:
        return None
    best = max(gaining, key=lambda step: step.fixes - step.breaks)

    def is_as_good(step: Step) -> bool:
        fixes, breaks = best.fixes - step.fixes, best.breaks - step.breaks
        return (fixes - breaks) ** 2 <= fixes + breaks

    return next(filter(is_as_good, gaining))
