"""Which traces and results an operation is about."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from closecall.model.base import Model
from closecall.model.results import Outcome
from closecall.model.shares import TypedShare
from closecall.model.times import TypedTime


def _pairs(written: object) -> object:
    """A command and a URL give metadata as a list of `FIELD=VALUE`."""
    if not isinstance(written, list):
        return written or {}
    if not all(isinstance(pair, str) and "=" in pair for pair in written):
        raise ValueError("write FIELD=VALUE, such as channel=web")
    return dict(pair.split("=", 1) for pair in written)


# A top-level key, to its value as text.
Metadata = Annotated[dict[str, str], BeforeValidator(_pairs)]


class TraceFilter(Model):
    dataset: str | None = None
    since: TypedTime | None = None  # Inclusive.
    until: TypedTime | None = None  # Exclusive.
    trace_id: str | None = None
    search: str | None = None  # Literal text in any case, anywhere in the trace or its id.
    metadata: Metadata = {}
    min_turns: int | None = None
    min_tool_calls: int | None = None
    min_tool_errors: int | None = None
    min_duration_ms: float | None = None
    turns_below: int | None = None
    tool_calls_below: int | None = None
    tool_errors_below: int | None = None
    duration_ms_below: float | None = None
    tool: str | None = None  # This tool was called.
    without_tool: str | None = None


class ResultFilter(TraceFilter):
    classifier: str | None = None  # KEY or KEY@2. None: each classifier's newest version with results.
    labels: list[str] = []
    outcomes: list[Outcome] = []
    low_confidence: bool = False
    floor: TypedShare | None = None  # Tag by this floor instead of the stored one.
    confidence_from: TypedShare | None = None  # Both ends are inclusive.
    confidence_to: TypedShare | None = None
    confidence_bin: int | None = None
    no_confidence: bool = False
    score_from: TypedShare | None = None  # Both ends are inclusive.
    score_to: TypedShare | None = None
    score_bin: int | None = None
    probability_of: str | None = None  # With `probability_bin`: where this label's probability falls.
    probability_bin: int | None = None
    gold: Literal["right", "wrong", "unlabelled"] | None = None
    gold_label: str | None = None
    graded: str | None = None  # A `Graded` as JSON: only its answers, and `gold` reads only its labels.
    reliability_bin: int | None = None  # The chosen label's probability is in (i / 10, (i + 1) / 10].
    split: tuple[str, str] | None = None  # The probability is split between these two labels.
    model: str | None = None

    def as_query(self) -> dict[str, str | list[str]]:
        """The URL parameters that show these results on the Results page."""
        query: dict[str, str | list[str]] = {f"metadata.{key}": value for key, value in self.metadata.items()}
        for name, value in self.model_dump(mode="json", exclude_defaults=True, exclude={"metadata"}).items():
            query[name] = value if isinstance(value, list) else "true" if value is True else str(value)
        return query


def metadata_pointer(key: str) -> str:
    """The JSON pointer of a top-level key, for `t.metadata ->> $pointer`."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


# Histogram bins are [i / 20, (i + 1) / 20), and the last also holds 1.
HISTOGRAM_BINS = 20
