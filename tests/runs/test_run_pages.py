from playwright.sync_api import expect

from closecall.model.results import ResultFilter
from closecall.store.results.stored import count_results
from closecall.workflows.classifiers.definitions import save_definition
from support.engine_helpers import DESK
from support.serving import click_top_bar, settle, visit, wait_for


def test_connect_backfill_retry_and_go_live(project_store, add_traces, provider, serve, page, closecall):
    add_traces(project_store, range(6))
    save_definition(project_store, DESK)
    server = serve()

    def click(name):
        page.get_by_role("button", name=name).click()

    visit(page, server, "/settings")
    click("Add connection")
    page.get_by_text("Custom URL").click()
    expect(page.get_by_role("textbox", name="Base URL")).to_have_value("")
    for name, value in {
        "Name": "fake",
        "Model": "jev-latest",
        "Base URL": provider.url,
        "Key": provider.key,
    }.items():
        page.get_by_role("textbox", name=name).fill(value)
    click("Save")
    expect(page.get_by_text("Key: stored")).to_be_visible()
    settle(page)
    click("Test")
    expect(page.get_by_text("jev-1.13.0 answered")).to_be_visible()
    expect(page.get_by_text("Tests, last 30 days: 1 call")).to_be_visible()

    provider.fail("hang", times=None)
    visit(page, server, "/classifiers?classifier=desk&tab=run")
    expect(page.get_by_role("heading", name="Classify 6 traces for")).to_be_visible()
    expect(page.get_by_role("textbox", name="Containing")).to_be_hidden()
    page.get_by_text("Choose traces").click()
    page.get_by_role("textbox", name="Containing").fill("Done")
    page.keyboard.press("Enter")
    page.wait_for_url("**run_search=Done*")
    page.reload()
    expect(page.get_by_role("textbox", name="Containing")).to_have_value("Done")
    settle(page)
    click("Start run")
    expect(page.get_by_text("These traces are being answered")).to_be_visible()
    click("Cancel")
    expect(page.get_by_text("It waits for 6 calls under way")).to_be_visible()
    click("Stop now")
    expect(page.get_by_text("6 unanswered calls may be billed")).to_be_visible()
    expect(page.get_by_text("Cancelled")).to_be_visible()
    settle(page)

    provider.recover()
    provider.fail("refusal", when="#3.")
    click("Resume")
    expect(page.get_by_role("dialog")).to_contain_text("This asks desk@1 about 6 traces. Estimated cost:")
    click("Classify 6 traces")
    page.get_by_text("Earlier runs").click()
    expect(page.get_by_text("Continued in run")).to_be_visible()
    expect(page.get_by_text("5 of 6 answers, 1 error")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Retry failures").first.click()
    click("Classify 1 trace")
    expect(page.get_by_text("already answered")).to_be_visible()

    page.get_by_text("Classify new traces as they arrive").click()
    click("Deploy")
    expect(page.get_by_text("Scores every new trace")).to_be_visible()
    add_traces(project_store, [6])
    wait_for(lambda: count_results(project_store, ResultFilter(outcomes=["classified"])) == 7)
    expect(page.get_by_text("Today: 1 trace")).to_be_visible()
    expect(page.get_by_text("Choice · 7 results")).to_be_visible()
    assert closecall("live", "--json").json[0]["state"] == "live"  # Through the server.
    assert provider.key not in page.content() + server.log

    click_top_bar(page, "Classifiers")
    expect(page.get_by_role("heading", level=1)).to_have_text("Classifiers")
    expect(page.get_by_text("7 results · 1 version")).to_be_visible()
    add_traces(project_store, [7])
    expect(page.get_by_text("8 results · 1 version")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("Choice · 8 results")).to_be_visible()

    visit(page, server, "/settings")
    click("Edit")
    page.get_by_role("textbox", name="Base URL").fill(f"{provider.url}/api")
    click("Save")
    expect(page.get_by_text("Its URL changed, so it has no key")).to_be_visible()


def test_an_edit_keeps_the_run_form_and_nothing_is_paid_for_unseen(
    project_store, prepare, provider, serve, page, closecall
):
    prepare(project_store, traces=4)
    provider.fail("refusal", when="#3.")
    closecall("run", "desk", "--yes", code=1)
    server = serve()
    visit(page, server, "/classifiers?classifier=desk&run_cap=2&run_dataset=default")
    page.get_by_placeholder("Which desk should take this message?").fill("Which team?")
    page.keyboard.press("Tab")
    settle(page)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Published desk")).to_be_visible()
    settle(page)
    page.get_by_role("tab", name="Run").click()
    expect(page.get_by_role("spinbutton", name="Spending cap ($)")).to_have_value("2")
    expect(page.get_by_role("combobox", name="Dataset").first).to_have_value("default")
    settle(page)
    page.get_by_role("button", name="Retry failures").click()
    expect(page.get_by_role("dialog")).to_contain_text("has been replaced by desk")
    assert len(provider.requests) == 4

    closecall("connections", "remove", "fake")
    visit(page, server, "/settings")
    expect(page.get_by_text("Removed", exact=True)).to_be_visible()
    expect(page.get_by_text("Runs, last 30 days: 4 calls")).to_be_visible()
