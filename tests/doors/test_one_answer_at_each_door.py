"""The command, Python and HTTP read what is typed alike, and give one answer."""

from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

import closecall as package
from closecall.api.app import create_api
from closecall.model.base import now
from support.engine_helpers import DESK


@pytest.fixture
def http(store):
    api = create_api()
    api.state.store = store
    return TestClient(api)


@pytest.fixture
def project(store, db):
    project = package.open(db)
    rows = [
        {
            "id": f"t{n:03}",
            "text": f"My baggage {n}" if n % 2 else f"My seating {n}",
            "timestamp": (now() - timedelta(days=n, hours=12)).isoformat(),
            "choice": "baggage",
            "gold": "seating" if n < 10 else "baggage",
            "confidence": 0.5 if n < 20 else 0.9,
        }
        for n in range(200)
    ]
    project.import_rows(rows, classifier="jev")
    return project


@pytest.mark.parametrize("floor", ["0.8", "0,8", "80%", " 80 % "])
def test_a_share(closecall, project, http, floor):
    printed = closecall("report", "jev@1", "--floor", floor, "--json").json
    assert printed["kept"] == 180
    assert project.report("jev@1", floor=floor).model_dump(mode="json") == printed
    assert http.get("/api/report", params={"classifier": "jev@1", "floor": floor}).json() == printed


def test_a_calibration(closecall, project, http):
    printed = closecall("calibrate", "jev", "--max-error", "0,05", "--json").json
    assert printed["floor"] is not None
    assert project.calibrate("jev", "5%").model_dump(mode="json") == printed
    assert http.post("/api/calibrate", json={"classifier": "jev", "max_error": "5%"}).json() == printed


@pytest.mark.parametrize(("since", "count"), [("7d", 7), ("2 weeks", 14), ("2001-01-01", 200)])
def test_a_time(closecall, project, http, since, count):
    printed = [row["trace_id"] for row in closecall("results", "--since", since, "--format", "jsonl").rows]
    assert len(printed) == count
    assert list(project.results(since=since).trace_id) == printed
    page = http.get("/api/results", params={"since": since, "limit": 500}).json()
    assert [row["trace_id"] for row in page["results"]] == printed


@pytest.mark.parametrize(
    ("field", "typed", "said"),
    [
        ("floor", "80", "80 is not a share"),
        ("since", "6M", "6M is not a time"),
        ("classifier", "jev@two", "jev@two does not name a version"),
    ],
)
def test_a_refusal(closecall, project, http, field, typed, said):
    named = field == "classifier"
    assert said in closecall("results", *([typed] if named else [f"--{field}", typed]), code=2).err
    with pytest.raises(package.InputError, match=said):
        project.results(**{"key" if named else field: typed})
    assert said in http.get("/api/results", params={field: typed}).json()["error"]["message"]


def test_presets_and_a_new_url_that_inherits_no_key(closecall, project):
    for options in ({"model": "nimble"}, {"model": "nimble", "url": "http://127.0.0.1:9"}):
        closecall("connect", "openrouter", *(f"--{name}={value}" for name, value in options.items()))
        (printed,) = closecall("connections", "--json").json
        assert printed["key_env"] == (None if "url" in options else "OPENROUTER_API_KEY")
        assert project.connect("openrouter", **options).model_dump(mode="json") == printed


def test_trying_a_classifier(closecall, project, provider, monkeypatch):
    monkeypatch.setenv("FAKE_KEY", provider.key)
    project.connect("fake", url=provider.url, model="jev-1.13.0", key_env="FAKE_KEY")
    project.add(DESK)
    printed, frame = closecall("test", "desk", "--json").json, project.test("desk")
    assert list(frame.columns) == list(printed[0])
    assert (
        list(frame.choice) == [row["choice"] for row in printed] == ["seating", "baggage"] * 2 + ["seating"]
    )
