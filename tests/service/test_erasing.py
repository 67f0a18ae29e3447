"""After an erasure, no file of the project holds the trace's text."""

import json
import threading

import duckdb
import pytest
from playwright.sync_api import expect

import closecall as package
from closecall import actions
from closecall.actions.registry import Caller
from closecall.model.errors import StorageError
from closecall.workflows.data import deleting
from support.engine_helpers import DESK, changed
from support.serving import visit
from support.worlds import World

FIRST, TEXT, NOTE = "Her first wording", "I am Ann of Fëll Street", "She phoned twice"


def holding(db):
    """The project's files that have one of the texts in their bytes. So few rows are stored uncompressed."""
    files = [file for file in db.parent.glob(f"{db.name}*") if file.is_file()]
    return [
        file.name for file in files if any(text.encode() in file.read_bytes() for text in (FIRST, TEXT, NOTE))
    ]


def fill(project):
    ann = {"id": "ann1", "metadata": {"user": "ann"}, "choice": "seating", "confidence": 0.5}
    bob = {"id": "bob1", "input": "A window seat", "metadata": {"user": "bob"}, "choice": "seating"}
    project.import_rows([ann | {"input": FIRST}, bob], classifier="jev")
    project.import_rows([ann | {"input": TEXT}], classifier="jev", replace=True)  # It leaves an undo record.
    project.review("ann1", question="jev", reviewer="qa", label="seating", note=NOTE)
    project.decide("jev", input=TEXT, trace_id="ann2", metadata={"user": "ann"}, answer={"choice": "seating"})


def test_a_served_project_keeps_no_byte_of_an_erased_person(serve, db, closecall, tmp_path):
    server, project = serve(), package.open(db)
    closecall("backup", tmp_path / "before.duckdb")
    fill(project)
    closecall("backup", tmp_path / "after.duckdb")
    assert holding(db)

    reads, erased = [], threading.Event()

    def keep_reading():
        while not erased.is_set():
            reads.append(server.http.get("/api/traces").status_code)

    reader = threading.Thread(target=keep_reading)
    reader.start()
    try:
        said = closecall("delete", "--metadata", "user=ann", "--yes").err
    finally:
        erased.set()
        reader.join()

    assert "2 traces" in said and "after.duckdb" in said and "before.duckdb" not in said
    assert (holding(db), set(reads)) == ([], {200})
    assert list(project.traces()["id"]) == ["bob1"]
    assert "Erased traces" in closecall("activity").out and db.stat().st_mode & 0o077 == 0
    assert project.import_rows([{"id": "new", "input": "Hello"}]).import_id > 2  # Sequences go on.
    assert server.http.post("/api/delete", json={"trace": "new"}).json()["traces"] == 1
    server.stop()
    assert holding(db) == []
    with duckdb.connect(db, read_only=True) as stored:
        assert stored.sql("SELECT id FROM traces").fetchall() == [("bob1",)]


def test_it_names_what_may_still_hold_the_text(store, db):
    admin = Caller(store)
    fill(package.open(db))
    actions.classifiers.add(
        admin, [DESK, changed(DESK, key="quoting", prompt=f'Which desk? As in "{TEXT}".')]
    )
    found = actions.data.delete(admin, trace="ann1")
    assert (found.versions, found.same_text, found.traces) == (["quoting@1"], 1, 1)


def test_a_proof_keeps_its_counts_and_a_learner_is_named(store):
    world, admin = World(store), Caller(store)
    ids = world.add(400, gold=True)
    actions.improve.improve(admin, "jev")
    actions.floors.calibrate(admin, "jev", "10%", apply=True)
    before = actions.floors.floor(admin, "jev")
    accepted = next(name for name in ids if world.rows[name]["confidence"] > 0.9)
    assert actions.data.delete(admin, trace=accepted).versions == ["jev_learned@1"]
    after = actions.floors.floor(admin, "jev")
    assert (after.status, after.summary) == ("proven", before.summary)


def test_a_rewrite_that_failed_is_finished_by_repeating_it(db, closecall, monkeypatch):
    def no_room(*_):
        raise StorageError("No room.")

    fill(package.open(db))
    with monkeypatch.context() as patch:
        patch.setattr(deleting, "rewrite_file", no_room)
        assert "still in the file" in closecall("delete", "--metadata", "user=ann", "--yes", code=2).err
    assert holding(db)
    assert "was rewritten" in closecall("delete", "--metadata", "user=ann", "--yes").err
    assert holding(db) == []


@pytest.mark.parametrize("flags", [["--trace", ""], ["--metadata", "user="]])
def test_an_unset_variable_does_not_widen_it(db, closecall, flags):
    fill(package.open(db))
    assert "is empty" in closecall("delete", "--dataset", "default", *flags, "--yes", code=2).err


def test_a_late_span_does_not_bring_it_back(serve):
    server = serve()
    text = {"key": "input.value", "value": {"stringValue": TEXT}}
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "agent", "attributes": [text]}
    request = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    server.http.post("/v1/traces", json=request).raise_for_status()
    assert server.http.post("/api/delete", json={"trace": "ab" * 16}).json()["traces"] == 1
    assert "was erased" in json.dumps(server.http.post("/v1/traces", json=request).json())
    assert server.http.get("/api/traces").json()["traces"] == []


def test_the_data_page_erases_a_trace(serve, db, page):
    server = serve()
    fill(package.open(db))
    visit(page, server, "/data")
    page.get_by_role("tab", name="Back up or delete").click()
    page.get_by_text("One trace").click()
    page.get_by_label("Id of the trace to erase").fill("ann1")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Delete…").click()
    expect(page.get_by_text("The same text is also in 1 other trace.")).to_be_visible()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_text("Deleted all traces with the id ann1")).to_be_visible()
    assert list(package.open(db).traces()["id"]) == ["bob1", "ann2"]
