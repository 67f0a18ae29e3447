"""Makes blind reviews of the rows of a sample's sheet, whatever a spreadsheet did to their ids and labels."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from closecall.model.definitions import folded
from closecall.model.samples import SKIP_MARK
from closecall.store.classifiers.labels import question_labels
from closecall.store.engine.sql import Sql
from closecall.store.samples.stored import held_by

_NAMELESS = "sheet"  # The reviewer, where none is given.
# An id as a number, to the digits that a spreadsheet keeps; and text without what an encoding could change.
_NUMBER = "printf('%.14e', try_cast(replace({}, ',', '.') AS DOUBLE))"
_WORDS = "nullif(regexp_replace(left({}, 2000), '[^A-Za-z0-9]', '', 'g')[:200], '')"


def with_sheets_matched(sql: Sql, labels: Any) -> Any:
    """`labels` is an Arrow dataset of LABEL_ROWS. A row whose trace cannot be found goes to `conflicts`."""
    is_sheet = pc.field("sample").is_valid()
    sheet = labels.to_table(filter=is_sheet)
    if not len(sheet):
        return labels
    rows = sheet.to_pylist()
    with sql.using(sheet=sheet):
        found = _best(
            sql, rows, "t.id = trace_id", f"{_NUMBER.format('t.id')} = {_NUMBER.format('trace_id')}"
        )
    if lost := [row for row in rows if row["position"] not in found]:
        with sql.using(sheet=pa.Table.from_pylist(lost, sheet.schema)):
            found |= _best(sql, lost, f"{_WORDS.format('t.input')} = {_WORDS.format('text')}")
    spellings = {
        question: {folded(name): name for name in reversed(names)} | {name: name for name in names}
        for question in {row["question"] for row in rows}
        if (names := question_labels(sql, question))
    }
    matched = []
    for row in rows:
        if row["position"] not in found:
            reason = f"No trace of sample {row['sample']} has the id {row['trace_id']}, or this text alone."
            sql.run("INSERT INTO conflicts VALUES ($line, $reason)", line=row["line"], reason=reason)
            continue
        known, label = spellings.get(row["question"], {}), row["label"]
        said = {"label": known.get(label) or known.get(folded(label), label), "source": "sample"}
        if label == SKIP_MARK and label not in known:
            said = {"label": None, "source": "skipped"}
        matched.append(
            row | found[row["position"]] | said | {"reviewer": row["reviewer"] or _NAMELESS, "blind": True}
        )
    return pa.concat_tables([labels.to_table(filter=~is_sheet), pa.Table.from_pylist(matched, sheet.schema)])


def _best(sql: Sql, rows: list[dict[str, Any]], *joins: str) -> dict[int, dict[str, Any]]:
    """By the row's position, the one trace that fits it best, where there is one."""
    fits = f"""
        SELECT position, key, t.dataset, t.id, coalesce({_WORDS.format("t.input")} = {_WORDS.format("text")}, false),
               t.id = trace_id, t.dataset = sheet.dataset
        FROM sheet JOIN traces t ON
    """
    candidates = defaultdict(list)
    for position, *candidate in sql.rows(" UNION ".join(f"{fits} {join}" for join in joins)):
        candidates[position].append(candidate)
    asked: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row in rows:
        asked[row["sample"], row["question"]] += [key for key, *_ in candidates[row["position"]]]
    held = {sample: held_by(sql, *sample, keys) for sample, keys in asked.items()}
    best = {}
    for row in rows:
        own = held[row["sample"], row["question"]]
        # Outside the sample, as in another database, only the very id and dataset will do.
        ranked = sorted(
            ((key in own, *likeness), key, dataset, trace_id)
            for key, dataset, trace_id, *likeness in candidates[row["position"]]
            if key in own or all(likeness[1:])
        )
        if ranked and (len(ranked) == 1 or ranked[-1][0] != ranked[-2][0]):
            _, key, dataset, trace_id = ranked[-1]
            best[row["position"]] = {
                "dataset": dataset,
                "trace_id": trace_id,
                "sample": row["sample"] if key in own else None,
            }
    return best
