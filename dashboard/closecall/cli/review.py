"""The commands for samples, reviews and gold labels."""

import shlex
import sys
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from closecall import actions
from closecall.cli.common import act, every_row
from closecall.cli.options import AsJson, DatasetName, Key, Metadata, ResolvedModel, Since, Until
from closecall.cli.terminal import (
    how_to_label,
    minute,
    say,
    show_answer,
    show_json,
    show_list,
    show_table,
    start_of,
)
from closecall.model.errors import InputError

if TYPE_CHECKING:
    from closecall.model.review import Work

commands = typer.Typer()
_samples = typer.Typer(invoke_without_command=True)
commands.add_typer(_samples, name="samples")

Holder = Annotated[
    str | None,
    typer.Option("--for", metavar="NAME", help="Only the work that is out with this person or sheet."),
]
Id = Annotated[int, typer.Argument(metavar="ID", min=0, help="The sample, as `closecall samples` lists it.")]


@commands.command()
def sample(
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
    model: ResolvedModel = None,
    as_question: Annotated[
        bool, typer.Option("--as-question", help="KEY is a question, perhaps new. Draw from every trace.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Pick traces at random, for people to label without seeing the classifier's answer."""
    started = act(actions.samples.sample, locals())
    show_answer(started, as_json, f"Sample {started.id}: {started.name}. {started.summary}")
    if started.is_open:
        say(how_to_label(started.id))


@_samples.callback()
def samples(
    context: typer.Context,
    key: Annotated[
        str | None, typer.Option("--classifier", metavar="KEY", help="Only those on its question.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="The latest this many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List samples, write their next traces as a sheet, or close one."""
    if context.invoked_subcommand:
        return
    found = act(actions.samples.samples, locals())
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
    holder: Holder = None,
    form: Annotated[Literal["csv", "jsonl", "xlsx"], typer.Option("--format")] = "csv",
) -> None:
    """Write the next traces as a blind sheet. Fill in `label` and `reviewer`, and import it."""
    from closecall.workflows.samples.sheets import write_sheet

    if form == "xlsx" and sys.stdout.isatty():
        raise InputError("A workbook is not text. Send it to a file: --format xlsx > sheet.xlsx")
    rows = act(actions.samples.next_to_label, locals())
    write_sheet(rows, form, sys.stdout.buffer)
    if not rows:
        out = sum(one.traces - one.done for one in act(actions.samples.work, locals()).work)
        left = (
            f"for {holder}" if holder else f"but the {out:,} that are out with people" if out else "to label"
        )
        say(f"Nothing is left {left}. {act(actions.samples.get_sample, locals()).summary}")


@_samples.command()
def close(sample: Id, as_json: AsJson = False) -> None:
    """Stop asking for labels. The labels given so far still count."""
    closed = act(actions.samples.close_sample, locals())
    show_answer(closed, as_json, closed.summary)


@_samples.command("show")
def show_sample(sample: Id, as_json: AsJson = False) -> None:
    """Show how far a sample has come."""
    found = act(actions.samples.get_sample, locals())
    show_answer(found, as_json, f"Sample {found.id}: {found.name}. {found.summary}")


@_samples.command("random")
def count_as_random(
    question: Annotated[str, typer.Argument(help="A question, or a classifier on it.")],
) -> None:
    """Say that a question's imported labels were drawn at random."""
    act(actions.samples.count_as_random, locals())
    say(f"Estimates may now use the imported labels of {question}. `closecall samples` lists their draw.")


@_samples.command("not-random")
def take_back_random(sample: Id) -> None:
    """Say that imported labels were not picked at random after all."""
    act(actions.samples.take_back_random, locals())
    say("The labels stay. Each now counts towards accuracy only if a random sample picks its trace.")


_TABLE_ROWS = 20
_HIDDEN = {True: "yes", False: "no", None: ""}


@commands.command()
def labels(
    key: Annotated[
        str | None, typer.Argument(help="Only the labels of this classifier's question. Default: all.")
    ] = None,
    dataset: DatasetName = None,
    form: Annotated[Literal["table", "jsonl", "csv"], typer.Option("--format")] = "table",
) -> None:
    """List or export gold labels, reviewed and imported."""
    from closecall.workflows.data.export import write_labels

    found = every_row(actions.review.labels, locals())
    # Reading first means that a wrong name fails before any of a file is written.
    first = list(islice(found, _TABLE_ROWS))
    if not first:
        say("No labels yet. Give some on the Review page, or import a file that has them.")
    if form != "table":
        write_labels(chain(first, found), form, sys.stdout.buffer)
    elif first:
        rows = [
            (one.trace_id, one.question, one.label, one.reviewer, one.source, _HIDDEN[one.blind], one.note)
            for one in first
        ]
        show_table(["Trace", "Question", "Label", "Reviewer", "Source", "Answer hidden", "Note"], rows)
        if next(found, None):
            say(f"Showing the first {_TABLE_ROWS}. Use --format csv or jsonl for all.")


@commands.command()
def review(
    trace_id: Annotated[str, typer.Argument(metavar="TRACE_ID")],
    question: Annotated[
        str, typer.Option(metavar="Q", help="What the label answers: usually a classifier's key.")
    ],
    reviewer: Annotated[str, typer.Option(metavar="NAME", help="Who gives the label.")],
    label: Annotated[str | None, typer.Option(help="The label that is true of the trace.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    dataset: Annotated[str | None, typer.Option(help="Needed only if several hold this id.")] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="ID", help="The sample that asked for this label.")
    ] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="The reviewer did not see a model's answer.")
    ] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Pass over the trace, instead of a label.")] = False,
    new_label: Annotated[
        bool, typer.Option("--new-label", help="Add the label if the question lacks it.")
    ] = False,
    definition: Annotated[str | None, typer.Option(help="What a new failure mode means.")] = None,
    as_json: AsJson = False,
) -> None:
    """Save a person's label for one trace."""
    saved = act(actions.review.review, locals())
    show_answer(saved, as_json, f"Saved the review of {trace_id} by {reviewer}.")


@commands.command()
def reviews(
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="Only this question. Default: all.")
    ] = None,
    dataset: DatasetName = None,
    limit: Annotated[int, typer.Option(help="At most this many.")] = 100,
    cursor: Annotated[str | None, typer.Option(help="Only those saved after the one with this id.")] = None,
    as_json: AsJson = False,
) -> None:
    """List reviews in the order saved, with corrections and undos."""
    feed = act(actions.review.reviews, locals())
    rows = (
        {"Id": one.id, "When (UTC)": minute(one.created_at), "Trace": one.trace_id}
        | {name.title(): getattr(one, name) for name in ("question", "label", "reviewer", "source", "note")}
        for one in feed.reviews
    )
    when = "since that one." if cursor else "yet. Give some on the Review page."
    show_list(feed, as_json, rows, f"No review has been saved {when}")
    if not as_json and len(feed.reviews) == limit:
        say(f"For later ones, add --cursor {feed.next_cursor}.")


@commands.command()
def queue(
    key: Key,
    dataset: DatasetName = None,
    limit: Annotated[int, typer.Option(help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the traces that `decide` sent to review, oldest first."""
    found = act(actions.review.queue, locals())
    rows = (
        {
            "Trace": one.trace_id,
            "Since (UTC)": minute(one.since),
            "Reason": one.reason,
            "Answer": "(hidden)" if one.blind else one.choice,
            "Input": start_of(one.input),
        }
        for one in found.traces
    )
    show_list(
        found,
        as_json,
        rows,
        f"Nothing is waiting. A trace joins this queue when `closecall decide {key}` answers review.",
    )
    if found.traces and not as_json:
        say(f"{found.waiting:,} waiting. Label them on the Review page, or with `closecall review`.")


@_samples.command()
def assign(
    sample: Id,
    to: Annotated[list[str], typer.Option(metavar="NAME", help="A user, or a name for a sheet. Repeatable.")],
    size: Annotated[
        int | None, typer.Option(help="How many traces in all. Default: all that it needs now.")
    ] = None,
    overlap: Annotated[
        str | None, typer.Option(metavar="SHARE", help="How much to give to two people, such as 10%.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Split a sample among people or sheets, and reserve their traces."""
    given = act(actions.samples.assign, locals())
    _show_work(given, as_json, given)
    say(
        "A user finds their share on Review. "
        f"For a sheet: closecall samples next {sample} --for {shlex.quote(to[0])} > sheet.csv"
    )


@_samples.command("take-back")
def take_back(sample: Id, holder: Holder = None, as_json: AsJson = False) -> None:
    """Free the traces that are out and not labelled yet."""
    left = act(actions.samples.take_back, locals())
    show_json(left) if as_json else say("Taken back. The labels that were given stay.")


@commands.command()
def work(
    sample: Annotated[int | None, typer.Argument(metavar="[ID]", help="Only this sample's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show who has been given traces to label, and how far each has come."""
    found = act(actions.samples.work, locals())
    _show_work(found, as_json, found.work)


def _show_work(found: object, as_json: bool, given: list["Work"]) -> None:
    rows = (
        {"Sample": w.sample, "Question": w.question, "With": w.holder, "Done": f"{w.done:,} of {w.traces:,}"}
        for w in given
    )
    show_list(found, as_json, rows, "No work is out. Give some with `closecall samples assign ID --to NAME`.")


@commands.command()
def reviewers(
    key: Annotated[str | None, typer.Argument(help="Only this classifier's question. Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each reviewer's labels, pace and agreement with the others."""
    cards = act(actions.review.reviewers, locals())
    show_list(cards, as_json, (card.row for card in cards), "No label names a reviewer yet.")


@commands.command("set-aside")
def set_aside(
    reviewer: Annotated[str, typer.Argument(metavar="NAME")],
    undo: Annotated[bool, typer.Option("--undo", help="Count their labels again.")] = False,
) -> None:
    """Stop counting one reviewer's labels. Floors follow."""
    act(actions.review.set_aside, locals())
    say(
        f"The labels of {reviewer} count again."
        if undo
        else f"The labels of {reviewer} are set aside. --undo takes that back."
    )
