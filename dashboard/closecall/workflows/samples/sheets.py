"""A sample's next traces as a blind sheet, for someone to fill in and send back."""

import re
from collections.abc import Sequence
from typing import IO, Literal

from closecall.model.errors import InputError
from closecall.model.samples import MAX_SAMPLE_SIZE, SheetRow
from closecall.model.traces import Trace
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.samples.stored import find_sample
from closecall.workflows.data.export import write_csv, write_jsonl
from closecall.workflows.samples.progress import SampleTracker
from closecall.workflows.samples.watch import open_periods

SheetFormat = Literal["csv", "jsonl", "xlsx"]

_LEAST_FOR_A_GOAL = 20
_CELL_LENGTH = 32_000  # Excel holds a little more.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def next_to_label(store: Store, sample_id: int, size: int | None = None) -> list[SheetRow]:
    """Return the next traces to label, without reserving them.

    Without `size`, that is all that a fixed-size sample still needs, or what a goal's next step takes.
    """
    if size is not None and not 1 <= size <= MAX_SAMPLE_SIZE:
        raise InputError(f"A sheet has between 1 and {MAX_SAMPLE_SIZE:,} traces, not {size:,}.")
    with store.hold():
        stored = find_sample(store, sample_id)
        if size is None and stored.size is None:
            size = max(SampleTracker(store, stored).sample.remaining, _LEAST_FOR_A_GOAL)
        periods = (
            open_periods(store, stored)
            if stored.kind == "watch"
            else [SampleTracker(store, stored, size or 0)]
        )
        asked = [(one.stored.id, key) for one in periods for key in one.next_keys(size or MAX_SAMPLE_SIZE)][
            :size
        ]
        samples = {key: sample for sample, key in asked}
        traces = get_traces(store, list(samples))
    return [
        SheetRow(
            trace_id=trace.id,
            dataset=trace.dataset,
            question=stored.question,
            sample=samples[trace.key],
            input=_what_to_read(trace),
            output=trace.output,
        )
        for trace in traces
    ]


def _what_to_read(trace: Trace) -> str | None:
    """Return the trace's input, or the whole conversation if its first and last message would leave some out."""
    if len(trace.messages) <= 2 and (trace.input or not trace.messages):
        return trace.input
    return "\n".join(
        " ".join(
            [f"{said.role}:", said.content, *(f"[{call.name}({call.arguments})]" for call in said.tool_calls)]
        )
        for said in trace.messages
    )


def write_sheet(rows: Sequence[SheetRow], form: SheetFormat, file: IO[bytes]) -> None:
    records, columns = [row.model_dump() for row in rows], list(SheetRow.model_fields)
    if form == "csv":
        file.write(b"\xef\xbb\xbf")  # Without it, Excel takes the text to be in the local code page.
        write_csv(records, columns, file)
    elif form == "jsonl":
        write_jsonl(records, file)
    else:
        _write_workbook([columns, *(list(record.values()) for record in records)], file)


def _write_workbook(rows: list[list[str]], file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "labels", "A2"
    wrapped = Alignment(wrap_text=True, vertical="top")
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", str("" if value is None else value))
            cell = sheet.cell(number, column, text[:_CELL_LENGTH] + "…" * (len(text) > _CELL_LENGTH) or None)
            # As text, nothing is read as a formula, and an id or a typed label keeps its zeros.
            cell.data_type, cell.number_format, cell.alignment = "s", "@", wrapped
    for letter, width in zip("ABCDEFGH", (18, 12, 14, 8, 70, 50, 20, 16), strict=True):
        sheet.column_dimensions[letter].width = width
    book.save(file)
