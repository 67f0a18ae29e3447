"""How a finding shows itself in little room, as in a notebook: its sentence and a short table."""

from html import escape
from typing import TYPE_CHECKING, Any

from closecall.model.base import Model

if TYPE_CHECKING:
    import pandas as pd

Rows = list[dict[str, Any]]

_MOST_ROWS = 12


def shorten(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


class Displayed(Model):
    def _sentence(self) -> str:
        return str(vars(self)["summary"])

    def _rows(self) -> Rows:
        raise NotImplementedError

    def _fields(self, *names: str) -> Rows:
        return [{name: getattr(self, name) for name in names}]

    def to_frame(self) -> "pd.DataFrame":
        """The table that a notebook shows, with all its rows."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._sentence()}>"

    def __str__(self) -> str:
        return self._sentence()

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        table = frame.head(_MOST_ROWS).map(_cell).to_html(index=False, border=0) if len(frame) else ""
        rest = f"<p>The first {_MOST_ROWS} of {len(frame):,} rows. <code>to_frame()</code> has them all.</p>"
        # These classes keep Jupyter from reading the text between two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._sentence())}</p>'
            f"{table}{rest if len(frame) > _MOST_ROWS else ''}</div>"
        )

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_cell, value))
    if value is None or value != value:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
