"""`compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall.cli.common import (
    AsJson,
    DatasetName,
    Db,
    Metadata,
    NotFitted,
    SampleId,
    Since,
    SliceField,
    Until,
    exit_by,
    open_store,
    read_scope,
    say,
    show,
    show_json,
    show_table,
)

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
    not_fitted: NotFitted = False,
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
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report to share.")] = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Say which of two classifiers is better, and where they differ."""
    from closecall.workflows.compare.comparing import compare as compare_classifiers
    from closecall.workflows.compare.label_maps import edit_label_map
    from closecall.workflows.data.writing import check_target, write_text

    store = open_store(db)
    if html is not None:
        check_target(store, html)
    if map_label or clear_label_map:
        edit_label_map(store, a, b, map_label or [], clear=clear_label_map)
        say("Saved the label map for this pair." if map_label else "Cleared the label map of this pair.")
    found = compare_classifiers(
        store,
        a,
        b,
        read_scope(dataset, since, until, metadata),
        sample=sample,
        not_fitted=not_fitted,
        by=by,
        fail_if_worse=fail_if_worse,
    )
    for warning in found.warnings:
        say(f"Warning: {warning}")
    if html is not None:
        from closecall.reports.compare.html import comparison_report

        write_text(store, html, comparison_report(found))
        say(f"Wrote {html}.")
    if as_json:
        show_json(found)
    else:
        _print(found)
    exit_by(found.gate)


def _print(found: "Comparison") -> None:
    from closecall.model.values import decimal, percent
    from closecall.workflows.compare import wording

    a, b = found.a, found.b
    show(found.verdict)
    if not found.paired:
        return
    show(f"\n{wording.scope(found)}")
    show(
        f"They agree on {found.agree:,}, or {percent(found.agreement)} "
        f"({wording.span(found.agreement_interval)}); Cohen's kappa is {decimal(found.kappa, 4)}."
    )
    for note in wording.evidence_notes(found):
        show(note)
    for label, other in found.mapping.items():
        show(f"  {label} is read as {other}")
    if noise := wording.repeat_noise(found):
        show(f"{noise} {wording.TRIAL_RULE}")
    show("")
    show_table(["", a.name, b.name], wording.side_rows(found))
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
        show(f"\nCascade: {wording.cascade_sentence(a, b)}")
    if found.open_sample and found.labels_needed:
        say(f"Go on with sample {found.open_sample.id}: `closecall samples next {found.open_sample.id}`.")
    elif found.labels_needed:
        word = " If no label shaped the edit, add --not-fitted." if found.no_verdict == "fitted" else ""
        say(f"To label until one is proven better, run `closecall sample {a.ref} --against {b.ref}`.{word}")
