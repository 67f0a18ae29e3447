"""Choosing the classifier, version and dataset that a page is about."""

from collections.abc import Callable

import streamlit as st

from closecall.model.base import shorten
from closecall.model.classifiers import Version, parse_reference
from closecall.model.samples import Scope
from closecall.model.values import parse_moment
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.store.data.traces import dataset_names
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.url_state import METADATA, remember, synced

_PERIODS = {"24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", "90d": "Last 90 days"}


def versions_with_results() -> list[Version]:
    return [version for version in list_versions(store()) if version.results]


def pick_version(
    versions: list[Version],
    name: str = "classifier",
    label: str = "Classifier",
    default: str | None = None,
    on_change: Callable[[], None] | None = None,
    follows_production: bool = False,
) -> Version:
    """Read KEY or KEY@2 from the URL parameter `name`. The main classifier follows the user between pages.

    A bare key means the version last saved or, with `follows_production`, the one in production.
    """
    newest = {version.key: version for version in default_versions(versions)}
    if follows_production:
        newest |= {version.key: version for version in versions if version.in_production}
    known = {version.ref: version for version in versions} | newest
    asked = st.query_params.get(name)
    if asked is not None and asked not in known:
        st.toast(f"{code(asked)} has no results, so another classifier is shown.")
    last = st.session_state.get("last_classifier") if name == "classifier" else None
    ref = next((ref for ref in (asked, default, last) if ref in known), versions[0].key)
    chosen = known[ref]
    if name == "classifier":
        # Without its version, so that no other page opens on an old one by accident.
        st.session_state["last_classifier"] = chosen.key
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
            format_func=lambda sibling: version_name(siblings[sibling]),
            width=170 if chosen.classifier.floor else 90,
            **synced(f"{name}_version", chosen.ref, choose),
        )
    return chosen


def version_name(version: Version) -> str:
    return f"v{version.number}" + ", in production" * version.in_production


def pick_dataset() -> str | None:
    """None means all. The picker is drawn only when there is a choice."""
    names = dataset_names(store())
    chosen = st.query_params.get("dataset")
    if chosen is not None and chosen not in names:
        remember(dataset=(chosen := None))
    if len(names) > 1:
        st.selectbox("Dataset", names, index=None, placeholder="All", width=170, **synced("dataset", chosen))
    return chosen


def pick_scope(on_change: Callable[[], None] | None = None) -> Scope:
    """A dataset and a recent period. A link may also bring exact times and metadata, which can only be cleared."""
    dataset = pick_dataset()
    linked = {name: st.query_params[name] for name in ("since", "until") if name in st.query_params}
    metadata = {
        name.removeprefix(METADATA): value
        for name, value in st.query_params.items()
        if name.startswith(METADATA)
    }
    if linked or metadata:
        words = [f"{name} {value[:10]}" for name, value in linked.items()] + [
            f"{k} = {v}" for k, v in metadata.items()
        ]
        cleared = dict.fromkeys([*linked, *(METADATA + key for key in metadata)])
        st.button(
            plain(shorten(", ".join(words))),
            icon=":material/close:",
            help="Clear this filter.",
            on_click=lambda: remember(**cleared),
        )
    if linked:
        return Scope.parse({"dataset": dataset, "metadata": metadata, **linked})
    period = asked if (asked := st.query_params.get("period")) in _PERIODS else "all"

    def choose(picked: str) -> None:
        remember(period=picked != "all" and picked)
        if on_change:
            on_change()

    st.selectbox(
        "Period",
        ["all", *_PERIODS],
        format_func=lambda name: _PERIODS.get(name, "All time"),
        width=150,
        **synced("period", period, choose),
    )
    # Whole minutes keep a chart the same between drawing it and hearing its click.
    since = parse_moment(period).replace(second=0, microsecond=0) if period in _PERIODS else None
    return Scope(dataset=dataset, since=since, metadata=metadata)
