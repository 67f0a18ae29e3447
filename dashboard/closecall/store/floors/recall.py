"""One label's probability on labelled results, and on all."""

from typing import NamedTuple

from closecall.model.scopes import Bounds, Subject
from closecall.store.engine.sql import Sql, remembered
from closecall.store.samples.order import exact
from closecall.store.samples.units import Units
from closecall.store.selection import probability_at


class Case(NamedTuple):
    probability: float
    is_hole: bool
    first: bool  # No earlier case has the same text.


def _probability(subject: Subject, label: str) -> str:
    """A label that an answer left out has no probability to speak of."""
    return f"coalesce({probability_at(subject.versions[0], label)}, 0)"


@remembered
def true_cases(sql: Sql, subject: Subject, bounds: Bounds, through: float, label: str) -> list[Case]:
    """The results placed before `through` that truly are this label, or are holes. The least probable first."""
    units = Units(sql, subject, bounds)
    rows = sql.rows(
        f"""
        SELECT {_probability(subject, label)}, gold IS NULL,
               text_hash IS NULL OR row_number() OVER (PARTITION BY text_hash ORDER BY r.place) = 1
        FROM ({units.labelled}) r JOIN (SELECT key, text_hash FROM traces) ON key = trace
        WHERE r.place >= {exact(bounds.after)} AND r.place < {exact(through)}
          AND (gold IS NULL OR gold IN (SELECT id FROM current_labels WHERE name = {units.values.bind(label)}))
        ORDER BY 1
        """,
        **units.values,
    )
    return [Case(*row) for row in rows]


@remembered
def count_flagged(
    sql: Sql, subject: Subject, bounds: Bounds, label: str, threshold: float
) -> tuple[int, int]:
    """The results at or above the threshold, and those that give this label a probability at all."""
    units = Units(sql, subject, bounds.but(draws=[]))
    query = f"""
        SELECT count(*) FILTER ({_probability(subject, label)} >= {exact(threshold)}),
               count({probability_at(subject.versions[0], label)})
        FROM ({units.all}) r
    """
    flagged, with_probability = sql.rows(query, **units.values)[0]
    return flagged, with_probability
