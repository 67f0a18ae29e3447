"""The random sample on the Review page: drawing one, choosing one, and labelling it blind."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall.model.catalog import Version
from closecall.model.numbers import counted
from closecall.model.samples import MAX_SAMPLE_SIZE, Sample
from closecall.store.classifiers.catalog import find_version
from closecall.store.samples import list_samples, sample_is_untouched
from closecall.ui.review.desk import Onward, show_desk
from closecall.ui.review.queues import include_labelled, scope
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.session import store
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.review.dealing import sample_queue
from closecall.workflows.samples.sampling import DEFAULT_SAMPLE_SIZE, discard_sample, draw_random_sample

_BLIND = "The model’s answer is hidden, so that it cannot sway you."
_WHY = (
    "Accuracy and floors are estimated from traces drawn at random and labelled without seeing the model’s "
    "answer. The size is fixed once drawn. Calibrate suggests one for your target."
)
_FURTHER = (
    "Each further round on one version is tested more strictly, so one large sample beats several small."
)


def show_sample(
    controls: DeltaGenerator, version: Version, dataset: str | None, asked: Sample | None
) -> None:
    samples = list_samples(store(), (asked or version).question)
    sample = asked or _likeliest(samples, version, dataset)
    if sample is None:
        with empty_state("casino", "Draw a random sample", _WHY):
            _draw_form(version, dataset)
        return
    remember(sample=sample.id)
    names = {listed.id: _name(listed) for listed in reversed(samples)}
    controls.selectbox(
        "Sample",
        list(names),
        format_func=names.__getitem__,
        label_visibility="collapsed",
        width=290,
        **synced("sample", sample.id),
    )
    with controls.popover("New sample", key=f"new_sample_{sample.id}"):
        st.caption(_FURTHER, width=300)
        _draw_form(version, dataset)
        if sample_is_untouched(store(), sample.id) and st.button(
            "Discard the current sample", type="tertiary"
        ):
            discard_sample(store(), sample.id)
            remember(sample=None, queue="sample")
            st.rerun()
    drawn_for = find_version(store(), sample.classifier)
    if sample.other is None:
        calibrated = version if version.question == sample.question else drawn_for
        onward = Onward("Choose a floor", "calibrate", scope(calibrated, sample.dataset))
    else:
        onward = Onward(
            "See the verdict", "compare", {"other": sample.other, **scope(drawn_for, sample.dataset)}
        )
    finished = f"Each of its {counted(sample.size, 'trace')} has a label that was given blind."
    queue = sample_queue(sample, include_labelled(controls))
    show_desk(queue, drawn_for, empty="", finished=finished, hint=_BLIND, onward=onward)


def _likeliest(samples: list[Sample], version: Version, dataset: str | None) -> Sample | None:
    """The unfinished sample, and this version's own before another's."""
    fitting = [s for s in samples if s.representative and dataset in (None, s.dataset)]
    wanted = [s for s in fitting if s.version == version.id or not s.complete]
    return max(wanted, key=lambda s: (not s.complete, s.version == version.id, s.id), default=None)


def _name(sample: Sample) -> str:
    if sample.other:
        return f"{sample.size:,} where {sample.classifier} and {sample.other} differ, round {sample.round}"
    place = f" in {sample.dataset}" if sample.dataset else ""
    return f"{sample.size:,} of {sample.classifier}{place}, round {sample.round}"


def _draw_form(version: Version, dataset: str | None) -> None:
    with st.form("draw_sample", border=False, width=300), showing_errors():
        row = st.container(horizontal=True, vertical_alignment="bottom")
        size = row.number_input("Traces", 1, MAX_SAMPLE_SIZE, DEFAULT_SAMPLE_SIZE, step=50)
        if row.form_submit_button("Draw sample", type="primary"):
            remember(sample=draw_random_sample(store(), version, size, dataset).id)
            st.rerun()
