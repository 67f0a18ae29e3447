"""Traces sent to a real Phoenix reach the review queue, and their labels show up there. Run `make test-phoenix`."""

import os
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from closecall.model.review import NewReview
from closecall.workflows.review.dealing import save_reviews
from support.serving import wait_for

pytestmark = [pytest.mark.phoenix, pytest.mark.timeout(900)]

# Phoenix's gRPC collector listens on every interface whatever PHOENIX_HOST says, and has no switch.
WITHOUT_GRPC = """
from unittest.mock import AsyncMock
from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main

GrpcServer.__aenter__ = AsyncMock()
main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.fixture
def phoenix(tmp_path):
    port = free_port()
    settings = {"HOST": "127.0.0.1", "PORT": port, "WORKING_DIR": str(tmp_path)}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    environment = os.environ | {f"PHOENIX_{name}": value for name, value in settings.items()}
    with (
        subprocess.Popen(
            [os.environ["REAL_PHOENIX"], "-c", WITHOUT_GRPC, "serve"], env=environment
        ) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):

        def is_up():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return http.get("/healthz").is_success

        try:
            wait_for(is_up, "Phoenix", patience=400)
            yield http
        finally:
            server.terminate()


def send_traces(url, count):
    """Returns each one's trace id and root span id."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource({"openinference.project.name": "help desk"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    start, ids, kind = provider.get_tracer("test").start_as_current_span, [], "openinference.span.kind"
    for number in range(count):
        asked = f"Where is bag {number}?"
        call = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": asked}
        call |= {
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": "In Oslo.",
        }
        with start("agent", attributes={kind: "AGENT", "input.value": asked}) as root:
            with start("chat", attributes={kind: "LLM"} | call):
                pass
            with start("route", attributes={kind: "DECISION", "output.value": '{"choice": "bags"}'}):
                pass
        ids.append((f"{root.context.trace_id:032x}", f"{root.context.span_id:016x}"))
    provider.shutdown()
    return ids


def test_there_and_back(phoenix, closecall, store, db, tmp_path):
    import closecall as package

    url, project = str(phoenix.base_url), "/v1/projects/help desk"
    ids = send_traces(url, 400)  # More than a page of spans.

    def has_all(kind):
        reply = phoenix.get(f"{project}/spans", params={"span_kind": kind, "limit": 1000})
        return reply.is_success and len(reply.json()["data"]) == len(ids)

    wait_for(lambda: all(map(has_all, ("AGENT", "LLM", "DECISION"))), "the spans")
    said = [
        {
            "span_id": ids[0][1],
            "name": "topic",
            "annotator_kind": "LLM",
            "result": {"label": "bags", "score": 1},
        },
        {"span_id": ids[1][1], "name": "tone", "annotator_kind": "CODE", "result": {"score": 0.25}},
    ]
    phoenix.post("/v1/span_annotations?sync=true", json={"data": said}).raise_for_status()

    def pull():
        report = closecall("pull", "prod", "--json").json
        return report["traces"], report["results"], report["labels"]

    closecall("link", "prod", "--to", "phoenix", "--url", url, "--project", "help desk")
    assert pull() == (400, 2, 0)
    assert set(package.open(db).traces().output) == {"In Oslo."}
    later = {"trace_id": ids[0][0], "name": "topic", "annotator_kind": "HUMAN", "result": {"label": "seats"}}
    phoenix.post("/v1/trace_annotations?sync=true", json={"data": [later]}).raise_for_status()
    assert pull() == (0, 0, 1)

    (tmp_path / "desk.csv").write_text(
        "id,pred,confidence\n" + "".join(f"{one},bags,0.4\n" for one, _ in ids)
    )
    closecall("import", tmp_path / "desk.csv")
    assert (
        len(closecall("results", "desk", "--low-confidence", "--format", "jsonl", "--limit", "400").rows)
        == 400
    )
    for label, answers in (("seats", 400), ("meals", 0)):
        save_reviews(
            store,
            [NewReview(trace_id=ids[2][0], question="desk", reviewer="qa", label=label, new_label=True)],
        )
        pushed = closecall("push", "prod", "desk", "--json").json
        assert (pushed["results"], pushed["labels"]) == (answers, 1)
    there = phoenix.get(f"{project}/trace_annotations", params={"trace_ids": ids[2][0]}).json()["data"]
    assert sorted((one["name"], one["annotator_kind"], one["result"]["label"]) for one in there) == [
        ("desk", "LLM", "bags"),
        ("desk_review", "HUMAN", "meals"),
    ]
    assert pull() == (0, 0, 0)
    closecall("link", "prod", "--project", "missing")
    assert "Check the URL and the project" in closecall("pull", "prod", code=2).err
