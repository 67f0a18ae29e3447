"""FailproofAI: events from its SDK or command line, where a session is a trace, and its evaluations."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from closecall.importers.tables.cells import EPOCH
from closecall.importers.traces.assembly import StepGroups
from closecall.importers.traces.found import (
    ReadItem,
    Record,
    Records,
    TraceFormat,
    checked_id,
    read_or_reject,
)
from closecall.importers.traces.messages import filled, read_messages
from closecall.importers.traces.scores import Score, results_of
from closecall.importers.traces.steps import Step, prompt_messages, whole_text
from closecall.importers.traces.values import (
    Fields,
    as_flag,
    as_list,
    as_mapping,
    as_number,
    as_text,
    fields_of,
    names_of,
    storable,
)
from closecall.model.traces import Message
from closecall.model.values import counted

Event = tuple[datetime | None, int, Fields]

_SESSION_STEP = "the session"


def _is_event(record: Record) -> bool:
    names = names_of(record)
    return {"sessionid", "agentid"} <= names and bool(names & {"type", "eventtype"})


def _read_events(records: Records, dataset: str) -> Iterator[ReadItem]:
    sessions: dict[str, list[Event]] = {}

    def collect(line: int, row: Fields) -> None:
        # The row's own summary describes the event; only the payload's is the agent's.
        event = row | {"summary": None} | row.part("payload") if "eventtype" in row else row
        time = row.time("timestamp", "ts")
        sessions.setdefault(checked_id(row.id("sessionid")), []).append((time, line, event))

    for line, record in records:
        yield from read_or_reject(line, collect, line, fields_of(record))
    for session_id, events in sessions.items():
        session = _Session()
        for time, line, event in sorted(events, key=lambda event: event[0] or EPOCH):
            yield from read_or_reject(line, session.add, time, event)
        groups, first_line = StepGroups(), min(line for _, line, _ in events)
        for step in session.steps.values():
            groups.add(first_line, session_id, step)
        yield from groups.finish_all(dataset)


class _Session:
    """Turns a session's events, given in order, into steps under one root step."""

    def __init__(self) -> None:
        self.steps = {_SESSION_STEP: Step(id=_SESSION_STEP)}

    def add(self, time: datetime | None, event: Fields) -> None:
        kind = event.first("eventtype", "type")
        whole = self.steps[_SESSION_STEP]
        context = filled(
            agent=event.get("agentid"), environment=event.get("environment"), model=event.get("model")
        )
        self._update(whole, start=whole.start or time, end=time, metadata=storable(context) | whole.metadata)
        if kind == "agent_start" and not whole.input:
            self._update(self.steps[whole.id], input=whole_text(event.get("goal")))
        elif kind == "agent_end":
            self._update(self.steps[whole.id], raw_output=whole_text(event.get("summary")))
        elif kind == "model_request":
            request = {"system": event.get("system"), "messages": event.get("messages")}
            self._append(time, kind="model", prompt=prompt_messages(request))
        elif kind == "model_response" and "content" in event:
            content = as_list(event["content"]) or event["content"]
            self._append(time, kind="model", reply=read_messages([{"role": "assistant", "content": content}]))
        elif kind == "tool_use":
            self._append(time, **_tool(event), input=whole_text(event.get("input")))
        elif kind == "tool_result":
            self._finish_tool(time, event)
        elif kind == "human_wait" and (prompt := event.text("prompt")):
            self._append(time, kind="model", prompt=[Message(role="assistant", content=prompt)])
        elif kind == "human_input" and (response := event.text("response")):
            self._append(time, kind="model", reply=[Message(role="user", content=response)])
        elif kind == "error":
            details = filter(None, (event.text("errortype"), event.text("message")))
            self._update(self.steps[whole.id], error=": ".join(details) or "Error")

    def _finish_tool(self, time: datetime | None, event: Fields) -> None:
        tool = _tool(event)
        started = (s for s in self.steps.values() if s.kind == "tool" and s.output is None)
        step = next((s for s in started if (s.name, s.call_id) == (tool["name"], tool["call_id"])), None)
        error = event.text("error") or ("Error" if as_flag(event.get("iserror")) else None)
        self._update(
            step or self._append(time, **tool), output=whole_text(event.get("output")) or "", error=error
        )

    def _append(self, time: datetime | None, **fields: Any) -> Step:
        step = Step(id=f"event-{len(self.steps)}", parent=_SESSION_STEP, start=time, **fields)
        self.steps[step.id] = step
        return step

    def _update(self, step: Step, **fields: Any) -> None:
        self.steps[step.id] = step.but(**fields)


def _tool(event: Fields) -> dict[str, Any]:
    return {"kind": "tool", "name": event.text("toolname"), "call_id": event.id("toolcallid")}


def _is_evaluation(record: Record) -> bool:
    return {"sessionid", "agentid", "scores"} <= names_of(record)


def _read_evaluations(records: Records, dataset: str) -> Iterator[ReadItem]:
    scores: list[Score] = []
    unscored: Counter[str] = Counter()

    def collect(line: int, row: Fields) -> None:
        values, reasoning = as_mapping(row.get("scores")), row.get("reasoning")
        if not values:
            unscored[row.text("error", "status")[:100] or "no reason given"] += 1
        time, session_id = row.time("completedat", "createdat"), row.id("sessionid")
        milliseconds = as_number(row.get("durationms"))
        for name, value in values.items():
            reason = as_mapping(reasoning).get(name) if as_mapping(reasoning) else reasoning
            columns = filled(reason=as_text(reason or None), duration_ms=milliseconds and abs(milliseconds))
            number = value if isinstance(value, bool) else as_number(value)
            scores.append(Score(line, session_id, as_text(name), number, columns, time=time))

    for line, record in records:
        yield from read_or_reject(line, collect, line, fields_of(record))
    yield from results_of(scores, dataset)
    if unscored:
        summary = f"Left out {counted(unscored.total(), 'evaluation')} with no scores"
        yield ReadItem(0, note=f"{summary}. The commonest cause: {unscored.most_common(1)[0][0]}")


EVENTS = TraceFormat(
    "FailproofAI events",
    _is_event,
    _read_events,
    envelopes=("events",),
    capture_advice="Export again with `fp --json events --full`.",
)
EVALUATIONS = TraceFormat(
    "FailproofAI evaluations", _is_evaluation, _read_evaluations, envelopes=("evaluations",)
)
