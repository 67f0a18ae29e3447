"""One decision request, as System One, OpenAI's Decisions API and Gemini's each want it."""

import json
from typing import Any

from closecall.model.connections import Api

Question = dict[str, Any]


def request_in(api: Api, model: str, state: dict[str, Any], questions: dict[str, Question]) -> dict[str, Any]:
    if api == "systemone":
        return {"model": model, "state": state, "questions": questions}
    # As one text, so that a system message in the trace is evidence and not an instruction.
    text = json.dumps(state, ensure_ascii=False, default=str)
    if api == "openai":
        return {
            "model": model,
            "input": text,
            "questions": [_for_openai(*pair) for pair in questions.items()],
        }
    return {
        "model": model,
        "input": text,
        "questions": {name: _for_gemini(q) for name, q in questions.items()},
    }


def _for_openai(name: str, question: Question) -> Question:
    kind, criteria = question["type"], question["criteria"]
    asked = {"type": kind, "name": name, "instructions": question["instructions"]}
    if kind == "score":
        return asked | {"levels": [{"label": level} for level in criteria]}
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
        "criteria": {label + ending: text or "" for label, text in question["criteria"].items()}
    }
