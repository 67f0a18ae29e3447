"""Assembles the steps of one trace, given in any order, into one conversation."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

from closecall.importers.traces.found import ReadItem, checked_id, read_or_reject
from closecall.importers.traces.messages import finished_trace, pair_tool_calls, texts_by
from closecall.importers.traces.scores import Score, annotation
from closecall.importers.traces.steps import Step
from closecall.importers.traces.values import decoded, fields_of
from closecall.model.errors import InputError
from closecall.model.limits import MAX_MESSAGES, MAX_NESTING
from closecall.model.traces import Message, ToolCall, Trace

_NO_TIME = datetime.min.replace(tzinfo=UTC)


class StepGroups:
    """Collects a file's steps by trace, since the last line may still belong to the first trace."""

    def __init__(self) -> None:
        self._traces: dict[str, tuple[int, dict[str, Step]]] = {}
        self.scores: list[Score] = []  # Those that the steps carry.

    def add(self, line: int, trace_id: str | None, step: Step) -> None:
        if step.is_only_evaluation:
            self.scores += [annotation(line, trace_id, fields_of(one)) for one in step.evaluations]
            return
        _, steps = self._traces.setdefault(checked_id(trace_id), (line, {}))
        if step.id not in steps:
            self.scores += [annotation(line, trace_id, fields_of(one)) for one in step.evaluations]
        steps[step.id] = step

    def finish(self, trace_id: str, dataset: str) -> list[ReadItem]:
        line, steps = self._traces.pop(trace_id)
        return read_or_reject(
            line, lambda: [ReadItem(line, trace=assemble(trace_id, dataset, steps.values()))]
        )

    def finish_all(self, dataset: str) -> Iterator[ReadItem]:
        for trace_id in list(self._traces):
            yield from self.finish(trace_id, dataset)


@dataclass
class _Entry:
    message: Message
    time: datetime


def assemble(trace_id: str, dataset: str, unordered: Iterable[Step]) -> Trace:
    steps = sorted(
        _with_events(unordered), key=lambda step: (step.start or _NO_TIME, step.finish or _NO_TIME)
    )
    by_id = {step.id: step for step in steps}
    above = {step.id: _ancestors(step, by_id) for step in steps}
    # What a tool does inside, such as calling a model of its own, is summed up by its result.
    visible = [s for s in steps if not any(a.kind == "tool" and a.output and a.parent for a in above[s.id])]
    outermost_first = sorted(visible, key=lambda step: len(above[step.id]))
    calls = _model_calls(visible, above) or [s for s in outermost_first if s.prompt or s.reply][:1]

    entries = _without_repeats(calls)
    _add_tool_steps(entries, [step for step in visible if step.kind == "tool"])
    messages = [entry.message for entry in entries]

    frames = [step for step in outermost_first if step.kind != "tool"]
    opening, closing = (above[calls[0].id], above[calls[-1].id]) if calls else (frames, frames)
    question = _first(step.input for step in opening if step.kind != "tool")
    answer = _first(_answer(step) for step in closing if step.kind != "tool")
    if not texts_by("user", messages) and (question := question or _first(s.raw_input for s in opening)):
        messages.insert(sum(m.role == "system" for m in messages[:1]), Message(role="user", content=question))
    said = texts_by("assistant", messages)
    if not said:
        answer = answer or _first(step.raw_output for step in closing)
    if answer and not (said and answer.strip() in said[-1]):
        messages.append(Message(role="assistant", content=answer))

    start = min((step.start for step in steps if step.start), default=None)
    end = max((step.end for step in steps if step.end), default=None)
    metadata = {name: value for step in reversed(outermost_first) for name, value in step.metadata.items()}
    if error := _first(step.error for step in steps if step.parent is None):
        metadata["error"] = error
    return finished_trace(
        trace_id,
        dataset,
        messages,
        input=question,
        output=answer,
        timestamp=start,
        metadata=dict(sorted(metadata.items())),
        duration_ms=(end - start) / timedelta(milliseconds=1) if start and end and end >= start else None,
    )


def _with_events(steps: Iterable[Step]) -> Iterable[Step]:
    """Give each span the messages of its log events, unless it has its own. The span may be yet to come."""
    spans: dict[str, Step] = {}
    events: dict[str, list[Step]] = {}
    for step in steps:
        if step.event_of:
            events.setdefault(step.event_of, []).append(step)
        else:
            spans[step.id] = step
    for span_id, own in events.items():
        own.sort(key=lambda event: event.id)
        span = spans.get(span_id) or own[0].but(id=span_id, prompt=[], reply=[])
        prompt = span.prompt or [message for event in own for message in event.prompt]
        reply = span.reply or next((event.reply for event in own if event.reply), [])
        kind = "model" if span.kind == "other" and span_id not in spans else span.kind
        spans[span_id] = span.but(prompt=prompt, reply=reply, kind=kind)
    return spans.values()


def _first(texts: Iterable[str | None]) -> str | None:
    return next(filter(None, texts), None)


def _answer(step: Step) -> str | None:
    return step.output or _first(reversed(texts_by("assistant", step.reply)))


def _ancestors(step: Step, by_id: dict[str, Step]) -> list[Step]:
    """Return a step's ancestors, outermost first."""
    found = {step.id: step}
    while step.parent in by_id and step.parent not in found and len(found) <= MAX_NESTING:
        step = by_id[step.parent]
        found[step.id] = step
    return list(found.values())[:0:-1]


def _model_calls(steps: list[Step], above: dict[str, list[Step]]) -> list[Step]:
    """Return the innermost model calls, since a framework often wraps the client's span in its own."""
    calls = [step for step in steps if step.kind == "model" and (step.prompt or step.reply)]
    wrappers = {ancestor.id for step in calls for ancestor in above[step.id]}
    return [step for step in calls if step.id not in wrappers]


def _identity(message: Message) -> tuple[str, ...]:
    """Return a key that a message shares with its echo in a later prompt, despite small differences."""
    if message.tool_calls:
        return ("calls", *(f"{call.name} {_canonical(call.arguments)}" for call in message.tool_calls))
    return (message.role, message.tool_call_id or message.content.strip())


def _canonical(arguments: str | None) -> str:
    return json.dumps(decoded(arguments or "{}"), sort_keys=True)


def _without_repeats(calls: list[Step]) -> list[_Entry]:
    """Merge the calls' messages without the history that each prompt repeats."""
    entries: list[_Entry] = []
    seen: Counter[tuple[str, ...]] = Counter()
    last_reply = None
    long_replies: list[str] = []
    for call in calls:
        identities = [_identity(message) for message in call.prompt]
        # A prompt may hold only recent history, but what follows the last reply is surely new.
        resumes_at = max((i for i, identity in enumerate(identities) if identity == last_reply), default=None)
        occurrences: Counter[tuple[str, ...]] = Counter()
        for index, (message, identity) in enumerate(zip(call.prompt, identities, strict=True)):
            occurrences[identity] += 1
            if resumes_at is None:
                is_new = occurrences[identity] > seen[identity]
            else:
                is_new = index > resumes_at and (message.role != "system" or not seen[identity])
            if is_new and not _quotes_a_reply(message, long_replies):
                entries.append(_Entry(message, call.start or _NO_TIME))
                seen[identity] += 1
                last_reply = None
        for message in call.reply:
            entries.append(_Entry(message, call.finish or _NO_TIME))
            last_reply = _identity(message)
            seen[last_reply] += 1
        long_replies += [text.strip() for text in texts_by("assistant", call.reply) if len(text) > 100]
        if len(entries) > MAX_MESSAGES:
            raise InputError(f"the trace has more than {MAX_MESSAGES:,} messages; split it")
    return entries


def _quotes_a_reply(message: Message, replies: list[str]) -> bool:
    """Whether a message is an earlier reply that a framework has wrapped in words of its own."""
    is_plain_answer = message.role == "assistant" and not message.tool_calls
    return is_plain_answer and any(reply in message.content for reply in replies[-50:])


def _add_tool_steps(entries: list[_Entry], steps: list[Step]) -> None:
    """Add the tool calls, results and failures that no prompt recorded."""
    if len(steps) > MAX_MESSAGES:
        raise InputError(f"the trace has more than {MAX_MESSAGES:,} tool calls; split it")
    for entry, message in zip(entries, pair_tool_calls([entry.message for entry in entries]), strict=True):
        entry.message = message
    unclaimed = [(call, entry) for entry in entries for call in entry.message.tool_calls]
    for step in steps:
        result = Message(
            role="tool", content=step.output or step.error or "", is_error=step.error is not None
        )
        if claim := _claim(step, unclaimed):
            call, entry = claim
            place = next(index for index, other in enumerate(entries) if other is entry) + 1
        elif entries or step.input or step.output:
            call = ToolCall(
                id=step.call_id or step.id, name=step.name or "unnamed", arguments=step.input or ""
            )
            entry = _Entry(Message(role="assistant", tool_calls=[call]), step.start or _NO_TIME)
            place = _place_in_time(entries, entry.time, call.id) + 1
            entries.insert(place - 1, entry)
        else:
            continue
        while place < len(entries) and entries[place].message.role == "tool":
            if entries[place].message.tool_call_id == call.id:
                if result.is_error:
                    entries[place].message = entries[place].message.but(is_error=True)
                break
            place += 1
        else:
            result = result.but(tool_call_id=call.id, name=call.name)
            entries.insert(place, _Entry(result, entry.time))


def _claim(step: Step, unclaimed: list[tuple[ToolCall, _Entry]]) -> tuple[ToolCall, _Entry] | None:
    """Take the recorded call that a tool span carried out: by id, else by name and arguments, else by name."""
    calls = [call for call, _ in unclaimed]
    named = [index for index, call in enumerate(calls) if call.name == step.name]
    by_id = (index for index, call in enumerate(calls) if call.id == step.call_id)
    alike = (index for index in named if _canonical(calls[index].arguments) == _canonical(step.input))
    for index in chain(by_id, alike, named):
        return unclaimed.pop(index)
    return None


def _place_in_time(entries: list[_Entry], time: datetime, call_id: str | None) -> int:
    for index, entry in enumerate(entries):
        if entry.message.tool_call_id == call_id:
            return index
    place = len(entries)
    while place and entries[place - 1].time > time:
        place -= 1
    return place
