"""`rates` and `weekly`."""

from pathlib import Path
from typing import Annotated

import typer

from closecall.cli.common import (
    AsJson,
    DatasetName,
    Db,
    Key,
    Metadata,
    ResolvedModel,
    SampleId,
    Since,
    Until,
    open_store,
    read_scope,
    say,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()

_MOST_SHIFTS = 5


@commands.command()
def rates(
    key: Key,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    sample: SampleId = None,
    model: ResolvedModel = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Show how often each label really happens, corrected for the classifier's mistakes."""
    from closecall.model.values import percent
    from closecall.workflows.compare.wording import span
    from closecall.workflows.rates.estimating import rates

    found = rates(open_store(db), key, read_scope(dataset, since, until, metadata), model, sample)
    if as_json:
        show_json(found)
        return
    show(found.summary)
    if not found.labels:
        return
    show("")
    rows = [
        (one.label, percent(one.shown), percent(one.estimate), span(one.interval)) for one in found.labels
    ]
    show_table(["Label", f"{found.classifier} says", "Truly", "95% interval"], rows)
    if found.left_out:
        show(f"Left out: {'; '.join(found.left_out)}.")
    if found.changes and found.changes.shifts:
        show(f"\nWhat {found.classifier} says more or less often since {found.changes.since:%Y-%m-%d}:")
        shifts = found.changes.shifts[:_MOST_SHIFTS]
        show_table(
            ["Label", "Before", "Since"], [(s.label, percent(s.before), percent(s.after)) for s in shifts]
        )
    if found.labels[0].estimate is None:
        say(f"To fill in the true shares, run `closecall sample {found.classifier} --size 200`.")


@commands.command()
def weekly(
    key: Key,
    file: Annotated[Path, typer.Argument(help="The HTML file to write.")],
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    db: Db = None,
) -> None:
    """Write a report on the last week of traffic, to send to people who do not use Closecall."""
    from closecall.reports.rates.weekly import weekly_html
    from closecall.workflows.data.writing import write_text
    from closecall.workflows.rates.weekly import week_of

    store = open_store(db)
    write_text(store, file, weekly_html(week_of(store, key, read_scope(dataset, since, until, metadata))))
    say(f"Wrote {file}.")
