"""Ranks several versions on one question, on the traces that all of them were asked about."""

from collections.abc import Sequence

from closecall.model.classifiers import Version, parse_reference
from closecall.model.compare import Leaderboard, LeaderboardRow
from closecall.model.definitions import listed
from closecall.model.errors import ConflictError, InputError, NotFoundError, Remedy
from closecall.model.samples import FrozenScope, Sample, Scope
from closecall.model.values import counted, dollars, exact_percent, percent, read_max_error
from closecall.store.classifiers.catalog import default_versions, find_version, list_versions
from closecall.store.compare.counts import count_asked, usage_of
from closecall.store.engine.sql import Store
from closecall.workflows.compare.comparing import SETS_TRIED, strongest_verdict
from closecall.workflows.floors.applying import apply_floor
from closecall.workflows.floors.calibrate import recommend
from closecall.workflows.floors.calibration_data import (
    CalibrationData,
    Recommendation,
    load_calibration_data,
)
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR, ErrorTarget
from closecall.workflows.floors.report import accuracy_curves, report_on
from closecall.workflows.proofs.choosing import (
    FEWEST_LABELS,
    LabelledSetChooser,
    fitted_reason,
    pair_grading,
)
from closecall.workflows.proofs.verdicts import Verdict, disagreement_prefix
from closecall.workflows.samples.starting import (
    DEFAULT_SAMPLE_SIZE,
    left_for_all,
    open_sample_for_all,
    start_sample_for_all,
)

MOST_ROWS = 20
_MOST_LABELS_AT_ONCE = 500


def contenders(store: Store, version: Version, scope: Scope | None = None) -> list[Version]:
    """Return a version and its rivals: each classifier on its question, once for each model that answered it.

    A rival is left out if it would leave too few traces in common.
    """
    answered = [one for one in list_versions(store) if one.question == version.question and one.results]
    current = {one.key: one for one in default_versions(answered)}
    field, bounds = [version], FrozenScope.of(scope)
    fewest = max(min(count_asked(store, [version.id], bounds), FEWEST_LABELS), 1)
    for one in answered:
        newest = current[one.key]
        is_other_model = one.definition is not None and newest.asks_the_same(one.definition, one.details)
        if (
            (one.id == newest.id or one.in_production or is_other_model)
            and one.id != version.id
            and one.labels
        ):
            field += [one] * (count_asked(store, [each.id for each in (*field, one)], bounds) >= fewest)
    return field[:MOST_ROWS]


def leaderboard(
    store: Store,
    refs: Sequence[str],
    max_error: float | str | None = None,
    review_cost: float | None = None,
    scope: Scope | None = None,
    apply: str | None = None,
    if_floor: float | None = None,
    by: str | None = None,
) -> Leaderboard:
    """Rank these versions, or one with its rivals. `apply` names the row whose floor is put in force."""
    target = DEFAULT_MAX_ERROR if max_error is None else read_max_error(max_error)
    with store.hold():
        versions, common = _field(store, refs, scope)
        data = {one.ref: load_calibration_data(store, one.ref, scope, among=common) for one in versions}
        # Picking the best of several floors is that many chances to be wrong.
        floors = {
            ref: recommend(
                load_calibration_data(store, ref, scope, for_a_floor=True, among=common, share=1 / len(data)),
                ErrorTarget(target),
            )
            for ref in data
        }
        rows = sorted(
            (_row(data[ref], floors[ref], review_cost) for ref in data),
            key=lambda row: (-(row.accuracy or 0), -(row.coverage or 0)),
        )
        bounds = FrozenScope.of(scope).but(asked_of=common)
        leader, unbeaten = _race(store, rows, bounds, {ref for ref in data if _is_fitted(data[ref])})
        race = [leader, *unbeaten]
        rows = [row.but(in_race=row.classifier in race) for row in rows]
        rows.sort(key=lambda row: row.classifier != leader)
        choosers = [one.chooser for one in data.values()]
        wanted = _labels_wanted(rows, list(floors.values()))
        under_way = open_sample_for_all(choosers)
        first = data[leader]
        labelled_set = accuracy_curves(first).chosen
        found = Leaderboard(
            summary="",
            question=first.version.question,
            winner=None if unbeaten else leader,
            rows=rows,
            traces=count_asked(store, [one.id for one in versions], FrozenScope.of(scope)),
            max_error=target,
            review_cost=review_cost,
            scope=labelled_set and labelled_set.summarise(labelled_set.labelled_prefix()),
            labels_needed=(wanted and left_for_all(choosers, wanted)) or None,
            open_sample=under_way and under_way.id,
            notes=_notes(store, list(data.values()), bounds),
        )
        found = found.but(summary=_summary(found, bool(wanted)))
        return found if apply is None else _apply(store, found, floors, apply, if_floor, by)


def sample_for_leaderboard(
    store: Store, refs: Sequence[str], size: int, scope: Scope | None = None
) -> Sample:
    """Return the open sample that serves every row, or start one of this size."""
    with store.hold():
        versions, common = _field(store, refs, scope)
        choosers = [load_calibration_data(store, one.ref, scope, among=common).chooser for one in versions]
        return open_sample_for_all(choosers) or start_sample_for_all(choosers, size)


def _field(store: Store, refs: Sequence[str], scope: Scope | None) -> tuple[list[Version], list[int]]:
    """Return the versions to rank, and also their ids if some were asked about more traces than others."""
    versions = list({one.id: one for one in (find_version(store, ref) for ref in refs)}.values())
    if len(refs) == 1:
        versions = contenders(store, versions[0], scope)
    if not 2 <= len(versions) <= MOST_ROWS:
        raise InputError(
            f"A leaderboard takes 2 to {MOST_ROWS} versions that answered the same traces, and this has "
            f"{len(versions)}. Run or import another classifier on the same question."
        )
    first, bounds, ids = versions[0], FrozenScope.of(scope), sorted(one.id for one in versions)
    for other in (one for one in versions if one.question != first.question):
        raise InputError(
            f"{first.key} answers the question {first.question}, and {other.key} answers {other.question}. "
            "A leaderboard needs one question, so that the same gold labels grade every row.",
            Remedy("To compare the two anyway", "compare", f"{first.ref} {other.ref}"),
        )
    sizes = {one.ref: count_asked(store, [one.id], bounds) for one in versions}
    if not (common := count_asked(store, ids, bounds)):
        fewest = min(sizes, key=sizes.__getitem__)
        raise InputError(
            f"No trace here has an answer from all of {listed(sizes)}. Answers do not count if they were asked "
            "for because of another classifier's confidence.",
            Remedy("To get some", "run", fewest),
        )
    return versions, ids if common < max(sizes.values()) else []


def _row(data: CalibrationData, found: Recommendation, review_cost: float | None) -> LeaderboardRow:
    report, floor, tally = report_on(data.store, data), found.calibration, data.counts.tally
    usage = usage_of(data.store, data.version, data.chooser.asked)
    asked = max(tally.results - tally.picked, 1)
    answered, interval = 1 - tally.errors / asked, report.accuracy_interval
    coverage = None if floor.coverage is None else floor.coverage * (answered - tally.skipped / asked)
    cost = None if usage.mean_cost is None else 1000 * usage.mean_cost
    return LeaderboardRow(
        classifier=data.version.ref,
        model=data.model or data.version.model,
        accuracy=None if report.accuracy is None else report.accuracy * answered,
        accuracy_interval=interval and (interval[0] * answered, interval[1] * answered),
        labelled=report.labelled,
        errors=tally.errors,
        floor=floor.floor,
        no_floor=floor.no_floor,
        coverage=coverage,
        cost_per_1000=cost,
        whole_cost_per_1000=None
        if review_cost is None
        else (cost or 0) + 1000 * (1 - (coverage or 0)) * review_cost,
        latency_median_ms=usage.median_ms,
        latency_p95_ms=usage.p95_ms,
    )


def _race(
    store: Store, rows: list[LeaderboardRow], bounds: FrozenScope, fitted: set[str]
) -> tuple[str, list[str]]:
    """Return the leader, and the rows that it has not beaten by Holm's step-down procedure."""

    def duel(a: str, b: str, share: float = 1) -> Verdict | None:
        chooser = LabelledSetChooser(store, pair_grading(store, a, b, {}), bounds, share=share)
        return strongest_verdict(chooser.choose(disagreement_prefix, most=SETS_TRIED, proof=True).usable)

    leader, *others = (row.classifier for row in rows)
    if any(row.accuracy is None for row in rows):  # Labels on disagreements alone can still name one.
        for other in others:
            if (found := duel(leader, other)) and found.counted.only_b_right > found.counted.only_a_right:
                leader = other
    # A pair's test sees only traces that both answered, so a row that loses by its errors is judged by its range.
    least = next((row.accuracy_interval or (0, 1))[0] for row in rows if row.classifier == leader)
    unbeaten = [
        row.classifier
        for row in rows
        if row.classifier != leader
        and not (row.errors and leader not in fitted and (row.accuracy_interval or (0, 1))[1] < least)
    ]
    while beaten := [
        other
        for other in unbeaten
        if (found := duel(leader, other, 1 / len(unbeaten))) and found.better == "a"
    ]:
        unbeaten = [other for other in unbeaten if other not in beaten]
    return leader, unbeaten


def _is_fitted(data: CalibrationData) -> bool:
    labelled_set = accuracy_curves(data).chosen
    return labelled_set is not None and data.chooser.predates_edit(
        labelled_set, labelled_set.labelled_prefix()
    )


def _labels_wanted(rows: list[LeaderboardRow], floors: list[Recommendation]) -> int:
    """Return the size of the next sample, or 0 if more labels would change nothing."""
    for_floors = [one.calibration.labels_needed or 0 for one in floors if not one.calibration.needs_traces]
    is_open = sum(row.in_race for row in rows) > 1 or any(row.accuracy is None for row in rows)
    if not is_open and not any(for_floors):
        return 0
    return min(max(DEFAULT_SAMPLE_SIZE, *for_floors, 0), _MOST_LABELS_AT_ONCE)


def _summary(found: Leaderboard, wants_labels: bool) -> str:
    rows, race = found.rows, [row.classifier for row in found.rows if row.in_race]
    if found.winner:
        said = [f"{found.winner} is the most accurate: it beats each of the others."]
    elif all(row.accuracy is None for row in rows) and len(race) == len(rows):
        said = [f"No winner yet: no random labels cover these {counted(found.traces, 'trace')}."]
    else:
        said = [f"No winner yet. Any of these could be the most accurate: {listed(race)}."]
    if proven := [row for row in rows if row.coverage is not None]:
        most = max(proven, key=lambda row: row.coverage or 0)
        said.append(
            f"{most.classifier} accepts the most, {percent(most.coverage)}, with at most "
            f"{exact_percent(found.max_error)} of those wrong."
        )
        if found.review_cost is not None:
            least = min(rows, key=lambda row: row.whole_cost_per_1000 or 0)
            said.append(
                f"Counting the cost of reviews, {least.classifier} costs the least: "
                f"{dollars(least.whole_cost_per_1000)} per 1,000 traces."
            )
    else:
        said.append(f"None has a floor proven for at most {exact_percent(found.max_error)} wrong.")
    if wants_labels and not (found.labels_needed or found.open_sample):
        said.append("No trace is left to label, so more traces are needed.")
    return " ".join(said)


def _notes(store: Store, data: list[CalibrationData], bounds: FrozenScope) -> list[str]:
    notes = []
    for one in data:
        ref, tally = one.version.ref, one.counts.tally
        everything = count_asked(store, [one.version.id], bounds.but(asked_of=[]))
        if rest := everything - count_asked(store, [one.version.id], bounds):
            notes.append(
                f"Left out: {counted(rest, 'trace')} that {ref} was asked about, and another was not."
            )
        if tally.errors:
            notes.append(
                f"{ref} gave {counted(tally.errors, 'error')}. An error is wrong, and goes to review."
            )
        if tally.skipped:
            notes.append(f"{ref} skipped {counted(tally.skipped, 'trace')}, which its accuracy leaves out.")
        if _is_fitted(one):
            notes.append(fitted_reason(one.chooser))
    if unpriced := [
        one.version.ref for one in data if usage_of(store, one.version, one.chooser.asked).mean_cost is None
    ]:
        notes.append(f"No cost is recorded for {listed(unpriced)}.")
    return notes


def _apply(
    store: Store,
    found: Leaderboard,
    floors: dict[str, Recommendation],
    ref: str,
    if_floor: float | None,
    by: str | None,
) -> Leaderboard:
    of_key = [one for one in floors if parse_reference(one).key == ref]
    ref = of_key[0] if len(of_key) == 1 else ref
    if ref not in floors:
        raise NotFoundError(f"Name one row of the leaderboard to apply: {listed(floors)}.")
    if if_floor is not None and if_floor != floors[ref].calibration.floor:
        raise ConflictError("Results or labels have changed since that was shown, so nothing was applied.")
    applied = apply_floor(store, floors[ref], by=by)
    if not applied.applied:
        raise InputError(f"Nothing was applied, since {ref} has no proven floor here. {applied.summary}")
    said = f"Applied the floor of {applied.floor:g}, so {ref} is in production."
    return found.but(applied=ref, summary=" ".join(filter(None, [found.summary, said, applied.replaces])))
