"""What a classifier is shown of a trace. Gold labels and expected answers are never part of it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from closecall.model.definitions import Definition
from closecall.model.traces import Message, Trace

Turn = list[dict[str, Any]]  # A message, followed by the results of its tool calls.

# A metadata field whose name holds one of these words is taken to give the answer away.
_TELLTALE_WORDS = re.compile(
    r"\b(gold|golden|expect|expected|expectations?|(ground)?truth|true|gt|labels?|answers?|references?"
    r"|targets?|ideal|correct|solutions?|rewards?|verdicts?|annotations?|oracle)\b"
)
# tau-bench keeps the task's expected actions under `info`.
_TELLTALE_NAMES = {"info", "y"}


@dataclass(frozen=True)
class Evidence:
    fields: dict[str, Any]  # Input, output and metadata: repeated in every excerpt.
    turns: list[Turn]

    def __bool__(self) -> bool:
        return bool(self.fields or self.turns)


def evidence_of(trace: Trace, definition: Definition) -> Evidence:
    wanted = definition.evidence_used
    fields: dict[str, Any] = {}
    if "input" in wanted:
        fields["input"] = trace.input or _first_text(trace.messages, "user")
    if "output" in wanted:
        fields["output"] = trace.output or _first_text(trace.messages[::-1], "assistant")
    if "metadata" in wanted:
        fields["metadata"] = _Withholder(definition).clean(trace.metadata)
    turns = _turns(trace.conversation) if "messages" in wanted else []
    return Evidence({name: value for name, value in fields.items() if value}, turns)


def _first_text(messages: list[Message], role: str) -> str | None:
    return next((message.content for message in messages if message.role == role and message.content), None)


def _turns(messages: list[Message]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        if message.role != "tool" or not turns:
            turns.append([])
        turns[-1].append(_shown(message))
    return turns


def _shown(message: Message) -> dict[str, Any]:
    shown: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        shown["tool_calls"] = [
            {"name": call.name, "arguments": call.arguments} for call in message.tool_calls
        ]
    if message.name:
        shown["name"] = message.name
    if message.is_error:
        shown["is_error"] = True
    return shown


def _words(name: str) -> str:
    """expectedOutput, EXPECTED_OUTPUT and expected-output all become "expected output"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", name))).casefold()


class _Withholder:
    """Drops metadata that is named like an answer or the question, or whose value is one of the labels."""

    def __init__(self, definition: Definition) -> None:
        self._names = _TELLTALE_NAMES | {_words(definition.key), _words(definition.question_key)}
        labels = [] if definition.kind == "noul" else definition.labels
        self._labels = {_words(label) or label for label in labels}

    def clean(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                name: self.clean(inner)
                for name, inner in value.items()
                if not self._names_answer(str(name)) and not self._is_label(inner)
            }
        if isinstance(value, list):
            return [self.clean(inner) for inner in value if not self._is_label(inner)]
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            try:
                return self.clean(json.loads(value))
            except (ValueError, RecursionError):
                return value
        return value

    def _names_answer(self, name: str) -> bool:
        # Flattened tables spell nesting with dots.
        return any(
            words in self._names or _TELLTALE_WORDS.search(words) for words in map(_words, name.split("."))
        )

    def _is_label(self, value: Any) -> bool:
        return isinstance(value, str) and (_words(value) or value) in self._labels
