"""What imported gold labels mean beside the classifiers on their question, and what looks like a slip.

`given` is always SQL for rows of `trace`, `question` and `label`, which is a label's id.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from difflib import get_close_matches
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from closecall.model.definitions import (
    Pairs,
    Reading,
    best_supported,
    folded,
    listed,
    numbering_in_words,
    numberings,
    whole,
)
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import Finding, ImportOptions
from closecall.model.samples import IMPORTED_SHARE, SKIP_MARK
from closecall.model.values import counted, side_of
from closecall.store.classifiers.labels import question_labels
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql
from closecall.store.loading import journal
from closecall.store.samples import draws
from closecall.store.samples.stored import held_by

_MEMBERS = "SELECT trace FROM file_labels WHERE question = $question"
_VOUCH = Remedy("If they were picked at random", option="random")


def record_draws(sql: Sql, random: bool | None) -> list[Finding]:
    notes = []
    for question, plain in sql.rows(
        "SELECT question, bool_or(plain) FROM file_labels GROUP BY ALL ORDER BY ALL"
    ):
        if random is not None:
            these = f"$question IN (question, '') AND trace IN ({_MEMBERS})"
            journal.repick(sql, not random, these, question=question)
        if random is False:
            draws.take_back_draws(sql, question, _MEMBERS, question=question)
        elif random:
            drawn, pool = draws.find_pool(sql, _MEMBERS, "SELECT key FROM trace_keys", question=question)
            draws.add_draw(sql, question)
            if drawn < pool:
                notes.append(Finding(f"The {drawn:,} labelled traces count as a random draw from {pool:,}."))
        else:
            notes += _restore(sql, question) or (_offer(sql, question) if plain else [])
    return notes


def _restore(sql: Sql, question: str) -> list[Finding]:
    marks = sql.column(
        "SELECT draw FROM file_labels WHERE question = $question AND draw IS NOT NULL "
        "GROUP BY draw ORDER BY count(*) DESC LIMIT 50",
        question=question,
    )
    members = f"{_MEMBERS} AND draw = $mark"
    lost = [
        mark
        for mark in marks
        if not draws.restore_draw(sql, question, mark, members, question=question, mark=mark)
    ]
    why = (
        "Some of these labels were a random draw, but not all of it is here, or not the traces that it was "
        "drawn from."
    )
    return [Finding(f"{why} Import those traces, and then this file again.")] if lost else []


def _offer(sql: Sql, question: str) -> list[Finding]:
    drawn, pool = draws.find_pool(sql, _MEMBERS, "SELECT key FROM trace_keys", question=question)
    # A file that labels every trace that it brings is a scope of its own.
    own = sql.value(
        "SELECT bool_and(is_new) AND count(*) * $share <= $drawn FROM trace_keys",
        share=IMPORTED_SHARE,
        drawn=drawn,
    )
    if (
        own
        or drawn == pool
        or draws.is_drawn(sql, question)
        or draws.labelled_in_pool(sql, question) >= IMPORTED_SHARE * pool
        or _covers_its_answers(sql, question)
    ):
        return []
    partial = (
        f"{drawn:,} of {counted(pool, 'trace')} have a gold label. Were those picked at random? If not, a label "
        "counts towards accuracy only when a random sample happens to pick its trace."
    )
    return [Finding(partial, (_VOUCH,))]


def _covers_its_answers(sql: Sql, question: str) -> bool:
    """Whether nearly every trace answered on the question has a label, as in a file with several questions."""
    share = sql.value(
        """
        SELECT avg(drawn::INTEGER) FROM new_draw WHERE trace IN (
            SELECT trace FROM results JOIN versions ON id = version JOIN classifiers ON key = classifier
            WHERE question = $question
        )
        """,
        question=question,
    )
    return bool(share and share >= IMPORTED_SHARE)


_MOST_PAIRS = 5
_OFFERED = """(
    SELECT DISTINCT key, kind, own.question, current_id AS id, own.name
    FROM (SELECT classifier, unnest(label_ids) AS id FROM versions)
    JOIN classifiers ON key = classifier JOIN current_labels own USING (id)
)"""


def keep_numberings(sql: Sql, by_classifier: dict[str, Reading]) -> None:
    """Store the number that stands for each label, unless an earlier file numbered that question's labels."""
    for key, names in by_classifier.items():
        sql.run(
            """
            UPDATE labels SET number = ($numbers::INTEGER[])[list_position($names, name)]
            WHERE question = (SELECT question FROM classifiers WHERE key = $key)
              AND question NOT IN (SELECT question FROM labels WHERE number IS NOT NULL)
            """,
            key=key,
            numbers=list(names),
            names=list(names.values()),
        )


def resolve_numbers(sql: Sql, given: str) -> list[Finding]:
    """Merge each numeric gold label that no classifier offers into the label that it stands for."""
    loose: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for question, label, name in sql.rows(
        f"""
        SELECT question, id, name FROM labels ANTI JOIN {_OFFERED} offered USING (id)
        WHERE merged_into IS NULL AND regexp_full_match(name, '-?[0-9.,eE+]+')
          AND question IN (SELECT question FROM {_OFFERED})
        """
    ):
        if number := whole(name):
            loose[question][label] = number
    notes = []
    for question, numbers in loose.items():
        known = sql.rows(
            """
            SELECT number, current_id, today.name FROM labels JOIN current_labels today USING (id)
            WHERE labels.question = $question AND NOT list_contains($loose, current_id) ORDER BY number
            """,
            question=question,
            loose=list(numbers),
        )
        ids = {name: label for _, label, name in known}
        reading = {number: name for name in ids if (number := whole(name))}
        usual = {str(number): name for number, _, name in known if number is not None}
        if not reading and usual and (ways := numberings(usual, set(numbers.values()))):
            reading = best_supported(ways, _pairs(sql, given, question, numbers), by_gold=True)
            remedy = Remedy("To give the order yourself", option="label_order", value="A,B,C")
            notes.append(Finding(f"Read the numbers as labels: {numbering_in_words(reading)}.", (remedy,)))
        for label, number in numbers.items():
            if number in reading:
                merge = "UPDATE labels SET merged_into = $into WHERE $label IN (id, merged_into)"
                sql.run(merge, into=ids[reading[number]], label=label)
    return notes


def _pairs(sql: Sql, given: str, question: str, numbers: dict[int, str]) -> Pairs:
    rows = sql.rows(
        f"""
        SELECT given.label, chosen.name, count(*)
        FROM {given} given JOIN results USING (trace) JOIN current_labels chosen ON chosen.id = choice
        WHERE chosen.question = $question AND list_contains($labels, given.label) GROUP BY ALL
        """,
        question=question,
        labels=list(numbers),
    )
    return Counter({(numbers[label], chosen): count for label, chosen, count in rows})


def differences(sql: Sql) -> list[Finding]:
    """Return a note on what became of the traces on which the file's reviewers differ."""
    differing = """(
        SELECT trace, question FROM label_lines WHERE reviewer IS NOT NULL GROUP BY ALL
        HAVING min(label) <> max(label) AND min(lower(reviewer)) <> max(lower(reviewer))
    )"""
    if not (count := sql.value(f"SELECT count(*) FROM {differing}")):
        return []
    tied = sql.value(f"SELECT count(*) FROM {differing} SEMI JOIN disputes USING (trace, question)")
    parts = [f"a majority stands on {count - tied:,}"] * (count > tied)
    parts += [f"{tied:,} {'is a conflict' if tied == 1 else 'are conflicts'} to settle in Review"] * bool(
        tied
    )
    return [Finding(f"Reviewers differ on {counted(count, 'trace')}: {', and '.join(parts)}.")]


def lookalikes(sql: Sql, questions: list[str]) -> list[Finding]:
    notes = []
    for question in sorted(questions):
        spellings = defaultdict(list)
        for name in question_labels(sql, question):
            spellings[_folded(name)].append(name)
        for one, other, *_ in [names for names in spellings.values() if len(names) > 1][:_MOST_PAIRS]:
            show = ascii if unicodedata.normalize("NFC", one) == unicodedata.normalize("NFC", other) else repr
            text = f"{show(one)} and {show(other)} look alike but count as two labels."
            notes.append(Finding(text, (Remedy("To merge them", command="relabel"),)))
    return notes


def _folded(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)|\.0?$", "", text)


def never_offered(sql: Sql, given: str) -> list[Finding]:
    """Return a note for each classifier that lacks some of the gold labels, and so cannot get them right."""
    rows = sql.rows(
        f"""
        WITH used AS (
            SELECT DISTINCT today.question, current_id AS id, name
            FROM (SELECT DISTINCT label FROM {given}) JOIN current_labels today ON id = label
        )
        SELECT key, list(used.name ORDER BY used.name) FILTER (offered.id IS NULL), count(offered.id)
        FROM (SELECT DISTINCT key, question FROM {_OFFERED}) JOIN used USING (question)
        LEFT JOIN {_OFFERED} offered USING (key, id) GROUP BY key ORDER BY key
        """
    )
    return [
        Finding(
            f"{key} has never given {listed(map(repr, strange), 5)}, so it counts as wrong wherever that is the "
            "gold label. If that surprises you, check the spelling."
            if known
            else f"None of these gold labels is one that {key} has given, so its answers will count as wrong. "
            "Check the column and the spelling."
        )
        for key, strange, known in rows
        if strange
    ]


def unused(sql: Sql, given: str) -> list[Finding]:
    """Return notes on the gold labels that grade nothing, although their dataset has results."""
    count, example, twin = sql.rows(
        f"""
        WITH lost AS MATERIALIZED (
            SELECT dataset, id FROM traces
            WHERE key IN (SELECT trace FROM {given} ANTI JOIN results USING (trace)) AND NOT has_text
              AND dataset IN (SELECT DISTINCT trace_dataset FROM results)
        ),
        twins AS (
            SELECT lost.id, other.id AS twin FROM lost JOIN traces other
            ON other.dataset = lost.dataset AND other.id <> lost.id AND {_bare("other.id")} = {_bare("lost.id")}
        )
        SELECT count(*), coalesce((SELECT min(id) FROM twins), min(id)), (SELECT arg_min(twin, id) FROM twins)
        FROM lost
        """
    )[0]
    notes = []
    if count:
        advice = f"Is it {twin!r}? Ids are text, so save that column as text." if twin else "Check the ids."
        summary = f"No result and no text match the gold labels of {counted(count, 'trace')}"
        notes.append(Finding(f"{summary}, such as {example!r}. {advice}"))
    if waiting := sql.value(
        f"""
        SELECT count(DISTINCT trace) FROM {given} SEMI JOIN results USING (trace)
        ANTI JOIN (FROM {given} WHERE question <> '') USING (trace) WHERE question = ''
        """
    ):
        summary = f"The gold labels of {counted(waiting, 'trace')} grade nothing"
        remedy = Remedy("To say whose they are", option="classifier", value="KEY")
        notes.append(Finding(f"{summary}: no classifier that answered has any such label.", (remedy,)))
    return notes


def _bare(trace_id: str) -> str:
    """Return SQL for an id without what a spreadsheet changes: leading zeros, or a final `.0`."""
    return rf"lower(regexp_replace({trace_id}, '^0+|\.0$', '', 'g'))"


# An id as a number, to the digits that a spreadsheet keeps; and text without what an encoding could change.
_NUMBER = "printf('%.14e', try_cast(replace({}, ',', '.') AS DOUBLE))"
_WORDS = "nullif(regexp_replace(left({}, 2000), '[^A-Za-z0-9]', '', 'g')[:200], '')"


def with_sheets_matched(sql: Sql, labels: Spool, options: ImportOptions, file_ends: list[int]) -> Any:
    """Return LABEL_ROWS with each sheet row matched to its trace. Rows that match none go to `conflicts`."""
    is_sheet = pc.field("sample").is_valid()
    sheet = labels.where(is_sheet)
    if not len(sheet):
        return labels.dataset()
    rows = _with_reviewers(sheet.to_pylist(), options.reviewer, file_ends)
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
    matched, slips = [], []
    for row in rows:
        if row["position"] not in found:
            reason = f"No trace of sample {row['sample']} has the id {row['trace_id']}, or this text alone."
            sql.run("INSERT INTO conflicts VALUES ($line, $reason)", line=row["line"], reason=reason)
            continue
        known, label = spellings.get(row["question"], {}), row["label"]
        said = {"label": known.get(label) or known.get(folded(label), label), "source": "sample"}
        if label == SKIP_MARK and label not in known:
            said = {"label": None, "source": "skipped"}
        elif said["label"] not in known and (why := _unknown_label(sql, row["question"], label, known)):
            sql.run("INSERT INTO conflicts VALUES ($line, $reason)", line=row["line"], reason=why)
            slips.append(f"{why} (trace {row['trace_id']})")
            continue
        matched.append(row | found[row["position"]] | said | {"blind": True})
    if slips and not options.skip_bad:
        more = [f"And {len(slips) - _MOST_PAIRS:,} more."] * (len(slips) > _MOST_PAIRS)
        told = "\n".join([*slips[:_MOST_PAIRS], *more, "Correct the sheet, and import it again."])
        raise InputError(told, Remedy("To import the rest", option="skip_bad"))
    return pa.concat_tables([labels.where(~is_sheet), pa.Table.from_pylist(matched, sheet.schema)])


def _with_reviewers(
    rows: list[dict[str, Any]], reviewer: str | None, file_ends: list[int]
) -> list[dict[str, Any]]:
    """Give each row a reviewer. A sheet that has one name in it is all that person's."""
    names: defaultdict[int, set[str]] = defaultdict(set)
    for row in rows:
        row["reviewer"] = (row["reviewer"] or "").strip()
        names[bisect_left(file_ends, row["line"])] |= {row["reviewer"]} - {""}
    nameless = {bisect_left(file_ends, row["line"]) for row in rows if not row["reviewer"]}
    unclear = [file for file in nameless if len(set(map(str.lower, names[file]))) != 1]
    if len(unclear) > 1:
        raise InputError(
            "Several of these sheets do not say whose they are. Write a name under reviewer in each."
        )
    if unclear and not reviewer:
        fault = (
            "names several reviewers, and has labels with none" if names[unclear[0]] else "names no reviewer"
        )
        raise InputError(
            f"Whose labels are these? The sheet {fault}.",
            Remedy("To say whose", option="reviewer", value="NAME"),
        )
    whose = {file: reviewer if file in unclear else min(names[file]) for file in nameless}
    return [row | {"reviewer": row["reviewer"] or whose[bisect_left(file_ends, row["line"])]} for row in rows]


def _unknown_label(sql: Sql, question: str, label: str, known: dict[str, str]) -> str | None:
    """Say why a sheet's label is refused. Return None for another spelling that a load resolves by itself."""
    kinds = sql.column("SELECT kind FROM classifiers WHERE question = $question", question=question)
    former = sql.rows("SELECT name, number FROM labels WHERE question = $question", question=question)
    is_numbered = "score" in kinds or any(number is not None or whole(name) for name, number in former)
    if label in dict(former) or ("noul" in kinds and side_of(label)) or (is_numbered and whole(label)):
        return None
    for close in get_close_matches(folded(label), known, 1, 0.8):
        return f"{label} is not a label of {question}: did you mean {known[close]}?"
    # Without a classifier the labels are still being made up, and a list taken from results may lack some.
    is_whole = "SELECT bool_or(NOT labels_inferred) FROM versions JOIN classifiers ON key = classifier"
    if not sql.value(f"{is_whole} WHERE question = $question", question=question):
        return None
    allowed = listed(dict.fromkeys(known.values()), 10)
    return f"{label} is not a label of {question}. Use one of {allowed}, or add it in Review first."


def _best(sql: Sql, rows: list[dict[str, Any]], *joins: str) -> dict[int, dict[str, Any]]:
    """Return the one trace that best fits each row, by the row's position. Rows with a tie are left out."""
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
