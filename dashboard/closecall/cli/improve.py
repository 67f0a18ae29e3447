"""`improve`."""

from typing import Annotated

import typer

from closecall import actions
from closecall.cli.common import act
from closecall.cli.options import AsJson, Key
from closecall.cli.terminal import say, show, show_json, show_table
from closecall.model.errors import InputError

commands = typer.Typer()


@commands.command()
def improve(
    key: Key,
    others: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="OTHER", help="Also learn from this classifier's answers."),
    ] = None,
    max_error: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The most that may be wrong among accepted results. Default: 5%."),
    ] = None,
    review_budget: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The most that may go to review, such as 20% or 500/week."),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Ship the new floor, if it accepts more.")] = False,
    show_only: Annotated[
        bool, typer.Option("--show", help="Measure what was last learned, without learning again.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Learn from the gold labels to send less to review, and say what that gains. It calls no model."""
    from closecall.model.values import floor_text, percent

    if show_only and (apply or others):
        raise InputError("--show only measures. Leave it out to use --with or --apply.")
    found = (
        act(actions.improve.improvement, locals())
        if show_only
        else act(actions.improve.improve, locals(), "Learning")
    )
    if as_json:
        show_json(found)
    else:
        show(found.summary)
        if found.before and found.after:
            show("")
            sides = [(found.source, found.before), (found.classifier, found.after)]
            rows = [
                (name, percent(one.accuracy), floor_text(one.floor), percent(1 - one.coverage))
                for name, one in sides
            ]
            show_table(["", "Accuracy", "Floor", "To review"], rows)
        if found.corrections:
            show("\nWhat it learned:")
        for one in found.corrections[:5]:
            show(
                f"- {one.summary} The change is right on {one.right:,} of {one.labelled:,} labelled traces, "
                f"such as {', '.join(one.traces[:3])}."
            )
    for note in found.notes:
        say(note)
    if found.accepts_more and not found.applied:
        say(
            f"To ship it, run `closecall calibrate {found.classifier} --max-error {found.max_error:g} --apply`."
        )
    elif found.labels_needed:
        say(
            f"To label what its floor needs, run `closecall sample {found.classifier} --max-error {found.max_error:g}`."
        )
