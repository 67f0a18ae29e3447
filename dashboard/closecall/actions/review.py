"""Saving people's labels, and reading them back."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, ValidateAs

from closecall.actions.fields import AnyKey, Cursor, Key, PageSize, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.base import Model
from closecall.model.classifiers import parse_reference
from closecall.model.errors import ForbiddenError
from closecall.model.review import (
    GivenLabel,
    NewReview,
    ReviewEntry,
    ReviewSource,
    SavedReviews,
    Scorecard,
    WaitingList,
)
from closecall.stats.intervals import wilson
from closecall.store.classifiers.catalog import find_version
from closecall.store.data.traces import get_traces
from closecall.store.review.history import reviews_after, standing_labels
from closecall.store.review.queues import unanswered_decisions, why_sent
from closecall.store.review.team import given_to, mark_aside, tally_reviewers
from closecall.workflows.review import dealing
from closecall.workflows.review.dealing import label_trace
from closecall.workflows.samples.starting import question_of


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
    reviewer: str | None = None,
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
    question, and puts a new failure mode in the taxonomy. A signed-in person's review carries their own name.
    """
    label, reviewer = str(label).lower() if isinstance(label, bool) else label, reviewer or caller.person
    (given,) = _as_allowed(caller, [fill(NewReview, locals())])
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
    return dealing.save_reviews(caller.store, _as_allowed(caller, [NewReview.parse(one) for one in reviews]))


def _as_allowed(caller: Caller, reviews: list[NewReview]) -> list[NewReview]:
    """Refuse reviews that the caller may not give, and put the caller's name on the rest."""
    for given in reviews:
        if given.blind or given.sample is not None:  # A blind label counts in proofs.
            caller.require(Permission.LABEL)
        if given.new_label or given.source == "settled":
            caller.require(Permission.EDIT)
    if caller.labeller:
        theirs = given_to(caller.store, caller.labeller)
        datasets = {(sample, question, trace): dataset for sample, question, dataset, trace in theirs}
        reviews = [
            one.but(dataset=one.dataset or datasets.get((one.sample or 0, one.question, one.trace_id)))
            for one in reviews
        ]
        if any((one.sample, one.question, one.dataset, one.trace_id) not in theirs for one in reviews):
            raise ForbiddenError(
                "That trace is not in the work that you were given, or it has been taken back."
            )
    via = caller.name if caller.is_application else None
    return [one.but(reviewer=caller.person or one.reviewer, via=via) for one in reviews]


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


@action(Permission.READ, "GET /api/queue")
def queue(caller: Caller, key: Key, *, dataset: str | None = None, limit: PageSize = 100) -> WaitingList:
    """List the traces that `decide` sent to review and that have no gold label yet, oldest first."""
    key = parse_reference(key).key
    keys, count, oldest = unanswered_decisions(caller.store, key, dataset, limit)
    sent = why_sent(caller.store, key, keys)
    traces = [sent[trace.key].but(input=trace.input) for trace in get_traces(caller.store, keys)]
    return WaitingList(waiting=count, oldest=oldest, traces=traces)


@action(Permission.READ, "GET /api/reviewers")
def reviewers(caller: Caller, key: AnyKey = None) -> list[Scorecard]:
    """List each reviewer's labels, pace and agreement with the others, on a classifier's question or on all."""
    question = None if key is None else question_of(caller.store, key)
    return [
        Scorecard(
            **dict(one),
            agreement=one.agreed / one.shared if one.shared else None,
            agreement_interval=wilson(one.agreed, one.shared),
        )
        for one in tally_reviewers(caller.store, question)
    ]


@action(Permission.ADMIN, "POST /api/reviewers/set-aside", command="set-aside")
def set_aside(caller: Caller, reviewer: str, *, undo: bool = False) -> None:
    """Stop counting one reviewer's labels anywhere, or with `undo` count them again. Floors follow."""
    mark_aside(caller.store, reviewer.strip(), not undo)
