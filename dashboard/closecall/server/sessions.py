"""The cookies of those who signed in. Each is its own, is good only with today's key, and can be ended."""

import hashlib
import hmac
import secrets
import time
from pathlib import Path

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
