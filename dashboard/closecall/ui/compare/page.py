"""Compare: which one is best?"""

from collections.abc import Callable
from functools import partial

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import Version
from closecall.model.compare import Comparison
from closecall.model.definitions import FAILURE_MODE_QUESTION, ISSUE_CLASS_KEY
from closecall.model.samples import Scope
from closecall.store.classifiers.catalog import default_versions
from closecall.store.data.traces import metadata_keys
from closecall.ui.compare import leaderboard
from closecall.ui.compare.builtin_panel import run_builtin_button, show_work, training_panel
from closecall.ui.compare.traces import forget_selection, show_matrix_and_traces
from closecall.ui.compare.tradeoffs import show_cascade, show_edit, show_label_changes, show_sides
from closecall.ui.compare.verdict import show_metrics, show_verdict
from closecall.ui.shared.layout import empty_state, header, no_results_yet, tabs
from closecall.ui.shared.pages import link
from closecall.ui.shared.pickers import pick_scope, pick_version, versions_with_results
from closecall.ui.shared.sampling import random_run_link
from closecall.ui.shared.session import caller, may, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import METADATA, remember, synced
from closecall.workflows.builtin.plan import SUFFIX, is_builtin
from closecall.workflows.compare.comparing import are_related, natural_rival
from closecall.workflows.compare.leaderboard import contenders
from closecall.workflows.compare.wording import slice_table


def show_slices(found: Comparison, fields: list[str], chosen: str | None) -> None:
    st.caption("Whether the verdict holds in each part of the traffic. Click a row to compare there alone.")
    st.selectbox(
        "Split by",
        fields,
        width=260,
        label_visibility="collapsed",
        **synced("by", chosen),
    )
    if not found.slices:
        return
    headings, rows = slice_table(found)
    names = [str(place) for place in range(len(headings))]
    key = f"pair_slices_{chosen}"

    def narrow() -> None:
        for row, _ in st.session_state[key]["selection"]["cells"]:
            if (one := found.slices[row]).value is not None:
                remember(by=None, tab=None, **{METADATA + one.field: one.value})

    st.dataframe(
        [dict(zip(names, row, strict=True)) for row in rows],
        column_config={
            name: st.column_config.TextColumn(heading, alignment="left" if name == "0" else "right")
            for name, heading in zip(names, headings, strict=True)
        },
        hide_index=True,
        key=key,
        on_select=narrow,
        selection_mode="single-cell",
        alt="Agreement and the lead in accuracy, in each slice",
    )


_ISSUE_CLASS_OFFER = (
    "The built-in Issue Classification labels the same failure modes with a chat model. "
    "Run it on these traces for a second opinion."
)


def show() -> None:
    versions = versions_with_results()
    with header("Compare", "Which one is best?"):
        back = st.container(width="content")
        a = pick_version(versions, on_change=partial(_changed_a, versions)) if versions else None
        field = contenders(store(), a) if a else []
        shows_table = len(field) > 2 and "other" not in st.query_params
        b = _pick_other(versions, a) if a and not shows_table else None
        scope = pick_scope() if b or shows_table else Scope()
    if shows_table:
        leaderboard.show(field, scope)
        return
    if len(field) > 2:
        back.button(
            f"All {len(field)}",
            help="Rank every classifier on this question.",
            icon=":material/arrow_back:",
            type="tertiary",
            on_click=partial(remember, other=None),
        )
    if a:
        with st.container():  # What follows keeps its place as this comes and goes.
            show_work(a)
    if a is None:
        no_results_yet("A comparison needs two classifiers that answered the same traces.")
    elif b is None:
        _no_rival(a)
        _offer_unrelated(versions, a)
    else:
        tabs(_comparison(a, b, scope) | _second_opinions(versions, a, b))


def _changed_a(versions: list[Version]) -> None:
    """B stays only if it has something in common with the new A."""
    forget_selection()
    known = {version.ref: version for version in versions} | {v.key: v for v in default_versions(versions)}
    a, b = (known.get(st.query_params.get(name, "")) for name in ("classifier", "other"))
    if not a or not b or a.id == b.id or not are_related(a, b):
        remember(other=None)


def _pick_other(versions: list[Version], a: Version) -> Version | None:
    others = [version for version in versions if version.id != a.id]
    if not others:
        return None
    rival = natural_rival(a, others)
    if not are_related(a, rival) and "other" not in st.query_params:
        return None
    swap = st.container(width="content")
    default = rival.ref if rival.key == a.key else rival.key
    b = pick_version(others, "other", "Against", default=default, on_change=forget_selection)

    def swap_sides() -> None:
        newest = {version.id for version in default_versions(versions)}
        first, second = (version.key if version.id in newest else version.ref for version in (b, a))
        forget_selection()
        remember(classifier=first, other=second)

    swap.button("Swap", icon=":material/swap_horiz:", type="tertiary", on_click=swap_sides)
    return b


def _no_rival(a: Version) -> None:
    title = "Nothing to compare it with yet"
    if not a.labels:
        advice = f"A comparison pairs labels, and {plain(a.key)} has only scores. Overview charts those."
        with empty_state("compare_arrows", "No labels to compare", advice):
            link("overview", "Open Overview", {"classifier": a.key})
    elif a.key == ISSUE_CLASS_KEY or (is_builtin(a) and a.question != FAILURE_MODE_QUESTION):
        with empty_state("compare_arrows", title, "Run another classifier on the same traces and labels."):
            link("classifiers", "Define a classifier", icon=":material/add:")
        if is_builtin(a):
            training_panel(a)
    elif a.question == FAILURE_MODE_QUESTION:
        with empty_state("compare_arrows", title, _ISSUE_CLASS_OFFER):
            _issue_class_link()
    else:
        advice = (
            f"Only {plain(a.key)} answers this question. The built-in classifier can answer the same traces "
            "on this machine, with no key. Or import another classifier's results for them."
        )
        with (
            empty_state("compare_arrows", title, advice),
            st.container(width=560, horizontal_alignment="center"),
        ):
            run_builtin_button(a)
            link("data", "Import results", icon=":material/upload:")


def _offer_unrelated(versions: list[Version], a: Version) -> None:
    if a.labels and (others := [version for version in versions if version.id != a.id]):
        st.button(
            "Compare with a classifier that uses other labels",
            icon=":material/merge:",
            type="tertiary",
            on_click=partial(remember, other=natural_rival(a, others).key),
        )


def _issue_class_link() -> None:
    link("classifiers", "Run Issue Classification", {"classifier": ISSUE_CLASS_KEY}, ":material/play_arrow:")


def _comparison(a: Version, b: Version, scope: Scope) -> dict[str, Callable[[], None]]:
    """Draw the verdict, and return a tab for each detail that applies to this pair."""
    fields = [field for field in metadata_keys(store()) if field not in scope.metadata]
    by = next((field for field in fields if field == st.query_params.get("by")), None)
    if by is None and fields and st.query_params.get("tab") == "by_field":
        by = fields[0]
    found = actions.compare.compare(caller(), a.ref, b.ref, by=by, **dict(scope))
    if not found.paired:
        picked = [side.classifier for side in (found.a, found.b) if side.picked]
        title = "No typical answers yet" if picked else "No traces in common"
        with empty_state("compare_arrows", title, plain(found.verdict)):
            for key in picked:
                random_run_link(key, scope)
            if not picked:
                link("data", "See the datasets", icon=":material/database:")
        return {}
    show_verdict(found, a, b, scope)
    views: dict[str, Callable[[], None]] = {}
    if found.disagree:
        views["Disagreements"] = partial(show_matrix_and_traces, found, a, b, scope)
    views["Side by side"] = partial(_show_figures, found)
    if found.edit:
        views["The edit"] = partial(show_edit, found.edit)
    if fields:
        views["By field"] = partial(show_slices, found, fields, by)
    if found.disagree and a.key != b.key:
        views["Use both"] = partial(show_cascade, found)
    return views


def _show_figures(found: Comparison) -> None:
    show_metrics(found)
    if not found.by_label:
        with st.container(width=720):
            show_sides(found)
        return
    left, right = st.columns(2)
    with left:
        show_sides(found)
    with right:
        show_label_changes(found)


def _second_opinions(versions: list[Version], a: Version, b: Version) -> dict[str, Callable[[], None]]:
    """Return a tab for training the built-in classifier, or for another classifier that could be run."""
    if not may(Permission.EDIT):
        return {}
    answered = {version.key for version in versions}
    if built_in := next(filter(is_builtin, (b, a)), None):
        return {"Train": partial(training_panel, built_in)}
    # The built-in classifier is at chance on failure modes, so it is not offered for them.
    on_failures = a.question == FAILURE_MODE_QUESTION
    if a.key == b.key or (ISSUE_CLASS_KEY if on_failures else a.key + SUFFIX) in answered:
        return {}
    return {"Another opinion": _offer_issue_class if on_failures else partial(run_builtin_button, a)}


def _offer_issue_class() -> None:
    st.caption(_ISSUE_CLASS_OFFER)
    _issue_class_link()
