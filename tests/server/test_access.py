"""The corners of the access rules. test_server.py has the main paths, in a browser."""

import re

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from closecall.store.engine.location import read_address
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
