"""A floor in production."""

from fastapi import APIRouter, Request

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.decide import Decision, DecisionRequest

router = APIRouter(route_class=JsonRoute, tags=["results"])


@router.post("/api/decide")
def decide(body: DecisionRequest, store: CurrentStore, request: Request) -> Decision:
    """Classify one trace, or take its answer, store both, and say `accept` or `review`."""
    from closecall.workflows.decide.deciding import Decider  # It loads the statistics.

    state = request.app.state
    if not hasattr(state, "decider"):
        state.decider = Decider(store)
    decider: Decider = state.decider
    return decider.decide(body)
