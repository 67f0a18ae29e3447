"""Writing classifiers, their labels and the failure modes, and testing them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from closecall.actions.fields import FilePath, Key, LocalPath, Share, Yes, as_path
from closecall.actions.registry import LOCAL, Caller, Permission, action
from closecall.importers.definitions.classifiers import definition_from
from closecall.model.classifiers import FailureMode, NewOption, Relabelling, parse_reference
from closecall.model.definitions import FAILURE_MODE_QUESTION, Definition
from closecall.model.errors import InputError
from closecall.model.results import TraceFilter
from closecall.model.suites import Suite, SuiteReport
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.definitions import stored_definition
from closecall.store.classifiers.labels import set_takes_from
from closecall.store.classifiers.taxonomy import list_modes
from closecall.workflows.classifiers import sharpening, taxonomy
from closecall.workflows.classifiers.advice import Advice, advise
from closecall.workflows.classifiers.definitions import (
    ClassifierSummary,
    SavedClassifier,
    Written,
    definitions_in,
    likely_renames,
    save_definition,
    save_definitions,
    summarise_classifiers,
)
from closecall.workflows.floors.production import confirm_merging
from closecall.workflows.runs.trying import Tried, try_definition
from closecall.workflows.runs.versions import versions_to_plan
from closecall.workflows.suites import checking
from closecall.workflows.suites.exporting import ExportedCases, export_cases

# A dictionary has the fields of a classifier's file.
GivenDefinition = Annotated[
    Definition,
    BeforeValidator(lambda given: given if isinstance(given, Definition) else definition_from(given)),
]


@action(Permission.READ, "GET /api/classifiers")
def classifiers(caller: Caller) -> list[ClassifierSummary]:
    """List classifiers, oldest first."""
    return summarise_classifiers(caller.store)


@action(Permission.READ, "GET /api/classifiers/{classifier}", command="classifiers")
def definition(caller: Caller, key: Key) -> Definition:
    """Return a classifier as last saved, or for KEY@2 as that version was published."""
    is_pinned = parse_reference(key).is_pinned
    return find_version(caller.store, key).asked if is_pinned else stored_definition(caller.store, key)


@action(Permission.EDIT, None)
def add(
    caller: Caller, classifier: Annotated[Written | list[Written], LOCAL], *, encoding: str | None = None
) -> list[SavedClassifier]:
    """Save classifiers, all or none, from files, dictionaries with a file's fields, or `Definition`s."""
    written = classifier if isinstance(classifier, list) else [classifier]
    return save_definitions(caller.store, [one for each in written for one in definitions_in(each, encoding)])


@action(Permission.EDIT, "POST /api/classifiers?must_be_new&renamed", command="add")
def save_classifier(
    caller: Caller,
    definition: GivenDefinition,
    *,
    must_be_new: bool = False,
    renamed: list[str] | None = None,
) -> SavedClassifier:
    """Save one classifier. A change to what is asked publishes a new version.

    `renamed` lists the old options that this edit only renames. Their results and gold labels go with them.
    """
    likely = (
        likely_renames(caller.store, stored_definition(caller.store, definition.key), definition)
        if renamed
        else {}
    )
    for old in (old for old in renamed or () if old not in likely):
        raise InputError(f"No new option takes the place of {old}. Keep its description or its line.")
    return save_definition(caller.store, definition, must_be_new, {old: likely[old] for old in renamed or ()})


@action(Permission.EDIT, "POST /api/suggest")
def suggest(caller: Caller, description: str) -> Advice:
    """Say how to measure what is described, with a draft classifier. A chat model sees only the description."""
    return advise(caller.store, description)


@action(Permission.EDIT, None)
def test(
    caller: Caller,
    classifier: Annotated[Written, LOCAL],
    *,
    limit: int = 5,
    dataset: str | None = None,
    search: str | None = None,
    mistakes: bool = False,
    confused: list[str] | None = None,
    connection: str | None = None,
    encoding: str | None = None,
) -> list[Tried]:
    """Try a saved key, or anything that `add` takes, on the newest traces. No answer is stored."""
    options = dict(locals())
    is_key = isinstance(classifier, str) and not Path(classifier).suffix and not Path(classifier).is_file()
    asked: Sequence[object] = [classifier] if is_key else definitions_in(classifier, encoding)
    return [tried for one in asked for tried in try_classifier.call_with(caller, options, classifier=one)]


@action(Permission.EDIT, "POST /api/test", command="test")
def try_classifier(
    caller: Caller,
    classifier: Annotated[str | GivenDefinition, Field(union_mode="left_to_right")],
    *,
    limit: int = 5,
    dataset: str | None = None,
    search: str | None = None,
    mistakes: bool = False,
    confused: list[str] | None = None,
    connection: str | None = None,
) -> list[Tried]:
    """Try a saved key, or an unsaved definition, on the newest traces. No answer is stored.

    With `mistakes`, it takes traces that the stored answers got wrong and some that they got right, and gives `gold`
    and `before` for each. `confused` does the same for only these labels.
    """
    asked = versions_to_plan(caller.store, [classifier])[0] if isinstance(classifier, str) else classifier
    if not (mistakes or confused):
        return try_definition(
            caller.store, asked, limit, connection, TraceFilter(dataset=dataset, search=search)
        )
    if search:
        raise InputError(
            "A test takes either mistakes, or traces that contain some text. Ask for one of the two."
        )
    before = find_version(caller.store, asked.key)
    return sharpening.try_on_mistakes(caller.store, asked, before, confused or [], limit, dataset, connection)


@action(Permission.EDIT, "POST /api/sharpen")
def sharpen(
    caller: Caller,
    classifier: Annotated[str | GivenDefinition, Field(union_mode="left_to_right")],
    *,
    confused: list[str] | None = None,
    connection: str | None = None,
) -> sharpening.Sharpened:
    """Have a chat model draft sharper descriptions for the `confused` labels, or for the two confused the most.

    It is sent some of their traces, with gold labels and reviewers' notes. Nothing is saved.
    """
    draft = definition(caller, classifier) if isinstance(classifier, str) else classifier
    before = find_version(caller.store, classifier if isinstance(classifier, str) else draft.key)
    return sharpening.sharpen(caller.store, draft, before, confused or [], connection)


@action(Permission.EDIT, "POST /api/relabel")
def relabel(
    caller: Caller,
    question: str,
    old: str,
    new: str,
    *,
    merge: bool = False,
    dry_run: bool = False,
    yes: Yes = False,
) -> Relabelling:
    """Rename a label, or `merge` it into another, keeping its results and reviews. A merge cannot be undone."""
    question = taxonomy.question_of(caller.store, question)
    if merge and not (yes or dry_run):
        confirm_merging(caller.store, question, {old, new})
    return taxonomy.relabel(caller.store, question, old, new, merge, dry_run)


@action(Permission.EDIT, "POST /api/new-option", command="new-option")
def new_option(
    caller: Caller,
    question: str,
    label: str,
    *,
    takes_from: list[str] | None = None,
    first_case: bool = False,
) -> NewOption:
    """Say which labels a new option takes its traces from. Only older gold with those labels is asked for again.

    By default it may take from any. With `first_case`, no trace that is labelled so far would have had it.
    """
    if first_case and takes_from:
        raise InputError(
            "An option either takes traces from other labels, or has its first case. Say one of the two."
        )
    sources = [] if first_case else takes_from
    return set_takes_from(caller.store, taxonomy.question_of(caller.store, question), label, sources)


@action(Permission.READ, "GET /api/taxonomy")
def modes(caller: Caller, *, with_retired: bool = False) -> list[FailureMode]:
    """List the failure modes, in the order that a model sees them. Each change to them answers with this list."""
    return list_modes(caller.store, with_retired)


@action(Permission.EDIT, "POST /api/taxonomy", command="modes add", status=201)
def add_mode(caller: Caller, name: str, definition: str) -> list[FailureMode]:
    """Add a failure mode, or bring back a retired one."""
    taxonomy.add_mode(caller.store, name, definition)
    return list_modes(caller.store)


@action(Permission.EDIT, "PUT /api/taxonomy/modes/{name:path}", command="modes edit")
def edit_mode(
    caller: Caller, name: str, definition: str, *, new_name: Annotated[str | None, Field(alias="name")] = None
) -> list[FailureMode]:
    """Change a failure mode's definition. Another name renames it, and its results and reviews follow."""
    taxonomy.edit_mode(caller.store, name, definition, new_name)
    return list_modes(caller.store)


@action(Permission.EDIT, "POST /api/taxonomy/merge", command="modes merge")
def merge_modes(caller: Caller, source: str, target: str, *, yes: Yes = False) -> list[FailureMode]:
    """Count everything labelled `source` as `target` from now on."""
    relabel(caller, FAILURE_MODE_QUESTION, source, target, merge=True, yes=yes)
    return list_modes(caller.store)


@action(Permission.EDIT, "DELETE /api/taxonomy/modes/{name:path}", command="modes retire")
def retire_mode(caller: Caller, name: str) -> list[FailureMode]:
    """Stop offering a failure mode to models. Its results and reviews stay."""
    taxonomy.retire_mode(caller.store, name)
    return list_modes(caller.store)


@action(Permission.READ, "GET /api/cases")
def cases(
    caller: Caller, key: Key, *, dataset: str | None = None, wrong: bool = False, limit: int = 200
) -> ExportedCases:
    """Return labelled traces as a suite, each expecting its gold label. Save `yaml` as a file for `check`."""
    return export_cases(caller.store, key, dataset, wrong, limit)


@action(Permission.EDIT, None)
def check(
    caller: Caller,
    suite: Annotated[Suite | FilePath, LOCAL],
    *,
    cases: Sequence[str] | None = None,
    junit: LocalPath = None,
    baseline: LocalPath = None,
    save_baseline: LocalPath = None,
    min_pass_rate: Share = None,
    only_regressions: bool = False,
    encoding: str | None = None,
) -> SuiteReport:
    """Run a suite. The report is true when it passed, and prints as the failures: `assert report, report`."""
    return checking.check(
        caller.store,
        suite if isinstance(suite, Suite) else Path(suite),
        cases=cases,
        junit=as_path(junit),
        baseline=as_path(baseline),
        save_baseline=as_path(save_baseline),
        min_pass_rate=min_pass_rate,
        only_regressions=only_regressions,
        encoding=encoding,
        progress=caller.progress,
    )
