"""Recommends a floor with a proven error bound, or says why none can be promised."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

from closecall.model.definitions import listed
from closecall.model.errors import ConflictError, InputError
from closecall.model.floors import Calibration, FloorFinding
from closecall.model.improve import Outlook
from closecall.model.samples import Scope
from closecall.model.values import about, counted, day, exact_percent, percent
from closecall.stats.floors import GRID, percent_within_budget
from closecall.stats.intervals import Flags
from closecall.stats.running import MOST_LABELS, Ladder
from closecall.store.classifiers.catalog import find_version
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import answered_datasets
from closecall.store.samples.stored import record_unfitted
from closecall.store.samples.surveys import count_unlabelled_texts
from closecall.workflows.floors.agreement import Agreement
from closecall.workflows.floors.applying import apply_floor
from closecall.workflows.floors.calibration_data import (
    SCALES,
    CalibrationData,
    FloorCurves,
    Recommendation,
    load_calibration_data,
)
from closecall.workflows.floors.definition_file import DefinitionFile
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
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import (
    FEWEST_LABELS,
    confidence_notes,
    fitted_reason,
    holes_note,
    scope_sentence,
    unused_label_notes,
)
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.samples.progress import sample_to_continue

OneFloor = ErrorTarget | ReviewBudget

_SETS_TRIED = 3
_PLENTY = 200_000  # With this many results, counting the unlabelled texts is slow and there are enough.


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
    dry_run: bool = False,
    if_floor: float | Mapping[str, float | None] | None = None,
    by: str | None = None,
    outlook: Callable[[Recommendation], Outlook] | None = None,
    show_workings: Callable[[FloorCurves], None] = lambda _: None,
) -> Calibration:
    """Find the floor for a target error (0.05 or "5%", the default), a review budget or a recall.

    With `agree_with`, `may_ask` is told the cost before any call. `report` is called before anything is applied.
    A dry run makes no call and stores nothing. `if_floor` is a floor that was shown earlier: no call is made,
    and any other outcome is refused.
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
        if not_fitted and not dry_run:
            vouch_for_edits(store, ref)
        data = load_calibration_data(
            store, ref, scope, model, sample, for_a_floor=True, not_fitted=not_fitted
        )
        found = (
            _agree(data, goal, max_cost, lambda cost: not dry_run and if_floor is None and may_ask(cost))
            if isinstance(goal, AgreementTarget)
            else recommend(data, goal)
        )
        if if_floor is not None and if_floor != (found.calibration.by_label or found.calibration.floor):
            raise ConflictError(
                "Results or labels have changed since that was shown, so nothing was applied."
            )
        if outlook:
            found = Recommendation(_with_outlook(found.calibration, outlook(found)), found.curves)
        show_workings(found.curves)
        if report:
            report(found)
        return apply_floor(store, found, file, by) if apply and not dry_run else found.calibration


def _with_outlook(calibration: Calibration, outlook: Outlook) -> Calibration:
    """Lead with whether the goal can be met. Where it cannot, advice to label more would be a dead end."""
    has_floor = calibration.floor is not None or calibration.no_floor not in (
        "too_few_labels",
        "out_of_reach",
    )
    summary = f"{outlook.summary} {calibration.summary}" if has_floor else outlook.summary
    return calibration.but(**dict(outlook) | {"summary": summary})


def _agree(
    data: CalibrationData, goal: AgreementTarget, max_cost: float | None, may_ask: Callable[[str], bool]
) -> Recommendation:
    agreement = Agreement(data, goal)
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


def recommend(data: CalibrationData, goal: Goal) -> Recommendation:
    """Find the floor for a goal from the labels and answers that are stored, without making a call."""
    if isinstance(goal, AgreementTarget):
        return Agreement(data, goal).found()
    labelled_set, finding = _finding(data, goal)
    finding = _within_reach(data, goal, labelled_set, finding)
    curves = FloorCurves(data, labelled_set)
    floor_percent = None if finding.floor is None else round(finding.floor * 100)
    scope_summary = (
        labelled_set.summarise(_labels_used(labelled_set, floor_percent)) if labelled_set else None
    )
    uncovered = data.chooser.uncovered(labelled_set)
    if scope_summary and (floor_percent is not None or finding.threshold is not None):
        finding = finding.but(summary=f"{finding.summary} {scope_sentence(scope_summary, uncovered)}")
    target = goal.max_error if isinstance(goal, ErrorTarget) else None
    if finding.scope is None:
        finding = finding.but(scope=scope_summary, uncovered=uncovered)
    labels_used = scope_summary.labels if scope_summary else 0
    left_out = max(data.on_labelled.labelled - labels_used, 0)
    under_way = sample_to_continue(data.chooser, target if is_one_floor(goal) else None)
    calibration = Calibration(
        classifier=data.version.key,
        version=data.version.number,
        model=data.model,
        dataset=data.scope.dataset,
        scale=SCALES[data.version.kind],
        confidence=labelled_set.confidence if labelled_set else 0.95,
        open_sample=under_way and under_way.id,
        labels_used=labels_used,
        labels_left_out=left_out,
        notes=_notes(curves, floor_percent, goal, labels_used),
        method=_method(curves, finding) + unused_label_notes(left_out if labels_used else 0),
        stale=data.stale,
        **dict(finding.but(max_error=finding.max_error or target)),
    )
    if finding.no_floor == "not_covered" and is_one_floor(goal):
        curves = FloorCurves(data, data.chooser.choose(floor_tests.most_confident_prefix, proof=True).partial)
    return Recommendation(calibration, curves)


def _within_reach(
    data: CalibrationData, goal: Goal, labelled_set: LabelledSet | None, finding: FloorFinding
) -> FloorFinding:
    """Replace advice that asks for more labels than there are texts left to label."""
    whole, needed = data.chooser.whole, finding.labels_needed
    if not needed or finding.no_floor != "too_few_labels" or finding.scope or whole.population > _PLENTY:
        return finding
    rung, fewest = -1, 1 if isinstance(goal, ReviewBudget) else needed
    if isinstance(goal, ErrorTarget) and not goal.per_label:
        ladder = Ladder(whole.results, goal.max_error, whole.level if labelled_set else 0.05)
        rung, fewest = ladder.rungs[0], ladder.fewest_labels(whole.order, ladder.rungs[0])
    left = count_unlabelled_texts(data.store, data.grading, whole.bounds, rung)
    if needed <= left:
        return finding
    if left >= max(fewest, 1):
        summary = (
            f"No floor yet. Only {left:,} of the unlabelled traces would help, which may be enough. "
            "If not, more traces are needed."
        )
        return finding.but(summary=summary, labels_needed=left)
    among = f"among these {counted(data.graded, 'result')}"
    there = f"only {left:,} of the unlabelled traces {among} would help"
    there = there if left else f"no trace that would help is left to label {among}"
    summary = f"{finding.summary} But {there}, so more traces are needed."
    if isinstance(goal, ErrorTarget) and not goal.per_label:
        summary = (
            f"No floor yet: more traces are needed. Proving {_aim(goal.max_error)} takes about "
            f"{needed:,} more labels, and {there}.{_least_proven(finding.lowest_error)}"
        )
    return finding.but(summary=summary, needs_traces=True)


def _aim(target: float) -> str:
    return f"at most {exact_percent(target)} wrong"


def _least_proven(lowest: float | None) -> str:
    return f" The best that today's labels can prove is {_aim(lowest)}." if lowest else ""


def _finding(data: CalibrationData, goal: OneFloor | RecallTarget) -> tuple[LabelledSet | None, FloorFinding]:
    if isinstance(goal, RecallTarget):
        check_label(data, goal.label)
    if not (data.graded if isinstance(goal, RecallTarget) else data.with_confidence):
        return None, _nothing_to_rank(data)
    if data.names_differ:
        return None, FloorFinding(no_floor="names_differ", summary=f"No floor yet. {data.names_differ}")
    if isinstance(goal, ReviewBudget) or (isinstance(goal, ErrorTarget) and not goal.per_label):
        return _find(data, goal)
    # These need labels on every kind of answer, which a sample with a goal does not have.
    choice = data.chooser.choose(LabelledSet.labelled_prefix, FEWEST_LABELS, proof=True)
    labelled_set = next(iter(choice.usable), None)
    if isinstance(goal, RecallTarget):
        finding = recall_finding(data, labelled_set, goal)
    else:
        finding = per_label_finding(data, labelled_set, goal.max_error)
    if labelled_set is None and choice.fitted:
        finding = finding.but(no_floor="fitted", summary=f"{finding.summary} {fitted_reason(data.chooser)}")
    elif labelled_set is None and choice.partial:
        only = choice.partial.summarise(choice.partial.labelled_prefix()).text
        finding = finding.but(
            no_floor="not_covered", summary=f"{finding.summary} The labels cover only {only}."
        )
    return labelled_set, finding


def _find(data: CalibrationData, goal: OneFloor) -> tuple[LabelledSet | None, FloorFinding]:
    choice = data.chooser.choose(floor_tests.most_confident_prefix, most=_SETS_TRIED, proof=True)
    best: tuple[LabelledSet, int, float] | None = None
    for labelled_set in choice.usable:
        newest, proven = choice.usable[0], _proven(data, labelled_set, goal)
        if proven is None:
            continue
        floor_percent, bound = proven
        # What was proven earlier stands, unless newer labels speak against it or prove a floor for more.
        latest = floor_tests.count_labels(newest, newest.prefix_above(floor_percent))
        if labelled_set is not newest and latest.wrong > bound * latest.labelled + 1:
            continue
        if best is None or (
            labelled_set.population == best[0].population and (floor_percent, bound) < best[1:]
        ):
            best = labelled_set, floor_percent, bound
    if best:
        return best[0], _promise(FloorCurves(data, best[0]), *best[1:])
    if choice.usable:
        return choice.usable[0], _not_yet(data, choice.usable[0], goal)
    finding = _not_yet(data, None, goal)
    if choice.fitted:
        return None, finding.but(no_floor="fitted", summary=f"No floor yet. {fitted_reason(data.chooser)}")
    if part := choice.partial:
        proven = _proven(data, part, goal)
        scope_summary = part.summarise(_labels_used(part, proven[0] if proven else None))
        rest = data.chooser.uncovered(part)
        what = "There are labels only"
        if proven:
            what = f"A floor of {GRID[proven[0]]:g}, with at most {exact_percent(proven[1])} wrong, is proven only"
        summary = (
            f"No floor yet for these {counted(data.graded, 'result')}. {what} for {scope_summary.text}. "
            f"The other {rest:,} may differ, so label a sample that covers them."
        )
        finding = finding.but(no_floor="not_covered", summary=summary, scope=scope_summary, uncovered=rest)
    return None, finding


def _proven(data: CalibrationData, labelled_set: LabelledSet, goal: OneFloor) -> tuple[int, float] | None:
    """Return the floor that this set proves for the goal, in hundredths, with its error bound."""
    if isinstance(goal, ErrorTarget):
        floor_percent = floor_tests.lowest_proven_percent(labelled_set, goal.max_error)
        return None if floor_percent is None else (floor_percent, goal.max_error)
    # The floor comes from confidences alone, so its one test gets the whole level.
    floor_percent = _within_budget(data, labelled_set, goal)
    bound = floor_tests.bound_at(labelled_set, floor_percent)
    return None if bound is None else (floor_percent, bound)


def budget_share(data: CalibrationData, budget: ReviewBudget) -> float:
    """Return the share of results that a budget lets go to review."""
    if not budget.weekly:
        return budget.amount
    if not data.weekly_traces:
        raise InputError(
            f"The traces of {data.version.ref} do not have times on two or more days, so their weekly "
            "number is unknown. Give the budget as a share of results, such as 10%."
        )
    return budget.amount / data.weekly_traces


def _within_budget(data: CalibrationData, labelled_set: LabelledSet, budget: ReviewBudget) -> int:
    allowed = budget_share(data, budget) * labelled_set.population
    return percent_within_budget(labelled_set.results, min(allowed, labelled_set.results[0] - 1))


def _labels_used(labelled_set: LabelledSet, floor_percent: int | None) -> Flags:
    used = labelled_set.labelled_prefix() | floor_tests.most_confident_prefix(labelled_set)
    return (used if floor_percent is None else used | labelled_set.prefix_above(floor_percent)) & (
        labelled_set.rows.floor_percent >= 0
    )


def since_break_note(data: CalibrationData) -> str:
    since = max((scope.since for scope in data.chooser.asked.filters if scope.since), default=None)
    when = f"from {day(since)} on" if since else "since then"
    return (
        "The traffic may have changed, since the floor of this classifier or a rival broke. "
        f"So only the traffic {when} can prove a new floor."
    )


def _nothing_to_rank(data: CalibrationData) -> FloorFinding:
    ref = data.version.ref + ("" if data.scope == Scope() else " in this scope")
    if not data.graded and data.since_break:
        summary = f"{ref} has no answers to calibrate. {since_break_note(data)} Run it on that traffic first."
        return FloorFinding(no_floor="no_results", summary=summary)
    if not data.graded:
        why = " ".join(data.unused_notes) or "Run it on some traces, or import results with a label."
        summary = f"{ref} has no answers to calibrate. {why}"
        return FloorFinding(no_floor="no_results", summary=summary)
    summary = (
        f"No floor can be set: the results of {ref} have no confidence. If your file has one, import it again "
        "with that column as the confidence, replacing these; otherwise use a model that reports one."
    )
    return FloorFinding(no_floor="no_confidence", summary=summary)


def _not_yet(data: CalibrationData, labelled_set: LabelledSet | None, goal: OneFloor) -> FloorFinding:
    target = goal.max_error if isinstance(goal, ErrorTarget) else DEFAULT_MAX_ERROR
    aim = _aim(target)
    if isinstance(goal, ReviewBudget):
        floor_percent = _within_budget(data, data.chooser.whole, goal)
        summary = (
            f"No floor yet. {GRID[floor_percent]:g} fits the budget, but "
            "it takes random labels to say how many of its answers are wrong."
        )
        return FloorFinding(no_floor="too_few_labels", labels_needed=200, summary=summary)
    if labelled_set is None:
        return _before_a_sample(data.chooser.whole, target, aim)
    used = _labels_used(labelled_set, None)
    labels, texts = labelled_set.rows.count(used), labelled_set.rows.count(used & labelled_set.rows.first)
    labelled, wrong, _ = floor_tests.count_labels(
        labelled_set, floor_tests.most_confident_prefix(labelled_set) & labelled_set.rows.first
    )
    lowest = floor_tests.lowest_error(labelled_set)
    supported, found = _least_proven(lowest), labelled_set.summarise(used)
    if (
        found.holes
        and (hoped := floor_tests.lowest_proven_percent(labelled_set, target, holes_right=True)) is not None
    ):
        summary = f"No floor yet. {holes_note(found.holes, f'prove a floor as low as {GRID[hoped]:g}', found.hole_ids)}"
        return FloorFinding(
            no_floor="too_few_labels",
            labels_needed=found.holes,
            lowest_error=lowest,
            summary=summary + supported,
            scope=found,
            uncovered=data.chooser.uncovered(labelled_set),
        )
    # More labels would add to these, so the plan is for the stricter test.
    needed = Ladder(
        labelled_set.results, target, 0.05 if labelled_set.test == "running" else 0.025
    ).likely_labels(wrong, labelled)
    if needed is None:
        summary = f"No floor: a target of {aim} is out of reach. {_obstacle(labelled_set, target)}{supported}"
        return FloorFinding(no_floor="out_of_reach", lowest_error=lowest, summary=summary)
    needed = about(max(needed, 10))
    more = f"About {needed:,} more should be enough."
    if 2 * texts < labels:
        more = f"They repeat {counted(texts, 'text')}, and each counts once. It takes about {needed:,} other texts."
    summary = f"No floor yet. {counted(labels, 'label')} cannot prove {aim}. {more}{supported}"
    return FloorFinding(no_floor="too_few_labels", labels_needed=needed, lowest_error=lowest, summary=summary)


def _before_a_sample(whole: LabelledSet, target: float, aim: str) -> FloorFinding:
    ladder = Ladder(whole.results, target, 0.05)
    if (needed := ladder.likely_labels(0, 0)) is None:
        summary = f"No floor. Proving {aim} would take more than {MOST_LABELS:,} labels."
        return FloorFinding(no_floor="out_of_reach", summary=summary)
    # A watch's few labels prove no floor, but can show that a sample would be wasted.
    label_counts = floor_tests.count_labels(
        whole, floor_tests.most_confident_prefix(whole) & whole.rows.first
    )
    if label_counts.labelled >= FEWEST_LABELS / 2 and floor_tests.clearly_exceeds(
        label_counts, target, ladder.level
    ):
        return FloorFinding(
            no_floor="out_of_reach",
            summary=(f"No floor: a target of {aim} is out of reach. {_obstacle(whole, target)}"),
        )
    summary = (
        f"No floor yet. Proving {aim} takes a sample of about {about(needed):,} labels, if all goes well."
    )
    return FloorFinding(no_floor="too_few_labels", labels_needed=about(needed), summary=summary)


def _obstacle(labelled_set: LabelledSet, target: float) -> str:
    floor_percent = floor_tests.first_rung(labelled_set)
    labelled, wrong, _ = floor_tests.count_labels(labelled_set, labelled_set.prefix_above(floor_percent))
    if wrong < target * labelled:
        return f"Proving it would take more than {MOST_LABELS:,} labels."
    return (
        f"Even in the most confident {percent(labelled_set.results[floor_percent] / labelled_set.population, 0)} "
        f"of results, at a floor of "
        f"{GRID[floor_percent]:g}, {wrong:,} of {labelled:,} labelled ones are wrong ({percent(wrong / labelled)})."
    )


def _promise(curves: FloorCurves, floor_percent: int, max_error: float) -> FloorFinding:
    effect, labelled_set = curves.effect(floor_percent), curves.labelled_set
    to_review, coverage = effect.to_review, effect.accepted / labelled_set.population
    weekly = curves.per_week(to_review)
    if not to_review:
        review = "None go"
    elif weekly is not None and weekly >= 1:
        review = f"About {about(weekly):,} a week go"
    else:
        review = f"{to_review:,} of {labelled_set.population:,} go"
    return FloorFinding(
        summary=(
            f"Use a floor of {GRID[floor_percent]:g}. It accepts {percent(coverage)} of results, and at most "
            f"{exact_percent(max_error)} of the accepted ones are wrong "
            f"({exact_percent(labelled_set.confidence)} confidence). {review} to review."
        ),
        floor=GRID[floor_percent],
        max_error=max_error,
        coverage=coverage,
        to_review=to_review,
        reviews_per_week=weekly,
        kept_labelled=effect.kept.labelled,
        wrong=effect.kept.wrong,
    )


def _notes(curves: FloorCurves, floor_percent: int | None, goal: Goal, labels_used: int) -> list[str]:
    data, labelled_set = curves.data, curves.chosen
    if isinstance(goal, RecallTarget):
        left_out = [f"Left out, and never flagged: {'; '.join(data.left_out)}."] if data.left_out else []
        holes = labelled_set and labelled_set.rows.count(
            labelled_set.labelled_prefix() & labelled_set.rows.unresolved
        )
        lower = confidence_notes(labelled_set.confidence if labelled_set else None)
        return ([holes_note(holes, "flag less")] if holes else []) + left_out + lower
    target = goal.max_error if isinstance(goal, ErrorTarget) and not goal.per_label else None
    notes = []
    if labelled_set and floor_percent is not None:
        notes += confidence_notes(labelled_set.confidence)
    if data.floor.version not in (None, data.version.number):
        notes.append(
            f"Production uses {data.version.key}@{data.floor.version}. "
            f"Applying a floor here ships {data.version.ref}."
        )
    if labelled_set and (
        holes := labelled_set.rows.count(
            _labels_used(labelled_set, floor_percent) & labelled_set.rows.unresolved
        )
    ):
        settled = target and floor_tests.lowest_proven_percent(labelled_set, target, holes_right=True)
        gains = target and settled is not None and (floor_percent is None or settled < floor_percent)
        if floor_percent is not None or not gains:  # Otherwise the summary says it.
            notes.append(
                holes_note(holes, f"prove a floor of {GRID[int(settled or 0)]:g}" if gains else None)
            )
    if floor_percent is None and data.graded:
        notes += data.unused_notes
    if labelled_set and floor_percent is not None:
        covers_all = labelled_set.population == data.version.results
        answered = [] if covers_all else answered_datasets(data.store, data.version)
        if others := [name for name in answered if name not in labelled_set.survey.datasets]:
            notes.append(
                f"Once applied, it will also be used on {listed(others, 3)}, where it is not proven."
            )
        if tries := labelled_set.sample and labelled_set.sample.failed_tries:
            notes.append(
                f"{counted(tries, 'earlier sample')} proved no floor. Each new try is a new chance to be wrong."
            )
    if (unused := data.on_labelled.labelled - labels_used) > 0 and not (labelled_set or data.label_matches):
        notes.append(
            f"It is right on {data.on_labelled.right:,} of the {counted(unused, 'trace')} with a gold label, "
            "which need not be typical."
        )
    if data.no_confidence and data.with_confidence:
        notes.append(
            f"The promise does not cover {counted(data.no_confidence, 'result')} with no confidence, "
            "counted neither as accepted nor as sent to review."
        )
    if data.left_out:
        notes.append(f"Left out: {'; '.join(data.left_out)}.")
    return notes + [since_break_note(data)] * data.since_break


def _method(curves: FloorCurves, finding: FloorFinding) -> list[str]:
    """Say what a floor is compared with, and what its proof rests on."""
    if finding.floor is None and finding.threshold is None:
        return []
    data, confidence = curves.data, curves.labelled_set.confidence
    said = []
    if finding.floor is not None:
        limit = "its label's floor" if finding.by_label else f"{finding.floor:g}"
        said = [
            f"A yes/no answer is accepted when its probability is at least {limit}. "
            "It is never tagged as low confidence."
            if data.version.kind == "noul"
            else f"An answer is accepted when the classifier's own confidence in it is at least {limit}.",
            f"Of the labelled answers that this accepts, {finding.wrong:,} of {finding.kept_labelled:,} are wrong. "
            "The promise also allows for a lucky sample.",
        ]
    chance = (
        f"“{exact_percent(confidence)} confidence” means that a promise made this way fails at most "
        f"{exact_percent(round(1 - confidence, 6))} of the time, on traffic like this."
    )
    return [*said, chance]
