"""A coding agent's door, through the official MCP client."""

import os
import sys

from mcp import StdioServerParameters

import closecall as package
from closecall.actions.registry import Caller
from closecall.mcp.tools import TOOLS
from support.agents import connected, over_http
from support.engine_helpers import DESK
from support.serving import wait_for
from support.worlds import World

KEY = "an-access-key-0123456789"


def test_over_stdio_it_only_reads_unless_told(db):
    package.open(db).add([DESK])
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "closecall", "mcp"], env=dict(os.environ)
    )
    with connected(command) as agent:
        assert all(tool.annotations.read_only_hint for tool in agent.tools.values())
        definition = agent("get_classifier", classifier="desk")
        assert "You may not" in agent("save_classifier", definition=definition | {"prompt": "Other"})
        assert "html" in agent("calibrate", classifier="desk", html="report.html")


def test_no_tool_takes_a_path_a_secret_or_a_word_on_labels():
    fields = {name for tool in TOOLS.values() for name in tool.arguments.model_fields}
    assert not fields & {
        "path",
        "html",
        "write",
        "key",
        "key_env",
        "webhook",
        "reviewer",
        "not_fitted",
        "random",
    }
    assert len(TOOLS) <= 18


def test_from_why_review_is_high_to_a_better_version_and_its_verdict(db, serve, provider):
    def decide(evidence, instructions, labels):
        if "suitcase" in evidence and "suitcase" not in instructions:
            return {"seating": 0.55, "baggage": 0.45}
        return "baggage" if "suitcase" in evidence else "seating"

    provider.decide = decide
    server, project = serve(CLOSECALL_API_KEY=KEY), package.open(db)
    texts = ["A window seat", "My suitcase is lost"]
    project.import_rows([{"id": f"t{n}", "input": f"{texts[n % 2]}, {n}"} for n in range(120)])
    project.connect("fake", url=provider.url, model="jev-1.13.0", key=provider.key)
    project.add([DESK])
    project.set_floor("desk", 0.8)
    project.run("desk")
    project.decide("desk", input=texts[1], trace_id="t121")

    def label(sample):
        while rows := project.next_to_label(sample, size=60).to_dict("records"):
            truth = {row["trace_id"]: ["seating", "baggage"]["suitcase" in row["input"]] for row in rows}
            shared = {"question": "desk", "reviewer": "qa", "sample": sample, "blind": True}
            project.save_reviews([shared | {"trace_id": name, "label": one} for name, one in truth.items()])

    project.add_user("bot", role="viewer")
    key = project.add_key("bot").key
    with over_http(server.url, key) as agent:
        assert "You may not" in agent("run", classifier="desk", max_cost=1)
    project.set_role("bot", "editor")
    with over_http(server.url, key) as agent:
        marks = {name: tool.annotations for name, tool in agent.tools.items()}
        assert marks["run"].open_world_hint and marks["apply_floor"].destructive_hint
        assert not marks["save_classifier"].read_only_hint
        assert agent("status") == {"attention": []}
        assert agent("list_classifiers")["classifiers"][0]["floor"] == 0.8
        assert agent("review_queue", classifier="desk")["traces"][0]["reason"] == "below_floor"
        assert agent("report", classifier="desk")["kept"] == 60
        unsure = agent("find_results", classifier="desk", low_confidence=True)
        assert len(unsure["results"]) == 20 and all("suitcase" in one["input"] for one in unsure["results"])
        more = agent("find_results", classifier="desk", low_confidence=True, cursor=unsure["next_cursor"])
        trace = agent("get_trace", trace_id=more["results"][0]["trace_id"])
        assert (trace["trace"]["id"], trace["answers"][0]["choice"]) == ("t41", "seating")

        definition = agent("get_classifier", classifier="desk")
        assert "apply_floor" in agent("save_classifier", definition=definition | {"minConfidence": 0.01})
        agent("save_classifier", definition=definition | {"prompt": "Which desk? A suitcase is baggage."})
        assert agent("estimate_run", classifier="desk@2")["traces"] == 121
        assert "max_cost" in agent("run", classifier="desk@2")
        run = agent("run", classifier="desk@2", max_cost=1)
        wait_for(lambda: agent("get_run", run_id=run["id"])["status"] == "finished", "the run")
        label(agent("start_sample", classifier="desk@2", against="desk@1")["id"])
        assert agent("compare", a="desk@1", b="desk@2")["verdict"].startswith(
            "desk@2 is better, by about 50.4"
        )
        label(agent("start_sample", classifier="desk@2", max_error="10%")["id"])
        assert agent("calibrate", classifier="desk", max_error="10%")["coverage"] == 1
        assert project.floor("desk").version == 1
        agent("apply_floor", classifier="desk@2", max_error="10%")
    assert (project.floor("desk").version, project.floor("desk").status) == (2, "proven")
    assert project.floor("desk").applied_by == "bot"


def test_it_can_learn_corrections(store):
    World(store).add(400, gold=True, rival=0.2)
    assert TOOLS["improve"].call(Caller(store), {"classifier": "jev"})["classifier"] == "jev_learned@1"


def test_a_server_without_a_key_only_lets_it_read(serve):
    with over_http(serve().url) as agent:
        assert "status" in agent.tools and "run" not in agent.tools
