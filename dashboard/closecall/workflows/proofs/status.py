"""Works out whether the proof of the floor in force still stands."""

from dataclasses import dataclass
from datetime import datetime

from closecall.model.classifiers import Floor
from closecall.model.definitions import listed
from closecall.model.floors import FloorInForce, FloorStatus
from closecall.model.samples import FrozenScope, GradingTarget, Scope, ScopePrefix, ScopeSummary
from closecall.model.values import exact_percent
from closecall.stats.floors import percent_at
from closecall.stats.intervals import LEVEL
from closecall.store.classifiers.catalog import find_classifier, list_versions
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import answered_datasets
from closecall.store.samples.surveys import count_units, freeze, last_key_at
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import LabelledSetChooser, version_grading
from closecall.workflows.proofs.labelled_sets import LabelledSet, by_label
from closecall.workflows.proofs.rechecking import STRICT_LEVEL, RecheckResult, recheck_on


@dataclass(frozen=True)
class Standing:
    floor: FloorInForce
    proven_by: datetime | None = None  # Results stored later played no part in the proof.
    judgement: RecheckResult | None = None  # Of those results, or of the proof's own labels if they break it.

    def looking_at(self, scope: Scope) -> FrozenScope:
        """What a new floor is chosen on. After a break, older traffic would only hide it."""
        bounds, found = FrozenScope.of(scope), self.judgement
        if self.floor.status != "broken" or scope.since or scope.until or not (found and self.proven_by):
            return bounds
        filters = [*bounds.filters, *([Scope(since=found.since)] if found.since else [])]
        return bounds.but(filters=filters, stored_after=self.proven_by)


def stale_reason(grading: GradingTarget) -> str | None:
    """Why the classifier's floor does not belong to this version and resolved model, if it does not."""
    version = grading.versions[0]
    floor = version.classifier.floor
    if floor is None:
        return None
    if floor.version not in (None, version.number):
        return _stale(
            floor, f"it was chosen on version {floor.version}, and this is version {version.number}"
        )
    if floor.model and grading.model and floor.model != grading.model:
        return _stale(floor, f"it was chosen on {floor.model}, and these answers come from {grading.model}")
    return None


def standing_of(store: Store, key: str) -> Standing:
    """Worked out afresh, so that it follows every import, review and deletion."""
    with store.hold():
        floor = find_classifier(store, key).floor
        if floor is None:
            return Standing(FloorInForce(classifier=key, summary=f"{key} has no floor."))
        grading = version_grading(store, key, FrozenScope())[0] if list_versions(store, key) else None
        if grading and (changed := stale_reason(grading)):
            return Standing(_told(key, floor, "stale", changed))
        if grading is None or floor.source != "calibrated":
            return Standing(_told(key, floor, "by_hand"))
        if floor.agrees_with:
            return Standing(_standing_of_agreement(store, grading, floor))
        return _standing_of_proof(store, grading, floor)


def _standing_of_agreement(store: Store, grading: GradingTarget, floor: Floor) -> FloorInForce:
    key, target, floor_percent = grading.versions[0].key, floor.evidence["max_error"], percent_at(floor.value)
    stored, scope_summary = ScopePrefix(**floor.evidence["proof"]), ScopeSummary(**floor.evidence["scope"])
    referee = next((one for one in list_versions(store) if one.ref == floor.agrees_with), None)
    grading = grading.model_copy(update={"referee": referee})
    if not (
        referee and _proves(LabelledSet(store, grading, stored.bounds, stored.test), floor_percent, target)
    ):
        return _told(
            key, floor, "stale", _stale(floor, "answers that it was proven on are gone"), scope_summary
        )
    newer = LabelledSet(
        store, grading, FrozenScope(stored_after=max(stored.bounds.stored_by.values())), "added"
    )
    label_counts = floor_tests.count_labels(newer, newer.prefix_above(floor_percent))
    if not floor_tests.clearly_exceeds(label_counts, target, STRICT_LEVEL):
        return _told(key, floor, "proven", None, scope_summary)
    reason = (
        f"The {floor.name} is broken: since it was proven, "
        f"{label_counts.wrong:,} of {label_counts.labelled:,} accepted results "
        f"differ from {floor.agrees_with}, clearly above {exact_percent(target)}."
    )
    return _told(key, floor, "broken", reason, scope_summary)


def _standing_of_proof(store: Store, grading: GradingTarget, floor: Floor) -> Standing:
    version, target, floor_percent = grading.versions[0], floor.evidence["max_error"], percent_at(floor.value)
    if "proof" in floor.evidence:
        stored = ScopePrefix(**floor.evidence["proof"])
        labelled_set: LabelledSet | None = LabelledSet(
            store, grading, stored.bounds, stored.test, stored.end_rank
        )
        proven_by = stored.bounds.stored_by.get(version.id, floor.created_at)
        scope_summary: ScopeSummary | None = ScopeSummary(**floor.evidence["scope"])
        assert labelled_set
        if undone := floor.evidence.get("withdrawn_by"):
            withdrawn = _stale(floor, f"answers that it was proven on went when import {undone} was undone")
            return Standing(_told(version.key, floor, "stale", withdrawn, scope_summary), proven_by)
        if _has_new_answers(labelled_set, stored):
            replaced = _stale(floor, "answers that it was proven on have been replaced")
            return Standing(_told(version.key, floor, "stale", replaced, scope_summary), proven_by)
        doubt = (
            None
            if _proves_again(labelled_set, floor, target)
            else "labels or results are gone, and the rest do not prove it"
        )
    else:
        labelled_set, proven_by = _old_ground(store, grading, floor), floor.created_at
        scope_summary = (
            labelled_set.summarise(labelled_set.labelled_prefix() | labelled_set.prefix_above(floor_percent))
            if labelled_set
            else None
        )
        doubt = (
            None
            if labelled_set
            else "its labels were not a known random draw, or do not prove it by today's rules"
        )
    own = None
    if labelled_set and labelled_set.population:
        # Corrections and later labels can break a floor on its own results too.
        is_all = labelled_set.end_rank == 1 and not floor.by_label
        everything = (
            labelled_set
            if is_all
            else LabelledSet(store, grading.as_accepted(), labelled_set.bounds, "added")
        )
        own = floor_tests.count_labels(everything, everything.prefix_above(floor_percent))
    newer = None
    if freeze(store, grading, FrozenScope()).stored_by.get(version.id, proven_by) > proven_by:
        newer = recheck_on(store, grading, FrozenScope(stored_after=proven_by), floor.value, target)
    if newer and newer.status == "broken":
        return Standing(
            _told(version.key, floor, "broken", newer.sentence(floor, target), scope_summary),
            proven_by,
            newer,
        )
    if own and scope_summary and floor_tests.clearly_exceeds(own, target, LEVEL):
        broken = RecheckResult(
            "broken", own, "the results that it was proven on", scope_summary.results, scope_summary
        )
        return Standing(
            _told(version.key, floor, "broken", broken.sentence(floor, target), scope_summary), None, broken
        )
    if doubt:
        return Standing(
            _told(version.key, floor, "stale", _stale(floor, doubt), scope_summary), proven_by, newer
        )
    assert scope_summary
    others = [name for name in answered_datasets(store, version) if name not in scope_summary.datasets]
    return Standing(_told(version.key, floor, "proven", None, scope_summary, others), proven_by, newer)


def _has_new_answers(labelled_set: LabelledSet, stored: ScopePrefix) -> bool:
    """Replaced answers leave the frozen scope, as deleted ones do, but their traces are still answered."""
    if labelled_set.population >= stored.population:
        return False
    return (
        count_units(labelled_set.store, labelled_set.grading, labelled_set.bounds.but(stored_by={}))
        > labelled_set.population
    )


def _proves(labelled_set: LabelledSet, floor_percent: int, target: float) -> bool:
    """One test of the floor that was chosen. It passed when the floor was applied."""
    return bool(labelled_set.population) and floor_tests.passes_at(labelled_set, floor_percent, target)


def _proves_again(labelled_set: LabelledSet, floor: Floor, target: float) -> bool:
    if not floor.by_label:
        return _proves(labelled_set, percent_at(floor.value), target)
    parts = by_label(labelled_set)
    return all(
        label in parts and _proves(parts[label], percent_at(own), target)
        for label, own in floor.by_label.items()
        if own is not None
    )


def _old_ground(store: Store, grading: GradingTarget, floor: Floor) -> LabelledSet | None:
    """A floor from format 10 stored no scope. It stands if the traces that were there then prove it today."""
    asked = FrozenScope.of(Scope(dataset=floor.evidence.get("dataset"))).but(
        last_key=last_key_at(store, floor.created_at)
    )
    if asked.filters and asked.filters[0].dataset not in answered_datasets(store, grading.versions[0]):
        return None
    choice = LabelledSetChooser(store, grading, asked).choose(
        floor_tests.most_confident_prefix, most=3, proof=True
    )
    floor_percent, target = percent_at(floor.value), floor.evidence["max_error"]
    return next(
        (labelled_set for labelled_set in choice.usable if _proves(labelled_set, floor_percent, target)), None
    )


def _stale(floor: Floor, why: str) -> str:
    return f"The {floor.name} is stale: {why}. Calibrate again."


def _told(
    key: str,
    floor: Floor,
    status: FloorStatus,
    reason: str | None = None,
    scope_summary: ScopeSummary | None = None,
    unproven: list[str] | None = None,
) -> FloorInForce:
    evidence = floor.evidence if floor.source == "calibrated" else {}
    opening = f"{key} has a {floor.name}"
    if status == "proven" and scope_summary:
        fault = f"differ from {floor.agrees_with}" if floor.agrees_with else "wrong"
        summary = (
            f"{opening}, proven on {floor.created_at:%Y-%m-%d}: "
            f"at most {exact_percent(evidence['max_error'])} {fault} "
            f"({exact_percent(evidence['confidence'])} confidence) for {scope_summary.text}."
        )
        summary += f" It also governs {listed(unproven, 3)}, where it is not proven." if unproven else ""
    elif evidence:
        summary = f"{opening}, calibrated on {floor.created_at:%Y-%m-%d}."
    else:
        how = "in its definition" if floor.source == "definition" else "by hand"
        summary = f"{opening}, set {how} on {floor.created_at:%Y-%m-%d}, with no proven bound."
    return FloorInForce(
        classifier=key,
        floor=floor.value,
        by_label=floor.by_label,
        status=status,
        summary=f"{summary} {reason}" if reason else summary,
        reason=reason,
        scope=scope_summary,
        max_error=floor.max_error,
        agrees_with=floor.agrees_with,
        confidence=evidence.get("confidence"),
        set_at=floor.created_at,
    )
