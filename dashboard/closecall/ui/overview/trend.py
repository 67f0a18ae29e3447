"""The Overview page's main chart: choosing a figure, a grouping and a step of time."""

from typing import Any

import streamlit as st

from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.monitoring import (
    BANDS,
    METRIC_NAMES,
    TRACE_METRICS,
    Alert,
    Extent,
    Figure,
    Grouping,
    Metric,
    Rule,
)
from closecall.model.results import ResultFilter
from closecall.model.values import counted
from closecall.store.data.traces import metadata_keys, tool_names
from closecall.ui.overview.trend_charts import bars_chart, lines_chart, opened_by
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import open_results, remember, synced
from closecall.workflows.monitoring.trends import Bucket, Summary, Trend, fitting_buckets, trend, usual_bucket

_HEIGHT = 300
_NO_GROUPING = "version"


def forget_figure() -> None:
    """Another classifier has other figures and labels."""
    remember(figure=None, subject=None, step=None)


def show(
    scope: ResultFilter, span: Extent, versions: list[Version], summary: Summary | None, alerts: list[Alert]
) -> Bucket | None:
    """Without a summary the chart is of traces alone. Returns the step of time, for other charts to share."""
    tools = tool_names(store())
    figure = _figure_in_url(summary, tools)
    groupings = _groupings(tools)
    group = asked if (asked := st.query_params.get("group", "")) in groupings else _NO_GROUPING
    buckets = {bucket.name: bucket for bucket in fitting_buckets(span)}
    bucket = buckets.get(st.query_params.get("step", "")) or usual_bucket(span)
    if summary and group in groupings:
        versions = [summary.version]
    found = trend(store(), scope, versions, figure, bucket, groupings.get(group))

    title = figure.phrase[0].upper() + shorten(figure.phrase[1:], 60)
    card = st.card(plain(title), caption=_caption(span, bucket, summary is not None), height="content")
    with card.container(horizontal=True):  # A card's header would not wrap them on a phone.
        _pick_metric(figure, summary, tools)
        _pick_group(group, groupings, "By version" if summary else "All traces")
        if bucket and len(buckets) > 1:
            _select("Step", {name: f"Per {name}" for name in buckets}, 135, synced("step", bucket.name))
        if subjects := _subjects(figure.metric, summary, tools):
            noun = "Label" if figure.metric == "label_share" else "Tool"
            _select(noun, {subject: subject for subject in subjects}, 260, synced("subject", figure.subject))
    with card:
        if not found.lines:
            with st.container(height=_HEIGHT if bucket else 60, border=False, vertical_alignment="center"):
                st.caption("Nothing here has this figure. Choose another.", text_alignment="center")
            return bucket
        chosen = f"v{summary.version.number}" if summary and group not in groupings else None
        _draw(found, figure, bucket, title, chosen, _thresholds(alerts, figure, scope, summary))
        _footnote(found, summary if group in groupings else None)
    return bucket


def _draw(
    found: Trend,
    figure: Figure,
    bucket: Bucket | None,
    title: str,
    chosen: str | None,
    thresholds: list[float],
) -> None:
    chart = (
        lines_chart(found, figure, bucket, chosen, thresholds)
        if bucket
        else bars_chart(found, figure, chosen)
    )
    overall = "; ".join(f"{line.name}: {figure.written(line.overall.value)}" for line in found.lines)
    height = _HEIGHT if bucket else 16 + 38 * len(found.lines)
    has_results = found.lines[0].points[0].behind.classifier is not None
    if clicked := show_chart(chart, "trend", plain(f"{title}. {overall}"), height, clickable=has_results):
        open_results(opened_by(clicked))


def _footnote(found: Trend, grouped: Summary | None) -> None:
    notes = [f"Version {grouped.version.number} only."] if grouped else []
    if found.ungrouped:
        notes.append(f"Not drawn: {counted(found.ungrouped, 'result')} with a rarer value, or none.")
    if notes:
        st.caption(" ".join(notes))


def _caption(span: Extent, bucket: Bucket | None, has_results: bool) -> str:
    if bucket is None:
        return (
            f"No trend yet: these traces {'are all from one moment' if span.is_timed else 'have no times'}."
        )
    first = f"{span.first.day} {span.first:%b}" + f" {span.first.year}" * (span.first.year != span.last.year)
    last = f"{span.last.day} {span.last:%b %Y}"
    days = last if span.first.date() == span.last.date() else f"{first} to {last}"
    return f"{days}, UTC.{' Click a point for its traces.' * has_results}"


def _metrics(summary: Summary | None, tools: list[str]) -> list[Metric]:
    """The likeliest to show a problem come first."""
    counts = [metric for metric in TRACE_METRICS if tools or metric != "tool_share"]
    if summary is None:
        return counts
    leading: tuple[Metric, ...] = ("pass_rate", "score", "low_confidence")
    offered = [metric for metric in leading if summary.figures[metric].over]
    if summary.version.labels:
        offered.append("label_share")
    return [*offered, "error_share", *counts]


def _subjects(metric: Metric, summary: Summary | None, tools: list[str]) -> list[str]:
    if metric == "label_share" and summary:
        return summary.version.distinct_labels
    return tools if metric == "tool_share" else []


def _figure_in_url(summary: Summary | None, tools: list[str]) -> Figure:
    metrics = _metrics(summary, tools)
    metric = next((metric for metric in metrics if metric == st.query_params.get("figure")), metrics[0])
    subjects, asked = _subjects(metric, summary, tools), st.query_params.get("subject")
    return Figure(metric=metric, subject=asked if asked in subjects else next(iter(subjects), None))


def _pick_metric(figure: Figure, summary: Summary | None, tools: list[str]) -> None:
    names: dict[str, str] = {metric: METRIC_NAMES[metric] for metric in _metrics(summary, tools)}
    _select(
        "Figure",
        names,
        150,
        synced("figure", figure.metric, lambda picked: remember(figure=picked, subject=None)),
    )


def _pick_group(group: str, groupings: dict[str, Grouping], ungrouped: str) -> None:
    names = {_NO_GROUPING: ungrouped} | {text: _name(grouping) for text, grouping in groupings.items()}
    _select(
        "Group by",
        names,
        170,
        synced("group", group, lambda picked: remember(group=picked != _NO_GROUPING and picked)),
    )


def _select(label: str, options: dict[str, str], width: int, binding: dict[str, Any]) -> None:
    st.selectbox(
        label,
        list(options),
        format_func=options.__getitem__,
        label_visibility="collapsed",
        width=width,
        **binding,
    )


def _groupings(tools: list[str]) -> dict[str, Grouping]:
    """By the text that stands for each in the URL."""
    return {
        **{f"metadata.{key}": Grouping(by="metadata", name=key) for key in metadata_keys(store())},
        **{count: Grouping(by=count) for count in BANDS},
        **{f"tool.{tool}": Grouping(by="tool", name=tool) for tool in tools},
    }


def _name(grouping: Grouping) -> str:
    if grouping.by == "metadata":
        return f"By {grouping.name}"
    return (
        f"By use of {grouping.name}" if grouping.by == "tool" else f"By {METRIC_NAMES[grouping.by].lower()}"
    )


def _thresholds(
    alerts: list[Alert], figure: Figure, scope: ResultFilter, summary: Summary | None
) -> list[float]:
    names = (summary.version.key, summary.version.ref) if summary else ()
    rules = [
        alert.rule for alert in alerts if isinstance(alert.rule, Rule) and alert.rule.classifier in names
    ]
    return sorted(
        {rule.threshold for rule in rules if (rule.figure, rule.dataset) == (figure, scope.dataset)}
    )
