"""Users' text, made to fit a chart."""

import html

from closecall.model.display import shorten


def chart_text(text: str, length: int = 32) -> str:
    """Plotly renders some HTML in ticks, legends and hovers. Pass it as data, never inside a template."""
    return html.escape(shorten(text, length), quote=False)
