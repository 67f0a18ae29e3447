"""What a cascade stands for today: its classifiers' versions, floors and labels."""

from closecall.model.catalog import Version
from closecall.model.definitions import Definition, Stage
from closecall.model.errors import InputError, Remedy
from closecall.model.references import parse_reference
from closecall.store.classifiers.catalog import find_version, list_versions
from closecall.store.engine.sql import Sql


def with_stages(sql: Sql, definition: Definition) -> Definition:
    members = [_member(sql, definition, ref) for ref in definition.cascade]
    first = members[0]
    for other in members:
        if other.kind != first.kind or (first.kind == "score" and other.labels != first.labels):
            raise InputError(f"cascade: {first.key} and {other.key} do not give the same kind of answer.")
    labels = [label for member in members for label in member.labels]
    own: dict[str, dict[str, object]] = {
        "choice": {"options": dict.fromkeys(labels)},
        "noul": {"criteria": {side: first.descriptions.get(side, side) for side in first.labels}},
        "score": {"levels": first.distinct_labels},
    }
    stages = [*map(_stage, members[:-1]), Stage(ref=members[-1].ref)]
    filled = {"kind": first.kind, "question": definition.question or first.question, "stages": stages}
    return Definition.parse(definition.model_dump() | filled | own[first.kind])


def _member(sql: Sql, cascade: Definition, ref: str) -> Version:
    """A bare key means the version that would run, or else the imported one."""
    key, number = parse_reference(ref)
    if key == cascade.key:
        raise InputError(f"cascade: {key} cannot pass on to itself. Give the cascade a key of its own.")
    defined = [one for one in list_versions(sql, key) if one.definition and number is None]
    version = defined[-1] if defined else find_version(sql, ref)
    if version.outline.cascade:
        raise InputError(f"cascade: {key} is a cascade itself. Name its classifiers instead.")
    return version


def _stage(version: Version) -> Stage:
    if (floor := version.classifier.floor) is None:
        raise InputError(
            f"cascade: {version.key} has no floor, which would say what it passes on.",
            Remedy("To choose one", "calibrate", version.key, "apply"),
        )
    return Stage(ref=version.ref, floor=floor.value, by_label=floor.by_label)
