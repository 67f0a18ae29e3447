"""Deleting traces or a classifier, and undoing an import. No alert is left about what has gone."""

from closecall.model.base import now
from closecall.model.classifiers import parse_reference
from closecall.model.imports import Undo
from closecall.model.results import TraceFilter
from closecall.store.data import deleting, imports
from closecall.store.data.deleting import Deletion
from closecall.store.engine.sql import Store
from closecall.store.monitoring.alerts import forget_events, list_alerts
from closecall.workflows.floors.in_force import update_floors
from closecall.workflows.monitoring.alerts import read_rule, remove_alert


def describe_traces(wanted: TraceFilter) -> str:
    """Say in words which traces a deletion covers. An age such as 6mo is stated as its date."""
    where = f" in the dataset {wanted.dataset}" if wanted.dataset else ""
    when = f" from before {wanted.until:%Y-%m-%d %H:%M} UTC" if wanted.until else ""
    return f"traces{where}{when}"


def delete_traces(store: Store, wanted: TraceFilter) -> Deletion:
    with store.hold():
        update_floors(store)  # A break that the latest labels show must be stored before they go.
        deletion = deleting.delete_traces(store, wanted)
        _clear_orphaned_alerts(store, deletion.removed_classifiers, deletion.changed_classifiers)
    return deletion


def delete_classifier(store: Store, key: str) -> Deletion:
    with store.hold():
        deletion = deleting.delete_classifier(store, key)
        _clear_orphaned_alerts(store, [key], [])
    return deletion


def undo_import(store: Store, import_id: int, dry_run: bool = False) -> Undo:
    with store.hold():
        undo = imports.undo_import(store, import_id, dry_run)
        if undo.undone:
            _clear_orphaned_alerts(store, undo.removed_classifiers, undo.changed_classifiers)
    return undo


def _clear_orphaned_alerts(store: Store, removed: list[str], changed: list[str]) -> None:
    """Remove or quiet the alerts about deleted data, which would otherwise fire for ever."""
    update_floors(store)
    for alert in list_alerts(store):
        key = parse_reference(alert.rule.classifier).key
        if key in removed:
            remove_alert(store, alert.id)
        elif key in changed and alert.firing and not read_rule(store, alert.rule, now()).breached:
            forget_events(store, alert.id)
