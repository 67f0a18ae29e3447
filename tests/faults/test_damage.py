"""Damage that is found only when a query reads the block. tests/store has files that cannot be opened."""

import shutil

import pytest

from closecall.store.engine.sql import writes
from support import children
from support.seeding import seed

MARK = b"a text to find in the file"


@pytest.fixture
def backup(project_store, closecall, db, tmp_path):
    """A sound backup of a database that has since been damaged."""
    with project_store.hold():
        seed(project_store, results=[{"trace_id": "1", "choice": "a"}])
        # So long a text gets blocks of its own, which opening the file does not read.
        writes(lambda sql: sql.run("SET GLOBAL force_compression = 'uncompressed'"))(project_store)
        seed(project_store, [{"id": "1", "input": "x" * 300_000 + MARK.decode() + "x" * 300_000}])
    closecall("backup", tmp_path / "sound.duckdb")
    content = db.read_bytes()
    assert MARK in content
    db.write_bytes(content.replace(MARK, MARK.upper()))
    return tmp_path / "sound.duckdb"


def test_a_damaged_block_leads_to_a_restore(backup, closecall, child, db, tmp_path):
    damaged = db.read_bytes()
    for command in (["traces"], ["backup", tmp_path / "new.duckdb"], ["export", tmp_path / "out"]):
        assert "is damaged" in (said := closecall(*command, code=2).err)
        assert "closecall restore" in said
    assert [*tmp_path.glob("new*"), *tmp_path.glob("out/*")] == []

    server = child(children.serve)
    with server.client() as http:
        reply = http.get("/api/results", params={"search": "text"})
        assert (reply.status_code, "closecall restore" in reply.json()["error"]["message"]) == (503, True)
        assert "closecall restore" in closecall("traces", code=2).err
        assert http.get("/api/taxonomy").status_code == 200
    assert server.ctrl_c() == 0
    assert "Traceback" not in server.log
    assert db.read_bytes() == damaged

    closecall("restore", backup, "--yes")
    assert MARK in closecall("traces", "--format", "jsonl").raw
    assert [file.read_bytes() for file in tmp_path.glob("*before-restore*")] == [damaged]


def test_a_backup_with_a_damaged_block_is_not_restored(backup, closecall, db, tmp_path):
    bad = shutil.move(db, tmp_path / "bad.duckdb")
    shutil.copy(backup, db)
    assert f"{bad} is damaged" in closecall("restore", bad, "--yes", code=2).err
    assert db.read_bytes() == backup.read_bytes()
