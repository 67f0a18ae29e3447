"""`sample` and `samples`."""

import sys
from typing import Annotated, Literal

import typer

from closecall.cli.common import (
    AsJson,
    DatasetName,
    Db,
    Key,
    Metadata,
    Since,
    Until,
    has_subcommand,
    open_store,
    say,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()
_samples = typer.Typer(invoke_without_command=True)

Id = Annotated[int, typer.Argument(metavar="ID", min=0, help="The sample, as `closecall samples` lists it.")]


@commands.command()
def sample(
    context: typer.Context,
    key: Key,
    size: Annotated[int | None, typer.Option(help="Label this many traces, to measure accuracy.")] = None,
    max_error: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Instead, label until a floor is proven for this target."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="OTHER", help="Instead, label until one of the two is proven better."),
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="7d", help="With --size, a fresh sample of each period's traffic.")
    ] = None,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    model: Annotated[str | None, typer.Option(help="The resolved model. Default: the latest.")] = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Start a random sample of a classifier's traces, to label blind."""
    from closecall.model.samples import SampleRequest
    from closecall.workflows.samples.starting import start_sample

    given = {name: context.params.get(name) for name in SampleRequest.model_fields}
    started = start_sample(
        open_store(db), SampleRequest.parse(given | {"classifier": key, "metadata": metadata})
    )
    show_json(started) if as_json else show(f"Sample {started.id}: {started.name}. {started.summary}")
    if started.is_open:
        say(
            f"Label it on the dashboard (`closecall serve`) at /review?sample={started.id}, "
            f"or write a sheet with `closecall samples next {started.id} > sheet.csv`."
        )


@_samples.callback()
def samples(context: typer.Context, as_json: AsJson = False, db: Db = None) -> None:
    """List samples, write their next traces as a sheet, or close one."""
    if has_subcommand(context, db):
        return
    from closecall.workflows.samples.starting import all_samples

    found = all_samples(open_store(db))
    if as_json:
        show_json(found)
    elif found:
        show_table(
            ["Id", "Sample", "Started", "State", "So far"],
            (
                [
                    one.id,
                    one.name,
                    f"{one.created_at:%Y-%m-%d}",
                    "overdue" if one.overdue else one.state,
                    one.summary,
                ]
                for one in found
            ),
        )
    else:
        say("No samples yet. Start one with `closecall sample KEY --max-error 5%`.")


@_samples.command("next")
def next_(
    sample: Id,
    size: Annotated[
        int | None, typer.Option(help="Default: all that it needs for its size or its next step.")
    ] = None,
    form: Annotated[Literal["csv", "jsonl", "xlsx"], typer.Option("--format")] = "csv",
    db: Db = None,
) -> None:
    """Write the next traces as a blind sheet. Fill in `label` and `reviewer`, and import it."""
    from closecall.model.errors import InputError
    from closecall.workflows.samples.sheets import next_to_label, write_sheet
    from closecall.workflows.samples.starting import sample_by_id

    if form == "xlsx" and sys.stdout.isatty():
        raise InputError("A workbook is not text. Send it to a file: --format xlsx > sheet.xlsx")
    store = open_store(db)
    rows = next_to_label(store, sample, size)
    write_sheet(rows, form, sys.stdout.buffer)
    if not rows:
        say(f"Nothing is left to label. {sample_by_id(store, sample).summary}")


@_samples.command()
def close(sample: Id, as_json: AsJson = False, db: Db = None) -> None:
    """Stop asking for labels. Those that it has still count."""
    from closecall.workflows.samples.starting import close_sample

    closed = close_sample(open_store(db), sample)
    show_json(closed) if as_json else show(closed.summary)


commands.add_typer(_samples, name="samples")
