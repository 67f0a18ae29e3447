"""Where a model is reached: URL, model and the name of a credential, never the credential itself."""

import ipaddress
import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, field_validator

from closecall.model.base import Model
from closecall.model.errors import ClosecallError

ADVICE = "remove it, since definitions are stored and shared. Keys belong to a connection"

_FIELD = re.compile(r"(api|access|secret|private)key|secret|password|credential|authorization|token$|^auth$")

# A key's body has a digit and a long unbroken run, which hyphenated prose such as "sk-learn-2-errors" lacks.
_BODY = r"(?=[\w.+/=-]{0,200}\d)(?=[\w.+/=-]{0,200}?[A-Za-z0-9]{12})"
_VALUE = re.compile(
    rf"""
    (?<![\w-]) (?: sk[-_] | tsk?[-_] | gsk_ | hf_ | gh[pousr]_ | github_pat_ | xox[abps]- | AIza ) {_BODY}
    | \bAKIA[0-9A-Z]{{16}}\b
    | \beyJ[\w-]{{10,500}}\.eyJ
    | (?i: \bbearer\s{{1,5}} | (?:api[ _-]?key|secret|password|token) ["']? \s? [:=] \s? ["']? ) {_BODY}
    | ://[^\s/:@]{{1,200}}:[^\s/@]{{1,200}}@
    | -----BEGIN[A-Z ]{{1,20}}PRIVATE[ ]KEY
    """,
    re.VERBOSE,
)


def looks_like_credential(text: str) -> bool:
    return _VALUE.search(text) is not None


def refuse_credentials(fields: Mapping[Any, Any]) -> None:
    """Raise a ValueError that names the field and never repeats the value."""
    for field, value in fields.items():
        if looks_like_credential(str(field)):
            raise ValueError(f"a field's name looks like a credential; {ADVICE}")
        named = _FIELD.search(re.sub(r"[\W_]", "", str(field).lower()))
        if named or any(map(looks_like_credential, _texts(value))):
            raise ValueError(f"{field}: this looks like a credential; {ADVICE}")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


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


RemoteEngine = Literal["decisions", "llm"]
# The wire formats: three for decision models, and chat completions.
Api = Literal["systemone", "openai", "gemini", "chat"]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]

TYPESAFE_URL = "https://api.typesafe.ai"
TYPESAFE_KEY_ENV = "TYPESAFE_API_KEY"
TYPESAFE_MODEL = "jev-latest"
API_NAMES: dict[Api, str] = {
    "systemone": "System One",
    "openai": "OpenAI's Decisions API",
    "gemini": "Gemini's Decisions API",
    "chat": "chat completions",
}

# jev-1.13, ~typesafe/jev-latest, typesafe-ai/jev and typesafe-jev-1.13.0 are all in use.
_JEV = re.compile(r"(?!.*router)~?(typesafe(-ai)?/|(typesafe-)?jev($|[-:]))", re.IGNORECASE)
_OTHER_DECIDERS = re.compile(
    r"-decisions?($|[-:])|(^|/)(nimble|clef|laya)($|[-:])|^liquid/d1\b", re.IGNORECASE
)
_AZURE = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")
_OUR_FIELDS = {"model", "messages", "state", "input", "questions", "stream"}
_LONGEST_EXTRA = 4_000
_MOVING = re.compile(r"^~|[-:](latest|preview)$|(^|/)jev$", re.IGNORECASE)
_ROUTE = re.compile(r"/(systemone|decisions|chat/completions)$")
_OWN_ROUTES: dict[str, Api] = {"/v1/decisions": "openai", "/v1beta/decisions": "gemini"}
_API_VERSION = re.compile(r"/v\d+[a-z0-9]*(/openai)?$")


class AccessError(ClosecallError):
    """The provider refused the key or the question, or its credit is spent. Every further call would fail too."""


def is_jev(model: str) -> bool:
    return _JEV.match(model) is not None


def is_decision_model(model: str) -> bool:
    """A guess from its id, which a test of the connection overrules."""
    return is_jev(model) or _OTHER_DECIDERS.search(model) is not None


def azure_fields(url: str) -> dict[str, str]:
    """Azure's portal shows a bare host, or a deployment's URL with `?api-version=`. Both answer at /openai/v1."""
    try:
        url = url.strip()
        parts = urlsplit(url if "://" in url else f"https://{url}")
        asked = parse_qs(parts.query).keys()
        if not (asked == {"api-version"} or (not asked and _AZURE.search(parts.hostname or ""))):
            return {}
    except ValueError:
        return {}
    prefix, in_path, _ = parts.path.partition("/openai")
    fields = {"url": f"{parts.scheme}://{parts.netloc}{prefix if in_path else ''}/openai/v1"}
    deployment = re.search(r"/deployments/([^/]+)", parts.path)
    return fields | ({"model": deployment[1]} if deployment else {})


def alias_warning(model: str | None) -> str | None:
    if model is None or not _MOVING.search(model):
        return None
    return (
        f"{model} is an alias that can move to another model, which may invalidate a floor. "
        "Name a fixed version to keep results comparable."
    )


class Connection(Endpoint):
    model: str = Field(max_length=200)
    engine: Literal["auto", "decisions", "llm"] = "auto"
    default: bool = False
    requests_per_minute: int | None = Field(default=None, ge=1, le=1_000_000)
    input_price: Price | None = None  # US dollars for a million tokens.
    output_price: Price | None = None
    extra: dict[str, Any] = {}  # More fields for every request. A null leaves one of ours out.
    api: Api | None = None  # What a test found that `model` answers on.

    @field_validator("extra", mode="before")
    @classmethod
    def _check_extra(cls, extra: Any) -> Any:
        try:
            extra = json.loads(extra.strip() or "{}") if isinstance(extra, str) else extra or {}
            size = len(json.dumps(extra, allow_nan=False))
        except (TypeError, ValueError, RecursionError):
            size = None
        if size is None or size > _LONGEST_EXTRA or not isinstance(extra, dict):
            raise ValueError('write a short JSON object, such as {"reasoning_effort": "none"}')
        if ours := sorted(_OUR_FIELDS & extra.keys()):
            raise ValueError(f"Closecall sets {ours[0]} itself; remove it")
        refuse_credentials(extra)
        return extra

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str) -> str:
        if not model.strip() or not model.strip().isprintable():
            raise ValueError("give the model's id as the provider spells it, such as jev-1.13.0")
        return model.strip()

    @property
    def fixed_engine(self) -> RemoteEngine | None:
        """The only wire format that this connection is known to speak."""
        if self.engine != "auto":
            return self.engine
        decisions_only = self.host == "api.typesafe.ai" or self.url.endswith(("/systemone", "/decisions"))
        return "decisions" if decisions_only else None

    def engine_for(self, model: str | None = None) -> RemoteEngine:
        if self.api and model in (None, self.model):
            return "llm" if self.api == "chat" else "decisions"
        return self.fixed_engine or ("decisions" if is_decision_model(model or self.model) else "llm")

    def api_for(self, engine: RemoteEngine, model: str | None = None) -> Api:
        """What a test found, or else a guess from the URL, or else from a vendor's own id for its model."""
        if engine == "llm":
            return "chat"
        if self.api and self.api != "chat":
            return self.api
        if self.url.endswith(("/systemone", "/decisions")):
            return next((api for end, api in _OWN_ROUTES.items() if self.url.endswith(end)), "systemone")
        model = model or self.model
        if self.host == "api.openai.com" or _AZURE.search(self.host) or model.startswith("gpt-"):
            return "openai"
        is_gemini = self.host == "generativelanguage.googleapis.com" or model.startswith("gemini-")
        return "gemini" if is_gemini else "systemone"

    def endpoint(self, api: Api) -> str:
        """The base may come with or without its version, or be a whole route."""
        if api != "chat" and self.url.endswith(("/systemone", "/decisions")):
            return self.url
        base = _ROUTE.sub("", self.url)
        is_google = api == "gemini" or self.host == "generativelanguage.googleapis.com"
        if base == self.url and not _API_VERSION.search(urlsplit(base).path):
            base += "/v1beta" if is_google else "/v1"
        if is_google:
            base = base.removesuffix("/openai") + ("/openai" if api == "chat" else "")
        return base + {"systemone": "/systemone", "chat": "/chat/completions"}.get(api, "/decisions")


class Answerer(Model):
    """What answers a version's questions. Anything else that answers them gets a version of its own."""

    connection: str  # Only where to find it: a connection may be renamed.
    url: str
    model: str
    extra: dict[str, Any] = {}

    def is_same(self, other: "Answerer") -> bool:
        return (self.url, self.model, self.extra) == (other.url, other.model, other.extra)

    def __str__(self) -> str:
        return f"{self.model} at {self.url}" + (f" with {json.dumps(self.extra)}" if self.extra else "")


class Route(NamedTuple):
    """Where a classifier's questions go."""

    connection: Connection
    api: Api
    model: str

    @property
    def url(self) -> str:
        return self.connection.endpoint(self.api)

    @property
    def answerer(self) -> Answerer:
        name, extra = self.connection.name, self.connection.extra
        return Answerer(connection=name, url=self.url, model=self.model, extra=extra)

    def __hash__(self) -> int:
        return hash((self.connection.name, self.api, self.model))


class Preset(Model):
    """Starting values for a new connection."""

    title: str
    url: str = ""
    model: str = ""
    key_env: str | None = None
    engine: Literal["auto", "decisions", "llm"] = "auto"
    input_price: float | None = None

    def draft(self, name: str) -> Connection:
        """Not validated, since a preset leaves blanks for the user to fill."""
        return Connection.model_construct(name=name, **self.model_dump(exclude={"title"}))


PRESETS = {
    "typesafe": Preset(
        title="TypeSafe", url=TYPESAFE_URL, model=TYPESAFE_MODEL, key_env=TYPESAFE_KEY_ENV, engine="decisions"
    ),
    "openrouter": Preset(
        title="OpenRouter",
        url="https://openrouter.ai/api/v1",
        model="typesafe/jev-1.13",
        key_env="OPENROUTER_API_KEY",
    ),
    "openai": Preset(title="OpenAI", url="https://api.openai.com/v1", key_env="OPENAI_API_KEY", engine="llm"),
    "openai-decisions": Preset(
        title="OpenAI Decisions",
        url="https://api.openai.com/v1",
        model="gpt-6-luna",
        key_env="OPENAI_API_KEY",
        engine="decisions",
    ),
    "gemini": Preset(
        title="Gemini",
        url="https://generativelanguage.googleapis.com/v1beta",
        model="gemini-decision-1",
        key_env="GEMINI_API_KEY",
    ),
    "ollama": Preset(title="Ollama", url="http://localhost:11434/v1", input_price=0),
    "llamacpp": Preset(title="llama.cpp", url="http://127.0.0.1:8080/v1", model="default", input_price=0),
    "custom": Preset(title="Custom URL"),
}


class Estimate(Model):
    """What asking would take. Tokens are counted generously, so real use is usually lower."""

    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0  # US dollars. None when a model's price is unknown.

    def __add__(self, other: "Estimate") -> "Estimate":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Estimate(calls=self.calls + other.calls, tokens=self.tokens + other.tokens, cost=cost)

    def times(self, factor: float) -> "Estimate":
        cost = None if self.cost is None else self.cost * factor
        return Estimate(calls=round(self.calls * factor), tokens=round(self.tokens * factor), cost=cost)
