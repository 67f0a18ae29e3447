"""Plotly figures for trends. Each mark carries the filter that a click on it opens."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import plotly.graph_objects as go

from closecall.model.classifiers import ACCENT, BAD, LABEL_COLORS, NEUTRAL
from closecall.model.monitoring import SHARES, Figure
from closecall.model.results import ResultFilter
from closecall.model.values import counted
from closecall.reports.page import chart_text
from closecall.workflows.monitoring.trends import Bucket, Line, Point, Trend

HOVER = "%{hovertext}<extra></extra>"
LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"}

_OLDER_VERSIONS = (NEUTRAL, *LABEL_COLORS[1:])
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "x", "star")
_MOST_MODEL_NAMES = 3
_LINES_FROM = 0.24  # The counts take the bottom of the chart.


def opened_by(clicked: Sequence[str]) -> ResultFilter:
    return ResultFilter.model_validate_json(clicked[0])


def opening(wanted: ResultFilter) -> list[str]:
    return [wanted.model_dump_json(exclude_defaults=True)]


def period_name(start: datetime | None, bucket: Bucket | None) -> str:
    if start is None or bucket is None:
        return ""
    day = f"{start.day} {start:%b %Y}"
    if bucket.length < timedelta(days=1):
        return f"{day}, {start:%H:%M} UTC"
    return day if bucket.length == timedelta(days=1) else f"{bucket.name.capitalize()} from {day}"


def time_axis(lines: list[Line], bucket: Bucket) -> dict[str, Any]:
    """Ticks stand at the starts of buckets, where the points are."""
    starts = sorted({point.start for line in lines for point in line.points if point.start})
    length = starts[-1] - starts[0]
    day = "%-d %b %Y" if length > timedelta(days=300) else "%-d %b"
    return {
        "type": "date",
        "tickformat": "%H:%M<br>%-d %b" if bucket.length < timedelta(days=1) else day,
        "tick0": starts[0],
        "dtick": bucket.length / timedelta(milliseconds=1) * (length // bucket.length // 9 + 1),
        "showgrid": False,
    }


def lines_chart(
    found: Trend, figure: Figure, bucket: Bucket, chosen: str | None, thresholds: list[float]
) -> Any:
    """The figure above, and below it the number of results behind each point."""
    chart = go.Figure()
    for index, (line, color) in enumerate(zip(found.lines, _colors(found.lines, chosen), strict=True)):
        name, starts = chart_text(line.name), [point.start for point in line.points]
        shared = {"x": starts, "name": name, "legendgroup": str(index), "hovertemplate": HOVER}
        chart.add_scatter(
            **shared,
            y=[_plotted(figure, point.mean.value) for point in line.points],
            mode="lines+markers",
            line={"color": color, "width": 2.5 if line.name == chosen else 2},
            marker={"size": 8 if len(starts) < 40 else 5, "symbol": _SYMBOLS[index % len(_SYMBOLS)]},
            cliponaxis=False,
            hovertext=[_hover(line, point, figure, bucket) for point in line.points],
            customdata=[opening(_counted(figure, point)) for point in line.points],
        )
        chart.add_bar(
            **shared,
            y=[point.mean.over for point in line.points],
            yaxis="y2",
            width=bucket.length / timedelta(milliseconds=1) * 0.5,
            marker={"color": color, "opacity": 0.4, "line": {"width": 0}},
            showlegend=False,
            hovertext=[
                f"<b>{name}</b><br>{period_name(p.start, bucket)}<br>{p.mean.over:,} counted"
                for p in line.points
            ],
            customdata=[opening(point.behind) for point in line.points],
        )
    for threshold in thresholds:
        chart.add_hline(
            _plotted(figure, threshold),
            line={"color": BAD, "width": 1, "dash": "dash"},
            annotation={"text": f"Alert at {figure.written(threshold)}", "font": {"size": 11, "color": BAD}},
        )
    values = [point.mean.value or 0 for line in found.lines for point in line.points]
    value_axis = _value_axis(figure, max(values + thresholds))
    runs_high = (_plotted(figure, sum(values) / len(values)) or 0) > value_axis["range"][1] / 2
    _mark_model_changes(chart, found, below_lines=runs_high)
    chart.update_layout(
        barmode="stack",
        hovermode="closest",
        showlegend=True,
        legend=LEGEND,
        xaxis=time_axis(found.lines, bucket) | {"anchor": "y2"},
        yaxis=value_axis | {"domain": [_LINES_FROM, 1]},
        yaxis2={
            "domain": [0, 0.15],
            "nticks": 3,
            "showgrid": False,
            "title": {"text": "Count", "font": {"size": 11}},
        },
    )
    return chart


def bars_chart(found: Trend, figure: Figure, chosen: str | None) -> Any:
    """For results with no times: a bar for each version or group."""
    points = [line.points[0] for line in found.lines]
    chart = go.Figure(
        go.Bar(
            orientation="h",
            y=list(range(len(points))),
            x=[_plotted(figure, point.mean.value) for point in points],
            width=0.6,
            marker={"color": _colors(found.lines, chosen), "cornerradius": 3},
            text=[f"{figure.written(point.mean.value)} · {_count(figure, point)}" for point in points],
            textposition="auto",
            hovertext=[_hover(line, line.points[0], figure, None) for line in found.lines],
            hovertemplate=HOVER,
            customdata=[opening(_counted(figure, point)) for point in points],
        )
    )
    highest = 1 if figure.metric in SHARES else max(point.mean.value or 0 for point in points)
    chart.update_layout(xaxis=_value_axis(figure, highest) | {"visible": False}, yaxis=name_axis(found.lines))
    return chart


def name_axis(lines: list[Line]) -> dict[str, Any]:
    """By position, since two long names may shorten to the same text."""
    names = [chart_text(line.name) for line in lines]
    return {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }


def _colors(lines: list[Line], chosen: str | None) -> list[str]:
    if chosen is None:
        return [LABEL_COLORS[index % len(LABEL_COLORS)] for index in range(len(lines))]
    others = iter(_OLDER_VERSIONS)
    return [ACCENT if line.name == chosen else next(others) for line in reversed(lines)][::-1]


def _plotted(figure: Figure, value: float | None) -> float | None:
    return value / 1000 if value is not None and figure.metric == "duration_ms" else value


def _value_axis(figure: Figure, highest: float) -> dict[str, Any]:
    if figure.metric == "score":
        return {"range": [0, 1], "dtick": 0.25}
    if figure.metric in SHARES:
        return {"range": [0, min(1, max(0.05, highest * 1.2))], "tickformat": ".0%", "nticks": 6}
    suffix = " s" if figure.metric == "duration_ms" else ""
    return {"range": [0, (_plotted(figure, highest) or 1) * 1.2], "ticksuffix": suffix, "nticks": 6}


def _counted(figure: Figure, point: Point) -> ResultFilter:
    """A click never leads to an empty list: where a share counts nothing, it opens all."""
    total, over = point.mean
    return (
        figure.counted_in(point.behind)
        if (over - total if figure.metric == "pass_rate" else total)
        else point.behind
    )


def _count(figure: Figure, point: Point) -> str:
    total, over = point.mean
    noun = "result" if point.behind.classifier else "trace"
    return f"{total:,.0f} of {over:,}" if figure.metric in SHARES else f"over {counted(over, noun)}"


def _hover(line: Line, point: Point, figure: Figure, bucket: Bucket | None) -> str:
    total, over = point.mean
    parts = [f"<b>{chart_text(line.name, 60)}</b>", period_name(point.start, bucket)]
    parts.append(f"<b>{figure.written(point.mean.value)}</b>, {_count(figure, point)}")
    if figure.metric == "pass_rate" and total < over:
        parts.append(f"Click for the {over - total:,.0f} that did not pass")
    return "<br>".join(filter(None, parts))


def _mark_model_changes(chart: Any, found: Trend, below_lines: bool) -> None:
    named: dict[datetime, list[str]] = {}
    for change in found.model_changes:
        named.setdefault(change.start, []).append(f"v{change.version} moved to {chart_text(change.model)}")
    starts = [point.start for line in found.lines for point in line.points if point.start]
    middle = min(starts) + (max(starts) - min(starts)) / 2
    for place, (start, texts) in enumerate(sorted(named.items(), reverse=True)):
        line = {"color": NEUTRAL, "width": 1.5, "dash": "dot"}
        chart.add_shape(type="line", x0=start, x1=start, yref="paper", y0=0, y1=1, line=line, layer="below")
        chart.add_annotation(
            x=start,
            yref="paper",
            y=_LINES_FROM if below_lines else 1,
            yanchor="bottom" if below_lines else "top",
            yshift=(16 if below_lines else -16) * (place % _MOST_MODEL_NAMES),
            xanchor="right" if start > middle else "left",
            text=", ".join(texts[:2]) if place < _MOST_MODEL_NAMES else "◆",
            hovertext="<br>".join(texts),
            font={"size": 11},
            showarrow=False,
        )
