"""Renaming and merging the labels of any question. Reviews hold label ids, so they follow by themselves."""

from collections.abc import Collection

from closecall.model.classifiers import LabelUse, Version
from closecall.model.definitions import (
    FAILURE_MODE_QUESTION,
    MAX_DESCRIPTION_LENGTH,
    NO_MATCH,
    Definition,
    Description,
    folded,
    listed,
)
from closecall.model.errors import ConflictError, InputError, NotFoundError, Remedy
from closecall.model.values import FLOOR_SLACK
from closecall.store.classifiers.catalog import find_classifier, list_classifiers, list_versions, publish
from closecall.store.classifiers.definitions import publish_all
from closecall.store.classifiers.labels import ids_today
from closecall.store.classifiers.taxonomy import hand_over_mode, refuse_former_name
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.selection import probability_at


@reads
def label_uses(sql: Sql, question: str) -> list[LabelUse]:
    """Return today's labels of a question, oldest first, with how often models and people have given each."""
    rows = sql.records(
        """
        WITH chosen AS (
            SELECT choice AS id, count(*) AS results FROM results
            WHERE version IN (SELECT id FROM versions JOIN classifiers ON key = classifier
                              WHERE question = $question)
            GROUP BY ALL
        ),
        given AS (SELECT label AS id, count(*) AS gold FROM gold WHERE question = $question GROUP BY ALL)
        SELECT today.name, today.description,
               coalesce(list(DISTINCT own.name ORDER BY own.name) FILTER (own.name <> today.name), [])
                   AS former_names,
               coalesce(sum(results), 0) AS results, coalesce(sum(gold), 0) AS gold
        FROM current_labels today JOIN labels own USING (id)
        LEFT JOIN chosen USING (id) LEFT JOIN given USING (id)
        WHERE today.question = $question
        GROUP BY current_id, today.name, today.description ORDER BY current_id
        """,
        question=question,
    )
    return [LabelUse(**row) for row in rows]


@reads
def todays_names(sql: Sql, question: str) -> dict[str, str]:
    """Map every name that the question's labels have had to the name that it stands for today."""
    return dict(
        sql.rows(
            """
            SELECT own.name, today.name FROM labels own JOIN current_labels today USING (id)
            WHERE own.question = $question ORDER BY merged_into IS NULL, id DESC
            """,
            question=question,
        )
    )


@writes
def rename_label(sql: Sql, question: str, old: str, new: str, dry_run: bool = False) -> list[Version]:
    """Rename a label, and return the versions published for classifiers that list it as an option."""
    if dry_run:
        sql.discard()
    _rename(sql, question, old, new)
    return _republish(sql, question, old, new)


@writes
def publish_renaming(
    sql: Sql, definitions: list[Definition], renames: dict[str, str]
) -> list[tuple[Version | None, Version]]:
    """Save definitions as `publish_all` does, once the options that they rename have taken their labels along."""
    for old, new in renames.items():
        question = find_classifier(sql, definitions[0].key).question
        _rename(sql, question, old, new)
        _republish(sql, question, old, new, but={definition.key for definition in definitions})
    return publish_all(sql, definitions)


def _rename(sql: Sql, question: str, old: str, new: str) -> None:
    ids = _editable_labels(sql, question, old)
    if taken := next((name for name in ids if name != old and folded(name) == folded(new)), None):
        raise ConflictError(f"{question} already has a label called {taken}. Merge the two instead.")
    refuse_former_name(sql, question, new, wanted_by=old)
    sql.run("UPDATE labels SET name = $new WHERE id = $id", new=new, id=ids[old])
    # Files that still use the old name keep meaning this label.
    sql.run(
        "INSERT INTO labels (question, name, merged_into) VALUES ($question, $old, $id)",
        question=question,
        old=old,
        id=ids[old],
    )


@writes
def merge_labels(sql: Sql, question: str, source: str, target: str, dry_run: bool = False) -> list[Version]:
    """Make `source` another name for `target`, and return the versions published for classifiers that list it."""
    ids = _editable_labels(sql, question, source, target)
    if dry_run:
        sql.discard()
    # Merged with an older label, an option is no longer new, since earlier gold labels could name that one.
    gained = sql.column("SELECT label FROM new_options")
    for label in (ids[source], *[ids[target]] * (ids[source] not in gained)):
        sql.run("DELETE FROM new_options WHERE label = $label", label=label)
    sql.run(
        "UPDATE new_options SET takes_from = list_append(takes_from, $target) WHERE list_contains(takes_from, $source)",
        source=ids[source],
        target=ids[target],
    )
    described = dict(sql.rows("SELECT id, description FROM labels WHERE question = $name", name=question))
    if (question, target) != (FAILURE_MODE_QUESTION, NO_MATCH):
        both = _either(described[ids[target]], described[ids[source]])
        sql.run("UPDATE labels SET description = $both WHERE id = $id", both=both, id=ids[target])
    sql.run(
        "UPDATE labels SET merged_into = $target WHERE $source IN (id, merged_into)",
        source=ids[source],
        target=ids[target],
    )
    if question == FAILURE_MODE_QUESTION:
        hand_over_mode(sql, ids[source], ids[target], target)
    for version in list_versions(sql):
        if version.question == question and version.results:
            _regrade(sql, version, ids[target], target)
    return _republish(sql, question, source, target)


def _editable_labels(sql: Sql, question: str, *names: str) -> dict[str, int]:
    for classifier in list_classifiers(sql):
        if classifier.question == question and classifier.kind != "choice":
            raise ConflictError(
                f"{classifier.key} is a {classifier.kind}, whose score rests on its labels, so they "
                "cannot be renamed or merged. Edit its definition instead."
            )
    ids = ids_today(sql, question)
    if not ids:
        raise NotFoundError(f"There is no question called {question}.", Remedy("To list them", "classifiers"))
    for name in names:
        if name not in ids:
            raise NotFoundError(f"{question} has no label called {name}. Its labels are {listed(ids)}.")
    return ids


def _regrade(sql: Sql, version: Version, label: int, name: str) -> None:
    """Work out again what was derived from the two labels. Raw probabilities and confidence stay."""
    group = ", ".join(map(str, sql.column("SELECT id FROM current_labels WHERE current_id = $id", id=label)))
    pooled = f"least(coalesce({probability_at(version, name)}, 0), 1)"
    chose, wanted = f"choice IN ({group})", f"expected IN ({group})"
    reported = f"{probability_at(version, name)} IS NOT NULL AND outcome NOT IN ('error', 'skipped')"
    sql.run(
        f"""
        UPDATE results r SET
            top_probability = if({chose} AND {reported}, {pooled}, top_probability),
            score = if({wanted} AND {reported}, {pooled}, score),
            outcome = CASE
                WHEN outcome <> 'disagreement' THEN outcome
                WHEN NOT coalesce({chose} AND {wanted} AND choice <> expected, false) THEN outcome
                WHEN coalesce(confidence, 0) < min_confidence - {FLOOR_SLACK} THEN 'weak'
                ELSE 'pass' END
        WHERE version = $version AND ({chose} OR {wanted})
        """,
        version=version.id,
    )


def _republish(sql: Sql, question: str, old: str, new: str, but: Collection[str] = ()) -> list[Version]:
    published = []
    for classifier in list_classifiers(sql):
        saved = classifier.definition
        # The built-in engine's versions hold what they learned, and are rebuilt when it next runs.
        # A function goes on returning the old name, which still means the label.
        if classifier.question != question or saved is None or not saved.is_remote or saved.key in but:
            continue
        if old in saved.options:
            published.append(publish(sql, _relabelled(saved, old, new)))
        elif saved.expect == old:
            sql.run(
                "UPDATE classifiers SET definition = $definition WHERE key = $key",
                definition=_relabelled(saved, old, new).model_dump_json(exclude_defaults=True),
                key=saved.key,
            )
    return published


def _either(kept: str | None, merged: str | None) -> str | None:
    """Join two merged labels' descriptions, so that a model is still told all that the label now means."""
    first, second = Description.read(kept), Description.read(merged)
    both = [text for text in dict.fromkeys([first.what, second.what]) if text]
    what = "; or: ".join([*(text.rstrip(".") for text in both[:-1]), *both[-1:]])[:MAX_DESCRIPTION_LENGTH]
    # What each was not for is often the other, so that goes.
    joined = Description(what, "", (*first.examples, *second.examples)).stored
    return (joined if len(joined) <= MAX_DESCRIPTION_LENGTH else what) or None


def _relabelled(definition: Definition, old: str, new: str) -> Definition:
    options = {new if label == old else label: text for label, text in definition.options.items()}
    if old in definition.options and new in definition.options:
        options = {label: text for label, text in definition.options.items() if label != old}
        options[new] = _either(definition.options[new], definition.options[old])
    expect = new if definition.expect == old else definition.expect
    try:
        return Definition.parse(definition.model_dump() | {"options": options, "expect": expect})
    except InputError as error:
        raise ConflictError(f"Nothing was changed, as it would break {definition.key}: {error}") from None
