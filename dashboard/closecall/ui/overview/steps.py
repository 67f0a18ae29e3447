"""What to do next: on first launch, with traces alone, and with a classifier's results."""

import streamlit as st

from closecall import actions
from closecall.model.classifiers import Version
from closecall.model.floors import FloorInForce
from closecall.model.monitoring import Alert
from closecall.model.results import ResultFilter
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.pages import PageName, Query, go, link
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import plain
from closecall.workflows.improve.measuring import should_learn_again
from closecall.workflows.monitoring.next_steps import Goal, next_steps
from closecall.workflows.monitoring.trends import Summary
from closecall.workflows.samples.watch import watches_of

_MOST_STEPS = 4
_PLACES: dict[Goal, tuple[PageName, str]] = {
    "review_sent": ("review", "inbox"),
    "fix_errors": ("results", "error"),
    "calibrate": ("calibrate", "tune"),
    "recalibrate": ("calibrate", "tune"),
    "watch": ("calibrate", "event_repeat"),
    "review_unsure": ("review", "rate_review"),
    "compare": ("compare", "compare_arrows"),
    "add_rival": ("compare", "compare_arrows"),
    "improve": ("improve", "trending_up"),
    "alert": ("settings", "notifications"),
}
_JOURNEY = (
    (
        "table_rows",
        "See how sure it was",
        "Every answer with the odds of each label, not only the one that won.",
    ),
    ("rate_review", "Review the close calls", "Label unsure cases and a random sample, one key press each."),
    (
        "tune",
        "Choose a floor",
        "Find how sure an answer must be to skip review, with a proven limit on mistakes.",
    ),
    ("compare_arrows", "Decide on a switch", "Pair two classifiers trace by trace, and get a verdict."),
)


def show(
    scope: ResultFilter,
    summary: Summary,
    floor: FloorInForce,
    versions: list[Version],
    labelled: int,
    alerts: list[Alert],
) -> None:
    version = summary.version
    steps = next_steps(
        version,
        [other for other in versions if other.id != version.id],
        errors=int(summary.figures["error_share"].total),
        unsure=int(summary.figures["low_confidence"].total),
        waiting=actions.review.queue(caller(), version.key, limit=1).waiting,
        labelled=labelled,
        floor=floor,
        is_watched=bool(watches_of(store(), version.key)),
        has_alert=any(alert.rule.classifier in (version.key, version.ref) for alert in alerts),
        should_learn_again=should_learn_again(store(), version.ref),
    )
    with st.card("Next steps", caption=f"For {plain(version.key)}.", height="content"):
        for step in steps[:_MOST_STEPS]:
            page, icon = _PLACES[step.goal]
            with st.container(horizontal=True, wrap=False, gap="xsmall"):
                st.markdown(f":primary[:material/{icon}:]", width="content")
                with st.container(gap=None):
                    if st.button(f"**{step.title}**", f"step_{step.goal}", type="tertiary", size="small"):
                        go(page, _query(step.goal, scope, version))
                    st.caption(plain(step.why))
        if not steps:
            st.caption("Nothing needs you just now.")


def _query(goal: Goal, scope: ResultFilter, version: Version) -> Query:
    wanted = scope.model_copy(update={"classifier": version.ref})
    if goal == "review_sent":
        return {"classifier": version.key, "queue": "decisions"}
    if goal == "alert":
        return {"classifier": version.ref, "tab": "alerts"}
    if goal == "fix_errors":
        return {**wanted.as_query(), "outcomes": ["error"]}
    if goal == "review_unsure":
        return {**wanted.as_query(), "low_confidence": "true", "queue": "filtered"}
    return ResultFilter(classifier=version.ref, dataset=scope.dataset).as_query()


def show_no_results() -> None:
    advice = "Define a classifier and run it on them, or import results that you already have."
    with empty_state("category", "Your traces are in", advice):
        link("classifiers", "Define a classifier", icon=":material/add:")
        link("data", "Import results", icon=":material/upload:")


def show_first_launch() -> None:
    st.subheader("Start with what you have", anchor=False)
    results, traces, nothing = st.columns(3)
    with results.card("A file of results or traces", icon=":material/upload:"):
        st.markdown("CSV, JSONL, Excel, Parquet or a trace tool's export.")
        with st.container(horizontal=True):
            if st.button("Import a file", type="primary"):
                go("data")
            if st.button("Link a tool", help="Pull from Langfuse, Phoenix or LangSmith."):
                go("settings", {"tab": "tracing_tools"})
    with traces.card("A running agent", icon=":material/sensors:"):
        st.markdown("Point its OpenTelemetry exporter at this server.")
        address = (st.context.url or "").rstrip("/")
        st.code(f"{address}/v1/traces", language=None, wrap_lines=True)
    with nothing.card("Nothing yet", icon=":material/explore:"):
        st.markdown("Look around recorded example data. It needs no key.")
        st.code("closecall demo", language=None)
    st.space("small")
    st.subheader("What comes next", anchor=False)
    for column, (icon, title, text) in zip(st.columns(len(_JOURNEY)), _JOURNEY, strict=True):
        with column.container(gap="xsmall"):
            st.markdown(f":primary[:material/{icon}:] **{title}**")
            st.caption(text)
