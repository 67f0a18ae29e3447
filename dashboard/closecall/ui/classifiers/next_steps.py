"""After an edit is saved: run it, label fresh traces, compare, and ship."""

import streamlit as st

from closecall import actions
from closecall.model.classifiers import Version
from closecall.model.samples import Scope
from closecall.model.values import counted
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import sample_button
from closecall.ui.shared.session import caller
from closecall.ui.shared.text import plain


def show(versions: list[Version]) -> None:
    """Lead from the version saved last to production, if it is an edit of one that has results."""
    in_order = sorted(versions, key=lambda one: one.last_saved)
    answered = [one for one in in_order[:-1] if one.results]
    if not answered or (new := in_order[-1]).in_production or new.definition is None:
        return
    old = next((one for one in answered if one.in_production), answered[-1])
    found = actions.compare.compare(caller(), old.ref, new.ref) if new.results else None
    is_run = found is not None and found.paired > 0
    is_labelled = found is not None and found.labels_used > 0
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**Is v{new.number} better than v{old.number}?**", width="stretch")
            if is_run:
                st.caption(f":material/check: 1. Ran on {counted(new.results, 'trace')}", width="content")
            elif st.query_params.get("tab") == "run":
                st.markdown("**1. Run it, below**", width="content")
            else:
                link(
                    "classifiers", "1. Run it", {"classifier": new.key, "tab": "run"}, ":material/play_arrow:"
                )
            if found and (found.labels_needed or found.open_sample):
                under_way = found.open_sample.id if found.open_sample else None
                sample_button(
                    "2. Label fresh traces", Scope(), under_way, classifier=old.ref, against=new.ref
                )
            else:
                st.caption(":material/check: " * is_labelled + "2. Label fresh traces", width="content")
            if is_run:
                link(
                    "compare",
                    "3. Compare",
                    {"classifier": old.ref, "other": new.ref},
                    ":material/compare_arrows:",
                )
                link("calibrate", "4. Ship it with a floor", {"classifier": new.ref}, ":material/tune:")
            else:
                st.caption("3. Compare", width="content")
                st.caption("4. Ship it with a floor", width="content")
        if found and is_run:
            st.caption(plain(found.verdict))
