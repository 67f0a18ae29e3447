"""The tools' own clients accept what the fakes answer, and their types accept what we send."""

import httpx
import pytest
from pydantic import TypeAdapter

from support.fake_tools import PROJECT, PROJECT_ID, FakeLangfuse, FakeLangSmith, FakePhoenix, ago


@pytest.fixture
def filled(tool, closecall, tmp_path):
    tool.add_trace(1, ago(hours=2))
    tool.add_trace(2, ago(hours=3))
    tool.add_score(1, "topic", "bags", person="qa")
    closecall("pull", "prod")
    (tmp_path / "desk.csv").write_text(f"id,pred,confidence\n{tool.trace_id(1)},seats,0.9\n")
    closecall("import", tmp_path / "desk.csv")
    closecall("push", "prod", "desk")
    return tool


def sent(tool, path):
    return [body for route, body in tool.requests if route == path]


@pytest.mark.parametrize("tool", [FakeLangfuse], indirect=True)
def test_langfuse(filled):
    from langfuse.api import CreateScoreRequest, LangfuseAPI

    (body,) = sent(filled, "/api/public/scores")
    public, secret = filled.key.split(":")
    with httpx.Client(trust_env=False) as http:
        api = LangfuseAPI(base_url=filled.url, username=public, password=secret, httpx_client=http)
        first = api.observations.get_many(fields="core,io")
        assert len(api.observations.get_many(fields="core,io", cursor=first.meta.cursor).data) == 3
        scores = api.scores.get_many(fields="details,subject,annotation").data
        assert {(one.value, one.author_user_id, one.subject.kind) for one in scores} == {
            ("bags", "qa", "observation"),
            ("seats", None, "trace"),
        }
        ours = body[0] | {"trace_id": body[0]["traceId"], "data_type": body[0]["dataType"]}
        api.scores.create(
            request=[CreateScoreRequest(**{k: ours[k] for k in ours.keys() - {"traceId", "dataType"}})]
        )
    theirs = sent(filled, "/api/public/scores")[-1][0]
    assert theirs | {"timestamp": ""} == body[0] | {"timestamp": ""}


@pytest.mark.parametrize("tool", [FakePhoenix], indirect=True)
def test_phoenix(filled):
    from phoenix.client import Client
    from phoenix.client.__generated__ import v1

    with httpx.Client(base_url=filled.url, headers=dict([filled.auth]), trust_env=False) as http:
        client = Client(http_client=http)
        spans = client.spans.get_spans(project_identifier=PROJECT)
        (annotation,) = client.spans.get_span_annotations(spans=spans, project_identifier=PROJECT)
        assert (len(spans), annotation["result"]) == (4, {"label": "bags"})
        assert v1.Span.__annotations__.keys() >= spans[0].keys()
        assert v1.SpanAnnotation.__annotations__.keys() == annotation.keys()
        ours = {name: filled.scores[-1][name] for name in v1.TraceAnnotationData.__annotations__}
        client.traces.log_trace_annotations(trace_annotations=[ours], sync=True)
    assert filled.said() == [("desk", "seats"), ("topic", "bags")]


@pytest.mark.parametrize("tool", [FakeLangSmith], indirect=True)
def test_langsmith(filled):
    import asyncio
    from typing import get_args

    from langsmith import Client, schemas
    from langsmith.types import RunQueryV2Params, RunSelectField

    query = sent(filled, "/api/v2/runs/query")[-1]
    assert query.keys() <= RunQueryV2Params.__annotations__.keys()
    assert set(query["selects"]) <= set(get_args(RunSelectField))
    (body,) = [one for one in sent(filled, "/feedback") if "key" in one]
    assert body.keys() <= TypeAdapter(schemas.FeedbackCreate).validate_python(body).model_fields_set

    client = Client(api_url=filled.url, api_key=filled.key, auto_batch_tracing=False)
    assert str(client.read_project(project_name=PROJECT).id) == PROJECT_ID
    assert {one.value for one in client.list_feedback(session=PROJECT_ID)} == {"bags", "seats"}

    async def runs():
        return [run async for run in client.runs.query(project_ids=[PROJECT_ID], selects=query["selects"])]

    assert sorted(len(run.parent_run_ids) for run in asyncio.run(runs())) == [0, 0, 1, 1]
