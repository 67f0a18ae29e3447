"""Review: dealing out the traces of a queue, and saving the labels that come back."""

import threading
import time
from collections.abc import Callable

from closecall.model.classifiers import HEALTHY, Version
from closecall.model.definitions import FAILURE_MODE_QUESTION, NO_MATCH, NOUL_LABELS, folded
from closecall.model.errors import ForbiddenError, InputError
from closecall.model.results import StoredResult, sureness_of
from closecall.model.review import Card, NewReview, Queue, QueueBatch, QueueCount, QueueRequest, SavedReviews
from closecall.model.samples import Sample, StoredSample
from closecall.model.values import side_of
from closecall.store.classifiers.catalog import find_version, list_classifiers, list_versions
from closecall.store.classifiers.labels import question_labels
from closecall.store.classifiers.taxonomy import list_modes
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.results.stored import results_for_traces
from closecall.store.review.history import label_history
from closecall.store.review.queues import label_options, labelled_and_disputed, waiting_traces, why_sent
from closecall.store.review.reviews import add_label, append_reviews, may_add_labels
from closecall.store.review.team import list_work, traces_out, waiting_for
from closecall.store.samples.stored import find_sample
from closecall.workflows.classifiers.taxonomy import add_mode
from closecall.workflows.proofs.choosing import sample_grading
from closecall.workflows.samples.progress import SampleTracker
from closecall.workflows.samples.watch import describe_watch, open_periods

# A reviewer holds only the next few traces, so that even a short queue is shared.
CLAIMED = 10
LEASE_SECONDS = 300


class Claims:
    """Which traces each reviewer is about to see. It is only advice: two labels for one trace are both stored."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._held: dict[tuple[str, str], tuple[float, set[int]]] = {}

    def count(self) -> int:
        with self._lock:
            return sum(len(keys) for _, keys in self._held.values())

    def arrange(self, question: str, reviewer: str, keys: list[int], on_screen: list[int]) -> list[int]:
        """Claim the first free traces. Those that others hold come last, from the far end."""
        reviewer = reviewer.lower()
        with self._lock:
            moment = self._clock()
            self._held = {owner: claim for owner, claim in self._held.items() if claim[0] > moment}
            taken = {
                key
                for (asked, holder), (_, held) in self._held.items()
                if asked == question and holder != reviewer
                for key in held
            }
            free = [key for key in keys if key not in taken]
            self._held[question, reviewer] = (moment + LEASE_SECONDS, {*on_screen, *free[:CLAIMED]})
        return free + [key for key in reversed(keys) if key in taken]


# Enough for the fastest reviewer to keep going while a busy server fetches more.
BATCH_SIZE = 60


def save_reviews(store: Store, reviews: list[NewReview]) -> SavedReviews:
    with store.hold():
        return append_reviews(store, [_with_label_added(store, review) for review in reviews])


def save_review(store: Store, review: NewReview) -> None:
    for rejected in save_reviews(store, [review]).rejected:
        raise InputError(rejected.reason)


def next_batch(store: Store, request: QueueRequest, claims: Claims, only_own: bool = False) -> QueueBatch:
    """Deal the next traces of a queue. Work that was given to the reviewer comes first, or with `only_own` alone."""
    if (own := _own_batch(store, request, only_own)) is not None:
        return own
    queue, limit = request.queue, BATCH_SIZE + claims.count()
    sample, conflicts, reserved = None, 0, 0
    if queue.sample is not None:
        # A request that names a sample gets that sample's blind queue, whatever else it says.
        stored = find_sample(store, queue.sample)
        queue = sample_queue(stored.id, queue.include_labelled)
        subject = sample_grading(store, stored)
        question, versions = subject.question, subject.versions
        front, count, sample, conflicts, reserved = _front_of_sample(store, request, stored, limit)
    else:
        if queue.kind == "sample":
            raise InputError("Say which sample to review.")
        if queue.kind == "disagreements" and queue.other is None:
            raise InputError("Say which other classifier to find disagreements with.")
        versions = [find_version(store, ref) for ref in (queue.classifier, queue.other) if ref is not None]
        question = versions[0].question
        front, count = waiting_traces(store, request, versions, limit)
    order = claims.arrange(question, request.reviewer, front, request.held[:1])[:BATCH_SIZE]
    return QueueBatch(
        order=order,
        cards=_cards(store, queue, versions, [key for key in order if key not in request.held]),
        labels=label_options(store, question, versions),
        count=count,
        sample=sample,
        conflicts=conflicts,
        reserved=reserved,
    )


def _own_batch(store: Store, request: QueueRequest, only_own: bool) -> QueueBatch | None:
    """Deal what is out with this reviewer, with no figure about the sample."""
    sample = request.queue.sample
    work = [] if sample is None else list_work(store, sample, request.reviewer)
    if sample is None or not work:
        if only_own:
            raise ForbiddenError(
                "That is not part of the work that you were given, or it has been taken back."
            )
        return None
    waiting = [
        one.trace
        for one in waiting_for(store, sample, request.reviewer, request.revisit)
        if one.trace not in request.passed
    ]
    if not (waiting or only_own):
        return None
    grading, order = sample_grading(store, find_sample(store, sample)), waiting[:BATCH_SIZE]
    return QueueBatch(
        order=order,
        cards=_cards(store, sample_queue(sample), [], [key for key in order if key not in request.held]),
        labels=[
            one
            for one in label_options(store, grading.question, grading.versions)
            if not (one.is_new and only_own)
        ],
        count=QueueCount(total=work[0].traces, waiting=len(waiting)),
    )


def sample_queue(sample: int, include_labelled: bool = False) -> Queue:
    return Queue(kind="sample", classifier="", sample=sample, include_labelled=include_labelled)


def _front_of_sample(
    store: Store, request: QueueRequest, stored: StoredSample, limit: int
) -> tuple[list[int], QueueCount, Sample, int, int]:
    passed = set(request.passed)
    # Traces that were passed a moment ago may not be saved yet.
    out = traces_out(store, stored.question)
    ahead = 2 * limit + len(out)
    periods = open_periods(store, stored) if stored.kind == "watch" else [SampleTracker(store, stored, ahead)]
    sample = describe_watch(store, stored) if stored.kind == "watch" else periods[0].sample
    holes = [key for progress in periods for key in progress.unresolved_keys]
    again = (
        [key for progress in periods for key in progress.labelled_keys]
        if request.queue.include_labelled
        else []
    )
    own, disputed = labelled_and_disputed(store, stored.question, request.reviewer, holes + again)
    revisited = [key for key in holes if key not in disputed] if request.revisit else []
    revisited += [key for key in again if request.revisit or key not in own]
    coming = [key for progress in periods for key in progress.next_keys(ahead)]
    earlier, fresh = (
        [key for key in keys if key not in passed and key not in out] for keys in (revisited, coming)
    )
    waiting = len(earlier) + (max(sample.remaining - len(coming) + len(fresh), 1) if fresh else 0)
    total = (
        (len(again) if request.queue.include_labelled else sample.labelled) + sample.holes + sample.remaining
    )
    return (
        [*earlier, *fresh][:limit],
        QueueCount(total=total, waiting=waiting),
        sample,
        len(disputed),
        len(out.intersection(coming)),
    )


def _with_label_added(store: Store, review: NewReview) -> NewReview:
    """Add a review's new label to its question, taking turns with other writers so it is added once."""
    side = side_of(review.label)
    if side and set(question_labels(store, review.question)) == set(NOUL_LABELS):
        return review.model_copy(update={"label": side})
    if review.undo or not review.new_label or review.label is None:
        return review
    known = question_labels(store, review.question)
    alike = [name for name in known if folded(name) == folded(review.label)]
    if review.label in alike or not may_add_labels(store, review.question):
        return review
    name = alike[0] if alike else " ".join(review.label.split())
    if not alike:
        add_label(store, review.question, name)
    return review.model_copy(update={"label": name})


def _cards(store: Store, queue: Queue, versions: list[Version], keys: list[int]) -> list[Card]:
    if not keys:
        return []
    if queue.kind == "decisions":
        return _sent_cards(store, queue, versions[0].key, keys)
    # Metadata may hold a copy of the model's answer, and an earlier label may have accepted it.
    history = {} if queue.kind == "sample" else label_history(store, versions[0].question, keys)
    answers = [] if queue.blind else [_answers(store, version, keys, queue) for version in versions]
    return [
        Card(
            key=trace.key,
            trace_id=trace.id,
            dataset=trace.dataset,
            timestamp=trace.timestamp,
            messages=trace.conversation,
            metadata={} if queue.blind else trace.metadata,
            answers=[by_trace[trace.key] for by_trace in answers if trace.key in by_trace],
            history=history.get(trace.key, []),
        )
        for trace in get_traces(store, keys)
    ]


def _sent_cards(store: Store, queue: Queue, key: str, keys: list[int]) -> list[Card]:
    """Deal each trace with the answer that it was decided on, or as a sample's is dealt if that is to be hidden."""
    sent, cards = why_sent(store, key, keys), list[Card]()
    versions = {version.number: version for version in list_versions(store, key)}
    for blind, number in {(one.blind or one.version not in versions, one.version) for one in sent.values()}:
        alike = [
            trace
            for trace, one in sent.items()
            if one.version == number and (one.blind or number not in versions) == blind
        ]
        dealt = queue.but(kind="sample" if blind else "filtered")
        cards += _cards(store, dealt, [] if blind else [versions[number]], alike)
    return [card.but(sent=sent[card.key]) for card in cards]


def _answers(store: Store, version: Version, keys: list[int], queue: Queue) -> dict[int, StoredResult]:
    """Return each trace's trial that put it in the queue: the least sure, or the first that was compared."""

    def preference(result: StoredResult) -> tuple[bool, float, int]:
        sureness = None if queue.kind == "disagreements" else sureness_of(version.kind, result)
        return result.error is not None, 1 if sureness is None else sureness, result.trial

    results = sorted(results_for_traces(store, version, keys), key=preference, reverse=True)
    return {result.trace_key: result for result in results}


def offered_labels(store: Store, question: str) -> dict[str, str | None]:
    """Return the labels that a question offers, each with its definition if it is a failure mode."""
    if question == FAILURE_MODE_QUESTION:
        return {NO_MATCH: HEALTHY} | {mode.name: mode.definition for mode in list_modes(store)}
    return dict.fromkeys(question_labels(store, question))


def label_trace(store: Store, review: NewReview, definition: str = "") -> None:
    """Save a review, and add its label if that is new. A new failure mode needs a `definition`."""
    with store.hold():
        known = {folded(name): name for name in offered_labels(store, review.question)}
        if review.label and folded(review.label) not in known:
            if review.question == FAILURE_MODE_QUESTION:
                add_mode(store, review.label, definition, is_first_case=True)
            elif all(other.question != review.question for other in list_classifiers(store)):
                add_label(store, review.question, " ".join(review.label.split()))
        save_review(store, review.model_copy(update={"new_label": True}))
