"""`check`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall.cli.common import (
    AsJson,
    DatasetName,
    Db,
    Encoding,
    Key,
    open_store,
    printable,
    progress_bar,
    say,
    show_json,
)

if TYPE_CHECKING:
    from closecall.model.suites import SuiteReport

commands = typer.Typer()

_STYLES = {
    "pass": "green",
    "weak": "yellow",
    "disagreement": "red",
    "error": "magenta",
    "task_error": "magenta",
}


@commands.command()
def check(
    suite: Annotated[Path, typer.Argument(help="A suite file, in YAML or JSON.")],
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML here.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Say what regressed, was fixed or is new since this.")
    ] = None,
    save_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this check as a baseline.")
    ] = None,
    only_regressions: Annotated[
        bool, typer.Option("--only-regressions", help="Fail only on cases that passed in the baseline.")
    ] = False,
    min_pass_rate: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Pass when this share of cases does. Default: the suite's."),
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this case. Repeatable.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Draw passing answers too.")] = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Run a suite. Exits 1 if it fails, which by default is when any case does."""
    from closecall.workflows import suites

    # What a task's function prints must not mix with the report.
    with redirect_stdout(sys.stderr), progress_bar("Checking") as progress:
        report = suites.check(
            open_store(db),
            suite,
            cases=case,
            baseline=baseline,
            save_baseline=save_baseline,
            junit=junit,
            min_pass_rate=min_pass_rate,
            only_regressions=only_regressions,
            encoding=encoding,
            progress=progress,
        )
    if as_json:
        show_json(report)
    else:
        _draw(report, verbose)
    say(f"The answers are in the dashboard, in the dataset {report.dataset}.")
    raise typer.Exit(0 if report.passed else 1)


@commands.command()
def cases(
    key: Key,
    dataset: DatasetName = None,
    wrong: Annotated[bool, typer.Option("--wrong", help="Only traces that it got wrong.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="At most this many, the latest labelled first.")] = 200,
    db: Db = None,
) -> None:
    """Print a suite whose cases are labelled traces, each expecting its gold label."""
    from closecall.workflows.suites.exporting import export_cases

    exported = export_cases(open_store(db), key, dataset, wrong, limit)
    sys.stdout.buffer.write(exported.yaml.encode())
    say(exported.summary)


def _draw(report: "SuiteReport", verbose: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    from closecall.model.suites import FAILURES

    console = Console(soft_wrap=True)

    def write(*parts: tuple[str, str]) -> None:
        # A Windows pipe or an ASCII locale cannot take the bars.
        encoded = [(printable(text).encode(console.encoding, "replace"), style) for text, style in parts]
        console.print(Text.assemble(*((text.decode(console.encoding), style) for text, style in encoded)))

    bars = {} if console.encoding.startswith("utf") else str.maketrans("█·", "#.")
    several_tasks = len({case.task for case in report.cases}) > 1
    for case in report.cases:
        notes = [f"[{case.task}]"] if several_tasks else []
        if len(case.trials) > 1:
            notes.append(f"{case.passed_trials} of {len(case.trials)} trials passed")
        change = "" if case.change in (None, "unchanged") else f"  {case.change}"
        write(
            (f"{FAILURES.get(case.status, 'pass').upper():<13}", f"bold {_STYLES[case.status]}"),
            (case.case, ""),
            ("".join(f"  {note}" for note in notes), "dim"),
            (change, "bold"),
        )
        details = case.details(with_passes=verbose)
        for line in details:
            write((f"    {line.translate(bars)}", ""))
        if details:
            write()
    if not details:
        write()
    for floor in report.floors:
        write((floor.summary, "dim"))
    for line in report.summary():
        write((line, "bold"))
