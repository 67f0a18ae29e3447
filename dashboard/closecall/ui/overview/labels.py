"""The Overview page's chart of which labels were chosen over time."""

from datetime import timedelta
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from closecall.model.classifiers import NEUTRAL, Version
from closecall.model.results import ResultFilter
from closecall.model.values import counted, percent
from closecall.reports.page import chart_text
from closecall.store.classifiers.labels import label_colors
from closecall.ui.overview.trend_charts import (
    HOVER,
    LEGEND,
    opened_by,
    opening,
    period_name,
    time_axis,
)
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import open_results
from closecall.workflows.monitoring.trends import Bucket, Line, Point, label_mix

_HEIGHT = 260
_MOST_LABELS = 8
_LEGEND_LETTERS = 130  # About one line of the chart.
_HATCHINGS = ("", "/", ".", "x")


def show(scope: ResultFilter, version: Version, bucket: Bucket | None) -> None:
    mix = label_mix(store(), scope, version, bucket)
    labels = list(mix.counts)
    if not labels or not bucket:
        return
    palette = label_colors(store())
    top, rest = labels[:_MOST_LABELS], labels[_MOST_LABELS:]
    if version.kind == "score" and not rest:
        top = [level for level in version.distinct_labels if level in top] or top
    colors = [palette.get(label, NEUTRAL) for label in top]
    ranking = [mix.overall(label) for label in top]
    # A stack would be mostly "other" if the labels are many and evenly spread.
    if sum(line.overall.value or 0 for line in ranking) < 0.5:
        return
    lines = [mix.over_time(label, [label]) for label in top]
    lines += [mix.over_time(counted(len(rest), "other label"), rest)] if rest else []
    chart = _stack(lines, [*colors, NEUTRAL], bucket)
    with st.card("Labels chosen", caption=f"What version {version.number} said, over time."):
        alt = "; ".join(f"{line.name}: {percent(line.overall.value)}" for line in ranking)
        if clicked := show_chart(
            chart, "label_mix", plain(f"Share of each label. {alt}"), _HEIGHT, clickable=True
        ):
            open_results(opened_by(clicked))


def _hover(line: Line, point: Point, bucket: Bucket | None) -> str:
    share = f"<b>{percent(point.mean.value)}</b>, {point.mean.total:,.0f} of {point.mean.over:,}"
    return "<br>".join(
        filter(None, [f"<b>{chart_text(line.name, 60)}</b>", period_name(point.start, bucket), share])
    )


def _stack(lines: list[Line], colors: list[str], bucket: Bucket) -> Any:
    chart = go.Figure()
    for index, (line, color) in enumerate(zip(lines, colors, strict=False)):
        # A label's colour is fixed, so two here may share one. Hatching tells them apart.
        hatching = _HATCHINGS[colors[:index].count(color) % len(_HATCHINGS)]
        chart.add_bar(
            name=chart_text(line.name, max(20, _LEGEND_LETTERS // len(lines))),
            x=[point.start for point in line.points],
            y=[point.mean.value for point in line.points],
            width=bucket.length / timedelta(milliseconds=1) * 0.7,
            marker={"color": color, "pattern": {"shape": hatching, "size": 6}},
            hovertext=[_hover(line, point, bucket) for point in line.points],
            hovertemplate=HOVER,
            customdata=[opening(point.behind) for point in line.points],
        )
    chart.update_layout(
        barmode="stack",
        showlegend=True,
        legend=LEGEND,
        xaxis=time_axis(lines, bucket),
        yaxis={"range": [0, 1], "tickformat": ".0%", "dtick": 0.25},
    )
    return chart
