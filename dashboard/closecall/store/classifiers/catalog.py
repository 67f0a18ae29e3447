"""Classifiers, their versions and their floors."""

import difflib
import json
from typing import Any

from closecall.model.base import now
from closecall.model.classifiers import Classifier, Floor, FloorSource, Version, parse_reference
from closecall.model.definitions import Definition, Kind
from closecall.model.errors import ConflictError, NotFoundError, Remedy
from closecall.store.classifiers.labels import label_ids, label_names
from closecall.store.engine.parts import counts_by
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


def _floor(sql: Sql, row: dict[str, Any]) -> Floor:
    """Read a stored floor. Floors by label follow a rename, and labels that were merged take the stricter."""
    evidence = json.loads(row["evidence"] or "{}")
    by_label: dict[str, float | None] = {}
    names = label_names(sql) if evidence.get("by_label_id") else {}
    for label, floor in evidence.get("by_label_id", {}).items():
        if name := names.get(int(label)):
            other = by_label.get(name, 0)
            by_label[name] = None if floor is None or other is None else max(floor, other)
    ids = {label: name for label, name in names.items() if name in by_label}
    return Floor(**row | {"evidence": evidence, "by_label": by_label, "label_ids": ids})


@cached_read
def list_classifiers(sql: Sql) -> list[Classifier]:
    """Return every classifier, oldest first."""
    floors = {
        row.pop("classifier"): _floor(sql, row)
        for row in sql.records("SELECT * EXCLUDE (id) FROM current_floors")
    }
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
    counts = _results_by_version(sql)
    labels = {row["id"]: row for row in sql.records("SELECT id, name, description FROM current_labels")}
    return [
        _version(row, classifier, labels, counts.get(row["id"], 0))
        for classifier in classifiers
        for row in rows
        if row["classifier"] == classifier.key
    ]


@cached_read
def _results_by_version(sql: Sql) -> dict[int, int]:
    return dict(counts_by(sql, "version", "FROM results"))


@reads
def find_version(sql: Sql, ref: str) -> Version:
    """Return the version that `KEY@2` names, or the default version of a bare `KEY`."""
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
    for version in versions:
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
    """Save a definition, as a new version unless the newest one asks the same thing.

    `resolved` is the definition with what a run read filled in, such as the live taxonomy.
    `details` is state that the engine needs, and is part of what makes a version.
    """
    asked = resolved or definition
    key = definition.key
    _save_classifier(sql, definition)
    encoded = json.dumps(details) if details else None
    newest = sql.rows(
        "SELECT fingerprint, details, number FROM versions WHERE classifier = $key ORDER BY number DESC",
        key=key,
    )
    last_fingerprint, last_details, last_number = newest[0] if newest else (None, None, 0)
    if (last_fingerprint, last_details) == (asked.fingerprint, encoded):
        return find_version(sql, f"{key}@{last_number}")
    number = last_number + 1
    ids = label_ids(sql, find_classifier(sql, key).question, asked.labels)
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
        details=encoded,
        now=now(),
    )
    return find_version(sql, f"{key}@{number}")


@writes
def set_floor(
    sql: Sql,
    key: str,
    value: float | None,
    source: FloorSource = "manual",
    version: int | None = None,
    model: str | None = None,
    evidence: dict[str, Any] | None = None,
) -> None:
    """Store a floor, or clear it with None. `version` is the number of the version that it was chosen on."""
    find_classifier(sql, key)
    sql.run(
        """
        INSERT INTO floors (classifier, value, source, version, model, evidence, created_at)
        VALUES ($key, $value, $source, $version, $model, $evidence, $now)
        """,
        key=key,
        value=value,
        source=source,
        version=version,
        model=model,
        evidence=json.dumps(evidence or {}),
        now=now(),
    )


def ensure_classifier(sql: Sql, key: str, kind: Kind, question: str | None) -> Classifier:
    """Add the classifier if it is new. Its kind and question never change, as results rely on them."""
    sql.run(
        "INSERT OR IGNORE INTO classifiers VALUES ($key, $key, $kind, $question, NULL, $now)",
        key=key,
        kind=kind,
        question=question or key,
        now=now(),
    )
    classifier = find_classifier(sql, key)
    if classifier.kind != kind:
        raise ConflictError(f"{key} is a {classifier.kind} classifier, not a {kind}. Use another key.")
    if question not in (None, classifier.question):
        raise ConflictError(
            f"{key} already answers the question {classifier.question}, not {question}. Use another key."
        )
    return classifier


def _save_classifier(sql: Sql, definition: Definition) -> None:
    named_question = definition.question_key if definition.question or definition.taxonomy else None
    before = ensure_classifier(sql, definition.key, definition.kind, named_question)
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
    # Saving an unchanged file must not undo a calibration, nor must pasting its floor in.
    floor = definition.min_confidence
    edited = floor != (before.definition.min_confidence if before.definition else None)
    if edited and floor != (before.floor.value if before.floor else None):
        set_floor(sql, definition.key, floor, "definition")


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
    )
