"""Recommends a floor with a proven error bound, or says why none can be promised."""

import math
from typing import Any

from closecall.model.definitions import listed
from closecall.model.errors import InputError
from closecall.model.floors import Calibration
from closecall.model.numbers import counted, percent
from closecall.stats import floors
from closecall.stats.intervals import upper_bound
from closecall.store.classifiers.catalog import set_floor
from closecall.store.engine.sql import Store
from closecall.workflows.floors.evidence import SCALES, Evidence, load_evidence, stale_reason
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR, ErrorTarget, Goal, ReviewBudget, read_goal
from closecall.workflows.floors.wording import about, exact_percent

# Fields of a `Calibration`: those that depend on the goal.
Finding = dict[str, Any]


def calibrate(
    store: Store,
    ref: str,
    max_error: float | str | None = None,
    review_budget: float | str | None = None,
    dataset: str | None = None,
    apply: bool = False,
    model: str | None = None,
) -> Calibration:
    """Give `max_error` (0.05 or "5%", the default) or `review_budget` (0.1, "10%" or "500/week")."""
    goal = read_goal(max_error, review_budget)
    with store.hold():
        calibration = recommend(load_evidence(store, ref, dataset, model), goal)
        return apply_floor(store, calibration) if apply else calibration


def recommend(evidence: Evidence, goal: Goal) -> Calibration:
    """Works on the counts alone, so a page can call it on every change of goal."""
    if not evidence.with_confidence:
        finding = _nothing_to_rank(evidence)
    elif isinstance(goal, ErrorTarget):
        finding = _for_target(evidence, goal.max_error)
    else:
        finding = _for_budget(evidence, goal)
    return Calibration(
        classifier=evidence.version.key,
        version=evidence.version.number,
        model=evidence.grading.model,
        dataset=evidence.grading.dataset,
        scale=SCALES[evidence.version.kind],
        confidence=floors.overall_confidence(evidence.rounds),
        rounds=evidence.rounds,
        provisional=evidence.open_sample is not None,
        labels_used=evidence.labels_used,
        labels_left_out=evidence.counts.targeted_labels,
        notes=_notes(evidence),
        stale=stale_reason(evidence.grading),
        **{"max_error": goal.max_error if isinstance(goal, ErrorTarget) else None} | finding,
    )


def apply_floor(store: Store, calibration: Calibration) -> Calibration:
    """Store the floor with its evidence. A provisional one is not stored: stopping early voids the promise."""
    if calibration.floor is None or calibration.provisional:
        return calibration
    set_floor(
        store,
        calibration.classifier,
        calibration.floor,
        "calibrated",
        calibration.version,
        calibration.model,
        calibration.model_dump(mode="json", exclude={"applied", "notes", "stale"}, exclude_none=True),
    )
    return calibration.model_copy(update={"applied": True, "stale": None})


def _nothing_to_rank(evidence: Evidence) -> Finding:
    dataset = evidence.grading.dataset
    ref = evidence.version.ref + ("" if dataset is None else f" in {dataset}")
    if not evidence.graded:
        summary = f"{ref} has no answers to calibrate. Run it on some traces, or import results with a label."
        return {"no_floor": "no_results", "summary": summary}
    summary = (
        f"No floor can be set: the results of {ref} have no confidence. If your file has one, import it again "
        "with that column as the confidence, replacing these; otherwise use a model that reports one."
    )
    return {"no_floor": "no_confidence", "summary": summary}


def _for_target(evidence: Evidence, target: float) -> Finding:
    level = floors.level_of_round(evidence.rounds)
    step = floors.proven_step(*evidence.curves, target, level)
    if step is not None:
        return _promise(evidence, step, target)
    used = evidence.labels_used
    lowest = _rounded_up(floors.lowest_provable_error(*evidence.curves, level))
    finding: Finding = {"lowest_error": lowest if lowest < 1 else None}
    supported = (
        f" The lowest error that these labels can prove is {exact_percent(lowest)}." if lowest < 1 else ""
    )
    # More labels would be a further round, unless they finish the one under way.
    further = used > 0 and evidence.open_sample is None
    next_level = floors.level_of_round(evidence.rounds + further)
    total = floors.labels_to_prove(*evidence.curves, target, next_level)
    if total is None:
        verdict = "looks out of reach so far" if evidence.open_sample else "is out of reach"
        summary = f"No floor: a target of {exact_percent(target)} {verdict}. {_obstacle(evidence, target)}{supported}"
        return finding | {"no_floor": "out_of_reach", "summary": summary}
    needed = about(max(total - used, 10))
    if sample := evidence.open_sample:
        summary = (
            f"No floor yet: finish the random sample, which has {counted(sample.remaining, 'trace')} to go."
        )
    elif used:
        summary = (
            f"No floor yet: {counted(used, 'label')} cannot prove a target of {exact_percent(target)}. "
            f"About {needed:,} more, drawn at random, should be enough.{supported}"
        )
    else:
        fewest = floors.fewest_labels(evidence.curves.results, target, next_level)
        summary = (
            f"No floor yet: there are no representative labels. A target of {exact_percent(target)} needs a "
            f"random sample of about {needed:,}, or {fewest:,} if the model gets every one right."
        )
    return finding | {"no_floor": "too_few_labels", "labels_needed": needed, "summary": summary}


def _obstacle(evidence: Evidence, target: float) -> str:
    step = int(floors.start_levels(evidence.curves.results, 1).nonzero()[0][-1])
    kept = evidence.effect(step).kept
    if kept.wrong < target * kept.labelled or not kept.labelled:
        return f"Proving it would take more than {floors.MOST_LABELS:,} labels."
    return (
        f"Even in the surest {percent(kept.results / evidence.graded, 0)} of results, at a floor of "
        f"{floors.GRID[step]:g}, {kept.wrong:,} of {kept.labelled:,} labelled ones "
        f"are wrong ({percent(kept.wrong / kept.labelled)})."
    )


def _for_budget(evidence: Evidence, budget: ReviewBudget) -> Finding:
    """The floor comes from confidences alone, so its one test gets the whole level."""
    share = budget.amount
    if budget.weekly and not evidence.weekly_traces:
        raise InputError(
            f"The traces of {evidence.version.ref} do not have times on two or more days, so their weekly "
            "number is unknown. Give the budget as a share of results, such as 10%."
        )
    if budget.weekly and evidence.weekly_traces:
        share /= evidence.weekly_traces
    results, labelled, wrong = evidence.curves
    step = floors.step_within_budget(results, min(share * evidence.graded, results[0] - 1))
    level = floors.level_of_round(evidence.rounds)
    bound = _rounded_up(upper_bound(wrong[step], labelled[step], level))
    if bound < 1:
        return _promise(evidence, step, bound)
    needed = about(floors.labels_to_prove(results, labelled * 0, wrong * 0, DEFAULT_MAX_ERROR, level) or 0)
    summary = (
        f"No floor yet: {floors.GRID[step]:g} fits the budget, but the labels cannot bound its error. "
        f"A random sample of about {needed:,} would."
    )
    return {"no_floor": "too_few_labels", "labels_needed": needed, "summary": summary}


def _promise(evidence: Evidence, step: int, max_error: float) -> Finding:
    effect = evidence.effect(step)
    to_review, coverage = effect.below.results, effect.kept.results / evidence.graded
    weekly = evidence.per_week(to_review)
    if not to_review:
        review = "none go"
    elif weekly is not None and weekly >= 1:
        review = f"about {about(weekly):,} a week go"
    else:
        review = f"{to_review:,} of {evidence.graded:,} go"
    opening = "Provisionally, set" if evidence.open_sample else "Set"
    return {
        "summary": (
            f"{opening} minConfidence to {floors.GRID[step]:g}: {percent(coverage)} of results are accepted, "
            f"at most {exact_percent(max_error)} of those are wrong "
            f"({exact_percent(floors.overall_confidence(evidence.rounds))} confidence), and {review} to review."
        ),
        "floor": floors.GRID[step],
        "max_error": max_error,
        "coverage": coverage,
        "to_review": to_review,
        "reviews_per_week": weekly,
        "kept_labelled": effect.kept.labelled,
        "wrong": effect.kept.wrong,
    }


def _notes(evidence: Evidence) -> list[str]:
    used = counted(evidence.labels_used, "representative label")
    notes = [f"Uses {used}. The floor applies to {SCALES[evidence.version.kind]}."]
    if evidence.version.kind == "noul":
        notes.append("A noul's floor fills the review queue, and never tags a result as low confidence.")
    if sample := evidence.open_sample:
        notes.append(
            f"Provisional until the random sample is complete: {sample.labelled:,} of {sample.size:,} are "
            "labelled. Stopping when the floor looks good would break the promise."
        )
    if evidence.rounds > 1:
        notes.append(
            f"This is round {evidence.rounds} of labels for this version, tested at "
            f"{exact_percent(floors.level_of_round(evidence.rounds))}. The confidence over all rounds is "
            f"{exact_percent(floors.overall_confidence(evidence.rounds))}."
        )
    if evidence.no_confidence and evidence.with_confidence:
        notes.append(
            f"The promise does not cover {counted(evidence.no_confidence, 'result')} with no confidence, "
            "counted neither as accepted nor as sent to review."
        )
    if (unlabelled := evidence.counts.unlabelled_datasets) and evidence.everything.labelled:
        notes.append(
            f"No label comes from {listed(unlabelled, 3)} ({percent(sum(unlabelled.values()) / evidence.graded)} "
            "of results). A promise holds there only if that traffic is like the labelled traces."
        )
    if evidence.left_out:
        notes.append(f"Left out: {'; '.join(evidence.left_out)}.")
    return notes


def _rounded_up(bound: float) -> float:
    return math.ceil(bound * 1000) / 1000
