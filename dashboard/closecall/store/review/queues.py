"""Which traces wait in each review queue, in what order, and the labels to choose from."""

from typing import Any

from closecall.model.catalog import Version
from closecall.model.filters import ResultFilter
from closecall.model.palette import NEUTRAL
from closecall.model.review import LabelOption, Queue, QueueCount
from closecall.store.classifiers.labels import label_colors
from closecall.store.compare.pairs import Pairing
from closecall.store.engine.sql import Sql, reads
from closecall.store.selection import select_results, sureness_column

# A query for (trace, place) with one row for each trace, lowest place first, and its values.
Members = tuple[str, dict[str, Any]]


@reads
def waiting_traces(
    sql: Sql, queue: Queue, versions: list[Version], passed: list[int], limit: int
) -> tuple[list[int], QueueCount]:
    """The front of a queue, without the traces in `passed`. `versions` are its classifier and the other."""
    members, values = _members(sql, queue, versions)
    waits = f"trace NOT IN (SELECT unnest($passed::BIGINT[])) AND trace NOT IN ({_labelled(queue)})"
    ((total, waiting, front),) = sql.rows(
        f"""
        SELECT count(*), count(*) FILTER (waits), min_by(trace, (place, trace), {limit:d}) FILTER (waits)
        FROM (SELECT trace, coalesce(place::DOUBLE, 'inf') AS place, {waits} AS waits FROM ({members}))
        """,
        **values | {"passed": passed, "question": versions[0].question},
    )
    return front or [], QueueCount(total=total, waiting=waiting)


@reads
def count_conflicts(sql: Sql, question: str, dataset: str | None) -> int:
    members, values = _conflicts(dataset)
    count: int = sql.value(f"SELECT count(*) FROM ({members})", question=question, **values)
    return count


@reads
def label_options(sql: Sql, versions: list[Version]) -> list[LabelOption]:
    """The versions' labels and then the question's others, in an order that no answer influences."""
    question = versions[0].question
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
    first = versions[0]
    # An imported choice lists its labels as they first won, which would hint at the answers.
    own = (
        first.labels if first.definition or first.kind != "choice" else sorted(first.labels, key=str.casefold)
    )
    names = dict.fromkeys([*own, *sorted(in_use, key=str.casefold)])
    if first.kind == "choice":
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


def _labelled(queue: Queue) -> str:
    """Traces that are not asked about again. Those where reviewers differ wait among the conflicts."""
    if queue.include_labelled or queue.kind == "conflicts":
        return "SELECT 0 WHERE false"
    which = "all" if queue.kind != "sample" else "blind" if queue.other else "representative"
    return f"""
        SELECT trace FROM resolved_labels('{which}') WHERE question = $question
        UNION ALL SELECT trace FROM reviewed_labels('{which}') WHERE question = $question AND NOT agreed
    """


def _members(sql: Sql, queue: Queue, versions: list[Version]) -> Members:
    if queue.kind == "sample":
        query = "SELECT trace, position AS place FROM sample_members WHERE sample = $sample"
        return query, {"sample": queue.sample}
    if queue.kind == "conflicts":
        return _conflicts(queue.dataset)
    if queue.kind == "disagreements":
        # Where both are sure and differ, one of them is badly wrong.
        pairing = Pairing(sql, versions[0], versions[1], queue.dataset)
        return f"SELECT trace, -least(a_sure, b_sure) AS place {pairing.disagreements}", pairing.values
    return _least_sure(sql, queue, versions[0])


def _conflicts(dataset: str | None) -> Members:
    query = "SELECT trace, NOT blind AS place FROM conflicts WHERE question = $question"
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
        floor = version.classifier.floor
        source += f" AND {sureness} < $floor" if floor else f" AND {sureness} IS NOT NULL"
        values = values | {"floor": floor and floor.value}
    # Grouping millions of rows is most of the work, and is needed only with trials.
    if sql.value("SELECT min(trial) < max(trial) FROM results WHERE version = $id", id=version.id):
        return f"SELECT r.trace, min({sureness}) AS place {source} GROUP BY r.trace", values
    return f"SELECT r.trace, {sureness} AS place {source}", values
