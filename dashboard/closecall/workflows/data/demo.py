"""Loads the demo: seven weeks of support exchanges, real models' recorded answers, and a team's work on them."""

import csv
import json
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from closecall.bundled import DATA
from closecall.importers.definitions.classifiers import read_definitions
from closecall.model.definitions import Definition
from closecall.model.imports import LABEL_ROWS, RESULT_ROWS, TRACE_ROWS, trace_rows
from closecall.model.monitoring import FloorRule
from closecall.model.results import Answer
from closecall.model.samples import SampleRequest, Scope
from closecall.model.traces import Trace
from closecall.store.data.demo import DEMO_DATASET, Recording, add_recorded, has_demo, publish_recordings
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql, Store, writes
from closecall.store.loading.load import load
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.in_force import update_floors
from closecall.workflows.monitoring.alerts import add_alert, evaluate_alerts
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import start_sample

_FOLDER = DATA / "demo"
_NAMES = {
    "topic": "Topic, retrained",
    "topic_large": "Topic, larger model",
    "topic_old": "Topic, in production",
}
_REVIEWER = "a language model"
_FOURTH_WEEK = datetime(2026, 11, 30, tzinfo=UTC)
_TARGET = 0.05
# How many labels the audit gets, and the watch for each week.
_FOR_THE_AUDIT, _EACH_WEEK = 320, 20


def load_demo(store: Store) -> None:
    """Load the demo unless it is there already, so that reviews and floors made in it stay."""
    if not has_demo(store):
        _replay(store)


@writes
def _replay(sql: Sql) -> None:
    """Take the steps that a team would take, in one transaction, so that the demo is whole or absent."""
    recordings = [
        *(_recording(f"{key}.jsonl", "topic.yaml", key) for key in _NAMES),
        _recording("topic_builtin.jsonl", "topic_builtin.yaml"),
        _recording("frustrated.jsonl", "frustrated.yaml"),
        _recording("resolution.jsonl", "resolution.yaml"),
    ]
    versions, traces = publish_recordings(sql, recordings), demo_traces()
    earlier = [trace for trace in traces if trace.timestamp and trace.timestamp < _FOURTH_WEEK]

    def arrive(batch: list[Trace]) -> None:
        _load(sql, traces=trace_rows(enumerate(batch, 1)))
        add_recorded(sql, versions, recordings, [trace.id for trace in batch])

    def sample(key: str, **goal: Any) -> int:
        return start_sample(sql, SampleRequest(classifier=key, dataset=DEMO_DATASET, **goal)).id

    arrive(earlier)
    _label(sql, sample("topic_old", size=len(earlier)))
    calibrate(sql, "topic_old", _TARGET, scope=Scope(dataset=DEMO_DATASET), apply=True)
    add_alert(sql, FloorRule(classifier="topic_old", trouble="floor_broken"))

    # The scam texts come in the fourth week. An audit of the month since breaks the floor, and a watch is started.
    arrive(traces[len(earlier) :])
    _label(sql, sample("topic_old", size=_FOR_THE_AUDIT, since=_FOURTH_WEEK))
    update_floors(sql)
    _label(sql, sample("topic_old", size=_EACH_WEEK, every="7d", since=earlier[0].timestamp))
    evaluate_alerts(sql)


def _label(store: Store, sample: int, count: int | None = None) -> None:
    _give(store, [row.trace_id for row in next_to_label(store, sample, count)], sample)


def _give(store: Store, ids: list[str], sample: int | None = None) -> None:
    """Store the demo's labels for these traces, as if a sheet had come back filled in."""
    labels = demo_labels("labels.csv")
    shared = {"dataset": DEMO_DATASET, "question": "topic", "sample": sample, "reviewer": _REVIEWER}
    rows = [shared | {"line": line, "trace_id": name, "label": labels[name]} for line, name in enumerate(ids)]
    _load(store, labels=pa.Table.from_pylist(rows, LABEL_ROWS))


def _load(store: Store, traces: pa.Table | None = None, labels: pa.Table | None = None) -> None:
    with Spool(TRACE_ROWS) as new_traces, Spool(RESULT_ROWS) as no_results, Spool(LABEL_ROWS) as new_labels:
        for spool, rows in ((new_traces, traces), (new_labels, labels)):
            if rows is not None:
                spool.append(rows)
        load(store, new_traces, no_results, new_labels)


def demo_traces() -> list[Trace]:
    return [Trace(**row, dataset=DEMO_DATASET) for row in _rows("traces.jsonl")]


def demo_labels(name: str) -> dict[str, str]:
    with (_FOLDER / name).open(encoding="utf-8", newline="") as file:
        return {row["id"]: row["label"] for row in csv.DictReader(file)}


def _rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (_FOLDER / name).read_bytes().splitlines()]


def _recording(answers_file: str, definition_file: str, key: str | None = None) -> Recording:
    """Read a definition with its recorded answers. `key` makes it one of several that ask the same question."""
    [definition] = read_definitions(DATA / "classifiers" / definition_file)
    if key:
        definition = definition.but(key=key, question=definition.key, name=_NAMES[key])
    rows = _rows(answers_file)
    if definition.engine != "local":
        definition = definition.but(engine="decisions", model=rows[0]["model"])
    return Recording(
        definition=definition, answers={row["trace_id"]: _answer(definition, row) for row in rows}
    )


def _answer(definition: Definition, row: dict[str, Any]) -> Answer:
    """Read a recorded answer, which is in the System One shape."""
    if definition.kind == "noul":
        probabilities = {"true": row["noul"], "false": round(1 - row["noul"], 4)}
    elif definition.kind == "score":
        probabilities = {
            definition.levels[int(level)]: share for level, share in row["probabilities"].items()
        }
    else:
        probabilities = row["probabilities"]
    return Answer(
        choice=row.get("choice") or max(probabilities, key=probabilities.__getitem__),
        confidence=row.get("confidence"),
        probabilities=probabilities,
        probability_source="similarity" if definition.engine == "local" else "native",
        model=row["model"],
        duration_ms=row["duration_ms"],
        cost=0 if definition.engine == "local" else None,
        turns_omitted=row.get("turns_omitted", 0),
    )
