"""What production uses, so that nobody removes or changes it without being told."""

from collections.abc import Iterable

from closecall.model.classifiers import Floor, Version
from closecall.model.definitions import listed
from closecall.model.errors import ProductionError, Remedy
from closecall.model.results import TraceFilter
from closecall.store.classifiers.catalog import list_versions
from closecall.store.engine.sql import Store
from closecall.store.floors.records import loses_every_result, rests_on_import


def confirm_removing_connection(store: Store, name: str) -> None:
    _refuse(
        f"{floor.ref} is in production and is answered through {name}, so `decide` would fail without it."
        for floor, version in _in_production(store)
        if name in (version.answerer and version.answerer.connection, version.outline.connection)
    )


def confirm_deleting(store: Store, classifier: str | None, traces: TraceFilter) -> None:
    """Old traffic may go without a word, since a proof outlives its traces. A version in production may not."""
    _refuse(
        _would_go(floor, version)
        for floor, version in _in_production(store, with_referees=True)
        if (version.key == classifier if classifier else loses_every_result(store, version, traces))
    )


def confirm_undoing(store: Store, import_id: int) -> None:
    used = _in_production(store, with_referees=True)
    _refuse(
        _would_go(floor, version) for floor, version in used if loses_every_result(store, version, import_id)
    )
    _refuse(
        f"{floor.ref} is in production, and the status of its {floor.name} rests on this import."
        for floor, _ in used
        if rests_on_import(store, floor, import_id)
    )


def confirm_merging(store: Store, question: str, labels: set[str]) -> None:
    _refuse(
        f"{floor.ref} is in production and gives {listed(sorted(given))}. Merging changes what its floor accepts."
        for floor, version in _in_production(store)
        if version.question == question and (given := labels.intersection(version.labels))
    )


def _in_production(store: Store, with_referees: bool = False) -> list[tuple[Floor, Version]]:
    """Pair each floor in force with every version that it needs: its own, and a cascade's stages."""
    versions = {version.ref: version for version in list_versions(store)}
    return [
        (floor, versions[ref])
        for own in versions.values()
        if own.in_production and (floor := own.classifier.floor)
        for ref in [
            own.ref,
            *(stage.ref for stage in own.outline.stages),
            floor.agrees_with if with_referees else None,
        ]
        if ref in versions
    ]


def _would_go(floor: Floor, version: Version) -> str:
    needed = "it" if version.ref == floor.ref else f"{version.ref}, which it needs"
    return f"{floor.ref} is in production with a {floor.name}, and this would remove {needed}."


def _refuse(uses: Iterable[str]) -> None:
    if said := " ".join(dict.fromkeys(uses)):
        raise ProductionError(said, Remedy("To go ahead anyway", option="yes"))
