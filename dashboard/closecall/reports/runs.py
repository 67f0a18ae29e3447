"""The sentences about runs that the command line and the pages share."""

from closecall.model.runs import Bill, Deployment, Run, RunPlan, Stability
from closecall.model.values import counted, dollars, percent


def describe_plan(plan: RunPlan) -> str:
    refs = ", ".join(plan.refs)
    trials = f", {plan.request.trials} trials each" if plan.request.trials > 1 else ""
    what = f"{refs} on {counted(len(plan.pending.keys), 'trace')}{trials}, with {' and '.join(plan.models)}"
    estimate = plan.estimate
    if not estimate.calls:
        return f"{what}: no calls to a provider."
    cost = "at an unknown price" if estimate.cost is None else dollars(estimate.cost)
    return f"{what}: about {counted(estimate.calls, 'call')}, {counted(estimate.tokens, 'token')}, {cost}."


def why_nothing_to_run(plan: RunPlan) -> str:
    if plan.request.only_failed:
        return "Nothing to retry: no matching trace ended in an error."
    if plan.pending.matching:
        return f"Nothing to run: every matching trace ({plan.pending.matching:,}) is already answered."
    if plan.pending.without_text:
        return "Nothing to run: the matching traces have no text to read. Import the traces themselves."
    return "Nothing to run: no trace matches. Import some, or widen the selection."


def describe_progress(run: Run) -> str:
    parts = [f"{run.answered:,} of {counted(run.total, 'answer')}"]
    parts += [counted(run.errors, "error")] if run.errors else []
    parts += [describe_cost(run)] if run.cost or run.calls or run.unanswered else []
    return ", ".join(parts)


def describe_cost(bill: Bill) -> str:
    """An unknown price is never shown as nothing."""
    if not bill.unpriced:
        cost = dollars(bill.cost or 0.0)
    elif bill.cost:
        cost = f"{dollars(bill.cost)} and {counted(bill.unpriced, 'call')} at an unknown price"
    else:
        cost = "cost unknown"
    if not bill.unanswered:
        return cost
    about = "" if bill.may_be_billed is None else f" (about {dollars(bill.may_be_billed)})"
    return f"{cost}; {counted(bill.unanswered, 'unanswered call')} may be billed{about}"


def describe_stability(figure: Stability) -> str:
    same = f"{figure.traces - figure.changed:,} of {counted(figure.traces, 'trace')}"
    return f"{same} ({percent(figure.share)}) got the same label in every trial."


def describe_deployment(deployment: Deployment) -> str:
    share = (
        "every new trace"
        if deployment.sample_rate == 1
        else f"{deployment.sample_rate * 100:g}% of new traces"
    )
    place = f" in {deployment.dataset}" if deployment.dataset else ""
    cap = f"up to {dollars(deployment.daily_cap)} a day" if deployment.daily_cap else "with no daily cap"
    through = f", on {deployment.connection}" if deployment.connection else ""
    return f"{share}{place}{through}, {cap}"


def describe_trouble(deployment: Deployment) -> str | None:
    failure = deployment.failure and f"Most of its latest calls failed. {deployment.failure}"
    return deployment.problem or failure
