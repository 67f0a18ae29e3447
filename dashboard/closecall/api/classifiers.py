"""Classifiers, in our own definition format."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BeforeValidator

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.importers.definitions.classifiers import definition_from
from closecall.model.definitions import Definition
from closecall.workflows.classifiers.definitions import (
    ClassifierSummary,
    SavedClassifier,
    save_definition,
    summarise_classifiers,
)
from closecall.workflows.suites.exporting import ExportedCases, export_cases

router = APIRouter(route_class=JsonRoute, tags=["classifiers"])


@router.get("/api/classifiers")
def list_classifiers(store: CurrentStore) -> list[ClassifierSummary]:
    return summarise_classifiers(store)


@router.post("/api/classifiers")
def save_classifier(
    definition: Annotated[Definition, BeforeValidator(definition_from)], store: CurrentStore
) -> SavedClassifier:
    """What `closecall add` does: a change to what is asked publishes a new version."""
    return save_definition(store, definition)


@router.get("/api/cases")
def get_cases(
    classifier: str, store: CurrentStore, dataset: str | None = None, wrong: bool = False, limit: int = 200
) -> ExportedCases:
    """Labelled traces as a suite, each expecting its gold label. Save `yaml` as a file for `closecall check`."""
    return export_cases(store, classifier, dataset, wrong, limit)
