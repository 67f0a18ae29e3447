"""What surrounds a floor in production: its queue, its alert, changes that reach it, and its pages."""

import os
from datetime import timedelta

import pytest
from playwright.sync_api import expect

import closecall as package
from closecall.model.base import now
from closecall.model.errors import ProductionError
from support.engine_helpers import DESK, changed
from support.fake_webhook import fake_webhook
from support.serving import click_top_bar, settle, visit

SURE, UNSURE = {"choice": "a", "confidence": 0.99}, {"choice": "b", "confidence": 0.5}


def week(prefix, count, days_ago, **fields):
    when = str((now() - timedelta(days_ago)).date())
    return [
        {"id": f"{prefix}{n}", "input": f"{prefix} {n}", "timestamp": when} | fields for n in range(count)
    ]


@pytest.fixture
def project(db):
    with package.open(db) as project:
        yield project


@pytest.fixture
def first_week(project):
    project.import_rows(
        week("good", 200, 12, **SURE, gold="a") + week("low", 20, 12, **UNSURE, gold="a"), classifier="jev"
    )
    return project


@pytest.fixture
def proven(first_week):
    assert first_week.calibrate("jev", 0.05, apply=True).applied
    return first_week


def label_calls(project, prefix, count, wrong):
    project.import_rows(week(prefix, count, 1, **SURE), classifier="jev")
    project.import_rows(
        [{"id": f"{prefix}{n}", "gold": "ab"[n < wrong]} for n in range(count)], question="jev"
    )


def test_the_alert_tells_of_each_new_trouble_once(proven):
    with fake_webhook() as hook:
        proven.add_alert("jev", "floor_status", webhook=hook.url)
        states = [proven.check_alerts().alerts[0].written]
        for step in (
            lambda: proven.decide("jev", input="Hi", answer=SURE | {"model": "fallback"}),
            lambda: label_calls(proven, "hint", 50, 6),
            lambda: None,
            lambda: label_calls(proven, "bad", 60, 30),
            lambda: proven.floor("jev", clear=True),
        ):
            step()
            states.append(proven.check_alerts().alerts[0].written)
        told = [message["text"].partition(".")[0] for message in hook.taken]
    assert states == ["proven", "other model", "doubtful", "doubtful", "broken", "no floor"]
    assert told == [
        "Firing: jev: answers come from another model than the floor's",
        "Firing: jev: the floor is doubtful",
        "Firing: jev: the floor is broken",
        "Cleared: jev: the floor no longer needs attention",
    ]


def test_a_change_that_reaches_production_names_it_and_waits_for_a_yes(proven, closecall):
    proof = proven.imports()[0].id
    for change in (
        lambda: proven.delete(classifier="jev"),
        lambda: proven.delete(dataset="default"),
        lambda: proven.undo_import(proof),
        lambda: proven.relabel("jev", "b", "a", merge=True),
    ):
        with pytest.raises(ProductionError, match=r"jev@1 is in production.* pass yes=True"):
            change()
    assert proven.floor("jev").status == "proven"

    later = proven.import_rows(week("new", 5, 1, **SURE), classifier="jev")
    assert proven.delete(before="10d").traces == 220  # The proof outlives its traces.
    proven.import_rows(week("more", 5, 1, **SURE), classifier="jev")
    assert proven.undo_import(later.import_id).undone
    closecall("delete", "--classifier", "jev", "--yes")
    assert "jev" not in [one.key for one in proven.classifiers()]


def test_undoing_the_labels_behind_a_break_needs_a_yes(proven):
    label_calls(proven, "bad", 60, 30)
    with pytest.raises(ProductionError, match="rests on this import"):
        proven.undo_import(proven.imports()[0].id)
    proven.undo_import(proven.imports()[0].id, yes=True)
    assert proven.floor("jev").status == "proven"


@pytest.fixture
def desk(project, provider):
    texts = {"baggage": "My baggage {} is lost", "seating": "My seating {} is wrong"}
    project.import_rows(
        [
            {"id": f"{label}{n}", "input": text.format(n), "gold": label}
            for label, text in texts.items()
            for n in range(50)
        ],
        question="desk",
    )
    project.connect("fake", url=provider.url, model="jev-1.13.0", key=provider.key, requests_per_minute=10**6)
    project.add(DESK)
    project.run("desk")
    assert project.calibrate("desk", 0.05, apply=True).applied
    return project


def test_removing_productions_connection_asks_on_the_command_line(desk, closecall):
    assert "desk@1 is in production" in closecall("connections", "remove", "fake", code=2).err
    closecall("connections", "remove", "fake", "--yes")
    assert desk.connections() == []


def shot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        settle(page)
        page.screenshot(path=f"{folder}/{name}.png")


def click(page, name, role="button"):
    settle(page)
    page.get_by_role(role, name=name).first.click()


def test_the_queue_shows_why_and_hides_an_answer_that_no_floor_judged(first_week, serve, page):
    first_week.decide("jev", input="Before any floor", trace_id="first", metadata={"said": "a"}, answer=SURE)
    first_week.floor("jev", 0.9)
    first_week.decide("jev", input="Accepted", trace_id="fine", answer=SURE)
    first_week.decide("jev", input="Unsure", trace_id="second", answer=UNSURE)
    waiting = [(one.trace_id, one.reason, one.choice) for one in first_week.queue("jev").traces]
    assert waiting == [("first", "no_floor", None), ("second", "below_floor", "b")]

    visit(page, serve(), "/?classifier=jev")
    click(page, "Review 2 traces from production")
    page.get_by_label("Your name").fill("Ana")
    page.keyboard.press("Enter")
    expect(page.locator("#context")).to_contain_text(
        "Waiting for 1 minute. Sent here because there was no floor."
    )
    expect(page.locator(".answer")).to_have_count(0)
    expect(page.locator("#reading")).not_to_contain_text("Metadata")
    shot(page, "queue-hidden")
    page.keyboard.press("2")
    expect(page.locator("#context")).to_contain_text("is below the unproven floor of 0.9")
    shot(page, "queue-shown")
    page.wait_for_timeout(600)  # An Enter straight after a typed label is ignored.
    page.keyboard.press("Enter")
    expect(page.locator("#ending-title")).to_have_text("You have reached the end of this queue")

    assert [(one.trace_id, one.final_label, one.blind) for one in first_week.reviews().reviews] == [
        ("first", "b", True),
        ("second", "b", False),
    ]
    again = first_week.decide("jev", trace_id="first", answer=SURE)
    assert (again.final_label, again.decided_by, first_week.queue("jev").waiting) == ("b", "Ana", 0)


def label_sample_in_view(project, page, truth):
    """Label, as a colleague would, the sample that the page has opened. Return the traces' ids."""
    page.wait_for_url("**sample=*")
    sample, labelled = int(page.url.partition("sample=")[2].partition("&")[0]), []
    while len(rows := project.next_to_label(sample)):
        given = {"question": "jev", "reviewer": "Ana", "sample": sample}
        project.save_reviews([given | {"trace_id": one, "label": truth[one]} for one in rows.trace_id])
        labelled += list(rows.trace_id)
    page.reload()
    if page.evaluate("!localStorage.getItem('closecall.reviewer')"):
        page.get_by_label("Your name").fill("Ana")
        page.keyboard.press("Enter")
    return labelled


def test_from_a_worse_week_to_a_new_floor(first_week, serve, page):
    project, server, main = first_week, serve(), page.get_by_test_id("stMain")
    visit(page, server, "/calibrate?classifier=jev")
    shot(page, "week-apply")
    click(page, "Apply 0.51")
    expect(main).to_contain_text("Version 1 in production")
    assert [one.every for one in project.samples() if one.kind == "watch"] == ["7d"]

    # In week two, a new kind of trace is answered at 0.7, and half of those answers are wrong.
    rows = week("sure", 400, 3, **SURE) + week("new", 200, 3, choice="a", confidence=0.7)
    truth = {row["id"]: "b" if row["id"].startswith("new") and n % 2 else "a" for n, row in enumerate(rows)}
    project.import_rows(rows, classifier="jev")
    hint = project.sample("jev", size=30, since="5d")
    new = [one for one in project.next_to_label(hint.id).trace_id if one.startswith("new")]
    truth |= dict.fromkeys(new, "a") | dict.fromkeys(
        new[:5], "b"
    )  # Five wrong of 30 is a doubt, and no break.
    given = {"question": "jev", "reviewer": "Ana", "sample": hint.id}
    project.save_reviews(
        [given | {"trace_id": one, "label": truth[one]} for one in project.next_to_label(hint.id).trace_id]
    )
    assert project.floor("jev").status == "doubtful"

    visit(page, server, "/")
    expect(main).to_contain_text("is doubtful, and still accepts answers")
    shot(page, "week-doubtful")
    click(page, "Label to settle it")
    assert (
        0 < len(label_sample_in_view(project, page, truth)) <= 100
    )  # All of week two, or `truth` would fail.
    click(page, "See the floor")
    expect(main).to_contain_text("Every trace goes to review until you apply a new floor")
    shot(page, "week-broken")
    click(page, "Label for a new floor")
    label_sample_in_view(project, page, truth)
    click(page, "See the floor")
    expect(main).to_contain_text("It replaces the floor of 0.51 on version 1")
    shot(page, "week-new")
    click(page, "Apply 0.99")
    expect(main).to_contain_text("Floor in force: 0.99")
    assert project.decide("jev", input="Sure", answer=SURE).action == "accept"
    assert project.decide("jev", input="New", answer=SURE | {"confidence": 0.7}).reason == "below_floor"


def test_going_back_from_a_bad_version(desk, serve, page):
    server, main = serve(), page.get_by_test_id("stMain")
    desk.add(changed(DESK, prompt="Which desk is best?"))
    visit(page, server, "/classifiers?classifier=desk")
    expect(main).to_contain_text("Production has not changed: it uses version 1. To ship version 2, run it")
    shot(page, "back-edited")
    desk.run("desk")

    visit(page, server, "/classifiers?classifier=desk&tab=versions")
    click(page, "Compare with version 1", "link")
    page.wait_for_url("**/compare**")
    click_top_bar(page, "Calibrate")
    expect(main).to_contain_text(
        "was chosen on version 1, which stays in production"
    )  # It opened on version 2.
    shot(page, "back-calibrate")
    desk.floor("desk@2", 0.1)

    visit(page, server, "/calibrate?classifier=desk")
    expect(main).to_contain_text("Version 2 in production")
    click(page, "History")
    shot(page, "back-history")
    click(page, "Restore")
    expect(main).to_contain_text("Version 1 in production")
    expect(main).to_contain_text("This is version 1. Version 2 was saved later.")
    shot(page, "back-restored")
    decision = desk.decide("desk", input="My baggage is lost")
    assert (decision.version, decision.status) == (1, "proven")

    visit(page, server, "/settings")
    click(page, "Edit")
    click(page, "Remove")
    click(page, "Remove this connection")
    expect(page.get_by_text("desk@1 is in production and is answered through fake")).to_be_visible()
    shot(page, "back-connection")
    assert len(desk.connections()) == 1
    page.keyboard.press("Escape")
    click(page, "Change production anyway")
    expect(main).to_contain_text("No connections yet")


def test_a_cascade_gets_a_floor_by_hand_and_a_target(desk, serve, page):
    server, main = serve(), page.get_by_test_id("stMain")
    desk.add(changed(DESK, key="careful"))
    desk.add({"key": "both", "cascade": ["desk", "careful"]})
    visit(page, server, "/classifiers?classifier=both")
    expect(main).to_contain_text("This cascade has no floor")
    click(page, "Set a floor by hand")
    shot(page, "hand-set")
    click(page, "Set it")
    expect(main).not_to_contain_text("This cascade has no floor")
    assert desk.decide("both", input="My baggage is lost").action == "accept"

    visit(page, server, "/calibrate?classifier=both")
    click(page, "Give it a target")
    shot(page, "hand-target")
    click(page, "Set the target")
    expect(page.get_by_role("button", name="Give it a target")).to_have_count(0)
    assert desk.floor("both").max_error == 0.05


def test_the_pages_ask_again_before_production_changes(proven, serve, page):
    server, dialog = serve(), page.get_by_role("dialog")
    proven.decide("jev", input="Hi", answer=SURE | {"model": "fallback"})
    visit(page, server, "/")
    expect(page.get_by_test_id("stMain")).to_contain_text("Another model is answering for jev")
    shot(page, "again-model")

    visit(page, server, "/data")
    click(page, "Imports", "tab")
    click(page, "Undo…")
    click(page, "Undo the import")
    expect(dialog).to_contain_text("jev@1 is in production")
    shot(page, "again-undo")
    click(page, "Keep it")
    assert proven.floor("jev").status == "proven"

    click(page, "Back up or delete", "tab")
    click(page, "A classifier", "radio")
    click(page, "Classifier to delete", "combobox")
    page.get_by_role("option", name="jev").click()
    click(page, "Delete…")
    click(page, "Delete for good")
    click(page, "Change production anyway")
    expect(page.get_by_text("Deleted jev")).to_be_visible()
    assert not any(one.floor for one in proven.classifiers())
