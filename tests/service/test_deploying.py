"""The files in `deploy/`. The image is not built here, since that takes a Docker daemon and a registry."""

import json
import re
from pathlib import Path

import yaml
from playwright.sync_api import expect
from typer.main import get_command

import closecall as package
from closecall.cli.main import app
from support.agents import over_http
from support.serving import settle

DEPLOY = Path(__file__).parents[2] / "deploy"
KEY = "an-access-key-0123456789"


def test_the_image_starts_a_real_command_and_only_caddy_is_published():
    program, command, *flags = json.loads(
        re.findall(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[0]
    )
    assert get_command(app).commands[command].make_context(program, flags).params["port"] == 8501
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["caddy"]


def test_signing_in_pages_uploads_and_agents_work_behind_caddy(serve, caddy, page, db, tmp_path):
    proxy = caddy(serve(CLOSECALL_API_KEY=KEY))
    assert [proxy.http.get(path).status_code for path in ("/api/traces", "/metrics")] == [401, 401]
    assert [proxy.http.post(path).status_code for path in ("/mcp", "/api/_storage/a/b")] == [401, 404]

    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket.url))
    page.goto(f"{proxy.url}/data")
    page.locator("input[name=key]").fill(KEY)
    page.keyboard.press("Enter")
    settle(page)
    assert sockets[0].startswith("wss://")
    assert [one["secure"] for one in page.context.cookies() if one["name"].startswith("closecall")] == [True]

    (tmp_path / "jev.csv").write_text("id,text,choice,confidence\nt1,My bag is lost,bags,0.9\n")
    page.locator("input[type=file]").set_input_files(tmp_path / "jev.csv")
    page.get_by_role("button", name=re.compile("^Import")).click()
    expect(page.get_by_text("Import 1 ·")).to_be_visible()

    project = package.open(db)
    for role in ("app", "labeller"):
        project.add_user(role, role=role)
        headers = {"Authorization": f"Bearer {project.add_key(role).key}"}
        for method, path in [("GET", "/metrics"), ("POST", "/mcp"), ("GET", "/api/status")]:
            assert proxy.http.request(method, path, headers=headers).status_code == 403
    with over_http(proxy.url, KEY, proxy.tls) as agent:
        assert agent("get_trace", trace_id="t1")["trace"]["input"] == "My bag is lost"
