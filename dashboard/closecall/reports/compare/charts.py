"""A comparison's charts, for the page and the report. Fills are translucent, to suit either theme."""

import html
import math
from collections import Counter

import plotly.graph_objects as go

from closecall.model.compare import Comparison, Leaderboard, Side
from closecall.model.values import counted, dollars, percent
from closecall.reports.page import chart_text
from closecall.workflows.compare.confusion import Matrix
from closecall.workflows.compare.wording import best_step, points

A_COLOUR = "#4c78e0"
B_COLOUR = "#1fa393"
MOST_LABEL_BARS = 8

_AGREEING = (128, 138, 160)
_DIFFERING = (232, 131, 42)
_GUIDE = "rgba(128, 138, 160, 0.8)"
_MARGIN = {"l": 0, "r": 8, "t": 8, "b": 0}


def matrix_figure(matrix: Matrix, found: Comparison, selected: tuple[int, int] | None = None) -> go.Figure:
    """Each cell has a point whose `customdata` is its row and column, since a heatmap takes no clicks."""
    places = range(len(matrix.groups))
    cells = [(row, column) for row in places for column in places]
    clashes = Counter({cell: count for cell, count in matrix.differing.items() if not matrix.agreeing[cell]})
    matches = Counter({cell: matrix.traces(*cell) for cell in matrix.agreeing})
    figure = go.Figure(
        [_shading(places, matches, _AGREEING, 0.06, 0.4), _shading(places, clashes, _DIFFERING, 0, 0.65)]
    )
    figure.add_scatter(
        x=[column for _, column in cells],
        y=[row for row, _ in cells],
        mode="markers+text",
        marker={"opacity": 0},
        selected={"marker": {"opacity": 0}},
        unselected={"marker": {"opacity": 0}},
        text=[_compact(matrix.traces(*cell)) for cell in cells],
        customdata=cells,
        hovertext=[_cell_hover(matrix, found, *cell) for cell in cells],
        hoverinfo="text",
    )
    if selected:
        row, column = selected
        figure.add_shape(
            type="rect",
            x0=column - 0.5,
            x1=column + 0.5,
            y0=row - 0.5,
            y1=row + 0.5,
            line={"color": A_COLOUR, "width": 2},
        )
    titles = [_tick(group.title) for group in matrix.groups]
    axis = {
        "tickvals": list(places),
        "ticktext": titles,
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }
    ends = [-0.55, len(places) - 0.45]
    slanted = max(map(len, titles)) * len(titles) > 56
    figure.update_layout(
        height=max(340, 30 * len(places) + (130 if slanted else 60)),
        margin=_MARGIN,
        showlegend=False,
        hovermode="closest",
        hoverdistance=-1,
        dragmode=False,
        xaxis=axis
        | {"title": f"{_tick(found.b.name)} said", "range": ends, "tickangle": -40 if slanted else 0},
        yaxis=axis | {"title": f"{_tick(found.a.name)} said", "range": ends[::-1]},
    )
    return figure


def _shading(
    places: range, counts: Counter[tuple[int, int]], rgb: tuple[int, ...], lightest: float, darkest: float
) -> go.Heatmap:
    channels = ", ".join(map(str, rgb))
    return go.Heatmap(
        z=[[math.sqrt(counts[row, column]) for column in places] for row in places],
        zmin=0,
        zmax=math.sqrt(max([4, *counts.values()])),
        colorscale=[[0, f"rgba({channels}, {lightest})"], [1, f"rgba({channels}, {darkest})"]],
        showscale=False,
        hoverinfo="skip",
        xgap=2,
        ygap=2,
    )


def _cell_hover(matrix: Matrix, found: Comparison, row: int, column: int) -> str:
    agreeing, differing = matrix.agreeing[row, column], matrix.differing[row, column]
    lines = [
        f"{found.a.name}: {matrix.groups[row].title[:80]}",
        f"{found.b.name}: {matrix.groups[column].title[:80]}",
        f"{agreeing:,} agree, {differing:,} differ"
        if agreeing and differing
        else counted(agreeing + differing, "trace"),
    ]
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def _compact(count: int) -> str:
    if count < 10_000:
        return f"{count:,}" if count else ""
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def _tick(text: str) -> str:
    return chart_text(text, 24)


def label_change_figure(found: Comparison) -> go.Figure:
    """A point's `customdata` is its place in `found.by_label`, and the side that was right."""
    changes = found.by_label[:MOST_LABEL_BARS]
    places = list(range(len(changes)))
    sides = [
        ("a", found.a, A_COLOUR, -1, [change.only_a_right for change in changes]),
        ("b", found.b, B_COLOUR, 1, [change.only_b_right for change in changes]),
    ]
    figure = go.Figure()
    for key, side, colour, direction, counts in sides:
        figure.add_bar(
            name=f"Only {_tick(side.name)} right",
            orientation="h",
            x=[direction * count for count in counts],
            y=places,
            marker_color=colour,
            width=0.6,
            text=[_compact(count) for count in counts],
            textposition="outside",
            customdata=[(place, key) for place in places],
            hovertext=[
                f"{_tick(change.label)}: only {_tick(side.name)} right on {counted(count, 'trace')}"
                for change, count in zip(changes, counts, strict=True)
            ],
            hoverinfo="text",
        )
    reach = 1.2 * max((max(change.only_a_right, change.only_b_right) for change in changes), default=1)
    figure.update_layout(
        height=26 * len(changes) + 60,
        margin=_MARGIN,
        barmode="overlay",
        dragmode=False,
        legend={"orientation": "h", "x": 0.5, "xanchor": "center", "y": 1, "yanchor": "bottom"},
        xaxis={"range": [-reach, reach], "showticklabels": False, "showgrid": False, "fixedrange": True},
        yaxis={
            "tickvals": places,
            "ticktext": [_tick(change.label) for change in changes],
            "range": [len(changes) - 0.5, -0.5],
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
        },
    )
    figure.add_vline(0, line={"color": _GUIDE, "width": 1})
    return figure


def cascade_figure(found: Comparison, first: Side, second: Side) -> go.Figure:
    """Accuracy where it is known, and otherwise the gain, which needs only the disagreements labelled."""
    start = first.accuracy
    heights = [100 * ((start or 0) + (step.gain or 0)) for step in first.cascade]
    hover = [
        f"Floor {step.floor:.2f}<br>{percent(step.passed_on)} passed on<br>{points(step.gain, signed=True)} points"
        + ("" if step.accuracy is None else f"<br>Accuracy {percent(step.accuracy)}")
        for step in first.cascade
    ]
    colours = (A_COLOUR, B_COLOUR) if first is found.a else (B_COLOUR, A_COLOUR)
    figure = go.Figure()
    figure.add_scatter(
        x=[100 * step.passed_on for step in first.cascade],
        y=heights,
        name="Cascade",
        mode="lines+markers",
        line={"color": f"rgb{_DIFFERING}", "width": 2},
        marker={"size": 4},
        hovertext=hover,
        hoverinfo="text",
    )
    second_gain = (found.difference or 0) * (-1 if first is found.a else 1)
    for side, colour, gain in zip((first, second), colours, (0, second_gain), strict=True):
        figure.add_scatter(
            x=[0, 100],
            y=[100 * ((start or 0) + gain)] * 2,
            name=f"{_tick(side.name)} alone",
            mode="lines",
            line={"color": colour, "width": 1.5, "dash": "dash"},
            hoverinfo="skip",
        )
    if best := best_step(first):
        height = heights[first.cascade.index(best)]
        figure.add_annotation(
            x=100 * best.passed_on, y=height, text=f"floor {best.floor:.2f}", ax=24, ay=26, arrowcolor=_GUIDE
        )
    figure.update_layout(
        height=320,
        margin=_MARGIN,
        dragmode=False,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        xaxis={
            "title": f"Traces passed to {_tick(second.name)}",
            "range": [-1, 101],
            "ticksuffix": "%",
            "fixedrange": True,
        },
        yaxis={
            "title": "Points gained" if start is None else "Accuracy",
            "ticksuffix": "" if start is None else "%",
            "zeroline": False,
            "fixedrange": True,
        },
    )
    return figure


def cost_figure(found: Leaderboard) -> go.Figure:
    """Draw each priced row's cost against the share that it accepts. A hollow point has no proven floor."""
    rows = [row for row in found.rows if row.cost_per_1000 is not None]
    costs = [row.cost_per_1000 or 0 for row in rows]
    figure = go.Figure()
    figure.add_scatter(
        x=costs,
        y=[100 * (row.coverage or 0) for row in rows],
        mode="markers+text",
        text=[_tick(row.classifier) for row in rows],
        textposition="top center",
        marker={
            "size": 12,
            "color": [B_COLOUR if row.classifier == found.winner else A_COLOUR for row in rows],
            "symbol": ["circle-open" if row.floor is None else "circle" for row in rows],
        },
        hovertext=[
            f"{_tick(row.classifier)}<br>{dollars(row.cost_per_1000)} per 1,000<br>"
            + ("No proven floor" if row.floor is None else f"{percent(row.coverage)} accepted")
            for row in rows
        ],
        hoverinfo="text",
        cliponaxis=False,
    )
    least, most = min(costs), max(costs) or 1
    axis: dict[str, object] = {"range": [-0.08 * most, 1.12 * most]}
    if 0 < 20 * least < most:  # Otherwise the cheap ones would lie on top of each other.
        axis = {"type": "log", "dtick": "D2", "tickformat": "~g", "minorloglabels": "complete"}
    figure.update_layout(
        height=300,
        margin=_MARGIN,
        dragmode=False,
        xaxis={
            "title": "US dollars per 1,000 traces",
            **axis,
            "fixedrange": True,
        },
        yaxis={"title": "Accepted", "ticksuffix": "%", "range": [-4, 110], "fixedrange": True},
    )
    return figure
