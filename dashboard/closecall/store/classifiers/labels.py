"""Label identities. Results and gold labels hold ids, so a rename or a merge touches one row."""

from collections.abc import Iterable

from closecall.model.base import now
from closecall.model.classifiers import NewOption, assign_colors
from closecall.model.definitions import listed
from closecall.model.errors import NotFoundError
from closecall.store.engine.sql import Sql, cached_read, writes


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


# A condition on a gold label and a row of `new_options`: the label might have been that option, had it existed.
PREDATES_OPTION = """given.given_at < gained.since
    AND (gained.takes_from IS NULL OR list_contains(gained.takes_from, given.label))"""


def record_new_options(sql: Sql, question: str, labels: Iterable[int], is_first_case: bool = False) -> None:
    """Record that the question gains these options, if it has gold labels from before they first existed."""
    for label in labels:
        sql.run(
            """
            INSERT INTO new_options
            WITH given AS (
                SELECT label, created_at FROM imported_labels WHERE question = $question
                UNION ALL SELECT label, created_at FROM kept_reviews WHERE question = $question AND label IS NOT NULL
            )
            SELECT $question, $label, least($now, min(created_at) FILTER (label = $label)) AS since,
                   if($is_first_case, []::INTEGER[], NULL)
            FROM given HAVING min(created_at) < since AND $label NOT IN (SELECT label FROM new_options)
            """,
            question=question,
            label=label,
            is_first_case=is_first_case,
            now=now(),
        )


@cached_read
def gained_options(sql: Sql, questions: list[str]) -> dict[int, str]:
    """Return the names of these questions' new options, by label id."""
    query = "SELECT label, name FROM new_options JOIN labels ON id = label WHERE list_contains($asked, labels.question)"
    return dict(sql.rows(query, asked=questions))


@cached_read
def new_options(sql: Sql, question: str) -> list[NewOption]:
    """Return the options that a question gained after it had gold labels, oldest first."""
    if not gained_options(sql, [question]):
        return []
    names = label_names(sql)
    rows = sql.rows(
        f"""
        SELECT label, since, takes_from,
               (SELECT count(given.label) FROM blind_labels given WHERE question = $question AND {PREDATES_OPTION})
        FROM new_options gained WHERE question = $question ORDER BY since, label
        """,
        question=question,
    )
    return [
        NewOption(
            question=question,
            label=names[label],
            since=since,
            takes_from=sources and sorted({names[one] for one in sources if one in names}),
            asked_again=count,
        )
        for label, since, sources, count in rows
    ]


@writes
def set_takes_from(sql: Sql, question: str, label: str, sources: list[str] | None) -> NewOption:
    """Record which labels a new option takes its traces from. None means any of them."""
    ids = ids_today(sql, question)
    for name in (name for name in (label, *(sources or ())) if name not in ids):
        raise NotFoundError(f"{question} has no label called {name}. Its labels are {listed(ids)}.")
    with_former_names = (
        "(SELECT coalesce(list(id), []) FROM current_labels WHERE list_contains($sources, current_id))"
    )
    if not sql.value(
        f"UPDATE new_options SET takes_from = {'NULL' if sources is None else with_former_names} WHERE label = $label",
        label=ids[label],
        sources=[ids[name] for name in sources or ()] or [0],
    ):
        raise NotFoundError(f"{label} is not a new option: every gold label of {question} could name it.")
    return next(option for option in new_options(sql, question) if option.label == label)
