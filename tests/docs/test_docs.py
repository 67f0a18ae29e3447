"""Follows each page of the manual as a reader would, with every connection and webhook on loopback."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import chain, pairwise
from pathlib import Path

import pytest
from typer.main import get_command

from closecall.cli.main import app
from closecall.store.engine.project import ProjectStore
from closecall.store.monitoring.alerts import list_alerts
from support.fake_provider import FakeProvider
from support.fake_webhook import fake_webhook
from support.serving import Server

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]
# Installing has tests of its own, and the rest would download a model or start PyTorch.
NOT_RUN = ("make", "source", "hf", "python", "/tmp/bart/bin/python", ".venv/bin/python")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def commands(page):
    """Each command as its words, with the start of its output if the page shows any."""
    for block in blocks(page, "sh", "console"):
        if block.startswith("$ "):
            line, _, output = block.partition("\n")
            yield shlex.split(line[2:]), output
        else:
            # A line ends a command unless it is continued or inside quotes.
            for line in re.findall(r"^[^#\n](?:'[^']*'|\\\n|[^\n'#])*", block, re.MULTILINE):
                yield shlex.split(line.replace("\\\n", "")), ""


@pytest.fixture
def follow(closecall, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data/suites", "data/suites")
    Path("routed.yaml").write_text(blocks("docs/classifiers.md", "yaml")[0])
    Path("results.csv").write_text(blocks("docs/walk-through.md", "csv")[0])

    def run(words, expected):
        program, *arguments = words
        if program == "export":
            monkeypatch.setenv(*arguments[0].split("=", 1))
        elif program == "curl":
            local = [word.replace("http://127.0.0.1:8501", servers[0].url) for word in words]
            subprocess.run([*local, "--silent", "--fail", "--noproxy", "*"], check=True, capture_output=True)
        elif program == "closecall" and arguments[0] in ("serve", "demo"):
            start(*arguments)
        elif program not in NOT_RUN:
            assert program == "closecall"
            run_closecall(arguments, expected)

    def run_closecall(arguments, expected):
        if arguments[0] == "connect":
            ours = {"--url": provider.url, "--key-env": "FAKE_KEY", "--model": "jev-1.13.0"}
            arguments = [ours.pop(before, word) for before, word in pairwise(["", *arguments])]
            arguments += chain(*ours.items())
        if arguments[0] == "run":
            arguments += ["--yes"]
        if arguments[-1] == "ID":
            arguments[-1] = list_alerts(ProjectStore(db))[0].id
        if ">" in arguments:
            Path(arguments[-1]).write_bytes(closecall(*arguments[:-2]).raw)
            return
        code = 1 if "--from" in arguments else 0  # A second training has nothing left to learn.
        assert closecall(*arguments, code=code).out.startswith(expected.strip())

    def start(command, *flags):
        path = Path(os.environ["CLOSECALL_DB"]).absolute()
        servers.append(stack.enter_context(Server(path, *flags, command=command)))

    def follow_page(page, serving=False):
        if serving:
            start("serve")
        found = list(commands(page))
        assert found
        for words, expected in found:
            run(words, expected)

    servers = []
    with ExitStack() as stack:
        provider, hook = stack.enter_context(FakeProvider()), stack.enter_context(fake_webhook())
        for name, value in (provider.env | {"FAKE_KEY": provider.key, "SLACK_WEBHOOK": hook.url}).items():
            monkeypatch.setenv(name, value)
        yield follow_page


def add_answers(closecall, key, count=60):
    now = datetime.now(UTC).isoformat()
    texts = {"baggage": "My suitcase {} never arrived", "seating": "Move me to window seat {}"}
    rows = [
        f"{label}{n},{now},{text.format(n)},{label},0.9"
        for n in range(count)
        for label, text in texts.items()
    ]
    Path("answers.csv").write_text("\n".join(["id,timestamp,text,choice,confidence", *rows]))
    closecall("import", "answers.csv", "--classifier", key)


def test_the_readme(follow, closecall):
    follow("README.md")
    assert closecall("compare", "jev", "jev_builtin", "--json").json["paired"] == 2


def test_the_walk_through(follow):
    follow("docs/walk-through.md")
    assert Path("verdict.html").exists() and Path("junit.xml").exists()


def test_writing_classifiers(follow, closecall):
    follow("docs/classifiers.md")
    assert "seating" not in closecall("classifiers", "routed").out


def test_running_classifiers(follow, closecall):
    add_answers(closecall, "jev", 3)
    follow("docs/running-classifiers.md")
    assert closecall("report", "routed", "--json").json["results"] == 6


def test_browsing_results(follow, closecall):
    add_answers(closecall, "jev", 3)
    follow("docs/results.md")
    assert closecall("import", "results.csv", "traces.jsonl", "--json").json["duplicates"] == 12


def test_reviewing(follow, closecall):
    add_answers(closecall, "routed", 110)
    Path("gold.csv").write_text("id,gold\nbaggage0,seating\n")
    closecall("import", "gold.csv", "--question", "routed")
    follow("docs/reviewing.md")
    assert "baggage0" in Path("labels.csv").read_text()


def test_running_it_as_a_service(follow, closecall):
    add_answers(closecall, "jev", 3)
    follow("docs/service.md")


def test_samples(follow, closecall):
    add_answers(closecall, "routed", 110)
    follow("docs/samples.md")
    assert len(Path("sheet.csv").read_text().splitlines()) == 51


def test_monitoring(follow, closecall, project_store):
    add_answers(closecall, "topic")
    follow("docs/monitoring.md")
    assert len(list_alerts(project_store)) == 1  # Two were added, and one removed.


def test_running_it_for_a_team(follow, closecall):
    add_answers(closecall, "jev", 3)
    follow("docs/team.md")
    assert closecall("report", "jev", "--json", "--db", "restored.duckdb").json["results"] == 6


def test_the_api(follow, closecall):
    follow("docs/api.md", serving=True)
    assert closecall("results", "desk", "--format", "jsonl").rows[0]["choice"] == "baggage"
    names = {}
    exec(blocks("docs/api.md", "python")[0], names)
    assert (len(names["unsure"]), names["floor"]) == (1, None)


def test_suites(follow, tmp_path):
    Path("suite.yaml").write_text(blocks("docs/suites.md", "yaml")[0])
    Path("agent.py").write_text("print('Yes, the baggage desk will look for it.')")
    follow("docs/suites.md")
    names = {"my_agent": lambda prompt: "The baggage desk will look for it."}
    exec(blocks("docs/suites.md", "python")[0], names)
    names["test_the_agent"](tmp_path)


def test_the_built_in_classifier(follow, closecall):
    # The names mislead, so that training has something to learn.
    texts = {
        "red": "My suitcase {} never arrived",
        "blue": "Move me to window seat {}",
        "green": "A vegan meal for {}",
    }
    rows = [
        f"{label}{n},{text.format(n)},{label},0.9,{label}" for n in range(20) for label, text in texts.items()
    ]
    Path("answers.csv").write_text("\n".join(["id,text,choice,confidence,gold", *rows]))
    Path("labels.txt").write_text("\n".join(texts))
    closecall("import", "answers.csv", "--classifier", "jev")
    follow("docs/built-in-classifier.md")
    assert closecall("report", "jev_builtin", "--json").json["accuracy"] == 1


def test_calibration(follow, closecall, shared_data):
    file = shared_data / "jev-clinc150/decisions.csv"
    closecall("import", file, "--classifier", "jev", "--map", "confidence=jev_confidence")
    follow("docs/calibration.md")


def test_comparing(follow, closecall, shared_data):
    closecall("import", shared_data / "jev-vs-llms-clinc150/results_b1.jsonl")
    follow("docs/comparing.md")


def test_true_rates(follow, closecall, shared_data):
    closecall("import", shared_data / "jev-tickets/jev_synth.jsonl", "--classifier", "tickets")
    follow("docs/rates.md")


def test_production(follow, closecall, shared_data):
    closecall("import", *(shared_data / "jev-vs-llms-clinc150").glob("*.jsonl"))
    follow("docs/production.md")
    Path("cascade.yaml").write_text(blocks("docs/production.md", "yaml")[0])
    closecall("add", "cascade.yaml")
    assert closecall("run", "routed_cheaply", "--json").json["answered"] == 200
    closecall("add", "routed.yaml", "--db", "evals.duckdb")
    names = {}
    exec(blocks("docs/production.md", "python")[0], names)
    assert names["decision"].choice == "baggage"


def test_the_application_gets_the_persons_answer(follow, closecall, monkeypatch):
    closecall("add", "routed.yaml", "--db", "evals.duckdb")
    desks = {"ticket-1": "seating", "ticket-2": "baggage"}

    def review_the_oldest(_seconds):
        waiting = closecall("queue", "routed", "--json", "--db", "evals.duckdb").json["traces"][0]["trace_id"]
        flags = [
            "--question",
            "routed",
            "--reviewer",
            "ana",
            "--label",
            desks[waiting],
            "--db",
            "evals.duckdb",
        ]
        closecall("review", waiting, *flags)

    (application,) = [text for text in blocks("docs/production.md", "python") if "tickets" in text]
    names = {"wait": review_the_oldest}
    exec(application.replace("time.sleep(", "wait("), names)
    assert names["desks"] == desks


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_every_command_is_documented():
    manual = "\n".join(page.read_text() for page in PAGES)
    assert [
        name for name in get_command(app).commands if not re.search(rf"(closecall |`){name}\b", manual)
    ] == []
