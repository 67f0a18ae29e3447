"""People, keys and roles on a shared server."""

import os
import re

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import closecall as package
from closecall.actions.registry import all_actions, caller_as
from closecall.model.errors import ForbiddenError
from closecall.model.users import ROLE_MEANINGS, Identity
from closecall.ui.shared.pages import PAGE_NAMES
from support.agents import over_http
from support.fake_oidc import fake_oidc
from support.serving import settle, watched_page

KEY = "the owner's key"
ANSWER = {"choice": "billing", "confidence": 0.9}

# What these two roles may call is spelled out, so that a new action is closed to them until it is listed.
OPEN_TO = {
    "labeller": {"work", "next_to_label", "review", "save_reviews"},
    "app": {"import_rows", "decide", "reviews", "review", "save_reviews"},
}
ADMIN_ONLY = set(
    """
    users add_user invite_user set_role add_key remove_key remove_user set_aside delete backup restore export connect
    test_connection set_default_connection remove_connection link test_link remove_link set_webhook test_alert
    resume_alert
    """.split()  # noqa: SIM905
)


def allowed(role):
    """Return the actions that get past the check of the permission, and so complain of their arguments."""
    names = set()
    for one in all_actions():
        with pytest.raises((ForbiddenError, TypeError)) as raised:
            one(caller_as(Identity("someone", role), None), no_such_option=1)
        names |= {one.name} if raised.type is TypeError else set()
    return names


def test_every_action_with_every_role():
    everything = {one.name for one in all_actions()}
    reads = {one.name for one in all_actions() if (one.route or "").startswith("GET")}
    assert {role: allowed(role) for role in OPEN_TO} == OPEN_TO
    assert allowed("admin") == everything
    assert everything - allowed("editor") == ADMIN_ONLY
    # test_actions.py shows that none of these changes the database.
    assert allowed("viewer") - reads <= {"calibrate", "estimate_run", "leaderboard"}
    assert reads - allowed("viewer") == {"users", "work", "next_to_label"}


@pytest.fixture
def project(db):
    with package.open(db) as project:
        rows = [
            {
                "id": f"t{n}",
                "input": f"Secret text {n}",
                "choice": ("billing", "seats")[n % 2],
                "confidence": 0.9,
            }
            for n in range(30)
        ]
        project.import_rows(rows, classifier="jev")
        yield project


@pytest.fixture
def server(project, serve):
    return serve(CLOSECALL_API_KEY=KEY)


def client(server, key=None):
    return httpx.Client(
        base_url=server.url, headers={"Authorization": f"Bearer {key}"} if key else {}, trust_env=False
    )


def with_role(project, server, role):
    project.add_user(role, role=role)
    return client(server, project.add_key(role).key)


def test_every_route_refuses_the_roles_that_its_action_does(project, server):
    by_route = {
        one.route.partition("?")[0].replace(":path", ""): one.name for one in all_actions() if one.route
    }
    by_route |= dict.fromkeys(
        ["POST /api/traces", "POST /api/results", "POST /v1/traces", "POST /v1/logs"], "import_rows"
    )
    by_route |= dict.fromkeys(["POST /api/labels", "POST /api/judges", "POST /api/judges/test-run"], "add")
    paths = client(server, KEY).get("/api/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]} - {"GET /api/health"}
    for role in ROLE_MEANINGS.keys() - {"admin"}:
        http, may = with_role(project, server, role), allowed(role)
        for route in routes:
            if by_route.get(route, "report") not in may:
                method, path = re.sub(r"{\w+}", "1", route).split()
                assert http.request(method, path).status_code == 403, (role, route)


def test_a_key_is_shown_once_follows_its_role_and_ends_at_once(project, server, closecall, db):
    closecall("users", "add", "bot", "--role", "viewer")
    made = closecall("users", "key", "bot", "--json").json
    http, stream = client(server, made["key"]), f"{server.url}/_stcore/stream".replace("http", "ws")
    assert http.get("/api/results").status_code == 200
    with connect(
        stream, proxy=None, additional_headers={"Authorization": http.headers["Authorization"]}
    ) as socket:
        closecall("users", "role", "bot", "labeller")
        socket.send(b"")
        with pytest.raises(ConnectionClosed):
            socket.recv(60)
    assert [http.get(path).status_code for path in ("/api/results", "/api/work", "/media/x")] == [
        403,
        200,
        403,
    ]
    closecall("users", "remove", "bot")
    closecall("users", "add", "bot", "--role", "admin")
    assert http.get("/api/work").status_code == 401

    backup = project.backup(db.with_name("backup.duckdb"))
    kept = [path for path in db.parent.glob("test.duckdb*") if path.is_file() and path.suffix != ".lock"]
    assert not [path for path in kept if made["key"].encode() in path.read_bytes()]
    assert not [path.name for path in [backup, *kept] if path.stat().st_mode & 0o077]
    assert [one.what for one in project.activity(limit=4)][1:] == [
        "Added a user: bot, admin",
        "Removed a user: bot",
        "Changed a role: bot, labeller",
    ]


def test_the_database_and_its_log_are_private_without_a_server_too(store, db):
    db.chmod(0o644)
    package.open(db).import_rows([{"id": "t", "input": "Hello"}])
    assert db.with_name("test.duckdb.wal").stat().st_mode & 0o077 == 0
    package.open(db.with_name("new.duckdb"))
    assert db.with_name("new.duckdb").stat().st_mode & 0o077 == 0


def test_an_invitation_works_once_and_its_cookie_ends_with_its_user(project, server):
    stale, link = project.add_user("Ana", role="editor").link, project.invite_user("ana").link
    ana, other = client(server), client(server)
    assert [ana.post(stale).status_code, ana.get(link).status_code, ana.get("/api/results").status_code] == [
        403,
        200,
        401,
    ]
    assert [ana.post(link).status_code, other.post(link).status_code] == [303, 403]

    ana.post("/api/floor", json={"classifier": "jev", "floor": 0.8})
    ana.post(
        "/api/review", json={"trace_id": "t1", "question": "jev", "label": "seats", "reviewer": "The boss"}
    )
    assert (project.floor("jev").applied_by, project.reviews().reviews[0].reviewer) == ("Ana", "Ana")
    assert [(one.who, one.what) for one in project.activity(who="ana")] == [
        ("Ana", "Set a floor by hand: jev, 0.8")
    ]
    project.remove_user("Ana")
    project.add_user("Ana", role="editor")
    assert ana.get("/api/results").status_code == 401


def test_an_application_passes_on_a_review_and_gives_no_blind_or_imported_label(project, server):
    app, said = with_role(project, server, "app"), {"trace_id": "t1", "question": "jev", "label": "seats"}
    assert app.post("/api/review", json=said | {"reviewer": "Ana"}).status_code == 200
    (entry,) = app.get("/api/reviews").json()["reviews"]
    assert (entry["reviewer"], entry["via"], entry["blind"]) == ("Ana", "app", False)
    own = said | {"reviewer": "Bo", "request_id": "r1"}
    project.save_reviews([own])
    assert (
        "someone else's"
        in app.post("/api/reviews", json={"reviews": [own | {"undo": True}]}).json()["rejected"][0]["reason"]
    )
    row = {"id": "new", "classifier": "jev"} | ANSWER
    assert app.post("/api/results", json=[row]).status_code == 200
    assert (
        app.post("/api/decide", json={"classifier": "jev", "input": "Hi", "answer": ANSWER}).status_code
        == 200
    )
    refused = [
        app.post("/api/review", json=said | {"reviewer": "Ana", "blind": True}),
        app.post("/api/results", json=[row | {"id": "other", "gold": "seats"}]),
        app.post("/api/results", json={"results": [row], "replace": True}),
        app.get("/"),
    ]
    assert [reply.status_code for reply in refused] == [403] * 4


def test_a_labeller_reaches_only_their_own_work(project, server):
    http, sample = with_role(project, server, "labeller"), project.sample("jev", size=10).id
    queue = {"queue": {"kind": "sample", "classifier": "", "sample": sample}, "reviewer": "vendor"}
    assert http.post("/api/reviews/queue", json=queue).status_code == 403
    assert http.get(f"/api/samples/{sample}/next").json() == []
    project.assign(sample, to=["labeller", "vendor"])
    own, theirs = (
        list(project.next_to_label(sample, holder=name).trace_id) for name in ("labeller", "vendor")
    )

    assert [row["trace_id"] for row in http.get(f"/api/samples/{sample}/next?holder=vendor").json()] == own
    batch = http.post("/api/reviews/queue", json=queue).json()
    assert ([card["trace_id"] for card in batch["cards"]], batch["sample"]) == (own, None)
    assert not any(card["answers"] for card in batch["cards"])
    other_queue = {"queue": {"kind": "low_confidence", "classifier": "jev"}, "reviewer": "labeller"}
    assert http.post("/api/reviews/queue", json=other_queue).status_code == 403
    said = {"question": "jev", "label": "seats", "sample": sample, "trace_id": own[0]}
    for change in (
        {"trace_id": theirs[0]},
        {"trace_id": "none"},
        {"sample": None},
        {"new_label": True},
        {"source": "settled"},
    ):
        assert http.post("/api/review", json=said | change).status_code == 403
    assert http.post("/api/review", json=said).status_code == 200
    work = http.get("/api/work").json()
    assert [(one["holder"], one["done"], one["traces"]) for one in work["work"]] == [("labeller", 1, 5)]
    assert [(one["trace_id"], one["label"]) for one in work["labels"]] == [(own[0], "seats")]


def test_signing_in_through_oidc(project, serve):
    project.add_user("Ana", role="viewer", email="ana@example.com")
    with fake_oidc() as provider:
        server = serve(
            CLOSECALL_API_KEY=KEY,
            CLOSECALL_OIDC_ISSUER=provider.url,
            CLOSECALL_OIDC_CLIENT_ID="us",
            CLOSECALL_OIDC_CLIENT_SECRET="shh",
        )

        def sign_in(**claims):
            provider.claims, http = {"sub": "1", "email": "Ana@example.com"} | claims, client(server)
            start = re.search(r'href="(/oidc/start[^"]*)"', http.get("/api/../results?search=x").text)[1]
            reply = http.get(start, follow_redirects=True)
            return reply.status_code, http.get("/signed-in").status_code == 200 and reply.url.raw_path

        assert sign_in(email="stranger@example.com") == (403, False)
        assert sign_in(email_verified=False) == (403, False)
        assert sign_in(aud="someone else") == sign_in(nonce="replayed") == sign_in(exp=1) == (401, False)
        assert sign_in() == sign_in(email="renamed@example.com") == (200, b"/results?search=x")
        assert sign_in(sub="2") == (403, False)  # Someone who was later given her address.
        assert client(server).get("/oidc/callback?code=c&state=forged").status_code == 401
    assert "Traceback" not in server.log


def shot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(700)
        page.screenshot(path=f"{folder}/{name}.png")


def click(page, name):
    settle(page)
    page.get_by_role("button", name=name).last.click()


def test_a_lead_invites_a_labeller_who_sees_only_their_work(project, server, caddy, page, browser):
    server = caddy(server)
    sample = project.sample("jev", size=6).id
    page.goto(f"{server.url}/settings?tab=users")
    page.get_by_label("Access key").fill(KEY)
    page.keyboard.press("Enter")
    click(page, "Add a user")
    page.get_by_role("textbox", name="Name").fill("Ana")
    page.get_by_text("Labeller", exact=True).click()
    shot(page, "team-add")
    page.get_by_role("dialog").get_by_role("button", name="Add").click()
    link = page.get_by_role("dialog").locator("code").inner_text()
    shot(page, "team-link")

    page.goto(f"{server.url}/review?sample={sample}")
    click(page, "Give out")
    for name in ("Ana", "vendor"):
        page.get_by_role("dialog").get_by_role("combobox").fill(name)
        page.get_by_role("option", name=name).click()
    page.get_by_role("dialog").get_by_text("Give this sample out").click()
    page.get_by_role("dialog").get_by_role("button", name="Give it out").click()
    expect(page.get_by_role("dialog")).to_contain_text("Ana: 0 of 4")
    with page.expect_download() as download:
        page.get_by_role("button", name="Sheet").last.click()
    assert download.value.suggested_filename == f"sample-{sample}-vendor.xlsx"
    shot(page, "team-give")

    with watched_page(browser, "dark") as ana:
        ana.goto(link)
        shot(ana, "team-join")
        ana.get_by_role("button", name="Join").click()
        expect(ana.locator("#progress-text")).to_have_text("0 of 4 labelled")
        shot(ana, "team-work")
        for _ in range(4):
            ana.locator("#options").get_by_text("seats").click(delay=600)
        expect(ana.locator("#ending-text")).to_have_text("Thank you. Your share is done.")
        for name in PAGE_NAMES:
            ana.goto(f"{server.url}/{name}?classifier=jev&trace=t1")
            settle(ana)
            expect(ana.get_by_role("heading", level=1)).to_have_text("Your work")
            expect(ana.locator("body")).not_to_contain_text("Secret text")
        assert [(card.reviewer, card.labels) for card in project.reviewers()] == [("Ana", 4)]

        project.set_role("Ana", "viewer")
        expect(ana.get_by_role("heading", level=1)).to_have_text("Settings")
        expect(ana.get_by_role("button", name="Add connection").first).to_be_disabled()
        expect(ana.get_by_role("tab", name="Users")).to_have_count(0)
        for name in PAGE_NAMES:
            ana.goto(f"{server.url}/{name}")
            settle(ana)
            expect(ana.locator("body")).not_to_contain_text("You may not")
        project.remove_user("Ana")
        expect(ana.get_by_label("Access key")).to_be_visible()

    page.goto(f"{server.url}/review?queue=agreement")
    settle(page)
    shot(page, "team-scorecards")
    project.add_user("Shop", role="app")
    page.goto(f"{server.url}/settings?tab=users")
    expect(page.get_by_test_id("stMain")).to_contain_text("Shop")
    shot(page, "team-settings")
    page.get_by_role("tab", name="Activity").click()
    expect(page.get_by_test_id("stDataFrame")).to_contain_text("Added a user")


def test_a_whole_team_shares_one_server_and_each_is_refused_the_rest(server, caddy, page, browser):
    proxy = caddy(server)

    def ask(key, route, **body):
        method, path = route.split()
        return proxy.http.request(method, path, json=body or None, headers={"Authorization": f"Bearer {key}"})

    def lead(route, **body):
        return ask(KEY, route, **body).raise_for_status().json()

    roles = {"Ana": "labeller", "Bo": "labeller", "vendor": "labeller", "shop": "app", "agent": "viewer"}
    links = {name: lead("POST /api/users", name=name, role=role)["link"] for name, role in roles.items()}
    keys = {name: lead(f"POST /api/users/{name}/keys")["key"] for name in roles}
    lead("POST /api/floor", classifier="jev", floor=0.8)
    sample = lead("POST /api/samples", classifier="jev", size=6)["id"]
    lead(f"POST /api/samples/{sample}/assign", to=["Ana", "Bo", "vendor"], overlap=0)

    for name in ("Ana", "Bo"):
        with watched_page(browser) as tab:
            tab.goto(proxy.url + httpx.URL(links[name]).raw_path.decode())
            tab.get_by_role("button", name="Join").click()
            for done in range(2):
                expect(tab.locator("#progress-text")).to_have_text(f"{done} of 2 labelled")
                tab.locator("#options").get_by_text("seats").click(delay=600)
            expect(tab.locator("#ending-text")).to_have_text("Thank you. Your share is done.")
            assert tab.evaluate("fetch('/api/results').then(reply => reply.status)") == 403
    for row in ask(keys["vendor"], f"GET /api/samples/{sample}/next").json():
        said = {"trace_id": row["trace_id"], "question": "jev", "label": "billing", "sample": sample}
        ask(keys["vendor"], "POST /api/review", **said).raise_for_status()

    for text, confidence, decision in (("Sure", 0.9, "accept"), ("Unsure", 0.5, "review")):
        answer = ANSWER | {"confidence": confidence}
        reply = ask(keys["shop"], "POST /api/decide", classifier="jev", input=text, answer=answer)
        assert reply.json()["action"] == decision

    with over_http(proxy.url, keys["agent"], proxy.tls) as agent:
        assert agent("report", classifier="jev")["labelled"] == 6
        assert "Unsure" in str(agent("review_queue", classifier="jev"))
        assert "apply_floor" not in agent.tools

    requests = {
        "GET /api/results": {},
        "POST /api/decide": {"classifier": "jev", "input": "Hi", "answer": ANSWER},
        "POST /api/floor": {"classifier": "jev", "floor": 0.1},
        "POST /api/delete": {"dataset": "default", "yes": True},
        "GET /api/users": {},
    }
    let_in = {
        (name, route)
        for name, key in keys.items()
        for route, body in requests.items()
        if ask(key, route, **body).status_code != 403
    }
    assert let_in == {("shop", "POST /api/decide"), ("agent", "GET /api/results")}

    page.goto(f"{proxy.url}/review?queue=agreement")
    page.get_by_label("Access key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_test_id("stMain")).to_contain_text("vendor")
    assert {one["reviewer"]: one["labels"] for one in lead("GET /api/reviewers")} == {
        "Ana": 2,
        "Bo": 2,
        "vendor": 2,
    }
    assert lead(f"GET /api/samples/{sample}")["state"] == "done"


def test_an_admin_looks_after_keys_shares_and_labels(project, server, page):
    dialog = page.get_by_role("dialog")
    project.add_user("Ana", role="labeller")
    sample = project.sample("jev", size=6).id
    project.assign(sample, to=["Ana"])
    project.review("t0", question="jev", label="seats", reviewer="Ana")
    page.goto(f"{server.url}/review?sample={sample}")
    page.get_by_label("Access key").fill(KEY)
    page.keyboard.press("Enter")
    page.get_by_label("Your name").fill("Lead")
    page.keyboard.press("Enter")
    expect(page.locator("#ending-title")).to_have_text("The rest is out with others")
    shot(page, "admin-out")
    click(page, "Give out")
    click(page, "Take back")
    expect(dialog).not_to_contain_text("Ana: 0 of")
    page.keyboard.press("Escape")
    expect(page.locator("#reading")).to_contain_text("Secret text")

    page.goto(f"{server.url}/review?queue=agreement")
    click(page, "Set labels aside")
    shot(page, "admin-aside")
    click(page, "Set them aside")
    expect(page.get_by_test_id("stDataFrame").first).to_contain_text(re.compile("aside", re.IGNORECASE))
    assert [card.set_aside for card in project.reviewers()] == [True]

    page.goto(f"{server.url}/settings?tab=users")
    click(page, "New key")
    headers = {"Authorization": f"Bearer {dialog.locator('code').inner_text()}"}
    assert httpx.get(f"{server.url}/api/work", headers=headers).status_code == 200
    page.keyboard.press("Escape")
    click(page, "Manage")
    shot(page, "admin-manage")
    click(page, "End this key")
    expect(dialog).to_have_count(0)
    assert httpx.get(f"{server.url}/api/work", headers=headers).status_code == 401
    click(page, "Manage")
    click(page, "Remove")
    click(page, "Remove this user")
    expect(page.get_by_role("button", name="Manage")).to_have_count(0)
