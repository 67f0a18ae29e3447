"""A comparison as one HTML file. It holds figures and label names, and no trace text."""

from closecall.model.compare import Comparison
from closecall.model.values import counted, percent
from closecall.reports.compare.charts import cascade_figure, matrix_figure
from closecall.reports.page import Metric, Section, Table, render_report
from closecall.workflows.compare import wording
from closecall.workflows.compare.confusion import confusion_matrix

_MATRIX_LABELS = 12


def comparison_report(found: Comparison) -> str:
    return render_report(
        title=f"{found.a.name} against {found.b.name}",
        scope=wording.scope(found),
        headline=found.verdict,
        warnings=found.warnings,
        metrics=headline_metrics(found) if found.paired else (),
        sections=_sections(found) if found.paired else (),
    )


def headline_metrics(found: Comparison) -> list[Metric]:
    labelled = f"of {counted(found.disagreements_labelled, 'labelled disagreement')}"
    known = found.disagreements_labelled > 0
    return [
        Metric("Agreement", percent(found.agreement), wording.span(found.agreement_interval)),
        *(
            Metric(
                f"Only {side.name} right",
                f"{count:,}" if known else percent(None),
                labelled if known else "no labels yet",
            )
            for side, count in ((found.a, found.only_a_right), (found.b, found.only_b_right))
        ),
    ]


def _sections(found: Comparison) -> list[Section]:
    a, b = found.a, found.b
    matrix = confusion_matrix(found.confusion, _MATRIX_LABELS, [])
    differing = f"They give different labels to {found.disagree:,} of {counted(found.paired, 'trace')}."
    sections = [
        Section(
            "Side by side",
            paragraphs=[" ".join([*wording.evidence_notes(found), wording.accuracy_note(found)])],
            table=Table(["", a.name, b.name], wording.side_rows(found)),
        ),
        Section(
            "Where they differ",
            paragraphs=[f"{differing} {matrix.folding_note}"],
            figure=matrix_figure(matrix, found),
        ),
    ]
    if edit := found.edit:
        table = Table(*wording.overlap_table(edit)) if edit.overlaps else None
        sections.append(Section("Did the edit do its job?", paragraphs=[edit.summary], table=table))
    if found.by_label:
        rows = [[row.label, f"{row.only_a_right:,}", f"{row.only_b_right:,}"] for row in found.by_label]
        table = Table(["Gold label", f"Only {a.name} right", f"Only {b.name} right"], rows)
        sections.append(Section("Gains and losses by label", table=table))
    if found.disagreements_labelled:
        sections += [
            Section(
                f"Cascade: {first.name}, then {second.name} below a floor",
                paragraphs=[wording.cascade_sentence(first, second)],
                figure=cascade_figure(found, first, second) if len(first.cascade) > 1 else None,
            )
            for first, second in ((a, b), (b, a))
        ]
    if found.mapping:
        table = Table(["Label", "Read as"], list(found.mapping.items()), text_columns=2)
        sections.append(Section("Label map", table=table))
    return [*sections, Section("How was this worked out?", wording.comparison_method(found))]
