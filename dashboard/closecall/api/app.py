"""Gathers the routes."""

import warnings
from importlib.metadata import version

from fastapi import FastAPI

from closecall.api import (
    batches,
    classifiers,
    decide,
    estimates,
    imports,
    judges,
    links,
    otlp,
    results,
    review,
    runs,
    samples,
    storage,
    taxonomy,
)
from closecall.api.errors import DOCUMENTED, handle_errors
from closecall.api.size_limit import SizeLimit


def create_api() -> FastAPI:
    """The caller sets `state.store` before the first request."""
    # FastAPI causes this warning and hides it, but not for models like ours that are built on first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute with value")
    api = FastAPI(
        title="Closecall",
        version=version("closecall"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # Both viewers load from a CDN.
        redoc_url=None,
        responses=DOCUMENTED,
    )
    handle_errors(api)
    api.add_middleware(SizeLimit)

    @api.get("/api/health")
    async def health() -> dict[str, str]:
        """Answers once the server is ready. It needs no key."""
        return {"status": "ok"}

    for module in (
        batches,
        imports,
        links,
        otlp,
        results,
        estimates,
        samples,
        decide,
        classifiers,
        judges,
        runs,
        taxonomy,
        review,
        storage,
    ):
        api.include_router(module.router)
    return api
