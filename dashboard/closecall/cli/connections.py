"""`connect` and `connections`."""

import json
import shlex
from typing import Annotated, Literal

import typer

from closecall.cli.common import AsJson, Db, db_before_command, open_store, say, show, show_table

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
            help="With or without /v1. Not needed if NAME is typesafe, openrouter, openai, ollama or llamacpp.",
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
        int | None, typer.Option(help="Default: 1200 for decision models, and none for chat.")
    ] = None,
    input_price: Annotated[float | None, typer.Option(help="US dollars for a million tokens.")] = None,
    output_price: Annotated[float | None, typer.Option(help="US dollars for a million tokens.")] = None,
    db: Db = None,
) -> None:
    """Add or replace a connection to a decision model or a chat model."""
    from closecall.model.connections import PRESETS, Connection, alias_warning
    from closecall.model.errors import InputError
    from closecall.workflows.runs.connections import describe_key, save_connection

    preset = PRESETS.get(name.lower(), PRESETS["custom"]) if url is None else PRESETS["custom"]
    for flag, value in (("--url BASE", url or preset.url), ("--model M", model or preset.model)):
        if not value:
            raise InputError(f"Add {flag}, as the provider documents it.")
    fields = {
        "name": name,
        "url": url or preset.url,
        "model": model or preset.model,
        "key_env": key_env or preset.key_env,
        "engine": engine or preset.engine,
        "default": default,
        "requests_per_minute": requests_per_minute,
        "input_price": 0 if input_price is None and preset.free else input_price,
        "output_price": output_price,
    }
    store = open_store(db)
    saved = save_connection(store, Connection.parse(fields))
    role = ", as the default" if saved.default else ""
    key = describe_key(store, saved)
    show(f"Saved {saved.name}{role}: {saved.model} on the {saved.engine_for()} engine. Key: {key}.")
    if warning := alias_warning(saved.model):
        say(f"Warning: {warning}")
    say(f"Next: closecall connections test {shlex.quote(saved.name)}")


@connection_commands.callback(invoke_without_command=True)
def connections(context: typer.Context, as_json: AsJson = False, db: Db = None) -> None:
    """List, test or remove connections."""
    if context.invoked_subcommand:
        db_before_command.set(db or db_before_command.get())
        return
    from closecall.workflows.runs.connections import HOW_TO_CONNECT, describe_key, list_connections

    store = open_store(db)
    found = list_connections(store)
    if as_json:
        print(json.dumps([connection.model_dump() for connection in found], indent=2))
    elif not found:
        say(f"There is no connection yet. {HOW_TO_CONNECT}, or set TYPESAFE_API_KEY.")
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
    """Ask the connection one small question."""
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
    from closecall.workflows.runs.connections import remove_connection

    remove_connection(open_store(db), name)
    show(f"Removed {name}.")
