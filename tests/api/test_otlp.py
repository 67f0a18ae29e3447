import gzip
import json
import random
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from closecall.api import otlp
from closecall.api.app import create_api
from closecall.model.limits import MAX_OTLP_VALUES, MAX_SPANS
from closecall.model.results import TraceFilter
from closecall.store.data.traces import get_traces, trace_keys
from closecall.store.engine.sql import reads, writes
from support.seeding import seed
from support.trace_examples import (
    ANSWER,
    GEN_AI_SPANS,
    GEN_AI_TOOL,
    QUESTION,
    TRACE_ID,
    envelope,
    gen_ai_call,
    traces_in,
)

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def api(store):
    app = create_api()
    app.state.store = store
    return TestClient(app)


def stored(store):
    return get_traces(store, trace_keys(store, TraceFilter(), with_text=False))


def send(api, *spans, **headers):
    reply = api.post("/v1/traces", json=envelope(*spans), headers=headers)
    assert reply.status_code == 200, reply.text
    return reply.json()


@reads
def incomplete(sql):
    return sql.value("SELECT count(*) FROM incomplete_traces")


@writes
def wait(sql, seconds):
    sql.run("UPDATE spans SET received_at = received_at - to_seconds($seconds)", seconds=seconds)


def test_the_real_exporter(serve, project_store):
    server = serve(CLOSECALL_API_KEY="planted-key-0123456789")
    headers = {"Authorization": "Bearer planted-key-0123456789", "X-Closecall-Dataset": "live"}
    exporter = OTLPSpanExporter(
        f"{server.url}/v1/traces", headers=headers, compression=Compression.Gzip, timeout=90
    )
    provider = TracerProvider(resource=Resource({"service.name": "lockers"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("agent") as root:
        tracer.start_span("chat", attributes=gen_ai_call(1)).end()
        late = tracer.start_span("execute_tool locker", attributes=GEN_AI_TOOL)
        tracer.start_span("chat", attributes=gen_ai_call(3)).end()
    late.set_status(StatusCode.ERROR, "jammed")
    late.end()
    provider.shutdown()

    [trace] = stored(project_store)
    assert (trace.id, trace.dataset) == (f"{root.get_span_context().trace_id:032x}", "live")
    assert (trace.input, trace.output, trace.metadata["service"]) == (QUESTION, ANSWER, "lockers")
    assert [message.role for message in trace.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert trace.messages[3].is_error


def test_any_order_with_repeats_gives_the_files_trace(api, store):
    [expected] = traces_in([envelope(*GEN_AI_SPANS)])
    shuffled = [(span, f"d{n}") for n in range(3) for span in GEN_AI_SPANS * 2]
    random.Random(1).shuffle(shuffled)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda job: send(api, job[0], **{"X-Closecall-Dataset": job[1]}), shuffled))
    assert replies == [{}] * len(shuffled)
    traces = [trace.model_dump(exclude={"key", "dataset"}) for trace in stored(store)]
    assert traces == [expected.model_dump(exclude={"dataset"})] * 3


def test_a_trace_is_complete_once_it_has_a_root_and_is_quiet(api, store):
    root, *children = GEN_AI_SPANS
    send(api, *children)
    wait(store, 300)
    assert incomplete(store) == 1
    send(api, root)
    assert incomplete(store) == 1
    wait(store, 11)
    send(api, root)
    assert incomplete(store) == 0


def test_the_wait_for_a_root_ends(api, store):
    send(api, GEN_AI_SPANS[1])
    wait(store, 601)
    assert incomplete(store) == 0


def test_a_trace_that_awaits_its_root_keeps_imported_results(api, store, closecall):
    seed(store, results=[{"trace_id": TRACE_ID, "choice": "lockers"}])
    send(api, GEN_AI_SPANS[1])
    send(api, *GEN_AI_SPANS[2:], GEN_AI_SPANS[0])
    assert [trace.output for trace in stored(store)] == [ANSWER]
    assert [row["trace_id"] for row in closecall("results", "--format", "jsonl").rows] == [TRACE_ID]


def test_an_imported_trace_is_not_overwritten(api, store):
    seed(store, [{"id": TRACE_ID, "input": "Whole"}])
    assert send(api, GEN_AI_SPANS[1])["partialSuccess"]["rejectedSpans"] == "1"
    assert stored(store)[0].input == "Whole"


def test_a_bad_span_does_not_cost_the_others(api, store):
    reply = send(api, {"name": "no ids"}, 7, *GEN_AI_SPANS)
    assert reply["partialSuccess"] == {
        "rejectedSpans": "2",
        "errorMessage": "a span needs both a traceId and a spanId",
    }
    assert stored(store)[0].output == ANSWER


def test_requests_that_cannot_be_read(api, store, monkeypatch):
    monkeypatch.setattr(otlp, "MAX_REQUEST_BYTES", 10_000)
    packed = JSON | {"Content-Encoding": "gzip"}
    deflated = JSON | {"Content-Encoding": "deflate"}
    whole = gzip.compress(json.dumps(envelope(*GEN_AI_SPANS)).encode())
    for body, headers, status in [
        (b"{}", JSON, 200),
        (b"", {"Content-Type": "application/x-protobuf"}, 200),
        (b"{", JSON, 400),
        (b"[" * 9_000, JSON, 400),
        (b'{"traces": []}', JSON, 400),
        (b"\xff\xff", {"Content-Type": "application/x-protobuf"}, 400),
        (whole[:-20], packed, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        (b"{}", JSON | {"Content-Encoding": "br"}, 415),
        (gzip.compress(b" " * 10_001), packed, 413),
        (zlib.compress(b"{}"), deflated, 200),
        (zlib.compress(b"{}")[:-3], deflated, 400),
        (zlib.compress(b" " * 10_001), deflated, 413),
        (b"{}", JSON | {"X-Closecall-Dataset": "x" * 201}, 422),
    ]:
        reply = api.post("/v1/traces", content=body, headers=headers)
        assert reply.status_code == status, body[:20]
        if status != 200:
            is_binary = "protobuf" in headers["Content-Type"]
            said = Status.FromString(reply.content) if is_binary else Status(**reply.json())
            assert said.code and said.message and is_binary == ("protobuf" in reply.headers["content-type"])
    assert stored(store) == []
    assert api.post("/v1/traces", content=whole, headers=packed).status_code == 200


def test_a_request_with_too_much_to_build_is_refused_unbuilt(api, store, monkeypatch):
    def status(body, media_type="application/json"):
        headers = {"Content-Type": media_type, "Content-Encoding": "gzip"}
        reply = api.post("/v1/traces", content=gzip.compress(body, 1), headers=headers)
        assert reply.status_code != 413 or b"Send fewer spans" in reply.content
        return reply.status_code

    def of_spans(spans, **batch):
        return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}], **batch}]}).encode()

    assert status(of_spans([{}] * MAX_SPANS)) == 200
    assert status(of_spans([{}] * (MAX_SPANS + 1))) == 413
    assert status(of_spans([{}] * 200, resource={"attributes": {"copied": "x" * 2**20}})) == 413
    assert status(b"\x0a\x05\x12\xff", "application/x-protobuf") == 400

    monkeypatch.setattr(otlp.requests, "decoded", None)
    monkeypatch.setattr(otlp, "ExportTraceServiceRequest", None)
    many = [{}] * MAX_OTLP_VALUES
    assert status(of_spans([{"events": many}])) == 413
    assert status(of_spans([{"attributes": {"gen_ai.input.messages": json.dumps(many)}}])) == 413
    monkeypatch.setattr(otlp, "MAX_OTLP_VALUES", 1000)
    for spans in ([{}] * 1000, [{"kind": 1}] * 1000, [{"links": [{"flags": 0x01010101}] * 1000}]):
        request = TracesData(resource_spans=[{"scope_spans": [{"spans": spans}]}])
        assert status(request.SerializeToString(), "application/x-protobuf") == 413
    assert stored(store) == []
