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
    "sample": "Random samples",
    "disagreements": "Classifiers disagree",
    "filtered": "From Results",
    "conflicts": "Reviewer conflicts",
    "agreement": "Reviewers",
    "history": "History",
}


def show() -> None:
    versions = versions_with_results()
    sample = _sample_in_url()
    with header(
        "Review",
        "Give each trace its right answer. To prove a floor, label a random sample. The other queues find mistakes.",
    ):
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
        advice = "You have added many labels since this classifier last learned. Improve it again"
        link("improve", advice, {"classifier": version.ref}, ":material/trending_up:")
    controls = st.container(horizontal=True, vertical_alignment="center")
    view = _pick_view(controls, version, dataset, sample, has_rival=len(versions) > 1)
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


def _pick_view(
    controls: DeltaGenerator, version: Version, dataset: str | None, sample: Sample | None, has_rival: bool
) -> str:
    """Offer the queues that apply, and return the chosen one."""
    asked = "sample" if sample else st.query_params.get("queue", "")
    waiting = {
        "decisions": actions.review.queue(caller(), version.key, dataset=dataset, limit=1).waiting,
        "conflicts": count_conflicts(store(), version.question, dataset),
        "filtered": 0,
    }
    if waiting["decisions"] and asked not in _VIEWS:
        remember(queue=(asked := "decisions"))  # So that the page stays on this queue once it is empty.
    names = {
        view: title + (f" :orange-badge[{waiting[view]:,}]" if waiting.get(view) else "")
        for view, title in _VIEWS.items()
        if (view == asked or waiting.get(view, True)) and (has_rival or view != "disagreements")
    }
    view = asked if asked in names else "low_confidence"
    if version.kind == "noul":
        names["low_confidence"] = "Least sure"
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
