"""A cascade: one classifier answers, and hands over to another where it is below a floor."""

from collections.abc import Mapping
from dataclasses import dataclass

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
