"""`report`, `calibrate`, `recheck` and `floor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall.cli.common import AsJson, DatasetName, Db, Key, open_store, say, show, show_json, show_table
from closecall.model.references import parse_reference

if TYPE_CHECKING:
    from closecall.model.floors import Calibration, Report

commands = typer.Typer()

ResolvedModel = Annotated[
    str | None, typer.Option("--model", help="The resolved model. Default: the one that answered last.")
]


@commands.command()
def report(
    key: Key,
    floor: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Count what this floor keeps. Default: the stored floor."),
    ] = None,
    dataset: DatasetName = None,
    model: ResolvedModel = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Show accuracy, calibration, and precision and recall for each label."""
    from closecall.workflows.floors.report import report

    found = report(open_store(db), key, dataset, floor, model)
    if as_json:
        show_json(found)
    else:
        _show_report(found)
    if found.stale:
        say(found.stale)


@commands.command()
def calibrate(
    key: Key,
    max_error: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="The most that may be wrong among accepted results. Default: 0.05."
        ),
    ] = None,
    review_budget: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="Instead, how much may go to review: 10%, 0.1 or 500/week."),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Store the floor with its evidence.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report to share.")] = None,
    dataset: DatasetName = None,
    model: ResolvedModel = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Recommend a confidence floor with a proven error bound."""
    from closecall.workflows.floors.calibrate import apply_floor, recommend
    from closecall.workflows.floors.evidence import load_evidence
    from closecall.workflows.floors.goal import read_goal

    store = open_store(db)
    goal = read_goal(max_error, review_budget)
    evidence = load_evidence(store, key, dataset, model)
    calibration = recommend(evidence, goal)
    # Before applying, so that a path that cannot be written changes nothing.
    if html is not None:
        from closecall.reports.floors.html import calibration_html
        from closecall.workflows.data.writing import write_text

        write_text(store, html, calibration_html(store, evidence, calibration))
        say(f"Wrote {html}.")
    if apply:
        calibration = apply_floor(store, calibration)
    if as_json:
        show_json(calibration)
    else:
        show("\n".join([calibration.summary, "", *calibration.notes]))
    for message in filter(None, [calibration.stale, _next_step(calibration, apply)]):
        say(message)


@commands.command()
def recheck(
    key: Key,
    max_error: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The target to test. Default: the floor's own.")
    ] = None,
    dataset: DatasetName = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Test the stored floor on newer labels. Exits 1 if they show it broken."""
    from closecall.workflows.floors.in_force import recheck

    found = recheck(open_store(db), key, max_error, dataset)
    if as_json:
        show_json(found)
    else:
        show(found.summary)
    if found.stale:
        say(found.stale)
    if found.status == "broken":
        raise typer.Exit(1)


@commands.command()
def floor(
    key: Key,
    value: Annotated[str | None, typer.Argument(help="The new floor, such as 0.8 or 80%.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the floor.")] = False,
    db: Db = None,
) -> None:
    """Show a classifier's floor, or set or clear it by hand."""
    from closecall.model.errors import InputError
    from closecall.workflows.floors.in_force import describe_floor, set_floor_by_hand

    if clear and value is not None:
        raise InputError("Give a floor or --clear, not both.")
    store = open_store(db)
    if clear or value is not None:
        set_floor_by_hand(store, key, value)
    show(describe_floor(store, parse_reference(key).key))


def _next_step(calibration: "Calibration", asked_to_apply: bool) -> str | None:
    from closecall.workflows.floors.wording import definition_line

    unchanged = "Nothing was applied. " if asked_to_apply else ""
    if calibration.provisional:
        return f"{unchanged}Finish the random sample on the Review page."
    if calibration.labels_needed:
        return f"{unchanged}The Calibrate page of `closecall serve` draws the sample and opens it for review."
    if calibration.floor is None:
        return unchanged.strip()
    line = definition_line(calibration.floor)
    return (
        f"Applied. For a definition file: {line}"
        if calibration.applied
        else "Add --apply to store this floor."
    )


def _show_report(found: "Report") -> None:
    from closecall.model.numbers import counted, percent
    from closecall.workflows.floors import wording

    show(wording.scope_of(found.classifier, found.version, found.model, found.dataset))
    show(
        f"{counted(found.results, 'result')}, {counted(found.errors, 'error')}, {found.labelled:,} labelled\n"
    )
    for figure in wording.headline_figures(found):
        show(f"{figure.name:<9} {figure.value:<7} {figure.note}")
    show(f"\n{wording.figures_source(found)}")
    if found.floor is not None and found.graded:
        show(
            f"A floor of {found.floor:g} keeps {found.kept:,} ({percent(found.kept / found.graded)}). "
            f"Wrong: {found.wrong:,} of {found.kept_labelled:,} labelled, "
            f"{wording.rate_with_interval(found.wrong, found.kept_labelled)}."
        )
    if found.no_confidence:
        show(f"No floor keeps the {counted(found.no_confidence, 'result')} with no confidence.")
    if found.left_out:
        show(f"Left out: {'; '.join(found.left_out)}.")
    if not found.labelled:
        say("Import gold labels, or review a random sample, to fill in these figures.")
        return
    show("")
    show_table(
        ["Label", "Results", "Precision", "Recall"],
        (
            [
                label.label,
                f"{label.results:,}",
                wording.rate_with_interval(label.right, label.labelled),
                wording.rate_with_interval(label.right, label.gold),
            ]
            for label in found.labels
        ),
    )
