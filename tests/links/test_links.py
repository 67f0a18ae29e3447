"""Pulling and pushing, against a strict fake of each tool."""

import time
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

import closecall as package
from closecall.api.app import create_api
from closecall.model.base import now
from closecall.model.links import TOOLS
from closecall.model.review import NewReview
from closecall.store.engine.secrets import secrets_path
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.links import pulling
from closecall.workflows.links.saved import find_link, save_link
from closecall.workflows.review.dealing import save_reviews
from support.engine_helpers import DESK
from support.fake_tools import PROJECT, FakeLangfuse, FakeLangSmith, FakePhoenix, ago
from support.serving import settle, visit

one_tool = pytest.mark.parametrize("tool", [FakePhoenix], indirect=True)


@pytest.fixture
def pull(closecall):
    def run(*flags):
        report = closecall("pull", "prod", "--json", *flags).json
        return report["traces"], report["results"], report["labels"]

    return run


def review(store, trace_id, label):
    save_reviews(
        store, [NewReview(trace_id=trace_id, question="desk", reviewer="qa", label=label, new_label=True)]
    )


def traces(db):
    return package.open(db).traces()


def test_a_pull_brings_traces_results_and_labels_once(tool, pull, closecall):
    for number, days in enumerate([0.1, 3, 40, 500], 1):
        tool.add_trace(number, ago(days=days))
    tool.add_score(1, "Desk", "bags")
    tool.add_score(1, "Desk", "seats", person="qa")
    tool.add_score(2, "tone", 0.25)
    assert pull() == (4, 2, 1)
    (result,) = closecall("results", "desk", "--format", "jsonl").rows
    assert (result["trace_id"], result["choice"], result["gold"]) == (tool.trace_id(1), "bags", "seats")
    assert pull() == pull("--since", "2y") == (0, 0, 0)


def test_the_next_pull_asks_only_for_recent_time_and_catches_late_data(tool, pull, db):
    tool.add_trace(1, ago(days=9))
    tool.add_trace(2, ago(minutes=9), call=False)
    tool.add_trace(3, ago(minutes=9), root=False)
    assert pull() == (2, 0, 0)

    tool.add_trace(2, ago(minutes=9), root=False)
    tool.add_trace(3, ago(minutes=9), call=False)
    tool.add_trace(4, ago(hours=5))
    tool.add_trace(5, ago(days=5))  # Later than any overlap.
    tool.add_score(1, "desk", "bags", person="qa")  # On an old trace.
    assert pull() == (2, 0, 1)
    assert [len(messages) for messages in traces(db).messages] == [3] * 4
    assert pull("--since", "6d") == (1, 0, 0)


def test_no_pull_brings_back_an_erased_trace_or_its_scores(tool, pull, closecall):
    for number in (1, 2):
        tool.add_trace(number, ago(hours=1))
        tool.add_score(number, "desk", "bags")
        tool.add_score(number, "desk", "seats", person="qa")
    pull()
    closecall("delete", "--trace", tool.trace_id(1), "--yes")
    assert pull() == pull("--since", "2d") == (0, 0, 0)


def test_text_never_changes_under_a_label_but_a_score_may(tool, pull, closecall, db):
    tool.add_trace(1, ago(hours=1), call=False)
    tool.add_score(1, "desk", "bags")
    pull()
    tool.add_trace(1, ago(hours=1), root=False)
    tool.add_score(1, "desk", "seats")
    pull()
    assert [row["choice"] for row in closecall("results", "--format", "jsonl").rows] == ["seats"]
    assert len(traces(db).messages[0]) == 2


def test_a_long_history_comes_in_parts_and_a_failure_loses_none(
    tool, pull, closecall, store, monkeypatch, db
):
    monkeypatch.setattr(pulling, "_SPANS_AT_ONCE", 6)
    tool.page_size = 100
    for number in range(1, 7):
        tool.add_trace(number, ago(hours=10 * number))
    tool.trouble = lambda _: 403 if len(traces(db)) else None
    assert "The next pull goes on from there" in closecall("pull", "prod", "--since", "3d", code=2).err
    link, stored = find_link(store, "prod"), len(traces(db))
    assert link.failed and 0 < stored < 6 and link.pulled_until < ago(hours=10)
    tool.trouble = lambda _: None
    assert pull() == (6 - stored, 0, 0)


def test_a_push_writes_each_once_and_a_pull_passes_over_it(tool, pull, closecall, store, tmp_path):
    tool.add_trace(1, ago(hours=1))
    tool.add_trace(2, ago(hours=2))
    (tmp_path / "desk.csv").write_text(f"id,pred,gold\n{tool.trace_id(1)},bags,bags\nelsewhere,bags,\n")
    closecall("import", tmp_path / "desk.csv")
    assert "run `closecall pull prod`" in closecall("push", "prod", "desk", code=2).err
    pull()
    review(store, tool.trace_id(2), "seats")
    assert closecall("push", "prod", "desk").out == "Pushed 1 answer and 1 review label.\n"
    assert (closecall("push", "prod", "desk", "--json").json["unchanged"], tool.writes) == (2, 2)
    review(store, tool.trace_id(2), "meals")
    closecall("push", "prod", "desk")
    assert tool.said() == [("desk", "bags"), ("desk_review", "meals")]
    assert pull() == (0, 0, 0)


def test_what_came_from_the_tool_does_not_go_back(tool, pull, closecall, store):
    for number in (1, 2):
        tool.add_trace(number, ago(hours=1))
        tool.add_score(number, "desk", "bags")
    tool.add_score(1, "desk", "bags", person="kim")
    pull()
    review(store, tool.trace_id(2), "seats")
    pushed = closecall("push", "prod", "desk", "--json").json
    assert (pushed["results"], pushed["labels"]) == (0, 1)


@one_tool
def test_a_trace_that_the_tool_has_deleted_stops_no_other(tool, pull, closecall, store):
    for number in (1, 2):
        tool.add_trace(number, ago(hours=1))
        tool.add_score(number, "desk", "bags")
    pull()
    for number in (1, 2):
        review(store, tool.trace_id(number), "seats")
    del tool.spans[:2]
    pushed = closecall("push", "prod", "desk", "--json", code=1).json
    assert (pushed["labels"], pushed["failed"]) == (1, 1)


@one_tool
def test_a_score_of_another_kind_gets_a_classifier_of_its_own(tool, pull, closecall):
    for number, value in enumerate(["bags", 0.5], 1):
        tool.add_trace(number, ago(hours=1))
        tool.add_score(number, "desk", value)
    assert sorted(closecall("pull", "prod", "--json").json["classifiers"]) == ["desk", "desk_score"]


def test_a_limit_is_waited_out_and_a_refusal_shows_no_key(tool, pull, closecall, db, monkeypatch):
    tool.add_trace(1, ago(hours=1))
    statuses = [429] * 5 + [None, 503]
    tool.trouble = lambda _: statuses.pop(0) if statuses else None
    assert pull() == (1, 0, 0)
    tool.trouble = lambda _: 401
    said = closecall("pull", "prod", code=2).err + closecall("links").out + closecall("links", "--json").out
    assert "Check the link's key" in said
    assert "planted" not in said and b"planted" not in db.read_bytes()
    monkeypatch.delenv("TOOL_KEY")
    assert "TOOL_KEY, which is not set" in closecall("links", "test", "prod", code=1).out


@one_tool
def test_requests_keep_to_the_links_rate(tool, pull, closecall, monkeypatch):
    for number in range(1, 6):
        tool.add_trace(number, ago(hours=1))
    closecall("link", "prod", "--requests-per-minute", "2")
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    pull()
    assert len(waits) == len(tool.requests) - 2 and min(waits) > 30


@pytest.mark.parametrize("tool", [FakeLangfuse], indirect=True)
def test_langfuse_takes_two_variables_and_keeps_its_evaluators_traces(tool, pull, monkeypatch, closecall):
    public, secret = tool.key.split(":")
    monkeypatch.setenv("TOOL_KEY", secret)
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", public)
    assert "At a URL of your own, give both" in closecall("pull", "prod", code=2).err
    assert not tool.requests
    monkeypatch.setitem(
        TOOLS, "langfuse", TOOLS["langfuse"]._replace(url=tool.url)
    )  # As if it were the hosted one.
    for number in (1, 2):
        tool.add_trace(number, ago(hours=1), call=False)
    tool.spans[0]["environment"] = "langfuse-llm-as-a-judge"
    assert pull() == (1, 0, 0)


@one_tool
def test_a_new_url_inherits_no_key(tool, store, closecall):
    assert save_link(store, "prod", {"url": f"{tool.url}/other"}).key_env is None
    save_link(store, "prod", {}, key=tool.key)
    assert "stored" in closecall("links").out
    save_link(store, "prod", {"url": tool.url})
    assert "planted" not in secrets_path(store).read_text()
    assert save_link(store, "smith", {"to": "langsmith", "url": tool.url}).key_env is None


@one_tool
def test_the_server_repeats_a_pull_when_it_is_due(tool, store, closecall, db, monkeypatch, tmp_path):
    tool.add_trace(1, ago(minutes=20))
    pulling.pull_due_links(store)
    assert not tool.requests
    closecall("link", "prod", "--every", "15min")
    pulling.pull_due_links(store)
    tool.add_trace(2, ago(minutes=10))
    pulling.pull_due_links(store)
    assert len(traces(db)) == 1
    monkeypatch.setattr(pulling, "now", lambda: now() + timedelta(minutes=16))
    pulling.pull_due_links(store)
    assert len(traces(db)) == 2

    closecall("backup", tmp_path / "copy.duckdb")
    restored = closecall("restore", tmp_path / "copy.duckdb", "--db", tmp_path / "other.duckdb").err
    assert f"prod: {tool.url}, key: TOOL_KEY" in restored
    assert package.open(tmp_path / "other.duckdb").links()[0].every is None


@one_tool
def test_python_and_http_mirror_the_commands(tool, store, db):
    tool.add_trace(1, ago(hours=1))
    tool.add_score(1, "desk", "bags")
    project = package.open(db)
    project.link("py", to="phoenix", url=tool.url, project=PROJECT, key_env="TOOL_KEY")
    assert project.pull("py", since="1d", dataset="py").results == 1
    assert project.push("py", "desk").results == 0

    api = create_api()
    api.state.store = store
    http, link = TestClient(api), {"name": "web", "to": "phoenix", "url": tool.url, "project": PROJECT}
    assert http.post("/api/links", json=link | {"key_env": "TOOL_KEY"}).status_code == 422
    assert tool.key not in http.post("/api/links", json=link | {"key": tool.key}).text
    assert http.post("/api/links/web/pull").json()["results"] == 1
    assert http.post("/api/links/web/push", json={"classifier": "desk"}).json()["results"] == 0
    assert http.delete("/api/links/web").status_code == 204
    assert [one["name"] for one in http.get("/api/links").json()] == ["prod", "py"]


def test_annotations_are_not_taken_for_a_random_draw(tool, pull, closecall):
    tool.page_size = 100
    for number in range(1, 41):
        tool.add_trace(number, ago(hours=1), call=False)
        tool.add_score(number, "desk", "bags")
        tool.add_score(number, "desk", "bags", person="kim")
    assert pull() == (40, 40, 40)
    report = closecall("report", "desk", "--json").json
    assert (report["accuracy"], report["on_labelled"]) == (None, {"labelled": 40, "right": 40})


def test_a_pull_is_an_import_that_can_be_undone(tool, closecall, db):
    tool.add_trace(1, ago(hours=1))
    tool.add_score(1, "desk", "bags")
    tool.add_score(1, "desk", "bags", person="kim")
    first, second = (closecall("pull", "prod", "--json").json["import_id"] for _ in range(2))
    assert second is None and "Pull from prod" in closecall("imports").out
    closecall("imports", "undo", first, "--yes")
    assert traces(db).empty and not closecall("labels", "--format", "jsonl").rows
    again = closecall("pull", "prod", "--since", "1d", "--json").json
    assert (again["traces"], again["results"], again["labels"]) == (1, 1, 1)


def test_labels_are_pushed_before_any_classifier_has_answered(tool, pull, closecall, store):
    tool.add_trace(1, ago(days=1))
    tool.add_score(1, "desk", "seats", person="qa")
    pull()
    review(store, tool.trace_id(1), "bags")
    tool.scores.clear()
    assert closecall("push", "prod", "--json").json["labels"] == 1
    assert closecall("push", "prod", "desk", "--json").json["unchanged"] == 1
    assert tool.said() == [("desk_review", "bags")]


@one_tool
def test_an_undone_pull_comes_back_with_a_persons_next_pull_only(tool, pull, closecall, store):
    tool.add_trace(1, ago(days=30))
    closecall("imports", "undo", closecall("pull", "prod", "--json").json["import_id"], "--yes")
    assert pulling.pull(store, "prod", redo_undone=False).traces == 0
    assert (pull(), pull()) == ((1, 0, 0), (0, 0, 0))


@pytest.mark.parametrize("tool", [FakeLangfuse], indirect=True)
def test_langfuses_small_pages_environments_and_partial_refusals(tool, pull, closecall, store):
    for number in (1, 2, 3):
        tool.add_trace(number, ago(days=1))
    for span in tool.spans:
        span["environment"] = "staging"
    tool.largest_page, tool.refuses = 100, [tool.trace_id(2)]
    assert pull() == (3, 0, 0)
    save_definition(store, DESK)
    for number in (1, 2, 3):
        review(store, tool.trace_id(number), "bags")
    report = closecall("push", "prod", "--json", code=1).json
    assert (report["labels"], report["failed"]) == (2, 1)
    assert [score["environment"] for score in tool.scores] == ["staging"] * 2
    closecall("push", "prod")
    assert tool.writes == 2
    tool.trouble = lambda _: 401
    assert "us., jp. and hipaa." in closecall("pull", "prod", code=2).err


@pytest.mark.parametrize("tool", [FakeLangSmith], indirect=True)
def test_an_organisations_key_needs_its_workspace(tool, pull, closecall):
    tool.add_trace(1, ago(days=1))
    tool.workspace = "0a1b-2c"
    assert "workspace id" in closecall("pull", "prod", code=2).err
    closecall("link", "prod", "--workspace", tool.workspace)
    assert pull() == (1, 0, 0)


def test_settings_pulls_from_an_earlier_date_shows_a_failure_and_pushes_labels(project_store, serve, page):
    def pull(reach):
        page.get_by_role("button", name="Pull").click()
        page.get_by_text(reach).click()
        settle(page)
        page.get_by_role("button", name="Start pulling").click()

    with FakePhoenix() as tool:
        tool.add_trace(1, ago(days=2))
        tool.add_trace(2, ago(days=50))
        save_link(project_store, "prod", {"to": "phoenix", "url": tool.url, "project": PROJECT}, tool.key)
        visit(page, serve(), "/settings?tab=tracing_tools")
        pull("The last 7 days")
        expect(page.get_by_text("UTC: Added 1 trace")).to_be_visible()
        settle(page)
        tool.trouble = lambda _: 403
        pull("From a date")
        expect(page.get_by_text("Last pull failed")).to_be_visible()
        settle(page)
        tool.trouble = lambda _: None
        pull("From a date")
        expect(page.get_by_text("UTC: Added 1 trace")).to_be_visible()
        settle(page)
        save_definition(project_store, DESK)
        review(project_store, tool.trace_id(2), "bags")
        page.get_by_role("button", name="Push").click()
        page.get_by_role("button", name="Push to Phoenix").click()
        expect(page.get_by_text("1 review label")).to_be_visible()
