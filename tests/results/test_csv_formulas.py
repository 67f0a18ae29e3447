import csv
import io
import itertools

from closecall.store.engine.database import opened
from support.seeding import seed

PIECES = ["=1+1", "-", "@", "'", '"', ";", " ", "\n", "\r", "\t", "a", ","]
TEXTS = ["a;=1+1;", "\xa0+1", "＝1", *("".join(parts) + "z" for parts in itertools.product(PIECES, repeat=3))]


def test_no_separator_finds_a_formula_and_importing_gives_the_text_back(
    store, closecall, tmp_path, blank_database
):
    label = "a;=1+1;"
    shared = {"choice": label, "probabilities": {label: 0.6, " =2": 0.4}}
    seed(
        store,
        results=[shared | {"trace_id": text, "reason": text} for text in TEXTS],
        labels=[{"trace_id": text, "question": "jev", "label": label} for text in TEXTS],
    )
    other = tmp_path / "other.duckdb"
    other.write_bytes(blank_database.read_bytes())
    wanted = {"results": ("trace_id", "choice", "reason", "probabilities"), "labels": ("trace_id", "label")}
    with opened(other):
        for command, fields in wanted.items():
            exported = closecall(command, "--format", "csv")
            for separator in ",;\t":
                rows = csv.reader(io.StringIO(exported.out, newline=""), delimiter=separator)
                assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@＝"))]
            (tmp_path / "export.csv").write_bytes(exported.raw)
            closecall("import", tmp_path / "export.csv", "--db", other)
            before, after = (
                {
                    row["trace_id"]: [row[f] for f in fields]
                    for row in closecall(command, "--format", "jsonl", *db).rows
                }
                for db in ([], ["--db", other])
            )
            assert (len(before), after) == (len(TEXTS), before)
