"""Decision models' replies, read into System One's shape, whether they were asked for or imported."""

from collections.abc import Mapping
from typing import Any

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
