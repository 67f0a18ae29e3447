"""Which labels count, and what they prove."""
