"""Data: what is loaded, and how to load more."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.base import shorten
from closecall.model.classifiers import Dataset, Version
from closecall.model.definitions import listed
from closecall.model.imports import ImportReport, PastImport, Undo
from closecall.store.classifiers.catalog import list_versions
from closecall.store.classifiers.labels import gold_by_question
from closecall.store.data.traces import list_datasets
from closecall.ui.data import import_form, maintenance_panel
from closecall.ui.data.import_form import forget_report
from closecall.ui.shared.errors import confirmed
from closecall.ui.shared.layout import header, list_row, notify, tabs
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import caller, may, needs, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, whole_number

_AT_FIRST, _MORE = 5, 20


def _show_past_imports() -> None:
    shown = min(whole_number("imports", _AT_FIRST), 1000)
    found = actions.data.imports(caller(), shown + 1).imports
    with st.container(border=True):
        for past in found[:shown]:
            _row(past)
        if len(found) > shown:
            st.button(
                "Show earlier imports", type="tertiary", on_click=lambda: remember(imports=shown + _MORE)
            )


def _row(past: PastImport) -> None:
    effect = f"added {past.added.summary}" if past.added else "amended stored rows"
    if past.replaced:
        effect = (f"{effect}; " if past.added else "") + f"replaced {past.replaced.summary}"
    facts = f"Import {past.id} · {past.created_at:%Y-%m-%d %H:%M} UTC · dataset {listed(past.datasets, 3)}"
    facts += f" · {listed(past.classifiers, 3)}" if past.classifiers else ""
    with list_row(f"**{plain(shorten(past.source, 60))}** {plain(effect)}", plain(facts)):
        if past.undone_at:
            st.badge("Undone", color="gray")
        elif st.button("Undo…", key=f"undo_{past.id}", icon=":material/undo:", **needs(Permission.EDIT)):
            with st.spinner("Checking"):
                planned = actions.data.undo_import(caller(), past.id, dry_run=True)
            _confirm(past, planned)


@st.dialog("Undo this import?")
def _confirm(past: PastImport, planned: Undo) -> None:
    st.markdown(f"**{plain(past.source)}**")
    st.markdown("\n".join(f"- {plain(sentence)}" for sentence in planned.sentences))
    with st.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Keep it"):
            st.rerun()
        pressed = st.button("Undo the import", type="primary")

    def undo(yes: bool) -> None:
        with st.spinner("Undoing"):
            notify(" ".join(actions.data.undo_import(caller(), past.id, yes=yes).sentences))
            forget_report()
            st.rerun()

    confirmed(pressed, "undo_anyway", undo)


_NUMBER = st.column_config.NumberColumn(format="localized", alignment="left")
_EXAMPLES = [
    (
        "Results",
        "What a classifier answered: a table, or the raw responses of a decision model.",
        "id,text,choice,confidence\nt1,My bag is lost,baggage,0.91\nt2,Any window left?,seating,0.58",
    ),
    (
        "Traces",
        "What your agent said: a table, chat messages, OTLP, Langfuse, LangSmith and more.",
        'id,input,output\nt1,My bag is lost,Let me trace it.\nt2,Any window left?,"Yes, 14A."',
    ),
    (
        "Gold labels",
        "The right answers, if you have any. They can come before or after the results, and are joined on id.",
        "id,gold\nt1,baggage\nt2,seating",
    ),
]


def show() -> None:
    header(
        "Data",
        "Import conversations (traces), a classifier’s answers (results) or the right answers (gold labels).",
    )
    datasets, versions = list_datasets(store()), list_versions(store())
    uploads = import_form.uploader() if may(Permission.EDIT) else []
    if uploads:
        import_form.show(uploads)
    elif report := import_form.last_report():
        _show_outcome(report, versions)
    views: dict[str, Callable[[], None]] = {}
    if actions.data.imports(caller(), 1).imports:
        views["Imports"] = _show_past_imports
    if datasets:
        views["Datasets"] = partial(_show_datasets, datasets)
    if counts := gold_by_question(store()):
        views["Gold labels"] = partial(_show_gold, versions, counts)
    views["What a file needs"] = _show_examples
    if may(Permission.ADMIN) and (datasets or versions):
        views["Back up or delete"] = partial(
            maintenance_panel.show, [dataset.name for dataset in datasets], versions
        )
    if not uploads:
        tabs(views, None if datasets else "What a file needs")


def _show_outcome(report: ImportReport, versions: list[Version]) -> None:
    with st.container(border=True):
        st.markdown(f":green[:material/check_circle:] **{plain(report.summary)}**")
        answered = report.classifiers
        if report.labels and not report.traces and not answered:
            answered = list(dict.fromkeys(v.key for v in versions if v.results))
        with st.container(horizontal=True):
            for key in answered[:3]:
                link("results", f"Browse {plain(shorten(key))}", {"classifier": key}, ":material/table_rows:")
            if answered:
                link("calibrate", "Choose a floor", {"classifier": answered[0]}, ":material/tune:")
                link("compare", "Compare classifiers", icon=":material/compare_arrows:")
            else:
                link("traces", "Read the traces", icon=":material/forum:")
                link("classifiers", "Define a classifier for these traces", icon=":material/add:")


def _show_examples() -> None:
    st.caption(
        "Closecall tells these apart by their columns. Common column names are recognised, and you see a preview first."
    )
    for column, (title, advice, example) in zip(st.columns(3, border=True), _EXAMPLES, strict=True):
        column.markdown(f"**{title}**")
        column.caption(advice)
        column.code(example, language=None)
    st.caption("No file at hand? `closecall demo` opens recorded results in a database of its own.")


def _show_datasets(datasets: list[Dataset]) -> None:
    day = st.column_config.DatetimeColumn(format="YYYY-MM-DD HH:mm")
    if any(dataset.with_text < dataset.traces for dataset in datasets):
        st.caption(
            "A trace with no text still counts towards accuracy, but cannot be read or classified again."
        )
    st.dataframe(
        pd.DataFrame(
            [(d.name, d.traces, d.with_text, d.first, d.last) for d in datasets],
            columns=["Dataset", "Traces", "With text", "First (UTC)", "Last (UTC)"],
        ),
        hide_index=True,
        column_config={"Traces": _NUMBER, "With text": _NUMBER, "First (UTC)": day, "Last (UTC)": day},
    )


def _show_gold(versions: list[Version], counts: dict[str, int]) -> None:
    st.caption(
        "Gold labels are the right answers. They grade every classifier that answers the same question."
    )
    graded = [dict.fromkeys(v.key for v in versions if v.question == question) for question in counts]
    st.dataframe(
        {
            "Question": list(counts),
            "Labelled traces": list(counts.values()),
            "Classifiers": [", ".join(keys) or "None yet" for keys in graded],
        },
        hide_index=True,
        column_config={"Labelled traces": _NUMBER},
    )
