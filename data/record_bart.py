"""Record facebook/bart-large-mnli's answers on the demo traces, for a noul and a score.

Needs `torch`, `transformers` and `pyyaml`, which Closecall itself does not. Traces that a
recording already holds are skipped, so the script can be stopped and started again.

    python data/record_bart.py [RECORDING...]
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import yaml
from transformers import AutoModelForSequenceClassification, AutoTokenizer

DATA = Path(__file__).parent
MODEL = "facebook/bart-large-mnli"
REVISION = "d7645e127eaf1aefc7862fd59a17a5aa8558b8ce"
CONTRADICTION, ENTAILMENT = 0, 2
# The trace field that each classifier reads.
RECORDINGS = {"frustrated": "input", "resolution": "output"}


class Bart:
    """Zero-shot classification: each possible answer is a hypothesis that the text may entail."""

    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
        self.network = AutoModelForSequenceClassification.from_pretrained(MODEL, revision=REVISION)

    def logits(self, text: str, hypotheses: list[str]) -> torch.Tensor:
        pairs = self.tokenizer([text] * len(hypotheses), hypotheses, padding=True, return_tensors="pt")
        with torch.inference_mode():
            return self.network(**pairs, use_cache=False).logits

    def distribution(self, text: str, hypotheses: list[str]) -> list[float]:
        return self.logits(text, hypotheses)[:, ENTAILMENT].softmax(0).tolist()

    def answer(self, definition: dict[str, Any], text: str) -> dict[str, Any]:
        """Answer in the System One shape, with its formulas for confidence."""
        kind = definition["kind"]
        if kind == "noul":
            logits = self.logits(text, [definition["criteria"][True]])[0]
            p_true = logits[[CONTRADICTION, ENTAILMENT]].softmax(0)[1].item()
            return {"type": kind, "noul": round(p_true, 4)}
        return score_answer(self.distribution(text, definition["levels"]))


def score_answer(p: list[float]) -> dict[str, Any]:
    likeliest, middle = p.index(max(p)), (len(p) - 1) / 2
    spread = sum(share * abs(level - likeliest) for level, share in enumerate(p))
    uniform_spread = sum(abs(level - middle) for level in range(len(p))) / len(p)
    return {
        "type": "score",
        "score": round(sum(level * share for level, share in enumerate(p)), 4),
        "confidence": round(max(0, 1 - spread / uniform_spread), 4),
        "probabilities": {str(level): round(share, 4) for level, share in enumerate(p)},
    }


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def record(bart: Bart, name: str) -> None:
    definition = yaml.safe_load((DATA / "classifiers" / f"{name}.yaml").read_text(encoding="utf-8"))
    path = DATA / "demo" / f"{name}.jsonl"
    with path.open("a", encoding="utf-8", buffering=1) as output:
        done = {row["trace_id"] for row in read_jsonl(path)}
        for trace in read_jsonl(DATA / "demo" / "traces.jsonl"):
            if trace["id"] in done:
                continue
            # CPU time on one thread, so that other work on the machine does not count.
            started = time.process_time()
            answer = bart.answer(definition, trace[RECORDINGS[name]])
            duration_ms = round((time.process_time() - started) * 1000)
            row = {"trace_id": trace["id"], "model": MODEL, **answer, "duration_ms": duration_ms}
            output.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    model = Bart()
    for recording_name in sys.argv[1:] or RECORDINGS:
        record(model, recording_name)
