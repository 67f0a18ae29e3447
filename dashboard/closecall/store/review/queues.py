"""Which traces wait in each review queue, in what order, and the labels to choose from."""

from typing import Any

from closecall.model.base import UtcTime
from closecall.model.classifiers import NEUTRAL, Version
from closecall.model.decide import Decision
from closecall.model.definitions import Description
from closecall.model.results import ResultFilter
from closecall.model.review import LabelOption, Queue, QueueCount, QueueRequest, Waiting
from closecall.model.samples import FrozenScope, Scope
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.classifiers.labels import label_colors
from closecall.store.compare.pairs import Pairing
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, cached_read, reads
from closecall.store.samples.order import floor_of, has_trials
from closecall.store.selection import select_results, sureness_column

# A query for (trace, place) with one row for each trace, lowest place first, and its values.
Members = tuple[str, dict[str, Any]]

_SENT = (
    "FROM decisions WHERE reason IS NOT NULL AND classifier = $key AND dataset = coalesce($dataset, dataset)"
)
# With these reasons no floor chose the trace, so its label can count in an estimate if the answer is hidden.
_HIDDEN = {
    "no_floor": "Sent here because there was no floor.",
    "stale": "Sent here because the floor was stale.",
    "broken": "Sent here because the floor was broken.",
}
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
def unanswered_decisions(
    sql: Sql, key: str, dataset: str | None, limit: int
) -> tuple[list[int], int, UtcTime | None]:
    """Return the oldest traces that `decide` sent to review and that lack a gold label, their count and first time."""
    question = find_classifier(sql, key).question
    if not sql.rows(f"SELECT 1 {_SENT} LIMIT 1", key=key, dataset=dataset):  # The gold view is slow to plan.
        return [], 0, None
    ((front, count, oldest),) = sql.rows(
        f"""
        SELECT min_by(trace, (since, trace), {limit:d}), count(*), min(since) FROM (
            SELECT trace, min(created_at) AS since {_SENT}
            AND trace NOT IN (SELECT trace FROM gold WHERE question = $question) GROUP BY trace
        )
        """,
        key=key,
        dataset=dataset,
        question=question,
    )
    return front or [], count, oldest


@reads
def why_sent(sql: Sql, key: str, keys: list[int]) -> dict[int, Waiting]:
    """Return the first decision that sent each of these traces to review, without an answer that is to be hidden."""
    question, found = find_classifier(sql, key).question, {}
    query = f"SELECT trace, reply, created_at {_SENT} AND {key_list('trace', keys)} ORDER BY created_at DESC"
    for trace, reply, since in sql.rows(query, key=key, dataset=None):
        decision = Decision.model_validate_json(reply)
        told = decision.model_dump(include=set(Waiting.model_fields)) | {
            "why": f"Sent here because {decision.summary.partition(': ')[2]}"
        }
        if hidden := _HIDDEN.get(told["reason"]):
            told |= {"why": hidden, "choice": None, "confidence": None}
        found[trace] = Waiting(**told, question=question, since=since, blind=bool(hidden))
    return found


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
    described = in_use | {
        name: Description.read(text).in_words
        for v in reversed(versions)
        for name, text in v.descriptions.items()
    }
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
    if queue.kind == "decisions":
        values = {"key": versions[0].key, "dataset": queue.dataset}
        return f"SELECT trace, epoch_us(min(created_at)) AS place {_SENT} GROUP BY trace", values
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
    if has_trials(sql, version.id):
        return f"SELECT r.trace, min({sureness}) AS place {source} GROUP BY r.trace", values
    return f"SELECT r.trace, {sureness} AS place {source}", values
