"""How every Plotly chart is framed and clicked."""

from typing import Any

import streamlit as st


def show_chart(figure: Any, key: str, alt: str, height: int = 260, clickable: bool = False) -> Any:
    """Returns the `customdata` of a point that was just clicked, else None. Then rerun or change page.

    A trace that takes clicks needs a `hovertext` for each point, which the keyboard shows and reads out.
    """
    if figure.layout.margin.t is None:
        figure.update_layout(margin={"l": 0, "r": 8, "t": 12, "b": 0})
    figure.update_layout(height=height, dragmode=False, clickmode="event+select" if clickable else "none")
    figure.update_xaxes(fixedrange=True, automargin=True)
    figure.update_yaxes(fixedrange=True, automargin=True)
    config = {"displayModeBar": False}
    if not clickable:
        st.plotly_chart(figure, key=key, height=height, config=config, alt=alt)
        return None
    figure.update_layout(meta={"clicks": key})  # By this, chart_keys.js knows the chart.
    # A new key after each click clears the selection, so that the same point can be clicked again.
    clicks = st.session_state.get(f"{key}_clicks", 0)
    event = st.plotly_chart(
        figure,
        key=f"{key}_{clicks}",
        height=height,
        config=config,
        alt=alt,
        on_select="rerun",
        selection_mode="points",
    )
    if not (points := event["selection"]["points"]):
        return None
    st.session_state[f"{key}_clicks"] = clicks + 1
    return points[0].get("customdata")
