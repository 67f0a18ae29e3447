"""Damages valid files at random, and gives them to our parsers: python tests/fuzz/fuzz.py [SECONDS] [SEED]

Each must give a result or a clear error, in bounded time and memory. One that does not is saved in fuzz-findings/.
"""

import gzip
import io
import json
import random
import re
import resource
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import pandas as pd
from fastapi.testclient import TestClient
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

sys.path.insert(0, str(Path(__file__).parents[1]))

from closecall.api.app import create_api
from closecall.importers.definitions.classifiers import read_definitions
from closecall.importers.definitions.label_lists import read_label_list
from closecall.importers.definitions.suites import read_suite
from closecall.model.errors import InputError
from closecall.model.imports import ImportOptions
from closecall.store.engine.database import opened
from closecall.workflows.data.importing import import_files
from support.trace_examples import EXAMPLES, GEN_AI_SPANS, envelope

ROOT = Path(__file__).parents[2]
MOST_SECONDS, MOST_KB = 10, 2 * 2**20
ODD = [
    *(b"", b"null", b"true", b"NaN", b"-Infinity", b"-1", b"1e999", b"9" * 30, b"0", b"1.5", b"85%", b"1,5"),
    *(
        b"[]",
        b"{}",
        b"[[]]",
        b'{"a":{}}',
        b"[null]",
        b'[1,"a"]',
        b'""',
        b'"\\ud83d"',
        b'"\\u0000"',
        b"\0",
        b"\xff",
    ),
    *(
        b'"9999-12-31T23:59:59-23:00"',
        b"0001-01-01",
        "²".encode(),
        b"x" * 2000,
        b"[" * 200,
        b"*a",
        b"&a",
        b"!!set",
    ),
    *(b"\n", b"\r", b'"', b",", b";", b"\t", b":", b"? ", b"- ", b"{{", b"@2", b"=1", b"..", b"%s"),
    *(
        b"id",
        b"choice",
        b"confidence",
        b"probabilities",
        b"gold",
        b"score",
        b"messages",
        b"trial",
        b"options",
    ),
]
VALUE = re.compile(rb'"(?:[^"\\]|\\.)*"|[\w.+-]+|\{[^{}]*\}|\[[^\[\]]*\]')


def damaged(chance, content):
    for _ in range(chance.choice([1, 1, 2, 4])):
        spans = [found.span() for found in VALUE.finditer(content)] or [(0, 0)]
        (start, end), (low, high) = chance.choice(spans), chance.choice(spans)
        if chance.random() < 0.15:  # Anywhere, which breaks the syntax too.
            start = chance.randrange(len(content) + 1)
            end = start + chance.choice([0, 1, 1, 20, len(content)])
        new = chance.choice([chance.choice(ODD), chance.choice(ODD), content[low:high], chance.randbytes(1)])
        content = content[:start] + new + content[end:]
    return content


def tables():
    files = [(path.suffix, path.read_bytes()) for path in sorted(ROOT.glob("tests/importers/inputs/*"))]
    head = b"\n".join((ROOT / "data/demo/topic.jsonl").read_bytes().splitlines()[:5])
    frame = pd.read_json(io.BytesIO(head), lines=True)
    frame.astype(str).to_excel(book := io.BytesIO(), index=False)
    packed = [
        (".parquet", frame.to_parquet()),
        (".xlsx", book.getvalue()),
        (".gz", gzip.compress(head, mtime=0)),
    ]
    return [*files, (".jsonl", head), (".csv", frame.to_csv(index=False).encode()), *packed]


def targets(store, http):
    """Each parser's name, its valid inputs, and the function that reads a file."""

    def load(path):
        import_files(store, [path], ImportOptions(dry_run=True, skip_bad=True))

    def post(path):
        form = "application/json" if path.suffix == ".json" else "application/x-protobuf"
        headers = {"Content-Type": form, "X-Closecall-Dataset": str(time.time_ns())}
        assert http.post("/v1/traces", content=path.read_bytes(), headers=headers).status_code < 500

    def yaml_in(folder):
        return [(".yaml", path.read_bytes()) for path in sorted((ROOT / folder).glob("*.yaml"))]

    spans = envelope(*GEN_AI_SPANS)
    protobuf = ParseDict(spans, ExportTraceServiceRequest(), ignore_unknown_fields=True).SerializeToString()
    traces = [(".jsonl", "\n".join(map(json.dumps, records)).encode()) for _, records in EXAMPLES.values()]
    lists = [(".txt", b"bags: lost luggage\nseats\n"), (".json", b'[{"name": "bags"}, {"name": "seats"}]')]
    return [
        ("tables", tables(), load),
        ("traces", traces, load),
        ("otlp", [(".json", json.dumps(spans).encode()), (".bin", protobuf)], post),
        ("definitions", yaml_in("data/classifiers"), read_definitions),
        ("suites", yaml_in("data/suites"), read_suite),
        ("label-lists", [*lists, *yaml_in("data/classifiers")], read_label_list),
    ]


def fault_in(read, path):
    """None for a result or a clear error."""
    started = time.monotonic()
    try:
        read(path)
    except InputError:
        pass
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if "closecall" in frame.filename]
        return f"{type(error).__name__} in {own[-1].name if own else 'the reply'}", str(error)[:200]
    if time.monotonic() - started > MOST_SECONDS:
        return "too slow", ""
    return ("too much memory", "") if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > MOST_KB else None


def fuzz(seconds, seed, findings=Path("fuzz-findings")):
    """Each parser gets an equal share of the time. Returns the kinds of fault."""
    faults, tried = {}, Counter()
    with tempfile.TemporaryDirectory() as folder, opened(Path(folder, "fuzz.duckdb")) as store:
        api = create_api()
        api.state.store = store
        for name, valid, read in (parsers := targets(store, TestClient(api))):
            chance, end = random.Random(seed), time.monotonic() + seconds / len(parsers)
            while not tried[name] or time.monotonic() < end:
                suffix, content = chance.choice(valid)
                (path := Path(folder, f"input{suffix}")).write_bytes(damaged(chance, content))
                tried[name] += 1
                if (fault := fault_in(read, path)) and (name, fault[0]) not in faults:
                    findings.mkdir(exist_ok=True)
                    kept = faults[name, fault[0]] = findings / f"{name}-{seed}-{tried[name]}{suffix}"
                    kept.write_bytes(path.read_bytes())
                    print(kept, *fault, flush=True)
    print(
        ", ".join(f"{count:,} {name}" for name, count in tried.items()), f"gave {len(faults)} kinds of fault"
    )
    return faults


if __name__ == "__main__":
    given = list(map(int, sys.argv[1:]))
    sys.exit(bool(fuzz(*given, *[300, random.randrange(10**6)][len(given) :])))
