"""The floor in force: reading it, and setting it by hand."""

from closecall.model.classifiers import parse_reference
from closecall.model.floors import FloorInForce
from closecall.model.samples import FrozenScope
from closecall.model.values import read_floor
from closecall.store.classifiers.catalog import list_versions, set_floor
from closecall.store.engine.sql import Store
from closecall.workflows.proofs.choosing import version_grading
from closecall.workflows.proofs.status import standing_of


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
            grading, _ = version_grading(store, ref, FrozenScope(), model)
            set_floor(store, key, floor, "manual", grading.versions[0].number, grading.model)
        return floor_in_force(store, key)


def floor_in_force(store: Store, ref: str) -> FloorInForce:
    return standing_of(store, parse_reference(ref).key).floor
