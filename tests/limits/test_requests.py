"""Requests past each limit, and values that no generator makes, sent to a server with capped memory."""

import copy
import gzip
import json
import resource

import pytest
from playwright.sync_api import expect

from closecall.model import limits
from support import children
from support.seeding import seed

MB = 2**20
JSON = {"Content-Type": "application/json"}
SPAN = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat", "startTimeUnixNano": "1"}
SPAN["attributes"] = [{"key": "input.value", "value": {"stringValue": "Hello"}}]
JUDGE = {"taxonomy_source": "inline", "labels": [{"name": "x", "definition": "X"}]}
VALID = [
    ("/api/traces", {"dataset": "d", "mapping": {"id": "id"}, "traces": [{"id": "1", "metadata": {"a": 1}}]}),
    (
        "/api/results",
        {"classifier": "k", "question": "k", "results": [{"id": "1", "choice": "a", "cost": 1}]},
    ),
    ("/api/reviews", {"reviews": [{"trace_id": "1", "question": "jev", "reviewer": "r", "label": "a"}]}),
    (
        "/api/reviews/queue",
        {"reviewer": "r", "queue": {"kind": "filtered", "classifier": "jev", "dataset": "default"}},
    ),
    (
        "/api/classifiers",
        {"key": "new", "prompt": "Which?", "options": {"x": "X", "y": None}, "timeoutMs": 9},
    ),
    ("/api/judges", {"name": "Tone", "scope": "trace", "definition": JUDGE}),
    ("/api/runs", {"classifiers": ["jev"], "traces": {"dataset": "default", "search": "a"}, "limit": 1}),
    ("/api/calibrate", {"classifier": "jev", "max_error": 0.05, "dataset": "default"}),
    ("/api/taxonomy", {"name": "slow", "definition": "Too slow."}),
    ("/api/taxonomy/merge", {"source": "slow", "target": "tool_failure"}),
    ("/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": [SPAN]}]}]}),
]
# As JSON text: half of a character, a zero byte, numbers out of range, and nesting that Python can still read.
AWKWARD = ['"\\ud800"', '"a\\u0000"', "NaN", "9" * 400, "[" * 600 + "]" * 600]


@pytest.fixture
def http(child, project_store):
    seed(project_store, [{"id": "1", "input": "Hello"}], [{"trace_id": "1", "choice": "a"}])
    server = child(children.limited, {resource.RLIMIT_DATA: 1024 * MB}, children.serve)
    with server.client() as client:
        yield client
        assert client.get("/api/classifiers").status_code == 200
    assert "Traceback" not in server.log


def test_requests_past_a_limit_are_refused_clearly(http):
    def refusal(path, content, status, **headers):
        reply = http.post(path, content=content, headers=JSON | headers)
        assert (reply.status_code, len(reply.text) < 3000) == (status, True), reply.text[:500]
        return (reply.json() if path == "/v1/traces" else reply.json()["error"])["message"]

    for path in ("/api/traces", "/v1/traces"):
        undeclared = (b" " * MB for _ in range(limits.MAX_REQUEST_BYTES // MB + 1))
        assert "over 50 MiB" in refusal(path, undeclared, 413)
    bomb = gzip.compress(b" " * MB) * 10_000
    assert "over 50 MiB, unpacked" in refusal("/v1/traces", bomb, 413, **{"Content-Encoding": "gzip"})
    assert "over 100 levels" in refusal("/api/traces", "[" * 100_000 + "]" * 100_000, 400)
    assert "dictionary" in refusal("/api/traces", json.dumps([0] * 2_000_000), 422)
    long = [{"id": "2", "messages": [{"role": "user", "content": "Hi"}] * (limits.MAX_MESSAGES + 1)}]
    assert "10,000 messages" in refusal("/api/traces", json.dumps(long), 422)
    label = "a" * (limits.MAX_LABEL_LENGTH + 1)
    for path, body in (
        ("/api/results", [{"trace_id": "1", "choice": label}]),
        ("/api/labels", [{"trace_id": "1", "label": label}]),
        (
            "/api/reviews",
            {"reviews": [{"trace_id": "1", "question": "jev", "reviewer": "r", "label": label}]},
        ),
        ("/api/classifiers", {"key": "new", "prompt": "Which?", "options": {label: None, "b": None}}),
        ("/api/taxonomy", {"name": label, "definition": "Too long."}),
    ):
        assert "500 characters" in refusal(path, json.dumps(body), 422), path


def with_each_value_marked(body):
    """Copies of the body, each with "?" in place of another of its plain values."""
    for key, value in body.items() if isinstance(body, dict) else enumerate(body):
        for marked in with_each_value_marked(value) if isinstance(value, dict | list) else ["?"]:
            changed = copy.copy(body)
            changed[key] = marked
            yield changed


def test_awkward_values_never_get_a_500(http):
    failed = []
    for path, body in VALID:
        for marked in map(json.dumps, with_each_value_marked(body)):
            for content in (marked.replace('"?"', value) for value in AWKWARD):
                if (
                    http.post(path, content=content, headers=JSON | {"Connection": "close"}).status_code
                    >= 500
                ):
                    failed.append((path, content[:200]))
    assert failed == []


def test_an_upload_past_the_limit_is_refused(http, page, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_UPLOAD_BYTES + 1)
    page.goto(f"{http.base_url}/data")
    page.locator("input[type=file]").set_input_files(tmp_path / "huge.csv")
    expect(page.get_by_role("alert")).to_contain_text("500.0MB or smaller")
