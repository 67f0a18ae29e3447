"""`backup`, `restore`, `export` and `delete`."""

import shlex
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
    from closecall.workflows.keys import describe_key

    store = open_store(db)
    confirm(f"Replace {store.path} with {file}?", yes or not store.path.exists())
    with progress_bar("Restoring"):
        restored = restore_backup(store, file)
    kept = f" The database that was there is kept as {restored.kept}." if restored.kept else ""
    say(f"Restored to {store.path}.{kept}")
    if restored.connections:
        say("\nA run sends your traces and the key to these URLs. Remove any that you do not trust:")
        for connection in restored.connections:
            say(f"  {connection.name}: {connection.url}, key: {describe_key(store, connection)}")
    if restored.links:
        say("\nA pull or a push sends the key to these URLs. None repeats until you give it --every again:")
        for link in restored.links:
            say(f"  {link.name}: {link.url}, key: {describe_key(store, link)}")
    paused = [f"live resume {key}" for key in restored.paused_classifiers]
    paused += [f"alerts resume {alert}" for alert in restored.paused_alerts]
    if paused:
        say("\nLive classifiers and alerts are paused. To resume each:")
        for command in paused:
            say(f"  closecall {command} --db {shlex.quote(str(store.path))}")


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
        str | None, typer.Option(help="Traces older than this: 2026-12-01, 90d or 6mo. --dataset narrows it.")
    ] = None,
    yes: Yes = False,
    db: Db = None,
) -> None:
    """Delete a classifier, a dataset or old traces."""
    from closecall.model.errors import InputError
    from closecall.model.results import TraceFilter
    from closecall.model.values import parse_cut_off
    from closecall.store.data.deleting import count_classifier_to_delete, count_traces_to_delete
    from closecall.workflows.data.deleting import delete_classifier, delete_traces, describe_traces

    if bool(classifier) == bool(dataset or before):
        raise InputError("Name either a --classifier, or traces with --dataset or --before.")
    if dataset == "":  # An unset shell variable must not widen the deletion to every dataset.
        raise InputError("--dataset is empty. Name a dataset, or leave it out.")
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
    which = describe_traces(wanted)
    doomed = count_traces_to_delete(store, wanted)
    if not doomed.traces:
        say(f"Nothing was deleted, since there are no {which}.")
        return
    confirm(f"Delete all {which} for good ({doomed.summary})?", yes)
    with progress_bar("Deleting"):
        deletion = delete_traces(store, wanted)
    say(f"Deleted all {which}: {deletion.summary}.")
