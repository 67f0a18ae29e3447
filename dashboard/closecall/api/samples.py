"""Samples. Their labels come back through `POST /api/reviews`."""

from fastapi import APIRouter

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.samples import Sample, SampleRequest, SheetRow

router = APIRouter(route_class=JsonRoute, tags=["samples"])


@router.post("/api/samples")
def post_sample(request: SampleRequest, store: CurrentStore) -> Sample:
    """Start a sample with a size or a goal."""
    from closecall.workflows.samples.starting import start_sample

    return start_sample(store, request)


@router.get("/api/samples")
def list_samples(store: CurrentStore) -> list[Sample]:
    from closecall.workflows.samples.starting import all_samples

    return all_samples(store)


@router.get("/api/samples/{id}")
def get_sample(id: int, store: CurrentStore) -> Sample:
    from closecall.workflows.samples.starting import sample_by_id

    return sample_by_id(store, id)


@router.get("/api/samples/{id}/next")
def get_next_traces(id: int, store: CurrentStore, size: int | None = None) -> list[SheetRow]:
    """The next traces to label, without any model's answer. It is empty once the sample needs no more."""
    from closecall.workflows.samples.sheets import next_to_label

    return next_to_label(store, id, size)


@router.post("/api/samples/{id}/close")
def post_closing(id: int, store: CurrentStore) -> Sample:
    """It asks for no more labels. Those that it has still count."""
    from closecall.workflows.samples.starting import close_sample

    return close_sample(store, id)
