"""The Results page's charts. Clicking a bar filters the table, and clicking it again undoes that."""

import math
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from closecall.model.classifiers import ACCENT, NEUTRAL, WARNING, Version
from closecall.model.results import HISTOGRAM_BINS, ResultFilter
from closecall.reports.page import chart_text
from closecall.store.classifiers.labels import label_colors
from closecall.store.results.browsing import LABELS_CHARTED, Charts
from closecall.store.results.counts import ResultCounts
from closecall.ui.results.filters import bin_range, scale_name
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.session import store
from closecall.ui.shared.trace_filters import narrow

_NAMED = "charted_filter"
_HEIGHT = 200
_FADED = 0.3
_MIDDLES = [(index + 0.5) / HISTOGRAM_BINS for index in range(HISTOGRAM_BINS)]
_BAR_WIDTH = 0.88 / HISTOGRAM_BINS
_UNIT_AXIS = {"range": [-0.01, 1.01], "tickvals": [0, 0.25, 0.5, 0.75, 1], "showgrid": False}


def label_page(version: Version, wanted: ResultFilter) -> int | None:
    """Return the page of labels to chart, or None for the first page or that of a newly filtered label."""
    named = (wanted.probability_of, wanted.labels)
    others = wanted.model_dump(exclude={"labels", "probability_of", "probability_bin"})
    named_before, others_before = st.session_state.get(_NAMED, (None, None))
    st.session_state[_NAMED] = (named, others)
    if others != others_before or (named != named_before and any(named)):
        return None
    return int(st.session_state.get(_page_key(version), 1))


def _page_key(version: Version) -> str:
    return f"label_page_{version.id}"


def show(version: Version, wanted: ResultFilter, charts: Charts, found: ResultCounts) -> None:
    counts, colors = charts.chosen, label_colors(store())
    names = sorted(counts)  # A point is known by its place in this list, which no filter reorders.
    has_probabilities = any(map(any, charts.probabilities.values()))
    has_confidence = any(map(any, charts.confidence))
    left, *others = st.columns(1 + has_probabilities + has_confidence)
    pages = math.ceil(len(counts) / LABELS_CHARTED)
    card = left.card(
        "Answers", caption=f"{len(counts)} labels. " * (pages > 1) + "Click a bar to see its results"
    )
    if pages > 1:
        st.session_state[_page_key(version)] = charts.page
        card.header_extras.pagination(pages, max_visible_pages=1, key=_page_key(version))
    with card:
        shown = {label: counts[label] for label in charts.probabilities}
        _label_chart(shown, max(counts.values()), names, colors, wanted)
    if has_probabilities:
        with others[0].card(
            "Probability of each label", caption="Bars in the middle show doubt. Heights are on a log scale"
        ):
            _probability_chart(charts.probabilities, names, colors, wanted)
    if has_confidence:
        floor, note = _floor(version, wanted, found)
        with others[-1].card(scale_name(version), caption=note):
            _confidence_chart(*charts.confidence, wanted, floor)


def _label_axis(labels: list[str]) -> dict[str, Any]:
    names = [chart_text(label, 20) for label in labels]
    rows = list(range(len(labels)))
    return {
        "tickvals": rows,
        "ticktext": names,
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }


def _label_chart(
    counts: dict[str, int], most: int, names: list[str], colors: dict[str, str], wanted: ResultFilter
) -> None:
    labels = list(counts)
    opacity = [1 if not wanted.labels or label in wanted.labels else _FADED for label in labels]
    bars = go.Bar(
        x=list(counts.values()),
        y=list(range(len(labels))),
        orientation="h",
        width=min(0.7, len(labels) / 7),
        marker={"color": [colors[label] for label in labels], "opacity": opacity, "cornerradius": 3},
        customdata=[[names.index(label)] for label in labels],
        text=[f"{count:,}" for count in counts.values()],
        textposition="outside",
        cliponaxis=False,
        selected={"marker": {"opacity": 1}},  # Without this, Plotly fails on clicking a bar that has text.
        hovertext=[f"{chart_text(label, 80)}: {count:,}" for label, count in counts.items()],
        hoverinfo="text",
    )
    layout = {"xaxis": {"visible": False, "range": [0, max(most, 1) * 1.25]}, "yaxis": _label_axis(labels)}
    figure = go.Figure(bars, layout | {"hovermode": "y", "margin": {"l": 0, "r": 0, "t": 0, "b": 22}})
    if clicked := show_chart(figure, "labels", "How often each label was chosen", _HEIGHT, clickable=True):
        label = names[clicked[0]]
        narrow(labels=None if wanted.labels == [label] else [label])
        st.rerun()


def _probability_chart(
    histograms: dict[str, list[int]], names: list[str], colors: dict[str, str], wanted: ResultFilter
) -> None:
    labels = list(histograms)
    tallest = max(max(counts) for counts in histograms.values())
    chosen = None if wanted.probability_bin is None else (wanted.probability_of, wanted.probability_bin)
    cells = [
        (row, label, index, count)
        for row, label in enumerate(labels)
        for index, count in enumerate(histograms[label])
        if count
    ]
    rows, owners, bins, counts = zip(*cells, strict=True)
    middles = [_MIDDLES[index] for index in bins]
    bars = go.Bar(
        x=middles,
        y=[-0.85 * math.log1p(count) / math.log1p(tallest) for count in counts],
        base=[row + 0.45 for row in rows],
        width=_BAR_WIDTH,
        marker={
            "color": [colors[label] for label in owners],
            "opacity": [1 if chosen in (None, cell) else _FADED for cell in zip(owners, bins, strict=True)],
        },
        hoverinfo="skip",
    )
    # Short bars are hard to hit, so an unseen point in each cell takes the hover and the click.
    targets = go.Scatter(
        x=middles,
        y=rows,
        mode="markers",
        marker={"opacity": 0, "color": NEUTRAL},
        customdata=[[names.index(label), index] for _, label, index, _ in cells],
        hovertext=[f"{chart_text(label, 80)} at {bin_range(i)}: {count:,}" for _, label, i, count in cells],
        hoverinfo="text",
    )
    baselines = [
        {"type": "line", "x0": 0, "x1": 1, "y0": row + 0.45, "y1": row + 0.45, "opacity": 0.35}
        | {"line": {"color": NEUTRAL, "width": 1}}
        for row in range(len(labels))
    ]
    layout = {"xaxis": _UNIT_AXIS, "yaxis": _label_axis(labels), "shapes": baselines, "showlegend": False}
    layout |= {"hovermode": "closest", "margin": {"l": 0, "r": 8, "t": 0, "b": 22}}
    alt = "A histogram of each label's probability"
    if clicked := show_chart(
        go.Figure([bars, targets], layout), "probabilities", alt, _HEIGHT, clickable=True
    ):
        cell = (names[clicked[0]], clicked[1])
        label, index = (None, None) if cell == chosen else cell
        narrow(probability_of=label, probability_bin=index)
        st.rerun()


def _floor(version: Version, wanted: ResultFilter, found: ResultCounts) -> tuple[float | None, str]:
    """The line to draw, and where it comes from."""
    tagging = version.tagging(wanted.floor, max(found.recorded_floors, default=None))
    if tagging is None:
        return None, "Near 0.5, the classifier could not tell yes from no"
    if tagging.source == "by_label":
        return None, "Low means under the floor of the answer’s label"
    if tagging.source == "recorded" and len(found.recorded_floors) > 1:
        return None, "Low means under the floor recorded on each result"
    origins = {
        "asked": "{:g}, the floor that you are trying",
        "stored": "the floor of {:g}",
        "recorded": "{:g}, the floor recorded on the results",
        "uncalibrated": "{:g}, until you choose a floor",
    }
    return tagging.floor, f"Low means under {origins[tagging.source].format(tagging.floor)}"


def _confidence_chart(sure: list[int], low: list[int], wanted: ResultFilter, floor: float | None) -> None:
    figure = _histogram(sure, low, wanted.confidence_bin)
    if floor is not None:
        line = {"color": NEUTRAL, "dash": "dash", "width": 1.5}
        figure.add_shape(type="line", x0=floor, x1=floor, y0=0, y1=1, yref="paper", line=line)
        side = "right" if floor > 0.3 else "left"
        figure.add_annotation(
            x=floor, y=1, yref="paper", text=f" low: under {floor:g} ", xanchor=side, showarrow=False
        )
    if clicked := show_chart(figure, "confidence", "A histogram of confidence", _HEIGHT, clickable=True):
        narrow(confidence_bin=None if wanted.confidence_bin == clicked[0] else clicked[0])
        st.rerun()


def show_scores(counts: list[int], wanted: ResultFilter) -> None:
    with st.card("Scores", caption="These results have a score, and no label", height="content"):
        figure = _histogram(counts, [0] * HISTOGRAM_BINS, wanted.score_bin)
        if clicked := show_chart(figure, "scores", "A histogram of scores", _HEIGHT, clickable=True):
            narrow(score_bin=None if wanted.score_bin == clicked[0] else clicked[0])
            st.rerun()


def _histogram(sure: list[int], low: list[int], chosen: int | None) -> go.Figure:
    bins = range(HISTOGRAM_BINS)
    opacity = [1 if chosen in (None, index) else _FADED for index in bins]
    bars = [
        go.Bar(
            x=_MIDDLES,
            y=counts,
            width=_BAR_WIDTH,
            marker={"color": color, "opacity": opacity},
            customdata=[[index] for index in bins],
            hovertext=[
                f"{bin_range(i)}: {sure[i] + low[i]:,}" + (f" ({low[i]:,} low)" if low[i] else "")
                for i in bins
            ],
            hoverinfo=hover,
        )
        for counts, color, hover in ((low, WARNING, "skip"), (sure, ACCENT, "text"))
    ]
    layout = {"barmode": "stack", "showlegend": False, "hovermode": "x", "xaxis": _UNIT_AXIS}
    return go.Figure(bars, layout | {"margin": {"l": 0, "r": 8, "t": 4, "b": 22}})
