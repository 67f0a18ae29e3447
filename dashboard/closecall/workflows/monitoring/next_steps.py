"""What to do next with a classifier, most useful first."""

from dataclasses import dataclass
from typing import Literal

from closecall.model.classifiers import Version
from closecall.model.floors import FloorInForce
from closecall.model.values import counted

Goal = Literal[
    "review_sent",
    "fix_errors",
    "calibrate",
    "recalibrate",
    "improve",
    "watch",
    "review_unsure",
    "compare",
    "add_rival",
    "alert",
]


@dataclass(frozen=True)
class NextStep:
    goal: Goal
    title: str
    why: str


def next_steps(
    version: Version,
    others: list[Version],
    *,
    errors: int,
    unsure: int,
    waiting: int = 0,
    labelled: int,
    floor: FloorInForce,
    is_watched: bool,
    has_alert: bool,
    should_learn_again: bool = False,
) -> list[NextStep]:
    """Return what to do next with a version. `others` are all the other versions that have results."""
    steps = []
    if waiting:
        title = f"Review {counted(waiting, 'trace')} from production"
        steps.append(NextStep("review_sent", title, "An application is waiting for a person's answer."))
    if errors:
        steps.append(
            NextStep(
                "fix_errors",
                f"Look into {counted(errors, 'error')}",
                "The classifier gave no answer on these traces.",
            )
        )
    steps += _towards_a_floor(floor, labelled) if version.labels else []
    if floor.status == "proven" and not is_watched:
        steps.append(
            NextStep("watch", "Watch new traffic", "A small sample each week shows if the floor breaks.")
        )
    if should_learn_again:
        why = "Your labels have grown by half since it last learned from them."
        steps.append(NextStep("improve", "Learn from the new labels", why))
    elif labelled and version.labels:
        steps.append(NextStep("improve", "Send less to review", "See what would let more answers through."))
    if unsure:
        why = "Optional. Mistakes are likeliest where it was unsure."
        steps.append(NextStep("review_unsure", "Review low-confidence results", why))
    if any(other.question == version.question for other in others):
        why = "Another version or classifier answers the same question."
        steps.append(NextStep("compare", "See whether to switch", why))
    elif version.labels:
        steps.append(NextStep("add_rival", "Get a second opinion", "Compare it with another classifier."))
    if not has_alert:
        steps.append(NextStep("alert", "Add an alert", "Be told when one of these figures moves."))
    return steps


def _towards_a_floor(floor: FloorInForce, labelled: int) -> list[NextStep]:
    if floor.reason:
        return [
            NextStep(
                "recalibrate",
                f"{'Check' if floor.status == 'doubtful' else 'Renew'} the floor",
                f"It is {floor.status}.",
            )
        ]
    if floor.status == "proven":
        return []
    state = (
        "A floor is how sure an answer must be to skip review."
        if floor.floor is None
        else f"The floor of {floor.floor:g} was set by hand, with no proof."
    )
    return [NextStep("calibrate", "Choose a floor" if labelled else "Label until a floor is proven", state)]
