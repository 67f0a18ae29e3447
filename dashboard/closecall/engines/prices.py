"""What a reply used, and what that costs."""

from typing import Any, NamedTuple

from closecall.model.connections import Route, is_jev

# List prices in December 2026, in US dollars for a million input tokens. Output is free on all three.
JEV_INPUT_PRICE = 0.042
GEMINI_DECISION_INPUT_PRICE = 0.10
OPENAI_DECISIONS_INPUT_PRICE = 0.10

_MAX_COUNT = 10**8


class Tokens(NamedTuple):
    sent: int
    received: int


class Usage(NamedTuple):
    """None where the provider does not say."""

    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


def cost_of(route: Route, tokens: Tokens) -> float | None:
    """Return the cost in US dollars, or None if the price is unknown. A connection's own prices come first."""
    connection, api, model = route
    if connection.input_price is not None:
        return (tokens.sent * connection.input_price + tokens.received * (connection.output_price or 0)) / 1e6
    if "gemini-decision" in model:
        return tokens.sent * GEMINI_DECISION_INPUT_PRICE / 1e6
    if "gpt-6-luna" in model and api != "chat":  # As a chat model it has other prices.
        return tokens.sent * OPENAI_DECISIONS_INPUT_PRICE / 1e6
    return tokens.sent * JEV_INPUT_PRICE / 1e6 if is_jev(model) else None


def usage_of(reply: dict[str, Any], route: Route, guessed: Tokens) -> Usage:
    usage = mapping_in(reply, "usage")
    sent = _count(usage, "input_tokens", "prompt_tokens", "total_input_tokens")
    received = _count(usage, "output_tokens", "completion_tokens", "total_output_tokens")
    if sent is not None and (total := _count(usage, "total_tokens")):
        received = max(received or 0, total - sent)  # Gemini counts its thinking only in the total.
    # A missing count is guessed, or a spending cap would never be reached.
    counted = Tokens(
        guessed.sent if sent is None else sent, guessed.received if received is None else received
    )
    cost = cost_of(route, counted)
    if (charged := number_in(usage.get("cost"), _MAX_COUNT)) is None:
        return Usage(sent, received, cost)
    upstream = number_in(mapping_in(usage, "cost_details").get("upstream_inference_cost"), _MAX_COUNT)
    if not usage.get("is_byok", upstream and not charged):
        return Usage(sent, received, charged)
    # With the user's own provider key, OpenRouter's `cost` is only its fee.
    upstream = cost if upstream is None else upstream
    return Usage(sent, received, None if upstream is None else charged + upstream)


def mapping_in(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := fields.get(name), dict) else {}


def number_in(value: Any, highest: float) -> float | None:
    """The value, if it is a number from 0 to `highest`."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and 0 <= value <= highest else None


def _count(usage: dict[str, Any], *names: str) -> int | None:
    numbers = (number_in(usage.get(name), _MAX_COUNT) for name in names)
    return next((int(number) for number in numbers if number is not None), None)
