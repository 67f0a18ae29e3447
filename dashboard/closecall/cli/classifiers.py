"""The commands for writing classifiers, their labels, and suites."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall import actions
from closecall.cli.common import act, say_what_is_in_production
from closecall.cli.options import AsJson, Confused, DatasetName, DryRun, Encoding, Key, Name, Yes
from closecall.cli.terminal import confirm, printable, say, say_each, show, show_answer, show_json, show_list
from closecall.model.errors import as_command, with_remedies

if TYPE_CHECKING:
    from closecall.model.suites import SuiteReport


commands = typer.Typer()
mode_commands = typer.Typer()
commands.add_typer(mode_commands, name="modes")

Question = Annotated[str, typer.Argument(help="A classifier's key, or a question such as failure_mode.")]
ModeDefinition = Annotated[str, typer.Argument(metavar="DEFINITION", help="One sentence on what went wrong.")]


@commands.command()
def add(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="YAML or JSON.")],
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Add classifiers from files, or publish edits to them."""
    outcomes = act(actions.classifiers.add, locals() | {"classifier": files})
    if as_json:
        show_json(outcomes)
        return
    for saved in outcomes:
        show(with_remedies(saved.summary, saved.next_steps, as_command))
        if saved.diff:
            show(saved.diff)
        say_each("Warning", saved.warnings)
        for option in saved.new_options:
            command = shlex.join(["closecall", "new-option", option.question, option.label])
            say(f"{option.summary} To keep more labels: {command} --takes-from LABEL, or --first-case")
    say(f"Next: closecall run {' '.join(saved.key for saved in outcomes)}")


@commands.command()
def classifiers(
    key: Annotated[str | None, typer.Argument(help="Print this one, or KEY@2, as a file to edit.")] = None,
    as_json: AsJson = False,
) -> None:
    """List classifiers, or print one's definition."""
    from closecall.model.definitions import kind_in_words

    if key is not None:
        from closecall.importers.definitions.classifiers import to_yaml

        definition = act(actions.classifiers.definition, locals())
        show(definition.model_dump_json(indent=2) if as_json else to_yaml(definition).rstrip())
        say_what_is_in_production(key)
        return
    summaries = act(actions.classifiers.classifiers, locals())
    rows = (
        {
            "Classifier": one.key,
            "Kind": kind_in_words(one.kind),
            "Gold labels of": one.question,
            "Answers from": one.source,
            "Versions": one.versions or "Not run yet",
            "Results": f"{one.default_version_results:,}"
            + f" from v{one.default_version}" * (one.versions > 1),
            "In production": one.production_version and f"{one.key}@{one.production_version}",
            "Floor": one.floor_status and one.floor_in_words,
        }
        for one in summaries
    )
    show_list(summaries, as_json, rows, "There is no classifier yet.")
    if not as_json and any(one.floor_status for one in summaries):
        say("A floor is the confidence that an answer needs to skip review. For details: closecall floor KEY")


@commands.command()
def relabel(
    question: Question,
    old: str,
    new: str,
    merge: Annotated[bool, typer.Option("--merge", help="NEW exists, and takes in OLD.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Rename or merge a label, keeping its results and reviews."""
    given = dict(locals())
    if merge and not (dry_run or yes):
        confirm(
            f"{act(actions.classifiers.relabel, given | {'dry_run': True}).summary} This cannot be undone. Merge?",
            yes,
        )
    changed = act(actions.classifiers.relabel, given)
    if as_json:
        show_json(changed)
        return
    show(changed.summary)
    for ref in changed.published:
        printing = f"`closecall classifiers {ref.partition('@')[0]}` prints its updated file."
        show(f"Published {ref}. {printing}" if changed.done else f"This would publish {ref}.")


@commands.command("new-option")
def new_option(
    question: Question,
    label: Annotated[str, typer.Argument(help="The option that was added after traces were labelled.")],
    takes_from: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="The label that its traces got before. Repeatable."),
    ] = None,
    first_case: Annotated[
        bool, typer.Option("--first-case", help="No trace that is labelled so far would have had it.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say which older gold labels a new option could change. By default, all are to be labelled again."""
    option = act(actions.classifiers.new_option, locals())
    show_answer(option, as_json, option.summary)


@mode_commands.callback(invoke_without_command=True)
def modes(context: typer.Context, as_json: AsJson = False) -> None:
    """List or edit the failure modes."""
    if context.invoked_subcommand:
        return
    found = act(actions.classifiers.modes, locals() | {"with_retired": True})
    rows = (
        {"Name": mode.name + " (retired)" * mode.retired, "Definition": mode.definition} for mode in found
    )
    show_list(found, as_json, rows, "There is no failure mode yet. Add one with `closecall modes add`.")


@mode_commands.command("add")
def add_mode(name: Name, definition: ModeDefinition) -> None:
    """Add a failure mode, or bring back a retired one."""
    act(actions.classifiers.add_mode, locals())
    show(f"Added {name}. Classifiers on the failure modes read it on their next run.")
    command = shlex.join(["closecall", "new-option", "failure_mode", name])
    say(
        "Traces that were labelled before it existed need labelling again. "
        f"To keep their labels: {command} --takes-from LABEL, or --first-case"
    )


@mode_commands.command("edit")
def edit_mode(
    name: Name,
    definition: ModeDefinition,
    new_name: Annotated[str | None, typer.Option(help="Also rename it.")] = None,
) -> None:
    """Change a failure mode's definition."""
    act(actions.classifiers.edit_mode, locals())
    show(f"Changed {name}. Classifiers on the failure modes read it on their next run.")


@mode_commands.command("retire")
def retire_mode(name: Name) -> None:
    """Stop offering a failure mode. Its results and reviews stay."""
    act(actions.classifiers.retire_mode, locals())
    show(f"Retired {name}. `closecall modes add` brings it back.")


@mode_commands.command("merge")
def merge_modes(source: str, target: str, yes: Yes = False) -> None:
    """Count everything labelled SOURCE as TARGET from now on."""
    confirm(f"Merge {source} into {target}? This cannot be undone.", yes)
    act(actions.classifiers.merge_modes, locals())
    show(f"Merged {source} into {target}.")


@commands.command()
def suggest(
    description: Annotated[str, typer.Argument(help="What you want to know about each trace.")],
    as_json: AsJson = False,
) -> None:
    """Say how to measure something, and print a draft classifier to edit."""
    from closecall.importers.definitions.classifiers import as_yaml

    advice = act(actions.classifiers.suggest, locals())
    if as_json:
        show_json(advice)
        return
    say(f"{advice.why} {advice.source}")
    if advice.draft:
        show(as_yaml(advice.model_dump(mode="json")["draft"]).rstrip())
        say("Next: save the draft as a file, finish it, and run `closecall add FILE`.")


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
    cases: Annotated[
        list[str] | None, typer.Option("--case", metavar="NAME", help="Only this case. Repeatable.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Draw passing answers too.")] = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Run a suite of test cases against your agent. Exits 1 if it fails, which by default is when any case does."""
    # What a task's function prints must not mix with the report.
    with redirect_stdout(sys.stderr):
        report = act(actions.classifiers.check, locals(), "Checking")
    show_json(report) if as_json else _draw(report, verbose)
    say(f"The answers are in the dashboard, in the dataset {report.dataset}.")
    raise typer.Exit(0 if report.passed else 1)


@commands.command()
def cases(
    key: Key,
    dataset: DatasetName = None,
    wrong: Annotated[bool, typer.Option("--wrong", help="Only traces that it got wrong.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="At most this many, the latest labelled first.")] = 200,
) -> None:
    """Print a suite whose cases are labelled traces, each expecting its gold label."""
    exported = act(actions.classifiers.cases, locals())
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


@commands.command()
def sharpen(
    classifier: Annotated[str, typer.Argument(metavar="KEY", help="A saved classifier.")],
    confused: Confused = None,
    connection: Annotated[str | None, typer.Option(help="The chat connection that drafts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draft clearer label descriptions from a classifier's mistakes. This sends some traces to a chat model."""
    found = act(actions.classifiers.sharpen, locals())
    if as_json:
        show_json(found)
        return
    show(found.yaml.rstrip())
    say(found.summary)
    labels = " ".join(f"--confused {shlex.quote(label)}" for label in found.labels)
    say(f"Save it as a file, try it with `closecall test FILE {labels}`, and then `closecall add FILE`.")
