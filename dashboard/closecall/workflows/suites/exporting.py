"""Labelled traces as a suite, so that what a person settled once is checked on every build."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from closecall.importers.definitions.classifiers import as_written, as_yaml
from closecall.importers.definitions.documents import MAX_DOCUMENT_BYTES
from closecall.model.base import Model
from closecall.model.classifiers import Version, parse_reference
from closecall.model.connections import looks_like_credential
from closecall.model.definitions import MAX_NAME_LENGTH, Definition, folded
from closecall.model.errors import InputError, Remedy
from closecall.model.limits import MAX_CASE_PROMPT_LENGTH
from closecall.model.traces import Trace
from closecall.model.values import counted
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.definitions import resolve
from closecall.store.classifiers.relabelling import todays_names
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.suites import labelled_traces
from closecall.workflows.classifiers.functions import check_allowed

_PAGE = 200
# Each case says what it expects and is shown, and the stored floor applies where a suite states none.
_LEFT_TO_THE_CASE = {"expect": None, "threshold": None, "min_confidence": None, "evidence": None}
_TOO_LONG = "too long for one file"


class ExportedCases(Model):
    yaml: str
    cases: int
    left_out: dict[str, int]  # By reason.
    summary: str


def export_cases(
    store: Store, ref: str, dataset: str | None = None, wrong: bool = False, limit: int = 200
) -> ExportedCases:
    if limit < 1:
        raise InputError("limit: a suite needs at least one case.")
    with store.hold():
        version = find_version(store, ref)
        definition = _definition_of(store, version, parse_reference(ref).is_pinned)
        today = todays_names(store, version.question)
        spelled = {today.get(label, label): label for label in definition.labels}
        shared = definition.but(**_LEFT_TO_THE_CASE | {"name": definition.key})
        text = as_yaml({"name": f"{version.key}_cases", "classifiers": [as_written(shared)]}) + "cases:\n"
        cases: dict[str, str] = {}
        left_out: Counter[str] = Counter()
        room = MAX_DOCUMENT_BYTES - len(text.encode())
        labelled = labelled_traces(store, version, dataset, wrong)
        for trace, gold in _with_traces(store, labelled):
            if len(cases) == limit:
                break
            if why := _why_no_case(definition, trace) or (
                gold not in spelled and "whose label is not an option"
            ):
                left_out[why] += 1
                continue
            name = _name_for(trace, cases)
            written = as_yaml([{"name": name} | _case(definition, trace, spelled[gold])])
            if len(written.encode()) > room:
                left_out[_TOO_LONG] += 1
                continue
            room -= len(written.encode())
            cases[folded(name)] = written
    reasons = "; ".join(f"{count:,} {why}" for why, count in left_out.items())
    note = f" Left out: {reasons}." if reasons else ""
    if not cases:
        which = f"that {version.ref} got wrong" if wrong else f"for {version.question}"
        raise InputError(f"No trace {which} has both a gold label and text that a case can show.{note}")
    summary = f"{counted(len(cases), 'case')}, from {counted(len(labelled), 'labelled trace')}.{note}"
    if version.classifier.definition is None and version.definition is None:
        summary += f" {version.key} has no definition, so write its prompt in the file."
    return ExportedCases(
        yaml=text + "".join(cases.values()), cases=len(cases), left_out=left_out, summary=summary
    )


def _definition_of(store: Store, version: Version, is_pinned: bool) -> Definition:
    definition = (None if is_pinned else version.classifier.definition) or version.definition
    if definition:
        check_allowed(store, definition)
        if "metadata" in definition.evidence_used:
            raise InputError(f"{version.key} reads a trace's metadata, which a suite's case does not have.")
        return resolve(store, definition)
    if version.kind != "choice" or len(version.distinct_labels) < 2:
        raise InputError(
            f"{version.key} has imported results but no definition to check.",
            Remedy("To add one", "add", "FILE"),
        )
    options = {label: version.descriptions.get(label) for label in version.distinct_labels}
    return Definition(
        key=version.key, prompt="Which label best describes this conversation?", options=options
    )


def _with_traces(store: Store, labelled: list[tuple[int, str]]) -> Iterator[tuple[Trace, str]]:
    for start in range(0, len(labelled), _PAGE):
        golds = dict(labelled[start : start + _PAGE])
        yield from ((trace, golds[trace.key]) for trace in get_traces(store, list(golds)))


def _why_no_case(definition: Definition, trace: Trace) -> str | None:
    """Say why a trace cannot become a case, or return None if it can."""
    if not (trace.input or "").strip():
        return "with no input"
    if definition.evidence == ["output"] and not (trace.output or "").strip():
        return "with no output"
    return _TOO_LONG if len(trace.input or "") > MAX_CASE_PROMPT_LENGTH else None


def _name_for(trace: Trace, taken: dict[str, str]) -> str:
    name = trace.id
    while (
        not name.strip()
        or folded(name) in taken
        or len(name) > MAX_NAME_LENGTH
        or looks_like_credential(name)
    ):
        name = f"trace {len(taken) + 1}" if name == trace.id else f"{name}+"
    return name


def _case(definition: Definition, trace: Trace, expect: str) -> dict[str, Any]:
    case: dict[str, Any] = {"prompt": trace.input}
    if "{{" in str(trace.input):  # It would be taken for a placeholder.
        case = {"prompt": "{{text}}", "variables": {"text": trace.input}}
    judged: dict[str, Any] = {"name": definition.key, "expect": expect}
    turns = [message for message in trace.conversation if message.role != "system"]
    if "messages" in definition.evidence_used and (len(turns) > 2 or any(turn.tool_calls for turn in turns)):
        messages = [message.model_dump(exclude_defaults=True) for message in trace.messages]
        return case | {"messages": messages, "classifiers": [judged | {"evidence": definition.evidence_used}]}
    if definition.evidence == ["input"] or not (trace.output or "").strip():
        return case | {"classifiers": [judged | {"evidence": ["input"]}]}
    shown = {"evidence": ["output"]} if definition.evidence == ["output"] else {}
    return case | {"answer": trace.output, "classifiers": [judged | shown]}
