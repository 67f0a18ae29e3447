"""The user's definition file, as a second place for a floor that is applied."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from closecall.importers.definitions.classifiers import faults_in, read_definitions
from closecall.importers.definitions.editing import with_floor
from closecall.model.classifiers import Version
from closecall.model.definitions import Definition, listed
from closecall.model.errors import InputError, Remedy
from closecall.store.classifiers.catalog import find_version
from closecall.store.engine.sql import Store
from closecall.workflows.data.writing import check_target, writing
from closecall.workflows.floors.goal import ErrorTarget, Goal


class DefinitionFile:
    """A definition file that will take a floor. Creating one checks that it can, before anything changes."""

    def __init__(self, store: Store, path: Path, ref: str, goal: Goal, apply: bool) -> None:
        if isinstance(goal, ErrorTarget) and goal.per_label:
            raise InputError(
                "Floors by label are no single minConfidence, so they cannot be written to a file. Nothing was "
                "changed. Apply them without a file, and suites and decide take them from the database."
            )
        if not apply:
            raise InputError(
                "Only an applied floor is written to a file.", Remedy("To do both", option="apply")
            )
        check_target(store, path)
        self._store, self._path = store, path
        definitions = read_definitions(path)
        with faults_in(str(path)):
            self._place = _place_of(find_version(store, ref), definitions)

    @contextmanager
    def taking(self, floor: float) -> Iterator[None]:
        """Write the floor to the file if the block succeeds. The block runs only if the file can be changed."""
        with faults_in(str(self._path)):
            edited = with_floor(self._path.read_bytes(), self._place, floor)
        with writing(self._store, self._path) as draft:
            draft.write_bytes(edited)
            yield


def _place_of(version: Version, definitions: list[Definition]) -> int:
    """Return the position of the definition that asks what this version asked, since the floor holds only for that."""
    keys, asked = [one.key for one in definitions], version.definition
    # Imported results have the key that their import gave them, which their definition need not share.
    if version.key not in keys and (asked or len(keys) > 1):
        raise InputError(f"it defines {listed(keys)}, not {version.key}. Name the file of {version.key}.")
    place = keys.index(version.key) if version.key in keys else 0
    written = definitions[place]
    if asked:
        options = asked.options if written.taxonomy else written.options
        is_same = (
            written.model_copy(update={"options": options, "code_digest": asked.code_digest}).fingerprint
            == asked.fingerprint
        )
    else:
        is_same = written.kind == version.kind and (
            written.taxonomy or set(version.labels) <= set(written.labels)
        )
    if not is_same:
        raise InputError(
            f"it does not ask what {version.ref} asked, so a floor proven on {version.ref} does not hold for it. "
            "Nothing was changed. Add and run it first, or name the version that it matches."
        )
    return place
