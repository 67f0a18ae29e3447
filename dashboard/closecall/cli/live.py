"""`live`."""

from typing import Annotated

import typer

from closecall.cli.common import (
    AsJson,
    DatasetName,
    Db,
    has_subcommand,
    open_store,
    say,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()
live_commands = typer.Typer()
commands.add_typer(live_commands, name="live")

Key = Annotated[str, typer.Argument(metavar="KEY", help="A classifier.")]


@live_commands.callback(invoke_without_command=True)
def deployments(context: typer.Context, as_json: AsJson = False, db: Db = None) -> None:
    """List, deploy or pause the classifiers that score new traces while the server runs."""
    if has_subcommand(context, db):
        return
    from closecall.reports.runs import describe_cost, describe_deployment, describe_trouble
    from closecall.store.runs.deployments import list_deployments

    found = list_deployments(open_store(db))
    if as_json:
        show_json(found)
    elif not found:
        say("No classifier is live. Deploy one with `closecall live deploy KEY`.")
    else:
        show_table(
            ["Classifier", "State", "Scores", "Scored today", "Spent today", "Note"],
            (
                [
                    d.classifier,
                    d.state,
                    describe_deployment(d),
                    f"{d.scored_today:,}",
                    describe_cost(d.today),
                    describe_trouble(d),
                ]
                for d in found
            ),
        )


@live_commands.command()
def deploy(
    key: Key,
    sample_rate: Annotated[
        str, typer.Option(metavar="SHARE", help="How many new traces to score: 0.1 or 10%.")
    ] = "100%",
    daily_cap: Annotated[float | None, typer.Option(help="US dollars for each UTC day.")] = None,
    dataset: DatasetName = None,
    connection: Annotated[
        str | None, typer.Option(help="Where traces are sent from now on. Default: where it runs today.")
    ] = None,
    db: Db = None,
) -> None:
    """Score the traces that arrive from now on, or change how."""
    from closecall.model.runs import LiveSettings
    from closecall.reports.runs import describe_deployment
    from closecall.workflows.runs import live

    settings = LiveSettings.parse(
        {"sample_rate": sample_rate, "daily_cap": daily_cap, "dataset": dataset, "connection": connection}
    )
    deployment = live.deploy(open_store(db), key, settings)
    show(f"{key} is {deployment.state}: {describe_deployment(deployment)}.")
    say("It runs inside `closecall serve`, with that process's keys.")


@live_commands.command()
def pause(key: Key, db: Db = None) -> None:
    """Stop scoring for now."""
    from closecall.workflows.runs import live

    live.pause(open_store(db), key)
    show(f"Paused {key}. When resumed, it catches up on the traces that arrive meanwhile.")


@live_commands.command()
def resume(key: Key, db: Db = None) -> None:
    """Go on scoring, and catch up."""
    from closecall.workflows.runs import live

    live.resume(open_store(db), key)
    show(f"{key} is live again.")


@live_commands.command()
def stop(key: Key, db: Db = None) -> None:
    """End a deployment. Its results stay."""
    from closecall.workflows.runs import live

    live.stop(open_store(db), key)
    show(f"{key} is no longer live.")
