"""`add`, `classifiers`, `modes` and `relabel`."""

from pathlib import Path
from typing import Annotated

import typer

from closecall.cli.common import (
    AsJson,
    Db,
    Encoding,
    Yes,
    confirm,
    has_subcommand,
    open_store,
    say,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()
mode_commands = typer.Typer()
commands.add_typer(mode_commands, name="modes")

ModeName = Annotated[str, typer.Argument(metavar="NAME")]
ModeDefinition = Annotated[str, typer.Argument(metavar="DEFINITION", help="One sentence on what went wrong.")]


@commands.command()
def add(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="YAML or JSON.")],
    encoding: Encoding = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Add classifiers from files, or publish edits to them."""
    from closecall.importers.definitions.classifiers import read_definitions
    from closecall.workflows.classifiers.definitions import save_definitions

    definitions = [definition for file in files for definition in read_definitions(file, encoding)]
    outcomes = save_definitions(open_store(db), definitions)
    if as_json:
        show_json(outcomes)
        return
    for saved in outcomes:
        show(saved.summary)
        if saved.diff:
            show(saved.diff)
        for warning in saved.warnings:
            say(f"Warning: {warning}")
    say(f"Next: closecall run {' '.join(saved.key for saved in outcomes)}")


@commands.command()
def classifiers(
    key: Annotated[str | None, typer.Argument(help="Print this one, or KEY@2, as a file to edit.")] = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """List classifiers, or print one's definition."""
    from closecall.importers.definitions.classifiers import to_yaml
    from closecall.workflows.classifiers.definitions import saved_definition, summarise_classifiers

    store = open_store(db)
    if key is not None:
        definition = saved_definition(store, key)
        show(definition.model_dump_json(indent=2) if as_json else to_yaml(definition).rstrip())
        return
    summaries = summarise_classifiers(store)
    if as_json:
        show_json(summaries)
        return
    show_table(
        ["Key", "Kind", "Question", "Source", "Versions", "Results", "Floor"],
        (
            [
                one.key,
                one.kind,
                one.question,
                one.source,
                one.versions,
                f"{one.results:,}",
                one.floor_in_words,
            ]
            for one in summaries
        ),
    )


@commands.command()
def relabel(
    question: Annotated[str, typer.Argument(help="A classifier's key, or a question such as failure_mode.")],
    old: str,
    new: str,
    merge: Annotated[bool, typer.Option("--merge", help="NEW exists, and takes in OLD.")] = False,
    yes: Yes = False,
    db: Db = None,
) -> None:
    """Rename or merge a label, keeping its results and reviews."""
    from closecall.workflows.classifiers.taxonomy import merge_labels, question_of, rename_label

    store = open_store(db)
    question = question_of(store, question)
    if merge:
        confirm(f"Merge {old} into {new}? This cannot be undone.", yes)
    published = (merge_labels if merge else rename_label)(store, question, old, new)
    show(f"Merged {old} into {new}." if merge else f"Renamed {old} to {new}.")
    for version in published:
        show(f"Published {version.ref}. `closecall classifiers {version.key}` prints its updated file.")


@mode_commands.callback(invoke_without_command=True)
def modes(context: typer.Context, as_json: AsJson = False, db: Db = None) -> None:
    """List or edit the failure modes. `relabel failure_mode` renames and merges them."""
    if has_subcommand(context, db):
        return
    from closecall.store.classifiers.taxonomy import list_modes

    found = list_modes(open_store(db), with_retired=True)
    if as_json:
        show_json(found)
        return
    show_table(
        ["Name", "Definition"], ([mode.name + " (retired)" * mode.retired, mode.definition] for mode in found)
    )


@mode_commands.command("add")
def add_mode(name: ModeName, definition: ModeDefinition, db: Db = None) -> None:
    """Add a failure mode, or bring back a retired one."""
    from closecall.workflows.classifiers import taxonomy

    taxonomy.add_mode(open_store(db), name, definition)
    show(f"Added {name}. Classifiers on the failure modes read it on their next run.")


@mode_commands.command("edit")
def edit_mode(name: ModeName, definition: ModeDefinition, db: Db = None) -> None:
    """Change a failure mode's definition."""
    from closecall.workflows.classifiers import taxonomy

    taxonomy.edit_mode(open_store(db), name, definition)
    show(f"Changed {name}. Classifiers on the failure modes read it on their next run.")


@mode_commands.command("retire")
def retire_mode(name: ModeName, db: Db = None) -> None:
    """Stop offering a failure mode. Its results and reviews stay."""
    from closecall.workflows.classifiers import taxonomy

    taxonomy.retire_mode(open_store(db), name)
    show(f"Retired {name}. `closecall modes add` brings it back.")
