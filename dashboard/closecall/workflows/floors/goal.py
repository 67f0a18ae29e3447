"""What a user asks of a floor, read as they would type it."""

from dataclasses import dataclass

from closecall.model.errors import InputError, Remedy
from closecall.model.values import SMALLEST_TARGET, read_max_error, read_number

DEFAULT_MAX_ERROR = 0.05


@dataclass(frozen=True)
class ErrorTarget:
    max_error: float
    per_label: bool = False


@dataclass(frozen=True)
class RecallTarget:
    label: str
    min_recall: float


@dataclass(frozen=True)
class ReviewBudget:
    amount: float  # A share of results, or a number of reviews a week.
    weekly: bool = False


@dataclass(frozen=True)
class AgreementTarget:
    other: str
    max_error: float  # The most that may differ from it.


Goal = ErrorTarget | ReviewBudget | RecallTarget | AgreementTarget


def is_one_floor(goal: Goal) -> bool:
    return isinstance(goal, ReviewBudget | AgreementTarget) or (
        isinstance(goal, ErrorTarget) and not goal.per_label
    )


def read_goal(
    max_error: float | str | None = None,
    review_budget: float | str | None = None,
    per_label: bool = False,
    label: str | None = None,
    min_recall: float | str | None = None,
    agree_with: str | None = None,
) -> Goal:
    if agree_with:
        if (review_budget, per_label, label, min_recall) != (None, False, None, None):
            raise InputError("A floor against another classifier takes a target, and no other goal.")
        return AgreementTarget(
            agree_with, DEFAULT_MAX_ERROR if max_error is None else read_max_error(max_error)
        )
    if label is not None or min_recall is not None:
        if (max_error, review_budget, per_label) != (None, None, False):
            raise InputError("A threshold for recall is a goal of its own. Ask for a floor separately.")
        return _read_recall(label, min_recall)
    if review_budget is None or (max_error is not None and not per_label):
        return ErrorTarget(DEFAULT_MAX_ERROR if max_error is None else read_max_error(max_error), per_label)
    if per_label:
        raise InputError("Floors for each label come from a target error, not from a review budget.")
    return read_budget(review_budget)


def read_budget(review_budget: float | str) -> ReviewBudget:
    amount, _, period = str(review_budget).partition("/")
    weekly = period.strip().lower() == "week"
    number = read_number(amount if weekly else review_budget)
    if number is None or number < 0 or ("%" in amount if weekly else number >= 1):
        raise InputError(
            f"{review_budget} is not a review budget. Give a share of results, such as 10% or 0.1, "
            "or a number of reviews, such as 500/week."
        )
    return ReviewBudget(number, weekly)


def _read_recall(label: str | None, written: float | str | None) -> RecallTarget:
    if label is None or written is None:
        raise InputError(
            "A threshold for recall needs both a label and the share of it to catch.",
            Remedy("To name the label", option="label", value="LABEL"),
            Remedy("To say how much to catch", option="min_recall", value="0.95"),
        )
    recall = read_number(written)
    if recall is None or not 0 < recall <= 1 - SMALLEST_TARGET:
        raise InputError(
            f"{written} is not a recall to prove. Give a share above 0 and below 1, such as 0.95 or 95%."
        )
    return RecallTarget(label, recall)
