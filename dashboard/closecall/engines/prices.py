"""What tokens cost."""

from closecall.model.connections import Connection, is_jev

# TypeSafe's list price for Jev 1.13 in December 2026, in US dollars for a million tokens. Output is free.
JEV_INPUT_PRICE = 0.042


def cost_of(connection: Connection, model: str, input_tokens: int, output_tokens: int) -> float | None:
    """US dollars, or None when the price is unknown. A connection's own prices come first."""
    if connection.input_price is not None:
        return (input_tokens * connection.input_price + output_tokens * (connection.output_price or 0)) / 1e6
    return input_tokens * JEV_INPUT_PRICE / 1e6 if is_jev(model) else None
