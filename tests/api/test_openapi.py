"""The published description is current, and requests generated from it never get a 500.

For a longer search: FUZZ_EXAMPLES=500 pytest tests/api/test_openapi.py --timeout 0
"""

import json
import os
from collections import Counter
from pathlib import Path

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from closecall.api.app import create_api
from closecall.model.connections import Connection
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.runs.connections import save_connection
from support import children, mishaps
from support.engine_helpers import DESK
from support.fake_provider import FakeProvider
from support.seeding import seed

PUBLISHED = Path(__file__).parents[2] / "docs" / "openapi.json"
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 5))

# Random text would stop at "no such classifier". Most requests get these instead, which exist.
CLASSIFIERS, LABELS = ["jev", "nano", "desk", "jev@1"], ["a", "b", "tool_failure", "stuck_in_loop"]
REAL = {
    "classifier": CLASSIFIERS,
    "a": CLASSIFIERS,
    "b": CLASSIFIERS,
    "classifiers": [["desk"]],
    "run_id": [1],
}
REAL |= {"dataset": ["default"], "question": ["q"], "trace_id": ["1", "2"], "label": LABELS, "target": LABELS}
REAL |= {"connection": ["fake"], "connection_id": ["fake"], "key": ["new", "desk"], "metric_key": [None]}
REAL |= {"mapping": [{}], "name": ["Tone", *LABELS]}
# The server would call what these save.
SAVE_A_URL = {
    "POST /api/links",
    "POST /api/connections",
    "POST /api/alerts",
    "PUT /api/alerts/{alert_id}/webhook",
}


def with_sorted_choices(schema):
    """Python reuses a Literal with the same members, so their order depends on what was imported first."""
    return schema | {"enum": sorted(schema["enum"])} if "enum" in schema else schema


def test_the_published_description_is_current():
    description = json.loads(json.dumps(create_api().openapi()), object_hook=with_sorted_choices)
    current = json.dumps(description, indent=1) + "\n"
    if os.environ.get("UPDATE_OPENAPI"):
        PUBLISHED.write_text(current)
    is_current = PUBLISHED.read_text() == current
    assert is_current, "Run: UPDATE_OPENAPI=1 .venv/bin/pytest tests/api/test_openapi.py -k current"


def with_real_names(value, choose):
    if isinstance(value, list):
        return [with_real_names(item, choose) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: choose(REAL[name]) if name in REAL and choose([1, 1, 1, 0]) else with_real_names(item, choose)
        for name, item in value.items()
    }


def with_known_columns(description):
    """The rows of a batch are free in form, so name some columns for the generator to fill."""
    columns = (
        "id trace_id input messages metadata timestamp choice confidence probabilities score label trial"
    )
    row = {"type": "object", "properties": {name: {} for name in columns.split()}, "required": ["trace_id"]}
    for name, rows in (("TraceBatch", "traces"), ("ResultBatch", "results"), ("LabelBatch", "labels")):
        description["components"]["schemas"][name]["properties"][rows]["items"] = row
    return description


def fill(store, provider):
    ids = [str(n) for n in range(6)]
    answer = {"question": "q", "choice": "a", "confidence": 0.8, "probabilities": {"a": 0.9, "b": 0.1}}
    with store.hold():
        seed(
            store,
            [{"id": n, "input": "My baggage is lost"} for n in ids],
            [answer | {"trace_id": n, "classifier": key} for n in ids for key in ("jev", "nano")],
            [{"trace_id": n, "question": "q", "label": "ab"[int(n) % 2]} for n in ids],
        )
        fake = Connection(name="fake", url=provider.url, model="jev-1.13.0", requests_per_minute=10**6)
        save_connection(store, fake, provider.key)
        save_definition(store, DESK)


def test_generated_requests_get_documented_replies(child, project_store, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # A generated classifier may ask for the built-in model.
    statuses, failures = Counter(), {}
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    quick = settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))

    def try_out(operation, url):
        modes = schemathesis.GenerationMode
        valid, invalid = (operation.as_strategy(mode) for mode in (modes.POSITIVE, modes.NEGATIVE))

        @quick
        @given(valid | invalid, st.randoms(use_true_random=True))
        def send(case, random):
            for part in ("body", "query", "path_parameters"):
                setattr(case, part, with_real_names(getattr(case, part), random.choice))
            reply = case.call(base_url=url, allow_redirects=False, proxies={"http": None})
            statuses[reply.status_code] += 1
            try:
                case.validate_response(reply, checks=checks)
            except BaseExceptionGroup as found:
                failures.setdefault(operation.label, found)

        send()

    with FakeProvider() as provider:
        fill(project_store, provider)
        server = child(mishaps.confined_to, [provider.url], children.serve)
        with server.client() as http:
            description = with_known_columns(http.get("/api/openapi.json").json())
        for operation in schemathesis.openapi.from_dict(description).get_all_operations():
            if operation.ok().label not in SAVE_A_URL:
                try_out(operation.ok(), str(http.base_url))
        assert server.ctrl_c() == 0

    print(statuses, *(found.message for found in failures.values()), server.log, sep="\n")
    assert not failures
    assert "Traceback" not in server.log
    assert "tried to reach" not in server.log
    assert statuses[200] > statuses.total() / 10
