"""Flattens the exports of batch APIs and labelling tools into rows with our own column names."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from closecall.importers.files.chunks import Record
from closecall.importers.findings import Findings
from closecall.importers.names import NAMES, is_known_name
from closecall.importers.traces.found import RECORD_FAULTS, reason_for
from closecall.importers.traces.messages import filled, texts_by
from closecall.importers.traces.steps import reply_messages
from closecall.importers.traces.values import (
    Fields,
    as_flag,
    as_id,
    as_list,
    as_mapping,
    as_number,
    as_text,
    fields_of,
    names_of,
)
from closecall.model.errors import InputError
from closecall.model.results import REFUSED

Row = dict[str, Any]
RowsOf = Callable[[Record], Iterable[Row]]

_LONGEST_LABEL = 60
_FENCE = re.compile(r"^```\w*\s*|\s*```$")
_LABEL_STUDIO_COLUMNS = {"id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at"}
_PRODIGY_ANSWERS = {"accept": "true", "reject": "false", "ignore": None}


class ToolExport(NamedTuple):
    name: str
    rows_of: RowsOf

    def rows(self, records: Iterable[tuple[int, Record]], findings: Findings) -> Iterator[tuple[int, Row]]:
        for line, record in records:
            try:
                yield from [(line, row) for row in self.rows_of(record)]
            except RECORD_FAULTS as error:
                findings.reject(line, reason_for(error))


def tool_export_of(first: list[Record]) -> ToolExport | None:
    """Return the layout of a file that starts with these records, if it is one that a tool writes."""
    names = {name for record in first for name in names_of(record)}
    rows = [fields_of(record) for record in first]
    if any(
        "customid" in row and ("statuscode" in row.part("response") or _batch_result(row)) for row in rows
    ):
        return _batch("OpenAI" if "response" in names else "Anthropic", first)
    if {"customid", "response", "error"} <= names and not any("response" in row for row in rows):
        return _batch("OpenAI", first)  # A batch's file of errors.
    if any(row.part("data") and any("result" in mark for mark in _marks(row)) for row in rows):
        return ToolExport("Label Studio", _label_studio_rows)
    if {"annotationid", "annotator", "leadtime"} <= names and (column := _only_label_column(first)):
        return ToolExport("Label Studio", lambda record: [_flat_label_studio_row(record, column)])
    answers = [row.text("answer") for row in rows if "answer" in row]
    if answers and set(answers) <= _PRODIGY_ANSWERS.keys() and names & {"label", "accept"}:
        return ToolExport("Prodigy", _prodigy_rows)
    return None


def _is_label(value: Any) -> bool:
    return isinstance(value, str | int) and len(str(value)) <= _LONGEST_LABEL and "\n" not in str(value)


def _batch_result(row: Fields) -> Fields:
    result = row.part("result")
    return result if result.get("type") in ("succeeded", "errored", "canceled", "expired") else Fields()


def _batch(vendor: str, first: list[Record]) -> ToolExport:
    """The first replies show whether the batch holds a classifier's labels or an agent's answers."""
    replies = [row for record in first if "output" in (row := _batch_row(record))]
    objects = [found for row in replies if (found := as_mapping(_FENCE.sub("", row["output"])))]
    keys = list(dict.fromkeys(key for found in objects for key in found))
    worded = [key for key in keys if all(_is_label(found.get(key, "")) for found in objects)]
    named = [key for key in worded if names_of({key: 0}) & {*NAMES["choice"], *NAMES["label"], "answer"}]
    unknown = [key for key in worded if not is_known_name(key)]
    label_key = next(iter(named or unknown * (len(unknown) == 1)), None)
    # A sentence is short too, but has more words than a label.
    are_labels = 2 * sum(len(row["output"].split()) <= 4 for row in replies) > len(replies)

    def rows_of(record: Record) -> Iterator[Row]:
        row = _batch_row(record)
        if "output" in row and 2 * len(objects) > len(replies):
            reply = dict(as_mapping(_FENCE.sub("", row.pop("output"))))
            row |= {"choice": reply.pop(label_key, None)} if label_key else {}
            row = reply | row | {"top_probability": None}  # That would be of the whole object.
            if not reply and row.get("choice") is None:
                row["error"] = "The reply is not the JSON object that the others are."
        elif "output" in row and are_labels:
            text = row.pop("output")
            row |= {"choice": text} if _is_label(text) else {"error": "The reply is too long to be a label."}
        elif "output" in row:
            row.pop("top_probability", None)
        yield filled(**row)

    return ToolExport(f"{vendor} batch output", rows_of)


def _batch_row(record: Record) -> Row:
    """Return one request's id, with the reply's text or the reason why there is none."""
    line = fields_of(record)
    response, result = line.part("response"), _batch_result(line)
    written = as_mapping(response.get("body") or result.get("message"))
    body, row = fields_of(written), {"id": line.id("customid")}
    if "answers" in body:  # A decision model's reply, which the next step flattens.
        return row | {"response": written}
    error = line.first("error") or body.first("error") or result.first("error")
    status = as_number(response.get("statuscode")) or 200
    if error or status >= 400 or not body:
        cause = (fields_of(error).part("error") or fields_of(error)).text("message", "code") or as_text(error)
        return row | {"error": cause or result.text("type") or f"The request failed (HTTP {status:g})."}
    choice, usage = fields_of(next(iter(body.items_in("choices")), None)), body.part("usage")
    text = "\n".join(texts_by("assistant", reply_messages(written))).strip()
    if "refusal" in choice.part("message") or choice.get("finishreason") == "content_filter":
        return row | {"error": REFUSED}
    if not text:
        return row | {"error": "The reply is empty."}
    logs = [
        as_number(fields_of(token).get("logprob")) or 0
        for token in choice.part("logprobs").items_in("content")
    ]
    return row | filled(
        output=text,
        model=body.id("model"),
        top_probability=math.exp(min(sum(logs), 0)) if logs else None,
        input_tokens=usage.first("prompttokens", "inputtokens"),
        output_tokens=usage.first("completiontokens", "outputtokens"),
    )


def _marks(task: Fields) -> list[Fields]:
    return [
        fields_of(mark)
        for name in ("annotations", "completions", "predictions")
        for mark in task.items_in(name)
    ]


def _label_studio_rows(record: Record) -> Iterator[Row]:
    """Yield a task's predictions and annotations. Each of the form's controls is a question."""
    task = fields_of(record)
    data = dict(as_mapping(task.get("data")))
    keys = {name: key for key in data for name in names_of({key: 0})}
    texts = [key for key, value in data.items() if isinstance(value, str | list)]
    longest = max(texts, key=lambda key: len(str(data[key])), default=None)
    trace = {
        field: data.pop(key)
        for field, names in (
            ("id", ("traceid", "id")),
            ("input", NAMES["input"]),
            ("output", NAMES["output"]),
        )
        if (key := next((keys[name] for name in names if name in keys), None))
    }
    if "input" not in trace and longest in data:
        trace["input"] = data.pop(longest)
    trace = {"id": task.id("id")} | trace | filled(metadata=data or None)
    answers: dict[str, list[Row]] = {}
    labels: dict[str, list[Row]] = {}
    for prediction in map(fields_of, task.items_in("predictions")):
        for question, label, score in _choices(prediction):
            answer = filled(choice=label, score=score, model=prediction.id("modelversion"))
            answers.setdefault(question, []).append(answer)
    for annotation in map(fields_of, task.items_in("annotations", "completions")):
        person = annotation.part("completedby").id("email", "id") or annotation.id("completedby")
        for question, label, _ in () if as_flag(annotation.get("wascancelled")) else _choices(annotation):
            labels.setdefault(question, []).append(filled(gold=label, reviewer=person))
    for question in answers | labels:
        for answer, gold in zip_longest(answers.get(question, []), labels.get(question, []), fillvalue=Row()):
            yield trace | {"question_key": question} | answer | gold
    if not answers and not labels:
        yield trace


def _choices(mark: Fields) -> Iterator[tuple[str, str | None, Any]]:
    """Yield each control's name, label and score. Spans and regions are no labels of the whole text."""
    for result in map(fields_of, mark.items_in("result")):
        value = result.part("value")
        paths = [" > ".join(map(as_text, as_list(path))) for path in value.items_in("taxonomy")]
        chosen = value.items_in("choices") or paths or [value["rating"] for _ in value.keys() & {"rating"}]
        if chosen and "start" not in value and "x" not in value:
            yield result.text("fromname"), _only(chosen), result.get("score", mark.get("score"))


def _only(labels: list[Any]) -> str | None:
    if len(labels) > 1:
        raise InputError(
            "The record has several labels for one question. Export one yes/no question for each label."
        )
    return as_id(labels[0]) if labels else None


def _only_label_column(first: list[Record]) -> str | None:
    """Find the control's column in Label Studio's CSV or JSON-MIN, where only its name could tell."""
    others = {name for record in first for name in record} - _LABEL_STUDIO_COLUMNS
    texts = {*NAMES["input"], *NAMES["output"], "agreement"}
    columns = [
        name
        for name in others
        if not names_of({name: 0}) & texts and all(_is_label(record.get(name) or "") for record in first)
    ]
    return columns[0] if len(columns) == 1 else None


def _flat_label_studio_row(record: Record, column: str) -> Row:
    rest = {name: value for name, value in record.items() if name not in {column, *_LABEL_STUDIO_COLUMNS}}
    return rest | filled(
        id=record.get("id"), reviewer=record.get("annotator"), gold=record.get(column), question_key=column
    )


def _prodigy_rows(record: Record) -> Iterator[Row]:
    """`answer` says whether a task's `label` is true, or whether the options in `accept` stand."""
    task = fields_of(record)
    if task.text("answer") not in {*_PRODIGY_ANSWERS, ""}:
        raise InputError("The record's answer is not accept, reject or ignore.")
    read = {"label", "answer", "accept", "options", "config", "score", "priority", "tokens", "spans"}
    row = {name: value for name, value in record.items() if name not in read and not name.startswith("_")}
    row |= filled(reviewer=task.id("annotatorid", "sessionid"))
    if "accept" in names_of(record) and "label" not in task:
        yield row | filled(gold=_only(task.items_in("accept")) if task.get("answer") == "accept" else None)
    else:
        yield row | filled(question_key=task.id("label"), gold=_PRODIGY_ANSWERS.get(task.text("answer")))
