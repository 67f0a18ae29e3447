"""Review: dealing out the traces of a queue, and saving the labels that come back."""

from closecall.model.catalog import Version
from closecall.model.definitions import NOUL_LABELS, folded
from closecall.model.errors import InputError
from closecall.model.results import StoredResult, sureness_of
from closecall.model.review import Card, NewReview, Queue, QueueBatch, QueueRequest, SavedReviews
from closecall.model.samples import Sample
from closecall.model.sides import side_of
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.labels import question_labels
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.results.stored import results_for_traces
from closecall.store.review.history import label_history
from closecall.store.review.queues import label_options, waiting_traces
from closecall.store.review.reviews import add_label, append_reviews, may_add_labels
from closecall.store.samples import find_sample
from closecall.workflows.review.claims import Claims

# Enough for the fastest reviewer to keep going while a busy server fetches more.
BATCH_SIZE = 60


def save_reviews(store: Store, reviews: list[NewReview]) -> SavedReviews:
    with store.hold():
        return append_reviews(store, [_with_label_added(store, review) for review in reviews])


def next_batch(store: Store, request: QueueRequest, claims: Claims) -> QueueBatch:
    queue, sample = _resolve(store, request.queue)
    versions = [find_version(store, ref) for ref in (queue.classifier, queue.other) if ref is not None]
    front, count = waiting_traces(store, queue, versions, request.passed, BATCH_SIZE + claims.count())
    order = claims.arrange(versions[0].question, request.reviewer, front, request.held[:1])[:BATCH_SIZE]
    return QueueBatch(
        order=order,
        cards=_cards(store, queue, versions, [key for key in order if key not in request.held]),
        labels=label_options(store, versions),
        count=count,
        conflicts=sample.conflicts if sample else 0,
        complete=sample is not None and sample.complete,
    )


def sample_queue(sample: Sample, include_labelled: bool = False) -> Queue:
    return Queue(
        kind="sample",
        classifier=sample.classifier,
        other=sample.other,
        sample=sample.id,
        include_labelled=include_labelled,
    )


def _resolve(store: Store, queue: Queue) -> tuple[Queue, Sample | None]:
    """A request that names a sample gets that sample's blind queue, whatever else it says."""
    if queue.sample is not None:
        sample = find_sample(store, queue.sample)
        return sample_queue(sample, queue.include_labelled), sample
    if queue.kind == "sample":
        raise InputError("Say which sample to review.")
    if queue.kind == "disagreements" and queue.other is None:
        raise InputError("Say which other classifier to find disagreements with.")
    return queue, None


def _with_label_added(store: Store, review: NewReview) -> NewReview:
    """The one step of a save that takes its turn with other writers, lest a label be added twice."""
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


def _answers(store: Store, version: Version, keys: list[int], queue: Queue) -> dict[int, StoredResult]:
    """Of several trials, the one that put the trace in the queue: the least sure, or the first compared."""

    def preference(result: StoredResult) -> tuple[bool, float, int]:
        sureness = None if queue.kind == "disagreements" else sureness_of(version.kind, result)
        return result.error is not None, 1 if sureness is None else sureness, result.trial

    results = sorted(results_for_traces(store, version, keys), key=preference, reverse=True)
    return {result.trace_key: result for result in results}
