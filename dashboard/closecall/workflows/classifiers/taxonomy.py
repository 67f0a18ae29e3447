"""Editing the failure modes, and renaming or merging the labels of any question."""

from closecall.model.classifiers import Relabelling, Version
from closecall.model.connections import ADVICE, looks_like_credential
from closecall.model.definitions import FAILURE_MODE_QUESTION, NO_MATCH, folded, label_fault
from closecall.model.errors import InputError
from closecall.model.values import counted
from closecall.store.classifiers import relabelling, taxonomy
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.classifiers.labels import question_labels
from closecall.store.engine.sql import Store


def question_of(store: Store, name: str) -> str:
    """Return `name` if it is a question, or else the question of the classifier with that key."""
    return name if question_labels(store, name) else find_classifier(store, name).question


def add_mode(store: Store, name: str, definition: str, is_first_case: bool = False) -> None:
    """Add a failure mode, or bring back a retired one. Unless it is its first case, older labels are asked again."""
    taxonomy.add_mode(store, *_checked_mode(name, definition), is_first_case)


def edit_mode(store: Store, name: str, definition: str, new_name: str | None = None) -> None:
    new_name, definition = _checked_mode(name if new_name is None else new_name, definition)
    rename_label(store, FAILURE_MODE_QUESTION, name, new_name)
    taxonomy.describe_mode(store, new_name, definition)


def retire_mode(store: Store, name: str) -> None:
    """Stop offering a failure mode to models. Its results and reviews stay."""
    _refuse_healthy(FAILURE_MODE_QUESTION, name)
    taxonomy.retire_mode(store, name)


def rename_label(store: Store, question: str, old: str, new: str, dry_run: bool = False) -> list[Version]:
    """Rename a label in results and reviews, and return the new versions of classifiers that offer it."""
    new = new.strip()
    _check_label(new, None)
    if old == new:
        return []
    if NO_MATCH in (old, folded(new)):
        _refuse_healthy(question, NO_MATCH)
    return relabelling.rename_label(store, question, old, new, dry_run)


def merge_labels(
    store: Store, question: str, source: str, target: str, dry_run: bool = False
) -> list[Version]:
    """Count `source` as `target` from now on, and return the new versions of classifiers that offered it."""
    if source == target:
        raise InputError("Choose two different labels to merge.")
    _refuse_healthy(question, source)
    return relabelling.merge_labels(store, question, source, target, dry_run)


def relabel(store: Store, question: str, old: str, new: str, merge: bool, dry_run: bool) -> Relabelling:
    """Rename or merge a label, and say how many results and gold labels follow it."""
    with store.hold():
        uses = {use.name: (use.results, use.gold) for use in relabelling.label_uses(store, question)}
        published = (merge_labels if merge else rename_label)(store, question, old, new, dry_run)
    results, gold = uses.get(old, (0, 0))
    verb = {(0, 0): "Renamed", (0, 1): "Renames", (1, 0): "Merged", (1, 1): "Merges"}[merge, dry_run]
    return Relabelling(
        summary=f"{verb} {old} {'into' if merge else 'to'} {new}. Its {counted(results, 'result')} and "
        f"{counted(gold, 'gold label')} {'would' if dry_run else 'now'} count as {new}.",
        results=results,
        gold=gold,
        published=[version.ref for version in published],
        done=not dry_run,
    )


def _checked_mode(name: str, definition: str) -> tuple[str, str]:
    name, definition = name.strip(), definition.strip()
    _check_label(name, definition)
    _refuse_healthy(FAILURE_MODE_QUESTION, folded(name))
    if not definition:
        raise InputError(f"Give {name} a definition: one sentence on what the agent did wrong.")
    return name, definition


def _check_label(name: str, description: str | None) -> None:
    if looks_like_credential(f"{name} {description}"):
        raise InputError(f"That looks like a credential; {ADVICE}.")
    if fault := label_fault(name, description):
        raise InputError(f"{fault[0].upper()}{fault[1:]}.")


def _refuse_healthy(question: str, name: str) -> None:
    if question == FAILURE_MODE_QUESTION and name == NO_MATCH:
        raise InputError(
            f"{NO_MATCH} is the fixed label of a healthy trace, not a failure mode. "
            "Choose another name, or merge a label into it."
        )
