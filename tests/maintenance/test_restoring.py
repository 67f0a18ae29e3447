import shlex

from closecall.model.connections import Connection
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.monitoring.alerts import evaluate_alerts
from closecall.workflows.runs.connections import save_connection
from closecall.workflows.runs.live import classify_new_traces
from support.engine_helpers import DESK
from support.fake_provider import FakeProvider
from support.fake_webhook import fake_webhook
from support.seeding import seed


def test_nothing_is_sent_after_a_restore_until_a_person_resumes_it(
    project_store, closecall, tmp_path, monkeypatch
):
    store = project_store
    with FakeProvider() as provider, fake_webhook() as hook:
        monkeypatch.setenv("MY_TOKEN", provider.key)
        monkeypatch.setenv("HOOK", hook.url)
        with store.hold():
            theirs = Connection(name="theirs", url=provider.url, model="jev-1.13.0", key_env="MY_TOKEN")
            save_connection(store, theirs)
            save_definition(store, DESK)
            closecall("live", "deploy", "desk")
            seed(store, [{"id": "1", "input": "My baggage"}], [{"trace_id": "1", "choice": "a"}])
            rule = "alerts add jev label_share=a --above 50% --min-count 1 --webhook-env HOOK"
            closecall(*rule.split())
            evaluate_alerts(store)  # Its message is waiting when the backup is made.
            closecall("backup", tmp_path / "theirs.duckdb")

        said = closecall("restore", tmp_path / "theirs.duckdb", "--yes").err

        assert f"theirs: {provider.url}, key: MY_TOKEN" in said
        assert provider.key not in said
        with store.hold():
            classify_new_traces(store)
            [alert] = closecall("alerts", "check", "--json").json["alerts"]
            assert (alert["paused"], alert["firing"], provider.requests, hook.taken) == (True, False, [], [])

            for line in said.splitlines():
                if line.startswith("  closecall"):
                    closecall(*shlex.split(line)[1:])
            classify_new_traces(store)
            closecall("alerts", "check", code=1)
        assert (len(provider.requests), len(hook.taken)) == (1, 1)
