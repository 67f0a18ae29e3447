from concurrent.futures import ThreadPoolExecutor

from closecall.model.connections import Connection
from closecall.store.data.traces import list_datasets
from closecall.workflows.runs.connections import save_connection
from support import children, mishaps
from support.fake_provider import FakeProvider
from support.seeding import seed
from support.serving import wait_for


def test_a_command_stops_at_once_and_stores_nothing(child, project_store, tmp_path):
    file = mishaps.results_file(tmp_path, "results")
    # Which of DuckDB's threads has the query is down to chance, and only some of them watch for signals.
    for _ in range(2):
        process = child(mishaps.with_endless_query, "loading.load", children.command, "import", file)
        process.wait_to_say("querying")
        assert process.ctrl_c() == 130
        assert "Traceback" not in process.log
    assert [*tmp_path.glob("tmp/*"), *tmp_path.glob("test.duckdb.*")] == []
    assert list_datasets(project_store) == []


def test_a_server_stops_and_tells_those_who_wait(child, project_store, tmp_path):
    server = child(mishaps.with_endless_query, "loading.load", children.serve)
    with server.client() as http, ThreadPoolExecutor() as pool:
        posted = pool.submit(http.post, "/api/traces", json=[{"id": "1", "input": "Hello"}])
        server.wait_to_say("querying")
        command = child(children.command, "import", mishaps.results_file(tmp_path, "results"))
        # The server stages the command's rows beside its own, then waits for its turn to write.
        wait_for(lambda: len(list(tmp_path.glob("tmp/*/rows.arrow"))) == 9)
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
