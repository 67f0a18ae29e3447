"""Measuring a classifier, choosing its floor, and using that floor in production."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Unpack

from pydantic import Field, ValidateAs

from closecall.actions.fields import (
    Key,
    LocalPath,
    Moment,
    ResolvedModel,
    Scoped,
    Share,
    SliceField,
    as_path,
    fill,
)
from closecall.actions.registry import Caller, Permission, action
from closecall.model.decide import DEFAULT_TIMEOUT_SECONDS, Decision, DecisionRequest, GivenAnswer
from closecall.model.floors import Calibration, FloorInForce, Recheck, Report
from closecall.model.improve import Outlook
from closecall.model.runs import Dollars
from closecall.model.samples import Sample, Scope
from closecall.model.values import read_max_error
from closecall.store.engine.project import ProjectStore
from closecall.workflows.data.writing import write_text
from closecall.workflows.decide.deciding import Decider
from closecall.workflows.floors import applying
from closecall.workflows.floors.applying import set_floor_by_hand
from closecall.workflows.floors.calibrate import calibrate as recommend_floor
from closecall.workflows.floors.calibrate import vouch_for_edits
from closecall.workflows.floors.calibration_data import Recommendation
from closecall.workflows.floors.goal import read_budget
from closecall.workflows.floors.in_force import floor_in_force, floors_of
from closecall.workflows.floors.recheck import recheck as recheck_floor
from closecall.workflows.floors.recheck import sample_to_settle
from closecall.workflows.floors.report import report as build_report
from closecall.workflows.improve.outlook import outlook_for


@action(Permission.READ, "GET /api/report")
def report(
    caller: Caller,
    key: Key,
    *,
    floor: Share = None,
    by: SliceField = None,
    min_accuracy: Share = None,
    sample: int | None = None,
    model: ResolvedModel = None,
    **scope: Unpack[Scoped],
) -> Report:
    """Measure accuracy and calibration, and say which results they speak for. `min_accuracy` adds a `gate`."""
    return build_report(
        caller.store,
        key,
        scope=fill(Scope, scope),
        floor=floor,
        model=model,
        sample=sample,
        by=by,
        min_accuracy=min_accuracy,
    )


@action(
    Permission.READ,
    "POST /api/calibrate",
    raised_by=dict.fromkeys(["apply", "agree_with", "not_fitted"], Permission.EDIT),
)
def calibrate(
    caller: Caller,
    key: Key,
    max_error: Share = None,
    *,
    review_budget: Annotated[Share, Field(description="How much may go to review: 10% or 500/week.")] = None,
    per_label: bool = False,
    label: str | None = None,
    min_recall: Share = None,
    agree_with: str | None = None,
    max_cost: Dollars | None = None,
    dry_run: bool = False,
    apply: bool = False,
    if_floor: float | Mapping[str, float | None] | None = None,
    write: LocalPath = None,
    html: LocalPath = None,
    not_fitted: bool = False,
    sample: int | None = None,
    model: ResolvedModel = None,
    **scope: Unpack[Scoped],
) -> Calibration:
    """Recommend a floor with a proven error bound, or say why there is none. Only `apply` stores it.

    With both `max_error` and `review_budget`, `goal` says whether the two can be met together, and `steps` what
    could help. `agree_with` bounds how often the answers differ from that classifier's, and
    may call it, up to `max_cost`.
    `label` with `min_recall` finds a threshold that catches that much of the label. `not_fitted` records that
    no label shaped this version's edit. A dry run stores nothing, calls no model, and says what calls would cost.
    `if_floor` is a floor, or floors by label, that you saw earlier: any other outcome is a conflict.
    """
    file = as_path(write)

    def may_ask(cost: str) -> bool:
        caller.approve(cost)
        return True

    def find_outlook(found: Recommendation) -> Outlook:
        return outlook_for(found, read_max_error(max_error or 0), read_budget(review_budget or 0))

    def write_report(found: Recommendation) -> None:
        from closecall.reports.floors.html import calibration_html  # Plotly is slow to load.

        write_text(
            caller.store, Path(html or ""), calibration_html(caller.store, found), [file] if file else []
        )

    return recommend_floor(
        caller.store,
        key,
        max_error=max_error,
        review_budget=review_budget,
        scope=fill(Scope, scope),
        apply=apply,
        dry_run=dry_run,
        by=caller.name,
        outlook=None if max_error is None or review_budget is None else find_outlook,
        if_floor=if_floor,
        model=model,
        sample=sample,
        not_fitted=not_fitted,
        per_label=per_label,
        label=label,
        min_recall=min_recall,
        write=file,
        agree_with=agree_with,
        max_cost=max_cost,
        may_ask=may_ask,
        show_workings=caller.show_workings,
        report=write_report if html else None,
    )


@action(Permission.EDIT, "POST /api/not-fitted", command="not-fitted")
def record_not_fitted(caller: Caller, keys: Annotated[Sequence[str], Field(alias="classifiers")]) -> None:
    """Record your word that no existing label shaped the edits that made these versions."""
    vouch_for_edits(caller.store, *keys)


@action(Permission.READ, "GET /api/recheck")
def recheck(caller: Caller, key: Key, *, max_error: Share = None, **scope: Unpack[Scoped]) -> Recheck:
    """Test the stored floor on the traffic since it was applied."""
    return recheck_floor(caller.store, key, max_error=max_error, scope=fill(Scope, scope))


@action(Permission.READ, "GET /api/floor")
def floor(caller: Caller, key: Key) -> FloorInForce:
    """Return the floor in force, with its status and scope."""
    return floor_in_force(caller.store, key)


@action(Permission.READ, "GET /api/floor/history", command="floor")
def floor_history(caller: Caller, key: Key) -> list[FloorInForce]:
    """List every floor that a classifier has had, newest first."""
    return floors_of(caller.store, key)


@action(Permission.EDIT, "POST /api/floor", command="floor")
def set_floor(
    caller: Caller,
    key: Key,
    value: Annotated[Share, Field(alias="floor")],
    *,
    max_error: Share = None,
    model: ResolvedModel = None,
) -> FloorInForce:
    """Set a floor by hand, with no proof, and put its version in production. With `max_error` it can break.

    Null clears the floor, which is not the same as 0.
    """
    return set_floor_by_hand(caller.store, key, value, model, max_error, caller.name)


@action(Permission.EDIT, "POST /api/floor/restore", command="floor")
def restore_floor(caller: Caller, key: Key, restore: Annotated[int, Field(alias="id")]) -> FloorInForce:
    """Put an earlier floor and its version back in production. It is judged afresh, on today's labels."""
    return applying.restore_floor(caller.store, key, restore, caller.name)


@action(Permission.EDIT, "POST /api/floor/sample", command="floor")
def check_floor(caller: Caller, key: Key) -> Sample:
    """Start the sample that settles a doubtful floor, replaces a broken one or checks any other, or return it."""
    return sample_to_settle(caller.store, key)


@action(Permission.DECIDE, "POST /api/decide", updates_floors="never")
def decide(
    caller: Caller,
    key: Key,
    *,
    input: str | None = None,
    output: str | None = None,
    messages: Sequence[Mapping[str, Any]] | None = None,
    metadata: Mapping[str, Any] | None = None,
    trace_id: str | None = None,
    dataset: str | None = None,
    timestamp: Moment = None,
    answer: Annotated[
        GivenAnswer | Mapping[str, Any] | None, ValidateAs(GivenAnswer | None, lambda given: given)
    ] = None,
    answers: Annotated[
        Mapping[str, GivenAnswer | Mapping[str, Any]] | None,
        ValidateAs(dict[str, GivenAnswer] | None, lambda given: given),
    ] = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> Decision:
    """Classify one trace, or take its `answer`, and store both. `action` is "accept" or "review".

    `messages` may be in any format that an import reads. A repeat of a `trace_id` gives the stored decision, with a
    person's label once there is one. `timeout` is how many seconds to wait for the model. For a learned
    classifier, `answer` is its source's, and `answers` has those of any of its sources by key.
    """
    request = fill(DecisionRequest, locals(), classifier=key)
    if isinstance(caller.store, ProjectStore):
        caller.store.linger()
    decider: Decider = caller.kept_open.get(Decider) or caller.kept_open.setdefault(
        Decider, Decider(caller.store)
    )
    return decider.decide(request)
