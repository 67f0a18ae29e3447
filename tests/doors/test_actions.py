"""Walks the registry: each action is on every door, checks its permission, and writes only if it says so."""

import inspect
from collections import defaultdict

import pytest
from fastapi.testclient import TestClient
from typer.main import get_command

import closecall as package
from closecall import actions
from closecall.actions.registry import Caller, Permission, all_actions
from closecall.api import requests
from closecall.api.app import create_api
from closecall.cli.main import JOBS, app
from closecall.model.errors import ForbiddenError
from closecall.model.results import TraceFilter
from closecall.store.engine.sql import reads
from closecall.store.samples.stored import list_samples
from support.engine_helpers import DESK
from support.worlds import DECEMBER, OCTOBER, World

BY_COMMAND = defaultdict(list)
for declared in all_actions():
    BY_COMMAND[declared.command].append(declared)

# These take a path or run a user's code. Rows are imported over HTTP by the batch routes.
NO_ROUTE = {"backup", "restore", "export", "check", "import"}
# They start a server.
NO_ACTION = {"serve", "demo", "mcp"}
# Flags that only say where the database is and how to answer.
PRESENTING = {"db", "as_json", "form", "yes", "verbose", "strict", "explain"}
# For each command: its own flags, and then the fields that it has no flag for.
DIFFERENCES = {
    "import": ("files mapping", "path map per_file"),
    "add": ("files", "classifier must_be_new renamed definition"),
    "backup": ("file", "path"),
    "restore": ("file", "path"),
    "builtin": ("encoding", ""),
    "floor": ("clear history check", ""),
    "improve": ("show_only", ""),
    "calibrate": ("", "if_floor"),
    "leaderboard": ("", "if_floor"),
    "modes": ("", "with_retired"),
    "review": ("", "reviews source"),
    "run": ("keys dry_run dataset since until search metadata", "classifiers traces"),
    # An export goes through every page.
    "results": ("", "cursor"),
    "traces": ("", "cursor"),
    "labels": ("", "cursor limit"),
    # A secret would stay in the shell's history.
    "connect": ("", "key"),
    "link": ("", "key"),
    "alerts add": ("webhook_env", "webhook"),
    "alerts webhook": ("webhook_env clear", "webhook"),
}


def commands(group, above=()):
    for word, command in getattr(group, "commands", {}).items():
        if command.callback:
            yield " ".join([*above, word]), command
        yield from commands(command, (*above, word))


COMMANDS = dict(commands(get_command(app)))


@pytest.fixture
def http(store):
    api = create_api()
    api.state.store = store
    return TestClient(api)


def test_every_action_has_a_command_and_every_command_an_action():
    assert COMMANDS.keys() - NO_ACTION == BY_COMMAND.keys()


@pytest.mark.parametrize("name", BY_COMMAND)
def test_a_commands_flags_are_its_actions_fields(name):
    flags = {parameter.name for parameter in COMMANDS[name].params} - PRESENTING
    fields = set()
    for one in BY_COMMAND[name]:
        whole = one.parameters.get("request")
        fields |= set(whole.annotation.model_fields if whole else one.parameters)
    fields -= PRESENTING
    own, without_flag = (set(words.split()) for words in DIFFERENCES.get(name, ("", "")))
    assert (flags - fields, fields - flags) == (own, without_flag)


def test_help_lists_each_command_once_and_five_first(closecall):
    grouped = " ".join(JOBS.values()).split()
    assert sorted(grouped) == sorted(get_command(app).commands)
    first = closecall("--help").out.partition("Start here:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in first.splitlines() if line[2] != " "] == grouped[:5]
    assert closecall("-h").out == closecall("--help").out
    assert "--db" in closecall("runs", "show", "-h").out


def test_every_action_is_in_python_with_its_fields():
    for one in all_actions():
        if one is not actions.data.restore:  # It replaces the file that a project has open.
            keywords = inspect.signature(getattr(package.Project, one.name)).parameters
            assert one.parameters.keys() - keywords.keys() <= {"cursor", "request", "limit"}, one.name
    assert package.Project.report.__doc__ == actions.floors.report.__doc__
    assert str(inspect.signature(package.Project.close_sample)).startswith("(self, sample: int) ->")


def test_every_command_has_a_route_unless_it_takes_a_path():
    assert {name for name, offered in BY_COMMAND.items() if not any(one.route for one in offered)} == NO_ROUTE


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("/api/calibrate", {"classifier": "jev"}, "write"),
        ("/api/calibrate", {"classifier": "jev"}, "html"),
        ("/api/train", {"classifier": "jev"}, "model_dir"),
        ("/api/builtin", {"classifier": "jev"}, "labels"),
        ("/api/connections", {"name": "mine", "url": "http://127.0.0.1:9", "model": "m"}, "key_env"),
        ("/api/links", {"name": "mine", "to": "phoenix", "url": "http://127.0.0.1:9"}, "key_env"),
    ],
)
def test_a_request_names_no_file_or_variable_of_the_server(http, route, body, field):
    reply = http.post(route, json=body | {field: "NAMED"})
    assert (reply.status_code, reply.json()["error"]["message"].startswith(field)) == (422, True)


def test_a_key_to_try_over_http_is_never_read_as_a_file(http, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "desk").write_text(DESK.model_dump_json())
    assert http.post("/api/test", json={"classifier": "desk"}).status_code == 404


def test_every_action_checks_its_permission_first():
    for one in all_actions():
        with pytest.raises(ForbiddenError, match=one.permission):
            one(Caller(None, permissions=frozenset(Permission) - {one.permission}))


def test_an_option_that_writes_needs_more_than_its_action(store, http):
    World(store).add(300, gold=True)
    viewer = Caller(store, permissions=frozenset({Permission.READ}))
    http.app.dependency_overrides[requests._caller] = lambda: viewer
    assert http.post("/api/calibrate", json={"classifier": "jev"}).json()["floor"] is not None
    for option in ({"apply": True}, {"not_fitted": True}, {"agree_with": "nano"}):
        reply = http.post("/api/calibrate", json={"classifier": "jev"} | option)
        assert (reply.status_code, reply.json()["error"]["type"]) == (403, "forbidden")
    for route in ("/api/traces", "/api/results", "/api/labels", "/v1/traces"):
        assert http.post(route, json=[]).status_code == 403
    assert actions.floors.floor(viewer, "jev").floor is None


@reads
def every_row(sql):
    tables = sql.column("SELECT table_name FROM duckdb_tables() WHERE NOT temporary")
    return {table: sorted(map(repr, sql.rows(f"FROM {table}"))) for table in tables}


def test_no_read_and_no_dry_run_changes_the_database(store, provider, tmp_path):
    world, admin = World(store), Caller(store)
    world.add(400, start=OCTOBER, gold=True, rival=0.2)
    actions.floors.calibrate(admin, "jev", "10%", apply=True)
    actions.improve.improve(admin, "jev")
    watch = actions.samples.sample(admin, "jev", size=20, every="7d")
    actions.monitoring.add_alert(admin, "jev", "sample_overdue")
    actions.connections.connect(admin, "fake", url=provider.url, model="jev-1.13.0", key=provider.key)
    actions.classifiers.add(admin, [DESK, {"key": "faults", "prompt": "What went wrong?", "taxonomy": True}])
    imported = actions.data.import_rows(admin, [{"id": "mine", "input": "My baggage"}], dataset="mine")
    request = {"classifiers": ["desk"], "traces": TraceFilter(dataset="mine")}
    run = actions.runs.run(Caller(store, carry_out=actions.runs.backfills.execute_run), request)
    # Now a period of the watch is due, and so is a version of `faults`.
    world.add(200, start=DECEMBER, rival=0.2)
    actions.classifiers.add_mode(admin, "wrong_language", "It answered in another language.")
    (tmp_path / "new.csv").write_text("id,text,choice\nnew,Hello,a\n")
    values = {
        **{"key": "jev", "a": "jev", "b": "nano", "run_id": run.id, "import_id": imported.import_id},
        **{"request": {"classifiers": ["faults"]}, "not_fitted": True, "dry_run": True, "apply": True},
    }
    own = {
        "calibrate": {"max_error": "20%"},
        "get_sample": {"sample": watch.id},
        "definition": {"key": "faults"},
        "relabel": {"question": "desk", "old": "baggage", "new": "luggage"},
        "leaderboard": {"keys": ["jev", "nano"], "apply": None},
        "delete": {"dataset": "default"},
        "import_file": {"path": tmp_path / "new.csv"},
        "import_rows": {"rows": [{"id": "new", "input": "Hello"}]},
    }
    before, periods, asked = every_row(store), len(list_samples(store)), len(provider.requests)

    for one in all_actions():
        if one.permission in (Permission.READ, Permission.READ_REVIEWS) or "dry_run" in one.parameters:
            one.call_with(admin, values | own.get(one.name, {}))
            assert every_row(store) == before, one.name

    assert len(provider.requests) == asked
    actions.monitoring.check_alerts(admin)
    assert len(list_samples(store)) > periods


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("test desk --connection a --connection b", "--connection was given more than once"),
        ("live deploy desk --dataset=a --dataset b", "--dataset was given more than once"),
        ("--db a.duckdb results --db b.duckdb", "--db was given more than once"),
        ("import a.csv --day-first --month-first", "either --day-first or --month-first"),
        ("results --metadata app=web --metadata app=phone", "app is given twice"),
    ],
)
def test_an_option_given_twice_is_refused(closecall, words, said):
    assert said in closecall(*words.split(), code=2).err


def test_a_query_field_given_twice_is_refused_unless_it_is_a_list(http):
    reply = http.get("/api/results?dataset=a&dataset=b")
    assert (reply.status_code, "more than once" in reply.text) == (422, True)
    assert http.get("/api/results?label=a&label=b&metadata=x=1&metadata=y=2").status_code == 200


def test_a_dry_run_in_the_wrong_place_is_refused(store, http):
    imported = actions.data.import_rows(Caller(store), [{"id": "t1", "input": "Hello"}])
    before = every_row(store)
    for route, body in {
        "/api/delete?dry_run=true": {"dataset": "default"},
        "/api/traces?dry_run=true": [{"id": "t2", "input": "Hello"}],
        f"/api/imports/{imported.import_id}/undo": {"dry_run": True},
    }.items():
        assert http.post(route, json=body).status_code == 422
    assert every_row(store) == before
