from playwright.sync_api import expect

from closecall.store.classifiers.catalog import find_classifier, list_versions
from closecall.store.classifiers.taxonomy import list_modes
from closecall.workflows.classifiers.definitions import save_definition
from support.engine_helpers import DESK, changed
from support.fake_provider import FakeProvider
from support.seeding import seed
from support.serving import settle, visit, wait_for

MARKUP = "![x](http://images.invalid/x.png)"


def fill(page, label, text):
    field = page.get_by_role("textbox", name=label, exact=True)
    field.fill(text)
    field.blur()
    settle(page)


def press(page, name, role="button"):
    page.get_by_role(role, name=name).last.click()
    settle(page)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)


def test_from_advice_to_a_second_version_and_a_merge(serve, page, project_store):
    seed(project_store, [{"id": "a", "input": f"My baggage {MARKUP}", "output": "Sorry"}])
    with FakeProvider() as provider:
        server = serve(**provider.env)
        visit(page, server, "/classifiers?new=true")
        page.get_by_label("Which kind do I want").fill("Which desk: baggage, seating or refund?")
        press(page, "Suggest")
        expect(page.get_by_text("Decided by rules")).to_be_visible()
        choose(page, "Expected label", "seating")
        press(page, "Test")
        expect(page.get_by_text("disagreement")).to_be_visible()
        expect(page.get_by_text("90%")).to_be_visible()
    assert list_versions(project_store) == []

    press(page, "Save")
    expect(page.get_by_text("give the classifier a short name")).to_be_visible()
    fill(page, "Name", "Support desk")
    press(page, "Save")
    expect(page.get_by_role("heading", name="Support desk")).to_be_visible()
    first = find_classifier(project_store, "support_desk").definition
    assert (list(first.options), first.expect) == (["baggage", "seating", "refund"], "seating")

    press(page, "Definition", "tab")
    fill(page, "Options", f"baggage\nseating\nrefund\n{MARKUP}: Pictures")
    expect(page.get_by_text("Saving publishes a new version")).to_be_visible()
    press(page, "Save")
    wait_for(lambda: len(list_versions(project_store)) == 2, "the second version")
    press(page, "Versions", "tab")
    expect(page.get_by_test_id("stCode").first).to_contain_text(f"+   {MARKUP}: Pictures")

    press(page, "Labels", "tab")
    choose(page, "Label to change", MARKUP)
    choose(page, "Or merge it into", "refund")
    press(page, "Merge")
    wait_for(lambda: len(list_versions(project_store)) == 3, "the version without the merged label")
    press(page, "Definition", "tab")
    expect(page.get_by_role("textbox", name="Options")).to_have_value("baggage\nseating\nrefund: Pictures")

    visit(page, server, "/classifiers?tab=failure_modes")
    choose(page, "Label to change", "stuck_in_loop")
    fill(page, "Name", "looping")
    press(page, "Save")
    wait_for(lambda: "looping" in [mode.name for mode in list_modes(project_store)], "the rename")


def test_unsaved_work_outlives_suggest_and_other_peoples_saves(serve, page, project_store):
    def field(label):
        return expect(page.get_by_role("textbox", name=label, exact=True))

    visit(page, server := serve(), "/classifiers?new=true")
    fill(page, "Name", "Mine")
    save_definition(project_store, DESK)
    page.get_by_label("Which kind do I want").fill("Which desk: bags or seats?")
    press(page, "Suggest")
    field("Options").to_have_value("bags\nseats")
    field("Name").to_have_value("Mine")

    visit(page, server, "/classifiers?classifier=desk")
    fill(page, "Prompt", "My prompt?")
    save_definition(project_store, changed(DESK, name="Theirs"))
    press(page, "Save")
    expect(page.get_by_text("their changes and yours")).to_be_visible()
    field("Name").to_have_value("Theirs")
    save_definition(project_store, changed(DESK, name="Theirs", prompt="Their prompt?"))
    press(page, "Save")
    expect(page.get_by_text("you both changed: prompt")).to_be_visible()
    field("Prompt").to_have_value("My prompt?")
    assert find_classifier(project_store, "desk").definition.prompt == "Their prompt?"
    press(page, "Save")
    wait_for(lambda: find_classifier(project_store, "desk").definition.prompt == "My prompt?")
    assert find_classifier(project_store, "desk").name == "Theirs"

    press(page, "All classifiers", role="link")
    press(page, "Load a definition")
    file = {"name": "desk.json", "mimeType": "application/json", "buffer": DESK.model_dump_json().encode()}
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_text("- prompt: My prompt?")).to_be_visible()
