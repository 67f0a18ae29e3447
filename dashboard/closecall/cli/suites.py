"""`check`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall.cli.common import AsJson, Db, Encoding, open_store, printable, progress_bar, say, show_json

if TYPE_CHECKING:
    from closecall.model.suite_reports import SuiteReport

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
    case: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this case. Repeatable.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Draw passing answers too.")] = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Run a suite. Exits 1 unless every case passes."""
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
            encoding=encoding,
            progress=progress,
        )
    if as_json:
        show_json(report)
    else:
        _draw(report, verbose)
    say(f"The answers are in the dashboard, in the dataset {report.dataset}.")
    raise typer.Exit(0 if report.passed else 1)


def _draw(report: "SuiteReport", verbose: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    from closecall.model.suite_reports import FAILURES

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
    for line in report.summary():
        write((line, "bold"))
