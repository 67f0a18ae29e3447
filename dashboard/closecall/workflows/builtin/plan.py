"""Decides what `KEY_builtin` asks, and what the user should know about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from closecall.model.classifiers import Version, parse_reference
from closecall.model.definitions import KEY_PATTERN, Definition, Kind, folded, key_from, kind_in_words, listed
from closecall.model.errors import ConflictError, InputError, NotFoundError, Remedy
from closecall.model.values import counted
from closecall.store.classifiers.catalog import find_version, list_versions
from closecall.store.engine.sql import Store

SUFFIX = "_builtin"
TOPIC_NOTE = (
    "The built-in classifier is a topic classifier: it tells what a trace is about, "
    "not what happened or whether it went well."
)

Labels = Mapping[str, str | None]

_PROMPT = "What is this about?"
_CATCH_ALLS = {"other", "none", "unknown", "misc", "oos", "out of scope"}
# These belong to the classifier, so a new version keeps them.
_SETTINGS = {"name", "expect", "threshold", "min_confidence", "timeout_ms"}


@dataclass(frozen=True)
class Plan:
    source: Version | None
    definition: Definition
    details: dict[str, Any] | None  # What the newest version learned, if it still asks the same.
    labels_inferred: bool
    notes: list[str]


def is_builtin(version: Version) -> bool:
    return version.definition is not None and version.definition.engine == "local"


def described_labels(version: Version) -> dict[str, str | None]:
    """Return a version's labels under today's names, each with its description."""
    return {label: version.descriptions.get(label) for label in version.distinct_labels}


def with_labels(fields: dict[str, Any], kind: Kind, labels: Labels, saved: Definition | None) -> Definition:
    """Build a built-in definition from these fields and labels, with the settings of the saved one."""
    settings = saved.model_dump(include=_SETTINGS) if saved else {}
    if settings.get("expect") not in labels and kind == "choice":
        settings |= {"expect": None, "threshold": None}
    shapes: dict[Kind, dict[str, Any]] = {
        "choice": {"options": dict(labels)},
        "noul": {"criteria": {side: text or "" for side, text in labels.items()}},
        "score": {"levels": list(labels)},
    }
    return Definition.parse(fields | settings | shapes[kind] | {"kind": kind, "engine": "local"})


def plan_builtin(store: Store, ref: str, given: Labels | None) -> Plan:
    key = parse_reference(ref).key
    earlier = _newest(store, key + SUFFIX)
    source = _source(store, ref, required=given is None and earlier is None)
    labels, inferred = (given, False) if given is not None else _known_labels(source, earlier)
    definition = _definition(key, source, earlier, labels)
    same = earlier and earlier.definition and earlier.definition.fingerprint == definition.fingerprint
    notes = _notes(key, source, definition, inferred)
    if earlier and earlier.details and not same:
        notes.append(
            f"This version is untrained, as its question or labels differ from those of {earlier.ref}."
        )
    return Plan(source, definition, earlier.details if earlier and same else None, inferred, notes)


def _newest(store: Store, key: str) -> Version | None:
    try:
        newest = next(reversed(list_versions(store, key)), None)
    except NotFoundError:
        return None
    if newest is None or newest.definition is None:
        return None
    if not is_builtin(newest):
        raise ConflictError(f"{key} already exists on another engine. Delete it, or use another key.")
    return newest


def _source(store: Store, ref: str, required: bool) -> Version | None:
    try:
        source = find_version(store, ref)
    except NotFoundError as error:
        if parse_reference(ref).is_pinned:
            raise
        if required:
            labels = Remedy("For traces that have no results yet", option="labels", value="FILE")
            raise NotFoundError(error.message, *error.remedies, labels) from None
        if not KEY_PATTERN.fullmatch(ref):
            raise InputError(f"A key has lower-case letters, digits, _ and -. Try {key_from(ref)}.") from None
        return None
    if is_builtin(source):
        raise InputError(f"{source.key} is already built in.", Remedy("To run it", "run", source.key))
    if source.definition and source.definition.taxonomy:
        raise InputError(f"{TOPIC_NOTE} It is at chance on failure modes; use a chat or decision model.")
    if not source.labels and source.kind != "choice":
        raise InputError(f"{TOPIC_NOTE} {source.key} has only scores, and no labels for it to choose from.")
    return source


def _known_labels(source: Version | None, earlier: Version | None) -> tuple[Labels, bool]:
    """Return the labels to offer, and whether they were inferred from results.

    A definition's labels come first. Otherwise a list given earlier stands, or grows if it was inferred.
    """
    own = described_labels(source) if source else {}
    if source and (source.definition or earlier is None):
        return own, source.labels_inferred
    kept = described_labels(earlier) if earlier else {}
    if earlier and earlier.labels_inferred:
        return kept | {label: text for label, text in own.items() if label not in kept}, True
    return kept, False


def _definition(key: str, source: Version | None, earlier: Version | None, labels: Labels) -> Definition:
    asked = (source and source.definition) or (earlier and earlier.definition)
    fields: dict[str, Any] = {"key": key + SUFFIX, "prompt": _PROMPT, "evidence": ["messages"]}
    fields["question"] = source.question if source else key
    fields["name"] = f"{(source.classifier.name if source else key)[:180]} (built in)"
    if asked:
        # What it reads is chosen once, so that a later choice, and the training on it, stands.
        read = ((earlier and earlier.definition) or asked).evidence_used
        evidence = [part for part in read if part != "metadata"] or ["messages"]
        fields |= {"prompt": asked.prompt, "evidence": evidence, "allow_no_match": asked.allow_no_match}
    try:
        saved = earlier.classifier.definition if earlier else None
        return with_labels(fields, source.kind if source else "choice", labels, saved)
    except InputError as error:
        raise InputError(
            f"{key}'s labels do not make a classifier ({error.message}).",
            Remedy("To list and describe them yourself", option="labels", value="FILE"),
        ) from None


def _notes(key: str, source: Version | None, definition: Definition, inferred: bool) -> list[str]:
    notes = [TOPIC_NOTE]
    labels = definition.labels
    if definition.kind != "choice":
        notes.append(
            f"{key} is a {kind_in_words(definition.kind).lower()} question, not a topic, so do not trust these "
            "answers before training on reviews."
        )
    if inferred:
        notes.append(
            f"The list of {counted(len(labels), 'label')} was inferred from {key}'s results, so it may lack some "
            "that were on offer. The full list, with descriptions, does better."
        )
    if source is None or not source.results:
        notes.append(f"{key} has no results, so every trace with text is included.")
    elif missing := [label for label in source.distinct_labels if label not in labels]:
        notes.append(f"The list lacks {counted(len(missing), 'label')} of {key}: {listed(missing, 5)}.")
    if catch_alls := [label for label in labels if folded(label.replace("_", " ")) in _CATCH_ALLS]:
        notes.append(f"A catch-all such as {catch_alls[0]} has no topic, so it will rarely be chosen.")
    return notes
