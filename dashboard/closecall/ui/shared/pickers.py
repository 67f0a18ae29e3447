"""Choosing the classifier, version and dataset that a page is about."""

from collections.abc import Callable

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.references import parse_reference
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.store.data.traces import dataset_names
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code
from closecall.ui.shared.url_state import remember, synced


def versions_with_results() -> list[Version]:
    return [version for version in list_versions(store()) if version.results]


def pick_version(
    versions: list[Version],
    name: str = "classifier",
    label: str = "Classifier",
    default: str | None = None,
    on_change: Callable[[], None] | None = None,
) -> Version:
    """Reads KEY or KEY@2 from the URL parameter `name`. The main choice follows the user between pages."""
    newest = {version.key: version for version in default_versions(versions)}
    known = {version.ref: version for version in versions} | newest
    asked = st.query_params.get(name)
    if asked is not None and asked not in known:
        st.toast(f"{code(asked)} has no results, so another classifier is shown.")
    last = st.session_state.get("last_classifier") if name == "classifier" else None
    ref = next((ref for ref in (asked, default, last) if ref in known), versions[0].key)
    chosen = known[ref]
    if name == "classifier":
        st.session_state["last_classifier"] = ref
    if asked != ref:
        remember(**{name: ref})

    def choose(picked: str) -> None:
        remember(**{name: picked})
        if on_change:
            on_change()

    st.selectbox(label, list(newest), width=220, **synced(name, chosen.key, choose))
    siblings = {version.ref: version for version in reversed(versions) if version.key == chosen.key}
    # The other side may be its only sibling.
    if len(siblings) > 1 or (name != "classifier" and parse_reference(ref).is_pinned):
        st.selectbox(
            "Version",
            list(siblings),
            format_func=lambda sibling: f"v{siblings[sibling].number}",
            width=90,
            **synced(f"{name}_version", chosen.ref, choose),
        )
    return chosen


def pick_dataset() -> str | None:
    """None means all. The picker is drawn only when there is a choice."""
    names = dataset_names(store())
    chosen = st.query_params.get("dataset")
    if chosen is not None and chosen not in names:
        remember(dataset=(chosen := None))
    if len(names) > 1:
        st.selectbox("Dataset", names, index=None, placeholder="All", width=170, **synced("dataset", chosen))
    return chosen
