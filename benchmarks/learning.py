"""What `improve` gains on real answers, and how long it takes."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import closecall
from benchmarks import figures
from benchmarks.figures import Figure, seconds
from benchmarks.workspace import Workspace
from closecall.engines.learned import LearnedClassifier, learn, trace_vector
from closecall.engines.local import trace_fold
from closecall.engines.local_embedding import load_embedder
from closecall.model.definitions import Definition
from closecall.model.improve import LearnedModel
from closecall.model.results import Answer
from closecall.model.traces import Trace
from closecall.workflows.data.demo import demo_labels, demo_traces

ROOT = Path(__file__).parents[1]
PUBLIC = ROOT.parent / "shared" / "data"
DRAWS = 4


def _clinc() -> tuple[list[Trace], list[list[Answer]], list[str]]:
    rows = list(pd.read_csv(PUBLIC / "jev-clinc150" / "decisions.csv").itertuples())
    answers = [
        Answer(
            choice=row.predicted,
            confidence=row.jev_confidence,
            probabilities={
                top: p for top, p in ((row.top1, row.p1), (row.top2, row.p2), (row.top3, row.p3)) if p > 0
            },
        )
        for row in rows
    ]
    return [Trace(id=row.id, input=row.utterance) for row in rows], [answers], [row.gold for row in rows]


def _tickets(kind: str) -> tuple[list[Trace], list[list[Answer]], list[str]]:
    lines = (PUBLIC / "jev-tickets" / "jev_synth.jsonl").read_text("utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["type"] == kind]
    answers = [
        Answer(
            choice=row["pred"],
            confidence=row["confidence"] or max(row["probs"]),
            probabilities=dict(zip(row["option_keys"], row["probs"], strict=True)),
        )
        for row in rows
    ]
    return [Trace(id=str(number)) for number in range(len(rows))], [answers], [row["gold"] for row in rows]


def _demo(*keys: str) -> tuple[list[Trace], list[list[Answer]], list[str]]:
    traces, gold, sources = demo_traces(), demo_labels("labels.csv"), []
    for key in keys:
        rows = map(json.loads, (ROOT / "data" / "demo" / f"{key}.jsonl").read_text("utf-8").splitlines())
        by_id = {
            row["trace_id"]: Answer(**{name: row[name] for name in ("choice", "confidence", "probabilities")})
            for row in rows
        }
        sources.append([by_id[trace.id] for trace in traces])
    return traces, sources, [gold[trace.id] for trace in traces]


def measure_gains(_: Workspace) -> Iterator[Figure]:
    """Accuracy over every trace, each answered by the fold that did not see its label."""
    sets = {
        "The demo's topic": partial(_demo, "topic"),
        "The same, with topic_large": partial(_demo, "topic", "topic_large"),
    }
    if PUBLIC.exists():
        sets |= {"jev-clinc150": _clinc} | {
            f"jev-tickets, {kind}": partial(_tickets, kind) for kind in ("choice", "score", "noul")
        }
    for name, load in sets.items():
        traces, sources, gold = load()
        embedder = load_embedder() if traces[0].conversation else None
        vectors = [trace_vector(trace, ["input"], embedder) if embedder else b"" for trace in traces]
        labels = sorted(
            {*gold, *(label for answers in sources for one in answers for label in one.probabilities)}
        )
        truth, folds = (
            np.array([labels.index(label) for label in gold]),
            np.array([trace_fold(trace) for trace in traces]),
        )
        definition = Definition(key="learned", corrects=["source@1"], options=dict.fromkeys(labels))
        unsure = np.argsort([one.confidence for one in sources[0]], kind="stable")
        orders = [np.random.default_rng(draw).permutation(len(traces)) for draw in range(DRAWS)]
        yield Figure(
            f"{name}: right as it is",
            100 * np.mean([one.choice == label for one, label in zip(sources[0], gold, strict=True)]),
            "%",
        )
        for taught_by, draws in {
            "100 random labels": [order[:100] for order in orders],
            "30 random and the 70 least sure": [
                np.array(list(dict.fromkeys([*order[:30], *unsure]))[:100]) for order in orders
            ],
            "250 random labels": [order[:250] for order in orders],
            "every label": [np.arange(len(traces))],
        }.items():
            shares = []
            for rows in draws:
                heard = [[answers[row] for row in rows] for answers in sources]
                arrays = learn(
                    labels, heard, [vectors[row] for row in rows], truth[rows], folds[rows], embedder
                )
                classifier = LearnedClassifier(
                    definition, LearnedModel(arrays=arrays, taught_by=len(rows)), labels
                )
                answers = classifier.correct(list(zip(*sources, strict=True)), vectors, folds)
                shares.append(
                    np.mean([one.choice == label for one, label in zip(answers, gold, strict=True)])
                )
            yield Figure(f"  after {taught_by}", 100 * float(np.mean(shares)), "%")


def measure_speed(workspace: Workspace) -> Iterator[Figure]:
    traces, (answers,), gold = _demo("topic")
    rows = [
        {"id": f"{copy}-{trace.id}", "input": f"{trace.input}{' Thanks.' * copy}", "output": trace.output}
        | answer.model_dump(include={"choice", "confidence", "probabilities"})
        for copy in range(2)
        for trace, answer in zip(traces, answers, strict=True)
    ][:1_000]
    with closecall.open(path := workspace.empty()) as project:
        project.import_rows(rows, classifier="topic")
        labels = [{"id": row["id"], "gold": label} for row, label in zip(rows, gold, strict=False)]
        project.import_rows(labels[:150], question="topic")
        yield Figure(
            "improve, 1,000 traces and 150 labels",
            figures.closecall("improve", "topic", "--db", path).seconds,
            "s",
            most=60,
        )
        project.import_rows(labels[150:160], question="topic")
        yield Figure(
            "  again, with ten more labels",
            figures.closecall("improve", "topic", "--db", path).seconds,
            "s",
            most=15,
        )
        given = {
            "input": "Where is my box?",
            "answer": answers[0].model_dump(include={"choice", "confidence", "probabilities"}),
        }
        plain, learned = (
            median(seconds(partial(project.decide, key, **given)) for _ in range(100))
            for key in ("topic", "topic_learned")
        )
        yield Figure("  added to decide, for a short trace", 1e3 * (learned - plain), "ms", most=25)
    usage = figures.closecall("improve", "topic", "--db", workspace.copy("1M"))
    yield Figure("improve at 1M results", usage.seconds, "s", most=180)
    yield Figure("  memory", usage.peak_mb, "MB", most=1_500)
