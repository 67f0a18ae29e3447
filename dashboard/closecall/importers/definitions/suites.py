"""Suite files, in YAML or JSON. Reading one runs none of the code that it names."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from closecall.importers.definitions.classifiers import (
    SPELLINGS,
    anchored,
    definition_from,
    faults_in,
    milliseconds,
    read_definitions,
)
from closecall.importers.definitions.documents import read_documents, with_field_names
from closecall.model.connections import looks_like_credential, refuse_credentials
from closecall.model.definitions import Definition, folded
from closecall.model.errors import InputError, Remedy
from closecall.model.suites import Case, Suite, Task

T = TypeVar("T")

_SUITE_FIELDS = (
    "name",
    "cases",
    "tasks",
    "trials",
    "concurrency",
    "min_pass_rate",
    "classifiers",
    "variables",
)
_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}


@dataclass(frozen=True)
class NamedFunction:
    """A reference such as `agent.py:answer`, which is imported only when the suite is checked."""

    reference: str

    def __call__(self, prompt: str) -> Any:
        raise InputError(f"{self.reference} has not been imported; pass the suite to check().")


def read_suite(path: Path | str, encoding: str | None = None) -> Suite:
    """Read a suite file, and report the faults of all its cases and tasks together."""
    file = Path(path)
    with faults_in(str(path)):
        documents = read_documents(file, encoding)
        if len(documents) != 1 or not isinstance(documents[0], Mapping):
            raise InputError("a suite file holds one suite: a name and a list of cases")
        return _suite(documents[0], file)


def _suite(written: Mapping[str, Any], file: Path) -> Suite:
    fields = _fields(written, _SUITE_FIELDS)
    if "cases" not in fields and {"prompt", "options"} <= set(fields):
        raise InputError(
            "this is a classifier, not a suite.", Remedy("To load it", command="add", argument="FILE")
        )
    folder = file.resolve().parent
    shared = {
        folded(str(one.get("name") or one.get("key"))): one
        for one in _each(
            fields.pop("classifiers", []), "classifier", lambda entry: _classifier(entry, folder)
        )
    }
    variables = _variables(fields.pop("variables", {}))
    faults: list[InputError] = []
    readers: dict[str, Callable[[Any], Any]] = {
        "task": _task,
        "case": lambda entry: _case(entry, shared, variables, folder),
    }
    for noun, read in readers.items():
        if f"{noun}s" in fields:
            fields[f"{noun}s"] = _each(fields[f"{noun}s"], noun, read, faults)
    _raise_together(faults)
    files = [file, *(folder / name for name in _named_files(written) if os.path.lexists(folder / name))]
    return Suite.parse({"name": file.stem} | fields | {"folder": folder, "files": files})


def _named_files(written: Any, field: str = "") -> Iterator[str]:
    """Yield every word in a suite that may name a classifier's file or a task's code."""
    if isinstance(written, Mapping):
        for name, value in written.items():
            yield from _named_files(value, str(name).lower())
    elif isinstance(written, list):
        for value in written:
            yield from _named_files(value, field)
    elif isinstance(written, str) and field in ("file", "command", "call", "python", "function"):
        source = written.partition(":")[0]
        yield from (source, source.replace(".", "/") + ".py", *written.replace('"', " ").split())


def _each(
    written: Any, noun: str, read: Callable[[Any], T], faults: list[InputError] | None = None
) -> list[T]:
    """Read a list of entries, or a mapping of them by name. Faults are raised, or added to `faults`."""
    if isinstance(written, Mapping) and all(isinstance(one, Mapping | None) for one in written.values()):
        written = [{"name": name, **(entry or {})} for name, entry in written.items()]
    if not isinstance(written, list):
        raise InputError(f"{noun}s: write a list, with a dash before each {noun}")
    entries: list[T] = []
    found: list[InputError] = [] if faults is None else faults
    for number, entry in enumerate(written, 1):
        name = entry.get("name") if isinstance(entry, Mapping) else None
        is_shown = isinstance(name, str) and not looks_like_credential(name)
        try:
            with faults_in(f"{noun} {name!r}" if is_shown else f"{noun} {number}"):
                entries.append(read(entry))
        except InputError as error:
            found.append(error)
    if faults is None:
        _raise_together(found)
    return entries


def _raise_together(faults: list[InputError]) -> None:
    if faults:
        remedies = dict.fromkeys(remedy for fault in faults for remedy in fault.remedies)
        raise InputError("\n".join(fault.message for fault in faults), *remedies)


def _case(written: Any, shared: dict[str, dict[str, Any]], variables: dict[str, Any], folder: Path) -> Case:
    fields = _fields(written, tuple(Case.model_fields))
    if "name" not in fields and isinstance(fields.get("prompt"), str):
        fields["name"] = " ".join(fields["prompt"].split())[:100]
    fields["variables"] = variables | _variables(fields.get("variables", {}))

    def definition(entry: Any) -> Definition:
        own = _classifier({"name": entry} if isinstance(entry, str) else entry, folder)
        inherited = shared.get(folded(str(own.get("name") or own.get("key"))), {})
        if shared and not inherited and not {"prompt", "function", "cascade"} & set(own):
            raise InputError(f"give it a prompt, or the name of a shared classifier: {', '.join(shared)}")
        return anchored(definition_from(inherited | own), folder)

    fields["classifiers"] = _each(fields.get("classifiers", []), "classifier", definition)
    return Case.parse(fields)


def _classifier(written: Any, folder: Path) -> dict[str, Any]:
    """Return a suite classifier's fields, laid over those of the classifier file that it names."""
    if not isinstance(written, Mapping):
        raise InputError("a classifier is a set of fields, such as name, prompt, options and expect")
    fields = with_field_names(written, SPELLINGS | {"file": "file"})
    if "file" not in fields:
        return fields
    definitions = read_definitions(folder / str(fields.pop("file")))
    if len(definitions) > 1:
        definitions = [definition for definition in definitions if definition.key == fields.get("key")]
    if not definitions:
        raise InputError("file: it holds several classifiers; pick one with key")
    return definitions[0].model_dump(exclude_defaults=True) | {"name": definitions[0].key} | fields


def _task(written: Any) -> Task:
    fields = _fields(written, tuple(Task.model_fields), python="call")
    if isinstance(fields.get("command"), str):
        fields["command"] = _words(fields["command"])
    if "call" in fields:
        if not isinstance(fields["call"], str) or not all(fields["call"].rpartition(":")):
            raise InputError("call: name a file or module and a function in it, such as agent.py:answer")
        fields["call"] = NamedFunction(fields["call"])
    if "timeout_ms" in fields:
        fields["timeout_ms"] = milliseconds(fields["timeout_ms"])
    fields.setdefault("name", next((how for how in ("command", "call") if how in fields), "recorded"))
    return Task.parse(fields)


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError:
        raise InputError("command: a quote is not closed; close it, or write a list of words") from None
    if operator := next((word for word in words if word in _SHELL_OPERATORS), None):
        raise InputError(f"command: no shell runs it, so {operator} would do nothing; put that in a script")
    return words


def _fields(written: Any, names: tuple[str, ...], **other_spellings: str) -> dict[str, Any]:
    if not isinstance(written, Mapping):
        raise InputError(f"expected fields such as {', '.join(names[:3])}")
    fields = with_field_names(written, {name: name for name in names} | other_spellings)
    # Prompts and answers are the user's data, and may be about keys.
    try:
        refuse_credentials(
            {name: value for name, value in fields.items() if name not in names or name == "name"}
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    return fields


def _variables(written: Any) -> dict[str, Any]:
    if not isinstance(written, Mapping):
        raise InputError("variables: write `name: value` lines")
    return {name: "" if value is None else value for name, value in written.items()}
