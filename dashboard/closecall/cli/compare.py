"""The commands for comparing classifiers, and the built-in one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall import actions
from closecall.cli.common import act, exit_by, say_what_is_in_production
from closecall.cli.options import (
    AsJson,
    DatasetName,
    Encoding,
    Explain,
    Html,
    Key,
    Metadata,
    SampleId,
    Since,
    SliceField,
    Until,
)
from closecall.cli.terminal import how_to_label, say, show, show_json, show_table

if TYPE_CHECKING:
    from closecall.model.compare import Comparison


commands = typer.Typer()

_TABLE_ROWS = 8


@commands.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A classifier, or KEY@2 for one of its versions.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The one to compare it with.")],
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    sample: SampleId = None,
    by: SliceField = None,
    not_fitted: Annotated[
        bool, typer.Option("--not-fitted", help="Take your word, this time, that no label shaped the edit.")
    ] = False,
    fail_if_worse: Annotated[
        bool,
        typer.Option(
            "--fail-if-worse", help="Exit 1 if the labels show that B is worse, or 2 with no estimate."
        ),
    ] = False,
    map_label: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=OTHER", help="Read one label as another. Remembered for this pair."),
    ] = None,
    clear_label_map: Annotated[
        bool, typer.Option("--clear-label-map", help="First forget this pair's label map.")
    ] = False,
    html: Html = None,
    explain: Explain = False,
    as_json: AsJson = False,
) -> None:
    """Say which of two classifiers is better, and where they differ."""
    if map_label or clear_label_map:
        act(actions.compare.map_labels, locals())
        say("Saved the label map for this pair." if map_label else "Cleared the label map of this pair.")
    found = act(actions.compare.compare, locals())
    for warning in found.warnings:
        say(f"Warning: {warning}")
    if html:
        say(f"Wrote {html}.")
    if as_json:
        show_json(found)
    else:
        _print(found, explain)
        say_what_is_in_production(a, b)
    exit_by(found.gate)


def _print(found: "Comparison", explain: bool) -> None:
    from closecall.model.values import percent
    from closecall.workflows.compare import wording
    from closecall.workflows.proofs.choosing import RANDOM_RUN

    a, b = found.a, found.b
    show(found.verdict)
    if not found.paired:
        for side in (side for side in (a, b) if side.picked):
            say(f"Next: `closecall run {side.classifier} --sample {RANDOM_RUN}`.")
        return
    if found.open_sample and found.labels_needed:
        say(how_to_label(found.open_sample.id))
    elif found.labels_needed:
        word = " If no label shaped the edit, add --not-fitted." if found.no_verdict == "fitted" else ""
        say(f"To label until one is proven better, run `closecall sample {a.ref} --against {b.ref}`.{word}")
    show(f"\n{wording.scope(found)}")
    show(
        f"They agree on {found.agree:,}, or {percent(found.agreement)} "
        f"({wording.span(found.agreement_interval)})."
    )
    for note in wording.evidence_notes(found) + wording.comparison_method(found) * explain:
        show(note)
    for label, other in found.mapping.items():
        show(f"  {label} is read as {other}")
    if noise := wording.repeat_noise(found):
        show(f"{noise} {wording.TRIAL_RULE}")
    show("")
    show_table(["", a.name, b.name], wording.side_rows(found))
    show(wording.accuracy_note(found))
    if found.edit:
        show(f"\n{found.edit.summary}")
        if found.edit.overlaps:
            show_table(*wording.overlap_table(found.edit))
    if found.slices:
        show("")
        show_table(*wording.slice_table(found))
    if clashes := [cell for cell in found.confusion if cell.a != cell.b][:_TABLE_ROWS]:
        show("\nThe commonest disagreements:")
        rows = [(cell.a or "(skipped)", cell.b or "(skipped)", f"{cell.traces:,}") for cell in clashes]
        show_table([a.name, b.name, "Traces"], rows)
    if changes := found.by_label[:_TABLE_ROWS]:
        show("\nThe largest gains and losses:")
        rows = [(row.label, f"{row.only_a_right:,}", f"{row.only_b_right:,}") for row in changes]
        show_table(["Gold label", f"Only {a.name} right", f"Only {b.name} right"], rows)
        show(f"\nUsing both: {wording.cascade_sentence(a, b)}")


@commands.command()
def leaderboard(
    keys: Annotated[
        list[str],
        typer.Argument(metavar="KEY...", help="Classifiers or versions. One stands for its rivals too."),
    ],
    max_error: Annotated[str | None, typer.Option(help="The target for each floor. Default: 5%.")] = None,
    review_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="What one review costs, to add the whole cost.")
    ] = None,
    size: Annotated[
        int | None, typer.Option("--label", metavar="N", help="Start a sample of N that serves every row.")
    ] = None,
    apply: Annotated[str | None, typer.Option(metavar="KEY", help="Put this row's floor in force.")] = None,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    explain: Explain = False,
    as_json: AsJson = False,
) -> None:
    """Rank classifiers on one question: accuracy, share accepted, cost and latency."""
    from closecall.workflows.compare.wording import leaderboard_method, leaderboard_table
    from closecall.workflows.proofs.choosing import scope_sentence

    if size is not None:
        act(actions.compare.leaderboard_sample, locals())
    found = act(actions.compare.leaderboard, locals())
    if as_json:
        show_json(found)
        return
    show(found.summary + "\n")
    show_table(*leaderboard_table(found))
    for note in [*([scope_sentence(found.scope)] if found.scope else []), *found.notes]:
        say(note)
    for sentence in leaderboard_method(found) * explain:
        show(sentence)
    if found.open_sample:
        say(how_to_label(found.open_sample))
    elif found.labels_needed:
        say(f"To start one sample for all of them, add --label {found.labels_needed}.")
    if not found.applied and any(row.floor is not None for row in found.rows):
        say("To ship one with its floor, add --apply KEY.")


ModelDir = Annotated[
    Path | None,
    typer.Option(
        help="A folder with the model, for offline use. Default: CLOSECALL_MODEL_DIR, else download it."
    ),
]


@commands.command()
def builtin(
    key: Key,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The labels, as JSON, YAML, CSV or one a line. Default: KEY's own."
        ),
    ] = None,
    encoding: Encoding = None,
    dataset: DatasetName = None,
    model_dir: ModelDir = None,
    finish: Annotated[
        bool, typer.Option("--finish", help="KEY is a built-in version that was cut short.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run the built-in topic classifier on KEY's traces, as KEY_builtin. It needs no API key."""
    from closecall.importers.definitions.label_lists import read_label_list
    from closecall.model.values import counted

    run = act(
        actions.compare.builtin,
        locals() | {"labels": labels and read_label_list(labels, encoding)},
        "Classifying",
    )
    if as_json:
        show_json(run)
    else:
        show(run.summary)
    for note in run.notes:
        say(note)
    if run.labels_inferred:
        say("To give the full list, add --labels FILE.")
    if run.errors:
        say(
            f"{counted(run.errors, 'trace')} failed. See why with `closecall results {run.ref} --outcome error`."
        )
        raise typer.Exit(1)
    if run.source:
        say(f"Next: `closecall compare {key} {run.classifier}`, or `closecall serve`.")
    else:
        say("Next: `closecall serve`, to browse and review the answers.")


@commands.command()
def train(
    key: Key,
    teacher: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="KEY", help="Learn from this classifier's answers. Default: gold labels."
        ),
    ] = None,
    floor: Annotated[str, typer.Option(help="With --from: the least confidence to learn from.")] = "0.8",
    dataset: DatasetName = None,
    model_dir: ModelDir = None,
    as_json: AsJson = False,
) -> None:
    """Train a new version of a built-in classifier. Exits 1, storing nothing, unless it wins on held-out labels."""
    from closecall.model.values import percent

    training = act(actions.compare.train, locals(), "Training")
    if as_json:
        show_json(training)
    else:
        show(training.summary + "\n")
        show_table(["", "Right"], [(name, percent(share)) for name, share in training.standings])
    for note in training.notes:
        say(note)
    if not training.wins:
        raise typer.Exit(1)
