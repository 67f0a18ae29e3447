"""Loads the demo: support exchanges, gold labels for some, and two real models' recorded answers."""

import csv
import json
from typing import Any

import pyarrow as pa

from closecall.bundled import DATA
from closecall.importers.definitions.classifiers import read_definitions
from closecall.model.batches import LABEL_ROWS, RESULT_ROWS, TRACE_ROWS, trace_rows
from closecall.model.definitions import Definition
from closecall.model.results import Answer
from closecall.model.traces import Trace
from closecall.store.data.demo import DEMO_DATASET, Recording, has_demo, install_demo
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Store

_FOLDER = DATA / "demo"


def load_demo(store: Store) -> None:
    """Does nothing if the demo is there already, so reviews and floors made in it stay."""
    if has_demo(store):
        return
    recordings = [
        _recording("topic_builtin-v1.jsonl", "classifiers/topic_builtin.yaml"),
        _trained(_recording("topic_builtin-v2.jsonl", "classifiers/topic_builtin.yaml")),
        _recording("topic-v1.jsonl", "demo/topic-v1.yaml"),
        _recording("topic-v2.jsonl", "classifiers/topic.yaml"),
        _recording("frustrated.jsonl", "classifiers/frustrated.yaml"),
        _recording("resolution.jsonl", "classifiers/resolution.yaml"),
    ]
    with Spool(TRACE_ROWS) as traces, Spool(RESULT_ROWS) as no_results, Spool(LABEL_ROWS) as labels:
        traces.append(trace_rows(enumerate(demo_traces(), 1)))
        labels.append(_label_rows())
        install_demo(store, traces, no_results, labels, recordings)


def demo_traces() -> list[Trace]:
    return [Trace(**row, dataset=DEMO_DATASET) for row in _rows("traces.jsonl")]


def demo_labels(name: str) -> dict[str, str]:
    with (_FOLDER / name).open(encoding="utf-8", newline="") as file:
        return {row["id"]: row["label"] for row in csv.DictReader(file)}


def _rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (_FOLDER / name).read_bytes().splitlines()]


def _label_rows() -> pa.Table:
    shared = {"dataset": DEMO_DATASET, "question": "topic"}
    rows = [
        shared | {"line": line, "trace_id": trace_id, "label": label}
        for line, (trace_id, label) in enumerate(demo_labels("labels.csv").items(), 2)
    ]
    return pa.Table.from_pylist(rows, schema=LABEL_ROWS)


def _recording(answers_file: str, definition_file: str) -> Recording:
    [definition] = read_definitions(DATA / definition_file)
    rows = _rows(answers_file)
    if definition.engine != "local":
        recorded = {"name": f"{definition.name} (recorded)", "engine": "decisions", "model": rows[0]["model"]}
        definition = definition.model_copy(update=recorded)
    return Recording(
        definition=definition, answers={row["trace_id"]: _answer(definition, row) for row in rows}
    )


def _trained(recording: Recording) -> Recording:
    learned_from = list(demo_labels("training.csv"))
    details = {
        "examples": json.loads((_FOLDER / "learned.json").read_bytes()),
        "learned_from": len(learned_from),
    }
    return recording.model_copy(update={"details": details, "learned_from": learned_from})


def _answer(definition: Definition, row: dict[str, Any]) -> Answer:
    """A recorded answer is in the System One shape."""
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
