"""`imports` and `imports undo`."""

from typing import Annotated

import typer

from closecall.cli.common import (
    AsJson,
    Db,
    Yes,
    confirm,
    has_subcommand,
    open_store,
    progress_bar,
    say,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()
import_commands = typer.Typer()
commands.add_typer(import_commands, name="imports")


@import_commands.callback(invoke_without_command=True)
def imports(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many of the latest to list.")] = 50,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """List past imports, or undo one."""
    if has_subcommand(context, db):
        return
    from closecall.model.imports import ImportList
    from closecall.store.data.imports import list_imports

    found = list_imports(open_store(db), limit)
    if as_json:
        show_json(ImportList(imports=found))
    elif not found:
        say("No import is recorded yet. Make one with `closecall import FILE`.")
    else:
        rows = [
            (
                one.id,
                f"{one.created_at:%Y-%m-%d %H:%M}",
                one.source,
                one.added.summary,
                one.replaced.summary,
                "undone" if one.undone_at else "",
            )
            for one in found
        ]
        show_table(["Id", "When (UTC)", "From", "Added", "Replaced", "State"], rows)


@import_commands.command()
def undo(
    import_id: Annotated[int, typer.Argument(metavar="ID", help="As `imports` shows it.")],
    yes: Yes = False,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Remove what an import added, and restore what it replaced."""
    from closecall.workflows.data.deleting import undo_import

    store = open_store(db)
    if not yes:
        with progress_bar("Checking"):
            planned = undo_import(store, import_id, dry_run=True)
        confirm("\n".join([*planned.sentences, f"Undo import {import_id}?"]), yes)
    with progress_bar("Undoing"):
        done = undo_import(store, import_id)
    if as_json:
        show_json(done)
    else:
        show("\n".join(done.sentences))
