"""Reads a file as an import would, without a database."""

import json
from dataclasses import dataclass, field

from closecall.importers.files.streams import open_bytes
from closecall.importers.findings import Findings
from closecall.importers.reading import Reader, read_source
from closecall.model.errors import as_command
from closecall.model.imports import ImportOptions


@dataclass
class Read:
    traces: list = field(default_factory=list)
    results: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    problems: list = field(default_factory=list)
    mapping: dict = field(default_factory=dict)
    notes: str = ""

    def column(self, name):
        return [row[name] for row in self.results]

    @property
    def gold(self):
        return [row["label"] for row in self.labels]

    @property
    def content(self):
        """All that would be stored, which is everything but the line numbers."""
        return [[row | {"line": 0} for row in rows] for rows in (self.traces, self.results, self.labels)]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(folder, content, name="run.csv", **options):
    """`content` is text, bytes, a list of records, or None for a file that is already there."""
    if isinstance(content, list):
        content = jsonl(*content)
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    found, findings, chosen = Read(), Findings(), ImportOptions.parse(options)
    with open_bytes(folder / name) as stream:
        reader = Reader(name, *read_source(stream, chosen, findings), chosen, findings)
        for rows in reader:
            found.traces += rows.traces.to_pylist()
            found.results += rows.results.to_pylist()
            found.labels += rows.labels.to_pylist()
    for row in found.results:
        pairs = zip(row["labels"] or [], row["probabilities"] or [], strict=True)
        row["probabilities"] = {label: value for label, value in pairs if value is not None}
    found.problems = sorted((problem.line, problem.told(as_command)) for problem in findings.problems)
    found.mapping, found.notes = (
        reader.file.mapping,
        " ".join(note.told(as_command) for note in findings.notes),
    )
    return found
