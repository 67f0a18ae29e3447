"""The commands for starting the server, importing, and looking after the database."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from closecall import actions
from closecall.cli.common import act, chosen_database, open_store
from closecall.cli.options import AsJson, DryRun, Encoding, Yes
from closecall.cli.terminal import confirm, minute, say, say_each, show, show_answer, show_json, show_list
from closecall.model.errors import InputError

if TYPE_CHECKING:
    from closecall.importers.findings import NotRecognisedError
    from closecall.model.imports import ImportReport


commands = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs an access key.")]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Default: 8501, or any free port if that is taken.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")]


@commands.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = None,
    no_browser: NoBrowser = False,
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")] = False,
    backups: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Back up to this folder.")] = None,
    backup_every: Annotated[str | None, typer.Option(help="Such as 6h. Default: 1d.")] = None,
    keep_backups: Annotated[int | None, typer.Option(min=1, help="How many to keep. Default: 7.")] = None,
) -> None:
    """Start the dashboard and the API."""
    from closecall.model.values import parse_duration
    from closecall.server.launch import launch
    from closecall.workflows.data.backups import Schedule

    if backups is None and (backup_every or keep_backups):
        raise InputError("Say where the backups go, with --backups FOLDER.")
    schedule = None
    if backups:
        schedule = Schedule(backups.resolve(), parse_duration(backup_every or "1d"), keep_backups or 7)
        backups.mkdir(0o700, parents=True, exist_ok=True)
    launch(open_store().path, host, port, not no_browser, say, json_logs, schedule)


@commands.command()
def mcp(
    write: Annotated[
        bool, typer.Option("--write", help="Also let it save and run classifiers, and apply floors.")
    ] = False,
) -> None:
    """Serve a coding agent over stdio, read-only by default."""
    from closecall.mcp.serving import serve_stdio

    serve_stdio(open_store(), write)


@commands.command()
def demo(
    host: Host = "127.0.0.1",
    port: Port = None,
    no_browser: NoBrowser = False,
    db: Annotated[
        Path | None, typer.Option("--db", help="Where to keep the demo. Default: its own file.")
    ] = None,
) -> None:
    """Start the dashboard on recorded example data."""
    from closecall.server.launch import launch
    from closecall.store.engine.location import data_folder, read_address
    from closecall.workflows.data.demo import load_demo

    # CLOSECALL_DB is ignored, so that example rows never land among real ones by accident.
    chosen_database.set(db or chosen_database.get() or data_folder() / "demo.duckdb")
    store = open_store()
    with store.hold():
        if not read_address(store.path):  # Another server has it, as `launch` will say.
            load_demo(store)
    launch(store.path, host, port, open_browser=not no_browser, say=say)


_FIELDS = (
    "id, time, input, output, messages, metadata, dataset, classifier, question, model, kind, choice, "
    "confidence, top_probability, probabilities, options, score, gold, reviewer, expected, "
    "min_confidence, trial, reason, error, duration_ms, cost"
)


@commands.command("import")
def import_(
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
    dry_run: DryRun = False,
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
    header: Annotated[
        int | None, typer.Option(metavar="N", help="The line that names the columns, counted from 1.")
    ] = None,
    no_header: Annotated[
        bool, typer.Option("--no-header", help="Every line is data. The columns are named 1, 2, 3.")
    ] = False,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who filled in a sheet that names nobody.")
    ] = None,
    label_order: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The labels that numbers stand for, lowest first.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Import results, traces and gold labels."""
    flags = locals() | {"path": files, "map": _mapping(mapping or [])}
    from closecall.importers.findings import NotRecognisedError

    try:
        report = act(actions.data.import_file, flags, "Importing")
    except NotRecognisedError as error:
        raise _with_command(error, flags) if error.suggested and error.path else error from None
    _explain(report)
    if as_json:
        show_json(report)
    elif dry_run or not report.refused:
        show(report.summary)
    if report.refused:
        from closecall.workflows.data.importing import refusal

        raise refusal(report, with_rows=False)
    if report.import_id and not as_json:
        say(f"To undo this import: closecall imports undo {report.import_id}")
    if report.stored and report.results and not as_json:
        say(f"Next: closecall report {report.classifiers[0]}, or closecall serve")


def _with_command(error: "NotRecognisedError", flags: dict[str, Any]) -> InputError:
    """Replace an error's suggested mapping with the whole command, ready to copy."""
    options = {
        name: value for name, value in flags.items() if name not in ("files", "mapping", "path", "map")
    }
    options |= {**error.suggested, "db": chosen_database.get()}
    words = ["closecall", "import", str(error.path)]
    for field, column in (flags["map"] | options.pop("mapping")).items():
        words += ["--map", f"{field}={column}"]
    if options["day_first"] is False:
        words.append("--month-first")
    for name, value in options.items():
        flag = "--" + name.removeprefix("as_").replace("_", "-")
        words += [] if not value else [flag] if value is True else [flag, str(value)]
    message = (
        f"{error.message.rstrip()}\nTry this command, which worked on the first rows:\n  {shlex.join(words)}"
    )
    return InputError(message + "\n" * bool(error.other_remedies), *error.other_remedies)


def _mapping(pairs: list[str]) -> dict[str, str]:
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
    say_each("Note", report.notes)
    for line in report.listed_problems:
        say(line)


import_commands = typer.Typer()
commands.add_typer(import_commands, name="imports")


@import_commands.callback(invoke_without_command=True)
def imports(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many of the latest to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List past imports, or undo one."""
    if context.invoked_subcommand:
        return
    found = act(actions.data.imports, locals())
    rows = (
        {
            "Id": one.id,
            "When (UTC)": minute(one.created_at),
            "From": one.source,
            "Added": one.added.summary,
            "Replaced": one.replaced.summary,
            "State": one.undone_at and "undone",
        }
        for one in found.imports
    )
    show_list(found, as_json, rows, "No import is recorded yet. Make one with `closecall import FILE`.")


@import_commands.command()
def undo(
    import_id: Annotated[int, typer.Argument(metavar="ID", help="As `imports` shows it.")],
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove what an import added, and restore what it replaced."""
    if not (yes or dry_run):
        planned = act(actions.data.undo_import, locals() | {"dry_run": True}, "Checking")
        confirm("\n".join([*planned.sentences, f"Undo import {import_id}?"]), yes)
    done = act(actions.data.undo_import, locals(), "Undoing")
    show_answer(done, as_json, "\n".join(done.sentences))


@commands.command()
def backup(
    file: Annotated[
        Path | None, typer.Argument(help="A new file. Default: a dated one in this folder.")
    ] = None,
) -> None:
    """Copy the database, even while it is being served."""
    show(str(act(actions.data.backup, locals() | {"path": file}, "Backing up")))
    say("Backed up. Keys and webhook URLs are not in it.")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(help="A backup.")], yes: Yes = False) -> None:
    """Put a backup in the database's place, keeping the old file."""
    from closecall.workflows.keys import describe_key

    store = open_store()
    confirm(f"Replace {store.path} with {file}?", yes or not store.path.exists())
    restored = act(actions.data.restore, locals() | {"path": file}, "Restoring")
    kept = f" The database that was there is kept as {restored.kept}." if restored.kept else ""
    say(f"Restored to {store.path}.{kept}")
    if restored.connections:
        say("\nA run sends your traces and the key to these URLs. Remove any that you do not trust:")
        for connection in restored.connections:
            say(f"  {connection.name}: {connection.url}, key: {describe_key(store, connection)}")
    if restored.links:
        say("\nA pull or a push sends the key to these URLs. None repeats until you give it --every again:")
        for link in restored.links:
            say(f"  {link.name}: {link.url}, key: {describe_key(store, link)}")
    paused = [f"live resume {key}" for key in restored.paused_classifiers]
    paused += [f"alerts resume {alert}" for alert in restored.paused_alerts]
    if paused:
        say("\nLive classifiers and alerts are paused. To resume each:")
        for command in paused:
            say(f"  closecall {command} --db {shlex.quote(str(store.path))}")


@commands.command()
def export(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Write the whole project as Parquet files."""
    show("\n".join(map(str, act(actions.data.export, locals(), "Exporting"))))


@commands.command()
def delete(
    classifier: Annotated[
        str | None, typer.Option(metavar="KEY", help="A classifier, with its versions and results.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="A dataset's traces, with their results and labels.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(help="Traces older than this: 2026-12-01, 90d or 6mo. --dataset narrows it.")
    ] = None,
    trace: Annotated[str | None, typer.Option(metavar="ID", help="Erase this trace from every file.")] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Erase the traces with this metadata.")
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Delete a classifier, a dataset or old traces, or erase a customer's traces."""
    found = act(actions.data.delete, locals() | {"dry_run": True})
    if not (classifier or found.traces):
        say(f"Nothing was deleted, since there are no {found.what}.")
        if (trace or metadata) and not dry_run:  # An earlier deletion may have left their text in the file.
            confirm("Rewrite the file all the same, to clear what was deleted earlier?", yes)
            found = act(actions.data.delete, locals(), "Rewriting")
            say("The file was rewritten, and holds nothing that was deleted.")
    elif dry_run:
        say(f"This would delete {classifier or f'all {found.what}'}: {found.summary}.")
    else:
        whole = (
            f"{classifier} for good, with {found.summary}"
            if classifier
            else f"all {found.what} for good ({found.summary})"
        )
        confirm(f"Delete {whole}?", yes)
        # An age such as 90d has moved on while the person read the question.
        found = act(actions.data.delete, locals() | {"before": found.before}, "Deleting")
        say(f"Deleted {f'{classifier}, with' if classifier else f'all {found.what}:'} {found.summary}.")
    for warning in found.warnings:
        say(warning)
    if as_json:
        show_json(found)
