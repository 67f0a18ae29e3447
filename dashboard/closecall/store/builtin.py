"""The built-in classifier's work list, its training examples and its trained versions."""

from typing import Any, NamedTuple

from closecall.model.base import Model
from closecall.model.classifiers import Version
from closecall.model.definitions import Definition
from closecall.model.improve import LearnedModel
from closecall.model.values import FLOOR_SLACK
from closecall.store.classifiers.catalog import publish
from closecall.store.data.traces import key_list
from closecall.store.engine.spool import Frame
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.improve import add_learned_model, digest_of
from closecall.store.selection import check_dataset, sureness_column

_IN_SCOPE = "($dataset IS NULL OR t.dataset = $dataset)"

# More examples barely move a label's mean, and more held-out labels barely change the verdict.
_CANDIDATES_PER_LABEL = 300
_MOST_HELD_OUT = 2_000
FEWEST_HELD_OUT = 30


class WorkList(Model):
    pending: Frame  # `key`, and the `expected` label's name.
    answered: int
    without_text: int


class Example(NamedTuple):
    trace_key: int
    label: str


class TrainingSplit(Model):
    learn: list[Example]
    held_out: list[Example]
    is_fair: bool  # The held-out labels are a random draw.
    unlabelled: (
        list[int] | None
    )  # If they are not, the held-out traces beside them. None if there are too many.


@reads
def work_list(sql: Sql, source_id: int | None, target_id: int | None, dataset: str | None) -> WorkList:
    """List the traces that the target version has yet to answer, among the source version's or among all."""
    if dataset is not None:
        check_dataset(sql, dataset)
    scope = f"""(
        SELECT t.key, t.has_text, label.name AS expected,
               t.key IN (SELECT trace FROM results WHERE version = $target AND outcome <> 'error') AS answered
        FROM traces t
        {"LEFT" if source_id is None else ""} JOIN (
            SELECT trace, arg_min(expected, trial) AS expected FROM results WHERE version = $source GROUP BY ALL
        ) asked ON asked.trace = t.key
        LEFT JOIN current_labels label ON label.id = asked.expected
        WHERE {_IN_SCOPE} AND t.key NOT IN (FROM incomplete_traces)
    )"""
    values = {"source": source_id or 0, "target": target_id or 0, "dataset": dataset}
    counts = sql.records(
        f"SELECT count(*) FILTER (answered) AS answered, count(*) FILTER (NOT has_text) AS without_text FROM {scope}",
        **values,
    )
    pending = sql.table(
        f"SELECT key, expected FROM {scope} WHERE has_text AND NOT answered ORDER BY key", **values
    )
    return WorkList(pending=pending, **counts[0])


@reads
def training_split(
    sql: Sql, student: Version, teacher: Version | None, floor: float, dataset: str | None, drawn: list[int]
) -> TrainingSplit:
    """Return the examples to learn from, and the gold labels to test on.

    Examples are gold labels, or the teacher's answers at or above the floor. The test uses the gold labels of the
    `drawn` traces if there are enough, and otherwise all.
    """
    if dataset is not None:
        check_dataset(sql, dataset)
    gold = "SELECT trace, label FROM gold WHERE question = $question"
    taught = gold
    if teacher is not None:
        # A trace counts when every trial is sure of the same label.
        taught = f"""
            SELECT r.trace, min(today.current_id) AS label
            FROM results r JOIN current_labels today ON today.id = r.choice
            WHERE r.version = $teacher GROUP BY r.trace
            HAVING min(today.current_id) = max(today.current_id)
               AND min(coalesce({sureness_column(teacher)}, -1)) >= $floor - {FLOOR_SLACK}
        """
    values = {
        "question": student.question,
        "student": student.id,
        "teacher": teacher.id if teacher else 0,
        "floor": floor,
        "dataset": dataset,
    }
    learn = sql.rows(
        f"""
        SELECT trace, labels.name
        FROM (
            SELECT trace, label FROM ({taught}) JOIN traces t ON t.key = trace WHERE t.has_text AND {_IN_SCOPE}
            QUALIFY row_number() OVER (PARTITION BY label ORDER BY hash(trace)) <= {_CANDIDATES_PER_LABEL}
        )
        JOIN traces t ON t.key = trace JOIN labels ON labels.id = label
        ORDER BY trace
        """,
        **values,
    )
    testable = f"""
        FROM traces t LEFT JOIN ({gold}) ON t.key = trace LEFT JOIN labels ON labels.id = label
        WHERE t.has_text AND {_IN_SCOPE}
          AND t.text_hash NOT IN (SELECT text_hash FROM learned_texts WHERE version = $student)
    """

    def held_out(among: str) -> list[Any]:
        return sql.rows(
            f"SELECT t.key, labels.name {testable} AND {among} ORDER BY place LIMIT {_MOST_HELD_OUT}",
            **values,
        )

    tests = held_out(f"label IS NOT NULL AND {key_list('t.key', drawn)}")
    is_fair, unlabelled = len(tests) >= FEWEST_HELD_OUT, []
    if not is_fair:
        tests, unlabelled = held_out("label IS NOT NULL"), [key for key, _ in held_out("label IS NULL")]
    return TrainingSplit(
        learn=[Example(*row) for row in learn],
        held_out=[Example(*row) for row in tests],
        is_fair=is_fair,
        unlabelled=unlabelled if len(unlabelled) < _MOST_HELD_OUT else None,
    )


@writes
def publish_trained(
    sql: Sql, definition: Definition, model: LearnedModel, teacher: str | None, labels_inferred: bool
) -> Version:
    details = {"folds": (digest := digest_of(model)), "teacher": teacher}
    version = publish(sql, definition, details=details, labels_inferred=labels_inferred)
    add_learned_model(sql, version.question, model, digest)
    return version


@writes
def set_unfinished(sql: Sql, version_id: int, unfinished: bool) -> None:
    sql.run(
        "UPDATE versions SET unfinished = $unfinished WHERE id = $id", id=version_id, unfinished=unfinished
    )
