"""A least accuracy, as a check for CI. It passes only on what the labels show."""

from closecall.model.floors import Report
from closecall.model.gates import Gate
from closecall.model.numbers import counted, percent
from closecall.workflows.floors.wording import exact_percent


def accuracy_gate(found: Report, least: float, is_fitted: bool) -> Gate:
    name, limit = f"{found.classifier}@{found.version}", exact_percent(least)
    if found.accuracy is None or found.accuracy_interval is None:
        summary = f"Not checked: {name} has no estimate of accuracy to hold against {limit}. Label a sample."
        return Gate(status="no_estimate", passed=None, summary=summary)
    low, high = found.accuracy_interval
    span = f"{percent(low)} to {percent(high)}"
    if high < least:
        summary = f"Failed: the accuracy of {name} is {span}, which is below {limit}."
        return Gate(status="missed", passed=False, summary=summary)
    if low < least:
        why = f"It is {span}, so it may be either side. More labels narrow that."
    elif is_fitted:
        why = "It was edited after they were given. Label a new sample."
    else:
        summary = f"Passed: the accuracy of {name} is {span}, which is at least {limit}."
        if found.errors:
            summary += f" That leaves out {counted(found.errors, 'error')}."
        return Gate(status="met", passed=True, summary=summary)
    summary = f"Not passed: the labels do not show that the accuracy of {name} is at least {limit}. {why}"
    return Gate(status="undecided", passed=False, summary=summary)
