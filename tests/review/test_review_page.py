"""The Review page in a real browser, against a real server."""

import threading
from contextlib import contextmanager
from itertools import count

import pytest
from playwright.sync_api import expect

from closecall.store.engine.project import ProjectStore
from closecall.workflows.data.export import each_label
from support.seeding import seed
from support.serving import Server, settle, visit, wait_for, watched_page

LABELS = ["bags", "meals", "seats"]
TEXT = "$5 or $10 <rules> ![x](http://127.0.0.1:9/x.png)\n**next line**"

# Runs before the page's own listener, and so sees what the reviewer saw.
WATCH_KEYS = """
window.seen = []
addEventListener("keydown", event => {
    const id = window.traceId
    if (id?.checkVisibility()) seen.push([id.textContent, event.key])
}, true)
"""

# Playwright's own routes miss the request that a page sends as it closes.
BREAK_SAVES = """
const realFetch = fetch
window.fetch = (url, options) =>
    url === "/api/reviews" && !localStorage.mended ? Promise.reject(new TypeError()) : realFetch(url, options)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for all of these tests. Each has a classifier, and so a question, of its own."""
    store = ProjectStore(tmp_path_factory.mktemp("review") / "site.duckdb")
    seed(
        store,
        traces=[{"id": f"t{n:03}", "input": TEXT} for n in range(120)],
        results=[
            {"classifier": key, "trace_id": f"t{n:03}", "choice": "seats", "confidence": n / 200}
            | {"probabilities": {"bags": 0.2, "meals": 0.2, "seats": 0.6}}
            for key, size in {"fast": 120, "faulty": 10, "sampled": 3}.items()
            for n in range(size)
        ],
    )
    seed(
        store,
        results=[
            {"classifier": "codes", "trace_id": f"t{n:03}", "choice": label, "confidence": n / 100}
            for n, label in enumerate(["bags", "meals", "seats", "404_error"] * 2)
        ]
        + [
            {
                "classifier": "sure",
                "kind": "noul",
                "trace_id": "t000",
                "choice": "true",
                "probabilities": {"true": 0.55, "false": 0.45},
            }
        ],
    )
    call = {"id": "c", "name": "find", "arguments": '{"n":12345678901234567890,"note":"a, {b}","all":[]}'}
    exchange = [
        {"role": "user", "content": "And?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "No such bag", "is_error": True},
        {"role": "assistant", "content": "A line.\n" * 9},
    ]
    seed(
        store,
        traces=[{"id": "long", "messages": exchange * 15}],
        results=[
            {"classifier": "long", "trace_id": "long", "choice": "bags", "confidence": 0.1}
            | {"turns_omitted": 12, "turns_cut": 1}
        ],
    )
    with Server(store.path) as server:
        server.store = store
        yield server


def stored(site, question):
    return {given.trace_id: given.label for given in each_label(site.store, question)}


def start(page, site, query, reviewer="Ada"):
    visit(page, site, f"/review?{query}")
    page.get_by_label("Your name").fill(reviewer)
    page.keyboard.press("Enter")
    expect(page.locator("#trace-id")).to_be_visible()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@contextmanager
def kept_busy(site):
    """Imports one batch of traces after another."""
    stop = threading.Event()

    def import_traces():
        for batch in count():
            seed(site.store, traces=[{"id": f"{batch}-{n}", "input": TEXT} for n in range(500)])
            if stop.is_set():
                return

    importer = threading.Thread(target=import_traces)
    importer.start()
    try:
        yield
    finally:
        stop.set()
        importer.join()


def test_a_hundred_quick_presses_land_on_the_traces_that_were_on_screen(site, page):
    page.add_init_script(WATCH_KEYS)
    start(page, site, "classifier=fast")
    assert page.locator(".turn .text").inner_text() == TEXT
    page.locator("#trace-id").evaluate("node => { window.traceId = node }")
    keys = "1321223"
    with kept_busy(site):
        # A starved machine may run out of traces for a moment. Presses must then label nothing.
        while missing := 100 - page.evaluate("seen.length"):
            page.keyboard.type((keys * 15)[:missing], delay=50)
        expect(page.locator("#save-state")).to_have_text("All saved")
    seen = {trace: LABELS[int(key) - 1] for trace, key in page.evaluate("seen")}
    assert len(seen) == 100
    assert stored(site, "fast") == seen


def test_a_name_that_starts_with_a_digit_labels_one_trace(site, page):
    start(page, site, "classifier=codes")
    page.keyboard.type("404_error\n\n")
    page.keyboard.type("321_new")
    press(page, "ArrowDown", "Enter")
    page.keyboard.type("212")
    press(page, "ArrowDown", "Enter")
    expect(page.locator("#save-state")).to_have_text("All saved")
    standing = {one.trace_id: one.label for one in each_label(site.store, "codes") if one.stands}
    assert standing == {"t000": "404_error", "t001": "321_new", "t002": "212"}


def test_on_a_phone_the_labels_are_on_the_first_screen_and_no_means_false(site, page):
    page.set_viewport_size({"width": 390, "height": 664})
    start(page, site, "classifier=sure")
    for part in (
        page.locator(".turn .text"),
        page.get_by_role("option", name="false"),
        page.locator("#skip"),
    ):
        expect(part).to_be_in_viewport(ratio=1)
    page.keyboard.type("no\n")
    wait_for(lambda: stored(site, "sure") == {"t000": "false"})
    review = {"trace_id": "t001", "question": "sure", "label": "No", "reviewer": "Ben", "new_label": True}
    assert site.http.post("/api/reviews", json={"reviews": [review]}).json()["saved"] == 1
    assert stored(site, "sure") == {"t000": "false", "t001": "false"}


def test_a_long_conversation_can_be_skimmed_and_says_what_the_model_missed(site, page):
    start(page, site, "classifier=long")
    expect(page.locator("#trace-facts")).to_have_text("60 messages · 15 tool calls, 15 failed")
    expect(page.locator("#context")).to_contain_text("12 turns left out, 1 turn cut short")
    page.get_by_text("No such bag").first.click()
    expect(page.locator(".tool pre")).to_have_count(2)
    arguments = '{\n  "n": 12345678901234567890,\n  "note": "a, {b}",\n  "all": []\n}'
    assert page.locator(".tool pre").all_inner_texts() == [arguments, "No such bag"]

    reply = page.locator(".turn.assistant").first
    whole = reply.bounding_box()["height"]
    page.get_by_role("button", name="Shorten replies").click()
    assert reply.bounding_box()["height"] < whole / 4
    press(page, "Enter")
    assert wait_for(lambda: stored(site, "long")) == {"long": "bags"}


def test_a_failed_save_is_shown_and_outlives_a_reload(site, page):
    page.add_init_script(BREAK_SAVES)
    start(page, site, "classifier=faulty")
    press(page, "1", "2", "2", "ArrowLeft", "ArrowLeft", "Enter", "ArrowRight", ".")
    page.keyboard.type("1 pet")
    press(page, "Enter")
    page.keyboard.type("rare pets")
    press(page, "Enter", "ArrowDown", "Enter")  # Enter alone never adds a label.
    page.get_by_role("option", name="meals").dblclick()
    expect(page.locator("#trouble")).to_contain_text("not saved yet")

    page.reload()
    expect(page.locator("#trouble")).to_contain_text("not saved yet")
    expect(page.locator("#trace-id")).to_have_text("t002")  # The one that was skipped.
    assert stored(site, "faulty") == {}
    page.evaluate("localStorage.mended = true")
    expect(page.locator("#trouble")).to_be_hidden()
    assert stored(site, "faulty") == {"t000": "bags", "t001": "seats", "t003": "rare pets", "t004": "meals"}
    assert [given.note for given in each_label(site.store, "faulty")] == [None, None, "1 pet", None]


def test_a_sample_is_drawn_labelled_blind_settled_and_leads_to_calibrate(site, browser):
    with watched_page(browser) as page:
        page.add_init_script("localStorage.setItem('closecall.reviewer', 'Ada')")
        visit(page, site, "/review?classifier=sampled&queue=sample")
        page.get_by_role("radio", name="Measure accuracy").click()
        settle(page)
        page.get_by_role("button", name="Start the sample").click()
        expect(page.locator("#progress-text")).to_have_text("0 of 3 labelled")
        first = page.locator("#trace-id").inner_text()
        sample = int(wait_for(lambda: page.evaluate("new URLSearchParams(location.search).get('sample')")))
        rival = {
            "trace_id": first,
            "question": "sampled",
            "label": "meals",
            "reviewer": "Ben",
            "sample": sample,
        }
        assert site.http.post("/api/reviews", json={"reviews": [rival]}).json()["saved"] == 1

        press(page, "Enter", "1", "1", "ArrowRight")  # There is no answer for Enter to accept.
        expect(page.locator("#ending")).to_contain_text("2 traces were skipped or in dispute")
        page.get_by_role("button", name="Go through the skipped").click()
        page.get_by_role("option", name="bags").click()
        page.get_by_role("button", name="Settle conflicts").click()
        expect(page.locator("#context")).to_contain_text("Ben (model’s answer hidden): meals")
        press(page, "3")
        page.get_by_role("button", name="Go to the random samples").click()
        page.get_by_role("button", name="See the floor").click()
        page.wait_for_url("**/calibrate?classifier=sampled*")
    labels = list(each_label(site.store, "sampled"))
    assert sorted((given.label, given.source, given.blind) for given in labels) == [
        ("bags", "sample", True),
        ("bags", "sample", True),
        ("seats", "settled", True),
    ]
