"""The table for choosing among more than two classifiers, and its chart."""

from functools import partial

import pandas as pd
import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import Version
from closecall.model.compare import Leaderboard
from closecall.model.samples import Scope
from closecall.model.values import exact_percent, read_number
from closecall.reports.compare.charts import cost_figure
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import notify, tabs
from closecall.ui.shared.method import how_worked_out, show_answer
from closecall.ui.shared.pages import go
from closecall.ui.shared.pickers import versions_with_results
from closecall.ui.shared.session import caller, may
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.compare.wording import leaderboard_method, leaderboard_table
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR
from closecall.workflows.proofs.choosing import scope_sentence

_TARGETS = (0.01, 0.02, 0.05, 0.1, 0.2)


def show(field: list[Version], scope: Scope) -> None:
    refs, target, review_cost = _pick_terms(field)
    if len(refs) < 2:
        st.info("Choose at least two classifiers.", icon=":material/info:")
        return
    with showing_errors({"run": "use its Run tab in Classifiers"}):
        found = actions.compare.leaderboard(caller(), refs, target, review_cost=review_cost, **dict(scope))
        _show_verdict(found, scope)
        views = {"Leaderboard": partial(_show_table, found, scope)}
        priced = [row for row in found.rows if row.cost_per_1000 is not None]
        if len(priced) > 1 and any(row.floor is not None for row in priced):
            views["Cost"] = partial(_show_chart, found)
        tabs(views)


def _show_table(found: Leaderboard, scope: Scope) -> None:
    headers, rows = leaderboard_table(found)
    # A range stays on one line, so that on a phone the table scrolls instead of growing tall.
    cells = [[plain(cell).replace(" to ", "\u00a0to\u00a0") for cell in row] for row in rows]
    table = pd.DataFrame(cells, columns=headers)
    st.table(table, border="horizontal", hide_index=True)
    st.caption(plain(" ".join([*([scope_sentence(found.scope)] if found.scope else []), *found.notes])))
    how_worked_out(leaderboard_method(found))
    _show_steps(found, scope)


def _pick_terms(field: list[Version]) -> tuple[list[str], float, float | None]:
    every = [one.ref for one in versions_with_results() if one.question == field[0].question]
    chosen = [ref for ref in st.query_params.get_all("rows") if ref in every] or [one.ref for one in field]
    target, cost = (read_number(st.query_params.get(name, "")) for name in ("max_error", "review_cost"))
    target = target if target and 0 < target < 1 else DEFAULT_MAX_ERROR
    cost = cost if cost is not None and cost >= 0 else None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.multiselect("In the table", every, **synced("rows", chosen))
        targets = sorted({*_TARGETS, target})
        st.selectbox(
            "Wrong at most", targets, format_func=exact_percent, width=130, **synced("max_error", target)
        )
        st.number_input(
            "Cost of one review ($)",
            min_value=0.0,
            value=None,
            step=0.05,
            placeholder="Not counted",
            width=190,
            **synced("review_cost", cost),
        )
    return chosen, target, cost


def _show_verdict(found: Leaderboard, scope: Scope) -> None:
    words, step = st.container(border=True).columns([8, 3], vertical_alignment="center")
    with words, st.container(gap=None):
        show_answer(found.summary)
    with step, st.container(horizontal_alignment="right"):
        label = "Continue labelling" if found.open_sample else f"Label {found.labels_needed} more traces"
        if (
            (found.open_sample or found.labels_needed)
            and may(Permission.EDIT)
            and st.button(label, type="primary", icon=":material/rate_review:")
        ):
            refs, size = [row.classifier for row in found.rows], found.labels_needed or 1
            sample = actions.compare.leaderboard_sample(caller(), refs, size, **dict(scope))
            go("review", {"sample": str(sample.id)})


def _show_chart(found: Leaderboard) -> None:
    st.caption("Higher accepts more, and further left is cheaper. With no proven floor, nothing is accepted.")
    show_chart(cost_figure(found), "cost_against_share", found.summary, height=300)


def _show_steps(found: Leaderboard, scope: Scope) -> None:
    leader, refs = found.rows[0].classifier, [row.classifier for row in found.rows]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"Compare **{plain(leader)}** trace by trace with", width="content")
        for ref in refs[1:]:
            st.button(
                plain(ref),
                f"against_{ref}",
                icon=":material/compare_arrows:",
                on_click=partial(remember, classifier=leader, other=ref, rows=None, tab=None),
            )
    if not (proven := [row for row in found.rows if row.floor is not None]) or not may(Permission.EDIT):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("Put in production, with its floor", width="content")
        for row in proven:
            in_force = actions.floors.floor(caller(), row.classifier)
            is_applied = (f"{in_force.classifier}@{in_force.version}", in_force.floor, in_force.status) == (
                row.classifier,
                row.floor,
                "proven",
            ) and in_force.max_error == found.max_error
            name = plain(row.classifier)
            label = f"{name} has {row.floor:g}" if is_applied else f"Apply {row.floor:g} to {name}"
            icon = ":material/check:" if is_applied else None
            if st.button(label, f"apply_{row.classifier}", icon=icon, disabled=is_applied):
                done = actions.compare.leaderboard(
                    caller(), refs, found.max_error, apply=row.classifier, if_floor=row.floor, **dict(scope)
                )
                notify(done.summary[done.summary.rindex("Applied the floor") :])
                st.rerun()
