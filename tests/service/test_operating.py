"""What an operator relies on: the status, the log, metrics, health, stopping and scheduled backups."""

import json
import os
import shutil
import signal
import time
from datetime import timedelta

import duckdb
from fastapi import FastAPI
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

import closecall as package
from closecall import actions
from closecall.actions.registry import Caller
from closecall.api import metrics
from closecall.store.engine.scratch import log_of
from closecall.workflows.data.backups import Schedule, back_up_if_due
from support import children
from support.engine_helpers import DESK
from support.serving import visit
from support.worlds import World

KEY = "an-access-key-0123456789"


def break_floor(store):
    world = World(store)
    world.add(400, gold=True)
    actions.floors.calibrate(Caller(store), "jev", "10%", apply=True)
    return world, lambda: world.add(300, error=0.6, gold=True)


def test_the_status_says_what_to_do_and_the_overview_says_the_same(project_store, closecall, serve, page):
    assert "no database" in closecall("status", code=2).err
    _, worsen = break_floor(project_store)
    assert closecall("status").out == "Nothing needs attention.\n"
    worsen()
    closecall("link", "prod", "--to", "phoenix", "--url", "http://127.0.0.1:9", "--project", "p", code=None)
    closecall("pull", "prod", code=2)
    floor, link = closecall("status", "--json", code=1).json["attention"]
    assert (floor["kind"], floor["classifier"], link["kind"]) == ("broken", "jev", "link")
    assert (
        floor["next"] == "To start a sample of the traces to label next, run `closecall floor jev --check`."
    )
    server = serve()
    assert server.http.get("/api/status").json()["attention"][0]["what"] == floor["what"]
    visit(page, server, "/")
    for one in (floor, link):
        expect(page.get_by_text(one["what"])).to_be_visible()


def test_the_log_and_the_metrics_tell_of_trouble_and_quote_nothing(
    db, child, provider, monkeypatch, tmp_path
):
    monkeypatch.setenv("CLOSECALL_API_KEY", KEY)
    project = package.open(db)
    project.connect("fake", url=provider.url, model="jev-1.13.0", key=provider.key)
    project.add([DESK])
    project.set_floor("desk", 0.8)
    server = child(children.serve, "--json-logs", "--backups", tmp_path / "kept")
    with server.client() as http:
        assert http.get("/metrics").status_code == 401
        http.headers["Authorization"] = f"Bearer {KEY}"
        provider.fail("overloaded", times=None, when="Private third")
        for text in ("Private baggage", "Private second", "Private third"):
            http.post("/api/decide", json={"classifier": "desk", "input": text}).raise_for_status()
        assert http.get("/api/classifiers/Private?key=Private").status_code == 422

        def scrape():
            families = text_string_to_metric_families(http.get("/metrics").text)
            return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

        figures = scrape()
        for reason in ("accepted", "below_floor", "error"):
            assert figures["closecall_decisions_total", "desk", reason] == 1
        assert figures["closecall_floor_status", "desk", "by_hand"] == 1
        assert figures["closecall_queue_size", "desk"] == 2
        assert figures["closecall_queue_age_seconds", "desk"] > 0
        assert figures["closecall_spending_dollars_total", "fake", "decide"] > 0
        assert figures["closecall_request_duration_seconds_count", "/api/decide", "2xx"] == 3
        http.post("/api/delete", json={"dataset": "default", "yes": True}).raise_for_status()
        assert scrape()["closecall_decisions_total", "desk", "accepted"] == 1

    server.wait_to_say("Backed up to")
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert {(line.get("route"), line.get("status")) for line in lines} >= {
        ("(API)", 401),
        ("/api/classifiers/{classifier}", 422),
    }
    assert any(line.get("connection") == "fake" for line in lines)
    assert not [secret for secret in ("Private", KEY, provider.key) if secret in server.log]


def test_health_fails_while_writes_do_and_sigterm_leaves_one_whole_file(serve, db):
    server = serve()

    def send(number):
        return server.http.post("/api/traces", json=[{"id": f"t{number}", "input": "Hello"}]).status_code

    def decide():
        request = {"classifier": "jev", "input": "Hello", "answer": {"choice": "a"}}
        return server.http.post("/api/decide", json=request).status_code

    package.open(db).import_rows([{"id": "t", "choice": "a"}], classifier="jev")
    server.limit_files(log_of(db).stat().st_size)
    assert (decide(), server.http.get("/api/health").status_code) == (503, 503)
    server.limit_files(None)
    assert (send(1), server.http.get("/api/health").status_code) == (200, 200)

    assert server.signal(signal.SIGTERM) == 0
    assert [file.name for file in db.parent.glob(f"{db.name}*")] == [db.name]
    with duckdb.connect(db, read_only=True) as stored:
        assert stored.sql("SELECT count(*) FROM traces").fetchall() == [(2,)]


def test_scheduled_backups_keep_the_last_few_and_nothing_else_is_removed(store, tmp_path):
    schedule = Schedule(tmp_path / "kept", timedelta(hours=1), 2)
    schedule.folder.mkdir()
    old = ["test-scheduled-20260101-000000", "test-scheduled-20260102-000000", "test-backup-20250101-000000"]
    for name in old:
        (file := schedule.folder / f"{name}.duckdb").touch()
        os.utime(file, (time.time() - 7200,) * 2)
    for _ in range(2):
        back_up_if_due(store, schedule)
    by_hand, kept, new = sorted(schedule.folder.iterdir())
    assert (by_hand.stem, kept.stem) == (old[2], old[1]) and new.stat().st_size


def test_health_fails_while_the_disk_is_nearly_full(store, monkeypatch):
    usage = shutil.disk_usage(store.path.parent)
    app = FastAPI()
    app.include_router(metrics.router)
    app.state.store = store

    def health(free):
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=free))
        reply = TestClient(app).get("/api/health")
        return reply.status_code, *reply.json().values()

    assert health(2**20) == (503, "The database's disk is full.")
    assert health(2**30) == (200, "ok")
