"""`link`, `links`, `pull` and `push`."""

import shlex
from typing import Annotated, Literal

import typer

from closecall.cli.common import (
    AsJson,
    Db,
    Key,
    has_subcommand,
    open_store,
    progress_bar,
    say,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()
link_commands = typer.Typer()
commands.add_typer(link_commands, name="links")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The link.")]
Dataset = Annotated[str | None, typer.Option(help="The dataset that it pulls into. Default: default.")]


@commands.command()
def link(
    name: Name,
    to: Annotated[Literal["langfuse", "phoenix", "langsmith"] | None, typer.Option(help="The tool.")] = None,
    url: Annotated[
        str | None, typer.Option(help="Default: the hosted service, or Phoenix on this machine.")
    ] = None,
    project: Annotated[str | None, typer.Option(help="In Phoenix or LangSmith. Default: default.")] = None,
    key_env: Annotated[
        str | None,
        typer.Option(metavar="VAR", help="The variable that holds the key. Langfuse: PUBLIC:SECRET."),
    ] = None,
    dataset: Dataset = None,
    every: Annotated[
        str | None, typer.Option(help="Pull in the server this often, such as 1h, or never.")
    ] = None,
    requests_per_minute: Annotated[
        int | None, typer.Option(help="Default: the hosted service's lowest limit, and none elsewhere.")
    ] = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Add or change a link to a Langfuse, Phoenix or LangSmith project."""
    from closecall.reports.links import describe_link
    from closecall.workflows.keys import describe_key
    from closecall.workflows.links.saved import save_link

    store, where = open_store(db), {"to": to, "url": url, "project": project, "key_env": key_env}
    how = {"dataset": dataset, "every": every, "requests_per_minute": requests_per_minute}
    saved = save_link(store, name, where | how)
    if as_json:
        show_json(saved)
    else:
        show(f"Saved {saved.name}: {describe_link(saved)}. Key: {describe_key(store, saved)}.")
    say(f"Next: closecall pull {shlex.quote(saved.name)}")


@link_commands.callback(invoke_without_command=True)
def links(context: typer.Context, as_json: AsJson = False, db: Db = None) -> None:
    """List, test or remove links."""
    if has_subcommand(context, db):
        return
    from closecall.reports.links import describe_last_pull, describe_link
    from closecall.workflows.keys import describe_key
    from closecall.workflows.links.saved import list_links

    store = open_store(db)
    found = list_links(store)
    if as_json:
        show_json(found)
    elif not found:
        say("There is no link yet. Add one with `closecall link NAME --to phoenix`.")
    else:
        rows = (
            [one.name, describe_link(one), describe_key(store, one), describe_last_pull(one)] for one in found
        )
        show_table(["Name", "To", "Key", "Last pull"], rows)


@link_commands.command("test")
def try_one(name: Name, db: Db = None) -> None:
    """See whether the tool answers."""
    from closecall.workflows.links.saved import try_link

    works, verdict = try_link(open_store(db), name)
    show(verdict)
    raise typer.Exit(0 if works else 1)


@link_commands.command()
def remove(name: Name, db: Db = None) -> None:
    """Remove a link and its stored key. What it pulled stays."""
    from closecall.workflows.links.saved import remove_link

    remove_link(open_store(db), name)
    show(f"Removed {name}.")


@commands.command()
def pull(
    name: Name,
    since: Annotated[
        str | None, typer.Option(help="From this time, such as 7d. Default: where it stopped, or the start.")
    ] = None,
    dataset: Dataset = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Import a link's new traces, its machines' scores as results, and its people's as gold labels."""
    from closecall.workflows.links import pulling

    with progress_bar("Pulling") as advance:
        report = pulling.pull(open_store(db), name, since, dataset, advance)
    for line in (*(f"Note: {note}" for note in report.notes), *report.listed_problems):
        say(line)
    if as_json:
        show_json(report)
    else:
        show(report.summary)
    raise typer.Exit(1 if report.rejected else 0)


@commands.command()
def push(name: Name, key: Key, as_json: AsJson = False, db: Db = None) -> None:
    """Write a classifier's answers and review labels onto the traces that the link brought."""
    from closecall.workflows.links import pushing

    with progress_bar("Pushing") as advance:
        report = pushing.push(open_store(db), name, key, advance)
    for note in report.notes:
        say(f"Note: {note}")
    if as_json:
        show_json(report)
    else:
        show(report.summary)
    raise typer.Exit(1 if report.failed else 0)
