"""Compares our ledger with the fake provider's own count."""

import pytest

from closecall.store.runs.journal import spending


def assert_bills_agree(store, provider, unsent=0):
    """Exactly, except that an unanswered call has only an estimate. A kill may leave `unsent` of those unsent."""
    bills = spending(store)
    answered, unanswered = sum(bill.calls for bill in bills), sum(bill.unanswered for bill in bills)
    assert 0 <= answered + unanswered - len(provider.charges) <= min(unsent, unanswered)
    if any(bill.unpriced or (bill.unanswered and bill.may_be_billed is None) for bill in bills):
        return
    cost = sum(bill.cost or 0 for bill in bills)
    if unanswered:
        assert cost <= provider.bill + 1e-12 <= sum(bill.at_most for bill in bills) + 2e-12
    else:
        assert cost == pytest.approx(provider.bill)
