"""The commands for connections to models, and links to tracing tools."""

import shlex
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from closecall import actions
from closecall.cli.common import act, open_store
from closecall.cli.options import AsJson, Name, Yes
from closecall.cli.terminal import say, say_each, show, show_answer, show_list

if TYPE_CHECKING:
    from closecall.model.connections import Endpoint


commands = typer.Typer()
connection_commands = typer.Typer()
commands.add_typer(connection_commands, name="connections")


@commands.command()
def connect(
    name: Name,
    url: Annotated[
        str | None,
        typer.Option(
            metavar="BASE",
            help="With or without /v1. Not needed if NAME is typesafe, openrouter, openai, "
            "openai-decisions, gemini, ollama or llamacpp.",
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model's id at the provider.")] = None,
    key_env: Annotated[
        str | None, typer.Option(metavar="VAR", help="The environment variable that holds the key.")
    ] = None,
    default: Annotated[
        bool, typer.Option("--default", help="Use it unless a classifier names another.")
    ] = False,
    engine: Annotated[
        Literal["auto", "decisions", "llm"] | None, typer.Option(help="Default: told from the model's id.")
    ] = None,
    requests_per_minute: Annotated[
        int | None, typer.Option(help="Default: 4800 for Jev, and none for others.")
    ] = None,
    input_price: Annotated[float | None, typer.Option(help="US dollars for a million tokens.")] = None,
    output_price: Annotated[float | None, typer.Option(help="US dollars for a million tokens.")] = None,
    extra: Annotated[
        str | None,
        typer.Option(metavar="JSON", help='More fields for every request: {"reasoning_effort": "none"}.'),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help="The provider whose settings to start from. Default: NAME.")
    ] = None,
) -> None:
    """Add or replace a connection to a decision model or a chat model."""
    from closecall.model.connections import alias_warning

    saved = act(actions.connections.connect, locals())
    role = ", as the default" if saved.default else ""
    show(f"Saved {saved.name}{role}: {saved.model} on the {saved.engine_for()} engine. Key: {_key(saved)}.")
    if warning := alias_warning(saved.model):
        say(f"Warning: {warning}")
    say(f"Next: closecall connections test {shlex.quote(saved.name)}")


@connection_commands.callback(invoke_without_command=True)
def connections(context: typer.Context, as_json: AsJson = False) -> None:
    """List, test or remove connections."""
    if context.invoked_subcommand:
        return
    found = act(actions.connections.connections, locals())
    rows = (
        {
            "Name": one.name + " (default)" * one.default,
            "URL": one.url,
            "Model": one.model,
            "Engine": one.engine_for(),
            "Key": _key(one),
        }
        for one in found
    )
    if_none = "There is no connection yet. Add one with `closecall connect NAME`, or set TYPESAFE_API_KEY."
    show_list(found, as_json, rows, if_none)


@connection_commands.command("test")
def test_connection(name: Name) -> None:
    """Ask the connection one small question, and remember which route its model answers on."""
    probe = act(actions.connections.test_connection, locals())
    show(probe.summary)
    raise typer.Exit(0 if probe.works else 1)


@connection_commands.command("default")
def choose_default(name: Name) -> None:
    """Use this connection unless a classifier names another."""
    act(actions.connections.set_default_connection, locals())
    show(f"{name} is the default connection.")


@connection_commands.command("remove")
def remove_connection(name: Name, yes: Yes = False) -> None:
    """Remove a connection and its stored key. Results stay."""
    users = act(actions.connections.remove_connection, locals())
    show("\n".join([f"Removed {name}.", *(f"  {user}." for user in users)]))


def _key(endpoint: "Endpoint") -> str:
    from closecall.workflows.keys import describe_key

    return describe_key(open_store(), endpoint)


link_commands = typer.Typer()
commands.add_typer(link_commands, name="links")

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
    workspace: Annotated[
        str | None,
        typer.Option(metavar="ID", help="For a LangSmith key that belongs to a whole organisation."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add or change a link to a Langfuse, Phoenix or LangSmith project."""
    from closecall.reports.links import describe_link

    saved = act(actions.connections.link, locals())
    show_answer(saved, as_json, f"Saved {saved.name}: {describe_link(saved)}. Key: {_key(saved)}.")
    say(f"Next: closecall pull {shlex.quote(saved.name)}")


@link_commands.callback(invoke_without_command=True)
def links(context: typer.Context, as_json: AsJson = False) -> None:
    """List, test or remove links."""
    if context.invoked_subcommand:
        return
    from closecall.reports.links import describe_last_pull, describe_link

    found = act(actions.connections.links, locals())
    rows = (
        {"Name": one.name, "To": describe_link(one), "Key": _key(one), "Last pull": describe_last_pull(one)}
        for one in found
    )
    show_list(found, as_json, rows, "There is no link yet. Add one with `closecall link NAME --to phoenix`.")


@link_commands.command("test")
def test_link(name: Name) -> None:
    """See whether the tool answers."""
    probe = act(actions.connections.test_link, locals())
    show(probe.summary)
    raise typer.Exit(0 if probe.works else 1)


@link_commands.command("remove")
def remove_link(name: Name) -> None:
    """Remove a link and its stored key. What it pulled stays."""
    act(actions.connections.remove_link, locals())
    show(f"Removed {name}.")


@commands.command()
def pull(
    name: Name,
    since: Annotated[
        str | None, typer.Option(help="From this time, such as 7d. Default: where it stopped, or the start.")
    ] = None,
    dataset: Dataset = None,
    as_json: AsJson = False,
) -> None:
    """Import a linked tool's new traces, with its scores and people's annotations."""
    report = act(actions.connections.pull, locals(), "Pulling")
    for line in (*(f"Note: {note}" for note in report.notes), *report.listed_problems):
        say(line)
    show_answer(report, as_json, report.summary)
    raise typer.Exit(1 if report.rejected else 0)


@commands.command()
def push(
    name: Name,
    key: Annotated[
        str | None, typer.Argument(metavar="[KEY]", help="A classifier. Without one, only labels are sent.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a classifier's answers and review labels onto the traces that the link brought."""
    report = act(actions.connections.push, locals(), "Pushing")
    say_each("Note", report.notes)
    show_answer(report, as_json, report.summary)
    raise typer.Exit(1 if report.failed else 0)
