"""Users' text, made to fit a page or a chart."""

import html


def shorten(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def chart_text(text: str, length: int = 32) -> str:
    """Plotly renders some HTML in ticks, legends and hovers. Pass it as data, never inside a template."""
    return html.escape(shorten(text, length), quote=False)
