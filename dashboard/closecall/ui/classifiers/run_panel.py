"""A classifier's backfill form and its history of runs."""

from datetime import date, timedelta

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import Classifier, parse_reference
from closecall.model.results import ResultFilter
from closecall.model.runs import MAX_TRIALS, Run, RunRequest, RunStatus
from closecall.model.values import counted, dollars, read_number
from closecall.reports.runs import describe_progress, describe_stability
from closecall.store.classifiers.catalog import find_version
from closecall.store.data.traces import dataset_names, metadata_keys, metadata_values
from closecall.store.runs.history import commonest_errors, stability
from closecall.ui.shared.errors import error_markdown, showing_errors
from closecall.ui.shared.layout import list_row
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import message, plain
from closecall.ui.shared.url_state import remember, synced, whole_number
from closecall.workflows.runs.connections import NoConnectionError

_SHOWN_RUNS = 10
_SMALLEST_CAP = 0.0001
_BADGES: dict[RunStatus, str] = {
    "running": ":blue-badge[Running]",
    "finished": ":green-badge[Finished]",
    "cancelled": ":gray-badge[Cancelled]",
    "capped": ":orange-badge[Reached its cap]",
    "interrupted": ":orange-badge[Interrupted]",
    "failed": ":red-badge[Failed]",
}


def backfill_panel(classifier: Classifier) -> None:
    """Show what a run would cost and its button, then the latest run, then the folded form."""
    # Read before planning, so that a run that ends in between still refreshes the plan.
    current, _ = _split_runs(classifier.key)
    active = _active(current)
    offer, latest = st.container(), st.container()  # Each keeps its position as the other changes.
    # It starts open if anything is chosen in it, so that no filter narrows a run unseen.
    is_narrowed = any(name.startswith("run_") for name in st.query_params)
    form = st.expander("Choose traces, trials and a spending cap", is_narrowed, icon=":material/tune:")
    with offer, showing_errors():
        with form:
            request = _request(classifier.key)
        try:
            _offer(request, classifier.key, current)
        except NoConnectionError as error:
            st.info(error_markdown(error), icon=":material/cable:")
            link("settings", "Open Settings", icon=":material/settings:")
    with latest:
        st.fragment(_current_runs, run_every=1 if active else None)(classifier.key, active)


def _request(key: str) -> RunRequest:
    """The URL holds the form, so that a reload keeps it."""
    asked = st.query_params
    dataset, days, search, field = st.columns(4)
    traces: dict[str, object] = {
        "dataset": _choose(dataset, "Dataset", "run_dataset", dataset_names(store()), "All"),
        "search": search.text_input(
            "Containing", placeholder="Any text", **synced("run_search", asked.get("run_search", ""))
        )
        or None,
    }
    window = days.date_input(
        "Days (UTC)",
        [],
        format="YYYY-MM-DD",
        **synced("run_days", _days(), lambda days: remember(run_days=list(days))),
    )
    if window:
        first, *last = window
        traces |= {"since": first, "until": last[0] + timedelta(days=1) if last else None}
    name = _choose(field, "Metadata", "run_field", metadata_keys(store()), "Any")

    sample, trials, cap, values = st.columns(4)
    if name is not None:
        value = _choose(values, "Is", "run_value", metadata_values(store(), name), "Any")
        traces["metadata"] = {} if value is None else {name: value}
    dollars_cap = read_number(asked.get("run_cap", ""))
    fields = {
        "sample": sample.number_input(
            "Random sample",
            min_value=1,
            value=None,
            step=50,
            placeholder="All traces",
            **synced("run_sample", whole_number("run_sample", 0) or None),
        ),
        "trials": trials.number_input(
            "Trials",
            1,
            MAX_TRIALS,
            help="Ask more than once to see how stable the labels are.",
            **synced("run_trials", min(whole_number("run_trials", 1) or 1, MAX_TRIALS)),
        ),
        "max_cost": cap.number_input(
            "Spending cap ($)",
            _SMALLEST_CAP,
            value=None,
            step=1.0,
            format="%g",
            placeholder="None",
            **synced("run_cap", None if dollars_cap is None else max(dollars_cap, _SMALLEST_CAP)),
        ),
    }
    return RunRequest.parse({"classifiers": [key], "traces": traces, **fields})


def _choose(cell: DeltaGenerator, label: str, name: str, known: list[str], placeholder: str) -> str | None:
    """A choice that is gone stays chosen, or deleting a dataset would widen the run to all the others."""
    asked = st.query_params.get(name)
    options = list(dict.fromkeys([*known, *filter(None, [asked])]))
    return cell.selectbox(label, options, index=None, placeholder=placeholder, **synced(name, asked))


def _days() -> list[date]:
    try:
        return sorted(date.fromisoformat(day) for day in st.query_params.get_all("run_days")[:2])
    except ValueError:
        return []


def _offer(request: RunRequest, key: str, current: list[Run]) -> None:
    estimate = actions.runs.estimate_run(caller(), request)
    refs = estimate.versions
    if any(run.status == "running" and run.covers(request, refs) for run in current):
        st.caption("These traces are being answered. You can leave this page, and the run goes on.")
        return
    if not estimate.traces:
        st.caption(estimate.summary)
        return
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                headline = f"Classify {counted(estimate.traces, 'trace')} {_price(estimate.cost)}"
                st.subheader(plain(headline), anchor=False)
                usage = f": {counted(estimate.calls, 'call')} and about {counted(estimate.tokens, 'token')}"
                runs = (
                    f"Runs {refs[0]} with {' and '.join(estimate.models)}{usage if estimate.calls else ''}."
                )
                st.caption(plain(f"{runs} Traces that this version has answered are skipped."))
            starting = st.button(
                "Start run",
                type="primary",
                icon=":material/play_arrow:",
                key=f"run_start_{key}",
                **needs(Permission.EDIT),
            )
        for warning in estimate.warnings:
            st.caption(f":orange[:material/warning:] {plain(warning)}")
    if starting:
        actions.runs.run(caller(), request)
        st.rerun()


def _price(cost: float | None) -> str:
    if cost is None:
        return "at an unknown cost"
    if not cost:
        return "at no cost"
    written = dollars(cost)
    return f"for {written}" if written.startswith("under") else f"for about {written}"


def run_history(classifier: Classifier) -> None:
    current, earlier = _split_runs(classifier.key)
    if earlier:
        with st.expander("Earlier runs", icon=":material/history:"):
            _show_runs(earlier, classifier.key, current + earlier)


def _split_runs(key: str) -> tuple[list[Run], list[Run]]:
    """The newest run and any that are still going, and then the rest."""
    runs = actions.runs.runs(caller(), key, limit=_SHOWN_RUNS)
    current = [run for run in runs if run is runs[0] or run.status == "running"]
    return current, [run for run in runs if run not in current]


def _active(runs: list[Run]) -> list[int]:
    return [run.id for run in runs if run.status == "running"]


def _current_runs(key: str, was_active: list[int]) -> None:
    current, _ = _split_runs(key)
    if _active(current) != was_active:
        st.rerun()  # The rest of the page counts results too, and polling should start or stop.
    _show_runs(current, key, current)


def _show_runs(runs: list[Run], key: str, known: list[Run]) -> None:
    for run in runs:
        later = [other for other in known if other.id > run.id]
        with st.container(border=True, gap="xsmall"), showing_errors():
            _run_row(run, next(ref for ref in run.versions if parse_reference(ref).key == key), later)


def _run_row(run: Run, ref: str, later: list[Run]) -> None:
    errors = commonest_errors(store(), run.id) if run.errors else []
    facts = f"Run {run.id} · {', '.join(run.versions)} · {run.created_at:%Y-%m-%d %H:%M} UTC"
    with list_row(f"{_badge(run)} {plain(describe_progress(run))}", plain(facts)):
        if errors:
            link("results", "See errors", ResultFilter(classifier=ref, outcomes=["error"]).as_query())
        if run.answered:
            wanted = ResultFilter(classifier=ref, **run.request.traces.model_dump())
            link("results", "See results", wanted.as_query())
        heirs = [other.id for other in later if other.covers(run.request, run.versions)]
        if run.resumable and heirs:
            st.caption(f"Continued in run {min(heirs)}", width="content")
        else:
            _action(run, f"run_{run.id}", has_errors=bool(errors))
    if run.status == "running":
        st.progress(min(run.done / run.total, 1.0) if run.total else 0.0)
    if run.waiting:
        st.caption(plain(run.waiting))
    if run.message and run.status == "failed" and not later:
        st.error(message(run.message), icon=":material/error:")
    elif run.message:
        st.caption(message(run.message))
    for error, count in errors:
        if error not in (run.message or ""):
            st.caption(plain(f"{counted(count, 'trace')}: {error}"))
    # Stability belongs to the version, so only its latest run of several trials shows it.
    repeated_since = any(ref in other.versions and other.request.trials > 1 for other in later)
    if run.request.trials > 1 and run.status != "running" and not repeated_since:
        figure = stability(store(), find_version(store(), ref).id)
        if figure.traces:
            st.caption(describe_stability(figure))
    for note in run.notes:
        st.warning(plain(note), icon=":material/warning:")


def _badge(run: Run) -> str:
    if run.cancelling:
        return ":orange-badge[Stopping]"
    if run.waiting:
        return ":orange-badge[Waiting]"
    if run.errors and run.status in ("running", "finished"):
        return f":orange-badge[{run.status.capitalize()} with errors]"
    return _BADGES[run.status]


def _action(run: Run, widget: str, has_errors: bool) -> None:
    if run.status == "running":
        label, outcome = (
            ("Stop now", "Leaves the calls under way. They may be billed, and are asked again if you resume.")
            if run.cancelling
            else ("Cancel", "Sends no more. The calls under way finish and are kept.")
        )

        def cancel() -> None:
            actions.runs.cancel_run(caller(), run.id)

        st.button(
            label,
            key=f"{widget}_{label}",
            icon=":material/stop:",
            on_click=cancel,
            **needs(Permission.EDIT, outcome),
        )
    elif run.resumable or has_errors:
        label = "Resume" if run.resumable else "Retry failures"
        if st.button(label, key=f"{widget}_resume", icon=":material/replay:", **needs(Permission.EDIT)):
            _resume(run, only_failed=not run.resumable)


@st.dialog("Go on with this run?")
def _resume(run: Run, only_failed: bool) -> None:
    with showing_errors():
        estimate = actions.runs.estimate_resume(caller(), run.id, only_failed=only_failed)
        if not estimate.traces:
            st.markdown(plain(estimate.summary))
            return
        cost = "not known" if estimate.cost is None else dollars(estimate.cost)
        traces = counted(estimate.traces, "trace")
        st.markdown(
            plain(f"This asks {', '.join(estimate.versions)} about {traces}. Estimated cost: {cost}.")
        )
        for warning in estimate.warnings:
            st.warning(plain(warning), icon=":material/warning:")
        if st.button(f"Classify {traces}", type="primary", icon=":material/play_arrow:"):
            actions.runs.resume_run(caller(), run.id, only_failed=only_failed)
            st.rerun()
