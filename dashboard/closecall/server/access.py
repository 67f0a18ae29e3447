"""Who may reach pages, the websocket and the API."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection, Request, cookie_parser
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from closecall.actions.registry import ROLES, Permission
from closecall.api.errors import error_reply
from closecall.model.errors import StorageError
from closecall.model.users import Identity
from closecall.server.signing_in import join, notice, sign_in
from closecall.store.engine.forwarding import STORAGE_ROUTE
from closecall.ui.shared import session
from closecall.workflows.users import KEY_PREFIX, Gatekeeper, is_same

API_PREFIXES = ("/api/", "/v1/", "/metrics", "/mcp")

# Streamlit's own routes that hold or take data. The rest are its scripts and styles.
_NEEDS = {
    "/media/": Permission.READ,
    "/_stcore/metrics": Permission.READ,
    "/_stcore/upload_file": Permission.EDIT,
}


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def identify(gatekeeper: Gatekeeper, headers: Mapping[str, str]) -> Identity | None:
    """Return whom a request with these headers comes from, or None if it must sign in."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    key = bearer.strip() if scheme.lower() == "bearer" else ""
    credential = key and gatekeeper.credential_of_key(key)
    if not credential and key.startswith(KEY_PREFIX):
        return None  # A key that was removed is refused even where none is needed.
    identity = gatekeeper.identity(
        credential or gatekeeper.credential_of_cookie(_cookie(gatekeeper, headers))
    )
    return identity or (None if gatekeeper.access_key else Identity())


def _cookie(gatekeeper: Gatekeeper, headers: Mapping[str, str]) -> str:
    return cookie_parser(headers.get("cookie", "")).get(gatekeeper.cookie_name, "")


class AccessGuard:
    """Lets in only this machine while there is no access key. With one, each request needs a key or a cookie."""

    def __init__(
        self, app: ASGIApp, gatekeeper: Gatekeeper, storage_token: str, oidc: ASGIApp | None
    ) -> None:
        self.app = app
        self._gatekeeper = gatekeeper
        self._storage_token = storage_token
        self._oidc = oidc

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        connection = HTTPConnection(scope)

        async def receive_until_access_changes() -> Message:
            message = await receive()
            is_same_as_before = identify(self._gatekeeper, connection.headers) == identity
            return message if is_same_as_before else {"type": "websocket.disconnect", "code": 1008}

        try:
            identity = scope["identity"] = identify(self._gatekeeper, connection.headers)
            reply = await self._own_reply(connection, identity, receive)
        except StorageError as error:
            reply = error_reply(scope, 503, error.message)
        if scope["type"] != "websocket":
            await (reply or self.app)(scope, receive, send)
        elif reply:
            await WebSocketClose()(scope, receive, send)
        else:
            session.socket_headers.set(connection.headers)
            await self.app(scope, receive_until_access_changes, send)

    async def _own_reply(
        self, connection: HTTPConnection, identity: Identity | None, receive: Receive
    ) -> ASGIApp | None:
        """Return a refusal, or a step of signing in or out. None lets the request through."""
        scope, gatekeeper, path = connection.scope, self._gatekeeper, connection.scope["path"]
        if path.startswith(STORAGE_ROUTE):
            is_ours = is_same(connection.headers.get("authorization", ""), f"Bearer {self._storage_token}")
            return None if is_ours else error_reply(scope, 403, "This route is private.")
        if not _same_origin(connection):
            return error_reply(scope, 403, "Requests from another site are refused.")
        if gatekeeper.access_key is None and not _is_local(connection):
            return error_reply(
                scope, 403, "This server answers only its own machine. Set CLOSECALL_API_KEY to share it."
            )
        if path == "/api/health":
            return None
        is_page = scope["type"] == "http" and not path.startswith(API_PREFIXES)
        cookie = _cookie(gatekeeper, connection.headers)
        if is_page and path == "/sign-out" and scope["method"] == "POST":
            gatekeeper.end_session(cookie)
            return RedirectResponse("/", 303)
        if is_page and path == "/join":
            return join(Request(scope), gatekeeper)
        if is_page and path.startswith("/oidc/") and self._oidc:
            return self._oidc
        if identity is None and is_page:
            return await sign_in(Request(scope, receive), gatekeeper, self._oidc is not None)
        if identity is None:
            return error_reply(
                scope, 401, "Send a key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"}
            )
        if path == "/signed-in":
            has_cookie = gatekeeper.identity(gatekeeper.credential_of_cookie(cookie)) is not None
            return JSONResponse(identity._asdict() | {"has_cookie": has_cookie})
        if identity.role == "app" and not path.startswith(API_PREFIXES):
            return notice("An application's role opens no pages.", 403)
        if any(
            path.startswith(start) and needed not in ROLES[identity.role] for start, needed in _NEEDS.items()
        ):
            return error_reply(scope, 403, "Your role may not do this.")
        return None


def _same_origin(connection: HTTPConnection) -> bool:
    origin = connection.headers.get("origin")
    return origin is None or origin.partition("://")[2].lower() == connection.headers.get("host", "").lower()


def _is_local(connection: HTTPConnection) -> bool:
    """The Host check stops a site whose name has been pointed at 127.0.0.1."""
    try:
        host = urlsplit("//" + connection.headers.get("host", "")).hostname
    except ValueError:
        return False
    return connection.client is not None and is_loopback(connection.client.host) and is_loopback(host)
