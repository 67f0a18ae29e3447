"""Works out a floor's status from its proof and from the labels on what it accepts. Others store the result."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from closecall.model.base import now
from closecall.model.classifiers import Floor, FloorStatus
from closecall.model.floors import Assessment, Doubt, FoundBreak, LabelCounts
from closecall.model.samples import CONFIDENCE, LEVELS, FrozenScope, GradingTarget, Scope, ScopePrefix
from closecall.model.values import exact_percent
from closecall.stats.intervals import Flags, chance_of_at_least, upper_bound
from closecall.stats.running import passed_after
from closecall.store.engine.sql import Store
from closecall.store.floors import records
from closecall.store.floors.counts import answered_datasets
from closecall.workflows.proofs.labelled_sets import LabelledSet, by_label
from closecall.workflows.proofs.rechecking import (
    BREAK_LEVEL,
    DOUBT_LEVEL,
    FEWEST_FOR_A_CHECK,
    Finding,
    FloorRecheck,
    floor_percents,
)

# A proof that no longer passes is doubtful, and not stale, while this share of its labels stands.
_MOST_OF_A_PROOF = 0.9
_TICK = timedelta(microseconds=1)


def withdrawn_breaks(store: Store) -> list[int]:
    """Return the breaks that have ended, because the labels that were not taken back no longer show one."""
    return [
        found.id
        for found in records.weakened_breaks(store)
        if chance_of_at_least(found.rest.wrong, found.rest.labelled, found.target) >= BREAK_LEVEL
    ]


def since_last_break(store: Store, question: str) -> FrozenScope:
    """Return the traffic that may prove a floor. What came before a break that stopped everything may not."""
    ended = withdrawn_breaks(store)
    breaks = [one for one in records.full_breaks(store, question) if one.id not in ended]
    since = max((one.since for one in breaks if one.since), default=None)
    first_key = max((one.first_key for one in breaks if one.first_key), default=None)
    return FrozenScope.of(Scope(since=since)).but(first_key=first_key)


def proof_parts(floor: Floor, source: LabelledSet) -> list[records.ProofPart]:
    """Return the labelled prefixes that a floor rests on: one, or one for each label that has a floor."""
    percents, parts = floor_percents(floor), by_label(source) if floor.by_label else {}
    return [
        records.ProofPart(
            None if label is None else parts[label].choice, at, source.end(source.rows.floor_percent >= at)
        )
        for label, at in percents.items()
        if label is None or label in parts
    ]


def traffic_after(floor: Floor) -> FrozenScope:
    """Return the results that were stored after a floor's proof, or after it was set by hand."""
    frozen = ScopePrefix(**floor.evidence.get("proof", {})).bounds.stored_by
    return FrozenScope(stored_after=max(frozen.values(), default=floor.created_at))


def findings_on(
    store: Store, floor: Floor, grading: GradingTarget, target: float, traffic: FrozenScope
) -> list[tuple[str | None, Finding]]:
    """Return what every set of labels in this traffic says, each with its dataset if it has only one."""
    labelled, _ = records.labelled_datasets(store, grading, min(floor_percents(floor).values()))
    earlier = records.stored_assessment(store, floor.id)
    in_doubt = [earlier.doubt.traffic] if earlier and earlier.doubt else []
    asked = {scope.dataset for scope in traffic.filters} - {None}
    groups: list[tuple[str | None, int]] = [one for one in labelled if asked <= {one.name}]
    if len(groups) > 1 and set(answered_datasets(store, grading.versions[0])) <= _home_datasets(
        store, floor, grading
    ):
        groups.append((None, max(key for _, key in groups)))
    newer, found = traffic_after(floor), []
    for dataset, last_key in groups:
        # Traffic that came after the last label is left out, so that it cannot hide what the labels show.
        up_to_last_label = [FrozenScope(last_key=last_key), newer.but(last_key=last_key)]
        only = traffic.within(FrozenScope.of(Scope(dataset=dataset)))
        recheck = FloorRecheck(store, floor, target, grading, only)
        found += [(dataset, one) for one in recheck.findings([*up_to_last_label, *in_doubt], newer)]
    return found


def basis_of(store: Store, floor: Floor, grading: GradingTarget | None) -> str:
    """Return a digest of all that a floor's status rests on. While it is unchanged, so is the status."""
    digest = (
        grading
        and records.labelled_datasets(store, grading, min(floor_percents(floor).values(), default=0))[1]
    )
    return f"{digest} {[one.id for one in floor.breaks]}"


def assess(store: Store, floor: Floor) -> tuple[Assessment, list[FoundBreak]]:
    """Return a floor's status apart from breaks, and the breaks that its labels show and that are not stored."""
    if reason := floor.evidence.get("stale_since_upgrade"):
        return Assessment(status="stale", reason=reason), []
    if floor.target is None:
        return Assessment(status="by_hand"), []
    grading = records.floor_grading(store, floor)
    basis = basis_of(store, floor, grading)
    if grading is None or not floor_percents(floor):
        status: FloorStatus = "stale" if floor.is_calibrated else "by_hand"
        return Assessment(
            status=status, reason="The answers that it was proven on are gone.", basis=basis
        ), []
    traffic = FrozenScope(**floor.evidence.get("judged_on", {}))
    found = findings_on(store, floor, grading, floor.target, traffic)
    checks = [one.source for _, one in found if one.counts.labelled >= FEWEST_FOR_A_CHECK and one.scope]
    assessment = _own_status(store, floor, grading, [one for _, one in found], traffic).but(
        basis=basis,
        checked_at=max((one.last_label_at for one in checks), default=None),
        checked_until=max((one.survey.until for one in checks if one.survey.until), default=None),
    )
    return assessment, list(_new_breaks(store, floor, grading, found))


def _home_datasets(store: Store, floor: Floor, grading: GradingTarget) -> set[str]:
    """Return the datasets in which a break stops everything. Any other may be a file of hard cases."""
    return {*floor.datasets, *records.datasets_in_use(store, grading.versions[0])}


def _new_breaks(
    store: Store, floor: Floor, grading: GradingTarget, found: list[tuple[str | None, Finding]]
) -> Iterator[FoundBreak]:
    failing = [(dataset, one) for dataset, one in found if one.p_value < BREAK_LEVEL]
    home, breaks = _home_datasets(store, floor, grading) if failing else set(), list(floor.breaks)
    # Of several sets that show one break, the latest to begin tells best where the trouble started.
    failing.sort(
        key=lambda pair: (pair[1].source.survey.since, -pair[1].source.population, bool(pair[1].scope)),
        reverse=True,
    )
    for dataset, one in failing:
        reach = None if dataset in home else dataset
        if any(earlier.stops(one.label, reach) for earlier in breaks):
            continue
        sample = one.source.sample
        breaks.append(
            new := FoundBreak(
                label=one.label,
                dataset=reach,
                labelled=one.counts.labelled,
                wrong=one.counts.wrong,
                target=floor.target,
                summary=f"{one.in_words(floor)}, clearly above {exact_percent(floor.target or 0)}. "
                f"That was in {one.described}.",
                since=one.source.survey.since,
                first_key=records.first_key_in(store, grading, one.source.bounds),
                draw=sample.id if sample and sample.kind == "draw" else None,
                traces=[] if grading.referee else one.traces.tolist(),
                is_wrong=[] if grading.referee else one.is_wrong.tolist(),
                created_at=now(),
            )
        )
        yield new


def _own_status(
    store: Store, floor: Floor, grading: GradingTarget, found: list[Finding], traffic: FrozenScope
) -> Assessment:
    target = floor.target or 0

    def is_confirmed(bounds: FrozenScope) -> bool:
        return FloorRecheck(store, floor, target, grading, traffic.within(bounds)).confirmation() is not None

    proof = _proof_status(store, floor) if floor.is_calibrated else Assessment(status="by_hand")
    if proof.status == "stale":
        return proof
    for one in sorted(found, key=lambda finding: (finding.p_value, -finding.source.population)):
        source, until = one.source, one.source.survey.until
        later = FrozenScope.of(Scope(since=until and until + _TICK))
        if BREAK_LEVEL <= one.p_value < DOUBT_LEVEL and not is_confirmed(later):
            accepted = int(source.results[floor_percents(floor)[one.label]])
            if one.label is not None:
                accepted = min(accepted, source.results_by_label[one.label])
            doubt = Doubt(traffic=source.bounds, labelled=one.counts.labelled, accepted=accepted, later=later)
            reason = (
                f"{one.in_words(floor)}, against a target of {exact_percent(target)}. That could be bad luck, "
                f"or the floor could be broken. That was in {one.described}."
            )
            return Assessment(status="doubtful", reason=reason, doubt=doubt)
    if proof.status == "doubtful" and not is_confirmed(FrozenScope()):
        return proof
    if _predates_a_break(store, floor, grading) and not is_confirmed(
        since_last_break(store, grading.question)
    ):
        reason = "It was chosen before a floor on this question broke, so it may not fit today's traffic."
        return Assessment(status="doubtful", reason=reason)
    return Assessment(status="proven" if floor.is_calibrated else "by_hand")


def _predates_a_break(store: Store, floor: Floor, grading: GradingTarget) -> bool:
    """Whether this floor was restored from before a break that stopped everything."""
    ended = withdrawn_breaks(store)
    return floor.restored_from is not None and any(
        one.id > floor.restored_from and one.id not in ended
        for one in records.full_breaks(store, grading.question)
    )


def _proof_status(store: Store, floor: Floor) -> Assessment:
    """Say whether what is left of a proof's labels still proves the floor."""
    if not floor.first_id:  # It is being applied, so its proof was checked a moment ago.
        return Assessment(status="proven")
    states = records.proof_states(store, floor)
    if states is None:
        reason = "Its labels were not a known random draw, or do not prove it by today's rules."
        return Assessment(status="stale", reason=reason)
    choice, is_first, first_state, state = (column.to_numpy() for column in states.columns)
    # A proof from an earlier format may have lost labels before they were recorded.
    size = max(int((first_state != "missing").sum()), floor.evidence.get("kept_labelled") or 1)
    counts = LabelCounts(int((state != "missing").sum()), int((state == "wrong").sum()))
    is_whole = counts.labelled >= size and not ((first_state == "right") & (state != "right")).any()
    parts = [choice == one for one in np.unique(choice)] if floor.by_label else [np.ones(len(state), bool)]
    if is_whole or (
        len(parts) >= len(floor_percents(floor))
        and all(
            _passes(floor, state[part & rows] != "right", len(parts))
            for part in parts
            for rows in (True, is_first)
        )
    ):
        return Assessment(status="proven")
    is_nearly_whole = counts.labelled >= _MOST_OF_A_PROOF * size and all(
        (state[part] == "wrong").sum() <= (floor.target or 0) * (state[part] != "missing").sum()
        for part in parts
    )
    reason = (
        f"Labels or answers that it was proven on were changed or withdrawn. {counts.labelled:,} of its {size:,} "
        f"labels are left, {counts.wrong:,} of those show a mistake, and that no longer proves the floor."
    )
    return Assessment(status="doubtful" if is_nearly_whole else "stale", reason=reason)


def _passes(floor: Floor, failing: Flags, parts: int) -> bool:
    """Whether these labels, in rank order, pass the test that proved the floor."""
    target, confidence = floor.target or 0, floor.evidence["confidence"]
    if not len(failing) or failing.mean() > target:
        return False
    share = floor.evidence["proof"].get("share", 1) / parts
    if confidence == CONFIDENCE["exact"] and floor.evidence["proof"]["test"] == "exact":
        return upper_bound(int(failing.sum()), len(failing), LEVELS["exact"] * share) <= target
    level = LEVELS["running" if confidence == CONFIDENCE["running"] else "added"]
    return passed_after(failing, target, level * share) is not None
