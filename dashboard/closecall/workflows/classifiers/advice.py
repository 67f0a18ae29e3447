"""Which kind do I want? Picks a count, a kind of classifier or a judge, and drafts the definition."""

import re
from typing import Any, Literal, get_args

from closecall.engines.chat import strict_object
from closecall.importers.definitions.classifiers import definition_from
from closecall.model.base import Model
from closecall.model.connections import looks_like_credential
from closecall.model.errors import ClosecallError, InputError
from closecall.model.results import TraceFilter
from closecall.store.data.traces import tool_names
from closecall.store.engine.sql import Store
from closecall.workflows.runs.asking import ask_for_json
from closecall.workflows.runs.connections import chat_connection

Approach = Literal["countable", "choice", "noul", "score", "judge"]

_COUNTABLES = {
    "min_tool_errors": r"tool[ -](?:call )?(?:errors?|failures?)|failed tool calls?|tools? (?:calls? )?(?:fail|error)",
    "min_tool_calls": r"tool[ -]calls?|(?<=many )tools|tools (?:were )?(?:used|called)",
    "min_duration_ms": r"\b(?:duration|latency|response time|how long|seconds?|minutes?)\b",
    "min_turns": r"\b(?:turns|messages|conversation length)\b",
}
_QUANTITY = (
    r"\b(?:how many|how long|how often|number of|count|average|(?:more|longer) than|over|at least|any|\d+)\b"
)
# A description with any other word asks for more than a count, however it begins.
_PLAIN_COUNT = re.compile(
    r"a|an|the|it|there|of|in|per|each|with|agent|session|run|trace|conversation|did|does|do|is|are|was|were|ha[ds]|have"
    r"|whether|if|make|made|take|took|use[ds]?|call(ed)?|invoked?|tool|error|failure|fail(ed)?|turn|message|length"
    r"|duration|latency|response|time|second|minute|ms|how|many|long(er)?|often|number|count|average|more|than|over"
    r"|above|at|least|any|\d+"
)
_WANTS_REASON = (
    r"(?:^|[.?!,;] ?|\bto |^\w+ \w+ and )explain\b"
    r"|\b(?:with (?:an? )?(?:written )?(?:reasons?|explanations?)|(?:say|tell me|and) why"
    r"|give (?:me )?(?:a |the )?(?:reasons?|feedback)|justif\w+|rationale|critique|written feedback)\b"
)
_DEGREE = (
    r"\bhow (?!many|often|do|does|did|is|are|was|to|the)\w+|\b(?:rate|rating|scale|grade|score|quality|severity)\b"
    r"|\bto what (?:extent|degree)\b|\b1 ?(?:-|to) ?(?:5|10)\b"
)
_YES_OR_NO = r"^(?:is|are|was|were|did|does|do|has|have|had|can|could|should|will|would)\b|\b(?:whether|if)\b"
_SORTING = (
    r"^(?:which|what)\b|\b(?:categor\w+|classify|topics?|intents?|rout\w+|(?:type|kind)s? of|one of|sort)\b"
)
_FAILURES = (
    r"\b(?:failure modes?|went wrong|root causes?|why .*\bfail\w*|(?:type|kind)s? of (?:failure|error|issue))"
)

WHY: dict[Approach, str] = {
    "countable": "This is counted from each trace as it is loaded, so it is exact and needs no model call.",
    "choice": "The answer is one of a set of labels, so you get a probability for each and a confidence.",
    "noul": "This is a yes-or-no question, so you get the probability that it is true.",
    "score": "This is a matter of degree, so 3 to 5 ordered levels give you a score from 0 to 1.",
    "judge": "You want a written reason, which only a chat model gives. It is slower and costs more.",
}


def approach_for(description: str, tools: list[str]) -> Approach | None:
    """Return the approach that a description's words point to, or None if they point to none."""
    text = description.strip().lower()
    if re.search(_WANTS_REASON, text):
        return "judge"
    if (wanted := filter_for(description, tools)) is not None:
        words = re.findall(r"\w+", text.replace((wanted.tool or "").lower(), "", 1))
        if all(
            _PLAIN_COUNT.fullmatch(word) or _PLAIN_COUNT.fullmatch(word.removesuffix("s")) for word in words
        ):
            return "countable"
        if re.match(r"how (many|long|often)", text):
            return None
    if is_about_failures(text) or listed_labels(text) or re.match(r"(?:which|classify|categor)", text):
        return "choice"
    if re.match(_YES_OR_NO, text):
        return "noul"
    patterns: dict[Approach, str] = {"score": _DEGREE, "noul": _YES_OR_NO, "choice": _SORTING}
    return next((approach for approach, pattern in patterns.items() if re.search(pattern, text)), None)


def is_about_failures(description: str) -> bool:
    return re.search(_FAILURES, description.lower()) is not None


def listed_labels(description: str) -> list[str]:
    """Return the labels of a description that ends in a list, as "Which desk: bags, seats or refunds?" does."""
    found = re.search(r"(?:[:(]|\b(?:one of|into|about|as)\b:?)\s*([^:()?.]+)[)?.\s]*$", description)
    labels = [part.strip(" '\"") for part in re.split(r",|/|\b(?:or|and)\b", found[1])] if found else []
    labels = list(dict.fromkeys(filter(None, labels)))
    is_list = len(labels) > 1 and all(len(label.split()) <= 3 for label in labels)
    return labels if is_list and {label.lower() for label in labels} != {"yes", "no"} else []


def filter_for(description: str, tools: list[str]) -> TraceFilter | None:
    """Return the filter that finds the traces described, or None if nothing countable is named."""
    text = description.lower()
    if re.search(r"\b(?:call\w*|use[ds]?|invoke\w*|tool)\b", text):
        named = [tool for tool in tools if re.search(rf"\b{re.escape(tool.lower())}\b", text)]
        spelled_as_tool = re.findall(r"\b[a-zA-Z]+(?:_\w+)+\b|(?<=the )\w+(?= tool\b(?! call))", description)
        if tool := next(iter(named + spelled_as_tool), None):
            return TraceFilter(tool=tool)
    field = next((field for field, pattern in _COUNTABLES.items() if re.search(pattern, text)), None)
    if field is None or not (
        re.search(_QUANTITY, text) or field == "min_tool_errors" or len(text.split()) <= 3
    ):
        return None
    amount = re.search(r"(more than|longer than|over|above|at least) (\d{1,6}) ?(ms|milli|min)?", text)
    if amount is None:
        return TraceFilter(min_tool_errors=1) if field == "min_tool_errors" else TraceFilter()
    if field == "min_duration_ms":
        return TraceFilter(
            min_duration_ms=int(amount[2]) * {"ms": 1, "milli": 1, "min": 60_000}.get(amount[3], 1000)
        )
    return TraceFilter.parse({field: int(amount[2]) + (amount[1] != "at least")})


MAX_DESCRIPTION = 2_000

_INSTRUCTIONS = """\
Someone evaluates an AI agent's conversations, and describes what they want to measure in each one.
Pick the simplest approach that does it:
- countable: the number of turns, tool calls or tool errors, the duration, or whether a named tool was called.
- noul: a yes-or-no question. Give exactly two labels, named true and false, and describe each.
- choice: one of several categories. Give 2 to 12 snake_case labels, and describe what sets each apart.
- score: a matter of degree. Give 3 to 5 levels, worst first, each with a description.
- judge: only when they need a written reason. Give levels as for a score.
`why` is one sentence to them on why this approach fits. `name` is two or three words. `prompt` is the single
question that a model will answer about one conversation. For countable, leave the prompt and labels empty."""


_TEXT = {"type": "string"}
_SCHEMA = strict_object(
    approach={"type": "string", "enum": list(get_args(Approach))},
    why=_TEXT,
    name=_TEXT,
    prompt=_TEXT,
    labels={"type": "array", "items": strict_object(name=_TEXT, description=_TEXT)},
)


class Advice(Model):
    approach: Approach | None  # None: the user must choose.
    why: str
    source: str  # Says whether rules or a model decided.
    draft: dict[str, Any] = {}  # Fields of a definition, perhaps unfinished.
    countable: TraceFilter | None = None


class _Label(Model):
    name: str
    description: str


class _Suggestion(Model):
    approach: Approach
    why: str
    name: str
    prompt: str
    labels: list[_Label]


def advise(store: Store, description: str) -> Advice:
    """Suggest a kind of classifier, with a draft. Only the description goes to the chat model, never a trace."""
    description = description.strip()
    if not 0 < len(description) <= MAX_DESCRIPTION:
        raise InputError("Describe in a sentence or two what you want to know about each trace.")
    if looks_like_credential(description):
        raise InputError("That looks like it holds a credential. Remove it and ask again.")
    tools = tool_names(store)
    connection = chat_connection(store)
    if connection is None:
        return _by_rules(
            description, tools, "With a connection to a chat model, the definition would be drafted too."
        )
    try:
        suggestion = _Suggestion.parse(ask_for_json(store, _INSTRUCTIONS, description, _SCHEMA))
        return _by_model(suggestion, connection.model, filter_for(description, tools))
    except ClosecallError as error:
        fault = error.message.partition("\n")[0].rstrip(".")
        return _by_rules(description, tools, f"{connection.model} gave no usable draft ({fault}).")


def _by_model(suggestion: _Suggestion, model: str, countable: TraceFilter | None) -> Advice:
    approach, why = suggestion.approach, suggestion.why.strip() or WHY[suggestion.approach]
    if approach == "countable":
        return Advice(approach=approach, why=why, source=f"Suggested by {model}.", countable=countable)
    labels = suggestion.labels
    fields: dict[str, Any] = {"name": suggestion.name or "Untitled", "prompt": suggestion.prompt}
    if approach == "choice":
        fields["options"] = [label.model_dump() for label in labels]
    elif approach == "noul":
        fields |= {"kind": "noul", "criteria": {label.name: label.description for label in labels}}
    else:
        fields["levels"] = [label.model_dump() for label in labels]
    fields |= {"reason": True, "threshold": 0.5} if approach == "judge" else {}
    draft = definition_from(fields).model_dump(exclude_defaults=True, exclude={"key"})
    return Advice(
        approach=approach, why=why, source=f"Drafted by {model}; read it before you save.", draft=draft
    )


def _by_rules(description: str, tools: list[str], note: str) -> Advice:
    approach = approach_for(description, tools)
    if approach is None:
        why = "The wording does not show which kind fits. Choose one of these below."
        return Advice(approach=None, why=why, source=note, draft={"prompt": description})
    source = f"Decided by rules from your wording. {note}"
    if approach == "countable":
        countable = filter_for(description, tools)
        return Advice(approach=approach, why=WHY[approach], source=source, countable=countable)
    draft: dict[str, Any] = {
        "prompt": description,
        "options": dict.fromkeys(listed_labels(description)),
    }
    if not draft["options"] and is_about_failures(description):
        draft |= {"kind": "choice", "taxonomy": True}
    elif approach == "judge":
        draft["threshold"] = 0.5
    return Advice(approach=approach, why=WHY[approach], source=source, draft=draft)
