"""A webhook on loopback that keeps what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

TOKEN = "planted-hook-token"


@contextmanager
def fake_webhook():
    """Answers with each of `statuses` in turn, then 200. `taken` holds the messages that got a 200."""
    hook = SimpleNamespace(statuses=[], taken=[], keys=[], retry_after=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = hook.statuses.pop(0) if hook.statuses else 200
            hook.keys.append(self.headers["Idempotency-Key"])
            if status == 200:
                hook.taken.append(message)
            self.send_response(status)
            if hook.retry_after:
                self.send_header("Retry-After", hook.retry_after)
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.url = f"http://127.0.0.1:{server.server_port}/services/{TOKEN}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()
