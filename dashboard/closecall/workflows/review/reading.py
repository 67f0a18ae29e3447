"""Labelling a trace while reading it, on a question that may have no classifier and no labels yet."""

from closecall.model.classifiers import HEALTHY
from closecall.model.definitions import FAILURE_MODE_QUESTION, NO_MATCH, folded
from closecall.model.errors import InputError
from closecall.model.review import NewReview
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.classifiers.labels import question_labels
from closecall.store.classifiers.taxonomy import list_modes
from closecall.store.engine.sql import Store
from closecall.store.review.reviews import add_label
from closecall.workflows.classifiers.taxonomy import add_mode
from closecall.workflows.review.dealing import save_reviews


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
                add_mode(store, review.label, definition)
            elif all(other.question != review.question for other in list_classifiers(store)):
                add_label(store, review.question, " ".join(review.label.split()))
        for rejected in save_reviews(store, [review.model_copy(update={"new_label": True})]).rejected:
            raise InputError(rejected.reason)
