"""Tests the floor in force on the traffic that has come since it was proven."""

from closecall.model.errors import InputError, Remedy
from closecall.model.floors import Recheck
from closecall.model.samples import FrozenScope, Scope
from closecall.model.values import read_max_error
from closecall.store.engine.sql import Store
from closecall.store.samples.surveys import count_units
from closecall.workflows.proofs.choosing import version_grading
from closecall.workflows.proofs.rechecking import recheck_on
from closecall.workflows.proofs.status import stale_reason, standing_of
from closecall.workflows.samples.watch import overdue_samples


def recheck(
    store: Store, ref: str, max_error: float | str | None = None, scope: Scope | None = None
) -> Recheck:
    asked = FrozenScope.of(scope)
    with store.hold():
        grading, _ = version_grading(store, ref, asked)
        version = grading.versions[0]
        floor = version.classifier.floor
        if floor is None:
            raise InputError(
                f"{version.key} has no floor to recheck.",
                Remedy("To choose one", command="calibrate", argument=version.key, option="apply"),
            )
        promised = floor.max_error if max_error is None else max_error
        if promised is None and floor.agrees_with:
            raise InputError(
                f"The floor of {version.key} was proven against {floor.agrees_with}, so gold labels cannot recheck it.",
                Remedy(
                    "To prove it on new traffic", "calibrate", version.key, "agree_with", floor.agrees_with
                ),
                Remedy("To test how often it is wrong", option="max_error", value="0.05"),
            )
        if promised is None:
            raise InputError(
                f"The floor of {version.key} was not calibrated, so it promises nothing.",
                Remedy("To say what to test", option="max_error", value="0.05"),
            )
        target, standing = read_max_error(promised), standing_of(store, version.key)
        in_force, changed = standing.floor, stale_reason(grading)
        newer = asked.but(stored_after=standing.proven_by or floor.created_at)
        # The labels that chose a floor cannot confirm it. Those of other answers, or of another dataset, can.
        own = in_force.scope and (scope is None or scope.dataset in (None, *in_force.scope.datasets))
        traffic = newer if not changed and (own or count_units(store, grading, newer)) else asked
        found = standing.judgement if max_error is None and not changed and not asked.filters else None
        found = found or recheck_on(store, grading, traffic, floor.value, target)
        overdue = overdue_samples(store, version.key)
    summary = found.sentence(floor, target)
    if not found.results:
        summary = f"No results have come since the {floor.name} was applied, so there is nothing to judge."
    elif found.status == "broken":
        summary += " Calibrate again."
    elif not found.label_counts.labelled:
        summary += " Label a sample of them, then recheck."
    return Recheck(
        classifier=version.key,
        version=version.number,
        model=grading.model,
        summary=summary,
        status=found.status,
        floor=floor.value,
        max_error=target,
        stale=changed or (in_force.reason if in_force.status == "stale" else None),
        overdue=overdue,
        scope=found.scope_summary,
        uncovered=found.results - found.scope_summary.results
        if found.scope_summary
        else 0
        if found.label_counts.labelled
        else found.results,
        kept_labelled=found.label_counts.labelled,
        wrong=found.label_counts.wrong,
        interval=found.interval,
    )
