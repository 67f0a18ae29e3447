"""Fine-tune encoders, and record their answers on the demo traces, as stand-in decision models.

Needs `torch`, `transformers` and `pyyaml`, which Closecall itself does not.

    python data/record_encoders.py [KEY...]
"""

import csv
import json
import math
import sys
import time
from pathlib import Path

import torch
from record_bart import read_jsonl
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

DATA = Path(__file__).parent
SMALL, LARGE = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
# Each classifier's encoder, and the files that it learns from.
RECORDINGS = {
    "topic": (SMALL, ["tuning.csv", "tuning-scams.csv"]),
    "topic_old": (SMALL, ["tuning.csv"]),
    "topic_large": (LARGE, ["tuning.csv"]),
}
EPOCHS, BATCH = 5, 16
SHARPNESS = 15  # Cosines lie too close together for a softmax.


class Encoder(torch.nn.Module):
    """Scores a text by its cosine to one learned direction for each label."""

    def __init__(self, name: str, examples: dict[str, list[str]]) -> None:
        super().__init__()
        self.tokenizer, self.network = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
        with torch.no_grad():
            means = torch.stack([self.embed(texts).mean(0) for texts in examples.values()])
        self.directions = torch.nn.Parameter(means - means.mean(0))

    def embed(self, texts: list[str]) -> torch.Tensor:
        tokens = self.tokenizer(texts, padding=True, return_tensors="pt")
        summed = (self.network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        return torch.nn.functional.normalize(summed)

    def forward(self, texts: list[str]) -> torch.Tensor:
        return SHARPNESS * self.embed(texts) @ torch.nn.functional.normalize(self.directions).T


def tuned(name: str, examples: dict[str, list[str]]) -> Encoder:
    torch.manual_seed(0)
    encoder = Encoder(name, examples).train()
    rows = [(text, label) for label, texts in enumerate(examples.values()) for text in texts]
    optimizer = torch.optim.AdamW(encoder.parameters(), lr=3e-5, fused=True)
    steps = EPOCHS * math.ceil(len(rows) / BATCH)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(rows)).split(BATCH):
            texts, labels = zip(*(rows[at] for at in batch), strict=True)
            torch.nn.functional.cross_entropy(encoder(list(texts)), torch.tensor(labels)).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return encoder.eval()


def choice_answer(labels: list[str], p: list[float]) -> dict[str, object]:
    """In the System One shape, with its formula for confidence."""
    chance = 1 / len(p)
    return {
        "type": "choice",
        "choice": labels[p.index(max(p))],
        "confidence": round((max(p) - chance) / (1 - chance), 4),
        "probabilities": {label: round(share, 4) for label, share in zip(labels, p, strict=True)},
    }


def read_examples(files: list[str]) -> dict[str, list[str]]:
    examples: dict[str, list[str]] = {}
    for name in files:
        with (DATA / name).open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                examples.setdefault(row["label"], []).append(row["text"])
    return examples


def record(key: str) -> None:
    name, files = RECORDINGS[key]
    examples = read_examples(files)
    encoder, model = tuned(name, examples), f"{name.partition('/')[2]} (fine-tuned)"
    with (DATA / "demo" / f"{key}.jsonl").open("w", encoding="utf-8") as output, torch.inference_mode():
        for trace in read_jsonl(DATA / "demo" / "traces.jsonl"):
            started = time.process_time()  # CPU time, as in record_bart.py.
            answer = choice_answer(list(examples), encoder([trace["input"]])[0].softmax(0).tolist())
            duration_ms = round((time.process_time() - started) * 1000, 1)
            row = {"trace_id": trace["id"], "model": model, **answer, "duration_ms": duration_ms}
            output.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for classifier in sys.argv[1:] or RECORDINGS:
        record(classifier)
