"""Each label's true share, beside the classifier's own."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from closecall.model.classifiers import NEUTRAL
from closecall.model.monitoring import LabelRate
from closecall.model.values import percent
from closecall.reports.page import chart_text


def rates_chart(rates: Sequence[LabelRate], classifier: str, palette: Mapping[str, str]) -> Any:
    """A pale bar for what the classifier says. With a sample, a solid one for the truth, with its interval."""
    estimated = [
        (rate, rate.estimate, rate.interval) for rate in rates if rate.estimate is not None and rate.interval
    ]
    says, colors = f"{chart_text(classifier)} says", [palette.get(rate.label, NEUTRAL) for rate in rates]
    shared = {
        "orientation": "h",
        "y": list(range(len(rates))),
        "hovertext": [_hover(rate, says) for rate in rates],
        "hovertemplate": "%{hovertext}<extra></extra>",
        "customdata": [[rate.label] for rate in rates],
        "showlegend": False,
    }
    chart = go.Figure()
    if estimated:
        chart.add_bar(
            **shared,
            x=[share for _, share, _ in estimated],
            width=0.42,
            offset=-0.36,
            marker={"color": colors, "cornerradius": 2},
            error_x={
                "array": [high - share for _, share, (_, high) in estimated],
                "arrayminus": [share - low for _, share, (low, _) in estimated],
                "color": NEUTRAL,
                "thickness": 1.5,
                "width": 3,
            },
        )
    chart.add_bar(
        **shared,
        x=[rate.shown for rate in rates],
        width=0.22 if estimated else 0.55,
        offset=0.11 if estimated else -0.275,
        marker={"color": colors, "opacity": 0.4, "cornerradius": 2},
    )
    for name, opacity in [*([("True rate, with its likely range", 1)] if estimated else []), (says, 0.4)]:
        chart.add_bar(x=[None], y=[None], name=name, marker_color=NEUTRAL, opacity=opacity)
    ends = [max(rate.shown, rate.interval[1] if rate.interval else 0) for rate in rates]
    # The figures are the ticks of a second axis, which makes room for them on a screen of any width.
    figures = [(row - 0.19, f"<b>{percent(share)}</b> true") for row, (_, share, _) in enumerate(estimated)]
    figures += [
        (row + 0.23 * bool(estimated), f"{percent(rate.shown)} said") for row, rate in enumerate(rates)
    ]
    rows = {"range": [len(rates) - 0.5, -0.5], "showgrid": False, "zeroline": False, "automargin": True}
    chart.add_scatter(x=[None], y=[None], yaxis="y2", hoverinfo="skip", showlegend=False)
    chart.update_layout(
        barmode="overlay",
        showlegend=True,
        legend={
            "orientation": "h",
            "x": 0,
            "y": 1,
            "yanchor": "bottom",
            "itemclick": False,
            "itemdoubleclick": False,
        },
        xaxis={"range": [0, max(ends) * 1.02], "visible": False},
        yaxis=rows
        | {"tickvals": list(range(len(rates))), "ticktext": [chart_text(rate.label) for rate in rates]},
        yaxis2=rows
        | {
            "overlaying": "y",
            "side": "right",
            "tickmode": "array",
            "tickvals": [place for place, _ in figures],
            "ticktext": [text for _, text in figures],
            "tickfont": {"size": 11},
        },
    )
    return chart


def _hover(rate: LabelRate, says: str) -> str:
    lines = [f"<b>{chart_text(rate.label, 60)}</b>"]
    if rate.interval:
        low, high = rate.interval
        lines.append(f"True rate <b>{percent(rate.estimate)}</b>, likely {percent(low)} to {percent(high)}")
    return "<br>".join([*lines, f"{says} {percent(rate.shown)}"])
