"""Review: what is the truth here?"""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall import actions
from closecall.model.classifiers import Version
from closecall.model.errors import NotFoundError
from closecall.model.samples import Sample
from closecall.store.review.queues import count_conflicts
from closecall.ui.review.history import show_agreement, show_history
from closecall.ui.review.queues import (
    show_conflicts,
    show_decisions,
    show_disagreements,
    show_filtered,
    show_low_confidence,
)
from closecall.ui.review.sample import show_sample
from closecall.ui.review.team import show_scorecards
from closecall.ui.shared.errors import error_markdown
from closecall.ui.shared.layout import header, no_results_yet
from closecall.ui.shared.pages import link
from closecall.ui.shared.pickers import pick_dataset, pick_version, versions_with_results
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.url_state import remember, synced, whole_number
from closecall.workflows.improve.measuring import should_learn_again

_VIEWS = {
    "decisions": "From production",
    "low_confidence": "Low confidence",
    "sample": "Samples",
    "disagreements": "Disagreements",
    "filtered": "Filtered",
    "conflicts": "Conflicts",
    "agreement": "Reviewers",
    "history": "History",
}


def show() -> None:
    versions = versions_with_results()
    sample = _sample_in_url()
    with header("Review", "What is the truth here?"):
        if versions and not (sample and sample.classifier is None):
            default = sample.classifier if sample else None
            version = pick_version(
                versions, default=default, follows_production=True, on_change=lambda: remember(sample=None)
            )
            dataset = pick_dataset()
    if sample and (sample.classifier is None or not versions):
        show_sample(st.container(horizontal=True, vertical_alignment="center"), None, sample.dataset, sample)
        return
    if not versions:
        no_results_yet("Here you label the traces that a classifier was unsure of.")
        return

    if should_learn_again(store(), version.ref):
        advice = "Your labels have grown by half since it last learned from them. Learn again"
        link("improve", advice, {"classifier": version.ref}, ":material/trending_up:")
    controls = st.container(horizontal=True, vertical_alignment="center")
    view = _pick_view(controls, version, dataset, sample)
    if view == "sample":
        show_sample(controls, version, dataset, sample)
    elif view == "decisions":
        show_decisions(controls, version, dataset)
    elif view == "disagreements":
        show_disagreements(controls, version, dataset, versions)
    elif view == "filtered":
        show_filtered(controls, version)
    elif view == "conflicts":
        show_conflicts(version, dataset)
    elif view == "agreement":
        show_scorecards(version.key)
        show_agreement(version.question, dataset)
    elif view == "history":
        show_history(controls, version, dataset)
    else:
        show_low_confidence(controls, version, dataset)


def _sample_in_url() -> Sample | None:
    if "sample" not in st.query_params:
        return None
    try:
        return actions.samples.get_sample(caller(), whole_number("sample", 0))
    except NotFoundError as error:
        st.toast(error_markdown(error))
        remember(sample=None, queue="sample")
        return None


def _pick_view(controls: DeltaGenerator, version: Version, dataset: str | None, sample: Sample | None) -> str:
    asked = "sample" if sample else st.query_params.get("queue", "")
    names = dict(_VIEWS)
    if waiting := actions.review.queue(caller(), version.key, dataset=dataset, limit=1).waiting:
        names["decisions"] += f" :orange-badge[{waiting:,}]"
        if asked not in _VIEWS:  # In the URL, so that the page stays on this queue once it is empty.
            remember(queue=(asked := "decisions"))
    elif asked != "decisions":
        del names["decisions"]
    view = asked if asked in _VIEWS else "low_confidence"
    if version.kind == "noul":
        names["low_confidence"] = "Nearest to 0.5"
    if conflicts := count_conflicts(store(), version.question, dataset):
        names["conflicts"] += f" :orange-badge[{conflicts:,}]"
    controls.segmented_control(
        "Queue",
        list(names),
        format_func=names.__getitem__,
        required=True,
        label_visibility="collapsed",
        **synced("queue", view, lambda picked: remember(queue=picked, sample=None, include_labelled=None)),
    )
    controls.space("stretch")
    return view
