"""The failure modes. Every change answers with the whole taxonomy."""

from fastapi import APIRouter

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.base import Model
from closecall.model.classifiers import FailureMode
from closecall.model.definitions import FAILURE_MODE_QUESTION
from closecall.store.classifiers.taxonomy import list_modes
from closecall.workflows.classifiers import taxonomy

router = APIRouter(route_class=JsonRoute, tags=["taxonomy"])


class Mode(Model):
    name: str
    definition: str


class Merge(Model):
    source: str
    target: str


@router.get("/api/taxonomy")
def get_taxonomy(store: CurrentStore) -> list[FailureMode]:
    return list_modes(store)


@router.post("/api/taxonomy", status_code=201)
def add_mode(mode: Mode, store: CurrentStore) -> list[FailureMode]:
    taxonomy.add_mode(store, mode.name, mode.definition)
    return list_modes(store)


@router.post("/api/taxonomy/merge")
def merge_modes(merge: Merge, store: CurrentStore) -> list[FailureMode]:
    """Everything labelled `source` counts as `target` from now on."""
    taxonomy.merge_labels(store, FAILURE_MODE_QUESTION, merge.source, merge.target)
    return list_modes(store)


@router.put("/api/taxonomy/modes/{name:path}")
def edit_mode(name: str, mode: Mode, store: CurrentStore) -> list[FailureMode]:
    """Another name in the body renames it, and its results and reviews follow."""
    taxonomy.edit_mode(store, name, mode.definition, mode.name)
    return list_modes(store)


@router.delete("/api/taxonomy/modes/{name:path}")
def retire_mode(name: str, store: CurrentStore) -> list[FailureMode]:
    """Models are no longer offered it. Its results and reviews stay."""
    taxonomy.retire_mode(store, name)
    return list_modes(store)
