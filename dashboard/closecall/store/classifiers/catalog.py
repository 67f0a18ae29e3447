"""Classifiers, their versions and their floors."""

import difflib
import json
from collections import defaultdict
from typing import Any

from closecall.model.base import now
from closecall.model.classifiers import (
    Break,
    Classifier,
    Floor,
    FloorStatus,
    Version,
    parse_reference,
)
from closecall.model.definitions import Definition, Kind
from closecall.model.errors import ConflictError, NotFoundError, Remedy
from closecall.store.classifiers.labels import label_ids, label_names, record_new_options
from closecall.store.engine.parts import version_totals
from closecall.store.engine.sql import Sql, cached_read, reads, writes


def regrade(sql: Sql, version: Version, before: Definition, after: Definition) -> None:
    """Grade a version's stored answers by a new expectation, as `score_of` and `outcome_of` would.

    Each result keeps the floor that it was made under.

    A result with an expected label of its own, such as a suite's, is left alone.
    """
    ids = sql.value("SELECT label_ids FROM versions WHERE id = $id", id=version.id)
    was, wanted = (_places(sql, version, definition.expect) for definition in (before, after))
    if was == wanted and before.threshold == after.threshold:
        return

    def is_among(column: str, places: list[int]) -> str:
        return f"{column} IN ({', '.join(str(ids[at]) for at in places)})" if places else f"{column} IS NULL"

    pooled = " + ".join(f"coalesce(probabilities[{at + 1}], 0)" for at in wanted)
    score = "score"
    if version.kind == "choice":
        has_score = "probabilities IS NOT NULL AND outcome NOT IN ('error', 'skipped')"
        score = f"if({has_score}, least({pooled}, 1), NULL)" if wanted else "NULL::DOUBLE"
    sureness = "list_max(probabilities)" if version.kind == "noul" else "confidence"
    sql.run(
        f"""
        UPDATE results SET expected = $expected, score = {score}, outcome = CASE
            WHEN outcome IN ('error', 'skipped') THEN outcome
            WHEN {score} >= $threshold::DOUBLE THEN 'pass'
            WHEN {score} < $threshold::DOUBLE THEN 'disagreement'
            WHEN $expected::INTEGER IS NULL THEN 'classified'
            WHEN NOT {is_among("choice", wanted)} THEN 'disagreement'
            WHEN coalesce({sureness}, 0) < min_confidence THEN 'weak'
            ELSE 'pass' END
        WHERE version = $version AND {is_among("expected", was)}
        """,
        version=version.id,
        expected=ids[wanted[0]] if wanted else None,
        threshold=after.threshold,
    )


def _places(sql: Sql, version: Version, name: str | None) -> list[int]:
    """Return the positions at which the version lists this label, under any name that the label has had."""
    today = sql.value(
        """
        SELECT today.name FROM labels own JOIN current_labels today USING (id)
        WHERE own.question = $question AND own.name = $name ORDER BY merged_into IS NULL DESC, id
        """,
        question=version.question,
        name=name,
    )
    return [at for at, label in enumerate(version.labels) if label == today]


@reads
def read_floor_record(sql: Sql, floor: Floor) -> Floor:
    """Fill in a floor's labels by today's names. Floors of labels that were merged give way to the stricter."""
    names = label_names(sql)
    by_label: dict[str, float | None] = {}
    for label, own in floor.evidence.get("by_label_id", {}).items():
        if name := names.get(int(label)):
            other = by_label.get(name, 0)
            by_label[name] = None if own is None or other is None else max(own, other)
    return floor.but(
        by_label=by_label,
        label_ids={label: name for label, name in names.items() if name in by_label},
        known_labels=[names[label] for label in floor.known_label_ids if label in names],
    )


def _floors(sql: Sql, source: str, **values: object) -> list[Floor]:
    """Return the floors of a query on `floors`, newest first, each with its stored status and its breaks."""
    rows = sql.records(
        f"""
        SELECT * EXCLUDE (known_labels), coalesce(known_labels, []) AS known_label_ids,
               (SELECT arg_max(status, s.id) FROM floor_statuses s WHERE s.floor = f.id) AS own_status
        FROM ({source}) f WHERE value IS NOT NULL AND version IS NOT NULL ORDER BY id DESC
        """,
        **values,
    )
    breaks, names = defaultdict(list), label_names(sql) if rows else {}
    for floor, found, label, details, at in sql.rows(
        "SELECT floor, id, label, details, created_at FROM floor_breaks WHERE withdrawn_at IS NULL ORDER BY id"
    ):
        breaks[floor].append(Break(id=found, label=names.get(label), created_at=at, **json.loads(details)))
    return [
        read_floor_record(
            sql, Floor(**row | {"evidence": json.loads(row["evidence"] or "{}")}, breaks=breaks[row["id"]])
        )
        for row in rows
    ]


@cached_read
def floor_history(sql: Sql, key: str) -> list[Floor]:
    """Return every floor that a classifier has had, newest first."""
    return _floors(sql, "FROM floors WHERE classifier = $key", key=key)


@cached_read
def floors_without_status(sql: Sql) -> list[tuple[Floor, bool]]:
    """Return the floors from an earlier database format, and whether each is in force."""
    in_force = sql.column("SELECT id FROM current_floors")
    waiting = _floors(sql, "FROM floors WHERE id NOT IN (SELECT floor FROM floor_statuses)")
    return [(floor, floor.id in in_force) for floor in waiting]


@cached_read
def list_classifiers(sql: Sql) -> list[Classifier]:
    """Return every classifier, oldest first."""
    floors = {floor.classifier: floor for floor in _floors(sql, "FROM current_floors")}
    return [
        Classifier(**row | {"definition": _definition(row["definition"]), "floor": floors.get(row["key"])})
        for row in sql.records("SELECT * EXCLUDE (created_at) FROM classifiers ORDER BY created_at, key")
    ]


@reads
def find_classifier(sql: Sql, key: str) -> Classifier:
    classifiers = {classifier.key: classifier for classifier in list_classifiers(sql)}
    if key in classifiers:
        return classifiers[key]
    if close := difflib.get_close_matches(key.lower(), classifiers, n=1):
        raise NotFoundError(f"There is no classifier called {key}. Did you mean {close[0]}?")
    raise NotFoundError(f"There is no classifier called {key}.", Remedy("To list them", "classifiers"))


@cached_read
def list_versions(sql: Sql, key: str | None = None) -> list[Version]:
    """Return the versions of one classifier or of all, grouped by classifier and oldest first."""
    classifiers = list_classifiers(sql) if key is None else [find_classifier(sql, key)]
    rows = sql.records("FROM versions WHERE $key IS NULL OR classifier = $key ORDER BY number", key=key)
    counts = {version: totals.results for version, totals in version_totals(sql).items()}
    labels = {row["id"]: row for row in sql.records("SELECT id, name, description FROM current_labels")}
    return [
        _version(row, classifier, labels, counts.get(row["id"], 0))
        for classifier in classifiers
        for row in rows
        if row["classifier"] == classifier.key
    ]


@reads
def find_version(sql: Sql, ref: str) -> Version:
    """Return version 2 for `KEY@2`. For `KEY`, return the last saved that has a finished run or import, if any has."""
    key, number = parse_reference(ref)
    versions = list_versions(sql, key)
    if not versions:
        raise NotFoundError(f"{key} has no version yet.", Remedy("To run it", "run", key))
    if number is None:
        return default_versions(versions)[0]
    for version in versions:
        if version.number == number:
            return version
    numbers = ", ".join(str(version.number) for version in versions)
    raise NotFoundError(f"{key} has no version {number}. Its versions are {numbers}.")


def default_versions(versions: list[Version]) -> list[Version]:
    """Return each classifier's default version: its newest with a finished run or import, else its newest."""
    chosen: dict[str, Version] = {}
    order = {key: position for position, key in enumerate(dict.fromkeys(one.key for one in versions))}
    for version in sorted(versions, key=lambda one: (order[one.key], one.last_saved)):
        if (
            (version.results and not version.unfinished)
            or version.key not in chosen
            or not chosen[version.key].results
        ):
            chosen[version.key] = version
    return list(chosen.values())


@writes
def publish(
    sql: Sql,
    definition: Definition,
    resolved: Definition | None = None,
    details: dict[str, Any] | None = None,
    labels_inferred: bool = False,
) -> Version:
    """Save a definition, as a new version unless an earlier one asks the same thing.

    `resolved` is the definition with what a run read filled in, such as the live taxonomy.
    `details` is state that the engine needs, and is part of what makes a version.
    """
    asked = resolved or definition
    key = definition.key
    was = _save_classifier(sql, definition)
    versions = list_versions(sql, key)
    same = [one for one in versions if one.asks_the_same(asked, details or {})]
    if same:
        version = max(same, key=lambda one: one.last_saved)
        mark_saved(sql, version)
    else:
        version = _add_version(
            sql, asked, max((one.number for one in versions), default=0) + 1, details, labels_inferred
        )
    # Only a changed `minConfidence` is the user's word about the floor. Other edits leave production alone.
    if definition.min_confidence != (was and was.min_confidence):
        _take_floor_from(sql, definition, version)
    return find_version(sql, version.ref)


def _add_version(
    sql: Sql, asked: Definition, number: int, details: dict[str, Any] | None, labels_inferred: bool
) -> Version:
    key = asked.key
    question = find_classifier(sql, key).question
    ids = label_ids(sql, question, asked.labels)
    earlier = [version for version in list_versions(sql) if version.question == question]
    if asked.kind == "choice" and not labels_inferred and any(version.definition for version in earlier):
        names, offered = label_names(sql), {label for version in earlier for label in version.labels}
        record_new_options(sql, question, [label for label in ids.values() if names[label] not in offered])
    sql.run(
        """
        INSERT INTO versions (classifier, number, definition, fingerprint, model, label_ids,
                              labels_inferred, details, created_at)
        VALUES ($key, $number, $definition, $fingerprint, $model, $ids, $inferred, $details, $now)
        """,
        key=key,
        number=number,
        definition=asked.model_dump_json(exclude_defaults=True),
        fingerprint=asked.fingerprint,
        model=asked.model,
        ids=list(ids.values()),
        inferred=labels_inferred,
        details=json.dumps(details) if details else None,
        now=now(),
    )
    return find_version(sql, f"{key}@{number}")


def insert_floor(sql: Sql, floor: Floor) -> int:
    """Append a floor's record, which puts it in force, and return its id."""
    added: int = sql.value(
        """
        INSERT INTO floors (classifier, value, source, version, model, evidence, known_labels, applied_by,
                            restored_from, created_at)
        VALUES ($classifier, $value, $source, $version, $model, $evidence, $known_label_ids, $applied_by,
                $restored_from, $created_at)
        RETURNING id
        """,
        **vars(floor) | {"evidence": json.dumps(floor.evidence)},
    )
    return added


def set_status(sql: Sql, floor_id: int, status: FloorStatus) -> None:
    sql.run(
        "INSERT INTO floor_statuses (floor, status, created_at) VALUES ($floor, $status, $now)",
        floor=floor_id,
        status=status,
        now=now(),
    )


@writes
def clear_floor(sql: Sql, key: str, by: str | None = None) -> None:
    if find_classifier(sql, key).floor:
        sql.run(
            "INSERT INTO floors (classifier, source, applied_by, created_at) VALUES ($key, 'manual', $by, $now)",
            key=key,
            by=by,
            now=now(),
        )


def _take_floor_from(sql: Sql, definition: Definition, version: Version) -> None:
    """Set a definition's `minConfidence` by hand on its version, unless that would replace a proof or hide a break."""
    old, value = version.classifier.floor, definition.min_confidence
    if old and old.holds_against_definitions:
        return
    if value is None:
        clear_floor(sql, definition.key)
    elif not (old and version.in_production and old.value == value and old.status == "by_hand"):
        floor = Floor(
            classifier=version.key,
            version=version.number,
            value=value,
            source="definition",
            known_label_ids=version.label_ids,
            created_at=now(),
        )
        set_status(sql, insert_floor(sql, floor), "by_hand")


def mark_saved(sql: Sql, version: Version) -> None:
    """Make a version the one that its bare key means, as when a user goes back to its definition and model."""
    if last_saved_version(sql, version.key).id != version.id:
        sql.run("UPDATE versions SET saved_at = $now WHERE id = $id", id=version.id, now=now())


@reads
def last_saved_version(sql: Sql, key: str) -> Version:
    """Return the version that was saved last, whether or not it has results."""
    return max(list_versions(sql, key) or [find_version(sql, key)], key=lambda version: version.last_saved)


def ensure_classifier(sql: Sql, key: str, kind: Kind, question: str | None) -> str:
    """Add the classifier if it is new, and return its question. Results rely on that and its kind never changing."""
    values = {"key": key, "kind": kind, "question": question or key, "now": now()}
    stored: list[tuple[Kind, str]] = sql.rows(
        "SELECT kind, question FROM classifiers WHERE key = $key", **values
    ) or sql.rows(
        "INSERT INTO classifiers VALUES ($key, $key, $kind, $question, NULL, $now) RETURNING kind, question",
        **values,
    )
    ((its_kind, its_question),) = stored
    if its_kind != kind:
        raise ConflictError(f"{key} is a {its_kind} classifier, not a {kind}. Use another key.")
    if question not in (None, its_question):
        raise ConflictError(
            f"{key} already answers the question {its_question}, not {question}. Use another key."
        )
    return its_question


def _save_classifier(sql: Sql, definition: Definition) -> Definition | None:
    """Store a classifier's definition, and return the one that it had."""
    named_question = definition.question_key if definition.question or definition.taxonomy else None
    ensure_classifier(sql, definition.key, definition.kind, named_question)
    before = find_classifier(sql, definition.key)
    sql.run(
        "UPDATE classifiers SET name = $name, definition = $definition WHERE key = $key",
        key=definition.key,
        name=definition.name or definition.key,
        definition=definition.model_dump_json(exclude_defaults=True),
    )
    if (was := before.definition) and (was.expect, was.threshold) != (
        definition.expect,
        definition.threshold,
    ):
        for version in list_versions(sql, definition.key):
            if version.definition and version.results:
                regrade(sql, version, was, definition)
    return was


def _definition(text: str | None) -> Definition | None:
    return None if text is None else Definition.model_validate_json(text)


def _version(
    row: dict[str, Any], classifier: Classifier, labels: dict[int, dict[str, Any]], results: int
) -> Version:
    definition = _definition(row["definition"])
    names = [labels[label]["name"] for label in row["label_ids"]]
    descriptions = {labels[label]["name"]: labels[label]["description"] for label in row["label_ids"]}
    if definition:
        own = zip(names, definition.labels.values(), strict=False)
        descriptions |= {name: text for name, text in own if text}
    return Version(
        id=row["id"],
        classifier=classifier,
        number=row["number"],
        definition=definition,
        model=row["model"],
        labels=names,
        label_ids=row["label_ids"],
        descriptions={name: text for name, text in descriptions.items() if text},
        labels_inferred=row["labels_inferred"],
        details=json.loads(row["details"] or "{}"),
        results=results,
        answerer=row["answerer"] and json.loads(row["answerer"]),
        unfinished=row["unfinished"],
        created_at=row["created_at"],
        saved_at=row["saved_at"],
    )
