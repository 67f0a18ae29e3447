"""A classifier's answers: their score and outcome, the filters that select them, and the words for them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from closecall.model.base import Model, UtcTime
from closecall.model.classifiers import OUT_OF_REACH
from closecall.model.definitions import Definition, Kind
from closecall.model.values import (
    FLOOR_SLACK,
    TypedShare,
    TypedTime,
    counted,
    decimal,
    floor_text,
    rounded_down,
    whole_percent,
)

Outcome = Literal["error", "skipped", "classified", "pass", "disagreement", "weak"]
ProbabilitySource = Literal["learned", "native", "logprobs", "similarity", "imported"]

# In the details of an error whose call may have cost money, so that nothing retries it unasked.
MAY_BE_BILLED = "may_be_billed"
ANSWERED_BY = "answered_by"
# In a learned classifier's details: the label that its source chose, and why it could not correct an answer.
SOURCE_CHOICE, REFUSED_AS = "source_choice", "refused_as"


class Answer(Model):
    """What an engine returns. A noul's labels are "true" and "false"; a score's are its levels."""

    choice: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] = {}  # Raw, and possibly partial.
    probability_source: ProbabilitySource | None = None
    score: float | None = None  # Only when the provider gives one; see `score_of`.
    reason: str | None = None
    skipped: bool = False
    error: str | None = None
    model: str | None = None
    duration_ms: float | None = None
    cost: float | None = None  # US dollars.
    input_tokens: int | None = None
    output_tokens: int | None = None
    turns_omitted: int = 0
    turns_cut: int = 0
    details: dict[str, Any] = {}

    def renamed(self, names: Mapping[str, str]) -> "Answer":
        """Labels that get one name add up."""
        probabilities: dict[str, float] = {}
        for label, share in self.probabilities.items():
            name = names.get(label, label)
            probabilities[name] = probabilities.get(name, 0.0) + share
        choice = self.choice and names.get(self.choice, self.choice)
        return self.but(choice=choice, probabilities=probabilities)


class Result(Model):
    """A stored answer, as pages, exports and the API show it."""

    trace_id: str
    dataset: str
    timestamp: UtcTime  # The trace's time, or when it was stored if it has none.
    classifier: str
    version: int
    kind: Kind
    trial: int
    model: str | None
    choice: str | None
    expected: str | None
    probabilities: dict[str, float]
    probability_source: str | None
    confidence: float | None
    min_confidence: float | None  # The floor in force when the result was made.
    score: float | None
    reason: str | None
    duration_ms: float | None
    cost: float | None
    error: str | None
    outcome: Outcome
    low_confidence: bool
    turns_omitted: int
    turns_cut: int
    gold: str | None
    answered_by: str | None = None  # In a cascade, the KEY@2 whose answer this is.
    source_choice: str | None = None  # For a learned classifier, the label that its source chose.


class StoredResult(Result):
    trace_key: int
    preview: str | None = None  # The start of the trace's input.


def score_of(definition: Definition, answer: Answer, expected: str | None) -> float | None:
    """P(true), the expected level rescaled to 0-1, or the expected label's probability."""
    if answer.error is not None or answer.skipped:
        return None
    if answer.score is not None:
        return answer.score
    if definition.kind == "choice" and not answer.probabilities:
        return None
    if definition.kind == "choice":
        return None if expected is None else answer.probabilities.get(expected, 0.0)
    weights = answer.probabilities or {str(answer.choice): 1.0}
    if definition.kind == "noul":
        return weights.get("true", 1 - weights.get("false", 0.0))
    return _mean_level(definition.levels, weights)


def _mean_level(levels: list[str], weights: Mapping[str, float]) -> float:
    total = sum(index * weights.get(level, 0.0) for index, level in enumerate(levels))
    return total / sum(weights.values()) / (len(levels) - 1)


def sureness_of(kind: Kind, answer: Answer | Result) -> float | None:
    """The number that a floor applies to: confidence, or for a noul the likelier side's probability."""
    if kind == "noul":
        return max(answer.probabilities.values(), default=None)
    return answer.confidence


def meets(kind: Kind, answer: Answer, floor: float) -> bool:
    """Whether a floor accepts it. None accepts an error, a skip or an answer with no confidence."""
    sureness = sureness_of(kind, answer)
    given = answer.error is None and not answer.skipped and answer.choice is not None
    return given and sureness is not None and sureness >= floor - FLOOR_SLACK


def outcome_of(definition: Definition, answer: Answer, expected: str | None, floor: float | None) -> Outcome:
    if answer.error is not None:
        return "error"
    if answer.skipped:
        return "skipped"
    score = score_of(definition, answer, expected)
    if definition.threshold is not None and score is not None:
        return "pass" if score >= definition.threshold else "disagreement"
    if expected is None:
        return "classified"
    if answer.choice != expected:
        return "disagreement"
    sureness = sureness_of(definition.kind, answer)
    return "weak" if floor and (sureness is None or sureness < floor - FLOOR_SLACK) else "pass"


REFUSED = "Refused: the model declined to answer"


def answers_by_name(reply: dict[str, Any], asked: list[str]) -> dict[str, Any]:
    """`asked` names the questions in order. Gemini's answers have System One's shape, and OpenAI's are a list."""
    match reply:
        case {"prompt_feedback": {"block_reason": str()}}:
            return {name: {"type": "refusal"} for name in asked}
        case {"answers": dict(answers)}:
            return answers
        case {"answers": list(answers)}:
            return {
                name_of(answer, place, asked): _from_openai(answer)
                for place, answer in enumerate(answers)
                if isinstance(answer, dict)
                and answer.get("type") in ("predicate", "choice", "score", "refusal")
            }
    return {}


def name_of(entry: Mapping[str, Any], place: int, asked: list[str]) -> str:
    """OpenAI's questions and answers need no name."""
    return str(entry.get("name") or (asked[place] if place < len(asked) else f"question_{place + 1}"))


def _from_openai(answer: dict[str, Any]) -> dict[str, Any]:
    if answer["type"] == "predicate":
        return {"type": "noul", "noul": answer.get("probability")}
    listed = answer.get("probabilities")
    entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    read = answer | {"probabilities": {text_of(one.get("value")): one.get("probability") for one in entries}}
    if answer["type"] == "score":
        return read | {"legend": {text_of(one.get("value")): one.get("label") for one in entries}}
    return read | ({"choice": text_of(answer["choice"])} if isinstance(answer.get("choice"), bool) else {})


def text_of(value: Any) -> str:
    """An option of OpenAI's may be a boolean."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _pairs(written: object) -> object:
    """A command and a URL give metadata as a list of `FIELD=VALUE`."""
    if not isinstance(written, list):
        return written or {}
    if not all(isinstance(pair, str) and "=" in pair for pair in written):
        raise ValueError("write FIELD=VALUE, such as channel=web")
    pairs: dict[str, str] = {}
    for field, value in (pair.split("=", 1) for pair in written):
        if pairs.setdefault(field, value) != value:
            raise ValueError(f"{field} is given twice, and a trace has only one value for it. Keep one")
    return pairs


# A top-level key, to its value as text.
Metadata = Annotated[dict[str, str], BeforeValidator(_pairs)]


class TraceFilter(Model):
    dataset: str | None = None
    since: TypedTime | None = None  # Inclusive.
    until: TypedTime | None = None  # Exclusive.
    trace_id: str | None = None
    search: str | None = None  # Literal text in any case, anywhere in the trace or its id.
    metadata: Metadata = {}
    min_turns: int | None = None
    min_tool_calls: int | None = None
    min_tool_errors: int | None = None
    min_duration_ms: float | None = None
    turns_below: int | None = None
    tool_calls_below: int | None = None
    tool_errors_below: int | None = None
    duration_ms_below: float | None = None
    tool: str | None = None  # This tool was called.
    without_tool: str | None = None


class ResultFilter(TraceFilter):
    classifier: str | None = None  # KEY or KEY@2. None: each classifier's newest version with results.
    labels: list[str] = []
    outcomes: list[Outcome] = []
    low_confidence: bool = False
    floor: TypedShare | None = None  # Tag by this floor instead of the stored one.
    confidence_from: TypedShare | None = None  # Both ends are inclusive.
    confidence_to: TypedShare | None = None
    confidence_bin: int | None = None
    no_confidence: bool = False
    score_from: TypedShare | None = None  # Both ends are inclusive.
    score_to: TypedShare | None = None
    score_bin: int | None = None
    probability_of: str | None = None  # With `probability_bin`: where this label's probability falls.
    probability_bin: int | None = None
    gold: Literal["right", "wrong", "unlabelled"] | None = None
    gold_label: str | None = None
    graded: str | None = None  # A `ScopePrefix` as JSON: only its answers, and `gold` reads only its labels.
    reliability_bin: int | None = None  # The chosen label's probability is in (i / 10, (i + 1) / 10].
    split: tuple[str, str] | None = None  # The probability is split between these two labels.
    model: str | None = None

    def as_query(self) -> dict[str, str | list[str]]:
        """The URL parameters that show these results on the Results page."""
        query: dict[str, str | list[str]] = {f"metadata.{key}": value for key, value in self.metadata.items()}
        for name, value in self.model_dump(mode="json", exclude_defaults=True, exclude={"metadata"}).items():
            query[name] = value if isinstance(value, list) else "true" if value is True else str(value)
        return query


def metadata_pointer(key: str) -> str:
    """The JSON pointer of a top-level key, for `t.metadata ->> $pointer`."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


# Histogram bins are [i / 20, (i + 1) / 20), and the last also holds 1.
HISTOGRAM_BINS = 20


# Rounded probabilities can put the returned choice level with another label, or just behind it.
_NEAR_TIE = 0.0101


def leading_labels(result: Result | Answer) -> str:
    """One line for a table: the error, the judge's reason, or the likeliest labels."""
    ranked = sorted(result.probabilities.items(), key=lambda item: -item[1])[:3]
    leaders = ", ".join(f"{label} {whole_percent(p)}" for label, p in ranked if p > 0)
    bare = "" if result.score is None else f"score {decimal(result.score)}"
    unread = unread_turns(result)
    return (result.error or result.reason or leaders or bare) + (f" ({unread})" if unread else "")


def unread_turns(answer: Result | Answer) -> str:
    """Empty when the model read the whole conversation."""
    parts = [(answer.turns_omitted, "left out"), (answer.turns_cut, "cut short")]
    return ", ".join(f"{counted(count, 'turn')} {fate}" for count, fate in parts if count)


def sentence(result: Result) -> str:
    origin = f" This answer is from {result.answered_by}." if result.answered_by else ""
    if result.source_choice:
        agrees = result.source_choice == result.choice
        origin += " Its source chose the same." if agrees else f" Its source chose “{result.source_choice}”."
    return _outcome(result) + origin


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


def _share(result: Result, label: str) -> str:
    return f" with {whole_percent(result.probabilities[label])}" if label in result.probabilities else ""


def _got(result: Result, label: str) -> str:
    return f" and got {whole_percent(result.probabilities[label])}" if label in result.probabilities else ""


def _margin(result: Result) -> str:
    rivals = [
        (p, label) for label, p in result.probabilities.items() if label != result.choice and p >= 0.005
    ]
    if not rivals or result.choice not in result.probabilities:
        return ""
    p, rival = max(rivals)
    lead = result.probabilities[result.choice] - p
    if abs(lead) <= _NEAR_TIE:
        return f", in a near tie with “{rival}” at {whole_percent(p)}"
    if lead < 0:
        return f", although “{rival}” had {whole_percent(p)}"
    points = int(100 * result.probabilities[result.choice] + 0.5) - int(100 * p + 0.5)  # As the bars round.
    return f", {points} points ahead of “{rival}”"


def _threshold_note(result: Result) -> str:
    if result.outcome == "classified" or result.score is None:
        return ""
    verb = "meets" if result.outcome == "pass" else "is below"
    return f" Its score of {decimal(result.score)} {verb} the threshold."
