"""What imported gold labels mean beside the classifiers on their question, and what looks like a slip.

`given` is always SQL for rows of `trace`, `question` and `label`, which is a label's id.
"""

import re
import unicodedata
from collections import Counter, defaultdict

from closecall.model import numbering
from closecall.model.definitions import listed
from closecall.model.errors import Remedy
from closecall.model.imports import Finding
from closecall.model.numbering import Reading, whole
from closecall.model.numbers import counted
from closecall.store.classifiers.labels import question_labels
from closecall.store.engine.sql import Sql

_MOST_PAIRS = 5
_OFFERED = """(
    SELECT DISTINCT key, kind, own.question, current_id AS id, own.name
    FROM (SELECT classifier, unnest(label_ids) AS id FROM versions)
    JOIN classifiers ON key = classifier JOIN current_labels own USING (id)
)"""


def keep_numberings(sql: Sql, by_classifier: dict[str, Reading]) -> None:
    """The first file to number a question's labels stands."""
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
    """Merges each number that no classifier offers into the label that it stands for."""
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
        if not reading and usual and (ways := numbering.numberings(usual, set(numbers.values()))):
            reading = numbering.best_supported(ways, _pairs(sql, given, question, numbers), by_gold=True)
            remedy = Remedy("To give the order yourself", option="label_order", value="A,B,C")
            notes.append(Finding(f"Read the numbers as labels: {numbering.told(reading)}.", (remedy,)))
        for label, number in numbers.items():
            if number in reading:
                merge = "UPDATE labels SET merged_into = $into WHERE $label IN (id, merged_into)"
                sql.run(merge, into=ids[reading[number]], label=label)
    return notes


def _pairs(sql: Sql, given: str, question: str, numbers: dict[int, str]) -> numbering.Pairs:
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
    """What became of the traces on which the file's reviewers differ."""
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
    """Gold labels that a classifier cannot get right, because it has no such label."""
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
    """Gold labels that grade nothing, although their dataset has results."""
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
    """An id as a spreadsheet leaves it: without its leading zeros, or with `.0`."""
    return rf"lower(regexp_replace({trace_id}, '^0+|\.0$', '', 'g'))"
