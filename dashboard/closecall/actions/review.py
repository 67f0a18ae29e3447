"""Saving people's labels, and reading them back."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, ValidateAs

from closecall.actions.fields import AnyKey, Cursor, Key, PageSize, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.base import Model
from closecall.model.classifiers import parse_reference
from closecall.model.review import GivenLabel, NewReview, ReviewEntry, ReviewSource, SavedReviews, WaitingList
from closecall.store.classifiers.catalog import find_version
from closecall.store.data.traces import get_traces
from closecall.store.review.history import reviews_after, standing_labels
from closecall.store.review.queues import unanswered_decisions, why_sent
from closecall.workflows.review import dealing
from closecall.workflows.review.dealing import label_trace


class LabelPage(Model):
    labels: list[GivenLabel]
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last.")


class ReviewFeed(Model):
    reviews: list[ReviewEntry]
    next_cursor: str = Field(description="Pass it as `cursor` for what was saved after these, now or later.")


@action(Permission.REVIEW, "POST /api/review", updates_floors="soon")
def review(
    caller: Caller,
    trace_id: str,
    *,
    question: str,
    reviewer: str,
    label: str | bool | None = None,
    note: str | None = None,
    dataset: str | None = None,
    sample: int | None = None,
    blind: bool = False,
    skip: bool = False,
    new_label: bool = False,
    definition: str | None = None,
    source: ReviewSource = "api",
) -> SavedReviews:
    """Save one person's label or note. Give `sample`, or `blind`, only if they did not see the model's answer.

    `new_label` adds a label that the question lacks. So does a `definition`, which can also start a new
    question, and puts a new failure mode in the taxonomy.
    """
    given = fill(NewReview, locals(), label=str(label).lower() if isinstance(label, bool) else label)
    _check_allowed(caller, given)
    if definition is None:
        dealing.save_review(caller.store, given)
    else:
        caller.require(Permission.EDIT)
        label_trace(caller.store, given, definition)
    return SavedReviews(saved=1, duplicates=0, rejected=[])


@action(Permission.REVIEW, "POST /api/reviews", command="review", updates_floors="soon")
def save_reviews(
    caller: Caller,
    reviews: Annotated[
        Sequence[NewReview | Mapping[str, Any]],
        ValidateAs(Annotated[list[NewReview], Field(max_length=1_000)], list),
    ],
) -> SavedReviews:
    """Save people's labels, in order. One that cannot be stored is listed, and the rest are saved."""
    checked = [NewReview.parse(one) for one in reviews]
    for one in checked:
        _check_allowed(caller, one)
    return dealing.save_reviews(caller.store, checked)


def _check_allowed(caller: Caller, given: NewReview) -> None:
    """A blind label counts in proofs, so only those who label may give one."""
    if given.blind or given.sample is not None:
        caller.require(Permission.LABEL)
    if given.new_label or given.source == "settled":
        caller.require(Permission.EDIT)


@action(Permission.READ_REVIEWS, "GET /api/reviews")
def reviews(
    caller: Caller,
    *,
    question: str | None = None,
    dataset: str | None = None,
    limit: PageSize = 100,
    cursor: Cursor = None,
) -> ReviewFeed:
    """Follow reviews in the order saved. A correction or an undo is an entry too, and imported labels are not."""
    entries = reviews_after(caller.store, question, dataset, int(cursor or 0), limit)
    return ReviewFeed(reviews=entries, next_cursor=str(entries[-1].id) if entries else cursor or "0")


@action(Permission.READ, "GET /api/labels")
def labels(
    caller: Caller,
    key: AnyKey = None,
    *,
    dataset: str | None = None,
    limit: PageSize = 100,
    cursor: Cursor = None,
) -> LabelPage:
    """Page through the gold labels that stand on a classifier's question. `limit` counts traces."""
    question = None if key is None else find_version(caller.store, key).question
    found, last = standing_labels(caller.store, question, dataset, int(cursor or 0), limit)
    return LabelPage(labels=found, next_cursor=None if last is None else str(last))


@action(Permission.READ_REVIEWS, "GET /api/queue")
def queue(caller: Caller, key: Key, *, dataset: str | None = None, limit: PageSize = 100) -> WaitingList:
    """List the traces that `decide` sent to review and that have no gold label yet, oldest first."""
    key = parse_reference(key).key
    keys, count, oldest = unanswered_decisions(caller.store, key, dataset, limit)
    sent = why_sent(caller.store, key, keys)
    traces = [sent[trace.key].but(input=trace.input) for trace in get_traces(caller.store, keys)]
    return WaitingList(waiting=count, oldest=oldest, traces=traces)
