"""The pages that someone sees before they are signed in: the form, an invitation, and a refusal."""

from pathlib import Path
from urllib.parse import parse_qs

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from closecall.workflows.users import SESSION_SECONDS, Gatekeeper

_PAGE = jinja2.Template(Path(__file__).with_name("sign_in.html").read_text("utf-8"), autoescape=True)
_MAX_FORM_BYTES = 10_000
# An invitation is in the address, which must not be cached or passed on to another site.
_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"}


def notice(text: str, status: int) -> Response:
    return HTMLResponse(_PAGE.render(notice=text), status, _PRIVATE)


async def sign_in(request: Request, gatekeeper: Gatekeeper, has_oidc: bool) -> Response:
    """Show or take the form. It posts to the address that was asked for, so a shared link survives signing in."""
    query = request.scope["query_string"].decode("latin-1")
    asked, fault = request.scope["path"] + (query and f"?{query}"), None
    if request.method == "POST":
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_FORM_BYTES:
                break
        credential = gatekeeper.credential_of_key(
            parse_qs(body.decode(errors="replace")).get("key", [""])[0].strip()
        )
        identity = gatekeeper.identity(credential)
        if credential and identity and identity.role != "app":
            return signed_in(request, gatekeeper, credential, asked)
        fault = (
            "An application's key opens no pages."
            if identity
            else "That is not the key. Check it and try again."
        )
    return HTMLResponse(_PAGE.render(fault=fault, oidc=has_oidc, asked=asked), 401, _PRIVATE)


def join(request: Request, gatekeeper: Gatekeeper) -> Response:
    """Show or take an invitation. Opening it uses nothing up, since chat programs open links for previews."""
    token = request.query_params.get("invitation", "")
    if request.method == "POST" and (credential := gatekeeper.accept_invitation(token)):
        return signed_in(request, gatekeeper, credential, "/")
    if account := gatekeeper.invited(token):
        return HTMLResponse(_PAGE.render(invited=account.user), 200, _PRIVATE)
    return notice("This invitation has been used, or has expired. Ask an admin for a new link.", 403)


def signed_in(request: Request, gatekeeper: Gatekeeper, credential: str, address: str) -> Response:
    reply = RedirectResponse("/" + address.lstrip("/\\"), 303)  # Two slashes would name another site.
    cookie, secure = gatekeeper.start_session(credential), request.scope["scheme"] == "https"
    reply.set_cookie(gatekeeper.cookie_name, cookie, SESSION_SECONDS, httponly=True, secure=secure)
    return reply
