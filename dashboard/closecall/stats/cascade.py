"""A cascade: one classifier answers, and hands over to another where it is below a floor."""

from collections.abc import Mapping
from dataclasses import dataclass

STEPS = 100  # Floors are i / 100.


@dataclass(frozen=True)
class Step:
    floor: float
    passed_on: float  # The share of traces that the second classifier answers.
    gain: float | None  # Accuracy over that of the first classifier alone.


def cascade(traces: Mapping[int, int], net_fixes: Mapping[int, int], weight: float | None) -> list[Step]:
    """One step for each floor that passes on more than the one before.

    Both mappings are keyed by the highest floor, in hundredths, that the first classifier's answer meets.
    `net_fixes` counts labelled traces where only the second is right, less those where only the first is.
    `weight` is the number of traces that each of those stands for; None if there are no labels.
    """
    total = sum(traces.values())
    if not total:
        return []
    steps = [Step(0.0, 0.0, None if weight is None else 0.0)]
    passed = fixed = 0
    for met in sorted(floor for floor in traces if floor < STEPS):
        passed += traces[met]
        fixed += net_fixes.get(met, 0)
        gain = None if weight is None else fixed * weight / total
        steps.append(Step((met + 1) / STEPS, passed / total, gain))
    return steps
