"""Flattens decision models' raw responses, alone or with their request, into a row for each question."""

from typing import Any

from closecall.importers.files.chunks import Record
from closecall.importers.names import NAMES, normalize_name
from closecall.importers.traces.values import as_list, as_mapping
from closecall.model.results import REFUSED, answers_by_name, name_of, text_of

_WRAPPERS = ("response", "body", "result", "data", "raw")
_KINDS = ("choice", "noul", "score")
_TRUTHS = {name: field for field in ("gold", "label", "expected") for name in NAMES[field]}
_TRUTHS |= {"labels": "gold", "goldlabels": "gold", "targets": "gold"}
_BILLED_ONCE = {"usage", *NAMES["cost"]}


def answers_in(record: Record) -> dict[str, Any]:
    """Return the decision model's response inside a record, or an empty dict."""
    for part in (record, *(as_mapping(record.get(name)) for name in _WRAPPERS)):
        listed = part.get("answers")
        reply = {**part, "answers": listed if isinstance(listed, list) else as_mapping(listed)}
        answers = answers_by_name(reply, list(_asked_in(record))) if listed else {}
        if any(_kind(answer) for answer in answers.values()):
            return {**part, "answers": answers}
    return {}


def _asked_in(record: Record) -> Record:
    """Return the questions that were saved with a response, in System One's shape."""
    questions = record.get("questions") or as_mapping(record.get("request")).get("questions")
    if not isinstance(questions, list):
        return as_mapping(questions)
    return {
        name_of(question, place, []): {
            "type": "noul" if question.get("type") == "predicate" else question.get("type"),
            "criteria": {
                text_of(as_mapping(one).get("value")): None for one in as_list(question.get("choices"))
            }
            or None,
        }
        for place, question in enumerate(map(as_mapping, questions))
    }


def rows_of(record: Record, seen: dict[str, str]) -> list[dict[str, Any]]:
    """Return a row for each question. A failed call fails all of the questions in `seen` so far."""
    response, request = answers_in(record), as_mapping(record.get("request"))
    asked = _asked_in(record)
    dropped = (*_WRAPPERS, "request", "answers", "questions", "state", "prompt_feedback")
    shared = {key: value for key, value in (response | dict(record)).items() if key not in dropped}
    shared = _text_of(record.get("state", request.get("state", request.get("input")))) | shared
    if isinstance(record.get("response"), str) and not as_mapping(record["response"]):
        shared["response"] = record["response"]
    if response.get("model"):
        shared["model"] = response["model"]  # The version that answered, not the alias that was asked for.
    elif request.get("model"):  # Gemini's replies name none.
        shared.setdefault("model", request["model"])
    if "total_input_tokens" in (usage := as_mapping(shared.get("usage"))):
        shared["usage"] = {name: usage.get(f"total_{name}") for name in ("input_tokens", "output_tokens")}
    if not response:
        error = (
            record.get("error") or record.get("detail") or as_mapping(record.get("response")).get("detail")
        )
        replies = (record, *(as_mapping(record.get(name)) for name in _WRAPPERS))
        if any(_is_refused(reply) for reply in replies):
            error = error or REFUSED
        kinds = {name: kind for name, question in asked.items() if (kind := _kind(question))} or seen
        answers = {name: {"kind": kind, "error": error} for name, kind in kinds.items()} if error else {}
    else:
        known = {name: answer for name, answer in response["answers"].items() if _kind(answer)}
        answers = {name: answer_row(answer, as_mapping(asked.get(name))) for name, answer in known.items()}
        seen |= {name: answer["kind"] for name, answer in answers.items()}
        for name, answer in response["answers"].items():
            if as_mapping(answer).get("type") == "refusal" and (
                kind := _kind(asked.get(name)) or seen.get(name)
            ):
                answers[name] = {"kind": kind, "error": REFUSED}
    rows = []
    for position, (name, answer) in enumerate(answers.items()):
        own = {
            key: value
            for key, value in shared.items()
            if not position or normalize_name(key) not in _BILLED_ONCE
        }
        rows.append(_with_own_truth(own, name, answer, len(answers)) | {"question_key": name} | answer)
    return rows


def _is_refused(reply: Record) -> bool:
    answers = answers_by_name(dict(reply), ["any"]).values()
    return any(as_mapping(answer).get("type") == "refusal" for answer in answers)


def answer_row(answer: Record, question: Record) -> dict[str, Any]:
    kind = _kind(answer)
    if kind == "noul":
        return {"kind": kind, "probabilities": {"true": answer.get("noul")}}
    row = {"kind": kind} | {key: answer.get(key) for key in ("choice", "confidence", "probabilities")}
    criteria = question.get("criteria")
    if kind == "choice":
        return row | {"options": list(criteria) if isinstance(criteria, dict) else None}

    weights = as_mapping(answer.get("probabilities"))
    legend = as_mapping(answer.get("legend")) or {
        str(at): level for at, level in enumerate(as_list(criteria))
    }
    keys = sorted(legend.keys() | weights.keys(), key=lambda key: (len(key), key))
    levels = [legend.get(key) for key in keys]
    are_names = all(isinstance(level, str) and 0 < len(level) <= 100 for level in levels)
    if not are_names or len(set(levels)) < len(keys):
        levels = list(keys)
    score = answer.get("score")
    if isinstance(score, int | float) and len(keys) > 1:
        score /= len(keys) - 1
    named = {level: weights[key] for key, level in zip(keys, levels, strict=True) if key in weights}
    return row | {"options": levels, "probabilities": named, "score": score}


def _with_own_truth(row: dict[str, Any], question: str, answer: Record, questions: int) -> dict[str, Any]:
    """Keep only this question's gold label. A lone label goes to the question that offers it."""
    own: dict[str, Any] = {}
    for key, value in row.items():
        field = _TRUTHS.get(normalize_name(key))
        if field is None:
            own[key] = value
        elif isinstance(value, dict):
            own["expected" if field == "expected" else "gold"] = value.get(question)
        elif questions == 1 or _offers(answer, value):
            own[key] = value
    return own


def _offers(answer: Record, label: Any) -> bool:
    if answer["kind"] == "noul":
        return isinstance(label, bool)
    offered = (*as_mapping(answer.get("probabilities")), *as_list(answer.get("options")))
    return isinstance(label, str) and label in offered


def _text_of(state: Any) -> dict[str, Any]:
    if isinstance(state, list) and state and all(isinstance(item, dict) and "role" in item for item in state):
        return {"messages": state}
    if isinstance(state, dict):
        fields = {
            key: f
            for key in state
            for f in ("input", "output", "messages")
            if normalize_name(key) in NAMES[f]
        }
        if len(set(fields.values())) == len(state):
            return {field: state[key] for key, field in fields.items()}
    return {} if state is None else {"input": state}


def _kind(answer: Any) -> str | None:
    """Return an answer's kind, or None if it is not a classification."""
    if not isinstance(answer, dict):
        return None
    kind = answer.get("type") or next((kind for kind in _KINDS if kind in answer), None)
    return kind if kind in _KINDS else None
