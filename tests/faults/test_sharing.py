"""Several processes and people on one database, and what a crash leaves for the next."""

import os
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from closecall.model.connections import Connection
from closecall.store.data.traces import list_datasets
from closecall.store.engine.leases import Lease
from closecall.store.engine.sql import reads
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.runs.connections import save_connection
from support import children, mishaps
from support.engine_helpers import DESK
from support.fake_provider import FakeProvider
from support.seeding import seed
from support.serving import wait_for


@reads
def rows(sql, query):
    return sql.rows(query)


def sizes(store):
    return {dataset.name: dataset.traces for dataset in list_datasets(store)}


def test_eight_reviewers_api_writers_a_command_and_a_run_at_once(child, project_store, tmp_path):
    def review(http, reviewer):
        for number in range(10):
            queue = {"queue": {"kind": "filtered", "classifier": "jev"}, "reviewer": reviewer}
            if number % 5 == 0:
                http.post("/api/reviews/queue", json=queue).raise_for_status()
            label = {"label": "a"} if number else {"label": "brand new", "new_label": True}
            given = {"trace_id": str(number), "question": "jev", "reviewer": reviewer} | label
            assert http.post("/api/reviews", json={"reviews": [given]}).json()["saved"] == 1

    def write(http):
        """Every writer sends the same batches, as a client that retries would."""
        added = 0
        for batch in range(3):
            results = [{"trace_id": f"{batch}-{n}", "choice": f"label {batch}"} for n in range(50)]
            body = {"classifier": "jev", "dataset": "posted", "results": results}
            added += http.post("/api/results", json=body).json()["results"]
        return added

    with FakeProvider(latency=0.02) as provider:
        with project_store.hold():
            traces = [{"id": str(n), "input": f"My baggage #{n}"} for n in range(200)]
            seed(project_store, traces, [{"trace_id": str(n), "choice": "a"} for n in range(200)])
            fake = Connection(name="fake", url=provider.url, model="jev-1.13.0", requests_per_minute=6000)
            save_connection(project_store, fake, provider.key)
            save_definition(project_store, DESK)
        server = child(children.serve)
        with server.client() as http, ThreadPoolExecutor(11) as pool:
            run = http.post("/api/runs", json={"classifiers": ["desk"]}).json()
            command = child(
                children.command, "import", mishaps.results_file(tmp_path, "f"), "--dataset", "file"
            )
            reviewers = [pool.submit(review, http, f"reviewer {n}") for n in range(8)]
            writers = [pool.submit(write, http) for _ in range(3)]
            assert [reviewer.result() for reviewer in reviewers] == [None] * 8
            assert sum(writer.result() for writer in writers) == 150
            wait_for(lambda: http.get(f"/api/runs/{run['id']}").json()["status"] == "finished")
        assert len(provider.requests) == 200
    assert (command.wait(), server.ctrl_c()) == (0, 0)
    assert "Traceback" not in server.log

    with project_store.hold():
        assert sizes(project_store) == {"default": 200, "posted": 150, "file": 300}
        assert rows(project_store, "SELECT count(*), count(DISTINCT (version, trace)) FROM results") == [
            (850, 850)
        ]
        assert rows(project_store, "SELECT count(*), count(DISTINCT label) FROM reviews") == [(80, 2)]
        assert (
            rows(project_store, "SELECT name FROM labels GROUP BY question, name HAVING count(*) > 1") == []
        )


def test_commands_that_start_at_once_on_a_new_database_take_turns(child, project_store, tmp_path):
    files = {name: mishaps.results_file(tmp_path, name) for name in "abc"}
    commands = [child(children.command, "import", files[name], "--dataset", name) for name in "abca"]
    assert [command.wait() for command in commands] == [0] * 4, [command.log for command in commands]
    assert sizes(project_store) == dict.fromkeys("abc", mishaps.ROWS_IN_A_FILE)


@pytest.fixture
def stranger(child):
    """Another program, listening on the port of a server that crashed."""
    crashed = child(children.serve)
    with crashed.client() as http:
        http.get("/api/health")
    crashed.kill()
    with socket.create_server(("127.0.0.1", http.base_url.port)) as listener:
        listener.setblocking(False)
        yield listener


def test_a_stale_address_is_never_used_and_everyone_waits_for_the_file(
    stranger, child, db, tmp_path, closecall
):
    address = db.with_name("test.duckdb.server")
    assert address.exists()
    holder = child(mishaps.hold_the_file, tmp_path / "release")
    holder.wait_to_say("holding")
    command = child(mishaps.impatient, children.command, "import", mishaps.results_file(tmp_path, "results"))
    server = child(mishaps.impatient, children.serve)
    for process in (command, server):
        process.wait_to_say("Waiting for another program")
    (tmp_path / "release").touch()

    assert command.wait() == 0
    with server.client() as http:
        assert (
            len(http.get("/api/results", params={"limit": 1000}).json()["results"]) == mishaps.ROWS_IN_A_FILE
        )
    server.kill()
    assert address.exists()
    assert len(closecall("results", "--format", "jsonl").rows) == mishaps.ROWS_IN_A_FILE
    assert list(tmp_path.glob("test.duckdb.*")) == []
    with pytest.raises(BlockingIOError):
        stranger.accept()


def test_files_that_a_crash_left_are_cleared_and_a_living_owner_keeps_its_own(child, db, tmp_path):
    living, dead = Lease(db), uuid.uuid4().hex
    kept = [f"snapshot-{living.name}", "snapshot-of-mine", "before-restore-20261201", f"lease-{living.name}"]
    left = [
        f"snapshot-{dead}",
        f"snapshot-{dead}.wal",
        f"lease-{uuid.uuid4().hex}",
        "tmp/duckdb_temp_block-1",
    ]
    for name in kept + left:
        file = tmp_path / f"test.duckdb.{name}"
        file.parent.mkdir(exist_ok=True)
        file.touch()
        os.utime(file, (0, 0))
    assert child(children.command, "results").wait() == 0
    assert {file.name.removeprefix("test.duckdb.") for file in tmp_path.glob("test.duckdb.*")} == set(kept)
    living.release()
