"""The shell of every report: a light, printable page that holds all it needs and requests nothing.

Every string is escaped here. Only text inside a figure is the caller's to escape, as on a page.
"""

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from closecall.model.base import now, shorten

# On a page these come from the Streamlit theme.
_LIGHT_THEME = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#475467"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": {"automargin": True, "showgrid": False, "zeroline": False, "title": {"standoff": 10}},
        "yaxis": {
            "automargin": True,
            "gridcolor": "#eaecf0",
            "ticklabelstandoff": 6,
            "zeroline": False,
            "title": {"standoff": 10},
        },
    }
}


@dataclass(frozen=True)
class Metric:
    name: str
    value: str
    note: str = ""  # Its interval or sample size.


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # The first columns are text; the rest are numbers, aligned right.


@dataclass(frozen=True)
class Section:
    """Shown in this order; leave out any part."""

    title: str
    paragraphs: Sequence[str] = ()
    metrics: Sequence[Metric] = ()
    figure: go.Figure | None = None
    table: Table | None = None


def render_report(
    *,
    title: str,
    scope: str,
    headline: str,
    warnings: Sequence[str] = (),
    metrics: Sequence[Metric] = (),
    sections: Sequence[Section] = (),
) -> str:
    """The whole file. `scope` says what data it covers, and `headline` is its one-sentence answer."""
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0], "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = [_themed(section.figure) for section in sections if section.figure is not None]
    return environment.get_template("page.html").render(
        title=title,
        scope=scope,
        headline=headline,
        warnings=warnings,
        metrics=metrics,
        sections=sections,
        figures=figures,
        plotly=get_plotlyjs() if figures else "",
        made=now(),
    )


def _themed(figure: go.Figure) -> Any:
    drawn = json.loads(figure.to_json())
    drawn["layout"]["template"] = _LIGHT_THEME
    return drawn


def chart_text(text: str, length: int = 32) -> str:
    """Plotly renders some HTML in ticks, legends and hovers. Pass it as data, never inside a template."""
    return html.escape(shorten(text, length), quote=False)
