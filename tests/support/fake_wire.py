"""What the fake provider accepts, answers and gets wrong on System One and chat. Shares no product code."""

import json
import math
import re


def _routed(status, message):
    return status, {"error": {"code": status, "message": message}}


_TOO_LONG = {"detail": {"error_type": "max_tokens_exceeded"}}

HTTP_FAULTS = {
    "too_long": (400, _TOO_LONG),
    "too_long_openrouter": _routed(400, f"Provider returned error: {json.dumps(_TOO_LONG)}"),
    "too_long_llama": (
        400,
        {"error": {"code": 400, "message": "request is over the limit", "type": "exceed_context_size_error"}},
    ),
    "too_long_ollama": (400, {"error": "decision prompt exceeds the model context"}),
    "too_large": _routed(413, "Payload too large"),
    "unknown_model": (400, {"detail": {"error_type": "api_usage_error", "message": "Unknown model"}}),
    "too_many_options": (400, {"detail": "A question has too many options or levels."}),
    "wrong_route": _routed(400, "This model does not serve chat completions"),
    "ollama_error": (400, {"error": "choice questions take 2 to 26 options"}),
    "bad_key": _routed(401, "Invalid API key"),
    "bad_gemini_key": (
        400,
        {"error": {"code": 400, "message": "API key not valid.", "details": [{"reason": "API_KEY_INVALID"}]}},
    ),
    "in_flight_budget": (
        402,
        {
            "error": {
                "code": 402,
                "message": "Wait",
                "metadata": {"limit_source": "openrouter_in_flight_budget"},
            }
        },
    ),
    "guardrail": _routed(403, "Request blocked: it holds an access key"),
    "no_credit": _routed(402, "Insufficient credits"),
    "no_quota": (429, {"error": {"message": "You exceeded your quota", "code": "insufficient_quota"}}),
    "denied": _routed(403, "This key may not use the model"),
    "moderated": _routed(403, "The input was flagged by moderation"),
    "not_found": (404, {"detail": "Not Found"}),
    "request_timeout": _routed(408, "Request timed out"),
    "invalid": (
        422,
        {
            "detail": [
                {"loc": ["body", "state"], "msg": "Not valid", "type": "value_error", "input": "ECHOED"}
            ]
        },
    ),
    "rate_limited": _routed(429, "Rate limit exceeded"),
    "over_token_limit": _routed(
        429, "Request too large for chatty on tokens per min (TPM): Limit 3000, Requested 9100. Reduce it."
    ),
    "gateway_timeout": (504, "<html><body>Gateway Time-out</body></html>"),
    "timeout_in_200": (200, {"error": {"code": 524, "message": "The upstream provider timed out"}}),
    "server_error": (500, "Internal Server Error"),
    "bad_gateway": (502, "<html><body><h1>Bad gateway</h1></body></html>"),
    "unavailable": _routed(503, "No provider is available"),
    "edge_timeout": (524, ""),
    "overloaded": (529, "Overloaded"),
    "error_in_200": (200, {"error": {"code": 502, "message": "The upstream provider failed"}}),
}
# A 200 whose content is wrong or thin. "cut_off" is for chat; "all_zero" and "near_tie" are for decisions.
REPLY_FAULTS = (
    *("not_json", "no_answer", "refusal", "undeclared_label", "bare_label"),
    *("all_zero", "near_tie", "cut_off", "no_usage", "error_in_choice", "sampled"),
)


class Refusal(Exception):
    def __init__(self, status, body, headers=None):
        self.status, self.body, self.headers = status, body, headers


def tokens_in(value):
    return len(json.dumps(value, ensure_ascii=False)) // 4


def _require(condition, *place):
    if not condition:
        raise Refusal(422, {"detail": [{"loc": ["body", *place], "msg": "Not valid", "type": "value_error"}]})


def _is_content(value):
    return isinstance(value, str | dict | list)


def check_decisions(body, context_tokens, ollama=False):
    _require(isinstance(body, dict) and set(body) == {"model", "state", "questions"})
    _require(isinstance(body["model"], str) and body["model"], "model")
    _require(_is_content(body["state"]), "state")
    _require(isinstance(body["questions"], dict) and body["questions"], "questions")
    for name, question in body["questions"].items():
        _require(isinstance(question, dict) and set(question) <= {"type", "instructions", "criteria"}, name)
        kind, criteria = question.get("type"), question.get("criteria")
        _require(kind in ("choice", "score", "noul"), name, "type")
        _require(question.get("instructions") is None or _is_content(question["instructions"]), name)
        if kind == "score":
            _require(
                isinstance(criteria, list) and len(criteria) >= 2 and all(map(_is_content, criteria)), name
            )
        elif kind == "choice" or criteria is not None:
            _require(isinstance(criteria, dict) and criteria, name, "criteria")
            _require(
                all(value is None or _is_content(value) for value in criteria.values()), name, "criteria"
            )
        if kind == "noul":
            _require(
                (criteria or question.get("instructions")) and set(criteria or ()) <= {"true", "false"}, name
            )
        elif ollama and len(criteria) > 26:
            raise Refusal(*HTTP_FAULTS["ollama_error"])
        elif len(criteria) > (255 if kind == "choice" else 10):
            raise Refusal(*HTTP_FAULTS["too_many_options"])
    state, sizes = tokens_in(body["state"]), [tokens_in(question) for question in body["questions"].values()]
    if ollama and state + max(sizes) > context_tokens:
        expected = f"expected 1\N{EN DASH}{context_tokens} (input is never truncated)"
        raise Refusal(400, {"error": f"prompt 0 has {state + max(sizes)} tokens; {expected}"})
    if state + max(sizes) > context_tokens or state + sum(sizes) > 2 * context_tokens:
        raise Refusal(*HTTP_FAULTS["too_long"])


def _values(state):
    """The text of the evidence, without the names of its fields."""
    if isinstance(state, dict):
        return _values([value for name, value in state.items() if name not in ("role", "is_error")])
    return "\n".join(map(_values, state)) if isinstance(state, list) else str(state)


def decisions_reply(body, distribution, fault):
    answers = {}
    for name, question in body["questions"].items():
        labels = ["true", "false"] if question["type"] == "noul" else list(question["criteria"])
        shares = distribution(_values(body["state"]), question.get("instructions"), labels)
        answers[name] = _decision(question["type"], labels, shares)
    first = next(iter(answers))
    answer = answers[first]
    if fault == "no_answer":
        del answers[first]
    elif fault == "refusal":
        answers[first] = {"type": "refusal"}
    elif fault == "undeclared_label":
        answer.update(
            {"choice": "made_up"} if "choice" in answer else {"probabilities": {"99": 1}, "noul": 7}
        )
    elif fault == "bare_label":
        answers[first] = {name: answer[name] for name in ("type", answer["type"])}
    elif fault == "all_zero":
        answer["probabilities"] = dict.fromkeys(answer["probabilities"], 0)
    elif fault == "near_tie":
        other = next(label for label in answer["probabilities"] if label != answer["choice"])
        answer["probabilities"] = dict.fromkeys(answer["probabilities"], 0) | {
            answer["choice"]: 0.49,
            other: 0.5,
        }
    return {"answers": answers}


def _decision(kind, labels, shares):
    if kind == "noul":
        return {"type": "noul", "noul": round(shares["true"], 2)}
    count, values = len(labels), [shares[label] for label in labels]
    top = values.index(max(values))
    names = labels if kind == "choice" else [str(index) for index in range(count)]
    # Reversed, because a real provider's order varies.
    answer = {
        "type": kind,
        "probabilities": {n: round(v, 2) for n, v in list(zip(names, values, strict=True))[::-1]},
    }
    if kind == "choice":
        confidence = 1 if count == 1 else (values[top] - 1 / count) / (1 - 1 / count)
        return answer | {"choice": labels[top], "confidence": round(confidence, 2)}
    spread = sum(abs(index - (count - 1) / 2) for index in range(count)) / count
    confidence = max(0, 1 - sum(value * abs(index - top) for index, value in enumerate(values)) / spread)
    return answer | {
        "score": round(sum(index * value for index, value in enumerate(values)), 2),
        "confidence": round(confidence, 2),
        "legend": dict(zip(names, labels, strict=True)),
    }


def _reject(condition, message):
    if condition:
        raise Refusal(400, {"error": {"message": message, "type": "invalid_request_error"}})


def check_chat(body, context_tokens, rejects):
    known = {"model", "messages", "temperature", "logprobs", "top_logprobs", "response_format", "max_tokens"}
    known |= {"reasoning_effort", "provider"}
    for name in body:
        _reject(name not in known or name in rejects, f"Unsupported parameter: '{name}'")
    _reject(not body.get("model") or not body.get("messages"), "model and messages are required")
    if "jev" in body["model"]:
        raise Refusal(*HTTP_FAULTS["wrong_route"])
    for message in body["messages"]:
        _reject(message.get("role") not in ("system", "user", "assistant"), "Unknown role")
        _reject(not isinstance(message.get("content"), str), "A message needs content")
    _reject("top_logprobs" in body and body.get("logprobs") is not True, "Set the flag before its count")
    _reject(not 0 <= body.get("top_logprobs", 0) <= 20, "At most 20 alternatives")
    if "response_format" in body:
        _reject(body["response_format"].get("type") != "json_schema", "Unknown format")
        _reject(not body["response_format"]["json_schema"].get("name"), "The format needs a name")
        _check_strict(body["response_format"]["json_schema"]["schema"])
    if tokens_in(body["messages"]) > context_tokens:
        raise Refusal(*HTTP_FAULTS["too_long_llama"])


def check_logprobs(body, reasoning, most):
    is_reasoning = reasoning and body.get("reasoning_effort") != "none"
    _reject(is_reasoning and "temperature" in body, "Unsupported value: 'temperature' must be 1.")
    if is_reasoning and body.get("logprobs"):
        raise Refusal(403, {"error": {"message": "You are not allowed to request logprobs from this model"}})
    _reject(body.get("top_logprobs", 0) > most, f"Invalid value for 'top_logprobs': must be at most {most}.")


def _check_strict(schema):
    if "properties" in schema:
        _reject(
            schema.get("additionalProperties") is not False, "Strict mode needs additionalProperties: false"
        )
        _reject(
            set(schema.get("required", ())) != set(schema["properties"]), "Strict mode needs all required"
        )
    for inner in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        _check_strict(inner)


def chat_reply(body, distribution, fault, with_logprobs, json_reply):
    instructions, evidence = body["messages"][0]["content"], body["messages"][-1]["content"]
    properties = (
        body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", {})
    )
    choice = {"index": 0, "finish_reason": "stop", "logprobs": None}
    if not evidence.startswith("<trace>"):
        content = json.dumps(json_reply)
    else:
        lettered = dict(re.findall(r"^([A-Z])\. (.+?)(?:: .*)?$", instructions, re.MULTILINE))
        labels = {
            code: lettered.get(code, code)
            for code in properties.get("label", {}).get("enum", lettered or ["true", "false"])
        }
        state = json.loads(evidence.removeprefix("<trace>").removesuffix("</trace>"))
        shares = distribution(_values(state), instructions, list(labels.values()))
        shares = {code: shares[label] for code, label in labels.items()}
        code = (
            "made_up"
            if fault == "undeclared_label"
            else (min if fault == "sampled" else max)(shares, key=shares.get)
        )
        ending = '", "reason": "A made-up reason."}' if '"reason"' in instructions else '"}'
        pieces = ['{"', "label", '":', ' "', json.dumps(code)[1:-1], ending, ""]
        content = "".join(pieces) if properties else f"```json\n{''.join(pieces)}\n```"
        if with_logprobs and body.get("logprobs") and fault != "bare_label":
            choice["logprobs"] = {"content": [_token(piece, 1.0) for piece in pieces]}
            # As on llama.cpp, these predate the schema's mask: a fifth of the mass is on a non-label.
            others = [_token(other, 0.8 * share) for other, share in shares.items()] + [_token("label", 0.2)]
            others.sort(key=lambda token: -token["logprob"])
            chosen = _token(pieces[4], 0.8 * shares.get(code, 1))
            choice["logprobs"]["content"][4] = chosen | {
                "top_logprobs": others[: body.get("top_logprobs", 0)]
            }
    choice["message"] = {"role": "assistant", "content": content, "refusal": None}
    if fault == "refusal":
        choice["message"] |= {"content": None, "refusal": "I cannot help with that."}
    elif fault == "error_in_choice":
        choice |= {"finish_reason": "error", "error": {"code": 502, "message": "The upstream host fell over"}}
    elif fault == "cut_off":
        choice |= {"finish_reason": "length", "message": {"role": "assistant", "content": '{"label":'}}
    return {"model": body["model"], "choices": [] if fault == "no_answer" else [choice]}


def _token(text, probability):
    logprob = math.log(probability) if probability else -9999.0
    return {"token": text, "logprob": logprob, "bytes": list(text.encode()), "top_logprobs": []}
