"""A place that Closecall calls: a name, a URL and the name of a credential, never the credential itself."""

import ipaddress
import re
from urllib.parse import urlsplit

from pydantic import field_validator

from closecall.model.base import Model


class Endpoint(Model):
    name: str
    url: str
    key_env: str | None = None  # Without one, the key is the stored one, if any.

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w .-]{0,59}", name.strip()):
            raise ValueError("use up to 60 letters, digits, spaces, dots, _ and -, such as openrouter")
        return name.strip()

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        url = url.strip().rstrip("/")
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable or " " in url or not url.isprintable():
            raise ValueError("give the base URL, starting with https:// or http://")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("leave out any user name, password and ?query; the key is given separately")
        return url

    @field_validator("key_env")
    @classmethod
    def _check_key_env(cls, variable: str | None) -> str | None:
        variable = (variable or "").strip().removeprefix("$")
        # Upper case only, because many keys are valid lower-case variable names.
        if variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,99}", variable):
            raise ValueError("give the upper-case name of a variable, such as OPENAI_API_KEY, not the key")
        return variable or None

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def on_this_machine(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
