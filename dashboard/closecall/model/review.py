"""Labels that people give, and the queues that put traces before them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator
from pydantic.json_schema import SkipJsonSchema

from closecall.model.base import Model, UtcTime
from closecall.model.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH
from closecall.model.results import ResultFilter, StoredResult
from closecall.model.samples import Sample
from closecall.model.traces import Message
from closecall.model.values import MISSING, percent

MAX_NOTE_LENGTH = 10_000
MAX_REVIEWER_LENGTH = 100

QueueKind = Literal["decisions", "low_confidence", "sample", "disagreements", "filtered", "conflicts"]
ReviewSource = Literal[
    "api", "decisions", "low_confidence", "sample", "disagreements", "filtered", "traces", "settled"
]

RowNumber = Annotated[int, Field(ge=0, lt=2**63)]
Identifier = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
LabelName = Annotated[str, StringConstraints(min_length=1, max_length=MAX_LABEL_LENGTH)]
Reviewer = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_REVIEWER_LENGTH)
]


class NewReview(Model):
    """One person's label or note on one trace."""

    trace_id: Identifier
    dataset: Identifier | None = Field(default=None, description="Needed only if several hold this id.")
    question: Identifier
    reviewer: Reviewer
    label: LabelName | None = None
    new_label: bool = Field(default=False, description="Add the label if the question does not have it.")
    skip: bool = Field(
        default=False, description="Instead of a label. In a sample, a skipped trace widens the range."
    )
    blind: bool = Field(default=False, description="No model's answer was in view. True with `sample`.")
    note: str | None = Field(default=None, max_length=MAX_NOTE_LENGTH)
    source: ReviewSource = Field(default="api", description="`settled` replaces every earlier review.")
    sample: RowNumber | None = Field(
        default=None, description="The sample that holds the trace. Only for a label given blind."
    )
    request_id: Identifier | None = Field(default=None, description="Makes it safe to send a review again.")
    undo: bool = Field(default=False, description="Take back the review that has this `request_id`.")
    # Spares the page a search by id. It is checked against the id, never trusted.
    trace_key: SkipJsonSchema[RowNumber | None] = None
    via: SkipJsonSchema[str | None] = None  # The application that passes it on. The action sets it.

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.undo and self.request_id is None:
            raise ValueError("request_id: give the request_id of the review to take back")
        if not self.undo and not self.skip and not (self.label or self.note or "").strip():
            raise ValueError("Choose a label, or write a note.")
        return self


class RejectedReview(Model):
    index: int  # Its place in the request, from 0.
    reason: str


class SavedReviews(Model):
    saved: int
    duplicates: int
    rejected: list[RejectedReview]


class GivenLabel(Model):
    """A label in a trace's history. An imported one has no reviewer."""

    trace_id: str
    dataset: str
    question: str
    label: str | None  # None: the reviewer skipped the trace, only wrote a note, or withdrew their label.
    reviewer: str | None
    source: str
    blind: bool | None
    picked: bool  # Imported as not random.
    draw: str | None  # The random draw that it was part of, and what that was drawn from.
    note: str | None
    created_at: UtcTime
    stands: bool  # False once it is undone, or no longer counts anywhere.
    earlier_text: bool = False  # The trace's text has changed since, so it no longer counts.


class ReviewEntry(Model):
    """A review as it was saved. A later entry may correct it or take it back."""

    id: int
    trace_id: str
    dataset: str
    question: str
    label: str | None = Field(description="Null when the trace was skipped, or for an undo.")
    final_label: str | None = Field(description="The label that stands now. Null while reviewers differ.")
    reviewer: str
    via: str | None = Field(description="The application that passed the review on.")
    source: str = Field(description="`undo` takes back the entry with the same trace and `request_id`.")
    blind: bool
    sample: int | None
    note: str | None
    request_id: str | None
    created_at: UtcTime


class LabelOption(Model):
    name: str
    description: str | None
    color: str
    is_new: bool  # Only the other classifier of a comparison has it, under another question.


class Queue(Model):
    kind: QueueKind
    classifier: str  # KEY or KEY@2. A sample's own is used, whatever this says.
    dataset: str | None = None
    other: str | None = None  # For disagreements.
    sample: RowNumber | None = None
    filter: ResultFilter | None = None
    include_labelled: bool = False  # To relabel, or to give a second opinion.

    @property
    def blind(self) -> bool:
        # A settlement counts in estimates, so it is made blind too.
        return self.kind in ("sample", "conflicts")


class QueueRequest(Model):
    queue: Queue
    reviewer: Reviewer
    held: list[RowNumber] = []  # Traces that the browser already has, the one on screen first.
    passed: list[RowNumber] = []  # Traces that were labelled or skipped in this sitting.
    revisit: bool = False  # Also those that were skipped before, or that this reviewer has labelled.


class QueueCount(Model):
    total: int
    waiting: int


class Waiting(Model):
    """A trace that `decide` sent to review, and that has no gold label yet."""

    trace_id: str
    dataset: str
    classifier: str
    version: int
    question: str
    reason: str
    why: str = Field(description="The reason as a sentence.")
    since: UtcTime
    blind: bool = Field(
        description="The answer is hidden, so that a label given on this alone counts in estimates."
    )
    choice: str | None
    confidence: float | None
    input: str | None = None


class WaitingList(Model):
    waiting: int
    oldest: UtcTime | None
    traces: list[Waiting] = Field(description="Oldest first.")


class Card(Model):
    """What a reviewer sees of one trace. In a blind queue, nothing here can reveal the model's answer."""

    key: int
    trace_id: str
    dataset: str
    timestamp: UtcTime | None
    messages: list[Message]
    metadata: dict[str, Any] = {}
    answers: list[StoredResult] = []
    history: list[GivenLabel] = []
    sent: Waiting | None = None  # Why `decide` sent it here.


class QueueBatch(Model):
    order: list[int]  # The traces to show next.
    cards: list[Card]  # For those of them that the browser does not hold.
    labels: list[LabelOption]
    count: QueueCount
    sample: Sample | None = None
    reserved: int = 0  # Traces of the sample that are out with other people.
    conflicts: int = 0  # Those of the sample's holes that wait to be settled. The rest were skipped.


class Work(Model):
    """The part of a sample that was given to one person or sheet."""

    sample: int
    question: str
    holder: str
    traces: int
    done: int
    given_at: UtcTime
    prompt: str | None = None


class OwnLabel(Model):
    trace_id: str
    question: str
    label: str | None
    note: str | None
    created_at: UtcTime


class WorkList(Model):
    work: list[Work]
    labels: list[OwnLabel] = Field(default=[], description="For a labeller, their own latest labels.")


class Scorecard(Model):
    reviewer: str
    labels: int
    skipped: int
    seconds_each: float | None = Field(description="The median time between two labels on the Review page.")
    shared: int = Field(description="The traces that someone else labelled too.")
    agreed: int = Field(
        description="Those of them on which no label is commoner than theirs among the others'."
    )
    agreement: float | None
    agreement_interval: tuple[float, float] | None
    set_aside: bool
    last_at: UtcTime

    @property
    def row(self) -> dict[str, str]:
        """The card as a line of a table."""
        low, high = self.agreement_interval or (0, 1)
        span = f"{percent(low, 0)} to {percent(high, 0)}"
        agrees = f"{self.agreed:,} of {self.shared:,}, {percent(self.agreement, 0)} ({span})"
        return {
            "Reviewer": self.reviewer + " (set aside)" * self.set_aside,
            "Labels": f"{self.labels:,}",
            "Skipped": f"{self.skipped:,}",
            "Pace": MISSING if self.seconds_each is None else f"{self.seconds_each:.1f} s each",
            "Agrees with the others": agrees if self.shared else "No shared trace yet",
            "Last label (UTC)": f"{self.last_at:%Y-%m-%d %H:%M}",
        }
