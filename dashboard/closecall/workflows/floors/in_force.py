"""The floor in force: setting it by hand, and whether its proof still stands."""

from dataclasses import dataclass
from datetime import datetime

from closecall.model.classifiers import Floor, parse_reference
from closecall.model.definitions import listed
from closecall.model.floors import FloorInForce, FloorStatus, Proof
from closecall.model.samples import Bounds, Covered, Scope, Subject
from closecall.stats.floors import step_at
from closecall.stats.intervals import LEVEL
from closecall.store.classifiers.catalog import find_classifier, list_versions, set_floor
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import answered_datasets
from closecall.store.samples.surveys import count_units, freeze, last_key_at
from closecall.workflows.floors import proof
from closecall.workflows.floors.goal import read_floor
from closecall.workflows.floors.traffic import STRICT_LEVEL, Judgement, judge
from closecall.workflows.floors.wording import exact_percent
from closecall.workflows.samples.choosing import Grounds, graded_subject
from closecall.workflows.samples.ground import Ground, by_label


@dataclass(frozen=True)
class Standing:
    floor: FloorInForce
    proven_by: datetime | None = None  # Results stored later played no part in the proof.
    judgement: Judgement | None = None  # Of those results, or of the proof's own labels if they break it.

    def looking_at(self, scope: Scope) -> Bounds:
        """What a new floor is chosen on. After a break, older traffic would only hide it."""
        bounds, found = Bounds.of(scope), self.judgement
        if self.floor.status != "broken" or scope.since or scope.until or not (found and self.proven_by):
            return bounds
        filters = [*bounds.filters, *([Scope(since=found.since)] if found.since else [])]
        return bounds.but(filters=filters, stored_after=self.proven_by)


def set_floor_by_hand(
    store: Store, ref: str, written: float | str | None, model: str | None = None
) -> FloorInForce:
    """A floor with no promise. None clears the floor, which is not the same as 0."""
    floor = read_floor(written)
    key = parse_reference(ref).key
    with store.hold():
        if floor is None or not list_versions(store, key):
            set_floor(store, key, floor)
        else:
            subject, _ = graded_subject(store, ref, Bounds(), model)
            set_floor(store, key, floor, "manual", subject.versions[0].number, subject.model)
        return floor_in_force(store, key)


def floor_in_force(store: Store, ref: str) -> FloorInForce:
    return standing_of(store, parse_reference(ref).key).floor


def stale_reason(subject: Subject) -> str | None:
    """Why the classifier's floor does not belong to this version and resolved model, if it does not."""
    version = subject.versions[0]
    floor = version.classifier.floor
    if floor is None:
        return None
    if floor.version not in (None, version.number):
        return _stale(
            floor, f"it was chosen on version {floor.version}, and this is version {version.number}"
        )
    if floor.model and subject.model and floor.model != subject.model:
        return _stale(floor, f"it was chosen on {floor.model}, and these answers come from {subject.model}")
    return None


def standing_of(store: Store, key: str) -> Standing:
    """Worked out afresh, so that it follows every import, review and deletion."""
    with store.hold():
        floor = find_classifier(store, key).floor
        if floor is None:
            return Standing(FloorInForce(classifier=key, summary=f"{key} has no floor."))
        subject = graded_subject(store, key, Bounds())[0] if list_versions(store, key) else None
        if subject and (changed := stale_reason(subject)):
            return Standing(_told(key, floor, "stale", changed))
        if subject is None or floor.source != "calibrated":
            return Standing(_told(key, floor, "by_hand"))
        if floor.agrees_with:
            return Standing(_standing_of_agreement(store, subject, floor))
        return _standing_of_proof(store, subject, floor)


def _standing_of_agreement(store: Store, subject: Subject, floor: Floor) -> FloorInForce:
    key, target, step = subject.versions[0].key, floor.evidence["max_error"], step_at(floor.value)
    stored, covered = Proof(**floor.evidence["proof"]), Covered(**floor.evidence["scope"])
    referee = next((one for one in list_versions(store) if one.ref == floor.agrees_with), None)
    subject = subject.model_copy(update={"referee": referee})
    if not (referee and _proves(Ground(store, subject, stored.bounds, stored.test), step, target)):
        return _told(key, floor, "stale", _stale(floor, "answers that it was proven on are gone"), covered)
    newer = Ground(store, subject, Bounds(stored_after=max(stored.bounds.stored_by.values())), "added")
    seen = proof.seen(newer, newer.above(step))
    if not seen.is_clearly_above(target, STRICT_LEVEL):
        return _told(key, floor, "proven", None, covered)
    reason = (
        f"The {floor.name} is broken: since it was proven, {seen.wrong:,} of {seen.labelled:,} accepted results "
        f"differ from {floor.agrees_with}, clearly above {exact_percent(target)}."
    )
    return _told(key, floor, "broken", reason, covered)


def _standing_of_proof(store: Store, subject: Subject, floor: Floor) -> Standing:
    version, target, step = subject.versions[0], floor.evidence["max_error"], step_at(floor.value)
    if "proof" in floor.evidence:
        stored = Proof(**floor.evidence["proof"])
        ground: Ground | None = Ground(store, subject, stored.bounds, stored.test, stored.through)
        proven_by = stored.bounds.stored_by.get(version.id, floor.created_at)
        covered: Covered | None = Covered(**floor.evidence["scope"])
        assert ground
        if undone := floor.evidence.get("withdrawn_by"):
            withdrawn = _stale(floor, f"answers that it was proven on went when import {undone} was undone")
            return Standing(_told(version.key, floor, "stale", withdrawn, covered), proven_by)
        if _has_new_answers(ground, stored):
            replaced = _stale(floor, "answers that it was proven on have been replaced")
            return Standing(_told(version.key, floor, "stale", replaced, covered), proven_by)
        doubt = (
            None
            if _proves_again(ground, floor, target)
            else "labels or results are gone, and the rest do not prove it"
        )
    else:
        ground, proven_by = _old_ground(store, subject, floor), floor.created_at
        covered = ground.covered(ground.start() | ground.above(step)) if ground else None
        doubt = (
            None if ground else "its labels were not a known random draw, or do not prove it by today's rules"
        )
    own = None
    if ground and ground.population:
        # Corrections and later labels can break a floor on its own results too.
        is_all = ground.through == 1 and not floor.by_label
        everything = ground if is_all else Ground(store, subject.judged(), ground.bounds, "added")
        own = proof.seen(everything, everything.above(step))
    newer = None
    if freeze(store, subject, Bounds()).stored_by.get(version.id, proven_by) > proven_by:
        newer = judge(store, subject, Bounds(stored_after=proven_by), floor.value, target)
    if newer and newer.status == "broken":
        return Standing(
            _told(version.key, floor, "broken", newer.sentence(floor, target), covered),
            proven_by,
            newer,
        )
    if own and covered and own.is_clearly_above(target, LEVEL):
        broken = Judgement("broken", own, "the results that it was proven on", covered.results, covered)
        return Standing(
            _told(version.key, floor, "broken", broken.sentence(floor, target), covered), None, broken
        )
    if doubt:
        return Standing(_told(version.key, floor, "stale", _stale(floor, doubt), covered), proven_by, newer)
    assert covered
    others = [name for name in answered_datasets(store, version) if name not in covered.datasets]
    return Standing(_told(version.key, floor, "proven", None, covered, others), proven_by, newer)


def _has_new_answers(ground: Ground, stored: Proof) -> bool:
    """Replaced answers leave the frozen scope, as deleted ones do, but their traces are still answered."""
    if ground.population >= stored.population:
        return False
    return count_units(ground.store, ground.subject, ground.bounds.but(stored_by={})) > ground.population


def _proves(ground: Ground, step: int, target: float) -> bool:
    """One test of the floor that was chosen. It passed when the floor was applied."""
    return bool(ground.population) and proof.passes_at(ground, step, target)


def _proves_again(ground: Ground, floor: Floor, target: float) -> bool:
    if not floor.by_label:
        return _proves(ground, step_at(floor.value), target)
    parts = by_label(ground)
    return all(
        label in parts and _proves(parts[label], step_at(own), target)
        for label, own in floor.by_label.items()
        if own is not None
    )


def _old_ground(store: Store, subject: Subject, floor: Floor) -> Ground | None:
    """A floor from format 10 stored no scope. It stands if the traces that were there then prove it today."""
    asked = Bounds.of(Scope(dataset=floor.evidence.get("dataset"))).but(
        last_key=last_key_at(store, floor.created_at)
    )
    if asked.filters and asked.filters[0].dataset not in answered_datasets(store, subject.versions[0]):
        return None
    choice = Grounds(store, subject, asked).choose(proof.surest_start, most=3, proof=True)
    step, target = step_at(floor.value), floor.evidence["max_error"]
    return next((ground for ground in choice.grounds if _proves(ground, step, target)), None)


def _stale(floor: Floor, why: str) -> str:
    return f"The {floor.name} is stale: {why}. Calibrate again."


def _told(
    key: str,
    floor: Floor,
    status: FloorStatus,
    reason: str | None = None,
    covered: Covered | None = None,
    unproven: list[str] | None = None,
) -> FloorInForce:
    evidence = floor.evidence if floor.source == "calibrated" else {}
    opening = f"{key} has a {floor.name}"
    if status == "proven" and covered:
        fault = f"differ from {floor.agrees_with}" if floor.agrees_with else "wrong"
        summary = (
            f"{opening}, proven on {floor.created_at:%Y-%m-%d}: "
            f"at most {exact_percent(evidence['max_error'])} {fault} "
            f"({exact_percent(evidence['confidence'])} confidence) for {covered.text}."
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
        scope=covered,
        max_error=floor.max_error,
        agrees_with=floor.agrees_with,
        confidence=evidence.get("confidence"),
        set_at=floor.created_at,
    )
