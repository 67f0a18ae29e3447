"""The fake provider's OpenAI and Gemini decision formats, as translations of its System One."""

from types import SimpleNamespace

from support.fake_wire import Refusal


def _require(condition, message):
    if not condition:
        raise Refusal(400, {"error": {"code": 400, "message": message}})


def _is_text(value):
    return isinstance(value, str) and bool(value)


def _read_openai(body):
    _require(set(body) == {"model", "input", "questions"} and _is_text(body["input"]), "Unknown parameter")
    _require(
        isinstance(body["questions"], list) and 1 <= len(body["questions"]) <= 400, "Send 1 to 400 questions"
    )
    questions = {}
    for place, question in enumerate(body["questions"]):
        own = {"predicate": set(), "choice": {"choices"}, "score": {"levels"}}.get(question.get("type"))
        _require(
            own is not None and set(question) - {"name"} == {"type", "instructions", *own}, "Bad question"
        )
        for entry in question.get("choices", []) + question.get("levels", []):
            _require(set(entry) - {"description"} == {"value" if "choices" in own else "label"}, "Bad option")
            _require(all(map(_is_text, entry.values())), "Expected a string")
        asked = {
            "type": question["type"].replace("predicate", "noul"),
            "instructions": question["instructions"],
        }
        if "choices" in own:
            asked["criteria"] = {entry["value"]: entry.get("description") for entry in question["choices"]}
        elif own:
            asked["criteria"] = [level["label"] for level in question["levels"]]
        questions[str(place)] = asked
    return {"model": body["model"], "state": body["input"], "questions": questions}


def _write_openai(answers, body, tokens, fault):
    listed = []
    for place, answer in answers.items():
        entry = answer | {"name": body["questions"][int(place)].get("name")}
        legend, shares = entry.pop("legend", None), entry.get("probabilities", {}).items()
        if answer["type"] == "noul":
            entry = {"type": "predicate", "name": entry["name"], "probability": answer["noul"]}
        elif legend:
            entry["probabilities"] = [
                {"value": int(at), "label": legend[at], "probability": p} for at, p in shares
            ]
        elif shares:
            entry["probabilities"] = [{"value": label, "probability": p} for label, p in shares]
        listed.append(entry)
    usage = {
        "input_tokens": tokens,
        "input_tokens_details": {"cache_write_tokens": 0, "cached_tokens": 0},
        "output_tokens": 0,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens,
    }
    return {"model": body["model"], "answers": listed, "usage": usage}


def _read_gemini(body):
    _require(set(body) == {"model", "input", "questions"} and _is_text(body["input"]), "Unknown name")
    _require(isinstance(body["questions"], dict), "questions is a map")
    questions = {}
    for name, question in body["questions"].items():
        criteria = question.get("criteria", {})
        _require(_is_text(question.get("instructions")), "instructions is required")
        if question.get("type") == "noul":
            _require(set(criteria) <= {"true_description", "false_description"}, "Unknown name in criteria")
            question = question | {
                "criteria": {side.split("_")[0]: criteria[side] for side in criteria} or None
            }
        elif isinstance(criteria, dict):
            _require(all(isinstance(text, str) for text in criteria.values()), "A description is a string")
        questions[name] = question
    return {"model": body["model"], "state": body["input"], "questions": questions}


def _write_gemini(answers, body, tokens, fault):
    """It names no model, and its confidence is the top probability."""
    usage = {"total_input_tokens": tokens, "total_output_tokens": 0, "total_tokens": tokens}
    if fault == "refusal":
        return {"prompt_feedback": {"block_reason": "safety"}, "usage": usage}
    for answer in answers.values():
        shares = (
            [answer["noul"], 1 - answer["noul"]] if "noul" in answer else answer["probabilities"].values()
        )
        answer["confidence"] = max(shares)
    return {"answers": answers, "usage": usage}


DIALECTS = {
    "/v1/decisions": SimpleNamespace(read=_read_openai, write=_write_openai),
    "/v1beta/decisions": SimpleNamespace(read=_read_gemini, write=_write_gemini),
}
