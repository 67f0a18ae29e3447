"""Words for a result, built from its numbers alone. A decision model gives no reason, and we invent none."""

from closecall.model.catalog import OUT_OF_REACH
from closecall.model.numbers import counted, decimal, floor_text, percent, rounded_down
from closecall.model.results import Answer, Result, sureness_of

# Rounded probabilities can put the returned choice level with another label, or just behind it.
_NEAR_TIE = 0.0101


def leading_labels(result: Result | Answer) -> str:
    """One line for a table: the error, the judge's reason, or the likeliest labels."""
    ranked = sorted(result.probabilities.items(), key=lambda item: -item[1])[:3]
    leaders = ", ".join(f"{label} {_whole_percent(p)}" for label, p in ranked if p > 0)
    bare = "" if result.score is None else f"score {decimal(result.score)}"
    unread = unread_turns(result)
    return (result.error or result.reason or leaders or bare) + (f" ({unread})" if unread else "")


def unread_turns(answer: Result | Answer) -> str:
    """Empty when the model read the whole conversation."""
    parts = [(answer.turns_omitted, "left out"), (answer.turns_cut, "cut short")]
    return ", ".join(f"{counted(count, 'turn')} {fate}" for count, fate in parts if count)


def sentence(result: Result) -> str:
    return _outcome(result) + (f" This answer is from {result.answered_by}." if result.answered_by else "")


def _outcome(result: Result) -> str:
    if result.outcome == "error":
        return "The classifier gave no answer, and an error never passes."
    if result.outcome == "skipped":
        return "No label fits this trace, so it was skipped and has no score."
    if result.choice is None:
        return f"Only a score was reported: {decimal(result.score)}."
    won = f"“{result.choice}” won{_share(result, result.choice)}"
    if result.expected is None or (result.outcome == "pass" and result.choice != result.expected):
        return f"{won}{_margin(result)}.{_threshold_note(result)}"
    if result.choice != result.expected:
        return f"A disagreement: {won}, but “{result.expected}” was expected{_got(result, result.expected)}."
    if result.outcome == "disagreement":
        return f"{won}, as expected.{_threshold_note(result)}"
    sureness = sureness_of(result.kind, result)
    scale = "probability" if result.kind == "noul" else "confidence"
    floor = f"the floor of {floor_text(result.min_confidence)}"
    if result.outcome == "weak":
        if result.min_confidence == OUT_OF_REACH:
            return f"A weak win: {won}, as expected, but that label always goes to review."
        if sureness is None:
            return f"A weak win: {won}, as expected, but it has no {scale} to meet {floor}."
        shown = float(rounded_down(sureness, 4))
        return f"A weak win: {won}, as expected, but its {scale} of {shown:g} is below {floor}."
    if result.min_confidence and sureness is not None:
        return f"A pass: {won}, as expected, and its {scale} of {sureness:.4g} meets {floor}."
    return f"A pass: {won}, as expected."


def _whole_percent(p: float) -> str:
    """As the bars are marked: rounding never makes an answer look certain or impossible."""
    return "<1%" if 0 < p < 0.005 else ">99%" if 0.995 <= p < 1 else percent(p, 0)


def _share(result: Result, label: str) -> str:
    return f" with {_whole_percent(result.probabilities[label])}" if label in result.probabilities else ""


def _got(result: Result, label: str) -> str:
    return f" and got {_whole_percent(result.probabilities[label])}" if label in result.probabilities else ""


def _margin(result: Result) -> str:
    rivals = [
        (p, label) for label, p in result.probabilities.items() if label != result.choice and p >= 0.005
    ]
    if not rivals or result.choice not in result.probabilities:
        return ""
    p, rival = max(rivals)
    lead = result.probabilities[result.choice] - p
    if abs(lead) <= _NEAR_TIE:
        return f", in a near tie with “{rival}” at {_whole_percent(p)}"
    if lead < 0:
        return f", although “{rival}” had {_whole_percent(p)}"
    return f", {lead * 100:.0f} points ahead of “{rival}”"


def _threshold_note(result: Result) -> str:
    if result.outcome == "classified" or result.score is None:
        return ""
    verb = "meets" if result.outcome == "pass" else "is below"
    return f" Its score of {decimal(result.score)} {verb} the threshold."
