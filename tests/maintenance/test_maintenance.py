from datetime import timedelta

import duckdb
import pyarrow.parquet
import pytest

from closecall.model.base import now
from closecall.model.values import parse_duration
from closecall.store.data.deleting import BY_TRACE, BY_VERSION
from closecall.store.engine.sql import reads
from support.seeding import seed


def fill(store, dataset="default", day="2026-12-01"):
    ids = [str(n) for n in range(6)]
    answer = {"dataset": dataset, "choice": "a", "confidence": 0.8, "probabilities": {"a": 0.9, "b": 0.1}}
    seed(
        store,
        [{"id": n, "dataset": dataset, "input": f"Text {n}", "timestamp": f"{day}T0{n}:00Z"} for n in ids],
        [
            answer | {"trace_id": n, "classifier": key, "question": "q"}
            for n in ids
            for key in ("jev", "nano")
        ],
        [{"trace_id": n, "dataset": dataset, "question": "q", "label": "a"} for n in ids[:4]]
        + [{"trace_id": "0", "dataset": dataset, "question": "q", "label": "b", "reviewer": "r1"}],
    )


@reads
def rows_in(sql, table):
    return sql.value(f"SELECT count(*) FROM {table}")


def test_deleting_knows_every_table_that_refers_to_a_trace_or_a_version(store):
    query = (
        "SELECT table_name FROM duckdb_columns JOIN duckdb_tables USING (table_name) WHERE column_name = $c"
    )
    tables = reads(lambda sql, column: set(sql.column(query, c=column)))
    assert tables(store, "trace") == set(BY_TRACE)
    assert tables(store, "version") == {*BY_VERSION, "floors"}  # A floor goes with its classifier.


def test_deleting_traces_asks_first_and_takes_what_is_theirs(store, closecall):
    fill(store)
    fill(store, "old", "2025-01-01")
    closecall("sample", "jev", "--size", 2, "--dataset", "old")
    asked = closecall("delete", "--dataset", "old", code=2).err
    assert "6 traces, 12 results, 4 gold labels" in asked
    assert rows_in(store, "traces") == 12
    closecall("delete", "--dataset", "old", "--yes")
    closecall("delete", "--before", "2026-12-01T02:00Z", "--yes")
    counts = {table: rows_in(store, table) for table in ("traces", "results", "imported_labels", "reviews")}
    assert counts == {"traces": 4, "results": 8, "imported_labels": 2, "reviews": 0}
    assert [sample["state"] for sample in closecall("samples", "--json").json] == ["closed"]
    seed(store, [{"id": "new", "input": "Hello"}])
    assert rows_in(store, "traces WHERE id = 'new' AND key > 12") == 1


def test_gold_labels_go_with_the_last_classifier_on_their_question(store, closecall):
    fill(store)
    closecall("delete", "--classifier", "jev", "--yes")
    assert (rows_in(store, "results"), rows_in(store, "gold")) == (6, 4)
    assert "4 gold labels" in closecall("delete", "--classifier", "nano", "--yes").err
    assert (rows_in(store, "results"), rows_in(store, "gold"), rows_in(store, "traces")) == (0, 0, 6)
    closecall("delete", "--classifier", "issue_class", "--yes")
    assert rows_in(store, "classifiers") == 1


def test_a_backup_taken_while_serving_restores_to_the_same_figures(
    project_store, serve, closecall, db, tmp_path
):
    fill(project_store)
    server = serve()
    before = closecall("report", "jev", "--json").json
    backup = tmp_path / "it's a backup.duckdb"
    closecall("backup", backup)
    assert "exists" in closecall("backup", backup, code=2).err
    assert "Stop the server" in closecall("restore", backup, "--yes", code=2).err
    server.stop()

    db.write_bytes(b"damaged" * 5000)
    assert "kept as" in closecall("restore", backup, "--yes").err
    assert closecall("report", "jev", "--json").json == before
    seed(project_store, results=[{"trace_id": "0", "classifier": "third", "choice": "new label"}])
    assert (
        rows_in(
            project_store,
            "(SELECT id FROM labels UNION ALL SELECT id FROM versions) GROUP BY id ORDER BY 1 DESC",
        )
        == 1
    )
    assert not list(tmp_path.glob("*snapshot*"))


@pytest.mark.parametrize("content", [b"", b"not a database" * 999, None])
def test_restoring_something_else_changes_nothing(project_store, closecall, tmp_path, content):
    fill(project_store)
    other = tmp_path / "other.duckdb"
    if content is None:
        duckdb.connect(other).execute("CREATE TABLE orders (id INT)").close()
    else:
        other.write_bytes(content)
    assert str(other) in closecall("restore", other, "--yes", code=2).err
    assert rows_in(project_store, "results") == 12


def test_another_engine_reads_the_parquet_export(store, closecall, tmp_path):
    fill(store)
    closecall("export", tmp_path / "out")
    tables = {
        file.stem: pyarrow.parquet.read_table(file).to_pylist() for file in (tmp_path / "out").iterdir()
    }
    assert [len(tables[name]) for name in ("traces", "results", "gold", "reviews")] == [6, 12, 4, 1]
    first = tables["results"][0]
    assert dict(zip(first["options"], first["probabilities"], strict=True)) == {"a": 0.9, "b": 0.1}
    assert "not an empty folder" in closecall("export", tmp_path / "out", code=2).err


def test_a_deletion_refuses_a_bare_m_and_always_states_its_cut_off(store, closecall):
    for dataset, days in {"recent": 30, "old": 300}.items():
        fill(store, dataset, (now() - timedelta(days)).date())
    assert "6min or 6mo" in closecall("delete", "--before", "6m", "--yes", code=2).err
    closecall("delete", "--before", "1d", "--dataset", "", "--yes", code=2)
    cut_off = f"before {now() - parse_duration('6mo'):%Y-%m-%d} "
    assert cut_off in closecall("delete", "--before", "6mo", code=2).err
    for outcome in ("6 traces", "Nothing was deleted"):
        said = closecall("delete", "--before", "6mo", "--yes").err
        assert (cut_off in said, outcome in said) == (True, True)
    assert rows_in(store, "traces") == 6


def test_databases_and_backups_have_a_fixed_storage_format(project_store, closecall, db, tmp_path):
    setting = reads(lambda sql: sql.value("SELECT current_setting('storage_compatibility_version')"))
    assert setting(project_store) == "v2.0.0"
    closecall("backup", tmp_path / "copy.duckdb")
    for file in (db, tmp_path / "copy.duckdb"):
        with duckdb.connect(file, read_only=True) as connection:
            query = "SELECT tags.storage_version FROM duckdb_databases WHERE NOT internal"
            assert connection.execute(query).fetchall() == [("v2.0.0+",)]
