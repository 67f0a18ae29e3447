"""Saving definitions, and finding the version that a run should use."""

from closecall.model.catalog import Version
from closecall.model.definitions import Definition
from closecall.model.errors import InputError, Remedy
from closecall.store.classifiers.cascades import with_stages
from closecall.store.classifiers.catalog import find_classifier, list_classifiers, list_versions, publish
from closecall.store.classifiers.taxonomy import with_failure_modes
from closecall.store.engine.sql import Sql, reads, writes


@reads
def resolve(sql: Sql, definition: Definition) -> Definition:
    """With what it reads afresh for each run filled in."""
    if definition.cascade:
        return with_stages(sql, definition)
    return with_failure_modes(sql, definition) if definition.taxonomy else definition


@writes
def publish_all(sql: Sql, definitions: list[Definition]) -> list[tuple[Version | None, Version]]:
    """Each classifier's newest version before and after."""
    known = {classifier.key for classifier in list_classifiers(sql)}
    return [_publish(sql, definition, definition.key in known) for definition in definitions]


@reads
def current_version(sql: Sql, key: str) -> Version | None:
    """The version that asks what the saved definition would ask now, unless one must be published."""
    asked = resolve(sql, stored_definition(sql, key))
    defined = [version for version in list_versions(sql, key) if version.definition]
    if defined and defined[-1].definition and defined[-1].definition.fingerprint == asked.fingerprint:
        return defined[-1].model_copy(update={"definition": asked})
    return None


@writes
def publish_current(sql: Sql, key: str) -> Version:
    saved = stored_definition(sql, key)
    return publish(sql, saved, resolve(sql, saved))


def _publish(sql: Sql, definition: Definition, known: bool) -> tuple[Version | None, Version]:
    versions = list_versions(sql, definition.key) if known else []
    before = versions[-1] if versions else None
    asked = resolve(sql, definition)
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
