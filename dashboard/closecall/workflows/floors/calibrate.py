"""Recommends a floor with a proven error bound, or says why none can be promised."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from closecall.model.definitions import listed
from closecall.model.errors import ConflictError, InputError
from closecall.model.floors import Calibration, Proof
from closecall.model.samples import Scope
from closecall.model.values import counted, percent
from closecall.stats.floors import GRID, step_within_budget
from closecall.stats.intervals import Flags
from closecall.stats.running import MOST_LABELS, Ladder
from closecall.store.classifiers.catalog import find_version, set_floor
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import answered_datasets
from closecall.store.samples.stored import record_unfitted
from closecall.workflows.floors import proof
from closecall.workflows.floors.definition_file import DefinitionFile
from closecall.workflows.floors.evidence import SCALES, Evidence, Floors, Recommendation, load_evidence
from closecall.workflows.floors.goal import (
    DEFAULT_MAX_ERROR,
    AgreementTarget,
    ErrorTarget,
    Goal,
    RecallTarget,
    ReviewBudget,
    is_one_floor,
    read_goal,
)
from closecall.workflows.floors.per_label import per_label_finding
from closecall.workflows.floors.recall import check_label, recall_finding
from closecall.workflows.floors.wording import about, exact_percent
from closecall.workflows.samples.choosing import FEWEST_LABELS
from closecall.workflows.samples.ground import Ground, by_label
from closecall.workflows.samples.progress import sample_to_continue
from closecall.workflows.samples.wording import fitted_reason, holes_note, scope_sentence

if TYPE_CHECKING:
    from closecall.workflows.floors.agreement import Agreement

# Fields of a `Calibration`: those that depend on the goal.
Finding = dict[str, Any]

OneFloor = ErrorTarget | ReviewBudget

_GROUNDS_TRIED = 3


def calibrate(
    store: Store,
    ref: str,
    max_error: float | str | None = None,
    review_budget: float | str | None = None,
    scope: Scope | None = None,
    apply: bool = False,
    model: str | None = None,
    sample: int | None = None,
    not_fitted: bool = False,
    per_label: bool = False,
    label: str | None = None,
    min_recall: float | str | None = None,
    write: Path | None = None,
    agree_with: str | None = None,
    max_cost: float | None = None,
    may_ask: Callable[[str], bool] = lambda _: True,
    report: Callable[[Recommendation], None] | None = None,
) -> Calibration:
    """Give `max_error` (0.05 or "5%", the default) or `review_budget` (0.1, "10%" or "500/week"), or a recall.

    With `agree_with`, `may_ask` is told the cost before any call. `report` comes before anything is applied.
    """
    goal = read_goal(max_error, review_budget, per_label, label, min_recall, agree_with)
    if max_cost is not None and not agree_with:
        raise InputError("Only a floor against another classifier makes calls, so only that takes a cap.")
    if report and agree_with:
        raise InputError(
            "A report is on errors against gold labels, so a floor against a classifier has none."
        )
    with nullcontext() if agree_with else store.hold():
        file = None if write is None else DefinitionFile(store, write, ref, goal, apply)
        if not_fitted:
            vouch_for_edits(store, ref)
        evidence = load_evidence(store, ref, scope, model, sample, for_a_floor=True)
        found = (
            _agree(evidence, goal, max_cost, may_ask)
            if isinstance(goal, AgreementTarget)
            else recommend(evidence, goal)
        )
        if report:
            report(found)
        return apply_floor(store, found, file) if apply else found.calibration


def agreement_on(evidence: Evidence, goal: AgreementTarget) -> "Agreement":
    from closecall.workflows.floors.agreement import Agreement  # It loads the engines.

    return Agreement(evidence, goal.other, goal.max_error)


def _agree(
    evidence: Evidence, goal: AgreementTarget, max_cost: float | None, may_ask: Callable[[str], bool]
) -> Recommendation:
    agreement = agreement_on(evidence, goal)
    plan = agreement.plan(max_cost)
    if plan and not may_ask(cost := agreement.describe(plan)):
        found = agreement.found()
        found.calibration.notes.append(cost)
        return found
    agreement.ask(max_cost)
    return agreement.found()


def vouch_for_edits(store: Store, *refs: str) -> None:
    """Record the user's word that these versions were not edited to suit labels that were already there."""
    for ref in refs:
        record_unfitted(store, find_version(store, ref).id)


def recommend(evidence: Evidence, goal: Goal) -> Recommendation:
    """From the labels and answers that are stored."""
    if isinstance(goal, AgreementTarget):
        return agreement_on(evidence, goal).found()
    ground, finding = _finding(evidence, goal)
    floors = Floors(evidence, ground)
    step = None if finding.get("floor") is None else round(finding["floor"] * 100)
    covered = ground.covered(_labels_used(ground, step)) if ground else None
    uncovered = evidence.grounds.uncovered(ground)
    if covered and (step is not None or finding.get("threshold") is not None):
        finding["summary"] += f" {scope_sentence(covered, uncovered)}"
    target = goal.max_error if isinstance(goal, ErrorTarget) else None
    labels_used = covered.labels if covered else 0
    under_way = sample_to_continue(evidence.grounds, target if is_one_floor(goal) else None)
    calibration = Calibration(
        classifier=evidence.version.key,
        version=evidence.version.number,
        model=evidence.subject.model,
        dataset=evidence.scope.dataset,
        scale=SCALES[evidence.version.kind],
        confidence=ground.confidence if ground else 0.95,
        open_sample=under_way and under_way.id,
        labels_used=labels_used,
        labels_left_out=max(evidence.on_labelled.labelled - labels_used, 0),
        notes=_notes(floors, step, goal, labels_used),
        stale=evidence.stale,
        **{"max_error": target, "scope": covered, "uncovered": uncovered} | finding,
    )
    return Recommendation(calibration, floors)


def apply_floor(store: Store, found: Recommendation, file: DefinitionFile | None = None) -> Calibration:
    """Store the floor with what it takes to prove it again."""
    calibration, ground = found.calibration, found.floors.ground
    if calibration.threshold is not None:
        raise InputError(
            "A threshold for recall is not a floor, so it is not stored. Use it in your own code."
        )
    if calibration.floor is None:
        return calibration
    evidence = calibration.model_dump(mode="json", exclude={"applied", "notes", "stale"})
    frozen = Proof(
        bounds=ground.bounds, test=ground.planned, through=ground.through, population=ground.population
    )
    evidence["proof"] = frozen.model_dump(mode="json")
    if calibration.by_label:
        parts = by_label(ground)
        evidence["by_label_id"] = {part.choice: calibration.by_label[label] for label, part in parts.items()}
    with file.taking(calibration.floor) if file else nullcontext():
        set_floor(
            store,
            calibration.classifier,
            calibration.floor,
            "calibrated",
            calibration.version,
            calibration.model,
            evidence,
        )
    return calibration.model_copy(update={"applied": True, "stale": None})


def apply_if_unchanged(store: Store, shown: Recommendation, goal: Goal) -> None:
    """For a page that may have been left open: the floor is worked out again, on today's results and labels."""
    before = shown.floors.evidence
    picked = before.grounds.picked
    sample = picked.sample.id if picked and picked.sample else None
    with store.hold():
        evidence = load_evidence(
            store,
            before.version.ref,
            before.scope,
            before.subject.model,
            sample,
            for_a_floor=True,
        )
        found = recommend(evidence, goal)
        if any(
            getattr(found.calibration, key) != getattr(shown.calibration, key)
            for key in ("floor", "by_label")
        ):
            raise ConflictError(
                "Results or labels have changed since that was shown, so nothing was applied."
            )
        apply_floor(store, found)


def _finding(evidence: Evidence, goal: OneFloor | RecallTarget) -> tuple[Ground | None, Finding]:
    if isinstance(goal, RecallTarget):
        check_label(evidence, goal.label)
    if not (evidence.graded if isinstance(goal, RecallTarget) else evidence.with_confidence):
        return None, _nothing_to_rank(evidence)
    if isinstance(goal, ReviewBudget) or (isinstance(goal, ErrorTarget) and not goal.per_label):
        return _find(evidence, goal)
    # These need labels on every kind of answer, which a sample with a goal does not have.
    choice = evidence.grounds.choose(Ground.start, FEWEST_LABELS, proof=True)
    ground = next(iter(choice.grounds), None)
    if isinstance(goal, RecallTarget):
        finding = recall_finding(evidence, ground, goal)
    else:
        finding = per_label_finding(evidence, ground, goal.max_error)
    if ground is None and choice.fitted:
        finding |= {
            "no_floor": "fitted",
            "summary": f"{finding['summary']} {fitted_reason(evidence.grounds)}",
        }
    elif ground is None and choice.partial:
        only = choice.partial.covered(choice.partial.start()).text
        finding |= {
            "no_floor": "not_covered",
            "summary": f"{finding['summary']} The labels speak only for {only}.",
        }
    return ground, finding


def _find(evidence: Evidence, goal: OneFloor) -> tuple[Ground | None, Finding]:
    choice = evidence.grounds.choose(proof.surest_start, most=_GROUNDS_TRIED, proof=True)
    best: tuple[Ground, int, float] | None = None
    for ground in choice.grounds:
        newest, proven = choice.grounds[0], _proven(evidence, ground, goal)
        if proven is None:
            continue
        step, bound = proven
        # What was proven earlier stands, unless newer labels speak against it or prove a floor for more.
        latest = proof.seen(newest, newest.above(step))
        if ground is not newest and latest.wrong > bound * latest.labelled + 1:
            continue
        if best is None or (ground.population == best[0].population and (step, bound) < best[1:]):
            best = ground, step, bound
    if best:
        return best[0], _promise(Floors(evidence, best[0]), *best[1:])
    if choice.grounds:
        return choice.grounds[0], _not_yet(evidence, choice.grounds[0], goal)
    finding = _not_yet(evidence, None, goal)
    if choice.fitted:
        return None, finding | {
            "no_floor": "fitted",
            "summary": f"No floor yet. {fitted_reason(evidence.grounds)}",
        }
    if part := choice.partial:
        proven = _proven(evidence, part, goal)
        covered = part.covered(_labels_used(part, proven[0] if proven else None))
        rest = evidence.grounds.uncovered(part)
        what = "The labels speak only"
        if proven:
            what = f"A floor of {GRID[proven[0]]:g}, with at most {exact_percent(proven[1])} wrong, is proven only"
        summary = (
            f"No floor yet for these {counted(evidence.graded, 'result')}. {what} for {covered.text}. "
            f"The other {rest:,} may differ, so label a sample that covers them."
        )
        finding |= {"no_floor": "not_covered", "summary": summary, "scope": covered, "uncovered": rest}
    return None, finding


def _proven(evidence: Evidence, ground: Ground, goal: OneFloor) -> tuple[int, float] | None:
    """A floor in hundredths, and its bound."""
    if isinstance(goal, ErrorTarget):
        step = proof.proven_step(ground, goal.max_error)
        return None if step is None else (step, goal.max_error)
    # The floor comes from confidences alone, so its one test gets the whole level.
    step = _within_budget(evidence, ground, goal)
    bound = proof.bound_at(ground, step)
    return None if bound is None else (step, bound)


def _within_budget(evidence: Evidence, ground: Ground, budget: ReviewBudget) -> int:
    share = budget.amount
    if budget.weekly:
        if not evidence.weekly_traces:
            raise InputError(
                f"The traces of {evidence.version.ref} do not have times on two or more days, so their weekly "
                "number is unknown. Give the budget as a share of results, such as 10%."
            )
        share /= evidence.weekly_traces
    return step_within_budget(ground.results, min(share * ground.population, ground.results[0] - 1))


def _labels_used(ground: Ground, step: int | None) -> Flags:
    used = ground.start() | proof.surest_start(ground)
    return (used if step is None else used | ground.above(step)) & (ground.rows.step >= 0)


def _nothing_to_rank(evidence: Evidence) -> Finding:
    ref = evidence.version.ref + ("" if evidence.scope == Scope() else " in this scope")
    if not evidence.graded:
        summary = f"{ref} has no answers to calibrate. Run it on some traces, or import results with a label."
        return {"no_floor": "no_results", "summary": summary}
    summary = (
        f"No floor can be set: the results of {ref} have no confidence. If your file has one, import it again "
        "with that column as the confidence, replacing these; otherwise use a model that reports one."
    )
    return {"no_floor": "no_confidence", "summary": summary}


def _not_yet(evidence: Evidence, ground: Ground | None, goal: OneFloor) -> Finding:
    target = goal.max_error if isinstance(goal, ErrorTarget) else DEFAULT_MAX_ERROR
    aim = f"a target of {exact_percent(target)}"
    if isinstance(goal, ReviewBudget):
        step = _within_budget(evidence, evidence.grounds.whole, goal)
        summary = f"No floor yet. {GRID[step]:g} fits the budget, but it takes a sample to bound its error."
        return {"no_floor": "too_few_labels", "labels_needed": 200, "summary": summary}
    if ground is None:
        return _before_a_sample(evidence.grounds.whole, target, aim)
    used = _labels_used(ground, None)
    labels, texts = ground.rows.count(used), ground.rows.count(used & ground.rows.first)
    labelled, wrong, _ = proof.seen(ground, proof.surest_start(ground) & ground.rows.first)
    lowest = proof.lowest_error(ground)
    supported = f" The lowest error that these labels can prove is {exact_percent(lowest)}." if lowest else ""
    # More labels would add to these, so the plan is for the stricter test.
    needed = Ladder(ground.results, target, 0.05 if ground.test == "running" else 0.025).likely_labels(
        wrong, labelled
    )
    if needed is None:
        summary = f"No floor: {aim} is out of reach. {_obstacle(ground, target)}{supported}"
        return {"no_floor": "out_of_reach", "lowest_error": lowest, "summary": summary}
    needed = about(max(needed, 10))
    more = f"About {needed:,} more should be enough."
    if 2 * texts < labels:
        more = f"They repeat {counted(texts, 'text')}, and each counts once. It takes about {needed:,} other texts."
    summary = f"No floor yet. {counted(labels, 'label')} cannot prove {aim}. {more}{supported}"
    return {"no_floor": "too_few_labels", "labels_needed": needed, "lowest_error": lowest, "summary": summary}


def _before_a_sample(whole: Ground, target: float, aim: str) -> Finding:
    ladder = Ladder(whole.results, target, 0.05)
    if (needed := ladder.likely_labels(0, 0)) is None:
        summary = f"No floor. Proving {aim} would take more than {MOST_LABELS:,} labels."
        return {"no_floor": "out_of_reach", "summary": summary}
    # A watch's few labels prove no floor, but can show that a sample would be wasted.
    seen = proof.seen(whole, proof.surest_start(whole) & whole.rows.first)
    if seen.labelled >= FEWEST_LABELS / 2 and seen.is_clearly_above(target, ladder.level):
        return {
            "no_floor": "out_of_reach",
            "summary": f"No floor: {aim} is out of reach. {_obstacle(whole, target)}",
        }
    summary = (
        f"No floor yet. Proving {aim} takes a sample of about {about(needed):,} labels, if all goes well."
    )
    return {"no_floor": "too_few_labels", "labels_needed": about(needed), "summary": summary}


def _obstacle(ground: Ground, target: float) -> str:
    step = proof.first_rung(ground)
    labelled, wrong, _ = proof.seen(ground, ground.above(step))
    if wrong < target * labelled:
        return f"Proving it would take more than {MOST_LABELS:,} labels."
    return (
        f"Even in the surest {percent(ground.results[step] / ground.population, 0)} of results, at a floor of "
        f"{GRID[step]:g}, {wrong:,} of {labelled:,} labelled ones are wrong ({percent(wrong / labelled)})."
    )


def _promise(floors: Floors, step: int, max_error: float) -> Finding:
    effect, ground = floors.effect(step), floors.ground
    to_review, coverage = effect.below.results, effect.kept.results / ground.population
    weekly = floors.per_week(to_review)
    if not to_review:
        review = "none go"
    elif weekly is not None and weekly >= 1:
        review = f"about {about(weekly):,} a week go"
    else:
        review = f"{to_review:,} of {ground.population:,} go"
    return {
        "summary": (
            f"Set minConfidence to {GRID[step]:g}: {percent(coverage)} of results are accepted, "
            f"at most {exact_percent(max_error)} of those are wrong "
            f"({exact_percent(ground.confidence)} confidence), and {review} to review."
        ),
        "floor": GRID[step],
        "max_error": max_error,
        "coverage": coverage,
        "to_review": to_review,
        "reviews_per_week": weekly,
        "kept_labelled": effect.kept.labelled,
        "wrong": effect.kept.wrong,
    }


def _notes(floors: Floors, step: int | None, goal: Goal, labels_used: int) -> list[str]:
    evidence, ground = floors.evidence, floors.chosen
    if isinstance(goal, RecallTarget):
        left_out = (
            [f"Left out, and never flagged: {'; '.join(evidence.left_out)}."] if evidence.left_out else []
        )
        holes = ground and ground.rows.count(ground.start() & ground.rows.hole)
        return ([holes_note(holes, "flag less")] if holes else []) + left_out
    target = goal.max_error if isinstance(goal, ErrorTarget) and not goal.per_label else None
    notes = [f"The floor applies to {SCALES[evidence.version.kind]}."]
    if evidence.version.kind == "noul":
        notes.append("A noul's floor fills the review queue, and never tags a result as low confidence.")
    if evidence.since_break:
        notes.append("The floor in force is broken, so this looks only at the traffic since it broke.")
    if ground and (holes := ground.rows.count(_labels_used(ground, step) & ground.rows.hole)):
        settled = target and proof.proven_step(ground, target, holes_right=True)
        gains = target and settled is not None and (step is None or settled < step)
        notes.append(holes_note(holes, f"prove a floor of {GRID[int(settled or 0)]:g}" if gains else None))
    if ground and step is not None:
        answered = answered_datasets(evidence.store, evidence.version)
        if others := [name for name in answered if name not in ground.survey.datasets]:
            notes.append(f"Once applied, it will also govern {listed(others, 3)}, where it is not proven.")
        if tries := ground.sample and ground.sample.failed_tries:
            notes.append(
                f"{counted(tries, 'earlier sample')} proved no floor. Each new try is a new chance to be wrong."
            )
    if (unused := evidence.on_labelled.labelled - labels_used) > 0 and not ground:
        notes.append(
            f"It is right on {evidence.on_labelled.right:,} of the {counted(unused, 'trace')} with a gold label, "
            "which need not be typical."
        )
    if evidence.no_confidence and evidence.with_confidence:
        notes.append(
            f"The promise does not cover {counted(evidence.no_confidence, 'result')} with no confidence, "
            "counted neither as accepted nor as sent to review."
        )
    if evidence.left_out:
        notes.append(f"Left out: {'; '.join(evidence.left_out)}.")
    return notes
