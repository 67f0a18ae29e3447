"""Importing, undoing an import, deleting and backing up."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict, Unpack

from pydantic import Field, SkipValidation

from closecall.actions.fields import Count, FilePath, LocalPath, Metadata, Moment, Yes, as_path, fill
from closecall.actions.registry import LOCAL, Caller, Permission, action
from closecall.model.base import UtcTime
from closecall.model.definitions import Kind
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import FileOptions, ImportList, ImportOptions, ImportReport, Undo
from closecall.model.results import TraceFilter
from closecall.model.values import parse_cut_off
from closecall.store.data.deleting import Deletion, count_classifier_to_delete, count_traces_to_delete
from closecall.store.data.imports import list_imports
from closecall.store.engine.project import ProjectStore
from closecall.workflows.data import backups, deleting
from closecall.workflows.floors.production import confirm_deleting, confirm_undoing


class ImportFlags(TypedDict, total=False):
    classifier: str | None
    question: str | None
    dataset: str | None
    map: Mapping[str, str] | None
    kind: Kind | None
    dry_run: bool
    replace: bool
    skip_bad: bool
    random: bool
    not_random: bool
    expected_as_gold: bool
    day_first: bool | None
    score_range: tuple[float, float] | str | None
    label_order: Sequence[str] | str | None
    reviewer: str | None


class Deleted(Deletion, deleting.Holders):
    what: str = Field(description="The classifier, or the traces in words.")
    before: UtcTime | None = Field(description="The cut-off, with an age such as 90d stated as its time.")
    deleted: bool = Field(description="False for a dry run, and when there was nothing to delete.")


@action(Permission.EDIT, None, command="import")
def import_file(
    caller: Caller,
    path: Annotated[FilePath | Sequence[FilePath], LOCAL],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    rows: str | None = None,
    header: int | None = None,
    no_header: bool = False,
    per_file: Sequence[FileOptions] | None = None,
    **flags: Unpack[ImportFlags],
) -> ImportReport:
    """Import results, traces and gold labels from a file, a folder or several."""
    options = fill(ImportOptions, {**locals(), **flags}, mapping=flags["map"])
    from closecall.workflows.data.importing import import_files  # It loads pandas, which is slow.

    paths = [path] if isinstance(path, str | os.PathLike) else path
    return import_files(caller.store, paths, options, caller.progress, caller.wording)


@action(
    Permission.SEND,
    None,  # Its three routes are in `api/batches.py`.
    command="import",
    raised_by=dict.fromkeys(["replace", "random", "not_random", "expected_as_gold"], Permission.EDIT),
)
def import_rows(
    caller: Caller, rows: SkipValidation[Iterable[Mapping[str, Any]]], **flags: Unpack[ImportFlags]
) -> ImportReport:
    """Import dictionaries, read like the lines of a JSONL file. They go in whole or not at all."""
    options = fill(ImportOptions, flags, mapping=flags["map"])
    from closecall.workflows.data.importing import import_records

    return unless_refused(
        import_records(
            caller.store, list(rows), options, caller.wording, may_label=Permission.EDIT in caller.permissions
        )
    )


def unless_refused(imported: ImportReport) -> ImportReport:
    """Raise if bad rows kept an import out, since a program must not go on as though they were stored."""
    from closecall.workflows.data.importing import refusal

    if imported.refused:
        raise refusal(imported)
    return imported


@action(Permission.READ, "GET /api/imports")
def imports(caller: Caller, limit: Count = 50) -> ImportList:
    """List the latest imports, uploads and batches, each with what it added and replaced."""
    return ImportList(imports=list_imports(caller.store, limit))


@action(Permission.EDIT, "POST /api/imports/{import_id}/undo?dry_run&yes", command="imports undo")
def undo_import(caller: Caller, import_id: int, *, dry_run: bool = False, yes: Yes = False) -> Undo:
    """Remove what an import added, and restore what it replaced. A dry run only says what would happen."""
    if not (yes or dry_run):
        confirm_undoing(caller.store, import_id)
    return deleting.undo_import(caller.store, import_id, dry_run)


@action(Permission.ADMIN, "POST /api/delete")
def delete(
    caller: Caller,
    *,
    classifier: str | None = None,
    dataset: str | None = None,
    before: Moment = None,
    trace: str | None = None,
    metadata: Metadata = None,
    dry_run: bool = False,
    yes: Yes = False,
) -> Deleted:
    """Delete a classifier, a dataset, or the traces from `before` a time. A dry run only counts what would go.

    Traces that are named by their id, in `trace`, or by `metadata` are erased: the file is rewritten without them,
    and no pull brings them back. The reply names the backups and versions that may still hold their text.
    """
    if bool(classifier) == bool(dataset or before or trace or metadata):
        raise InputError(
            "Name either a classifier or some traces.",
            Remedy("To delete a classifier", option="classifier", value="KEY"),
            Remedy("To delete a dataset", option="dataset", value="NAME"),
            Remedy("To delete old traces", option="before", value="90d"),
            Remedy("To erase one trace", option="trace", value="ID"),
        )
    if dataset == "":  # An unset shell variable must not widen the deletion to every dataset.
        raise InputError("The dataset's name is empty. Name a dataset, or leave it out.")
    until = parse_cut_off(before) if isinstance(before, str) else before
    wanted = fill(TraceFilter, locals(), trace_id=trace)
    if "" in (trace, *wanted.metadata, *wanted.metadata.values()):
        raise InputError("The trace's id, or a metadata field or value, is empty. Give it, or leave it out.")
    holders = deleting.find_holders(caller.store, wanted)
    if not (yes or dry_run):
        confirm_deleting(caller.store, classifier, wanted)
    if classifier:
        gone = (count_classifier_to_delete if dry_run else deleting.delete_classifier)(
            caller.store, classifier
        )
    else:
        gone = (count_traces_to_delete if dry_run else deleting.delete_traces)(caller.store, wanted)
    what = classifier or deleting.describe_traces(wanted)
    return Deleted(
        **dict(gone),
        **dict(holders),
        what=what,
        before=wanted.until,
        deleted=not dry_run and bool(classifier or gone.traces),
    )


@action(Permission.ADMIN, None)
def backup(caller: Caller, path: LocalPath = None) -> Path:
    """Copy the database to a new file, even while it is being served. Keys and webhook URLs are not in it."""
    return backups.back_up(caller.store, as_path(path))


@action(Permission.ADMIN, None)
def restore(caller: Caller, path: Annotated[FilePath, LOCAL]) -> backups.Restored:
    """Put a backup in the database's place, keeping the old file."""
    assert isinstance(caller.store, ProjectStore)
    return backups.restore(caller.store, Path(path))


@action(Permission.ADMIN, None)
def export(caller: Caller, folder: Annotated[FilePath, LOCAL]) -> list[Path]:
    """Write the whole project as Parquet files, in a new or empty folder."""
    return backups.export_project(caller.store, Path(folder), caller.progress)
