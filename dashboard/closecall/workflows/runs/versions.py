"""Which version a key runs as, and on which connection."""

from closecall.model.base import now
from closecall.model.classifiers import Version, parse_reference
from closecall.model.connections import Answerer
from closecall.model.errors import InputError, Remedy
from closecall.store.classifiers.catalog import find_classifier, list_versions
from closecall.store.classifiers.definitions import current_version, resolve, stored_definition
from closecall.store.engine.sql import Store
from closecall.store.runs.deployments import find_deployment
from closecall.workflows.classifiers.definitions import runnable_version
from closecall.workflows.classifiers.functions import check_allowed, with_todays_code
from closecall.workflows.runs.connections import list_connections, route_for


def versions_to_run(store: Store, refs: list[str]) -> list[Version]:
    """Return the version that each reference runs as, naming its connection unless that is the default."""
    return _with_connections(store, {ref: runnable_version(store, ref) for ref in refs})


def versions_to_plan(store: Store, refs: list[str]) -> list[Version]:
    """Return what `versions_to_run` would, but publish nothing. A version that is due has a negative id."""
    versions = {
        ref: _unpublished(store, ref, -number) or runnable_version(store, ref)
        for number, ref in enumerate(dict.fromkeys(refs), 1)
    }
    return _with_connections(store, versions)


def _unpublished(store: Store, ref: str, draft_id: int = -1) -> Version | None:
    """Return the version that a run would publish, because a taxonomy, function or cascade has changed."""
    if parse_reference(ref).is_pinned:
        return None
    classifier, saved = find_classifier(store, ref), stored_definition(store, ref)
    asked = resolve(store, saved)
    check_allowed(store, asked)
    asked, current = with_todays_code(store, asked), current_version(store, ref)
    members = (one for one in saved.cascade if find_classifier(store, parse_reference(one).key).definition)
    if current and current.asked == asked and not any(_unpublished(store, one) for one in members):
        return None
    return Version(
        id=draft_id,
        classifier=classifier,
        number=max((version.number for version in list_versions(store, classifier.key)), default=0) + 1,
        definition=asked,
        model=asked.model,
        labels=list(asked.labels),
        label_ids=[],
        descriptions={},
        labels_inferred=False,
        details={},
        results=0,
        created_at=now(),
    )


def _with_connections(store: Store, by_ref: dict[str, Version]) -> list[Version]:
    versions = {}
    for ref, version in by_ref.items():
        definition = version.asked.but(connection=_own_connection(store, ref, version))
        versions[version.id] = version.but(definition=definition)
    return list(versions.values())


def version_in_production(store: Store, key: str) -> Version:
    """Return the version that the floor in force is for, on its own connection and model. With no floor, the newest."""
    (version,) = versions_to_run(store, [find_classifier(store, key).production_ref])
    return as_first_answered(store, version) if version.in_production else version


def as_first_answered(store: Store, version: Version) -> Version:
    """Hold a version to the connection and model that answered it, whatever the connection's default is now."""
    bound = version.answerer
    if bound is None or not version.asked.is_remote:
        return version
    # A connection may have been added again under another name.
    same_place = [
        one for one in list_connections(store) if one.name == bound.connection or one.url == bound.url
    ]
    if not same_place:
        raise InputError(
            f"{version.ref} is asked on the connection {bound.connection}, which is gone.",
            Remedy("To add it again", "connect", bound.connection),
        )
    name = min(same_place, key=lambda one: one.name != bound.connection).name
    today = version.asked.but(connection=name)
    is_unchanged = route_for(store, today).model == bound.model
    return version.but(definition=today if is_unchanged else today.but(model=bound.model))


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
