"""Record the built-in engine's answers on the demo traces. Needs only Closecall.

python data/record_builtin.py
"""

import json
import time
from pathlib import Path

from closecall.engines.local import LocalClassifier
from closecall.importers.definitions.classifiers import read_definitions
from closecall.workflows.data.demo import demo_traces

DATA = Path(__file__).parent


def record(classifier: LocalClassifier, name: str) -> None:
    with (DATA / "demo" / name).open("w", encoding="utf-8") as output:
        for trace in demo_traces():
            started = time.process_time()  # CPU time, as in record_bart.py.
            answer = classifier.classify(trace)
            duration_ms = round((time.process_time() - started) * 1000, 1)
            row = {"trace_id": trace.id, "model": answer.model, "type": "choice"}
            row |= answer.model_dump(include={"choice", "confidence", "probabilities", "turns_omitted"})
            output.write(json.dumps(row | {"duration_ms": duration_ms}) + "\n")


if __name__ == "__main__":
    [definition] = read_definitions(DATA / "classifiers" / "topic_builtin.yaml")
    record(LocalClassifier(definition), "topic_builtin.jsonl")
