"""Putting a floor in force: one that was proven, one set by hand, or one from the history."""

from contextlib import nullcontext

from closecall.model.base import now
from closecall.model.classifiers import Floor, Version, parse_reference
from closecall.model.decide import LAST_STAGE_MODEL
from closecall.model.errors import InputError, NotFoundError, Remedy
from closecall.model.floors import Calibration, FloorInForce
from closecall.model.samples import FrozenScope, Scope
from closecall.model.values import read_floor, read_max_error
from closecall.store.classifiers.catalog import (
    clear_floor,
    find_version,
    floor_history,
    last_saved_version,
    read_floor_record,
)
from closecall.store.engine.sql import Store
from closecall.store.floors import records
from closecall.store.floors.counts import answered_datasets
from closecall.workflows.floors.calibration_data import Recommendation
from closecall.workflows.floors.definition_file import DefinitionFile
from closecall.workflows.floors.in_force import floor_in_force, update_floors
from closecall.workflows.proofs.choosing import version_grading
from closecall.workflows.proofs.labelled_sets import LabelledSet, by_label
from closecall.workflows.proofs.status import assess, proof_parts


def apply_floor(
    store: Store, found: Recommendation, file: DefinitionFile | None = None, by: str | None = None
) -> Calibration:
    """Store a recommended floor with its proof, which puts its version in production."""
    calibration, source, data = found.calibration, found.curves.labelled_set, found.curves.data
    if calibration.threshold is not None:
        raise InputError(
            "A threshold for recall is not a floor, so it is not stored. Use it in your own code."
        )
    if calibration.floor is None:
        return calibration
    evidence = calibration.model_dump(mode="json", exclude={"applied", "notes", "stale", "replaces", "steps"})
    evidence["proof"] = source.as_proof().model_dump(mode="json")
    if calibration.by_label:
        parts = by_label(source)
        evidence["by_label_id"] = {part.choice: calibration.by_label[label] for label, part in parts.items()}
    if data.since_break:
        # The labels behind the earlier break would otherwise break this floor too, whatever traffic it is for.
        since = [Scope(since=scope.since) for scope in data.chooser.asked.filters if scope.since]
        evidence["judged_on"] = FrozenScope(filters=since, first_key=data.chooser.asked.first_key).model_dump(
            mode="json"
        )
    floor = _new_floor(store, data.version, calibration.floor, calibration.model, evidence).but(
        source="calibrated"
    )
    with file.taking(calibration.floor) if file else nullcontext():
        applied = _put_in_force(store, floor, by, source)
    return calibration.but(
        applied=True,
        stale=None,
        replaces=applied.replaces,
        summary=" ".join(filter(None, [calibration.summary, applied.reason and f"But: {applied.reason}"])),
    )


def set_floor_by_hand(
    store: Store,
    ref: str,
    written: float | str | None,
    model: str | None = None,
    max_error: float | str | None = None,
    by: str | None = None,
) -> FloorInForce:
    """Set a floor with no proof. With `max_error` it can break. None clears the floor, which is not the same as 0."""
    value, key = read_floor(written), parse_reference(ref).key
    target = None if max_error is None else read_max_error(max_error)
    with store.hold():
        if value is None:
            if target:
                raise InputError("A target goes with a floor. Give the floor too, such as 0.8.")
            replaces = _what_it_replaces(store, key)
            clear_floor(store, key, by)
            return floor_in_force(store, key).but(replaces=replaces)
        version = (
            find_version(store, ref) if parse_reference(ref).is_pinned else last_saved_version(store, key)
        )
        grading, _ = version_grading(store, version.ref, FrozenScope(), model)
        evidence: dict[str, object] = {}
        if target:
            evidence = {"max_error": target, "datasets": answered_datasets(store, version)}
        return _put_in_force(store, _new_floor(store, version, value, grading.model, evidence), by)


def restore_floor(store: Store, ref: str, floor_id: int, by: str | None = None) -> FloorInForce:
    """Put an earlier floor and its version back in production, judged afresh on today's labels."""
    key = parse_reference(ref).key
    with store.hold():
        update_floors(store)
        earlier = next((one for one in floor_history(store, key) if one.id == floor_id), None)
        if earlier is None:
            raise NotFoundError(
                f"{key} has had no floor {floor_id}.", Remedy("To list its floors", "floor", key, "history")
            )
        find_version(store, earlier.ref)
        evidence = {name: value for name, value in earlier.evidence.items() if name != "stale_since_upgrade"}
        restored = earlier.but(
            id=0, restored_from=earlier.first_id, evidence=evidence, breaks=[], created_at=now()
        )
        return _put_in_force(store, restored, by)


def _new_floor(
    store: Store, version: Version, value: float, model: str | None, evidence: dict[str, object]
) -> Floor:
    if stages := version.outline.stages:
        # A cascade's answers all name the chain as their model, so its last classifier's is recorded apart.
        evidence = evidence | {
            LAST_STAGE_MODEL: version_grading(store, stages[-1].ref, FrozenScope())[0].model
        }
    floor = Floor(
        classifier=version.key,
        version=version.number,
        value=value,
        source="manual",
        model=model,
        evidence=evidence,
        known_label_ids=version.label_ids,
        created_at=now(),
    )
    return read_floor_record(store, floor)


def _put_in_force(
    store: Store, floor: Floor, by: str | None, source: LabelledSet | None = None
) -> FloorInForce:
    replaces = _what_it_replaces(store, floor.classifier)
    proof = proof_parts(floor, source) if source else []
    records.add_floor(store, floor.but(applied_by=by), proof, *assess(store, floor))
    return floor_in_force(store, floor.classifier).but(replaces=replaces)


def _what_it_replaces(store: Store, key: str) -> str | None:
    """Word the floor that is about to go. Its status is stored first, so that replacing it hides no break."""
    update_floors(store)
    old = floor_in_force(store, key)
    if old.id is None:
        return None
    return (
        f"This replaces the {old.name} on {key}@{old.version}, which was {str(old.status).replace('_', ' ')}. "
        f"To go back, restore floor {old.id}."
    )
