"""Stores the demo's recorded classifiers and answers."""

from closecall.model.base import Model
from closecall.model.classifiers import Version
from closecall.model.definitions import Definition
from closecall.model.errors import ConflictError, Remedy
from closecall.model.results import Answer
from closecall.store.classifiers.catalog import list_classifiers, list_versions, publish
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.results.stored import Answered, add_answers

DEMO_DATASET = "demo"


class Recording(Model):
    definition: Definition
    answers: dict[str, Answer]  # By trace id.


@reads
def has_demo(sql: Sql) -> bool:
    return bool(sql.rows("SELECT 1 FROM traces WHERE dataset = $name LIMIT 1", name=DEMO_DATASET))


@writes
def publish_recordings(sql: Sql, recordings: list[Recording]) -> list[Version]:
    """Publish a version for each recording. The recordings of one key must come oldest first."""
    taken = {classifier.key for classifier in list_classifiers(sql)}
    versions = [
        _left_behind(sql, recording)
        if recording.definition.key in taken
        else publish(sql, recording.definition)
        for recording in recordings
    ]
    # Like imported results, these have nothing to run. Their versions still show what was asked.
    recorded = {r.definition.key for r in recordings if r.definition.engine != "local"} - taken
    sql.run(
        "UPDATE classifiers SET definition = NULL WHERE list_contains($keys::TEXT[], key)",
        keys=sorted(recorded),
    )
    return versions


@writes
def add_recorded(sql: Sql, versions: list[Version], recordings: list[Recording], ids: list[str]) -> None:
    """Store the recorded answers about these traces, which are already stored."""
    stored = dict(sql.rows("SELECT id, key FROM traces WHERE dataset = $name", name=DEMO_DATASET))
    for version, recording in zip(versions, recordings, strict=True):
        add_answers(sql, version, [Answered(stored[trace], recording.answers[trace]) for trace in ids])


def _left_behind(sql: Sql, recording: Recording) -> Version:
    """Return the version from an earlier copy of the demo, whose traces were deleted."""
    definition = recording.definition
    for version in list_versions(sql, definition.key):
        if version.asks_the_same(definition, {}):
            return version
    raise ConflictError(
        f"This database has its own classifier called {definition.key}, which the demo needs.",
        Remedy("To open the demo in a database of its own", "demo"),
    )
