"""Markup in anything that a user supplies is shown as typed, on every page, chart, report and export."""

import csv
import io
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from closecall.model.base import now
from closecall.model.definitions import Definition
from closecall.model.review import NewReview
from closecall.store.engine.project import ProjectStore
from closecall.workflows.classifiers.definitions import save_definitions
from closecall.workflows.review.dealing import save_reviews
from support.seeding import seed
from support.serving import settle, visit

# Each is short, since pages shorten long names and would cut the markup in half.
LABELS = [
    "![i](/planted)",
    "<img src=/planted>",
    "**planted** $x$",
    "<b>planted</b>",
    "=planted()\"';--",
    '<a href="/planted">',
    "`[l](/planted)",
]
IMAGE = LABELS[0]
TEXT = " ".join(LABELS[:4]) + " www.planted.example </script><script>window.planted = 1</script>"
RENDERED = """
    img[src*="planted"], a[href^="/planted"], a[href*="planted.example"], .katex,
    :is(b, strong, tspan[style*=bold]):text-is("planted")
"""


@pytest.fixture
def project(db, closecall):
    store = ProjectStore(db)
    call = {"role": "assistant", "tool_calls": [{"id": "1", "name": IMAGE, "arguments": TEXT}]}
    messages = [
        {"role": "user", "content": TEXT},
        call,
        {"role": "tool", "tool_call_id": "1", "content": TEXT},
    ]
    ids = [f"{IMAGE}{n}" for n in range(140)]
    traces = [
        {"id": id, "dataset": IMAGE, "input": TEXT, "messages": messages, "metadata": {IMAGE: LABELS[n % 3]}}
        | {"timestamp": now() - timedelta(hours=n)}
        for n, id in enumerate(ids)
    ]

    def answer(key, n, shift):
        choice, top = LABELS[(n + shift) % 7], 0.55 + n % 9 / 20
        shares = {choice: top, LABELS[(n + shift + 1) % 7]: 1 - top}
        row = {"classifier": key, "question": "first", "dataset": IMAGE, "trace_id": ids[n], "model": IMAGE}
        row |= {"choice": choice, "probabilities": shares, "confidence": top, "expected": IMAGE}
        return row | ({"reason": TEXT} if key == "second" else {})

    results = [
        answer(key, n, n % every == 0) for key, every in (("first", 70), ("second", 3)) for n in range(139)
    ]
    results.append(
        {
            "classifier": "first",
            "question": "first",
            "dataset": IMAGE,
            "trace_id": ids[139],
            "model": IMAGE,
            "error": TEXT,
        }
    )
    gold = [
        {"question": "first", "dataset": IMAGE, "trace_id": ids[n], "label": LABELS[n % 7]}
        for n in range(10, 130)
    ]
    seed(store, [{"id": "plain"}, *traces], results, gold)
    said = {"trace_id": ids[1], "dataset": IMAGE, "question": "first", "note": TEXT}
    save_reviews(store, [NewReview(**said, reviewer=label, label=label) for label in LABELS[:2]])
    save_definitions(
        store, [Definition(key="written", name=IMAGE, prompt=TEXT, options=dict.fromkeys(LABELS, TEXT))]
    )
    closecall("modes", "add", IMAGE, TEXT)
    closecall("connect", "local", "--url", "http://127.0.0.1:9", "--model", IMAGE)
    closecall("alerts", "add", "first", f"label_share={IMAGE}", "--above", "1%", "--window", "7d")
    closecall("alerts", "check", code=1)
    closecall("calibrate", "first", "--max-error", "20%", "--apply")


def check(page):
    assert not page.get_by_test_id("stException").all_inner_texts(), page.url
    assert page.locator(RENDERED).count() == 0, page.url
    assert page.evaluate("window.planted") is None
    # Else the page showed none of it, and proves nothing.
    expect(page.get_by_text("planted").first).to_be_attached(timeout=10_000)


VIEWS = [
    ("/", {"classifier": "first", "dataset": IMAGE}),
    ("/", {"classifier": "first", "figure": f"label_share={IMAGE}", "group": f"metadata.{IMAGE}"}),
    ("/results", {"classifier": "first", "labels": LABELS[:3], f"metadata.{IMAGE}": IMAGE, "search": IMAGE}),
    (
        "/results",
        {"classifier": "first", "outcomes": "error", "trace": f"{IMAGE}139", "trace_dataset": IMAGE},
    ),
    ("/results", {"classifier": "second", "trace": f"{IMAGE}1", "trace_dataset": IMAGE}),
    ("/review", {"classifier": "first", "queue": "disagreements"}),
    ("/review", {"classifier": "first", "queue": "conflicts"}),
    ("/review", {"classifier": "first", "queue": "history"}),
    ("/", {"classifier": "first", "tab": "by_field", "by": IMAGE}),
    *(
        ("/compare", {"classifier": "first", "other": "second", "tab": tab})
        for tab in ("disagreements", "side_by_side")
    ),
    ("/calibrate", {"classifier": "first", "dataset": IMAGE, "tab": "each_label", "accuracy": "true"}),
    ("/improve", {"classifier": "first", "tab": "common_mistakes"}),
    ("/classifiers", {}),
    ("/classifiers", {"tab": "failure_modes"}),
    *(
        ("/classifiers", {"classifier": "written", "tab": tab})
        for tab in ("definition", "run", "versions", "labels")
    ),
    ("/classifiers", {"classifier": IMAGE}),
    *(("/data", {"tab": tab}) for tab in ("imports", "datasets")),
    *(("/settings", {"tab": tab}) for tab in ("model_connections", "alerts")),
]


def test_pages_reports_and_exports(project, serve, page, closecall, tmp_path):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    server = serve()
    visit(page, server, "/review")
    page.get_by_role("textbox", name="Your name").fill(IMAGE)
    page.keyboard.press("Enter")
    for path, query in VIEWS:
        visit(page, server, f"{path}?{urlencode(query, doseq=True)}")
        check(page)

    upload = tmp_path / f"{LABELS[2]}.csv"
    with upload.open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["id", "text", "choice", "confidence", IMAGE],
                [IMAGE, TEXT, IMAGE, 1, TEXT],
                [TEXT, TEXT, IMAGE, IMAGE, ""],
            ]
        )
    visit(page, server, "/data")
    page.locator("input[type=file]").set_input_files(upload)
    expect(page.get_by_text("is not a")).to_be_attached()
    settle(page)
    check(page)

    for command in (["calibrate", "first"], ["compare", "first", "second"]):
        closecall(*command, "--html", tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator(".main-svg").first).to_be_visible()
        check(page)
    assert not [url for url in fetched if url.endswith("/planted")]

    for command in ("results", "labels"):
        cells = [
            cell for row in csv.reader(io.StringIO(closecall(command, "--format", "csv").out)) for cell in row
        ]
        assert "'=planted()\"';'--" in cells
        assert not [cell for cell in cells if cell.startswith("=")]
