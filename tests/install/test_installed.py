"""The two ways in that do not go through a checkout's `closecall` command."""

import os
import socket
import subprocess
import sys
import tomllib
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx
from playwright.sync_api import expect

from support.serving import Server, settle, visit, wait_for

ROOT = Path(__file__).parents[2]
THEME = tomllib.loads((ROOT / ".streamlit/config.toml").read_text())["theme"]


def expect_the_theme(page):
    expect(page.locator("html")).to_have_css("font-size", f"{THEME['baseFontSize']}px")


def test_a_wheel_carries_the_demo_and_the_theme(tmp_path, monkeypatch, db, page):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", ".", ROOT], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    found = subprocess.check_output([sys.executable, "-c", "from closecall.bundled import DATA; print(DATA)"])
    assert Path(found.decode().strip()).is_relative_to(tmp_path)
    with Server(db, command="demo") as server:
        visit(page, server, "/results")
        expect(page.locator("tbody tr")).to_have_count(25)
        expect_the_theme(page)


def test_streamlit_run(page):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/api/health", trust_env=False).is_success

    command = [sys.executable, "-m", "streamlit", "run", "dashboard/app.py", "--server.port", str(port)]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}
    ) as server:
        try:
            wait_for(ready, "the server")
            page.goto(url)
            settle(page)
            expect(page.get_by_text("Welcome to Closecall.")).to_be_visible()
            expect_the_theme(page)
        finally:
            server.terminate()
