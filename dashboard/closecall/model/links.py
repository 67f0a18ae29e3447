"""A saved way to a project in a tracing tool, and what pulls and pushes report."""

from datetime import timedelta
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from closecall.model.base import Model, UtcTime, read_with
from closecall.model.connections import Endpoint
from closecall.model.errors import ClosecallError
from closecall.model.traces import DEFAULT_DATASET
from closecall.model.values import counted, parse_duration

ToolName = Literal["langfuse", "phoenix", "langsmith"]


class LinkError(ClosecallError):
    """The tool could not be reached, or refused."""


class Usual(NamedTuple):
    """A tool's title, and what a link starts with. The variable is read only at this URL."""

    title: str
    url: str
    key_env: str | None


TOOLS: dict[ToolName, Usual] = {
    "langfuse": Usual("Langfuse", "https://cloud.langfuse.com", "LANGFUSE_SECRET_KEY"),
    "phoenix": Usual("Phoenix", "http://localhost:6006", None),
    "langsmith": Usual("LangSmith", "https://api.smith.langchain.com", "LANGSMITH_API_KEY"),
}


def _period(text: str) -> timedelta | str:
    return text if text.startswith("P") else parse_duration(text)  # As JSON holds it, or as it is typed.


class Link(Endpoint):
    to: ToolName
    project: str | None = Field(default=None, min_length=1, max_length=200)  # Langfuse's keys name theirs.
    dataset: str = Field(default=DEFAULT_DATASET, min_length=1, max_length=200)
    every: Annotated[timedelta | None, read_with(_period)] = None
    requests_per_minute: int | None = Field(default=None, ge=1, le=1_000_000)
    workspace: str | None = Field(default=None, pattern=r"^[0-9A-Za-z-]{1,64}$")  # Its id, for LangSmith.

    @field_validator("every")
    @classmethod
    def _check_every(cls, every: timedelta | None) -> timedelta | None:
        if every is not None and not timedelta(minutes=1) <= every <= timedelta(days=366):
            raise ValueError("give a time from a minute to a year, such as 15min or 1d")
        return every

    @model_validator(mode="after")
    def _check_project(self) -> Self:
        if self.to == "phoenix" and set(self.project or "") & set("/?#"):
            raise ValueError("project: Phoenix takes no / ? or # in a name here; give the project's id")
        return self

    @property
    def title(self) -> str:
        return TOOLS[self.to].title

    @property
    def source(self) -> tuple[str | None, ...]:
        """With another, what was pulled and pushed before says nothing."""
        return self.to, self.url, self.project, self.workspace


class LinkState(Model):
    pulled_until: UtcTime | None = None
    tried_at: UtcTime | None = None
    outcome: str | None = None  # Of the last pull: what it added, or why it failed.
    failed: bool = False
    pulled_from: dict[int, UtcTime] = {}  # By import, so that an undone one can be pulled again.
    classifiers: list[str] = []  # Those whose answers came from the tool.


class SavedLink(Link, LinkState):
    pass


class Outgoing(Model):
    """An answer or a review label, on its way to a trace in the tool."""

    id: str  # The same each time, so that sending it again overwrites.
    trace_id: str
    trace_time: UtcTime
    name: str
    label: str | None
    score: float | None = None
    by_person: bool = False
    is_update: bool = False
    comment: str | None = None
    environment: str | None = None  # The trace's. Langfuse hides a score that is in another.
    details: dict[str, Any] = {}


class PushReport(Model):
    results: int = 0
    labels: int = 0
    unchanged: int = 0
    failed: int = 0
    notes: list[str] = []

    @property
    def summary(self) -> str:
        others = {"already there": self.unchanged, "refused": self.failed}
        rest = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
        return f"Pushed {counted(self.results, 'answer')} and {counted(self.labels, 'review label')}{rest}."
