"""Classifiers, in our own definition format."""

from fastapi import APIRouter

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.definitions import Definition
from closecall.workflows.definitions import (
    ClassifierSummary,
    SavedClassifier,
    save_definition,
    summarise_classifiers,
)

router = APIRouter(route_class=JsonRoute, tags=["classifiers"])


@router.get("/api/classifiers")
def list_classifiers(store: CurrentStore) -> list[ClassifierSummary]:
    return summarise_classifiers(store)


@router.post("/api/classifiers")
def save_classifier(definition: Definition, store: CurrentStore) -> SavedClassifier:
    """What `closecall add` does: a change to what is asked publishes a new version."""
    return save_definition(store, definition).brief
