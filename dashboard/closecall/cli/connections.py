"""`connect` and `connections`."""

import shlex
from typing import Annotated, Literal

import typer

from closecall.cli.common import AsJson, Db, has_subcommand, open_store, say, show, show_json, show_table

commands = typer.Typer()
connection_commands = typer.Typer()
commands.add_typer(connection_commands, name="connections")

Name = Annotated[str, typer.Argument(metavar="NAME")]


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
    db: Db = None,
) -> None:
    """Add or replace a connection to a decision model or a chat model."""
    from closecall.model.connections import alias_warning
    from closecall.workflows.keys import describe_key
    from closecall.workflows.runs.connections import connect

    store = open_store(db)
    rates = {
        "requests_per_minute": requests_per_minute,
        "input_price": input_price,
        "output_price": output_price,
    }
    saved = connect(
        store,
        name,
        url=url,
        model=model,
        key_env=key_env,
        engine=engine,
        default=default,
        extra=extra,
        **rates,
    )
    role = ", as the default" if saved.default else ""
    key = describe_key(store, saved)
    show(f"Saved {saved.name}{role}: {saved.model} on the {saved.engine_for()} engine. Key: {key}.")
    if warning := alias_warning(saved.model):
        say(f"Warning: {warning}")
    say(f"Next: closecall connections test {shlex.quote(saved.name)}")


@connection_commands.callback(invoke_without_command=True)
def connections(context: typer.Context, as_json: AsJson = False, db: Db = None) -> None:
    """List, test or remove connections."""
    if has_subcommand(context, db):
        return
    from closecall.workflows.keys import describe_key
    from closecall.workflows.runs.connections import list_connections

    store = open_store(db)
    found = list_connections(store)
    if as_json:
        show_json(found)
    elif not found:
        say("There is no connection yet. Add one with `closecall connect NAME`, or set TYPESAFE_API_KEY.")
    else:
        show_table(
            ["Name", "URL", "Model", "Engine", "Key"],
            (
                [
                    one.name + " (default)" * one.default,
                    one.url,
                    one.model,
                    one.engine_for(),
                    describe_key(store, one),
                ]
                for one in found
            ),
        )


@connection_commands.command("test")
def try_one(name: Name, db: Db = None) -> None:
    """Ask the connection one small question, and remember which route its model answers on."""
    from closecall.workflows.runs.asking import try_connection

    works, verdict = try_connection(open_store(db), name)
    show(verdict)
    raise typer.Exit(0 if works else 1)


@connection_commands.command("default")
def choose_default(name: Name, db: Db = None) -> None:
    """Use this connection unless a classifier names another."""
    from closecall.workflows.runs.connections import make_default

    make_default(open_store(db), name)
    show(f"{name} is the default connection.")


@connection_commands.command()
def remove(name: Name, db: Db = None) -> None:
    """Remove a connection and its stored key. Results stay."""
    from closecall.workflows.runs.connections import remove_connection, users_of

    store = open_store(db)
    users = users_of(store, name)
    remove_connection(store, name)
    show("\n".join([f"Removed {name}.", *(f"  {user}." for user in users)]))
