"""Edits a pair's label map from LABEL=OTHER, as it is typed on the command line."""

from collections.abc import Iterable, Mapping

from closecall.model.errors import InputError
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.labels import question_labels
from closecall.store.compare.label_maps import label_map, save_label_map
from closecall.store.engine.sql import Store


def edit_label_map(
    store: Store, a: str, b: str, entries: Mapping[str, str] | Iterable[str], clear: bool = False
) -> None:
    """Add entries to a pair's stored label map, or with `clear` start a new map."""
    with store.hold():
        first, second = find_version(store, a), find_version(store, b)
        known = {*question_labels(store, first.question), *question_labels(store, second.question)}
        given: dict[str, str] = {}
        for entry in entries:
            label, other = (entry, entries[entry]) if isinstance(entries, Mapping) else _split(entry, known)
            if given.setdefault(label, other) != other:
                raise InputError(f'"{label}" is mapped to both "{given[label]}" and "{other}". Keep one.')
        stored = {} if clear else label_map(store, first, second)
        save_label_map(store, first, second, stored | given)


def _split(entry: str, known: set[str]) -> tuple[str, str]:
    """Split LABEL=OTHER. A label may hold "=" itself, so the split that names two real labels wins."""
    exact = [(entry[:at], entry[at + 1 :]) for at, character in enumerate(entry) if character == "="]
    if not exact:
        raise InputError(f'Write a label map entry as LABEL=OTHER, such as refund=billing, not "{entry}".')
    trimmed = [(label.strip(), other.strip()) for label, other in exact]
    return next((pair for pair in exact + trimmed if known.issuperset(pair)), trimmed[0])
