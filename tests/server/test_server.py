import json
import subprocess
import sys

from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from support.seeding import seed
from support.serving import Server, settle

KEY = "planted-access-key-7f3a"


def opens_websocket(server, **options):
    try:
        with connect(server.url.replace("http", "ws") + "/_stcore/stream", proxy=None, **options):
            return True
    except InvalidStatus:
        return False


def test_without_a_key_only_this_machine_is_answered_and_commands_are_forwarded(
    serve, closecall, project_store, db
):
    server = serve()
    for path in ("/", "/api/openapi.json", "/_stcore/health"):
        assert server.http.get(path).status_code == 200
        assert server.http.get(path, headers={"Origin": server.url}).status_code == 200
        assert server.http.get(path, headers={"Host": "rebound.example"}).status_code == 403
        assert server.http.get(path, headers={"Origin": "http://other.example"}).status_code == 403
        assert server.http.get(path, headers={"X-Forwarded-For": "203.0.113.9"}).status_code == 403
    assert opens_websocket(server)
    assert not opens_websocket(server, origin="http://other.example")
    assert server.http.post("/api/_storage/data.traces.list_datasets").status_code == 403
    assert server.http.get("/api/nothing").json()["error"]["type"] == "not_found"

    assert seed(project_store, [{"id": "1", "input": "hi"}], [{"trace_id": "1", "choice": "a"}]).results == 1
    assert closecall("results", "--format", "jsonl").rows[0]["choice"] == "a"
    assert "Did you mean jev" in closecall("results", "jav", code=2).err
    second = subprocess.run(
        [sys.executable, "-m", "closecall", "serve", "--no-browser"], capture_output=True, text=True
    )
    assert (second.returncode, server.url in second.stderr) == (2, True)

    assert server.stop() == 0
    assert "Traceback" not in server.log
    assert [file.name for file in db.parent.glob("test.duckdb*")] == ["test.duckdb"]
    assert closecall("results", "--format", "jsonl").rows[0]["choice"] == "a"


def test_with_a_key_pages_websocket_and_api_all_need_it(serve, closecall, page, db):
    server = serve(CLOSECALL_API_KEY=KEY)
    bearer = {"Authorization": f"Bearer {KEY}"}
    assert server.http.get("/api/health").status_code == 200
    for path in ("/", "/results", "/api/openapi.json", "/v1/traces", "/_stcore/health", "/media/x"):
        assert server.http.get(path).status_code == 401
        assert server.http.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert server.http.get("/api/openapi.json", headers=bearer | {"Host": "team.example"}).status_code == 200
    assert server.http.post("/api/_storage/data.traces.list_datasets", headers=bearer).status_code == 403
    assert not opens_websocket(server)
    assert opens_websocket(server, additional_headers=bearer)
    closecall("results")  # Needs no key, since it can read the address file.

    page.goto(server.url + "/results?search=x")
    page.get_by_label("Access key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not the key")
    page.get_by_label("Access key").fill(KEY)
    page.keyboard.press("Enter")
    settle(page)
    expect(page.get_by_text("No results yet")).to_be_visible()
    assert page.url.endswith("/results?search=x")
    (cookie,) = [cookie for cookie in page.context.cookies() if cookie["name"].startswith("closecall")]
    assert cookie["httpOnly"]
    assert KEY not in json.dumps(cookie) + server.log + db.with_name("test.duckdb.server").read_text()


def test_signing_out_and_a_new_key_both_lead_to_the_form(db, page):
    def sign_in():
        page.get_by_label("Access key").fill(KEY)
        page.keyboard.press("Enter")
        settle(page)

    with Server(db, CLOSECALL_API_KEY=KEY) as server:
        page.goto(server.url)
        sign_in()
        page.get_by_role("button", name="Sign out").click()
        sign_in()
    with Server(db, "--port", server.url.rpartition(":")[2], CLOSECALL_API_KEY="another key"):
        expect(page.get_by_label("Access key")).to_be_visible()
