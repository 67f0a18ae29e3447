"""Text and evaluations that arrive as log events, from OpenTelemetry's own OpenAI instrumentation."""

import json
import os
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from closecall.api.app import create_api
from closecall.model.results import ResultFilter, TraceFilter
from closecall.store.data.traces import get_traces, trace_keys
from closecall.store.results.stored import list_results
from support.reading import read
from support.trace_examples import TRACE_ID, envelope

AGENT = """
from openai import OpenAI
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

spans, logs = TracerProvider(), LoggerProvider()
spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=90)))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(timeout=90)))
OpenAIInstrumentor().instrument(tracer_provider=spans, logger_provider=logs)
call = {"id": "c1", "type": "function", "function": {"name": "locker", "arguments": "{}"}}
messages = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is locker 12 free?"},
    {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
    {"role": "assistant", "content": "One moment."},
    {"role": "user", "content": "Well?"},
]
OpenAI().chat.completions.create(model="chatty", messages=messages)
spans.shutdown()
logs.shutdown()
"""


def stored(store):
    return get_traces(store, trace_keys(store, TraceFilter(), with_text=False))


@pytest.fixture
def api(store):
    app = create_api()
    app.state.store = store
    return TestClient(app)


def test_the_real_instrumentation(serve, project_store, provider):
    server, provider.json_reply = serve(), "It is."
    for capture in ("event_only", "span_and_event"):
        environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": capture,
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "OPENAI_API_KEY": provider.key,
        }
        subprocess.run([sys.executable, "-c", AGENT], env=os.environ | environment, check=True)
    said = ["Be brief.", "Is locker 12 free?", "Looking.", "One moment.", "Well?", '"It is."']
    traces = stored(project_store)
    assert [[message.content for message in trace.messages] for trace in traces] == [said] * 2
    assert {trace.messages[2].tool_calls[0].name for trace in traces} == {"locker"}


def event(name, second, body=None, /, **attributes):
    wrapped = {
        key: {"stringValue" if isinstance(v, str) else "doubleValue": v} for key, v in attributes.items()
    }
    return {
        "traceId": TRACE_ID,
        "spanId": "b" * 16,
        "eventName": name,
        "timeUnixNano": str((1_790_000_000 + second) * 10**9),
        "body": {"stringValue": json.dumps(body)},
        "attributes": [{"key": f"gen_ai.evaluation.{key}", "value": value} for key, value in wrapped.items()],
    }


def logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records)}]}]}


ASKED = event("gen_ai.user.message", 0, {"content": "Hi"})
ANSWERED = event("gen_ai.choice", 1, {"index": 0, "message": {"role": "assistant", "content": "Hello"}})
GRADED = event("gen_ai.evaluation.result", 2, name="Tone", explanation="Warm", **{"score.value": 0.9})
SPAN = {"traceId": TRACE_ID, "spanId": "b" * 16, "name": "chat"}


def test_events_may_come_first_out_of_order_and_twice(api, store):
    for body in (logs(ANSWERED, {"body": {"stringValue": "Started"}}), logs(ASKED), logs(ASKED)):
        assert api.post("/v1/logs", json=body).json() == {}
    assert api.post("/v1/traces", json=envelope(SPAN)).json() == {}
    for _ in range(2):
        assert api.post("/v1/logs", json=logs(GRADED)).json() == {}
    (trace,) = stored(store)
    assert [(message.role, message.content) for message in trace.messages] == [
        ("user", "Hi"),
        ("assistant", "Hello"),
    ]
    (result,) = list_results(store, ResultFilter(), 10)
    assert (result.classifier, result.trace_id, result.score, result.reason) == (
        "tone",
        TRACE_ID,
        0.9,
        "Warm",
    )
    lost = api.post("/v1/logs", json=logs(ASKED | {"traceId": ""})).json()
    assert lost["partialSuccess"]["rejectedLogRecords"] == "1"
    assert api.post("/v1/logs", json=envelope(SPAN)).status_code == 400


def test_a_collectors_file_may_hold_both(tmp_path):
    found = read(tmp_path, [logs(ASKED, ANSWERED, GRADED), envelope(SPAN)])
    assert ([trace["output"] for trace in found.traces], found.column("score")) == (["Hello"], [0.9])


@pytest.mark.parametrize("media_type", ["application/json", "application/x-protobuf"])
def test_punctuation_in_text_does_not_count_against_a_batch(api, store, media_type):
    text = {"key": "gen_ai.prompt", "value": {"stringValue": "a, b, [c], d,\n" * 1_900}}
    spans = [{"traceId": f"{n:032x}", "spanId": "b" * 16, "attributes": [text]} for n in range(1, 513)]
    body = json.dumps(envelope(*spans)).encode()
    if "protobuf" in media_type:
        body = ParseDict(envelope(*spans), TracesData()).SerializeToString()
    assert len(body) > 13 * 10**6
    assert api.post("/v1/traces", content=body, headers={"Content-Type": media_type}).status_code == 200
    assert len(trace_keys(store, TraceFilter())) == 512
