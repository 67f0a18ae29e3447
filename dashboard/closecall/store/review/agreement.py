"""How often reviewers gave the same label to the same trace."""

from closecall.model.base import Model
from closecall.store.engine.sql import Sql, remembered

_MOST_PAIRS = 200


class ReviewerPair(Model):
    first: str
    second: str
    counts: list[tuple[int, int, int]]  # The first's label, the second's, and on how many traces.


class Agreement(Model):
    shared: int  # Traces that two or more reviewers labelled.
    unanimous: int
    pairs: list[ReviewerPair]  # Those who share the most come first.


@remembered
def reviewer_agreement(sql: Sql, question: str, dataset: str | None) -> Agreement:
    """Each one's latest label, whether or not it was outvoted. A settlement is no opinion of its own."""
    in_dataset = "" if dataset is None else "AND trace IN (SELECT key FROM traces WHERE dataset = $dataset)"
    latest = f"""
        WITH own AS (
            SELECT trace, lower(reviewer) AS who, min(reviewer) AS name, arg_max_null(label, (created_at, id)) AS id
            FROM kept_reviews WHERE question = $question AND source NOT IN ('skipped', 'settled') {in_dataset}
            GROUP BY trace, who
        ),
        latest AS MATERIALIZED (
            SELECT trace, who, own.name, current_id AS label FROM own JOIN current_labels USING (id)
        )
    """
    ((shared, unanimous),) = sql.rows(
        f"""
        {latest} SELECT count(*), count(*) FILTER (same)
        FROM (SELECT min(label) = max(label) AS same FROM latest GROUP BY trace HAVING count(*) > 1)
        """,
        question=question,
        dataset=dataset,
    )
    pairs = sql.records(
        f"""
        {latest} SELECT min(a_name) AS first, min(b_name) AS second, list([a_label, b_label, traces]) AS counts
        FROM (
            SELECT a.who AS a, b.who AS b, min(a.name) AS a_name, min(b.name) AS b_name,
                   a.label AS a_label, b.label AS b_label, count(*) AS traces
            FROM latest a JOIN latest b ON a.trace = b.trace AND a.who < b.who GROUP BY ALL
        )
        GROUP BY a, b ORDER BY sum(traces) DESC, a, b LIMIT {_MOST_PAIRS}
        """,
        question=question,
        dataset=dataset,
    )
    return Agreement(shared=shared, unanimous=unanimous, pairs=[ReviewerPair(**pair) for pair in pairs])
