"""The commands for measuring a classifier, and choosing and using its floor."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall import actions
from closecall.cli.common import act, exit_by, read_json, say_what_is_in_production
from closecall.cli.options import (
    AsJson,
    DatasetName,
    DryRun,
    Explain,
    Html,
    Key,
    Metadata,
    ResolvedModel,
    SampleId,
    Since,
    SliceField,
    Until,
)
from closecall.cli.terminal import confirm, how_to_label, say, show, show_json, show_table
from closecall.model.errors import InputError

if TYPE_CHECKING:
    from closecall.model.floors import Calibration, FloorInForce, Report

commands = typer.Typer()


@commands.command()
def report(
    key: Key,
    floor: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Count what this floor keeps. Default: the stored floor."),
    ] = None,
    by: SliceField = None,
    min_accuracy: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Exit 1 unless the labels show this accuracy, or 2 with no estimate."
        ),
    ] = None,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    sample: SampleId = None,
    model: ResolvedModel = None,
    explain: Explain = False,
    as_json: AsJson = False,
) -> None:
    """Show how often a classifier is right, overall and for each label, and whether it knows when."""
    found = act(actions.floors.report, locals())
    if as_json:
        show_json(found)
    else:
        _show_report(found, explain)
        say_what_is_in_production(key)
        if found.accuracy is not None and found.floor is None and found.no_confidence < found.graded:
            say(f"To find which answers can skip review, run `closecall calibrate {key}`.")
    if found.stale:
        say(found.stale)
    exit_by(found.gate)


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
        typer.Option(metavar="AMOUNT", help="How much may go to review: 10%, 0.1 or 500/week."),
    ] = None,
    per_label: Annotated[bool, typer.Option("--per-label", help="A floor for each label.")] = False,
    label: Annotated[
        str | None, typer.Option(help="With --min-recall: the label that must not be missed.")
    ] = None,
    min_recall: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Instead, a threshold that catches this much of it.")
    ] = None,
    agree_with: Annotated[
        str | None,
        typer.Option(
            metavar="OTHER", help="Bound how often it differs from this classifier, with no gold labels."
        ),
    ] = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="With --agree-with: the most to spend on calls.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Make those calls without asking.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Store the floor with its evidence.")] = False,
    write: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --apply: set minConfidence in this definition file."),
    ] = None,
    html: Html = None,
    not_fitted: Annotated[
        bool,
        typer.Option(
            "--not-fitted", help="Record your word that no existing label shaped this version's edit."
        ),
    ] = False,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    sample: SampleId = None,
    model: ResolvedModel = None,
    dry_run: DryRun = False,
    explain: Explain = False,
    as_json: AsJson = False,
) -> None:
    """Find how sure an answer must be to skip review, with a proven limit on mistakes."""
    from closecall.model.values import whole_percent

    def approve(cost: str) -> None:
        say(cost)
        confirm("Go ahead?", yes)

    calibration = act(actions.floors.calibrate, locals(), approve=approve)
    if html:
        say(f"Wrote {html}.")
    if as_json:
        show_json(calibration)
    else:
        show("\n".join([calibration.summary, "", *calibration.notes, *calibration.method * explain]).strip())
        if calibration.steps:
            show("\nWhat could help:")
        for one in calibration.steps:
            share = (
                ""
                if one.review_share is None
                else f", and {whole_percent(one.review_share)} would go to review"
            )
            share += " (an estimate)" if share and one.is_estimate else ""
            show(f"- {one.title}{share}. {one.summary}")
        _show_by_label(calibration.by_label if calibration.floor is not None else {})
    step = "This was a dry run, so nothing was stored." if dry_run else _next_step(calibration, apply, write)
    for message in filter(None, [calibration.stale, calibration.replaces, step]):
        say(message)


@commands.command()
def recheck(
    key: Key,
    max_error: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The target to test. Default: the floor's own.")
    ] = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Also exit 1 if the floor is doubtful or stale, or its watch is overdue."
        ),
    ] = False,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    as_json: AsJson = False,
) -> None:
    """Test the stored floor on the traffic since it was applied. Exits 1 if it is broken."""
    found = act(actions.floors.recheck, locals())
    if as_json:
        show_json(found)
    else:
        show(found.summary)
    for sample in found.overdue:
        say(f"Sample {sample} of its watch is overdue. Label it at /review?sample={sample}")
    if found.status == "broken" or (
        strict and (found.floor_status in ("doubtful", "stale") or found.overdue)
    ):
        raise typer.Exit(1)


@commands.command()
def floor(
    key: Key,
    value: Annotated[str | None, typer.Argument(help="A floor to set by hand, such as 0.8 or 80%.")] = None,
    max_error: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="With a floor: stop it if labels show more wrong than this."),
    ] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove the floor. Every trace then goes to review.")
    ] = False,
    history: Annotated[bool, typer.Option("--history", help="List every floor, newest first.")] = False,
    restore: Annotated[
        int | None, typer.Option(metavar="ID", help="Put an earlier floor and its version back.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Start the sample that settles or checks the floor.")
    ] = False,
    model: ResolvedModel = None,
    as_json: AsJson = False,
) -> None:
    """Show the floor in force and the version in production, or change them."""
    if sum([value is not None, clear, history, restore is not None, check]) > 1:
        raise InputError("Give only one of a floor, --clear, --history, --restore and --check.")
    if max_error and value is None:
        raise InputError("--max-error goes with a floor that you set by hand, such as 0.8.")
    if history:
        _show_history(act(actions.floors.floor_history, locals()), as_json)
    elif check:
        sample = act(actions.floors.check_floor, locals())
        show_json(sample) if as_json else show(f"Sample {sample.id}: {sample.name}. {sample.summary}")
        say(how_to_label(sample.id))
    elif restore is not None:
        _show_floor(act(actions.floors.restore_floor, locals()), as_json)
    elif clear or value is not None:
        _show_floor(act(actions.floors.set_floor, locals()), as_json)
    else:
        _show_floor(act(actions.floors.floor, locals()), as_json)


def _show_floor(found: "FloorInForce", as_json: bool) -> None:
    if as_json:
        show_json(found)
    else:
        show(found.summary)
        _show_by_label(found.by_label)
    if found.replaces:
        say(found.replaces)
    if found.floor is None:
        say(f"To find one, run `closecall calibrate {found.classifier}`.")
    if (found.reason or found.needs_check) and not found.agrees_with:
        say(
            f"To start a sample of the traces to label next, run `closecall floor {found.classifier} --check`."
        )


def _show_history(floors: "list[FloorInForce]", as_json: bool) -> None:
    if as_json:
        show_json(floors)
    elif not floors:
        say("This classifier has never had a floor.")
    else:
        show_table(
            ["Id", "Version", "Floor", "Status", "Applied (UTC)", "By", ""],
            [
                [
                    str(one.id),
                    str(one.version),
                    one.written,
                    str(one.status).replace("_", " "),
                    f"{one.set_at:%Y-%m-%d %H:%M}",
                    one.applied_by or "",
                    "in force" * one.in_force,
                ]
                for one in floors
            ],
        )
        say(f"To go back to one, run `closecall floor {floors[0].classifier} --restore ID`.")


@commands.command("not-fitted")
def record_not_fitted(
    keys: Annotated[list[str], typer.Argument(metavar="KEY...", help="Versions, such as desk@2.")],
) -> None:
    """Record your word that no existing label shaped a version's edit."""
    act(actions.floors.record_not_fitted, locals())
    say(f"Recorded. The labels given before the edit now count for {', '.join(keys)}.")


@commands.command()
def decide(
    key: Key,
    input: Annotated[str | None, typer.Option(metavar="TEXT", help="The user's message.")] = None,
    output: Annotated[str | None, typer.Option(metavar="TEXT", help="The agent's final answer.")] = None,
    messages: Annotated[str | None, typer.Option(metavar="JSON", help="The conversation, as a list.")] = None,
    answer: Annotated[
        str | None,
        typer.Option(metavar="JSON", help='An answer that you have: {"choice": "bags", "confidence": 0.9}.'),
    ] = None,
    answers: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="For a learned classifier: its sources' answers, by key."),
    ] = None,
    trace_id: Annotated[
        str | None, typer.Option(metavar="ID", help="With one, a repeat gives the stored decision.")
    ] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="A fact about the trace.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="The dataset for the trace. Default: default.")] = None,
    timestamp: Annotated[str | None, typer.Option(help="When it happened. Default: now.")] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long to wait for the model. Default: 10.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Classify and store one trace, and say whether to accept the answer or review it."""
    from closecall.model.results import TraceFilter

    parsed = {
        "messages": read_json(messages, "--messages"),
        "answer": read_json(answer, "--answer"),
        "answers": read_json(answers, "--answers"),
        "metadata": TraceFilter.parse({"metadata": metadata}).metadata,
    }
    decision = act(actions.floors.decide, locals() | parsed)
    if as_json:
        show_json(decision)
    else:
        show(decision.summary)
        if decision.decided_by not in (None, "floor"):
            show(f"{decision.decided_by} has since labelled it {decision.final_label}.")
        say(f"Stored as trace {decision.trace_id}, in the dataset {decision.dataset}.")


def _show_by_label(floors: dict[str, float | None]) -> None:
    from closecall.workflows.floors.wording import label_floor

    if floors:
        show("")
        show_table(["Label", "Floor"], [(label, label_floor(floor)) for label, floor in floors.items()])


def _next_step(calibration: "Calibration", asked_to_apply: bool, file: Path | None) -> str | None:
    from closecall.workflows.floors.wording import definition_line

    unchanged = f"Nothing was applied{' or written' if file else ''}. " if asked_to_apply else ""
    key = calibration.classifier
    if calibration.floor is None and calibration.open_sample:
        return unchanged + how_to_label(calibration.open_sample)
    if calibration.goal == "out_of_reach" and calibration.steps and not calibration.applied:
        first = calibration.steps[0]
        other = f" --with {first.classifier}" if first.classifier else ""
        learn = f"To try the first of these, run `closecall improve {key}{other}`."
        return unchanged + (
            learn if first.kind == "learn" else "The Improve page has a button for each of these."
        )
    if calibration.floor is None and calibration.needs_traces:
        return (
            f"{unchanged}Import more results of {key}, or run it on more traces. To see what else could help, "
            "add --review-budget 20%, or whatever share you can review."
        )
    if calibration.floor is None and calibration.labels_needed and not calibration.agrees_with:
        goal = (
            f"--max-error {calibration.max_error:g}"
            if calibration.max_error and not calibration.by_label
            else f"--size {calibration.labels_needed}"
        )
        word = " If no label shaped the edit, add --not-fitted." if calibration.no_floor == "fitted" else ""
        return f"{unchanged}To label until it is proven, run `closecall sample {key} {goal}`.{word}"
    if calibration.floor is None:
        return unchanged.strip()
    if calibration.by_label:
        return "Applied." if calibration.applied else "Add --apply to start using these floors."
    line = definition_line(calibration.floor)
    if file:
        return f"Applied, and {file} has {line}"
    return (
        f"Applied. For a definition file: {line}"
        if calibration.applied
        else f"Add --apply to start using this floor. For a definition file: {line}"
    )


def _show_report(found: "Report", explain: bool) -> None:
    from closecall.model.classifiers import floor_name
    from closecall.model.values import counted, percent
    from closecall.workflows.compare.wording import span
    from closecall.workflows.floors import wording

    show(wording.scope_of(found.classifier, found.version, found.model, found.dataset))
    show(
        f"{counted(found.results, 'result')}, {counted(found.errors, 'error')}, {found.labelled:,} labelled\n"
    )
    show(f"{found.summary}\n")
    for figure in wording.headline_figures(found) if found.labelled else ():
        show(f"{figure.name}: {figure.value} ({figure.note})\n  {figure.meaning}")
    for sentence in wording.report_method(found) * explain:
        show(sentence)
    if found.floor is not None and found.graded:
        show(
            f"A {floor_name(found.floor, found.floor_is_by_label)} accepts {found.kept:,} "
            f"({percent(found.kept / found.graded)}). "
            f"Wrong: {found.wrong:,} of {found.kept_labelled:,} labelled, "
            f"{wording.rate_with_interval(found.wrong, found.kept_labelled)}."
        )
    if found.no_confidence:
        show(f"No floor accepts the {counted(found.no_confidence, 'result')} with no confidence.")
    if found.left_out:
        show(f"Left out: {'; '.join(found.left_out)}.")
    if found.slices:
        show("")
        rows = [
            [
                one.name,
                f"{one.results:,}",
                f"{one.labelled:,}",
                percent(one.accuracy),
                span(one.accuracy_interval),
                "worse" * one.worse,
            ]
            for one in found.slices
        ]
        show_table(["Traces", "Results", "Labelled", "Accuracy", "Likely range", "Than the rest"], rows)
    if not found.labelled:
        say(f"To start one, run `closecall sample {found.classifier} --size 200`.")
        return
    show("")
    show_table(
        ["Label", "Results", wording.PRECISION, wording.RECALL],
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
