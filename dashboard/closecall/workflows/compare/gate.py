"""Whether a switch from A to B would lose accuracy, as a check for CI. It fails only on what the labels show."""

from closecall.model.compare import Comparison
from closecall.model.gates import Gate
from closecall.workflows.compare.wording import points


def switch_gate(found: Comparison) -> Gate:
    a, b = found.a.name, found.b.name
    if found.better == "a":
        return Gate(status="missed", passed=False, summary=f"Failed: {b} is less accurate than {a}.")
    if found.better == "b":
        return Gate(status="met", passed=True, summary=f"Passed: {b} is more accurate than {a}.")
    if not found.paired:
        why = "they have answered no trace in common"
    elif not found.disagree:
        summary = f"Passed: {b} agrees with {a} on all {found.paired:,} traces that both answered."
        return Gate(status="undecided", passed=True, summary=summary)
    elif found.no_verdict or not found.disagreements_labelled or found.interval is None:
        why = "no sample of their disagreements can decide it. Label one"
    else:
        summary = f"Passed: {b} is not shown to be less accurate than {a}."
        if found.interval[1] > 0:
            summary += f" That is no proof: it could be up to {points(found.interval[1])} points worse."
        return Gate(status="undecided", passed=True, summary=summary)
    summary = f"Not checked: there is no estimate of whether {b} is worse than {a}, since {why}."
    return Gate(status="no_estimate", passed=None, summary=summary)
