"""An error carries its next step as data, and each door words it in its own terms."""

import pytest
from fastapi.testclient import TestClient

import closecall as package
from closecall.actions.registry import Caller
from closecall.api.app import create_api
from closecall.model.errors import InputError, Remedy, as_command
from closecall.ui.shared.errors import on_page

# The remedy, then how the command, Python, HTTP and a page word it while calibrating.
WORDINGS = [
    (Remedy("So", option="apply"), "add --apply", "pass apply=True", "set `apply`", "press Use it"),
    (
        Remedy("So", option="max_error", value="0.05"),
        "add --max-error 0.05",
        "pass max_error=0.05",
        "set `max_error` to 0.05",
        "use the command line and add --max-error 0.05",
    ),
    (
        Remedy("So", "run", "desk"),
        "run `closecall run desk`",
        'call `project.run("desk")`',
        "use POST /api/runs",
        "open the Classifiers page",
    ),
    (
        Remedy("So", "import", "FILE", "map", "id=COLUMN"),
        "run `closecall import FILE --map id=COLUMN`",
        'call `project.import_file("FILE", map={"id": "COLUMN"})`',
        "use POST /api/traces, /api/results or /api/labels with `mapping`",
        "open the Data page",
    ),
    (Remedy("So", "restore", "FILE"), *["run `closecall restore FILE`"] * 4),
    (Remedy("So", option="yes"), "add --yes", *["use the command line and add --yes"] * 3),
]


@pytest.mark.parametrize(("remedy", "command", "python", "http", "page"), WORDINGS)
def test_each_door_words_a_remedy(store, monkeypatch, remedy, command, python, http, page):
    def refuse(*_, **__):
        raise InputError("No.", remedy)

    monkeypatch.setattr(store, "execute", refuse)
    api = create_api()
    api.state.store = store
    reply = TestClient(api).post("/api/calibrate", json={"classifier": "desk", "max_error": 0.1}).json()
    project = object.__new__(package.Project)
    project._caller = Caller(store)
    with pytest.raises(InputError) as raised:
        project.calibrate("desk", 0.1)

    assert as_command(remedy) == command
    assert str(raised.value) == f"No. So, {python}."
    assert reply["error"]["message"] == f"No. So, {http}."
    assert reply["error"]["remedies"] == [vars(remedy)]
    assert on_page(remedy, {"apply": "press Use it"}) == page
