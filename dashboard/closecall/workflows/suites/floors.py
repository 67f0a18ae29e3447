"""Which floor a suite's classifier is held to: the one that the suite states, or else the stored one."""

from closecall.model.catalog import Version
from closecall.model.definitions import Definition
from closecall.model.floors import FloorStatus
from closecall.model.suite_reports import FloorFrom, FloorUsed
from closecall.model.suites import Case, classifier_name
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.store.engine.sql import Store


class Floors:
    """Read once, so that every case of a check meets the same floors."""

    def __init__(self, store: Store, cases: list[Case]) -> None:
        self._definitions = [one for case in cases for one in case.classifiers if one.threshold is None]
        named = {(one.key, one.kind) for one in self._definitions}
        with store.hold():
            versions = default_versions(list_versions(store))
            self._stored = {
                one.key: one for one in versions if one.classifier.floor and (one.key, one.kind) in named
            }
            self._statuses = {key: _status(store, key) for key in self._stored}

    def of(self, definition: Definition, choice: str | None) -> tuple[float | None, FloorFrom | None]:
        if definition.min_confidence is not None:
            return definition.min_confidence, "suite"
        stored = self._version_of(definition)
        return (stored.floor_for(choice), "stored") if stored else (None, None)

    def used(self) -> list[FloorUsed]:
        return list({floor.summary: floor for floor in map(self._used, self._definitions)}.values())

    def _version_of(self, definition: Definition) -> Version | None:
        stored = self._stored.get(definition.key)
        return stored if stored and stored.kind == definition.kind and definition.threshold is None else None

    def _used(self, definition: Definition) -> FloorUsed:
        name, stated, version = (
            classifier_name(definition),
            definition.min_confidence,
            self._version_of(definition),
        )
        stored = version.classifier.floor if version else None
        if stated is not None:
            summary = f"{name}: the suite's floor of {stated:g}"
            if stored and (stored.by_label or stored.value != stated):
                summary += f", not the stored {stored.name}"
            return FloorUsed(classifier=name, source="suite", floor=stated, summary=summary)
        if stored is None:
            summary = f"{name}: no floor, in the suite or stored for {definition.key}"
            return FloorUsed(classifier=name, source=None, floor=None, summary=summary)
        status = self._statuses[definition.key]
        warning = f", which is {status}" if status in ("stale", "broken") else ""
        return FloorUsed(
            classifier=name,
            source="stored",
            floor=stored.value,
            by_label=stored.by_label,
            status=status,
            summary=f"{name}: the stored {stored.name}{warning}",
        )


def _status(store: Store, key: str) -> FloorStatus | None:
    from closecall.workflows.floors.in_force import floor_in_force  # The statistics load on first use.

    return floor_in_force(store, key).status
