"""The real Caddy on loopback, with the configuration that `deploy/` ships and a certificate of its own."""

import os
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx

from support.serving import PATIENCE, wait_for

# It opens no other port, and leaves the machine's trusted certificates alone.
_OPTIONS = """{
	admin off
	default_bind 127.0.0.1
	auto_https disable_redirects
	local_certs
	skip_install_trust
}
"""


@contextmanager
def behind_caddy(upstream, folder):
    """Yield the proxy's `url`, the `tls` context that trusts it, and an `http` client."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        site = f"localhost:{probe.getsockname()[1]}"
    folder.mkdir()
    (folder / "Caddyfile").write_text(_OPTIONS + (Path(__file__).parents[2] / "deploy/Caddyfile").read_text())
    settings = {"CLOSECALL_SITE": site, "CLOSECALL_UPSTREAM": upstream.rstrip("/")}
    settings |= dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(folder))
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(["caddy", "run"], cwd=folder, env=os.environ | settings, stderr=log)

    def answering():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError, httpx.TransportError):
            tls = ssl.create_default_context(cafile=folder / "caddy/pki/authorities/local/root.crt")
            return httpx.get(f"https://{site}/api/health", verify=tls, trust_env=False).is_success and tls

    try:
        tls = wait_for(answering, "Caddy")
        with httpx.Client(base_url=f"https://{site}", verify=tls, trust_env=False, timeout=PATIENCE) as http:
            yield SimpleNamespace(url=f"https://{site}", tls=tls, http=http)
    finally:
        process.kill()
        process.wait()
