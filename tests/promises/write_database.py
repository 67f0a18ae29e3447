"""Writes the fixture of a new format, and what the commands read from it: python tests/promises/write_database.py

Run it once for each release that adds a migration. Every number in it is invented.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

sys.path.insert(0, str(Path(__file__).parents[1]))

from closecall.model.review import NewReview
from closecall.store.engine.project import ProjectStore
from closecall.workflows.data.spans import receive_spans
from closecall.workflows.review.dealing import save_reviews
from support.fake_provider import FakeProvider
from support.seeding import seed
from support.trace_examples import GEN_AI_SPANS, envelope

TEXTS = {"red": "My suitcase {} never arrived", "blue": "Move me to seat {}", "green": "A vegan meal for {}"}
DEFINITIONS = [
    {"key": "routed", "prompt": "Which?", "options": dict.fromkeys(["suitcase", "seat"]), "expect": "seat"},
    {"key": "polite", "prompt": "Polite?", "criteria": {"true": "Courteous", "false": "Curt"}},
    {"key": "helped", "prompt": "How much?", "levels": ["not", "partly", "fully"]},
    {"key": "fault", "prompt": "What failed?", "taxonomy": True},
]
CHANGES = [
    "calibrate desk --max-error 10% --apply",
    "sample desk --size 3",
    "builtin desk",
    "train desk_builtin",
    "add definitions.json",
    "run routed polite helped fault --limit 2 --trials 2 --yes",
    "relabel desk green meals",
    "relabel failure_mode stuck_in_loop stopped_early --merge --yes",
    "compare desk routed --map-label suitcase=red",
    "live deploy polite --daily-cap 1",
    "live pause polite",
    "alerts add desk low_confidence --below 50% --window 30d",
    "alerts check",
    "delete --dataset gone --yes",
    "sample desk --size 2 --every 7d",
    "import first.csv --classifier weekly --random",
    "import second.csv --classifier weekly --replace",
    "link prod --to phoenix --url http://127.0.0.1:6006 --project support",
    'decide desk --trace-id sure --input Suitcase --answer {"choice":"red","confidence":0.9}',
    'decide desk --trace-id unsure --input Seat --answer {"choice":"blue"}',
    'decide desk --trace-id erased --input Private --answer {"choice":"red","confidence":0.9}',
    "delete --trace erased --yes",
    "review unsure --question desk --label blue --reviewer third --note Checked",
    "set-aside second",
    "improve desk --max-error 10%",
    "floor routed 0.5 --max-error 5%",
    "floor routed 0.7",
]
READINGS = [
    *(
        f"{command} --format jsonl"
        for command in ("traces --all", "results", "results desk_builtin@1", "labels")
    ),
    *(f"{command} --json" for command in ("classifiers", "modes", "connections", "runs", "imports", "links")),
    "reviews --json",
    "floor routed --history --json",
    "floor desk --json",
    "report desk --json",
    "calibrate desk --max-error 10% --json",
    "compare desk routed --json",
]


def closecall(line):
    done = subprocess.run(
        [sys.executable, "-m", "closecall", *line.split()], stdout=subprocess.PIPE, text=True
    )
    assert done.returncode == (line == "alerts check"), line  # It exits 1 while an alert is firing.
    return done.stdout


def fill(store):
    rows = [(f"{label}{n}", label, text.format(n)) for n in range(30) for label, text in TEXTS.items()]
    seed(
        store,
        [{"id": id, "input": text, "metadata": {"café": "0.10"}} for id, _, text in rows]
        + [{"id": "007", "dataset": "gone"}],
        [
            {
                "classifier": "desk",
                "trace_id": id,
                "choice": label,
                "confidence": 0.9,
                "probabilities": {label: 0.95},
            }
            for id, label, _ in rows
        ],
        [{"question": "desk", "trace_id": id, "label": label} for id, label, _ in rows[9:]],
        random=True,
    )
    said = [("first", "red0", "red"), ("second", "red0", "blue"), ("first", "blue0", "blue")]
    reviews = [NewReview(question="desk", reviewer=who, trace_id=id, label=label) for who, id, label in said]
    save_reviews(store, reviews)
    receive_spans(store, envelope(*GEN_AI_SPANS), "spans")
    for name, text in (("first", "Hello"), ("second", "Goodbye")):
        Path(f"{name}.csv").write_text(f"id,text,choice,gold\nw1,{text},red,red\nw2,Thanks,blue,\n")
    Path("definitions.json").write_text(json.dumps(DEFINITIONS))
    with FakeProvider(key=None, resolved_model="fake") as provider:
        closecall(
            f"connect fake --url {provider.url} --model fake --engine decisions --input-price 1 --output-price 0"
        )
        for line in CHANGES:
            closecall(line)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["CLOSECALL_DB"] = path = "format.duckdb"
        fill(ProjectStore(Path(path).absolute()))
        readings = {line: closecall(line) for line in READINGS}
        with duckdb.connect(path) as connection:
            tables = [name for (name,) in connection.sql("SELECT table_name FROM duckdb_tables()").fetchall()]
            rows = {name: len(connection.table(name)) for name in tables}
        print("Empty tables:", [name for name, count in rows.items() if not count])
        target = Path(__file__).with_name(f"format-{rows.pop('closecall_migrations')}")
        for suffix, content in {
            ".duckdb.gz": Path(path).read_bytes(),
            ".json.gz": json.dumps({"rows": rows, "readings": readings}).encode(),
        }.items():
            with target.with_suffix(suffix).open("xb") as file:  # A released fixture is never replaced.
                file.write(gzip.compress(content))


if __name__ == "__main__":
    main()
