"""An OpenID Connect provider on loopback. It signs in whoever `claims` names, and checks PKCE."""

import base64
import hashlib
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey


@contextmanager
def fake_oidc():
    key, asked = RSAKey.generate_key(2048, {"kid": "1"}), {}
    provider = SimpleNamespace(claims={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            if address.path == "/authorize":
                asked.update(parse_qsl(address.query))
                back = f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}"
                self.reply({}, 302, Location=back)
            elif address.path == "/keys":
                self.reply({"keys": [key.as_dict(private=False)]})
            else:
                routes = {
                    "authorization_endpoint": "authorize",
                    "token_endpoint": "token",
                    "jwks_uri": "keys",
                }
                self.reply(
                    {"issuer": provider.url}
                    | {name: f"{provider.url}/{path}" for name, path in routes.items()}
                )

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            if proof.decode().rstrip("=") != asked["code_challenge"]:
                self.reply({"error": "invalid_grant"}, 400)
                return
            usual = {"iss": provider.url, "aud": asked["client_id"], "nonce": asked["nonce"]}
            claims = usual | {"iat": int(time.time()), "exp": int(time.time()) + 600} | provider.claims
            token = jwt.encode({"alg": "RS256", "kid": "1"}, claims, key)
            self.reply({"access_token": "a", "token_type": "Bearer", "id_token": token})

        def reply(self, body, status=200, **headers):
            self.send_response(status)
            for name, value in (headers | {"Content-Type": "application/json"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        provider.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield provider
        finally:
            server.shutdown()
