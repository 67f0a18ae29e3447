"""Saving definitions, and finding the version that a run should use."""

from closecall.model.classifiers import Version, parse_reference
from closecall.model.definitions import Definition, Stage
from closecall.model.errors import InputError, Remedy
from closecall.store.classifiers.catalog import (
    find_classifier,
    find_version,
    list_classifiers,
    list_versions,
    publish,
)
from closecall.store.classifiers.taxonomy import with_failure_modes
from closecall.store.engine.sql import Sql, reads, writes


def with_stages(sql: Sql, definition: Definition) -> Definition:
    members = [_member(sql, definition, ref) for ref in definition.cascade]
    first = members[0]
    for other in members:
        if other.kind != first.kind or (first.kind == "score" and other.labels != first.labels):
            raise InputError(f"cascade: {first.key} and {other.key} do not give the same kind of answer.")
    labels = [label for member in members for label in member.labels]
    stages = [*map(_stage, members[:-1]), Stage(ref=members[-1].ref)]
    filled = {"question": definition.question or first.question, "stages": stages}
    return Definition.parse(definition.model_dump() | filled | labelled_as(first, labels))


def labelled_as(first: Version, labels: list[str]) -> dict[str, object]:
    """Return the kind and labels of a definition that gives answers like this version's. A choice gets `labels`."""
    own: dict[str, dict[str, object]] = {
        "choice": {"options": dict.fromkeys(labels)},
        "noul": {"criteria": {side: first.descriptions.get(side, side) for side in first.labels}},
        "score": {"levels": first.distinct_labels},
    }
    return {"kind": first.kind} | own[first.kind]


def _with_what_was_learned(sql: Sql, definition: Definition) -> Definition:
    """A learned classifier is written with its sources alone. The rest is as `improve` last stored it."""
    stored = _last_defined(sql, definition.key)
    if stored is None or not stored.asked.learned:
        raise InputError(
            f"corrects: {definition.key} has learned nothing yet.",
            Remedy("To learn from labels", "improve", "KEY"),
        )
    filled = {"kind", "question", "options", "criteria", "levels", "corrects", "learned"}
    return Definition.parse(definition.model_dump() | stored.asked.model_dump(include=filled))


def _member(sql: Sql, cascade: Definition, ref: str) -> Version:
    """Return a cascade's member. A bare key means the version that its floor is for, or else the last saved."""
    key, number = parse_reference(ref)
    if key == cascade.key:
        raise InputError(f"cascade: {key} cannot pass on to itself. Give the cascade a key of its own.")
    floor = None if ref == cascade.cascade[-1] else find_classifier(sql, key).floor
    defined = None if number else _last_defined(sql, key)
    version = find_version(sql, floor.ref) if floor and not number else defined or find_version(sql, ref)
    if version.outline.cascade:
        raise InputError(f"cascade: {key} is a cascade itself. Name its classifiers instead.")
    return version


def _stage(version: Version) -> Stage:
    floor = version.classifier.floor
    if floor is None or not version.in_production:
        raise InputError(
            f"cascade: {version.ref if floor else version.key} has no floor, which would say what it passes on.",
            Remedy("To choose one", "calibrate", version.ref if floor else version.key, "apply"),
        )
    return Stage(ref=version.ref, floor=floor.value, by_label=floor.by_label)


@reads
def resolve(sql: Sql, definition: Definition) -> Definition:
    """Return the definition with today's failure modes, or a cascade's stages, filled in."""
    if definition.cascade:
        return with_stages(sql, definition)
    if definition.corrects and not definition.learned:
        return _with_what_was_learned(sql, definition)
    return with_failure_modes(sql, definition) if definition.taxonomy else definition


@writes
def publish_all(sql: Sql, definitions: list[Definition]) -> list[tuple[Version | None, Version]]:
    """Save definitions, and return each classifier's newest version before and after."""
    known = {classifier.key for classifier in list_classifiers(sql)}
    return [_publish(sql, definition, definition.key in known) for definition in definitions]


@reads
def current_version(sql: Sql, key: str) -> Version | None:
    """Return the version that asks what the saved definition would ask now, or None if there is none yet."""
    asked = resolve(sql, stored_definition(sql, key))
    last = _last_defined(sql, key)
    return last.but(definition=asked) if last and last.asks_the_same(asked, last.details) else None


def _last_defined(sql: Sql, key: str) -> Version | None:
    defined = [version for version in list_versions(sql, key) if version.definition]
    return max(defined, key=lambda version: version.last_saved, default=None)


@writes
def publish_current(sql: Sql, key: str) -> Version:
    saved = stored_definition(sql, key)
    return publish(sql, saved, resolve(sql, saved))


def _publish(sql: Sql, definition: Definition, known: bool) -> tuple[Version | None, Version]:
    versions = list_versions(sql, definition.key) if known else []
    before = max(versions, key=lambda version: version.last_saved, default=None)
    asked = resolve(sql, definition)
    if definition.corrects:
        definition = asked
    if definition.cascade:
        definition = definition.model_copy(update={"kind": asked.kind, "question": asked.question})
    # Changing a trained version's name or timeout must not drop what it learned.
    if before and before.definition and before.definition.fingerprint == asked.fingerprint:
        return before, publish(sql, definition, asked, before.details)
    return before, publish(sql, definition, asked)


@reads
def stored_definition(sql: Sql, key: str) -> Definition:
    definition = find_classifier(sql, key).definition
    if definition is None:
        raise InputError(
            f"{key} has imported results but no definition to run.", Remedy("To add one", "add", "FILE")
        )
    return definition
