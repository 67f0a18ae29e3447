"""Which traces wait in each review queue, in what order, and the labels to choose from."""

from typing import Any

from closecall.model.classifiers import NEUTRAL, Version
from closecall.model.results import ResultFilter
from closecall.model.review import LabelOption, Queue, QueueCount, QueueRequest
from closecall.model.samples import FrozenScope, Scope
from closecall.store.classifiers.labels import label_colors
from closecall.store.compare.pairs import Pairing
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, cached_read, reads
from closecall.store.samples.order import floor_of, has_trials
from closecall.store.selection import select_results, sureness_column

# A query for (trace, place) with one row for each trace, lowest place first, and its values.
Members = tuple[str, dict[str, Any]]

_OWN = "lower(reviewer) = lower($reviewer) AND label IS NOT NULL"


@reads
def waiting_traces(
    sql: Sql, request: QueueRequest, versions: list[Version], limit: int
) -> tuple[list[int], QueueCount]:
    """Return the first traces of any queue but a sample's, and its counts. `versions` are those it reads."""
    members, values = _members(sql, request.queue, versions)
    waits = f"trace NOT IN (SELECT unnest($passed::BIGINT[])) AND trace NOT IN ({_done(request)})"
    ((total, waiting, front),) = sql.rows(
        f"""
        SELECT count(*), count(*) FILTER (waits), min_by(trace, (place, trace), {limit:d}) FILTER (waits)
        FROM (SELECT trace, coalesce(place::DOUBLE, 'inf') AS place, {waits} AS waits FROM ({members}))
        """,
        **values | {"passed": request.passed, "reviewer": request.reviewer, "question": versions[0].question},
    )
    return front or [], QueueCount(total=total, waiting=waiting)


@cached_read
def count_conflicts(sql: Sql, question: str, dataset: str | None) -> int:
    members, values = _conflicts(dataset)
    count: int = sql.value(f"SELECT count(*) FROM ({members})", question=question, **values)
    return count


@cached_read
def label_options(sql: Sql, question: str, versions: list[Version]) -> list[LabelOption]:
    """Return the versions' labels and then the question's others, in an order that no answer influences."""
    # The rest are typos that were undone, or were left by a classifier that is gone.
    in_use = dict(
        sql.rows(
            """
            SELECT DISTINCT name, description FROM current_labels
            WHERE question = $question AND id IN (
                SELECT unnest(label_ids) FROM versions
                UNION SELECT label FROM failure_modes WHERE NOT retired
                UNION SELECT label FROM kept_reviews
                UNION SELECT label FROM imported_labels
            )
            """,
            question=question,
        )
    )
    names: dict[str, None] = {}
    for first in versions[:1]:
        # An imported choice lists its labels as they first won, which would hint at the answers.
        in_order = first.definition or first.kind != "choice"
        names = dict.fromkeys(first.labels if in_order else sorted(first.labels, key=str.casefold))
    names |= dict.fromkeys(sorted(in_use, key=str.casefold))
    if versions and versions[0].kind == "choice":
        names |= dict.fromkeys(label for other in versions[1:] for label in other.labels)
    described = in_use | {name: text for v in reversed(versions) for name, text in v.descriptions.items()}
    colors = label_colors(sql)
    return [
        LabelOption(
            name=name,
            description=described.get(name),
            color=colors.get(name, NEUTRAL),
            is_new=name not in in_use,
        )
        for name in names
    ]


@reads
def labelled_and_disputed(
    sql: Sql, question: str, reviewer: str, keys: list[int]
) -> tuple[set[int], set[int]]:
    """Return which of these traces the reviewer has labelled blind, and which have reviewers who differ."""
    these = f"question = $question AND {key_list('trace', keys)}"
    own = f"SELECT trace FROM kept_reviews WHERE {these} AND blind AND {_OWN}"
    disputed = f"SELECT trace FROM disputes WHERE {these}"
    return set(sql.column(own, question=question, reviewer=reviewer)), set(
        sql.column(disputed, question=question)
    )


def _done(request: QueueRequest) -> str:
    """Return a query for the traces not to ask about again. Disputed ones wait in the conflicts queue."""
    queue = request.queue
    if queue.kind == "conflicts" or (
        queue.include_labelled and (request.revisit or queue.kind == "filtered")
    ):
        return "SELECT 0 WHERE false"
    if queue.include_labelled:  # A second reviewer goes on from where they were.
        return f"SELECT trace FROM kept_reviews WHERE question = $question AND {_OWN}"
    return (
        "SELECT trace FROM gold WHERE question = $question UNION ALL SELECT trace FROM disputes "
        "WHERE question = $question"
    )


def _members(sql: Sql, queue: Queue, versions: list[Version]) -> Members:
    if queue.kind == "conflicts":
        return _conflicts(queue.dataset)
    if queue.kind == "disagreements":
        # Where both are sure and differ, one of them is badly wrong.
        pairing = Pairing(
            sql, versions[0], versions[1], FrozenScope.of(Scope(dataset=queue.dataset)), with_picked=True
        )
        return f"SELECT trace, -least(a_sure, b_sure) AS place {pairing.disagreements}", pairing.values
    return _least_sure(sql, queue, versions[0])


def _conflicts(dataset: str | None) -> Members:
    query = "SELECT trace, sample IS NULL AS place FROM disputes WHERE question = $question"
    if dataset is not None:
        query += " AND trace IN (SELECT key FROM traces WHERE dataset = $dataset)"
    return query, {"dataset": dataset}


def _least_sure(sql: Sql, queue: Queue, version: Version) -> Members:
    wanted = queue.filter or ResultFilter(dataset=queue.dataset)
    if queue.kind == "low_confidence":
        wanted = ResultFilter(dataset=queue.dataset, low_confidence=version.kind != "noul")
    selection = select_results(sql, wanted, [version])
    sureness, source, values = sureness_column(version), selection.source(), selection.values
    if queue.kind == "low_confidence" and version.kind == "noul":
        # A noul is never tagged, but its floor fills the queue. Without one, every answer is listed.
        source += (
            f" AND {sureness} < {floor_of(version)}"
            if version.classifier.floor
            else f" AND {sureness} IS NOT NULL"
        )
    # Grouping millions of rows is most of the work, and is needed only with trials.
    if has_trials(sql, version):
        return f"SELECT r.trace, min({sureness}) AS place {source} GROUP BY r.trace", values
    return f"SELECT r.trace, {sureness} AS place {source}", values
