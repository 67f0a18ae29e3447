"""The queues whose traces are chosen on purpose. Each puts its own settings in the row of `controls`."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall.model.classifiers import Version
from closecall.model.review import Queue
from closecall.ui.review.desk import Onward, show_desk
from closecall.ui.shared.pages import link
from closecall.ui.shared.url_state import filter_from_url, remember, synced
from closecall.workflows.compare.comparing import natural_rival

_TARGETED = (
    "You saw the model’s answer on these traces, so their labels cannot measure accuracy or prove a floor. "
    "For that, label a random sample."
)


def show_decisions(controls: DeltaGenerator, version: Version, dataset: str | None) -> None:
    queue = Queue(
        kind="decisions", classifier=version.ref, dataset=dataset, include_labelled=include_labelled(controls)
    )
    empty = f"When an application asks {version.key} to decide and is told to review, the trace waits here."
    finished = "The application can now read these labels from the feed of reviews."
    show_desk(queue, version, empty=empty, finished=finished)


def show_low_confidence(controls: DeltaGenerator, version: Version, dataset: str | None) -> None:
    queue = Queue(
        kind="low_confidence",
        classifier=version.ref,
        dataset=dataset,
        include_labelled=include_labelled(controls),
    )
    empty = (
        f"No answer of {version.ref} has low confidence. To see how often it is right, label a random sample."
    )
    show_desk(queue, version, empty=empty, finished=_TARGETED, onward=_to_sample(version, dataset))


def show_disagreements(
    controls: DeltaGenerator, version: Version, dataset: str | None, versions: list[Version]
) -> None:
    others = [other for other in versions if other.id != version.id]
    known = {other.key: other.ref for other in others} | {other.ref: other.ref for other in others}
    other = known.get(st.query_params.get("other", ""), natural_rival(version, others).ref)
    controls.selectbox(
        "Against",
        [other.ref for other in others],
        format_func=lambda ref: f"against {ref}",
        label_visibility="collapsed",
        width=240,
        **synced("other", other),
    )
    queue = Queue(
        kind="disagreements",
        classifier=version.ref,
        other=other,
        dataset=dataset,
        include_labelled=include_labelled(controls),
    )
    empty = f"{version.ref} and {other} differ on no trace that both answered."
    onward = Onward("Compare the two", "compare", {"other": other, **scope(version, dataset)})
    show_desk(queue, version, empty=empty, finished=_TARGETED, onward=onward)


def show_filtered(controls: DeltaGenerator, version: Version) -> None:
    wanted = filter_from_url()
    narrowed = wanted.model_dump(exclude_defaults=True, exclude={"classifier", "dataset"})
    with controls:
        text = "Change the filter" if narrowed else "No filter yet: set one on Results"
        link("results", text, wanted.as_query(), ":material/filter_list:")
    # Someone who asks for one trace, or for the wrong answers, means to look at their labels.
    about_labels = bool(wanted.trace_id or wanted.gold_label or wanted.gold in ("right", "wrong"))
    queue = Queue(
        kind="filtered",
        classifier=version.ref,
        filter=wanted,
        include_labelled=include_labelled(controls, default=about_labels),
    )
    onward = Onward("Back to the results", "results", wanted.as_query())
    show_desk(queue, version, empty="No result matches the filter.", finished=_TARGETED, onward=onward)


def show_conflicts(version: Version, dataset: str | None) -> None:
    show_desk(
        Queue(kind="conflicts", classifier=version.ref, dataset=dataset),
        version,
        empty="When reviewers give a trace different labels, it waits here to be settled.",
        finished="The labels that you chose are now the gold labels. The earlier ones stay under History.",
        hint="Reviewers differ on this trace. The label that you choose settles it.",
        onward=_to_sample(version, dataset),
    )


def include_labelled(controls: DeltaGenerator, default: bool = False) -> bool:
    chosen = {"true": True, "false": False}.get(st.query_params.get("include_labelled", ""), default)
    controls.toggle(
        "Include labelled",
        help="Also show traces that have a label, to correct it or to give a second opinion.",
        **synced("include_labelled", chosen, lambda on: remember(include_labelled="true" if on else "false")),
    )
    return chosen


def scope(version: Version, dataset: str | None) -> dict[str, str]:
    return {"classifier": version.ref} | ({} if dataset is None else {"dataset": dataset})


def _to_sample(version: Version, dataset: str | None) -> Onward:
    return Onward("Go to the random samples", "review", {"queue": "sample", **scope(version, dataset)})
