"""Sending less to review."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from closecall.actions.fields import Key, Share
from closecall.actions.registry import Caller, Permission, action
from closecall.model.improve import Improvement
from closecall.workflows.improve import measuring

Budget = Annotated[Share, Field(description="How much may go to review: 10% or 500/week.")]


@action(Permission.EDIT, "POST /api/improve")
def improve(
    caller: Caller,
    key: Key,
    *,
    others: Annotated[
        str | Sequence[str], Field(alias="with", description="Classifiers whose answers it reads too.")
    ] = (),
    max_error: Share = None,
    review_budget: Budget = None,
    apply: bool = False,
) -> Improvement:
    """Learn corrections from the gold labels, store them as the classifier KEY_learned, and say what that gains.

    It calls no model. `apply` ships the learned classifier's floor, if that accepts more.
    """
    names = [others] if isinstance(others, str) else others
    return measuring.improve(
        caller.store, key, names, max_error, review_budget, apply, caller.name, caller.progress
    )


@action(Permission.READ, "GET /api/improve", command="improve")
def improvement(
    caller: Caller, key: Key, *, max_error: Share = None, review_budget: Budget = None
) -> Improvement:
    """Measure what was last learned for a classifier, on today's labels, without learning again."""
    return measuring.improvement(caller.store, key, max_error, review_budget)
