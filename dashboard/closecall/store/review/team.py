"""Review by several people: the work that is out with each, what each has done, and setting one's labels aside."""

from typing import NamedTuple

import pyarrow as pa

from closecall.model.base import Model, UtcTime, now
from closecall.model.errors import ConflictError, NotFoundError, Remedy
from closecall.model.review import OwnLabel, Work
from closecall.store.engine.sql import Sql, cached_read, reads, writes

# Work is done when its holder has answered, or when as many people have as it was given to, since a
# vendor's sheet may come back under other names.
_ASSIGNED = """(
    SELECT a.*, coalesce(own, false) OR answers >= count(*) OVER (PARTITION BY a.sample, a.trace) AS is_done,
           coalesce(skipped, false) AS skipped
    FROM (
        SELECT a.sample, a.period, a.question, a.trace, a.holder, a.place, a.created_at,
               count(DISTINCT lower(reviewer)) AS answers, bool_or(lower(reviewer) = lower(holder)) AS own,
               bool_and(source = 'skipped') FILTER (lower(reviewer) = lower(holder)) AS skipped
        FROM assignments a LEFT JOIN given_reviews r
            ON r.trace = a.trace AND r.question = a.question AND r.blind AND r.created_at >= a.created_at
        WHERE a.sample IN (SELECT id FROM samples WHERE closed_at IS NULL) GROUP BY ALL
    ) a
)"""
_LONGEST_PAUSE_SECONDS = 600


class Portion(NamedTuple):
    period: int
    trace: int
    holder: str


class Tally(Model):
    """One reviewer's counts. `shared` traces have a label from someone else too."""

    reviewer: str
    labels: int
    skipped: int
    seconds_each: float | None
    shared: int
    agreed: int
    set_aside: bool
    last_at: UtcTime


@writes
def add_assignments(sql: Sql, sample: int, question: str, shares: list[Portion]) -> None:
    if not traces_out(sql, question).isdisjoint(share.trace for share in shares):
        raise ConflictError("Someone has just given out some of the same traces. Try again.")
    periods, traces, holders = zip(*shares, strict=True)
    with sql.using(
        shares=pa.table({"period": periods, "trace": traces, "holder": holders, "place": range(len(shares))})
    ):
        sql.run(
            "INSERT INTO assignments BY NAME SELECT *, $sample AS sample, $question AS question, "
            "$now AS created_at FROM shares",
            sample=sample,
            question=question,
            now=now(),
        )


@writes
def take_back_assignments(sql: Sql, sample: int, holder: str | None) -> None:
    sql.run(
        f"""
        DELETE FROM assignments WHERE sample = $sample AND (trace, holder) IN (
            SELECT trace, holder FROM {_ASSIGNED}
            WHERE sample = $sample AND NOT is_done AND lower(holder) = lower(coalesce($holder, holder))
        )
        """,
        sample=sample,
        holder=holder,
    )


@cached_read
def traces_out(sql: Sql, question: str) -> set[int]:
    """Return the traces that are reserved, because someone has been given them and has yet to answer."""
    if not sql.rows("SELECT 1 FROM assignments LIMIT 1"):
        return set()
    return set(
        sql.column(
            f"SELECT trace FROM {_ASSIGNED} WHERE question = $question AND NOT is_done", question=question
        )
    )


@reads
def waiting_for(sql: Sql, sample: int, holder: str, with_skipped: bool = False) -> list[Portion]:
    rows = sql.rows(
        f"""
        SELECT period, trace, holder FROM {_ASSIGNED} WHERE sample = $sample AND lower(holder) = lower($holder)
        AND (NOT is_done OR (skipped AND $with_skipped)) ORDER BY created_at, place
        """,
        sample=sample,
        holder=holder,
        with_skipped=with_skipped,
    )
    return [Portion(*row) for row in rows]


@reads
def given_to(sql: Sql, holder: str) -> set[tuple[int, str, str, str]]:
    """Return the sample, question, dataset and id of every trace that a person has been given, done or not."""
    query = """
        SELECT DISTINCT unnest([sample, period]), question, dataset, id FROM assignments JOIN traces ON key = trace
        WHERE lower(holder) = lower($holder)
    """
    return set(sql.rows(query, holder=holder))


@cached_read
def list_work(sql: Sql, sample: int | None, holder: str | None) -> list[Work]:
    rows = sql.records(
        f"""
        SELECT sample, question, min(holder) AS holder, count(*) AS traces, count(*) FILTER (is_done) AS done,
               min(created_at) AS given_at
        FROM {_ASSIGNED} WHERE sample = coalesce($sample, sample) AND lower(holder) = lower(coalesce($holder, holder))
        GROUP BY sample, question, lower(holder) ORDER BY sample, lower(holder)
        """,
        sample=sample,
        holder=holder,
    )
    return [Work(**row) for row in rows]


@reads
def own_labels(sql: Sql, reviewer: str, limit: int) -> list[OwnLabel]:
    """Return a reviewer's latest label on each trace, newest first."""
    rows = sql.records(
        f"""
        SELECT t.id AS trace_id, r.question, today.name AS label, note, r.created_at
        FROM (
            FROM given_reviews WHERE lower(reviewer) = lower($reviewer) AND source <> 'note'
            QUALIFY id = max(id) OVER (PARTITION BY trace, question) ORDER BY id DESC LIMIT {limit:d}
        ) r JOIN traces t ON key = trace LEFT JOIN current_labels today ON today.id = label ORDER BY r.id DESC
        """,
        reviewer=reviewer,
    )
    return [OwnLabel(**row) for row in rows]


@cached_read
def tally_reviewers(sql: Sql, question: str | None) -> list[Tally]:
    """Count each reviewer's work. They agree on a trace if no label is commoner than theirs among the others'."""
    rows = sql.records(
        f"""
        WITH given AS MATERIALIZED (
            SELECT *, lower(reviewer) AS who, who IN (FROM reviewers_aside) AS set_aside FROM given_reviews
            WHERE question = coalesce($question, question) AND question <> '' AND source <> 'note'
        ),
        latest AS MATERIALIZED (
            SELECT trace, own.question, who, set_aside, current_id AS label FROM (
                SELECT trace, question, who, set_aside, arg_max_null(label, (created_at, id)) AS id FROM given
                WHERE source NOT IN ('skipped', 'settled') GROUP BY ALL
            ) own JOIN current_labels USING (id)
        ),
        votes AS (
            SELECT own.who, trace, question, own.label = other.label AS is_own, count(*) AS votes
            FROM latest own JOIN latest other USING (trace, question)
            WHERE own.who <> other.who AND NOT other.set_aside
            GROUP BY own.who, trace, question, own.label, other.label
        ),
        agreement AS (
            SELECT who, count(*) AS shared, count(*) FILTER (agrees) AS agreed
            FROM (SELECT who, max(votes) FILTER (is_own) = max(votes) AS agrees FROM votes
                  GROUP BY who, trace, question)
            GROUP BY who
        ),
        pace AS (
            SELECT who, median(pause) AS seconds_each FROM (
                SELECT who, epoch(created_at - lag(created_at) OVER (PARTITION BY who ORDER BY created_at)) AS pause
                FROM given WHERE import_id IS NULL AND source NOT IN ('import', 'api')
            ) WHERE pause < {_LONGEST_PAUSE_SECONDS} GROUP BY who
        )
        SELECT reviewer, labels, skipped, seconds_each, coalesce(shared, 0) AS shared, coalesce(agreed, 0) AS agreed,
               set_aside, last_at
        FROM (
            SELECT who, set_aside, min(reviewer) AS reviewer, max(created_at) AS last_at,
                   count(DISTINCT (trace, question)) FILTER (label IS NOT NULL) AS labels,
                   count(DISTINCT (trace, question)) FILTER (source = 'skipped') AS skipped
            FROM given GROUP BY ALL
        ) LEFT JOIN agreement USING (who) LEFT JOIN pace USING (who) ORDER BY labels DESC, who LIMIT 1000
        """,
        question=question,
    )
    return [Tally(**row) for row in rows]


@writes
def mark_aside(sql: Sql, reviewer: str, aside: bool) -> None:
    if aside and not sql.rows(
        "SELECT 1 FROM reviews WHERE lower(reviewer) = lower($name) LIMIT 1", name=reviewer
    ):
        raise NotFoundError(
            f"Nobody called {reviewer} has given a label.", Remedy("To list them", "reviewers")
        )
    sql.run("DELETE FROM reviewers_aside WHERE name = lower($name)", name=reviewer)
    if aside:
        sql.run("INSERT INTO reviewers_aside VALUES (lower($name))", name=reviewer)
