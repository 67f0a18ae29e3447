"""Every kind of secret is put to use, with a provider that echoes it, and then searched for everywhere."""

import json

import duckdb
import pytest
from playwright.sync_api import expect

from closecall.workflows.classifiers.definitions import save_definition
from support import children, mishaps
from support.engine_helpers import DESK, changed
from support.fake_provider import FakeProvider
from support.fake_webhook import TOKEN, fake_webhook
from support.fake_wire import Refusal
from support.seeding import seed
from support.serving import settle, wait_for

# None looks like a key, so that only knowing the secret can scrub it.
ENTERED, FROM_VARIABLE, ACCESS = "plantedenteredsecret", "planted/variable+secret", "plantedaccesssecret"
SECRETS = (ENTERED, FROM_VARIABLE, ACCESS, TOKEN)
ECHOES = {"rejected": 400, "invalid": 422, "missing": 404, "late": 200}


class EchoingProvider(FakeProvider):
    """Fails the requests that name a way to, and quotes their key."""

    refusing = False

    def _respond(self, path, headers, text):
        key = headers["Authorization"].removeprefix("Bearer ")
        self.keys.add(key)
        status = 401 if self.refusing else next((s for word, s in ECHOES.items() if f"#{word}" in text), None)
        if status:
            body = json.dumps({"error": {"code": 400, "message": f"You sent {key}"}})
            raise Refusal(status, body.replace("/", "\\/"))  # As PHP writes JSON.
        return super()._respond(path, headers, text)


@pytest.fixture
def provider():
    with EchoingProvider(key=None) as provider:
        provider.keys = set()
        yield provider


def secrets_in(content):
    content = content if isinstance(content, bytes) else content.encode()
    return {secret for secret in SECRETS if secret.encode() in content.replace(b"\\/", b"/")}


def holders(folder):
    found = {file.name: secrets_in(file.read_bytes()) for file in folder.rglob("*") if file.is_file()}
    return {name: secrets for name, secrets in found.items() if secrets}


def every_value(folder):
    """DuckDB and Parquet compress text, so a search of their bytes alone would prove little."""
    values = [duckdb.connect().read_parquet(str(file)).to_arrow_table() for file in folder.rglob("*.parquet")]
    for file in folder.glob("*.duckdb"):
        with duckdb.connect(file, read_only=True) as connection:
            names = connection.execute("SELECT table_name FROM duckdb_tables").fetchall()
            values += [connection.table(name).to_arrow_table() for (name,) in names]
    return str([table.to_pylist() for table in values])


def enter_connection(page, provider):
    page.get_by_role("button", name="Add connection").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("Custom URL").click()
    expect(dialog.locator("input[value*=typesafe]")).to_have_count(0)
    settle(page)
    for label, value in {"Name": "entered", "Model": "jev-1.13.0", "Base URL": provider.url}.items():
        dialog.get_by_label(label, exact=True).fill(value)
    dialog.get_by_label("Key", exact=True).fill(ENTERED)
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)


def test_a_secret_is_in_no_file_but_its_own_and_in_no_log_or_reply(
    child, closecall, project_store, provider, page, tmp_path, monkeypatch
):
    shown = []

    def command(*arguments, code=0):
        output = closecall(*arguments, code=code)
        shown.extend([output.raw, output.err])
        return output

    texts = ["My baggage is lost", *(f"#{word}" for word in ECHOES)]
    with project_store.hold():
        traces = [{"id": str(n), "input": text} for n, text in enumerate(texts)]
        seed(project_store, traces, labels=[{"trace_id": "0", "question": "desk", "label": "baggage"}])
        for key, name in (("desk", "entered"), ("other", "variable")):
            save_definition(project_store, changed(DESK, key=key, question="desk", connection=name))
    judge = {"name": "desk", "prompt": "Which?", "options": ["baggage", "seating"], "expect": "baggage"}
    cases = [{"name": text, "prompt": text, "answer": "Done", "classifiers": [judge]} for text in texts]
    (tmp_path / "suite.json").write_text(json.dumps({"name": "keys", "cases": cases}))

    with fake_webhook() as hook:
        for name, value in {
            "MY_KEY": FROM_VARIABLE,
            "MY_HOOK": hook.url,
            "CLOSECALL_API_KEY": ACCESS,
        }.items():
            monkeypatch.setenv(name, value)
        server = child(mishaps.confined_to, [provider.url, hook.url], children.serve)
        http = server.client()
        http.headers["Authorization"] = f"Bearer {ACCESS}"
        http.event_hooks["response"] = [lambda reply: shown.extend([reply.read(), str(reply.headers)])]

        page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: shown.append(frame)))
        page.set_extra_http_headers({"Authorization": f"Bearer {ACCESS}"})
        page.goto(f"{http.base_url}/settings")
        enter_connection(page, provider)
        assert [found["url"] for found in command("connections", "--json").json] == [provider.url]
        command("connect", "variable", "--url", provider.url, "--model", "jev-1.13.0", "--key-env", "MY_KEY")

        run = http.post("/api/runs", json={"classifiers": ["desk"]}).json()
        wait_for(lambda: http.get(f"/api/runs/{run['id']}").json()["status"] == "finished")
        command("run", "other", "--yes", code=1)
        errors = [row["error"] for row in http.get("/api/results").json()["results"] if row["error"]]
        assert ["You sent [key]" in error for error in errors] == [True] * 2 * len(ECHOES)
        command("check", tmp_path / "suite.json", "--junit", tmp_path / "junit.xml", code=1)
        assert "You sent [key]" in (tmp_path / "junit.xml").read_text()

        hook.statuses += [403] * 20  # Its reply quotes the URL's path.
        command(
            "alerts",
            "add",
            "desk",
            "error_share",
            "--above",
            "1%",
            "--min-count",
            1,
            "--webhook-env",
            "MY_HOOK",
        )
        command("alerts", "check", code=1)
        wait_for(lambda: "403" in command("alerts", "list", "--json").out)

        provider.refusing = True
        for name, key in (("entered", "desk"), ("variable", "other")):
            assert "You sent [key]" in command("connections", "test", name, code=1).out
            command("run", key, "--yes", code=2)
            trial = {"connection_id": name, "definition": {"taxonomy_source": "failure_modes"}}
            assert http.post("/api/judges/test-run", json=trial).status_code == 424
        assert provider.keys == {ENTERED, FROM_VARIABLE}

        page.goto(f"{http.base_url}/settings")
        page.get_by_role("button", name="Test", exact=True).first.click()
        expect(page.get_by_text("You sent [key]")).to_be_visible()
        page.get_by_role("button", name="Edit").first.click()
        expect(page.get_by_role("dialog").get_by_label("Key", exact=True)).to_be_empty()
        shown.append(page.content())

        for path in ("/api/runs", "/api/classifiers", "/api/openapi.json"):
            http.get(path).raise_for_status()
        for listing in ("connections", "runs"):
            command(listing, "--json")
        command("backup", tmp_path / "backup.duckdb")
        command("export", tmp_path / "export")
        command("calibrate", "desk", "--html", tmp_path / "calibration.html")
        command("compare", "desk", "other", "--html", tmp_path / "comparison.html")
        http.close()
        server.kill()  # So that its log of recent commits and its address stay to be searched.

    assert (tmp_path / "test.duckdb.wal").stat().st_size
    assert holders(tmp_path) == {"test.duckdb.secrets": {ENTERED, TOKEN}}
    values = every_value(tmp_path)
    assert "You sent [key]" in values
    assert [secrets for content in [values, *shown] if (secrets := secrets_in(content))] == []
