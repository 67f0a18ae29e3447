"""The failure modes: labels of one shared question, which classifiers read afresh on every run."""

from closecall.model.classifiers import HEALTHY, FailureMode
from closecall.model.definitions import FAILURE_MODE_QUESTION, NO_MATCH, Definition, folded, listed
from closecall.model.errors import ConflictError, NotFoundError
from closecall.model.limits import MAX_LABELS
from closecall.store.classifiers.labels import ids_today, record_new_options
from closecall.store.engine.sql import Sql, reads, writes


@reads
def list_modes(sql: Sql, with_retired: bool = False) -> list[FailureMode]:
    """Return the failure modes in the order that a model sees them. `none` is not a failure mode."""
    rows = sql.records(
        """
        SELECT name, description AS definition, retired FROM failure_modes JOIN labels ON id = label
        WHERE $with_retired OR NOT retired ORDER BY id
        """,
        with_retired=with_retired,
    )
    return [FailureMode(**row) for row in rows]


def with_failure_modes(sql: Sql, definition: Definition) -> Definition:
    """Return the definition with today's failure modes and `none` as its options."""
    options = {mode.name: mode.definition for mode in list_modes(sql)} | {NO_MATCH: HEALTHY}
    return Definition.parse(definition.model_dump() | {"options": options})


@writes
def add_mode(sql: Sql, name: str, definition: str, is_first_case: bool = False) -> None:
    """Add a failure mode. A retired mode or an imported label of this name joins with its history."""
    for mode in list_modes(sql):
        if folded(mode.name) == folded(name):
            raise ConflictError(f"There is already a failure mode called {mode.name}. Edit that one instead.")
    ids = ids_today(sql, FAILURE_MODE_QUESTION)
    label = ids.get(name) or next((ids[known] for known in ids if folded(known) == folded(name)), None)
    if label is None:
        refuse_former_name(sql, FAILURE_MODE_QUESTION, name)
        label = sql.value(
            "INSERT INTO labels (question, name) VALUES ($question, $name) RETURNING id",
            question=FAILURE_MODE_QUESTION,
            name=name,
        )
    sql.run("UPDATE labels SET description = $text WHERE id = $label", text=definition, label=label)
    if not sql.rows("SELECT 1 FROM failure_modes WHERE label = $label", label=label):
        record_new_options(sql, FAILURE_MODE_QUESTION, [label], is_first_case)
    _offer(sql, label)


def refuse_former_name(sql: Sql, question: str, name: str, wanted_by: str | None = None) -> None:
    """Refuse a name that stands for a label other than `wanted_by`, since files that use it would change meaning."""
    query = """
        SELECT own.name, today.name FROM labels own JOIN current_labels today USING (id)
        WHERE own.question = $question ORDER BY id DESC
    """
    for former, today in sql.rows(query, question=question):
        if folded(former) == folded(name) and today != wanted_by:
            raise ConflictError(
                f"{former} was renamed or merged, and now counts as {today}. Choose another name."
            )


@writes
def describe_mode(sql: Sql, name: str, definition: str) -> None:
    sql.run("UPDATE labels SET description = $text WHERE id = $id", text=definition, id=_mode_id(sql, name))


@writes
def retire_mode(sql: Sql, name: str) -> None:
    sql.run("UPDATE failure_modes SET retired = true WHERE label = $id", id=_mode_id(sql, name))
    _check_size(sql)


def hand_over_mode(sql: Sql, source: int, target: int, target_name: str) -> None:
    """Offer the label that remains after a merge as a failure mode, if the merged one was offered."""
    retired = sql.column("DELETE FROM failure_modes WHERE label = $source RETURNING retired", source=source)
    if retired == [False] and target_name != NO_MATCH:
        _offer(sql, target)
    _check_size(sql)


def _offer(sql: Sql, label: int) -> None:
    sql.run("DELETE FROM failure_modes WHERE label = $label", label=label)
    sql.run("INSERT INTO failure_modes VALUES ($label, false)", label=label)
    _check_size(sql)


def _check_size(sql: Sql) -> None:
    size = len(list_modes(sql))
    if not size:
        raise ConflictError("The taxonomy needs at least one failure mode. Add another one first.")
    if size >= MAX_LABELS:
        raise ConflictError(
            f"The taxonomy holds {MAX_LABELS - 1} failure modes at most. Merge or retire one."
        )


def _mode_id(sql: Sql, name: str) -> int:
    ids: dict[str, int] = dict(sql.rows("SELECT name, id FROM failure_modes JOIN labels ON id = label"))
    if name not in ids:
        raise NotFoundError(f"There is no failure mode called {name}. They are {listed(ids)}.")
    return ids[name]
