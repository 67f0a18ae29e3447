"""Record the built-in engine's answers on the demo traces, untrained and trained. Needs only Closecall.

python data/record_builtin.py
"""

import json
import time
from pathlib import Path

from closecall.engines.local import LocalClassifier, decode_examples, encode_examples
from closecall.engines.local_embedding import Vector
from closecall.importers.definitions.classifiers import read_definitions
from closecall.workflows.data.demo import demo_labels, demo_traces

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


def learn(classifier: LocalClassifier) -> dict[str, str]:
    labels = demo_labels("training.csv")
    sums: dict[str, Vector] = {}
    for trace in demo_traces():
        if (label := labels.get(trace.id)) and (view := classifier.view(trace)):
            sums[label] = view.vector + sums.get(label, 0)
    return encode_examples(sums)


if __name__ == "__main__":
    [definition] = read_definitions(DATA / "classifiers" / "topic_builtin.yaml")
    untrained = LocalClassifier(definition)
    record(untrained, "topic_builtin-v1.jsonl")
    examples = learn(untrained)
    (DATA / "demo" / "learned.json").write_text(json.dumps(examples, indent=2) + "\n", encoding="utf-8")
    record(LocalClassifier(definition, examples=decode_examples(examples)), "topic_builtin-v2.jsonl")
