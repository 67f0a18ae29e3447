"""`builtin` and `train`."""

from pathlib import Path
from typing import Annotated

import typer

from closecall.cli.common import (
    AsJson,
    DatasetName,
    Db,
    Encoding,
    Key,
    open_store,
    progress_bar,
    say,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()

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
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Run the built-in topic classifier on KEY's traces, as KEY_builtin. It needs no API key."""
    from closecall.importers.definitions.label_lists import read_label_list
    from closecall.model.values import counted
    from closecall.workflows.builtin.running import run_builtin

    given = None if labels is None else read_label_list(labels, encoding)
    with progress_bar("Classifying") as progress:
        run = run_builtin(open_store(db), key, given, dataset, model_dir, progress)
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
    db: Db = None,
) -> None:
    """Train a new version of a built-in classifier. Exits 1, storing nothing, unless it wins on held-out labels."""
    from closecall.model.values import percent
    from closecall.workflows.builtin.training import train as train_version

    with progress_bar("Training") as progress:
        training = train_version(open_store(db), key, teacher, floor, dataset, model_dir, progress)
    if as_json:
        show_json(training)
    else:
        show(training.summary + "\n")
        show_table(["", "Right"], [(name, percent(share)) for name, share in training.standings])
    for note in training.notes:
        say(note)
    if not training.wins:
        raise typer.Exit(1)
