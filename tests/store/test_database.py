import hashlib
import importlib
import pkgutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import closecall.store
from closecall.model.errors import StorageError
from closecall.model.results import ResultFilter
from closecall.store.data.traces import list_datasets
from closecall.store.engine import database
from closecall.store.engine.forwarding import adapters
from closecall.store.engine.sql import Operation, writes
from closecall.store.results.stored import count_results
from support.seeding import seed


def digest(folder):
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.glob("test.duckdb*")}


def newer(db):
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE closecall_migrations AS SELECT 999 AS number")


def foreign_duckdb(db):
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE orders AS SELECT 1 AS id")


def sqlite(db):
    connection = sqlite3.connect(db)
    connection.execute("CREATE TABLE orders (id)")
    connection.close()


def text(db):
    db.write_text("id,label\n1,a\n" * 1000)


def truncated(db):
    foreign_duckdb(db)
    db.write_bytes(db.read_bytes()[:14_000])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (newer, "newer Closecall"),
        (foreign_duckdb, "not a Closecall database"),
        (sqlite, "not a Closecall database"),
        (text, "not a Closecall database"),
        (truncated, "closecall restore"),
    ],
)
def test_a_file_that_is_not_ours_to_open_is_refused_untouched(closecall, db, make, words):
    make(db)
    before = digest(db.parent)
    assert words in closecall("results", code=2).err
    assert digest(db.parent) == before


def test_an_empty_file_becomes_a_database(db, project_store):
    db.touch()
    assert list_datasets(project_store) == []


def test_a_failed_write_leaves_nothing(store):
    @writes
    def half(sql):
        seed(sql, results=[{"trace_id": "1", "choice": "a"}])
        raise StorageError("stop")

    with pytest.raises(StorageError):
        half(store)
    assert list_datasets(store) == []


def test_threads_that_write_the_same_rows_store_them_once(store):
    rows = [{"trace_id": str(number), "choice": "a"} for number in range(20)]
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda _: seed(store, results=rows).results, range(4)))
    assert sorted(added) == [0, 0, 0, 20]
    assert count_results(store, ResultFilter()) == 20


def test_every_operation_can_be_forwarded():
    modules = pkgutil.walk_packages(closecall.store.__path__, "closecall.store.")
    found = [vars(importlib.import_module(module.name)).values() for module in modules]
    operations = {value for values in found for value in values if isinstance(value, Operation)}
    assert len(operations) > 30
    for operation in operations:
        assert "return" in adapters(operation), operation.name


def test_files_with_one_number_are_one_format(db, tmp_path, monkeypatch):
    (tmp_path / "001_b.sql").write_text("ALTER TABLE one ADD b INT;")
    (tmp_path / "001_a.sql").write_text("CREATE TABLE one (a INT); -- No new line follows.")
    monkeypatch.setattr(database, "_FOLDER", tmp_path)
    monkeypatch.setattr(database, "_migrations", database._migrations.__wrapped__)
    with duckdb.connect(db) as connection:
        database.migrate(connection, db)
        assert connection.table("one").columns == ["a", "b"]
        assert database.applied_migrations(connection, db) == {1}
