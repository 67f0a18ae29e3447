"""Decision models. Questions and answers have System One's shape, and are translated for OpenAI and Gemini."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from closecall.engines.failures import CallError, TooLongError
from closecall.engines.labels import in_words, offered_labels
from closecall.engines.ledger import Tab
from closecall.engines.prices import Tokens, mapping_in, number_in
from closecall.engines.remote import CONTEXT_TOKENS, RemoteEngine, Reply, tokens_in, undeclared
from closecall.model.connections import Api
from closecall.model.definitions import Definition
from closecall.model.results import REFUSED, Answer, answers_by_name

Question = dict[str, Any]


def request_in(api: Api, model: str, state: dict[str, Any], questions: dict[str, Question]) -> dict[str, Any]:
    if api == "systemone":
        asked = {name: _for_system_one(question) for name, question in questions.items()}
        return {"model": model, "state": state, "questions": asked}
    # As one text, so that a system message in the trace is evidence and not an instruction.
    text = json.dumps(state, ensure_ascii=False, default=str)
    if api == "openai":
        return {"model": model, "input": text, "questions": [_for_openai(*one) for one in questions.items()]}
    asked = {name: _for_gemini(question) for name, question in questions.items()}
    return {"model": model, "input": text, "questions": asked}


def _for_system_one(question: Question) -> Question:
    """Send a description that is a JSON object or array as one. Other formats take it as text."""
    if question["type"] == "score":
        return question
    criteria = dict(question["criteria"])
    for label, text in criteria.items():
        if text and text.startswith(("{", "[")):
            with suppress(ValueError):
                criteria[label] = from_json(text, allow_inf_nan=False)
    return question | {"criteria": criteria}


def _for_openai(name: str, question: Question) -> Question:
    kind, criteria = question["type"], question["criteria"]
    asked = {"type": kind, "name": name, "instructions": question["instructions"]}
    if kind == "score":
        return asked | {"levels": [{"label": level} for level in criteria]}
    criteria = in_words(criteria)
    if kind == "choice":
        choices = [
            {"value": label} | ({"description": text} if text else {}) for label, text in criteria.items()
        ]
        return asked | {"choices": choices}
    # A predicate has no field for its two sides.
    sides = f"\n\nTrue: {criteria['true']}\nFalse: {criteria['false']}"
    return asked | {"type": "predicate", "instructions": question["instructions"] + sides}


def _for_gemini(question: Question) -> Question:
    if question["type"] == "score":
        return question
    ending = "_description" if question["type"] == "noul" else ""
    return question | {
        "criteria": {label + ending: text for label, text in in_words(question["criteria"]).items()}
    }


_MAX_QUESTIONS = 64  # Ollama's limit; TypeSafe takes more.
_REQUEST_TOKENS = 280  # Billed for even the smallest request.
_ROUNDING_GAP = 0.1


class DecisionsEngine(RemoteEngine):
    def batches(self, definitions: Sequence[Definition]) -> list[list[int]]:
        # State and all questions may take twice the context that state and one question may.
        batches: list[list[int]] = []
        used = 0
        for place, definition in enumerate(definitions):
            tokens = self.question_tokens(definition)
            if not batches or len(batches[-1]) == _MAX_QUESTIONS or used + tokens > CONTEXT_TOKENS:
                batches.append([])
                used = 0
            batches[-1].append(place)
            used += tokens
        return batches

    def question_tokens(self, definition: Definition) -> int:
        return tokens_in(_question(definition))

    def tokens(self, state: dict[str, Any], definitions: Sequence[Definition]) -> Tokens:
        return Tokens(_REQUEST_TOKENS + tokens_in(state) + sum(map(self.question_tokens, definitions)), 0)

    def read(self, state: dict[str, Any], definitions: Sequence[Definition], tab: Tab) -> Reply:
        questions: dict[str, Definition] = {}
        for definition in definitions:
            name = definition.key
            while name in questions:
                name += "_"
            questions[name] = definition
        asked = {name: _question(definition) for name, definition in questions.items()}
        request = request_in(self.transport.route.api, self.model, state, asked)
        body = self.transport.post(request, tab, self.tokens(state, definitions))
        if mapping_in(body, "usage").get("truncated"):
            read = tab.usages[-1].input_tokens
            raise TooLongError("Too long for the model, which read only a part", read and read // len(asked))
        given = answers_by_name(body, list(asked))
        return Reply([_answer(definition, given.get(name)) for name, definition in questions.items()], body)


def _question(definition: Definition) -> dict[str, Any]:
    criteria = definition.levels if definition.kind == "score" else offered_labels(definition)
    return {"type": definition.kind, "instructions": definition.prompt, "criteria": criteria}


def _answer(definition: Definition, given: Any) -> Answer:
    """One question's fault leaves the request's other answers standing."""
    try:
        if not isinstance(given, dict):
            raise CallError("Malformed reply: the question has no answer")
        if given.get("type") == "refusal":
            raise CallError(REFUSED)
        if given.get("type", definition.kind) != definition.kind:
            raise CallError(f"Malformed reply: the answer is not a {definition.kind}")
        return {"choice": _choice, "noul": _noul, "score": _score}[definition.kind](definition, given)
    except CallError as error:
        return Answer(error=str(error))


def _choice(definition: Definition, given: dict[str, Any]) -> Answer:
    labels = offered_labels(definition)
    choice = given.get("choice")
    if not isinstance(choice, str):
        raise CallError("Malformed reply: the answer has no choice")
    if choice not in labels:
        raise undeclared(choice)
    return _with_distribution(choice, _probabilities(given, {label: label for label in labels}), given)


def _noul(definition: Definition, given: dict[str, Any]) -> Answer:
    true = _number(given.get("noul"), "noul")
    return Answer(
        choice="true" if true >= 0.5 else "false",
        probabilities={"true": true, "false": round(1 - true, 12)},
        probability_source="native",
    )


def _score(definition: Definition, given: dict[str, Any]) -> Answer:
    levels = definition.levels
    position = _number(given.get("score"), "score", len(levels) - 1)
    probabilities = _probabilities(given, {str(index): level for index, level in enumerate(levels)})
    choice = max(probabilities, key=probabilities.__getitem__) if probabilities else levels[round(position)]
    answer = _with_distribution(choice, probabilities, given)
    return answer.but(score=position / (len(levels) - 1))


def _probabilities(given: dict[str, Any], labels: dict[str, str]) -> dict[str, float]:
    """Raw values, in the question's order. `labels` maps the names on the wire to ours."""
    reported = given.get("probabilities") or {}
    if not isinstance(reported, dict):
        raise CallError("Malformed reply: probabilities is not an object")
    if unknown := [name for name in reported if name not in labels]:
        raise undeclared(unknown[0])
    found = {
        label: _number(reported[name], "a probability") for name, label in labels.items() if name in reported
    }
    if found and not any(found.values()):
        raise CallError("Malformed reply: every probability is 0")
    return found


def _with_distribution(choice: str, probabilities: dict[str, float], given: dict[str, Any]) -> Answer:
    details: dict[str, Any] = {}
    if probabilities and abs(sum(probabilities.values()) - 1) > _ROUNDING_GAP:
        details["probability_sum"] = round(sum(probabilities.values()), 6)
    if probabilities.get(choice, 0.0) < max(probabilities.values(), default=0.0):
        details["choice_is_not_top"] = True
    confidence = given.get("confidence")
    return Answer(
        choice=choice,
        confidence=None if confidence is None else _number(confidence, "confidence"),
        probabilities=probabilities,
        probability_source="native" if probabilities else None,
        details=details,
    )


def _number(value: Any, name: str, highest: int = 1) -> float:
    number = number_in(value, highest + 1e-6)  # Unrounded sums overshoot a little.
    if number is None:
        raise CallError(f"Malformed reply: {name} is not a number from 0 to {highest}")
    return min(number, highest)
