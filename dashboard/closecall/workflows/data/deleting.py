"""Deleting traces or a classifier, and undoing an import. No alert is left about what has gone."""

from pydantic import Field

from closecall.model.base import Model
from closecall.model.classifiers import parse_reference
from closecall.model.errors import StorageError
from closecall.model.imports import Undo
from closecall.model.results import TraceFilter
from closecall.model.values import counted
from closecall.store.data import deleting, imports
from closecall.store.data.deleting import Deletion
from closecall.store.data.erasing import erase_traces, find_remains
from closecall.store.data.snapshots import rewrite_file
from closecall.store.engine.scratch import scratch_database
from closecall.store.engine.sql import Store
from closecall.store.monitoring.alerts import list_alerts
from closecall.workflows.data.backups import copies_since
from closecall.workflows.floors.in_force import update_floors
from closecall.workflows.monitoring.alerts import clear_unless_breached, remove_alert


def describe_traces(wanted: TraceFilter) -> str:
    """Say in words which traces a deletion covers. An age such as 6mo is stated as its date."""
    where = f" in the dataset {wanted.dataset}" if wanted.dataset else ""
    when = f" from before {wanted.until:%Y-%m-%d %H:%M} UTC" if wanted.until else ""
    wanted_values = ({"the id": wanted.trace_id} if wanted.trace_id else {}) | wanted.metadata
    which = " and ".join(f"{name} {value}" for name, value in wanted_values.items())
    return f"traces{f' with {which}' if which else ''}{where}{when}"


def is_erasure(wanted: TraceFilter) -> bool:
    return bool(wanted.trace_id or wanted.metadata)


class Holders(Model):
    """What may still hold a trace's text once it is erased."""

    backups: list[str] = Field([], description="Backups and exports made since one of the traces was stored.")
    versions: list[str] = Field([], description="Versions that learned from the traces, or may quote them.")
    same_text: int = Field(0, description="Other traces that have the same text, and stay.")

    @property
    def warnings(self) -> list[str]:
        lines = [
            (self.backups, f"These copies still hold the text: {', '.join(self.backups)}."),
            (self.versions, f"These versions learned from it or may quote it: {', '.join(self.versions)}."),
            (self.same_text, f"The same text is also in {counted(self.same_text, 'other trace')}."),
        ]
        return [line for found, line in lines if found]


def find_holders(store: Store, wanted: TraceFilter) -> Holders:
    if not is_erasure(wanted):
        return Holders()
    remains = find_remains(store, wanted)
    copies = copies_since(store, remains.first_stored) if remains.first_stored else []
    return Holders(backups=list(map(str, copies)), versions=remains.versions, same_text=remains.same_text)


def delete_traces(store: Store, wanted: TraceFilter) -> Deletion:
    """Delete traces. Those named by id or metadata are erased: no file of the project keeps their text."""
    with store.hold():
        update_floors(store)  # A break that the latest labels show must be stored before they go.
        deletion = (erase_traces if is_erasure(wanted) else deleting.delete_traces)(store, wanted)
        _clear_orphaned_alerts(store, deletion.removed_classifiers, deletion.changed_classifiers)
        if is_erasure(wanted):
            _rewrite(store)
    return deletion


def _rewrite(store: Store) -> None:
    try:
        with scratch_database(store.path) as (name, _):
            rewrite_file(store, name)
    except StorageError as error:
        raise StorageError(
            "The traces are deleted, but their text is still in the file, which could not be rewritten. "
            f"Make room for a copy of it, then repeat this. The cause: {error.message}"
        ) from error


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
    """Remove or clear the alerts about deleted data, which would otherwise fire for ever."""
    update_floors(store)
    for alert in list_alerts(store):
        key = parse_reference(alert.rule.classifier).key
        if key in removed:
            remove_alert(store, alert.id)
        elif key in changed and alert.firing:
            clear_unless_breached(store, alert)
