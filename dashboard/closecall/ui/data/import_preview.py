"""What an upload would add: its counts, first rows and rejected rows."""

from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall.importers.tables.rows import Rows
from closecall.model.base import shorten
from closecall.model.errors import Wording
from closecall.model.imports import ImportReport
from closecall.model.values import MISSING, counted, decimal, rounded_down
from closecall.ui.shared.layout import list_row
from closecall.ui.shared.text import message, plain
from closecall.workflows.data.importing import Preview, refusal


def show(preview: Preview, wording: Wording) -> DeltaGenerator:
    """Draw the preview, and return the place for Import, which long notes must not push out of sight."""
    report = preview.report
    formats = ", ".join(dict.fromkeys(file.format for file in report.files))
    extent = "Only the start is previewed, and all is checked on import." if preview.is_partial else ""
    list_row("**Preview**", plain(f"Read as {formats}. Nothing is stored yet. {extent}"))
    counts = {"New traces": report.traces, "New results": report.results, "New gold labels": report.labels}
    counts |= {"Already stored": report.duplicates, "Rejected": report.rejected}
    for column, (name, count) in zip(st.columns(len(counts)), counts.items(), strict=True):
        column.metric(name, f"{count:,}")
    if report.overwritten:
        words = f"Replacing overwrites {report.overwritten.summary}. Undoing the import restores them."
        st.warning(plain(words), icon=":material/warning:")
    action = st.container()
    if rows := _first_rows(preview.sample):
        frame = pd.DataFrame(rows).dropna(axis="columns", how="all").fillna(MISSING)
        widths = {
            name: st.column_config.TextColumn(width=180) for name in ("Input", "Output", "Probabilities")
        }
        st.dataframe(frame, hide_index=True, column_config=widths)
    for note in report.notes:
        st.caption(f":material/info: {message(note)}")
    if report.rejected:
        _show_problems(report, wording)
    return action


def _first_rows(sample: Rows) -> list[dict[str, Any]]:
    traces = {row["id"]: row for row in sample.traces.to_pylist()}
    labels = {(row["trace_id"], row["classifier"]): row["label"] for row in sample.labels.to_pylist()}
    results = sample.results.to_pylist()
    if not results:
        gold = {name: label for (name, _), label in labels.items()}
        return [
            {"Id": name, **_text(traces.get(name, {}), ("input", "output")), "Gold label": gold.get(name)}
            for name in traces or gold
        ]
    several = len({row["classifier"] for row in results}) > 1
    return [
        {
            "Id": row["trace_id"],
            **_text(traces.get(row["trace_id"], {}), ("input",)),
            "Classifier": row["classifier"] if several else None,
            "Choice": row["choice"],
            "Confidence": None if row["confidence"] is None else rounded_down(row["confidence"]),
            "Score": None if row["score"] is None else decimal(row["score"]),
            "Gold label": labels.get((row["trace_id"], row["classifier"])),
            "Probabilities": _leading(row["labels"] or [], row["probabilities"] or []),
            "Error": row["error"],
        }
        for row in results
    ]


def _text(trace: dict[str, Any], fields: tuple[str, ...]) -> dict[str, str | None]:
    return {field.capitalize(): trace.get(field) and shorten(trace[field], 200) for field in fields}


def _leading(labels: list[str], probabilities: list[float | None]) -> str | None:
    ranked = sorted(((p, label) for label, p in zip(labels, probabilities, strict=True) if p), reverse=True)
    return ", ".join(f"{label} {decimal(p)}" for p, label in ranked[:3]) or None


def _show_problems(report: ImportReport, wording: Wording) -> None:
    if report.refused:
        st.warning(message(refusal(report, with_rows=False).told(wording)), icon=":material/warning:")
    else:
        st.caption(f"{counted(report.rejected, 'row')} will be skipped.")
    frame = pd.DataFrame(map(dict, report.problems)).rename(columns=str.capitalize)
    st.dataframe(
        frame if len(report.files) > 1 else frame.drop(columns="File"),
        hide_index=True,
        height=220 if len(frame) > 5 else "content",
        column_config={
            "Line": st.column_config.NumberColumn(width=60),
            "Reason": st.column_config.TextColumn(width=620),
        },
    )
