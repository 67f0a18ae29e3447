"""A calibration's charts, for the page and the report. They hold only numbers, and suit either theme."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from closecall.model.classifiers import ACCENT, NEUTRAL, WARNING
from closecall.model.floors import ReliabilityBin
from closecall.model.results import HISTOGRAM_BINS
from closecall.model.values import counted, exact_percent, percent
from closecall.stats.floors import GRID
from closecall.stats.intervals import LEVEL, lower_bound, upper_bound, wilson
from closecall.workflows.floors.calibration_data import FloorCurves
from closecall.workflows.floors.wording import rate_with_interval, wrong_with_bound

_BAND = "rgba(59, 111, 224, 0.2)"
_FAINT = "rgba(154, 161, 174, 0.3)"
_GUIDE = {"color": NEUTRAL, "width": 1.5, "dash": "dash"}
_FLOOR = {"name": "Floor", "showlegend": True}  # Each chart's first shape, which the slider moves.
_FRAME: dict[str, Any] = {
    "margin": {"l": 0, "r": 8, "t": 30, "b": 0},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    "height": 300,
}


def error_against_coverage(curves: FloorCurves, step: int | None, target: float | None) -> go.Figure:
    """A point's `customdata` is its floor in hundredths."""
    results, labelled, wrong = (curve.tolist() for curve in curves.by_own_prefix)
    # Of floors that keep the same results, the highest stands for them all.
    steps = [s for s in range(len(GRID)) if labelled[s] and (s == 100 or results[s] > results[s + 1])]
    coverage = [results[s] / curves.population for s in steps]
    errors = [wrong[s] / labelled[s] for s in steps]
    lows = [lower_bound(wrong[s], labelled[s], LEVEL) for s in steps]
    highs = [upper_bound(wrong[s], labelled[s], LEVEL) for s in steps]
    figure = go.Figure(layout=_FRAME)
    figure.add_scatter(
        x=coverage + coverage[::-1],
        y=highs + lows[::-1],
        name="Likely range",
        mode="lines",
        line={"width": 0},
        fill="toself",
        fillcolor=_BAND,
        hoverinfo="skip",
        legendrank=2,
    )
    figure.add_scatter(
        x=coverage,
        y=errors,
        name="Wrong",
        mode="lines+markers",
        line={"color": ACCENT, "width": 2},
        marker={"size": 4},
        customdata=[[s] for s in steps],
        hovertext=[
            f"Floor {GRID[s]:g} accepts {percent(share)}<br>Wrong: {wrong_with_bound(wrong[s], labelled[s])}"
            for s, share in zip(steps, coverage, strict=True)
        ],
        hoverinfo="text",
        legendrank=1,
    )
    if target is not None:
        name = f"Target {exact_percent(target)}"
        figure.add_scatter(x=[0, 1], y=[target] * 2, name=name, mode="lines", line=_GUIDE, hoverinfo="skip")
    if step is not None:
        dot = {"x0": -6, "x1": 6, "y0": -6, "y1": 6, "xsizemode": "pixel", "ysizemode": "pixel"}
        style = {"type": "circle", "fillcolor": WARNING, "line": {"width": 0}}
        figure.add_shape(_FLOOR | dot | style | place_on_curve(curves, step))
    # The band is widest where almost nothing is kept, and must not flatten the rest.
    top = 1.15 * max(*highs[:1], *errors, 1.5 * (target or 0), 0.01)
    return figure.update_layout(
        xaxis={"title": "Results accepted", "tickformat": ".0%", "range": [0, 1.02]},
        yaxis={"title": "Wrong if accepted", "tickformat": "~%", "range": [0, min(top, 1.02)]},
    )


def place_on_curve(curves: FloorCurves, step: int) -> dict[str, float]:
    """Out of sight, if nothing that the floor keeps has a label."""
    results, labelled, wrong = (int(curve[step]) for curve in curves.by_own_prefix)
    return {
        "xanchor": results / curves.population,
        "yanchor": wrong / labelled if labelled else -1,
    }


def place_on_scale(step: int) -> dict[str, float]:
    return dict.fromkeys(("x0", "x1"), float(GRID[step]))


def right_against_wrong(curves: FloorCurves, step: int | None) -> go.Figure:
    """Each group's own spread, so that a few wrong answers show. `customdata` is the bin and the group."""
    results, labelled, wrong = curves.by_common_prefix
    groups = [("Right", labelled - wrong, ACCENT), ("Wrong", wrong, WARNING)]
    figure = go.Figure(layout=_FRAME)
    width = 1 / HISTOGRAM_BINS
    for name, kept, color in groups if labelled[0] else [("All", results, ACCENT)]:
        counts = -np.diff(np.append(kept[: -1 : 100 // HISTOGRAM_BINS], 0))
        figure.add_bar(
            x=[(place + 0.5) * width for place in range(HISTOGRAM_BINS)],
            y=(counts / max(kept[0], 1)).tolist(),
            name=f"{name} ({kept[0]:,})",
            marker={"color": color},
            customdata=[[place, name.lower()] for place in range(HISTOGRAM_BINS)],
            hovertext=[
                f"{name}: {count:,} from {place * width:.2f} to {(place + 1) * width:.2f}"
                for place, count in enumerate(counts.tolist())
            ],
            hoverinfo="text",
            showlegend=True,
        )
    if step is not None:
        line = {"type": "line", "y0": 0, "y1": 1, "yref": "paper", "line": _GUIDE}
        figure.add_shape(_FLOOR | line | place_on_scale(step))
    scale = "Probability of the answer given" if curves.data.version.kind == "noul" else "Confidence"
    return figure.update_layout(
        barmode="group",
        bargap=0.15,
        xaxis={"title": scale, "range": [-0.005, 1.005]},
        yaxis={
            "title": "Share of right, or of wrong" if labelled[0] else "Share of results",
            "tickformat": ".0%",
        },
    )


def reliability_diagram(bins: list[ReliabilityBin], scale: str | None) -> go.Figure:
    """Claim against record, over a strip of counts. `customdata` is the bin, of ten."""
    accuracy = np.array([part.right / part.labelled for part in bins])
    lows, highs = np.array([wilson(part.right, part.labelled) for part in bins]).reshape(-1, 2).T
    shared = {
        "customdata": [[round(part.low * 10)] for part in bins],
        "hovertext": [
            f"{counted(part.labelled, 'result')} claiming {percent(part.mean_probability)} on average<br>"
            f"Right: {rate_with_interval(part.right, part.labelled)}"
            for part in bins
        ],
        "hoverinfo": "text",
    }
    figure = go.Figure(layout=_FRAME | {"height": 380})
    figure.add_scatter(
        x=[part.mean_probability for part in bins],
        y=accuracy.tolist(),
        name="Right, with its likely range",
        mode="lines+markers",
        line={"color": ACCENT, "width": 2},
        marker={"size": 8},
        error_y={
            "array": (highs - accuracy).tolist(),
            "arrayminus": (accuracy - lows).tolist(),
            "thickness": 1,
            "width": 0,
        },
        **shared,
    )
    figure.add_scatter(x=[0, 1], y=[0, 1], name="Perfect", mode="lines", line=_GUIDE, hoverinfo="skip")
    figure.add_bar(
        x=[(part.low + part.high) / 2 for part in bins],
        y=[part.labelled for part in bins],
        text=[f"{part.labelled:,}" for part in bins],
        textposition="outside",
        cliponaxis=False,
        width=0.09,
        marker={"color": _FAINT},
        yaxis="y2",
        showlegend=False,
        **shared,
    )
    claim = "Confidence" if scale == "confidence" else "Probability of the chosen label"
    return figure.update_layout(
        xaxis={"title": claim, "range": [0, 1.02], "anchor": "y2", "dtick": 0.1},
        yaxis={"title": "Right", "tickformat": ".0%", "range": [-0.03, 1.03], "domain": [0.27, 1]},
        yaxis2={"title": "Count", "domain": [0, 0.14], "showticklabels": False, "showgrid": False},
    )
