"""A limit on the size of files stands in for a full disk: both make a write fail part of the way through."""

import hashlib
import json
import resource

import pytest

from closecall.model.results import ResultFilter
from closecall.store.results.stored import count_results
from support import children, mishaps
from support.seeding import seed


def noise(number, size=640):
    return hashlib.shake_128(str(number).encode()).hexdigest(size // 2)


def batch(name, size):
    rows = [{"id": f"{name}-{n}", "input": noise(f"{name}-{n}"), "choice": "a"} for n in range(size)]
    return {"classifier": "jev", "results": rows}


def stored(store):
    return count_results(store, ResultFilter())


@pytest.fixture
def cramped(child):
    def run(room, *arguments):
        process = child(children.limited, {resource.RLIMIT_FSIZE: room}, children.command, *arguments)
        assert process.wait() == 2, process.log
        assert "Traceback" not in process.log
        return process.log

    return run


@pytest.mark.parametrize("room", [3_000, 15_000])
def test_a_database_that_could_not_be_made_does_not_pass_for_a_damaged_one(cramped, closecall, room):
    assert "the disk has room" in cramped(room, "results")
    closecall("results")


def test_commands_say_so_and_leave_nothing_behind(cramped, closecall, project_store, tmp_path):
    seed(project_store, results=[{"trace_id": "1", "choice": "a"}])
    file = mishaps.results_file(tmp_path, "more")
    large = tmp_path / "large.jsonl"  # A small file's rows stay in memory.
    large.write_text("\n".join(map(json.dumps, batch("large", 1_500)["results"])))
    assert "no room for temporary files" in cramped(5_000, "import", large)
    assert "the disk has room" in cramped(5_000, "import", file)
    assert "the disk has room" in cramped(20_000, "backup", tmp_path / "out" / "backup.duckdb")
    assert "the disk has room" in cramped(20_000, "export", tmp_path / "out")
    assert [*tmp_path.glob("out/*"), *tmp_path.glob("tmp/*"), *tmp_path.glob("test.duckdb.*")] == []

    closecall("import", file, "--classifier", "jev")
    assert stored(project_store) == 1 + mishaps.ROWS_IN_A_FILE


def test_a_server_tells_the_truth_and_recovers_once_there_is_room(child, project_store, tmp_path, closecall):
    seed(project_store, results=[{"trace_id": "1", "choice": "a"}])
    server = child(mishaps.with_frequent_checkpoints, children.serve)
    with server.client() as http:
        http.get("/api/health")
        # The log has room for one batch, and the database for none, so every checkpoint fails.
        server.limit_files(100_000)
        replies = [http.post("/api/results", json=batch(n, 60)) for n in range(3)]
        replies.append(http.post("/api/results", json=batch("too large to stage", 500)))
        assert [reply.status_code for reply in replies] == [200, 503, 503, 503]
        assert all("room" in reply.json()["error"]["message"] for reply in replies[1:])
        assert len(http.get("/api/results", params={"limit": 1000}).json()["results"]) == 61
        assert "the disk has room" in closecall("backup", tmp_path / "backup.duckdb", code=2).err

        server.limit_files(None)
        assert http.post("/api/results", json=batch(2, 60)).json()["results"] == 60
        closecall("backup", tmp_path / "backup.duckdb")  # Commands still find the server.
    assert server.ctrl_c() == 0
    assert "Traceback" not in server.log
    assert stored(project_store) == 121
