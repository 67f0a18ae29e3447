"""The corners of the access rules. test_server.py has the main paths, in a browser."""

import re
import time

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from closecall.store.engine.location import read_address
from closecall.workflows.users import SESSION_SECONDS, Gatekeeper
from support import children, mishaps


def test_another_host_gets_a_key_that_every_route_needs(child, db):
    server = child(mishaps.serve_as_if_on_every_address)
    key = server.wait_to_say(r"Access key: (\S+)\n")[1]
    with server.client() as http:
        routes = http.get("/api/openapi.json", headers={"Authorization": f"Bearer {key}"}).json()["paths"]
        hidden = {
            "/api/reviews/queue": ["post"],
            "/_stcore/upload_file/a/b": ["put"],
            "/api/health/": ["get"],
        }
        # The token with which commands reach the database opens nothing else.
        token = {"Authorization": f"Bearer {read_address(db).token}"}
        answered = {
            path
            for path, methods in (routes | hidden).items()
            for method in methods
            for headers in ({}, token)
            if http.request(method, re.sub(r"{\w+}", "1", path), headers=headers).status_code != 401
        }
        assert (len(routes) > 15, answered) == (True, {"/api/health"})


def test_a_signed_in_browser_cannot_be_used_by_another_site(child, monkeypatch):
    monkeypatch.setenv("CLOSECALL_API_KEY", "the access key")
    with child(children.serve).client() as http:
        signed_in = http.post(f"{http.base_url}//other.example/", data={"key": "the access key"})
        assert (signed_in.status_code, signed_in.headers["location"]) == (303, "/other.example/")
        cookie = {"Cookie": signed_in.headers["set-cookie"].partition(";")[0]}
        stream = f"{http.base_url}/_stcore/stream".replace("http", "ws")

        assert http.get("/api/taxonomy").status_code == 200
        with connect(stream, proxy=None, additional_headers=cookie, origin=str(http.base_url)):
            pass
        for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
            assert http.post("/api/traces", json=[], headers={"Origin": origin}).status_code == 403
            with (
                pytest.raises(InvalidStatus),
                connect(stream, proxy=None, additional_headers=cookie, origin=origin),
            ):
                pass
        assert http.get("/api/taxonomy", headers={"Cookie": cookie["Cookie"][:-1]}).status_code == 401


def test_signing_out_ends_that_cookie_and_its_open_websocket_but_no_other(child, monkeypatch):
    monkeypatch.setenv("CLOSECALL_API_KEY", "the access key")
    server = child(children.serve)
    with server.client() as http:
        cookies = []
        for _ in range(2):
            reply = http.post("/", data={"key": "the access key"})
            cookies.append({"Cookie": reply.headers["set-cookie"].partition(";")[0]})
            http.cookies.clear()
        mine, theirs = cookies
        assert http.post("/sign-out", headers=mine | {"Origin": "http://127.0.0.1:1"}).status_code == 403
        stream = f"{http.base_url}/_stcore/stream".replace("http", "ws")
        with connect(stream, proxy=None, additional_headers=mine) as socket:
            assert [http.post("/sign-out", headers=mine).status_code for _ in range(2)] == [303, 303]
            socket.send(b"")
            with pytest.raises(ConnectionClosed):
                socket.recv(60)
        assert [http.get("/api/taxonomy", headers=one).status_code for one in (mine, theirs)] == [401, 200]
    assert "Traceback" not in server.log


def test_a_cookie_outlives_a_restart_but_not_its_end_its_key_or_its_time(db, monkeypatch):
    def is_open(cookie, key="key"):
        restarted = Gatekeeper(db, key)
        return restarted.identity(restarted.credential_of_cookie(cookie)) is not None

    gatekeeper = Gatekeeper(db, "key")
    ended, kept = (gatekeeper.start_session(gatekeeper.credential_of_key("key")) for _ in range(2))
    gatekeeper.end_session(ended)
    assert (is_open(ended), is_open(kept), is_open("9" + kept)) == (False, True, False)
    with monkeypatch.context() as patch:
        later = time.time() + SESSION_SECONDS + 1
        patch.setattr(time, "time", lambda: later)
        assert not is_open(kept)
    assert not is_open(kept, "new key")
    assert not is_open(kept)  # Not even when the earlier key is set again.
