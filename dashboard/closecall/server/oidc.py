"""Signing in through an OpenID Connect provider. It proves who someone is, and the roster says what they may do."""

import logging
import os
import secrets
from collections.abc import Awaitable, Callable

import httpx
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from closecall.model.errors import InputError
from closecall.server.signing_in import notice, signed_in
from closecall.workflows.users import Gatekeeper

_log = logging.getLogger(__name__)


def oidc_app(gatekeeper: Gatekeeper, issuer: str) -> Starlette:
    """Build the two routes: `/oidc/start` leads to the provider, which leads back to `/oidc/callback`."""
    # Their cryptography is slow to load, and most servers never need it.
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.starlette_client import OAuth
    from joserfc.errors import JoseError

    if not (client_id := os.environ.get("CLOSECALL_OIDC_CLIENT_ID", "").strip()):
        raise InputError("CLOSECALL_OIDC_ISSUER is set, so set CLOSECALL_OIDC_CLIENT_ID too.")
    provider = OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=os.environ.get("CLOSECALL_OIDC_CLIENT_SECRET", "").strip() or None,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
    )

    async def start(request: Request) -> Response:
        request.session["next"] = request.query_params.get("next", "/")
        base = os.environ.get("CLOSECALL_URL") or str(request.base_url)
        reply: Response = await provider.authorize_redirect(request, f"{base.rstrip('/')}/oidc/callback")
        return reply

    async def callback(request: Request) -> Response:
        claims = (await provider.authorize_access_token(request))["userinfo"]
        email = None if claims.get("email_verified") in (False, "false") else claims.get("email")
        if credential := gatekeeper.accept_oidc(f"{claims['iss']} {claims['sub']}", email):
            return signed_in(request, gatekeeper, credential, request.session.pop("next", "/"))
        return notice(
            f"No user here has the verified address {email or 'that you gave'}. Ask an admin to add you.", 403
        )

    def explained(step: Callable[[Request], Awaitable[Response]]) -> Callable[[Request], Awaitable[Response]]:
        async def run(request: Request) -> Response:
            try:
                return await step(request)
            except (AuthlibBaseError, JoseError, httpx.HTTPError, KeyError, ValueError) as error:
                _log.warning(
                    "A sign-in through OIDC failed: %s", getattr(error, "error", type(error).__name__)
                )
                return notice(
                    "Signing in through your organisation did not work. Try again, or tell an admin.", 401
                )

        return run

    return Starlette(
        routes=[Route("/oidc/start", explained(start)), Route("/oidc/callback", explained(callback))],
        middleware=[
            Middleware(SessionMiddleware, secrets.token_hex(32), "oidc_closecall", max_age=600, path="/oidc")
        ],
    )
