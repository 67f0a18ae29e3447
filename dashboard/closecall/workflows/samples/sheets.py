"""A sample's next traces as a blind sheet, for someone to fill in and send back."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import IO, Literal

from closecall.model.errors import InputError
from closecall.model.samples import MAX_SAMPLE_SIZE, SKIP_MARK, SheetRow
from closecall.model.traces import Trace
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.review.queues import label_options
from closecall.store.review.team import Portion, add_assignments, traces_out, waiting_for
from closecall.store.samples.stored import find_sample
from closecall.workflows.data.export import write_csv, write_jsonl
from closecall.workflows.proofs.choosing import sample_grading
from closecall.workflows.samples.progress import SampleTracker
from closecall.workflows.samples.watch import open_periods

SheetFormat = Literal["csv", "jsonl", "xlsx"]

_LEAST_FOR_A_GOAL = 20
_CELL_LENGTH = 32_000  # Excel holds a little more.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def next_to_label(
    store: Store, sample_id: int, size: int | None = None, holder: str | None = None
) -> list[SheetRow]:
    """Return the next traces that are out with `holder`, or else with nobody. It reserves nothing."""
    with store.hold():
        if holder is None:
            asked = _free_traces(store, sample_id, size)
        else:
            asked = [(one.period, one.trace) for one in waiting_for(store, sample_id, holder)][
                : _checked(size)
            ]
        if not asked:
            return []
        stored, samples = find_sample(store, sample_id), {key: sample for sample, key in asked}
        offered = label_options(store, stored.question, sample_grading(store, stored).versions)
        traces = get_traces(store, list(samples))
    return [
        SheetRow(
            trace_id=trace.id,
            dataset=trace.dataset,
            question=stored.question,
            sample=samples[trace.key],
            input=_what_to_read(trace),
            output=trace.output,
            reviewer=holder,
            allowed_labels=[label.name for label in offered if not label.is_new],
        )
        for trace in traces
    ]


def give_out(store: Store, sample_id: int, to: Sequence[str], size: int | None, overlap: float) -> None:
    """Deal the next free traces round, so that everyone's first labels are near the front of the random order."""
    holders = list({name.lower(): name for name in to}.values())
    if len(holders) < (2 if overlap else 1):
        raise InputError(
            "An overlap takes two people or more." if holders else "Name at least one person or sheet."
        )
    stored, free = find_sample(store, sample_id), _free_traces(store, sample_id, size)
    if stored.closed_at or not free:
        raise InputError(
            f"Sample {sample_id} has no traces left to give out. They are labelled or out already."
        )
    loads, pairs, portions = dict.fromkeys(holders, 0), Counter[tuple[str, ...]](), []
    for place, (period, trace) in enumerate(free):
        chosen: tuple[str, ...] = (min(holders, key=loads.__getitem__),)
        if round((place + 1) * overlap) > round(place * overlap):
            # The pair that has shared least, so that each reviewer is compared with all the others.
            chosen = min(
                combinations(holders, 2), key=lambda pair: (pairs[pair], sum(map(loads.__getitem__, pair)))
            )
            pairs[chosen] += 1
        for name in chosen:
            loads[name] += 1
            portions.append(Portion(period, trace, name))
    add_assignments(store, sample_id, stored.question, portions)


def _free_traces(store: Store, sample_id: int, size: int | None) -> list[tuple[int, int]]:
    """Return the next traces that are out with nobody, each after the id of its sample or period.

    Without `size`, that is all that a fixed-size sample still needs, or what a goal's next step takes.
    """
    stored = find_sample(store, sample_id)
    if _checked(size) is None and stored.size is None:
        size = max(SampleTracker(store, stored).sample.remaining, _LEAST_FOR_A_GOAL)
    out = traces_out(store, stored.question)
    ahead = size + len(out) if size else 0
    periods = open_periods(store, stored) if stored.kind == "watch" else [SampleTracker(store, stored, ahead)]
    asked = ((one.stored.id, key) for one in periods for key in one.next_keys(ahead or MAX_SAMPLE_SIZE))
    return [(sample, key) for sample, key in asked if key not in out][:size]


def _checked(size: int | None) -> int | None:
    if size is not None and not 1 <= size <= MAX_SAMPLE_SIZE:
        raise InputError(f"A sheet has between 1 and {MAX_SAMPLE_SIZE:,} traces, not {size:,}.")
    return size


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
    allowed = rows[0].allowed_labels if rows else []
    if form != "jsonl":
        # Once is enough for a reader, and 150 labels in every row would outweigh the traces.
        for place, record in enumerate(records):
            record["allowed_labels"] = None if place else ", ".join(allowed)
    if form == "csv":
        file.write(b"\xef\xbb\xbf")  # Without it, Excel takes the text to be in the local code page.
        write_csv(records, columns, file)
    elif form == "jsonl":
        write_jsonl(records, file)
    else:
        _write_workbook([columns, *(list(record.values()) for record in records)], allowed, file)


def _write_workbook(rows: list[list[str]], allowed: list[str], file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment
    from openpyxl.worksheet.datavalidation import DataValidation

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
    for letter, width in zip("ABCDEFGHI", (18, 12, 14, 8, 70, 50, 20, 16, 50), strict=True):
        sheet.column_dimensions[letter].width = width
    if allowed:
        # A list in the rule itself is limited to 255 characters, and cannot hold a comma.
        choices = book.create_sheet("choices")
        choices.sheet_state = "hidden"
        for number, label in enumerate(dict.fromkeys([*allowed, SKIP_MARK]), 1):
            choices.cell(number, 1, _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", label)).data_type = "s"
        dropdown = DataValidation(
            "list",
            f"choices!$A$1:$A${choices.max_row}",
            allow_blank=True,
            showErrorMessage=True,
            errorStyle="warning",
        )
        dropdown.error = f"Choose a label from the list, or {SKIP_MARK} to skip this trace."
        dropdown.add(f"G2:G{len(rows)}")
        sheet.add_data_validation(dropdown)
    book.save(file)
