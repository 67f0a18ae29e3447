"""Saving classifiers, showing what an edit changed, and getting one ready to run."""

import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from closecall.importers.definitions.classifiers import definition_from, read_definitions, to_yaml
from closecall.model.base import Model
from closecall.model.classifiers import FloorStatus, NewOption, Version, parse_reference, warnings_for
from closecall.model.connections import ADVICE, Answerer
from closecall.model.definitions import (
    ISSUE_CLASS_KEY,
    Definition,
    Description,
    Kind,
    are_alike,
    first_repeat,
    folded,
)
from closecall.model.errors import ConflictError, InputError, Remedy
from closecall.model.floors import floor_in_words
from closecall.model.values import counted
from closecall.store.classifiers.answerers import bind, may_answer
from closecall.store.classifiers.catalog import (
    default_versions,
    find_classifier,
    find_version,
    list_classifiers,
    list_versions,
)
from closecall.store.classifiers.definitions import (
    current_version,
    publish_all,
    publish_current,
    stored_definition,
)
from closecall.store.classifiers.labels import new_options, question_labels
from closecall.store.classifiers.relabelling import publish_renaming, todays_names
from closecall.store.engine.sql import Store
from closecall.workflows.classifiers.functions import allow_function, check_allowed, with_todays_code
from closecall.workflows.runs.connections import route_for

Written = Definition | Mapping[str, Any] | str | os.PathLike[str]

# What may be set on the built-in classifier.
BUILT_IN_SETTINGS = {"connection", "model", "min_confidence", "timeout_ms"}
_SHORTEST_KEY = 12


class SavedClassifier(Model):
    key: str
    version: int
    is_new: bool  # False when the edit, if any, did not change what is asked.
    went_back: bool = False  # It asks what an earlier version did, so that version is the last saved again.
    diff: str  # From the version before. Empty for a first version.
    warnings: list[str]
    regraded: bool = False  # What is expected changed, so its stored results were graded again.
    production: str | None = None  # What production still uses, if that is not what was saved.
    next_steps: list[Remedy] = []  # What would change that.
    new_options: list[NewOption] = []  # Added by this version, so earlier gold labels could not name them.

    @property
    def summary(self) -> str:
        ref = f"{self.key}@{self.version}"
        saved = (
            f"This is {ref} again, with its results."
            if self.went_back
            else f"Published {ref}."
            if self.is_new
            else f"Saved. What it asks is unchanged, so it is still {ref}."
        )
        saved += " Its results are graded by the new expectation, at no cost." * self.regraded
        return f"{saved} {self.production}" if self.production else saved


class ClassifierSummary(Model):
    key: str
    name: str
    kind: Kind
    question: str
    prompt: str | None
    source: str  # What answers it, in words.
    versions: int
    results: int  # Of all its versions.
    default_version: int | None  # The version that its bare key means.
    default_version_results: int
    floor: float | None
    by_label: dict[str, float | None]
    floor_status: FloorStatus | None
    production_version: int | None  # The version that its floor puts in production.

    @property
    def results_in_words(self) -> str:
        return describe_results(self.default_version_results, self.default_version, self.versions)

    @property
    def floor_in_words(self) -> str:
        return floor_in_words(self.floor, self.floor_status, bool(self.by_label))


def describe_results(results: int, version: int | None, versions: int) -> str:
    """Count one version's results, and name the version if there are others."""
    return counted(results, "result") + (f" from v{version}" if versions > 1 else "")


def summarise_classifiers(store: Store) -> list[ClassifierSummary]:
    """Return a summary of each classifier, oldest first and with the built-in one last."""
    from closecall.workflows.floors.in_force import floor_in_force  # The statistics load on first use.

    with store.hold():
        classifiers, versions = list_classifiers(store), list_versions(store)
        statuses = {one.key: floor_in_force(store, one.key).status for one in classifiers if one.floor}
    # A recording has nothing to run, but its versions say what was asked.
    asked = {version.key: version.definition.prompt for version in versions if version.definition}
    numbers = {version.key: version.number for version in default_versions(versions)}
    counts = {version.key: version.results for version in default_versions(versions)}
    return [
        ClassifierSummary(
            **classifier.model_dump(include={"key", "name", "kind", "question"}),
            prompt=classifier.definition.prompt if classifier.definition else asked.get(classifier.key),
            source=_source(classifier.definition),
            versions=sum(version.key == classifier.key for version in versions),
            results=sum(version.results for version in versions if version.key == classifier.key),
            default_version=numbers.get(classifier.key),
            default_version_results=counts.get(classifier.key, 0),
            floor=classifier.floor.value if classifier.floor else None,
            by_label=classifier.floor.by_label if classifier.floor else {},
            production_version=classifier.floor.version if classifier.floor else None,
            floor_status=statuses.get(classifier.key),
        )
        for classifier in sorted(classifiers, key=lambda classifier: classifier.key == ISSUE_CLASS_KEY)
    ]


def definitions_in(written: Written, encoding: str | None = None) -> list[Definition]:
    """Return the definitions in a file, a mapping or a `Definition`. A file may hold several."""
    if isinstance(written, Definition):
        return [written]
    return (
        [definition_from(written)]
        if isinstance(written, Mapping)
        else read_definitions(Path(written), encoding)
    )


def save_definition(
    store: Store, definition: Definition, must_be_new: bool = False, renames: Mapping[str, str] | None = None
) -> SavedClassifier:
    if must_be_new and any(classifier.key == definition.key for classifier in list_classifiers(store)):
        raise ConflictError(f"The key {definition.key} is taken. Choose another, or edit that classifier.")
    return save_definitions(store, [definition], renames)[0]


def save_definitions(
    store: Store, definitions: Iterable[Definition], renames: Mapping[str, str] | None = None
) -> list[SavedClassifier]:
    """Save all the definitions or none. An edit to what is asked publishes a new version.

    `renames` maps old options to their new names, which then take over their results and gold labels.
    """
    with store.hold():
        checked = [_checked(store, definition) for definition in definitions]
        if repeated := first_repeat(definition.key for definition in checked):
            raise InputError(f"The key {repeated} is used twice. Give each classifier its own.")
        earlier = {one.key: one.definition for one in list_classifiers(store)}
        outcomes, known_versions = [], {version.id for version in list_versions(store)}
        published = publish_renaming(store, checked, dict(renames or {}))
        for definition, (before, after) in zip(checked, published, strict=True):
            allow_function(store, definition)
            was = earlier.get(definition.key)
            if was and (answerer := new_answerer(store, after, was, definition)):
                after = bind(store, after, answerer)
            production, next_steps = _what_production_uses(after, definition)
            is_new = before is None or before.id != after.id
            outcomes.append(
                SavedClassifier(
                    key=after.key,
                    version=after.number,
                    is_new=is_new,
                    went_back=is_new and after.id in known_versions,
                    production=production,
                    next_steps=next_steps,
                    diff=diff_versions(before, after) if before and is_new else "",
                    warnings=warnings_for(definition) + _former_names(store, definition, after.question),
                    new_options=[
                        option
                        for option in new_options(store, after.question)
                        if is_new
                        and option.label in after.labels
                        and not (before and option.label in before.labels)
                    ],
                    regraded=bool(was and before and before.results)
                    and (was and (was.expect, was.threshold)) != (definition.expect, definition.threshold),
                )
            )
        return outcomes


def _what_production_uses(saved: Version, definition: Definition) -> tuple[str | None, list[Remedy]]:
    floor, wanted = saved.classifier.floor, definition.min_confidence
    by_hand = Remedy(
        "To use it with a floor that is not proven",
        "floor",
        f"{saved.ref} {'VALUE' if wanted is None else f'{wanted:g}'}",
    )
    if floor is None:
        needs_floor = "It has no floor, so `decide` sends every trace to review."
        return (needs_floor, [by_hand]) if definition.cascade else (None, [])
    unchanged = f"Production has not changed: it uses {floor.ref} with its {floor.name}."
    if not saved.in_production:
        return unchanged, [
            Remedy(f"To ship {saved.ref} once it has results and labels", "calibrate", saved.ref, "apply"),
            by_hand,
        ]
    if wanted not in (None, floor.value) and floor.holds_against_definitions:
        return unchanged, [replace(by_hand, purpose="To use the definition's minConfidence instead")]
    return None, []


def likely_renames(store: Store, saved: Definition, draft: Definition) -> dict[str, str]:
    """Map each option that a draft drops to a new one with the same description, or else on the same line."""
    taken = {folded(name) for name in question_labels(store, find_classifier(store, saved.key).question)}
    added = [name for name in draft.options if name not in saved.options]
    in_its_place = dict(zip(saved.options, draft.options, strict=False))
    renames: dict[str, str] = {}
    for old, text in saved.options.items():
        free = [
            new for new in added if new not in renames.values() and folded(new) not in taken - {folded(old)}
        ]
        alike = [new for new in free if text and draft.options[new] == text]
        if old not in draft.options and (
            found := alike or [new for new in free if new == in_its_place.get(old)]
        ):
            renames[old] = found[0]
    return renames


def new_answerer(store: Store, version: Version, saved: Definition, draft: Definition) -> Answerer | None:
    """Return the model that a draft leads to, if that is another version's or needs a new one."""
    if not draft.is_remote:
        return None
    try:
        answerer = route_for(store, draft).answerer
    except InputError:  # A classifier may be saved before its connection exists. Its first run then decides.
        return None
    goes_back = any(
        one.answerer and one.answerer.is_same(answerer) and one.asks_the_same(version.asked, version.details)
        for one in list_versions(store, version.key)
    )
    is_moving = goes_back or draft.connection != saved.connection
    return answerer if is_moving and not may_answer(store, version.id, answerer) else None


def runnable_version(store: Store, key: str) -> Version:
    """Return the version to run now, with every option and today's settings in its `definition`.

    A classifier on the taxonomy reads it afresh, and gets a new version if it has changed. So does
    a function whose file has, and a cascade whose classifiers or floors have.
    `KEY@2` runs that version as it was.
    """
    if not parse_reference(key).is_pinned:
        for member in stored_definition(store, key).cascade:
            saved = find_classifier(store, parse_reference(member).key).definition
            if saved and not saved.cascade and not parse_reference(member).is_pinned:
                runnable_version(store, member)
        version = current_version(store, key) or publish_current(store, key)
        check_allowed(store, version.asked)
        today = with_todays_code(store, version.asked)
        return version if today == version.asked else publish_all(store, [today])[0][1]
    version = find_version(store, key)
    asked = version.asked
    timeout = (version.classifier.definition or asked).timeout_ms
    return version.model_copy(update={"definition": asked.model_copy(update={"timeout_ms": timeout})})


def refuse_known_keys(definition: Definition) -> None:
    """Refuse a definition that holds a key from the environment, even one that does not look like a key."""
    written = definition.model_dump_json()
    for name, value in os.environ.items():
        if name.endswith("API_KEY") and len(value) >= _SHORTEST_KEY and value in written:
            raise InputError(f"The definition holds the credential in {name}; {ADVICE}.")


def describe_version(version: Version) -> str:
    """Say what a version asks, in the words that a diff uses."""
    return "\n".join(
        [*_version_lines(version), *([f"answered by: {version.answerer}"] if version.answerer else [])]
    )


def diff_versions(before: Version, after: Version) -> str:
    """Return a unified diff of what the two versions ask."""
    if before.answerer and after.answerer:
        return _diff(*([*_version_lines(one), f"answered by: {one.answerer}"] for one in (before, after)))
    return _diff(_version_lines(before), _version_lines(after))


def diff_saved(before: Definition, after: Definition) -> str:
    """Return a diff of every field of two definitions, even those that make no new version."""
    return _diff(to_yaml(before).splitlines(), to_yaml(after).splitlines())


def diff_definitions(before: Definition, after: Definition) -> str:
    """Return a diff of what two definitions ask, which is empty exactly when they ask the same."""
    return _diff(_asked_lines(before), _asked_lines(after))


def _source(definition: Definition | None) -> str:
    if definition is None:
        return "imported results"
    if definition.cascade:
        return ", then ".join(definition.cascade)
    if definition.corrects:
        return f"learned from {' and '.join(definition.corrects)}"
    if definition.function_name:
        return definition.function_name
    if definition.engine == "local":
        return "built-in engine"
    needs_chat = definition.reason or definition.engine == "llm"
    return definition.model or definition.connection or f"{'chat' if needs_chat else 'default'} connection"


def _refuse_anothers_key(store: Store, definition: Definition) -> None:
    """Refuse a key that was made from a name, if a classifier with another name has it."""
    if "key" in definition.model_fields_set or definition.name is None:
        return
    taken_by = next(
        (one.name for one in list_classifiers(store) if one.key == definition.key), definition.key
    )
    if taken_by != definition.key and not are_alike(taken_by, definition.name):
        raise ConflictError(
            f"{definition.name!r} would get the key {definition.key}, which {taken_by!r} has. "
            f"Give it a key of its own, or write key: {definition.key} to make it a version of that one."
        )


def _checked(store: Store, definition: Definition) -> Definition:
    _refuse_anothers_key(store, definition)
    refuse_known_keys(definition)
    if definition.taxonomy:
        definition = definition.model_copy(update={"options": {}})
    if definition.key == ISSUE_CLASS_KEY:
        built_in = find_classifier(store, ISSUE_CLASS_KEY).definition or definition
        if definition.model_dump(exclude=BUILT_IN_SETTINGS) != built_in.model_dump(exclude=BUILT_IN_SETTINGS):
            raise ConflictError(
                f"The key {ISSUE_CLASS_KEY} is reserved for the built-in Issue Classification. "
                "Use another key; with `taxonomy: true` it gets the same failure modes."
            )
    return with_todays_code(store, definition)


def _former_names(store: Store, definition: Definition, question: str) -> list[str]:
    today = todays_names(store, question)
    return [
        f"{label} was renamed or merged, so its answers are shown as {today[label]}."
        for label in definition.options
        if today.get(label, label) != label
    ]


def _diff(before: list[str], after: list[str]) -> str:
    lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
    return "\n".join("  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines)


def _version_lines(version: Version) -> list[str]:
    if version.definition is not None:
        return _asked_lines(version.definition)
    labels = [f"  {label}" for label in version.distinct_labels]
    return ["imported results", "labels:", *labels, f"model: {version.model or 'unknown'}"]


def _label_lines(label: str, text: str | None) -> str:
    parts = Description.read(text)
    what, not_for, examples = parts if parts.stored == text else Description(text or "")
    more = [f"not for: {not_for}"] * bool(not_for) + [f"example: {example}" for example in examples]
    return "\n".join([f"  {label}: {what}" if what else f"  {label}", *more])


def _asked_lines(definition: Definition) -> list[str]:
    if definition.stages:
        return [
            f"{one.ref} answers the rest"
            if one.floor is None
            else f"{one.ref} answers from {one.by_label or one.floor}"
            for one in definition.stages
        ]
    heading = {"choice": "options", "noul": "criteria", "score": "levels"}[definition.kind]
    model = [
        f"evidence: {', '.join(sorted(definition.evidence_used))}",
        f"engine: {definition.engine}",
        f"model: {definition.model or '(from the connection)'}",
    ]
    entries = [
        f"prompt: {definition.prompt}",
        f"{heading}:",
        *(_label_lines(label, text) for label, text in definition.labels.items()),
        *(
            [f"function: {definition.function_name}, code {definition.code_digest}"]
            if definition.function
            else model
        ),
        *(f"{flag}: true" for flag in ("allow_no_match", "reason") if getattr(definition, flag)),
    ]
    return [line for entry in entries for line in entry.replace("\n", "\n    ").split("\n")]
