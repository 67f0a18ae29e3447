import re

from playwright.sync_api import expect

from closecall.store.classifiers.catalog import find_classifier
from support.seeding import seed
from support.serving import click_top_bar, settle, url_query, visit

MARKUP = "![x](http://127.0.0.1:9/x.png) <b>$5</b>"


def seed_two_classifiers(store):
    """`jev` is sure and right on 160 traces, and torn and wrong on 40. `fresh` has no labels."""
    sure = {"choice": "a", "confidence": 0.9, "probabilities": {"a": 0.93, MARKUP: 0.04, "c": 0.03}}
    torn = {"choice": "a", "confidence": 0.4, "probabilities": {"a": 0.55, MARKUP: 0.43, "c": 0.02}}
    answers = [{"trace_id": f"t{n}"} | (sure if n < 160 else torn) for n in range(200)]
    seed(
        store,
        [{"id": f"t{n}", "input": f"{MARKUP} {n}"} for n in range(200)],
        [*answers, *(answer | {"classifier": "fresh"} for answer in answers)],
        [{"trace_id": f"t{n}", "question": "jev", "label": "a" if n < 160 else MARKUP} for n in range(200)],
    )


def test_from_a_target_to_a_floor_its_traces_and_a_report(project_store, serve, page, tmp_path, closecall):
    seed_two_classifiers(project_store)
    server = serve()
    visit(page, server, "/calibrate?classifier=jev")
    main = page.get_by_test_id("stMain")
    expect(main).to_contain_text("Use a floor of 0.41.")
    expect(main).to_contain_text("It accepts 80.0% of results")

    page.get_by_role("button", name="Apply 0.41").click()
    expect(main).to_contain_text("Floor in force: 0.41")
    floor = find_classifier(project_store, "jev").floor
    assert (floor.value, floor.evidence["labels_used"]) == (0.41, 200)
    assert closecall("report", "jev", "--json").json["kept"] == 160  # Forwarded to the server.
    with page.expect_download() as download:
        page.get_by_role("button", name="Download report").click()
    download.value.save_as(tmp_path / "report.html")

    settle(page)
    page.get_by_role("tab", name="Each label").click()
    settle(page)
    page.get_by_role("slider").press("ArrowLeft")
    expect(main).to_contain_text("40 wrong in 200; up to 25.2%")
    expect(main).to_contain_text("Each label at 0.4")
    page.wait_for_url("**floor=0.4")
    settle(page)
    page.get_by_role("button", name="40 wrong in 200; up to 25.2%").click()
    expect(page.get_by_role("button", name="Labels used in the estimate")).to_be_visible()
    expect(page.get_by_role("button", name="Wrong 40")).to_be_visible()
    page.go_back()
    expect(main).to_contain_text("40 wrong in 200; up to 25.2%")
    assert url_query(page) == "classifier=jev&tab=each_label&floor=0.4"
    settle(page)
    for _ in range(3):
        page.get_by_role("slider").press("ArrowLeft")
    expect(main).to_contain_text("Each label at 0.37")
    page.get_by_role("button", name="Set 0.37 by hand").click()
    page.get_by_role("dialog").get_by_role("button", name="Keep it").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert find_classifier(project_store, "jev").floor.value == 0.41
    settle(page)
    page.get_by_role("button", name="Set 0.37 by hand").click()
    page.get_by_role("dialog").get_by_role("button", name="Set 0.37 by hand").click()
    expect(main).to_contain_text("Floor in force: 0.37")
    expect(page.get_by_role("button", name="Set 0.37 by hand")).to_be_disabled()

    # The page is left open while new traffic outnumbers what the labels speak for.
    settle(page)
    seed(project_store, results=[{"trace_id": f"n{n}", "choice": "a", "confidence": 0.9} for n in range(300)])
    page.get_by_role("button", name="Apply 0.41").click()
    expect(page.get_by_text("have changed since that was shown")).to_be_visible()
    assert find_classifier(project_store, "jev").floor.value == 0.37

    visit(page, server, "/calibrate?classifier=fresh&max_error=0.1")
    expect(main).to_contain_text("takes a sample of about")
    page.get_by_role("button", name="Label until it is proven").click()
    page.wait_for_url("**/review?*")
    assert "sample=" in url_query(page)
    settle(page)
    click_top_bar(page, "Calibrate")
    expect(page.get_by_role("button", name="Continue labelling")).to_be_visible()
    expect(page.get_by_role("spinbutton", name="Wrong at most")).to_have_value("10")

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("figure .main-svg .cartesianlayer")).to_have_count(3)
    expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()
    assert not page.locator("main img").count()


def test_one_screen_holds_every_floor_in_force_the_recommendation_and_the_slider(
    project_store, serve, page, closecall
):
    seed_two_classifiers(project_store)
    closecall("calibrate", "jev", "--per-label", "--apply")
    page.set_viewport_size({"width": 1366, "height": 768})
    visit(page, serve(), "/calibrate?classifier=jev")
    for part in (
        page.get_by_text(re.compile(r"a\s0\.41.*Any other label always goes to review")),
        page.get_by_role("button", name="Apply 0.41"),
        page.get_by_role("slider"),
        page.get_by_test_id("stPlotlyChart"),
    ):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("AUROC")).to_have_count(0)
    page.get_by_text("How accurate is jev").click()
    expect(page.get_by_text("jev@1 is right on 80.0%")).to_be_visible()


def test_improve_shows_overlapping_labels_and_no_empty_tab(project_store, serve, page):
    seed_two_classifiers(project_store)
    visit(page, serve(), "/improve?classifier=fresh")
    main = page.get_by_test_id("stMain")
    page.get_by_role("tab", name="Overlapping labels").click()
    expect(main).to_contain_text("on 40 of 200 traces")
    expect(main.get_by_role("link", name=f"{MARKUP} 160".replace("://", ":\u2060//"))).to_be_visible()
    assert not main.locator("img, b").count()
    assert not page.get_by_role("tab", name=re.compile("Common mistakes|Weak spots")).count()
