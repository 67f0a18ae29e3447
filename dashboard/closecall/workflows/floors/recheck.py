"""Checking the floor in force: what the labels say of it, and which labels to give next."""

import math

from closecall.model.classifiers import Floor, parse_reference
from closecall.model.errors import InputError, Remedy
from closecall.model.floors import LabelCounts, Recheck, RecheckStatus
from closecall.model.samples import MAX_SAMPLE_SIZE, FrozenScope, GradingTarget, Sample, Scope
from closecall.model.values import counted, exact_percent, percent, read_max_error
from closecall.stats.intervals import share_interval
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.engine.sql import Store
from closecall.store.floors.records import floor_grading
from closecall.store.samples.surveys import count_units
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR
from closecall.workflows.floors.in_force import current_status, floor_in_force
from closecall.workflows.proofs.rechecking import BREAK_LEVEL, DOUBT_LEVEL, Finding, FloorRecheck
from closecall.workflows.proofs.status import findings_on, since_last_break, traffic_after
from closecall.workflows.samples.starting import sample_for
from closecall.workflows.samples.watch import overdue_samples

_FEWEST_TO_CHECK = 50


def recheck(
    store: Store, ref: str, max_error: float | str | None = None, scope: Scope | None = None
) -> Recheck:
    """Test the floor in force, on the version in production, by the labels on the traffic since it was applied."""
    key = parse_reference(ref).key
    with store.hold():
        in_force = floor_in_force(store, key)
        floor, grading = _floor_to_check(store, key)
        if max_error is not None and floor.agrees_with:
            floor, grading = (
                floor.but(evidence=floor.evidence | {"agrees_with": None}),
                grading.but(referee=None),
            )
        if (promised := floor.target if max_error is None else max_error) is None:
            raise InputError(
                f"The floor of {key} was not calibrated, so it promises nothing.",
                Remedy("To say what to test", option="max_error", value="0.05"),
            )
        target, asked = read_max_error(promised), FrozenScope.of(scope)
        newer = asked.within(traffic_after(floor))
        # The labels that chose a floor cannot confirm it. Those of another dataset can.
        is_own = floor.is_calibrated and (scope is None or scope.dataset in (None, *floor.datasets))
        traffic = newer if is_own or count_units(store, grading, newer) else asked
        results = count_units(store, grading, traffic)
        findings = [one for _, one in findings_on(store, floor, grading, target, traffic)]
        status, shown = _outcome(FloorRecheck(store, floor, target, grading, traffic), findings)
        overdue = overdue_samples(store, key)
        breaks = current_status(store, floor)[0].breaks if max_error is None else []
    counts = shown.counts if shown else LabelCounts(0, 0)
    summary, covered = _sentence(floor, target, status, shown, results), shown and shown.scope
    if standing := next(
        (one for one in breaks if not (scope and scope.dataset) or one.stops(one.label, scope.dataset)), None
    ):
        status, counts, summary = (
            "broken",
            LabelCounts(standing.labelled, standing.wrong),
            str(in_force.reason),
        )
    elif in_force.reason and max_error is None:
        status, summary = "undecided" if status == "holds" or not asked.filters else status, in_force.reason
    return Recheck(
        classifier=key,
        version=floor.version,
        model=floor.model,
        summary=summary,
        status=status,
        floor=floor.value,
        floor_status=in_force.status,
        max_error=target,
        stale=in_force.reason if in_force.status == "stale" else None,
        overdue=overdue,
        scope=covered,
        uncovered=max(results - covered.results, 0) if covered else 0 if counts.labelled else results,
        kept_labelled=counts.labelled,
        wrong=counts.wrong,
        interval=share_interval(counts.wrong, counts.labelled, counts.unresolved),
    )


def _floor_to_check(store: Store, key: str) -> tuple[Floor, GradingTarget]:
    choose = Remedy("To choose a floor", command="calibrate", argument=key)
    if (floor := find_classifier(store, key).floor) is None:
        raise InputError(f"{key} has no floor to recheck.", choose)
    if (grading := floor_grading(store, floor)) is None:
        raise InputError(f"The answers that the floor of {key} was chosen on are gone.", choose)
    return floor, grading


def _outcome(recheck: FloorRecheck, findings: list[Finding]) -> tuple[RecheckStatus, Finding | None]:
    worst = min(findings, key=lambda one: one.p_value, default=None)
    if worst and worst.p_value < DOUBT_LEVEL:
        return "broken" if worst.p_value < BREAK_LEVEL else "undecided", worst
    # An older proof must not outvote newer labels that look worse.
    looks_worse = any(one.counts.wrong > recheck.target * one.counts.labelled + 1 for one in findings)
    if findings and not looks_worse and (confirmed := recheck.confirmation()):
        return "holds", confirmed
    return "undecided", max(findings, key=lambda one: one.counts.labelled, default=None)


def _sentence(floor: Floor, target: float, status: RecheckStatus, shown: Finding | None, results: int) -> str:
    if not results:
        return f"No results have come since the {floor.name} was applied, so there is nothing to judge."
    if shown is None:
        return (
            f"No sample covers the {counted(results, 'result')} that the {floor.name} would be judged on. "
            "Label a sample of them, then recheck."
        )
    labelled, wrong, unresolved = shown.counts
    limit, found, source = exact_percent(target), shown.in_words(floor), f"That was in {shown.described}."
    if status == "broken":
        return f"The {floor.name} is broken: {found}, clearly above {limit}. {source} Calibrate again."
    if status == "holds":
        return f"The {floor.name} holds: {found}, clearly within {limit}. {source}"
    low, high = share_interval(wrong, labelled, unresolved) or (0, 1)
    opening = (
        f"The {floor.name} may be broken"
        if shown.p_value < DOUBT_LEVEL
        else f"No break found in the {floor.name}, which is no proof"
    )
    found += f", with {unresolved:,} skipped or in dispute" if unresolved else ""
    return (
        f"{opening}: {found}. The true error could be from {percent(low)} to {percent(high)}, "
        f"against a target of {limit}. {source}"
    )


def sample_to_settle(store: Store, ref: str) -> Sample:
    """Start, or return, the sample that the floor in force needs next, on the traffic that is in question.

    A doubt gets more labels on the traffic that raised it. A floor that is broken, stale or short of its proof gets
    a sample that proves a new one. Any other gets a check of the traffic since its last.
    """
    key = parse_reference(ref).key
    with store.hold():
        floor_in_force(store, key)
        floor, grading = _floor_to_check(store, key)
        if floor.agrees_with:
            raise InputError(
                f"The floor of {key} was proven against {floor.agrees_with}, so that classifier's answers settle it.",
                Remedy(
                    "To ask it about the traffic in question",
                    "calibrate",
                    key,
                    "agree_with",
                    floor.agrees_with,
                ),
            )
        floor, assessment, _ = current_status(store, floor)
        target, doubt = floor.target or DEFAULT_MAX_ERROR, assessment.doubt
        traffic = since_last_break(store, grading.question)
        if partial := next((one for one in reversed(floor.breaks) if not one.stops(None, None)), None):
            traffic = traffic.within(FrozenScope.of(Scope(dataset=partial.dataset, since=partial.since)))
        if floor.breaks or assessment.status == "stale":
            needs_every_label = floor.by_label and floor.evidence.get("labels_used")
            return sample_for(
                store, grading, traffic, *((needs_every_label, None) if needs_every_label else (None, target))
            )
        if doubt and doubt.accepted > doubt.labelled:
            # As many labels again either show a break, or bring the error back within chance.
            traces_each = count_units(store, grading, doubt.traffic) / doubt.accepted
            size = math.ceil(max(doubt.labelled, _FEWEST_TO_CHECK) * traces_each)
            return sample_for(store, grading, doubt.traffic, min(size, MAX_SAMPLE_SIZE), None)
        if assessment.status == "doubtful":
            return sample_for(store, grading, doubt.later if doubt else traffic, None, target)
        unchecked = FrozenScope.of(Scope(since=assessment.checked_until))
        return sample_for(store, grading, unchecked.within(traffic_after(floor)), _FEWEST_TO_CHECK, None)
