"""Saving reviews, and dealing out traces to the Review page."""

from fastapi import APIRouter
from pydantic import Field

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.base import Model
from closecall.model.review import NewReview, QueueBatch, QueueRequest, SavedReviews
from closecall.workflows.review.dealing import Claims

router = APIRouter(route_class=JsonRoute)

_claims = Claims()


class Reviews(Model):
    reviews: list[NewReview] = Field(max_length=1_000)


@router.post("/api/reviews")
def post_reviews(body: Reviews, store: CurrentStore) -> SavedReviews:
    """Save people's labels, in order. One that cannot be stored is listed, and the rest are saved."""
    from closecall.workflows.review.dealing import save_reviews

    return save_reviews(store, body.reviews)


@router.post("/api/reviews/queue", include_in_schema=False)
def deal_traces(request: QueueRequest, store: CurrentStore) -> QueueBatch:
    from closecall.workflows.review.dealing import next_batch

    return next_batch(store, request, _claims)
