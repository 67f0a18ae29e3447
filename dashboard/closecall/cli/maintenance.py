"""`backup`, `restore`, `export` and `delete`."""

from pathlib import Path
from typing import Annotated

import typer

from closecall.cli.common import Db, Yes, confirm, open_store, progress_bar, say, show

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[
        Path | None, typer.Argument(help="A new file. Default: a dated one in this folder.")
    ] = None,
    db: Db = None,
) -> None:
    """Copy the database, even while it is being served."""
    from closecall.workflows.data.backups import back_up

    with progress_bar("Backing up"):
        written = back_up(open_store(db), file)
    show(str(written))
    say("Backed up. Keys and webhook URLs are not in it.")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(help="A backup.")], yes: Yes = False, db: Db = None) -> None:
    """Put a backup in the database's place, keeping the old file."""
    from closecall.workflows.data.backups import restore as restore_backup

    store = open_store(db)
    confirm(f"Replace {store.path} with {file}?", yes or not store.path.exists())
    with progress_bar("Restoring"):
        kept = restore_backup(store, file)
    say(f"Restored to {store.path}." + (f" The database that was there is kept as {kept}." if kept else ""))


@commands.command()
def export(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")], db: Db = None) -> None:
    """Write the whole project as Parquet files."""
    from closecall.workflows.data.backups import export_project

    with progress_bar("Exporting") as progress:
        files = export_project(open_store(db), folder, progress)
    show("\n".join(map(str, files)))


@commands.command()
def delete(
    classifier: Annotated[
        str | None, typer.Option(metavar="KEY", help="A classifier, with its versions and results.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="A dataset's traces, with their results and labels.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(help="Traces older than this: 2026-12-01, or 90d. --dataset narrows it.")
    ] = None,
    yes: Yes = False,
    db: Db = None,
) -> None:
    """Delete a classifier, a dataset or old traces."""
    from closecall.model.errors import InputError
    from closecall.model.filters import TraceFilter
    from closecall.model.times import parse_cut_off
    from closecall.store.data.deleting import (
        count_classifier_to_delete,
        count_traces_to_delete,
        delete_traces,
    )
    from closecall.workflows.data.deleting import delete_classifier

    if bool(classifier) == bool(dataset or before):
        raise InputError("Name either a --classifier, or traces with --dataset or --before.")
    store = open_store(db)
    if classifier:
        confirm(
            f"Delete {classifier} for good, with {count_classifier_to_delete(store, classifier).summary}?",
            yes,
        )
        with progress_bar("Deleting"):
            deletion = delete_classifier(store, classifier)
        say(f"Deleted {classifier}, with {deletion.summary}.")
        return
    wanted = TraceFilter(dataset=dataset, until=None if before is None else parse_cut_off(before))
    doomed = count_traces_to_delete(store, wanted)
    if not doomed.traces:
        say("No trace is that old, so nothing was deleted.")
        return
    confirm(f"Delete {doomed.summary} for good?", yes)
    with progress_bar("Deleting"):
        deletion = delete_traces(store, wanted)
    say(f"Deleted {deletion.summary}.")
