"""Review by several people: giving a sample out, the reviewers' scorecards, and a labeller's own page."""

import io
from functools import partial

import streamlit as st

from closecall import actions
from closecall.actions.registry import ROLES, Caller, Permission
from closecall.model.review import Scorecard, Work
from closecall.model.samples import MAX_SAMPLE_SIZE, Sample
from closecall.store.users import read_roster
from closecall.ui.review.desk import deal_again, show_desk
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state, header
from closecall.ui.shared.session import caller, may, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, synced, whole_number
from closecall.workflows.review.dealing import sample_queue
from closecall.workflows.samples.sheets import SheetFormat, write_sheet


def sheet_file(asker: Caller, sample: int, form: SheetFormat, holder: str | None = None) -> bytes:
    file = io.BytesIO()
    write_sheet(actions.samples.next_to_label(asker, sample, holder=holder), form, file)
    return file.getvalue()


@st.dialog("Give this sample out", width="medium", on_dismiss="rerun")
def give_out(sample: Sample) -> None:
    progress = st.container()
    people = [
        one.user.name
        for one in read_roster(store().path).accounts
        if Permission.LABEL in ROLES[one.user.role]
    ]
    with st.form("give_out", border=False, clear_on_submit=True), showing_errors():
        to = st.multiselect(
            "To",
            people,
            accept_new_options=True,
            placeholder="Choose people, or type a name for a sheet",
            help="A user finds their share on Review. For anyone else, download their sheet above.",
        )
        left, right = st.columns(2)
        size = left.number_input("Traces", 1, MAX_SAMPLE_SIZE, None, 10, placeholder="All that it needs now")
        overlap = right.number_input(
            "Given to two people, %",
            0,
            100,
            10,
            5,
            help="Traces that two people label show how well the reviewers agree.",
        )
        if st.form_submit_button("Give it out", type="primary"):
            actions.samples.assign(
                caller(), sample.id, to=to, size=size, overlap=f"{overlap if len(to) > 1 else 0}%"
            )
            deal_again()
    with progress:
        for work in actions.samples.work(caller(), sample.id).work:
            _show_progress(work)


def _show_progress(work: Work) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.progress(work.done / work.traces, f"**{plain(work.holder)}**: {work.done:,} of {work.traces:,}")
        if work.done < work.traces:
            sheet = partial(sheet_file, caller(), work.sample, "xlsx", work.holder)
            name = f"sample-{work.sample}-{work.holder}.xlsx"
            st.download_button(
                "Sheet",
                sheet,
                name,
                key=f"sheet_{work.holder}",
                icon=":material/download:",
                on_click="ignore",
            )
            if st.button("Take back", f"take_back_{work.holder}", icon=":material/undo:"):
                actions.samples.take_back(caller(), work.sample, holder=work.holder)
                deal_again()
                st.rerun(scope="fragment")


def show_scorecards(key: str) -> None:
    cards = actions.review.reviewers(caller(), key)
    if not cards:
        return
    with st.container(border=True):
        st.dataframe(
            [card.row for card in cards],
            hide_index=True,
            height="content" if len(cards) < 12 else 420,
            alt="Each reviewer's labels, pace and agreement",
        )
        st.caption(
            "Agreement is on the traces that someone else labelled too, with the range that it very likely lies in. "
            "Pace is the usual time between two labels on this page."
        )
        if may(Permission.ADMIN):
            _offer_setting_aside(cards)


def _offer_setting_aside(cards: list[Scorecard]) -> None:
    by_name = {card.reviewer: card for card in cards}
    with (
        st.popover("Set labels aside", icon=":material/person_off:", type="tertiary"),
        st.container(width=360),
    ):
        name = st.selectbox("Reviewer", list(by_name))
        is_aside = by_name[name].set_aside
        st.caption(
            "This reviewer’s labels will count again, on every question. Floors are checked again with them."
            if is_aside
            else "This reviewer’s labels will stop counting, on every question. Floors are checked again without them. "
            "You can take this back."
        )
        if st.button("Count them again" if is_aside else "Set them aside", type="primary"):
            actions.review.set_aside(caller(), name, undo=is_aside)
            st.rerun()


def show_own_work() -> None:
    """Draw all that a labeller sees, whichever page they ask for."""
    own = actions.samples.work(caller())
    by_sample = {work.sample: work for work in own.work}
    unfinished = [work.sample for work in own.work if work.done < work.traces]
    asked = whole_number("sample", 0)
    chosen = asked if asked in by_sample else next(iter(unfinished or by_sample), None)
    with header("Your work", f"Signed in as {plain(caller().name or '')}."):
        view = st.segmented_control(
            "View",
            ["To label", "Your labels"],
            default="To label",
            required=True,
            label_visibility="collapsed",
        )
        if len(by_sample) > 1:
            st.selectbox(
                "Sample",
                list(by_sample),
                width=280,
                label_visibility="collapsed",
                format_func=lambda one: (
                    f"{by_sample[one].question}: {by_sample[one].done} of {by_sample[one].traces} done"
                ),
                **synced("sample", chosen),
            )
    if view == "Your labels" and own.labels:
        rows = [
            {
                "Time (UTC)": f"{one.created_at:%Y-%m-%d %H:%M}",
                "Trace": one.trace_id,
                "Question": one.question,
                "Label": one.label or "(skipped)",
                "Note": one.note or "",
            }
            for one in own.labels
        ]
        st.dataframe(
            rows, hide_index=True, height="content" if len(rows) < 14 else 490, alt="Your latest labels"
        )
    elif view == "Your labels" or chosen is None:
        title = "No labels yet" if view == "Your labels" else "Nothing to label yet"
        empty_state("inbox", title, "When someone gives you a share of a sample, it appears under To label.")
    else:
        remember(sample=chosen)
        work = by_sample[chosen]
        done = "Thank you. Your share is done."
        show_desk(sample_queue(chosen), work.question, empty=done, finished=done, prompt=work.prompt)
