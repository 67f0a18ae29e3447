"""The floor in force and its history, as users read them, and keeping each floor's stored status up to date."""

import logging
from datetime import timedelta

from closecall.model.base import as_utc
from closecall.model.classifiers import Floor, parse_reference
from closecall.model.definitions import listed
from closecall.model.floors import Assessment, FloorInForce, FoundBreak
from closecall.model.values import day, exact_percent
from closecall.store.classifiers.catalog import find_classifier, floor_history, list_classifiers
from closecall.store.engine.sql import Store
from closecall.store.floors import records
from closecall.store.floors.counts import answered_datasets
from closecall.workflows.floors.upgrading import finish_upgrade
from closecall.workflows.proofs.choosing import confidence_notes
from closecall.workflows.proofs.status import assess, basis_of, withdrawn_breaks

_log = logging.getLogger(__name__)
_UNCHECKED_FOR = timedelta(days=30)


def update_floors(store: Store) -> list[FloorInForce]:
    """Store the status that today's labels give each floor in force, and return the floors that it changed."""
    with store.hold():
        finish_upgrade(store)
        before = [one.floor for one in list_classifiers(store) if one.floor and one.floor.target]
        if ended := withdrawn_breaks(store):
            records.withdraw_breaks(store, ended)
        changed = []
        for floor in before:
            today, assessment, breaks = current_status(store, floor)
            if breaks or assessment != records.stored_assessment(store, floor.id):
                records.save_assessment(store, floor, assessment, breaks)
            if breaks or today.status != floor.status:
                changed.append(_describe(store, today, assessment))
                _log.info("The floor of %s is now %s.", floor.ref, today.status)
        return changed


def current_status(store: Store, floor: Floor) -> tuple[Floor, Assessment, list[FoundBreak]]:
    """Return a floor as today's labels leave it, with the figures behind that and any breaks not yet stored."""
    ended = withdrawn_breaks(store) if floor.breaks else []
    floor = floor.but(breaks=[one for one in floor.breaks if one.id not in ended])
    stored = records.stored_assessment(store, floor.id) if floor.target else None
    if stored and stored.basis == basis_of(store, floor, records.floor_grading(store, floor)):
        return floor.but(own_status=stored.status), stored, []
    assessment, breaks = assess(store, floor)
    return floor.but(own_status=assessment.status, breaks=[*floor.breaks, *breaks]), assessment, breaks


def floor_in_force(store: Store, ref: str) -> FloorInForce:
    """Return a classifier's floor with a status that is never older than the labels."""
    key = parse_reference(ref).key
    with store.hold():
        finish_upgrade(store)
        if (floor := find_classifier(store, key).floor) is None:
            return FloorInForce(classifier=key, summary=f"{key} has no floor, so every trace goes to review.")
        return _describe(store, *current_status(store, floor)[:2])


def floors_of(store: Store, ref: str) -> list[FloorInForce]:
    """Return every floor that a classifier has had, newest first. An earlier one shows its last status."""
    with store.hold():
        in_force = floor_in_force(store, ref)
        return [
            in_force
            if floor.id == in_force.id
            else _describe(store, floor, records.stored_assessment(store, floor.id), is_in_force=False)
            for floor in floor_history(store, in_force.classifier)
        ]


def _describe(
    store: Store, floor: Floor, assessment: Assessment | None, is_in_force: bool = True
) -> FloorInForce:
    assessment = assessment or Assessment(status=floor.own_status or "stale")
    grading = records.floor_grading(store, floor) if is_in_force and floor.target else None
    newest = records.newest_trace_time(store, grading.versions[0]) if grading else None
    last_check = assessment.checked_until or floor.created_at
    needs_check = newest is not None and as_utc(newest) - last_check > _UNCHECKED_FOR
    reason, words = _reason(floor, assessment), [_origin(floor)]
    if grading and floor.status == "proven":
        words += confidence_notes(floor.evidence.get("confidence"))
        others = [
            name for name in answered_datasets(store, grading.versions[0]) if name not in floor.datasets
        ]
        words += [f"It is also used on {listed(others, 3)}, where it is not proven."] if others else []
    if assessment.checked_at and not reason:
        words.append(f"Accepted answers were last checked on {day(assessment.checked_at)}.")
    if needs_check and not reason:
        words.append("More than a month of traffic has come since, so label some of it to check the floor.")
    return FloorInForce(
        classifier=floor.classifier,
        id=floor.id,
        version=floor.version,
        model=floor.model,
        in_force=is_in_force,
        floor=floor.value,
        by_label=floor.by_label,
        status=floor.status,
        summary=" ".join([*words, reason] if reason else words),
        reason=reason,
        broken_labels=sorted({one.label for one in floor.breaks if one.label}),
        broken_datasets=sorted({one.dataset for one in floor.breaks if one.dataset}),
        scope=floor.evidence.get("scope"),
        max_error=floor.max_error,
        agrees_with=floor.agrees_with,
        confidence=floor.evidence.get("confidence"),
        checked_at=assessment.checked_at,
        needs_check=needs_check,
        set_at=floor.created_at,
        applied_by=floor.applied_by,
        restored_from=floor.restored_from,
    )


def _origin(floor: Floor) -> str:
    """Say which version a floor is for, how it was chosen, and what it promises."""
    opening, when = f"{floor.ref} has a {floor.name}", day(floor.created_at)
    limit = exact_percent(floor.target or 0)
    if not floor.is_calibrated:
        how = "in its definition" if floor.source == "definition" else "by hand"
        aim = f" It stops accepting if labels show that more than {limit} are wrong." if floor.target else ""
        return f"{opening}, set {how} on {when}, with no proof.{aim}"
    if floor.status != "proven":
        return f"{opening}, {'restored' if floor.restored_from else 'applied'} on {when}."
    fault = f"differ from {floor.agrees_with}" if floor.agrees_with else "wrong"
    return (
        f"{opening}, {'proven earlier and restored' if floor.restored_from else 'proven'} on {when}: at most {limit} "
        f"{fault} ({exact_percent(floor.evidence['confidence'])} confidence) for {floor.evidence['scope']['text']}."
    )


def _reason(floor: Floor, assessment: Assessment) -> str | None:
    """Say why a floor is broken, stale or doubtful, and what happens to traces meanwhile."""
    if whole := next((one for one in floor.breaks if one.stops(None, None)), None):
        return f"The {floor.name} is broken: {whole.summary} Every trace goes to review until you apply a new floor."
    words = []
    for one in floor.breaks:
        where = " ".join(
            filter(None, [one.label and f"for {one.label}", one.dataset and f"in {one.dataset}"])
        )
        words.append(f"The floor is broken {where}: {one.summary} Those answers go to review.")
    if assessment.status == "stale":
        words.append(
            f"The {floor.name} is stale. {assessment.reason} Every trace goes to review until you apply a new floor."
        )
    elif assessment.status == "doubtful":
        words.append(f"The {floor.name} is doubtful, and still accepts answers. {assessment.reason}")
    return " ".join(words) or None
