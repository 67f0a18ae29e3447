"""`import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from closecall.cli.common import AsJson, Db, Encoding, open_store, progress_bar, say, show, show_json

if TYPE_CHECKING:
    from closecall.model.imports import ImportReport

commands = typer.Typer()

_FIELDS = (
    "id, time, input, output, messages, metadata, dataset, classifier, question, model, kind, choice, "
    "confidence, top_probability, probabilities, options, score, gold, reviewer, expected, "
    "min_confidence, trial, reason, error, duration_ms, cost"
)


@commands.command("import")
def import_(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV, TSV, JSON, JSONL, Parquet, xlsx, gzip or a folder."),
    ],
    classifier: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Whose answers these are. Default: a column, or the file's name."),
    ] = None,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="Classifiers on one question share their gold labels.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="D", help="The dataset for the traces.")] = None,
    mapping: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="FIELD=COLUMN",
            help=f"Which column or dotted path holds a field. FIELD= leaves one out. Fields: {_FIELDS}.",
        ),
    ] = None,
    kind: Annotated[
        Literal["choice", "noul", "score"] | None, typer.Option(help="For rows that do not state their kind.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and store nothing.")
    ] = False,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Import the rest when some rows are bad or conflict.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite stored rows that conflict.")] = False,
    random: Annotated[
        bool,
        typer.Option(
            "--random", help="The traces with a gold label were drawn at random, so estimates may use them."
        ),
    ] = False,
    not_random: Annotated[
        bool,
        typer.Option("--not-random", help="Someone chose which traces to label. It takes back --random."),
    ] = False,
    expected_as_gold: Annotated[
        bool, typer.Option("--expected-as-gold", help="Take `expected` as the gold label, for known inputs.")
    ] = False,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2026.")
    ] = None,
    score_range: Annotated[
        str | None, typer.Option(metavar="LOW:HIGH", help="The scale of the scores, such as 1:5.")
    ] = None,
    encoding: Encoding = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook to read.")] = None,
    rows: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The list to read inside a JSON file, such as eval.samples."),
    ] = None,
    label_order: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The labels that numbers stand for, lowest first.")
    ] = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Import results, traces and gold labels."""
    from closecall.model.imports import ImportOptions
    from closecall.workflows.data.importing import import_files, refusal

    given = {name: context.params[name] for name in ImportOptions.model_fields if name != "per_file"}
    options = ImportOptions.parse(given | {"mapping": _mapping(mapping or [])})
    with progress_bar("Importing") as advance:
        report = import_files(open_store(db), files, options, advance)
    _explain(report)
    if as_json:
        show_json(report)
    elif dry_run or not report.refused:
        show(report.summary)
    if report.refused:
        raise refusal(report, with_rows=False)
    if report.import_id and not as_json:
        say(f"To take it back: closecall imports undo {report.import_id}")
    if report.stored and report.results and not as_json:
        say(f"Next: closecall report {report.classifiers[0]}, or closecall serve")


def _mapping(pairs: list[str]) -> dict[str, str]:
    from closecall.model.errors import InputError

    mapping: dict[str, str] = {}
    for pair in pairs:
        field, equals, column = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--map takes FIELD=COLUMN, as in --map choice=prediction, not {pair!r}.")
        if mapping.setdefault(field, column) != column:
            raise InputError(f"--map names two columns for {field}. Keep one.")
    return mapping


def _explain(report: "ImportReport") -> None:
    previous = None
    for file in report.files:
        say(f"{file.name}: {file.format}")
        if file.mapping != previous:
            width = max(map(len, file.mapping), default=0)
            for field, column in file.mapping.items():
                say(f"  {field:<{width}}  <- {column}")
        previous = file.mapping
    for note in report.notes:
        say(f"Note: {note}")
    for line in report.listed_problems:
        say(line)
