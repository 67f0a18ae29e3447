"""Who may reach pages, the websocket and the API."""

import hashlib
import hmac
import ipaddress
import secrets
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from closecall.api.errors import error_reply
from closecall.store.engine.forwarding import STORAGE_ROUTE
from closecall.store.engine.scratch import write_private

SESSION_SECONDS = 30 * 86400


class Sessions:
    """A cookie is `EXPIRY-NONCE.SIGNATURE`. Only ended ones are stored, so signing in needs no disk."""

    def __init__(self, key: str, database: Path) -> None:
        # Slow to derive, so that a cookie is no quick way to guess the key.
        self._secret = hashlib.pbkdf2_hmac("sha256", key.encode(), b"closecall sessions", 100_000)
        self.cookie_name = f"closecall_{self._signature('name')[:8]}"  # Servers on one host share a jar.
        self._file = database.with_name(f"{database.name}.ended")
        self._ended = set(self._file.read_text("latin-1").split() if self._file.exists() else ())

    def start(self) -> str:
        session = f"{int(time.time()) + SESSION_SECONDS}-{secrets.token_hex(16)}"
        return f"{session}.{self._signature(session)}"

    def is_open(self, cookie: str) -> bool:
        session, _, signature = cookie.partition(".")
        is_ours = hmac.compare_digest(signature.encode(), self._signature(session).encode())
        return is_ours and _is_in_date(session) and session not in self._ended

    def end(self, cookie: str) -> None:
        if self.is_open(cookie):
            self._ended = {cookie.partition(".")[0], *filter(_is_in_date, self._ended)}
            write_private(self._file, "\n".join(self._ended))

    def _signature(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(), "sha256").hexdigest()


def _is_in_date(session: str) -> bool:
    expiry = session.partition("-")[0]
    return expiry.isdecimal() and int(expiry) > time.time()


API_PREFIXES = ("/api/", "/v1/")

_SIGN_IN_PAGE = Path(__file__).with_name("sign_in.html")
_MAX_FORM_BYTES = 10_000


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class AccessGuard:
    """Without a key, loopback only. With one, a Bearer header or the sign-in form's cookie."""

    def __init__(self, app: ASGIApp, key: str | None, storage_token: str, database: Path) -> None:
        self.app = app
        self._key = key
        self._storage_token = storage_token
        self._sessions = Sessions(key or storage_token, database)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_until_signed_out() -> Message:
            message = await receive()
            if await self._own_reply(scope, receive) is None:
                return message
            return {"type": "websocket.disconnect", "code": 1008}

        reply = None if scope["type"] == "lifespan" else await self._own_reply(scope, receive)
        if reply is None:
            await self.app(scope, receive_until_signed_out if scope["type"] == "websocket" else receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await reply(scope, receive, send)

    async def _own_reply(self, scope: Scope, receive: Receive) -> Response | None:
        """A refusal, or a step of signing in or out. None lets the request through."""
        connection = HTTPConnection(scope)
        path = scope["path"]
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        if path.startswith(STORAGE_ROUTE):
            return (
                None
                if _same(bearer, self._storage_token)
                else error_reply(scope, 403, "This route is private.")
            )
        if not _same_origin(connection):
            return error_reply(scope, 403, "Requests from another site are refused.")
        if self._key is None and not _is_local(connection):
            return error_reply(
                scope, 403, "This server answers only its own machine. Set CLOSECALL_API_KEY to share it."
            )
        cookie = connection.cookies.get(self._sessions.cookie_name, "")
        if path == "/sign-out" and scope.get("method") == "POST":
            self._sessions.end(cookie)
            return RedirectResponse("/", 303)
        signed_in = self._sessions.is_open(cookie)
        if self._key is None or signed_in or path == "/api/health" or _same(bearer, self._key):
            return JSONResponse(signed_in) if path == "/signed-in" else None
        if scope["type"] == "websocket" or path.startswith(API_PREFIXES):
            message = "Send the access key as `Authorization: Bearer KEY`."
            return error_reply(scope, 401, message, {"WWW-Authenticate": "Bearer"})
        return await self._sign_in(Request(scope, receive), self._key)

    async def _sign_in(self, request: Request, key: str) -> Response:
        """The form posts to the address that was asked for, so a shared link survives signing in."""
        page = _SIGN_IN_PAGE.read_text("utf-8")
        if request.method != "POST":
            return HTMLResponse(page, 401)
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_FORM_BYTES:
                break
        if not _same(parse_qs(body.decode(errors="replace")).get("key", [""])[0].strip(), key):
            return HTMLResponse(page.replace(" hidden>", ">"), 401)
        query = request.scope["query_string"].decode("latin-1")
        path = "/" + request.scope["path"].lstrip("/\\")  # Two slashes would name another site.
        reply = RedirectResponse(f"{path}?{query}" if query else path, 303)
        name, secure = self._sessions.cookie_name, request.scope["scheme"] == "https"
        reply.set_cookie(name, self._sessions.start(), SESSION_SECONDS, httponly=True, secure=secure)
        return reply


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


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
