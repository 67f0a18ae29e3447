"""Label identities. Results and gold labels hold ids, so a rename or a merge touches one row."""

from collections.abc import Iterable

from closecall.model.classifiers import assign_colors
from closecall.store.engine.sql import Sql, cached_read


def label_ids(sql: Sql, question: str, names: Iterable[str]) -> dict[str, int]:
    """Return the id of each label name, and add the new ones. A former name finds its merged row."""
    wanted = list(dict.fromkeys(names))
    query = """
        SELECT name, id FROM labels WHERE question = $question ORDER BY merged_into IS NULL, id DESC
    """
    known = dict(sql.rows(query, question=question))
    if missing := [name for name in wanted if name not in known]:
        known |= dict(
            sql.rows(
                "INSERT INTO labels (question, name) SELECT $question, unnest($names) RETURNING name, id",
                question=question,
                names=missing,
            )
        )
    return {name: known[name] for name in wanted}


@cached_read
def label_names(sql: Sql) -> dict[int, str]:
    """Return the name that each label id goes by today."""
    return dict(sql.rows("SELECT id, name FROM current_labels"))


def ids_today(sql: Sql, question: str) -> dict[str, int]:
    query = "SELECT name, id FROM labels WHERE question = $question AND merged_into IS NULL ORDER BY id"
    return dict(sql.rows(query, question=question))


@cached_read
def question_labels(sql: Sql, question: str) -> list[str]:
    """Return the labels of a question, oldest first, whoever gave them."""
    return list(ids_today(sql, question))


@cached_read
def label_colors(sql: Sql) -> dict[str, str]:
    """Return each label's colour by name, so that it is the same on every page and for every classifier."""
    return assign_colors(sql.rows("SELECT question, name FROM labels ORDER BY id"))


@cached_read
def known_questions(sql: Sql) -> list[str]:
    return sql.column(
        "SELECT question FROM labels UNION SELECT question FROM samples WHERE question <> '' ORDER BY ALL"
    )


@cached_read
def gold_by_question(sql: Sql) -> dict[str, int]:
    """Count the traces that have a gold label on each question."""
    return dict(sql.rows("SELECT question, count(*) FROM gold GROUP BY ALL ORDER BY ALL"))
