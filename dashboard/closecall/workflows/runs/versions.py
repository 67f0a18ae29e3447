"""Which version a key runs as, and on which connection."""

from closecall.model.classifiers import Version, parse_reference
from closecall.model.connections import Answerer
from closecall.model.errors import InputError, Remedy
from closecall.store.engine.sql import Store
from closecall.store.runs.deployments import find_deployment
from closecall.workflows.classifiers.definitions import runnable_version
from closecall.workflows.runs.connections import list_connections


def versions_to_run(store: Store, refs: list[str]) -> list[Version]:
    """Return the version that each reference runs as, naming its connection unless that is the default."""
    versions = {}
    for ref in refs:
        version = runnable_version(store, ref)
        definition = version.asked.model_copy(update={"connection": _own_connection(store, ref, version)})
        versions[version.id] = version.model_copy(update={"definition": definition})
    return list(versions.values())


def other_model_error(version: Version, answerer: Answerer) -> InputError:
    return InputError(
        f"{version.ref} was answered by {version.answerer or 'another model'}, and would now be asked of "
        f"{answerer}. One version holds one model's answers.",
        Remedy("To start a new version", "run", version.key),
    )


def _own_connection(store: Store, ref: str, version: Version) -> str | None:
    """Return the connection that answered a pinned version, else the definition's, else the live one."""
    bound = version.answerer
    if (
        bound
        and parse_reference(ref).is_pinned
        and any(c.name == bound.connection for c in list_connections(store))
    ):
        return bound.connection
    if named := (version.classifier.definition or version.asked).connection:
        return named
    deployment = find_deployment(store, version.key)
    return deployment.connection if deployment else None
