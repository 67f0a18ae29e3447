"""Which kind do I want? Picks a count, a kind of classifier or a judge, and drafts the definition."""

from typing import Any, get_args

from closecall.engines.chat import strict_object
from closecall.importers.definitions.classifiers import definition_from
from closecall.model.base import Model
from closecall.model.credentials import looks_like_credential
from closecall.model.errors import ClosecallError, InputError
from closecall.model.filters import TraceFilter
from closecall.store.data.traces import tool_names
from closecall.store.engine.sql import Store
from closecall.workflows.classifiers import advice_rules as rules
from closecall.workflows.classifiers.advice_rules import Approach
from closecall.workflows.runs.asking import ask_for_json
from closecall.workflows.runs.connections import chat_connection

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
    """Only the description is sent to the chat model, never a trace."""
    description = description.strip()
    if not 0 < len(description) <= MAX_DESCRIPTION:
        raise InputError("Describe in a sentence or two what you want to know about each trace.")
    if looks_like_credential(description):
        raise InputError("That looks like it holds a credential. Remove it and ask again.")
    tools = tool_names(store)
    connection = chat_connection(store)
    if connection is None:
        return _by_rules(
            description, tools, "With a chat connection, a model would also draft the definition."
        )
    try:
        suggestion = _Suggestion.parse(ask_for_json(store, _INSTRUCTIONS, description, _SCHEMA))
        return _by_model(suggestion, connection.model, rules.filter_for(description, tools))
    except ClosecallError as error:
        fault = error.message.partition("\n")[0].rstrip(".")
        return _by_rules(description, tools, f"{connection.model} gave no usable draft ({fault}).")


def _by_model(suggestion: _Suggestion, model: str, countable: TraceFilter | None) -> Advice:
    approach, why = suggestion.approach, suggestion.why.strip() or rules.WHY[suggestion.approach]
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
    approach = rules.approach_for(description, tools)
    if approach is None:
        why = "The wording does not settle which kind fits. Choose one of these below."
        return Advice(approach=None, why=why, source=note, draft={"prompt": description})
    source = f"Decided by rules from your wording. {note}"
    if approach == "countable":
        countable = rules.filter_for(description, tools)
        return Advice(approach=approach, why=rules.WHY[approach], source=source, countable=countable)
    draft: dict[str, Any] = {
        "prompt": description,
        "options": dict.fromkeys(rules.listed_labels(description)),
    }
    if not draft["options"] and rules.is_about_failures(description):
        draft |= {"kind": "choice", "taxonomy": True}
    elif approach == "judge":
        draft["threshold"] = 0.5
    return Advice(approach=approach, why=rules.WHY[approach], source=source, draft=draft)
