"""The dialog that maps one classifier's labels onto the other's."""

from collections import Counter

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.compare import Comparison
from closecall.model.display import shorten
from closecall.store.classifiers.labels import question_labels
from closecall.ui.compare.traces import forget_selection
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.workflows.compare.label_maps import replace_label_map

_SUGGESTED = 6


@st.dialog("Map labels", width="medium")
def edit_label_map(found: Comparison, a: Version, b: Version) -> None:
    st.caption(
        "A mapped label is read as the other on both sides and in the gold labels. This applies only when "
        "these two classifiers are compared, and changes no stored result."
    )
    labels = list(
        dict.fromkeys([*question_labels(store(), a.question), *question_labels(store(), b.question)])
    )
    chosen = st.multiselect(
        "Labels to map",
        labels,
        placeholder="Choose a label that means the same as another",
        default=list(found.mapping) or _unshared(found, a, b),
    )
    mapping = {}
    with st.grid(2):
        for label in chosen:
            targets = _targets(label, labels, found)
            current = found.mapping.get(label)
            target = st.selectbox(
                f"Read {plain(shorten(label))} as",
                targets,
                index=targets.index(current) if current in targets else None,
                placeholder="Itself",
                key=f"read_as_{label}",
            )
            if target is not None:
                mapping[label] = target
    if st.button("Save", type="primary"):
        with showing_errors():
            replace_label_map(store(), a, b, mapping)
            forget_selection()
            st.rerun()


def _unshared(found: Comparison, a: Version, b: Version) -> list[str]:
    """The commonest labels that only one side has, from the side that has more of them."""
    extra = max(set(b.labels) - set(a.labels), set(a.labels) - set(b.labels), key=len)
    given = [label for cell in found.confusion for label in (cell.a, cell.b) if label and label in extra]
    return list(dict.fromkeys(given))[:_SUGGESTED]


def _targets(label: str, labels: list[str], found: Comparison) -> list[str]:
    """What the other side said most often on the same traces comes first."""
    together: Counter[str | None] = Counter()
    for cell in found.confusion:
        if label in (cell.a, cell.b):
            together[cell.b if cell.a == label else cell.a] += cell.traces
    return sorted((other for other in labels if other != label), key=lambda other: -together[other])
