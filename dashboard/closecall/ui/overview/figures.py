"""The Overview page's headline figures, and its table of all classifiers."""

from dataclasses import dataclass

import streamlit as st

from closecall import actions
from closecall.model.classifiers import UNCALIBRATED_FLOOR, Version, parse_reference
from closecall.model.floors import FloorInForce
from closecall.model.monitoring import METRIC_NAMES, Alert, Figure, Mean, Metric
from closecall.model.results import ResultFilter
from closecall.model.values import MISSING, counted
from closecall.store.classifiers.catalog import default_versions
from closecall.ui.overview.trend import forget_figure
from closecall.ui.shared.layout import linked_figure
from closecall.ui.shared.pages import PageName, Query
from closecall.ui.shared.pickers import version_name
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.url_state import remember
from closecall.workflows.monitoring.trends import HEADLINE, Summary, summaries

_MEANINGS: dict[Metric, str] = {
    "score": "From 0 to 1: the probability of yes, the level on the scale, or the probability of the expected label.",
    "pass_rate": "The expected label won at or above the floor. An error never passes.",
    "error_share": "Calls that timed out, were refused or gave no usable answer.",
}
_MOST_TILES = 5


@dataclass(frozen=True)
class _Tile:
    name: str
    value: str
    detail: str
    query: Query
    meaning: str | None = None
    page: PageName = "results"


def summarise(scope: ResultFilter, versions: list[Version], chosen: Version) -> dict[int, Summary]:
    """Summarise each classifier's version in production, or else its newest. The chosen one stands for its own."""
    preferred = {version.key: version for version in versions if version.in_production} | {chosen.key: chosen}
    shown = [preferred.get(version.key, version) for version in default_versions(versions)]
    return {summary.version.id: summary for summary in summaries(store(), scope, shown)}


def show_headline(scope: ResultFilter, summary: Summary, floor: FloorInForce, labelled: int) -> None:
    version = summary.version
    wanted = scope.model_copy(update={"classifier": version.ref})
    tiles = [
        _Tile(
            "Results",
            f"{summary.results:,}",
            f"From version {version.number}" + ", in production" * version.in_production,
            wanted.as_query(),
        )
    ]
    tiles += [
        _figure_tile(Figure(metric=metric), mean, wanted, version)
        for metric, mean in summary.figures.items()
        if mean.over or metric == "error_share"
    ]
    own = {"classifier": version.ref}
    if version.labels:
        meaning = (
            "Traces whose true answer to this classifier's question is known, in any period or dataset. "
            "An estimate uses only those that were picked at random, so it may name fewer."
        )
        tiles.append(
            _Tile(
                "Gold labels",
                f"{labelled:,}",
                "Review more" if labelled else "Label some",
                own,
                meaning,
                "review",
            )
        )
        tiles.insert(
            min(len(tiles), _MOST_TILES - 1),
            _Tile(
                "Floor",
                "None" if floor.floor is None else floor.written,
                _state(floor),
                own,
                page="calibrate",
            ),
        )
    tiles = tiles[:_MOST_TILES]
    with st.grid(len(tiles), min_column_width=150):
        for tile in tiles:
            linked_figure(tile.name, tile.value, tile.detail, tile.meaning, tile.page, tile.query)


def _figure_tile(figure: Figure, mean: Mean, wanted: ResultFilter, version: Version) -> _Tile:
    meaning = _MEANINGS.get(figure.metric)
    if figure.metric == "score":
        detail = f"Over {counted(mean.over, 'result')}"
    elif figure.metric == "pass_rate":
        detail = f"{mean.over - mean.total:,.0f} of {mean.over:,} did not pass"
    else:
        detail = f"{mean.total:,.0f} of {mean.over:,}" + " calls failed" * (figure.metric == "error_share")
    if figure.metric == "low_confidence":
        floor = version.classifier.floor
        detail += (
            (" below its floor" if floor.by_label else f" below {floor.value:g}")
            if floor
            else ", not calibrated"
        )
        meaning = (
            "Of the results that have a confidence, those below the floor. Until there is a floor, "
            f"those below the one recorded on the result, or else {UNCALIBRATED_FLOOR}."
        )
    query = figure.counted_in(wanted).as_query()
    return _Tile(METRIC_NAMES[figure.metric], figure.written(mean.value), detail, query, meaning)


def _state(floor: FloorInForce) -> str:
    return "Not calibrated" if floor.status is None else floor.status.replace("_", " ").capitalize()


def show_all_classifiers(
    by_version: dict[int, Summary], labelled: dict[str, int], alerts: list[Alert]
) -> None:
    if len(by_version) < 2:
        return
    shown = list(by_version.values())
    firing = {parse_reference(alert.rule.classifier).key for alert in alerts if alert.firing}
    rows = [
        {
            "Classifier": summary.version.key,
            "Version": version_name(summary.version),
            "Kind": "Yes/no" if summary.version.kind == "noul" else summary.version.kind.capitalize(),
            "Results": summary.results,
            **{METRIC_NAMES[m]: Figure(metric=m).written(mean.value) for m, mean in summary.figures.items()},
            "Gold labels": labelled.get(summary.version.question, 0),
            "Floor": _floor_cell(summary.version),
            **({"Alert": "Firing" if summary.version.key in firing else ""} if firing else {}),
        }
        for summary in shown
    ]

    # A new key for each choice clears the selected cell, so that it can be clicked again.
    key = f"all_classifiers_{st.query_params.get('classifier')}"

    def choose() -> None:
        if cells := st.session_state[key]["selection"]["cells"]:
            forget_figure()
            remember(classifier=shown[cells[0][0]].version.key, tab=None)

    numbers = [*(METRIC_NAMES[metric] for metric in HEADLINE), "Floor"]
    columns = dict.fromkeys(numbers, st.column_config.TextColumn(alignment="right"))
    columns |= dict.fromkeys(("Results", "Gold labels"), st.column_config.NumberColumn(format="localized"))
    st.caption("Click a classifier to see its summary.")
    st.dataframe(
        rows,
        hide_index=True,
        column_config=columns,
        column_order=[name for name in rows[0] if any(row.get(name, MISSING) != MISSING for row in rows)],
        key=key,
        on_select=choose,
        selection_mode="single-cell",
        alt="Each classifier's headline figures",
    )


def _floor_cell(version: Version) -> str:
    floor = actions.floors.floor(caller(), version.key)
    return MISSING if floor.floor is None else f"{floor.written}, {_state(floor).lower()}"
