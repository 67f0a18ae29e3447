from concurrent.futures import ThreadPoolExecutor

import pytest

from closecall.model.connections import Connection
from closecall.model.errors import StorageError
from closecall.store.data.traces import list_datasets
from closecall.store.engine.cancelling import Cancellation
from closecall.store.engine.forwarding import Forwarder
from closecall.store.runs.connections import put_connection, stored_connections
from closecall.workflows.runs.connections import save_connection
from support import children, mishaps
from support.fake_provider import FakeProvider
from support.seeding import seed
from support.serving import wait_for


def test_a_command_stops_at_once_and_stores_nothing(child, project_store, tmp_path):
    file = mishaps.results_file(tmp_path, "results")
    # Which of DuckDB's threads has the query is down to chance, and only some of them watch for signals.
    for _ in range(2):
        process = child(mishaps.with_endless_query, "load", children.command, "import", file)
        process.wait_to_say("querying")
        assert process.ctrl_c() == 130
        assert "Traceback" not in process.log
    assert [*tmp_path.glob("tmp/*"), *tmp_path.glob("test.duckdb.*")] == []
    assert list_datasets(project_store) == []


def test_a_server_stops_and_tells_those_who_wait(child, project_store, tmp_path):
    server = child(mishaps.with_endless_query, "load", children.serve)
    with server.client() as http, ThreadPoolExecutor() as pool:
        posted = pool.submit(http.post, "/api/traces", json=[{"id": "1", "input": "Hello"}])
        server.wait_to_say("querying")
        file = tmp_path / "results.csv"
        file.write_text("id,choice\n" + "".join(f"{number},a\n" for number in range(20_000)))
        command = child(children.command, "import", file)
        # The command stages three files. The server stages its results too, then waits for its turn to write.
        wait_for(lambda: len(list(tmp_path.glob("tmp/*/rows.arrow"))) == 4)
        assert server.ctrl_c() == 0
        assert posted.result().status_code == 503
        assert "stopping" in posted.result().json()["error"]["message"]
    assert (command.wait(), "stopping" in command.log) == (2, True)
    assert "Traceback" not in server.log + command.log
    assert [*tmp_path.glob("tmp/*"), *tmp_path.glob("test.duckdb.*")] == []
    assert list_datasets(project_store) == []


def test_a_server_does_not_wait_for_a_model_that_hangs(child, project_store):
    with FakeProvider() as provider:
        with project_store.hold():
            seed(project_store, [{"id": "1", "input": "Hello"}])
            fake = Connection(name="fake", url=provider.url, model="jev-1.13.0")
            save_connection(project_store, fake, provider.key)
        provider.fail("hang", times=None)
        server = child(mishaps.impatient, children.serve)
        with server.client() as http, ThreadPoolExecutor() as pool:
            trial = {"definition": {"taxonomy_source": "failure_modes"}}
            posted = pool.submit(http.post, "/api/judges/test-run", json=trial)
            wait_for(lambda: provider.requests)
            assert server.ctrl_c() == 0
            assert posted.result().status_code == 503
    assert "Traceback" not in server.log


def test_a_write_that_was_sent_to_a_server_is_cancelled_there(child, project_store, closecall, tmp_path):
    file = mishaps.results_file(tmp_path, "results")
    closecall("import", file)
    file.write_text(file.read_text().replace("0.9", "0.1"))
    server = child(mishaps.with_endless_query, "load", children.serve)
    with server.client() as http:
        http.get("/api/health")
    running = child(children.command, "import", file, "--replace")
    server.wait_to_say("querying")
    assert (running.ctrl_c(), "stored nothing" in running.log) == (130, True)
    closecall("floor", "results", "0.5")  # A write, which would wait for the import if that went on.
    assert {row["confidence"] for row in closecall("results", "--format", "jsonl").rows} == {0.9}
    assert "Traceback" not in server.log + running.log


def test_too_late_to_cancel_says_that_it_was_stored(serve, project_store, monkeypatch, caplog):
    serve()
    post = Forwarder._post

    def interrupted_after(*arguments):
        post(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Forwarder, "_post", interrupted_after)
        put_connection(project_store, Connection(name="late", url="http://127.0.0.1:1", model="m"))
    assert "already stored" in caplog.text
    assert len(stored_connections(project_store)) == 1


def test_a_write_that_is_cancelled_before_it_starts_stores_nothing(store):
    cancellation = Cancellation()
    assert cancellation.cancel()
    connection = Connection(name="early", url="http://127.0.0.1:1", model="m")
    with pytest.raises(StorageError, match="cancelled"):
        store.execute(put_connection, {"connection": connection}, cancellation)
    assert stored_connections(store) == []
